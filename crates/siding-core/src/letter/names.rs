//! Telling dead-letter topics by their names.

use std::collections::BTreeSet;

use crate::envelope::ledger_topic;

/// Whether Kafka allows a topic of this name.
pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Whether a name says `dlq`, `dlt` or `dead-letter`, in any case and position.
pub fn is_dead_letter_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    // No English word holds "dlq", but "dlt" turns up inside some abbreviations.
    lower.contains("dlq")
        || lower.replace(['.', '_', '-'], "").contains("deadletter")
        || lower.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word.starts_with("dlt") || word.ends_with("dlt"))
        || name.contains("Dlt")
        || name.contains("DLT")
}

/// The dead-letter topics among a cluster's, sorted: those named so, and those that have a ledger.
pub fn dead_letter_topics<'a>(topics: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let topics: BTreeSet<&str> = topics.into_iter().collect();
    let is_ledger = |name: &str| {
        name.strip_suffix(&ledger_topic("")).is_some_and(|of| topics.contains(of) || is_dead_letter_name(of))
    };
    let holds_letters = |name: &str| is_dead_letter_name(name) || topics.contains(ledger_topic(name).as_str());
    topics.iter().copied().filter(|name| holds_letters(name) && !is_ledger(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_are_found_by_name_or_by_ledger() {
        let found = ["DeadLetters", "carrier.dlq.v1", "dead-letter-topic-a", "failed", "orders.DLT", "payDltV2"];
        let others = ["failed.ledger", "carrier.dlq.v1.ledger", "gone.dlq.ledger", "general.ledger", "mdltest", "a"];
        assert_eq!(dead_letter_topics(others.into_iter().chain(found)), found);
    }
}
