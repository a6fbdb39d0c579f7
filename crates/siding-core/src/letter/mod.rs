//! One model for the dead letters of every framework.
//!
//! - A [`Parser`] reads a record as a [`Letter`], by a table of dialects, and [`cause`] groups letters.
//! - A [`Filter`] selects letters, and a [`Summary`] counts them.
//! - The [`ledger`] says which are resolved, as a [`LetterSet`].
//! - [`plan`] puts a replay's letters in order and finds those that newer records supersede.
//! - A running pipeline keeps the ledger's open [`requests`], and a [`docket`] of the letters that it is to run.

pub mod cause;
mod dialect;
pub mod docket;
mod filter;
mod layout;
pub mod ledger;
mod mask;
mod names;
mod parser;
pub mod plan;
pub mod requests;
mod set;
mod summary;
mod trace;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::Serialize;

pub use cause::CauseId;
pub use filter::{Filter, Matcher, Moment, OffsetRange};
pub use layout::HeaderName;
pub use names::{dead_letter_topics, is_dead_letter_name, is_topic_name};
pub use parser::{Hints, Parser};
pub use set::LetterSet;
pub use summary::{CauseCount, Counts, Origin, ReasonCount, Retention, Summary, Timeline};

use crate::{Header, Offset, Reason, Record, envelope};

/// The reason of a letter that gives none.
pub const UNKNOWN_REASON: &str = "Unknown";

/// Where a letter lies in its dead-letter topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub partition: i32,
    pub offset: Offset,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.partition, self.offset)
    }
}

/// Offsets of each of some partitions.
pub type Extents = std::collections::BTreeMap<i32, Range<Offset>>;

/// The record that failed, as far as the letter says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Source<'a> {
    pub topic: Option<&'a str>,
    pub partition: Option<i32>,
    pub offset: Option<Offset>,
    pub timestamp: Option<i64>,
}

/// How much of the record that failed a letter holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Whole,
    /// Key and value, but not the record's headers.
    WithoutHeaders,
    /// A null or other bytes stand in for the key or the value. Only the source has the record.
    Missing,
}

/// A dead letter, whoever wrote it.
pub struct Letter<'a> {
    pub partition: i32,
    /// As it lies in the dead-letter topic.
    pub record: &'a Record,
    /// The framework whose headers these are.
    pub writer: Option<&'static str>,
    /// The root exception's class, or the writer's word for the failure.
    pub reason: Cow<'a, str>,
    pub detail: Cow<'a, str>,
    pub trace: Option<&'a [u8]>,
    pub source: Source<'a>,
    pub group: Option<&'a str>,
    pub attempts: Option<i64>,
    pub payload: Payload,
    key: Option<Cow<'a, [u8]>>,
    value: Option<Cow<'a, [u8]>>,
    layout: &'a layout::Layout,
}

impl<'a> Letter<'a> {
    pub fn place(&self) -> Place {
        Place { partition: self.partition, offset: self.record.offset }
    }

    /// The key of the record that failed, with what the writer did to it undone.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The value of the record that failed, with what the writer did to it undone.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The record's own headers, without those of its failure and its retries.
    pub fn own_headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let headers = self.record.headers().zip(&self.layout.stripped);
        headers.filter(|&(header, &stripped)| !stripped && !dialect::marks_base64(header)).map(|(header, _)| header)
    }

    /// The record that failed, under its source offset and timestamp where they are known.
    pub fn original(&self) -> Record {
        let headers: Vec<_> = self.own_headers().collect();
        let offset = self.source.offset.unwrap_or(self.record.offset);
        Record::new(offset, self.source.timestamp, self.key(), self.value(), &headers)
    }

    /// Writes the detail's pattern over `pattern`, and returns the id of the cause.
    pub fn cause(&self, pattern: &mut String) -> CauseId {
        mask::mask(&self.detail, pattern);
        CauseId::of(&self.reason, pattern)
    }

    pub fn is_sidings_own(&self) -> bool {
        self.writer == Some(dialect::SIDING)
    }

    /// Whether a Siding pipeline wrote it. `siding skip` writes the same headers for anyone's consumer.
    pub fn is_from_pipeline(&self) -> bool {
        self.is_sidings_own() && self.reason != Reason::Skipped.name()
    }

    pub fn is_held_behind(&self) -> bool {
        self.is_sidings_own() && self.reason == Reason::HeldBehind.name()
    }

    /// How many times a replay has sent the record through Kafka.
    pub fn trips(&self) -> i64 {
        self.replay_header(envelope::REPLAY_COUNT).unwrap_or(0)
    }

    /// The record's place in its source's order: its offset, or for a replay's copy that of the original.
    pub fn rank(&self) -> Option<Offset> {
        let offset = self.source.offset?;
        Some(self.replay_header(envelope::REPLAY_FIRST_OFFSET).map_or(offset, |first| first.clamp(0, offset)))
    }

    fn replay_header(&self, name: &str) -> Option<i64> {
        self.layout.replayed.then(|| envelope::number(self.record, name)).flatten()
    }
}
