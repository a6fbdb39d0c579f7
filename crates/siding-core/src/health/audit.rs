//! What is wrong with the settings of dead-letter, ledger and changelog topics.

use std::time::Duration;

use serde::Serialize;

use super::groups::{GroupReport, PartitionReport};
use super::{count, shell_word};
use crate::envelope;
use crate::units::{ByteSize, HumanDuration};

const RETENTION_MS: &str = "retention.ms";
const RETENTION_BYTES: &str = "retention.bytes";
const CLEANUP_POLICY: &str = "cleanup.policy";
const MAX_MESSAGE_BYTES: &str = "max.message.bytes";
const UNLIMITED: i64 = -1;

/// Something that `audit` or `check` found wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub subject: String,
    pub problem: String,
    pub remedy: String,
    /// The settings of the topic `subject` that `audit --fix` changes. The remedy names each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fix: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub setting: &'static str,
    pub value: String,
}

impl Finding {
    pub fn new(subject: impl Into<String>, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { subject: subject.into(), problem: problem.into(), remedy: remedy.into(), fix: Vec::new() }
    }

    fn fixable(topic: &TopicSettings, problem: impl Into<String>, fix: Vec<Change>) -> Self {
        let settings: Vec<_> = fix.iter().map(|change| format!("{}={}", change.setting, change.value)).collect();
        let remedy = format!("set {}: siding audit {} --fix", settings.join(" and "), topic.name);
        Self { fix, ..Self::new(&topic.name, problem, remedy) }
    }
}

fn set(setting: &'static str, value: impl ToString) -> Change {
    Change { setting, value: value.to_string() }
}

/// The settings of a topic that decide whether it keeps what it is given. Limits use -1 for none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSettings {
    pub name: String,
    pub retention_ms: i64,
    /// Whether `retention.ms` is set on the topic, and not inherited from the broker.
    pub own_retention: bool,
    pub retention_bytes: i64,
    pub compacts: bool,
    pub deletes: bool,
    pub max_message_bytes: Option<i64>,
}

impl TopicSettings {
    /// `setting` gives a setting's value, and whether it is set on the topic itself. `None` if retention is not told.
    pub fn read<'a>(name: &str, setting: impl Fn(&str) -> Option<(&'a str, bool)>) -> Option<Self> {
        let number = |name| setting(name)?.0.trim().parse::<i64>().ok();
        let policy = setting(CLEANUP_POLICY).map_or("delete", |(policy, _)| policy);
        Some(Self {
            name: name.to_owned(),
            retention_ms: number(RETENTION_MS)?,
            own_retention: setting(RETENTION_MS)?.1,
            retention_bytes: number(RETENTION_BYTES).unwrap_or(UNLIMITED),
            compacts: policy.contains("compact"),
            deletes: policy.contains("delete"),
            max_message_bytes: number(MAX_MESSAGE_BYTES),
        })
    }

    /// The age at which records are deleted, if they ever are.
    pub fn expires_after_ms(&self) -> Option<i64> {
        (self.deletes && self.retention_ms >= 0).then_some(self.retention_ms)
    }

    fn kept(&self) -> String {
        match self.expires_after_ms() {
            Some(ms) => format!("for {}", HumanDuration(Duration::from_millis(ms.unsigned_abs()))),
            None => "without limit".to_owned(),
        }
    }

    /// Lifts the limits that are set.
    fn keep_everything(&self) -> impl Iterator<Item = Change> {
        let limits = [(RETENTION_MS, self.retention_ms), (RETENTION_BYTES, self.retention_bytes)];
        limits.into_iter().filter(|&(_, limit)| limit >= 0).map(|(setting, _)| set(setting, UNLIMITED))
    }
}

/// The `retention.ms` for the letters of these sources.
pub fn wanted_retention_ms(sources: &[TopicSettings]) -> i64 {
    let each = sources.iter().map(|source| envelope::retention_ms_for(source.retention_ms));
    each.fold(envelope::MIN_RETENTION_MS, longer)
}

fn longer(a: i64, b: i64) -> i64 {
    if a < 0 || b < 0 { UNLIMITED } else { a.max(b) }
}

pub fn missing_dead_letter_topic(name: &str, sources: &[TopicSettings]) -> Finding {
    let largest = sources.iter().filter_map(|source| source.max_message_bytes).max();
    let room = largest.map(|bytes| format!(" and {MAX_MESSAGE_BYTES}={}", envelope::max_message_bytes_for(bytes)));
    Finding::new(
        name,
        "the dead-letter topic is missing, so the first bad record has nowhere to go",
        format!("create it with {RETENTION_MS}={}{}", wanted_retention_ms(sources), room.unwrap_or_default()),
    )
}

/// `sources` are the topics whose letters it takes, as far as they are known. No fix shortens retention.
pub fn dead_letter_topic(topic: &TopicSettings, sources: &[TopicSettings]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut found = |problem: String, fix| findings.push(Finding::fixable(topic, problem, fix));
    if topic.compacts {
        // Limits that lay idle under compaction alone would start to delete letters.
        let idle_limits = topic.keep_everything().filter(|_| !topic.deletes);
        found(
            "it is compacted, so a letter erases earlier ones with its key, and one with no key is refused".to_owned(),
            idle_limits.chain([set(CLEANUP_POLICY, "delete")]).collect(),
        );
    }
    if topic.deletes {
        let longer = || vec![set(RETENTION_MS, longer(topic.retention_ms, wanted_retention_ms(sources)))];
        if !topic.own_retention {
            found(format!("it is on the broker's default retention, which keeps letters {}", topic.kept()), longer());
        }
        let outlives = |source: &&TopicSettings| {
            topic.retention_ms >= 0 && (source.retention_ms < 0 || source.retention_ms >= topic.retention_ms)
        };
        if let Some(source) = sources.iter().find(outlives) {
            let problem = format!(
                "its retention keeps letters {}, no longer than its source {} keeps records ({})",
                topic.kept(),
                source.name,
                source.kept()
            );
            found(problem, longer());
        }
        if let Ok(bytes) = u64::try_from(topic.retention_bytes) {
            let problem = format!("a flood deletes its oldest letters once a partition holds {}", ByteSize(bytes));
            found(problem, vec![set(RETENTION_BYTES, UNLIMITED)]);
        }
    }
    let largest = sources.iter().filter_map(|source| Some((source.max_message_bytes?, &source.name))).max();
    if let (Some(room), Some((largest, source))) = (topic.max_message_bytes, largest)
        && room < envelope::max_message_bytes_for(largest)
    {
        let problem = format!(
            "it is too small: it takes {room} bytes, while a record of {source} can have {largest} and its letter adds \
             headers"
        );
        found(problem, vec![set(MAX_MESSAGE_BYTES, envelope::max_message_bytes_for(largest))]);
    }
    findings
}

/// `lost` letters were deleted before anyone replayed or discarded them.
pub fn lost_letters(name: &str, lost: u64) -> Option<Finding> {
    (lost > 0).then(|| {
        Finding::new(
            name,
            format!("{} already lost: Kafka deleted them unresolved", count(lost, "letter")),
            format!(
                "recover them from the source or its producer, and save the rest: siding export {name} -o {name}.siding"
            ),
        )
    })
}

/// One finding for each topic whose records Kafka deleted before the group read them.
pub fn lost_records(group: &GroupReport) -> Vec<Finding> {
    let topics = group.partitions.chunk_by(|a, b| a.partition.topic == b.partition.topic);
    let finding = |partitions: &[PartitionReport]| {
        // A gap of one is what a transaction's marker leaves.
        let gaps = partitions.iter().filter_map(|it| Some(it.start? - it.committed?).filter(|&gap| gap > 1));
        let (topic, lost) = (&partitions[0].partition.topic, gaps.sum::<i64>() as u64);
        (lost > 0).then(|| {
            Finding::new(
                &group.name,
                format!(
                    "{} of {topic} already lost: Kafka deleted them before this group read them",
                    count(lost, "record")
                ),
                "recover them from their producer and restart the consumer, or delete the group if nobody needs it",
            )
        })
    };
    topics.filter_map(finding).collect()
}

pub fn no_dead_letter_topic(source: &str) -> Finding {
    Finding::new(
        source,
        "its dead-letter topic is missing, or cannot be told by its name or its letters",
        format!("create one, or name it: siding audit DEAD_LETTER_TOPIC --source {source}"),
    )
}

pub fn owed_with_no_topic(group: &str, usual_name: &str, owed: u64) -> Finding {
    Finding::new(
        usual_name,
        format!(
            "the pipeline {group} owes {}, and a topic of this default name is missing",
            count(owed, "dead letter")
        ),
        format!(
            "create its dead-letter topic; `siding check` on its file says how, and `siding stuck {}` what it owes",
            shell_word(group)
        ),
    )
}

/// What is left of a dead-letter topic's name without the word that makes it one, best guess first.
pub fn stems(name: &str) -> impl Iterator<Item = String> {
    const SEPARATORS: [char; 3] = ['.', '-', '_'];
    const WORDS: [&str; 6] = ["dead-letters", "dead-letter", "dead_letter", "deadletter", "dlq", "dlt"];
    let lower = name.to_ascii_lowercase();
    let around = WORDS.iter().find_map(|word| lower.rfind(word).map(|at| (&name[..at], &name[at + word.len()..])));
    let stems = around.map(|(before, after)| {
        let before = before.trim_end_matches(SEPARATORS);
        [format!("{before}{after}").trim_matches(SEPARATORS).to_owned(), before.to_owned()]
    });
    stems.into_iter().flatten().filter(|stem| !stem.is_empty())
}

/// The topic that a dead-letter topic is named after. `topics` are sorted.
pub fn source_by_name<'a>(name: &str, topics: &'a [String]) -> Option<&'a str> {
    stems(name).find_map(|stem| Some(&*topics[topics.binary_search(&stem).ok()?]))
}

pub fn ledger_topic(topic: &TopicSettings) -> Option<Finding> {
    let fix: Vec<_> = topic.keep_everything().chain(topic.compacts.then(|| set(CLEANUP_POLICY, "delete"))).collect();
    let problem = "the ledger does not keep every entry, so letters that were replayed would be sent again";
    (!fix.is_empty()).then(|| Finding::fixable(topic, problem, fix))
}

/// Whether Kafka Streams would have given a state store's topic this name.
pub fn is_changelog(name: &str) -> bool {
    name.ends_with("-changelog")
}

pub fn changelog_topic(topic: &TopicSettings) -> Option<Finding> {
    (!topic.compacts).then(|| {
        let problem = format!(
            "the changelog is not compacted: it keeps records {}, and a state store is rebuilt from those alone",
            topic.kept()
        );
        Finding::fixable(topic, problem, vec![set(CLEANUP_POLICY, "compact")])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400_000;

    fn topic(name: &str, days: i64, max_message_bytes: i64) -> TopicSettings {
        TopicSettings {
            name: name.to_owned(),
            retention_ms: if days < 0 { UNLIMITED } else { days * DAY },
            own_retention: true,
            retention_bytes: UNLIMITED,
            compacts: false,
            deletes: true,
            max_message_bytes: Some(max_message_bytes),
        }
    }

    fn fixes(letters: &TopicSettings, source: TopicSettings) -> Vec<Change> {
        dead_letter_topic(letters, &[source]).into_iter().flat_map(|finding| finding.fix).collect()
    }

    #[test]
    fn a_topic_as_the_runtime_creates_it_has_no_finding() {
        for days in [1, 7, 90, -1] {
            let source = topic("in", days, 1000);
            let retention_ms = envelope::retention_ms_for(source.retention_ms);
            let letters = TopicSettings { retention_ms, ..topic("dlq", 0, envelope::max_message_bytes_for(1000)) };
            assert_eq!(dead_letter_topic(&letters, &[source]), []);
        }
    }

    #[test]
    fn a_dead_letter_topic_is_traced_to_the_topic_that_it_is_named_after() {
        let topics = ["events", "orders", "orders.v1"].map(str::to_owned);
        let source = |name| source_by_name(name, &topics);
        assert_eq!(["orders.DLT", "dlq-orders", "orders_dead_letter"].map(source), [Some("orders"); 3]);
        assert_eq!(["orders.dlq.v1", "events.dlq.v1", "dlq"].map(source), [Some("orders.v1"), Some("events"), None]);
    }

    #[test]
    fn no_fix_shortens_retention() {
        let inherited = TopicSettings { own_retention: false, ..topic("dlq", 365, 9000) };
        assert_eq!(fixes(&inherited, topic("in", 7, 1000)), [set(RETENTION_MS, 365 * DAY)]);
        assert_eq!(fixes(&topic("dlq", 365, 9000), topic("in", -1, 1000)), [set(RETENTION_MS, -1)]);
        assert_eq!(fixes(&topic("dlq", 7, 9000), topic("in", 7, 1000)), [set(RETENTION_MS, 30 * DAY)]);

        let compacted = TopicSettings { compacts: true, deletes: false, ..topic("dlq", 7, 9000) };
        assert_eq!(fixes(&compacted, topic("in", 7, 1000)), [set(RETENTION_MS, -1), set(CLEANUP_POLICY, "delete")]);
    }

    #[test]
    fn the_same_size_limit_as_the_source_leaves_no_room_for_headers() {
        assert_eq!(fixes(&topic("dlq", 30, 1000), topic("in", 7, 1000)), [set(MAX_MESSAGE_BYTES, 5096)]);
    }
}
