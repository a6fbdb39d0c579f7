//! What is watched.

use schemars::JsonSchema;
use serde::Deserialize;
use siding_core::health::Labels;
use siding_core::letter::Hints;

/// The console consumer leaves a group behind each time it is run.
const THROWAWAY: &str = "console-consumer-*";

/// What [`watch`](super::watch) follows. The default is all that it can find.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub groups: GroupFilter,
    /// `None` to discover them.
    pub dead_letters: Option<Vec<DeadLetterTopic>>,
    /// Topics, or groups, whose volume must not drop.
    pub volume: Vec<String>,
}

/// A dead-letter topic to watch.
#[derive(Clone, Debug, Default)]
pub struct DeadLetterTopic {
    pub topic: String,
    pub hints: Hints,
    /// Added to its alerts.
    pub labels: Labels,
    /// Older letters are left out.
    pub ignore_before_ms: Option<i64>,
}

impl DeadLetterTopic {
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }
}

/// Consumer groups by name, with `*` for any text.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupFilter {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Default for GroupFilter {
    fn default() -> Self {
        Self::only(vec!["*".to_owned()])
    }
}

impl GroupFilter {
    pub fn only(include: Vec<String>) -> Self {
        Self { include, exclude: Vec::new() }
    }

    /// The groups that are named in full, which need not be listed to be watched.
    pub(super) fn named(&self) -> impl Iterator<Item = &str> {
        self.include.iter().map(String::as_str).filter(|name| !name.contains('*') && self.admits(name))
    }

    pub(super) fn has_patterns(&self) -> bool {
        self.include.iter().any(|pattern| pattern.contains('*'))
    }

    pub(super) fn admits(&self, group: &str) -> bool {
        let included = |pattern: &String| pattern == group || (matches(pattern, group) && !matches(THROWAWAY, group));
        self.include.iter().any(included) && !self.exclude.iter().any(|pattern| matches(pattern, group))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in [("*", ""), ("a*", "a"), ("*b", "ab"), ("a*b*c", "a.b.b.c"), ("a.b", "a.b")] {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a*a", "a"), ("a*b*c", "acb"), ("a.b", "axb"), ("a", "ab")] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn a_throwaway_group_must_be_named_in_full() {
        assert!(!GroupFilter::default().admits("console-consumer-7"));
        assert!(GroupFilter::only(vec!["console-consumer-7".to_owned()]).admits("console-consumer-7"));
    }
}
