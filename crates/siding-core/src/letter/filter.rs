//! Choosing letters.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Extents, Letter, Place};
use crate::Offset;
use crate::units::HumanDuration;

/// Which letters a command is about. A letter must fit every part that is set, and any one item of a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Whole reasons, or the last segments of classes.
    pub reasons: Vec<String>,
    /// Ids of causes, or their first digits.
    pub causes: Vec<String>,
    /// From this time on, in milliseconds since the epoch.
    pub since: Option<i64>,
    /// Before this time.
    pub until: Option<i64>,
    pub keys: Vec<String>,
    pub source_topics: Vec<String>,
    pub groups: Vec<String>,
    pub partitions: Vec<i32>,
    pub offsets: Vec<OffsetRange>,
    pub limit: Option<u64>,
    /// Whether resolved letters are selected too.
    pub all: bool,
}

impl Filter {
    /// Whether a letter fits as far as its place and time can tell.
    #[inline]
    pub fn covers(&self, place: Place, time: Option<i64>) -> bool {
        allows(&self.partitions, |&partition| partition == place.partition)
            && allows(&self.offsets, |range| (range.first..=range.last).contains(&place.offset))
            && self.since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| time.is_some_and(|time| time < until))
    }

    /// The part of a topic that can hold matching letters.
    pub fn narrow(&self, extents: &Extents) -> Extents {
        let start = self.offsets.iter().map(|range| range.first).min().unwrap_or(0);
        let end = self.offsets.iter().map(|range| range.last.saturating_add(1)).max().unwrap_or(Offset::MAX);
        let wanted = extents.iter().filter(|(partition, _)| allows(&self.partitions, |wanted| wanted == *partition));
        let narrowed = wanted.map(|(&partition, extent)| (partition, extent.start.max(start)..extent.end.min(end)));
        narrowed.filter(|(_, extent)| !extent.is_empty()).collect()
    }
}

#[inline]
fn allows<T>(wanted: &[T], fits: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(fits)
}

/// Tests letters against a [`Filter`]. Its `limit` and `all` are the caller's to apply.
pub struct Matcher {
    filter: Filter,
    pattern: String,
}

impl Matcher {
    pub fn new(filter: Filter) -> Self {
        Self { filter, pattern: String::new() }
    }

    pub fn matches(&mut self, letter: &Letter<'_>) -> bool {
        let Self { filter, pattern } = self;
        let mut cause = None;
        filter.covers(letter.place(), letter.record.timestamp)
            && allows(&filter.reasons, |reason| is_reason(&letter.reason, reason))
            && allows(&filter.keys, |key| letter.key() == Some(key.as_bytes()))
            && allows(&filter.source_topics, |topic| letter.source.topic == Some(topic))
            && allows(&filter.groups, |group| letter.group == Some(group))
            && allows(&filter.causes, |id| cause.get_or_insert_with(|| letter.cause(pattern)).starts_with(id))
    }
}

fn is_reason(reason: &str, wanted: &str) -> bool {
    let Some(start) = reason.len().checked_sub(wanted.len()) else { return false };
    let (package, name) = reason.as_bytes().split_at(start);
    matches!(package, [] | [.., b'.' | b'$' | b':']) && name.eq_ignore_ascii_case(wanted.as_bytes())
}

/// Offsets written `A-B` with both included, `A-` or `A`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetRange {
    pub first: Offset,
    pub last: Offset,
}

impl FromStr for OffsetRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), if last.is_empty() { Ok(Offset::MAX) } else { last.trim().parse() }) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(format!("{text:?} is not a range of offsets; write the first and the last, such as 100-250")),
        }
    }
}

impl fmt::Display for OffsetRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            last if last == self.first => write!(f, "{last}"),
            Offset::MAX => write!(f, "{}-", self.first),
            last => write!(f, "{}-{last}", self.first),
        }
    }
}

/// A time as people type it: `2025-11-01`, `2025-11-01 09:30`, RFC 3339, or `2h` for two hours ago. With no zone it is UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(Timestamp),
    Ago(HumanDuration),
}

impl Moment {
    pub fn epoch_ms(self, now_ms: i64) -> i64 {
        match self {
            Self::At(time) => time.as_millisecond(),
            Self::Ago(gap) => now_ms.saturating_sub(gap.0.as_millis().try_into().unwrap_or(i64::MAX)),
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim();
        let text = if text.find('/') == Some(4) { text.replacen('/', "-", 2) } else { text.to_owned() };
        // Reports print times with this ending, and people paste them back.
        let text = text.strip_suffix(" UTC").unwrap_or(&text);
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok().filter(|_| !text.contains('['))?).ok();
        let exact = text.parse::<Timestamp>().ok();
        let ago = || text.strip_suffix("ago").unwrap_or(text).parse().ok().map(Self::Ago);
        exact.or_else(in_utc).map(Self::At).or_else(ago).ok_or_else(|| {
            format!("{typed:?} is not a time; write 2025-11-01, 2025-11-01T09:30:00+01:00, or 2h or 7d for so long ago")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them_and_ambiguous_ones_refused() {
        let midnight = 1_761_955_200_000;
        let same =
            ["2025-11-01", "2025/11/01", "2025-11-01 00:00", "2025-11-01 00:00:00 UTC", "2025-11-01T01:00:00+01:00"];
        for text in same.into_iter().chain(["2025-11-01t00:00:00z", "2h", "2H", "120m ago"]) {
            assert_eq!(text.parse::<Moment>().map(|time| time.epoch_ms(midnight + 7_200_000)), Ok(midnight), "{text}");
        }
        for text in ["01/11/2025", "1.11.2025", "2025-13-01", "7", ""] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_reason_matches_whole_or_by_its_last_segments() {
        let matches = |wanted| is_reason("java.lang.NumberFormatException", wanted);
        assert_eq!(
            ["numberformatexception", "java.lang.NumberFormatException", "FormatException"].map(matches),
            [true, true, false]
        );
    }

    #[test]
    fn offsets_narrow_what_is_read() {
        let filter = Filter { partitions: vec![1, 2], offsets: vec!["5-7".parse().unwrap()], ..Filter::default() };
        assert_eq!(filter.narrow(&[(0, 0..9), (1, 6..9), (2, 0..5)].into()), [(1, 6..8)].into());
        assert!("7-5".parse::<OffsetRange>().is_err());
    }
}
