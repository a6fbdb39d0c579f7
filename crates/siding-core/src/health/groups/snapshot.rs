//! One sample of consumer groups and of the topics that they read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::note::Note;
use crate::{Offset, TopicPartition};

/// A topic's offsets must be read before the commits on it. The other way round, a consumer that deletes what it has
/// read, as Kafka Streams does, would seem to have lost records.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub at_ms: i64,
    /// A topic that is left out does not exist; an error says why one cannot be seen.
    pub topics: BTreeMap<Arc<str>, Result<TopicSample, String>>,
    /// A group that is left out is forgotten.
    pub groups: Vec<GroupSample>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSample {
    pub id: Option<String>,
    /// By partition number.
    pub partitions: Vec<Result<Extent, String>>,
}

/// The offsets that a partition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub start: Offset,
    /// Where the first open transaction begins, or else the end.
    pub stable: Offset,
    pub end: Offset,
}

#[derive(Clone, Debug)]
pub struct GroupSample {
    pub name: String,
    /// `None` when the broker does not tell, as for groups on the Streams protocol.
    pub members: Option<Members>,
    pub commits: Result<Vec<Commit>, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Members {
    pub count: usize,
    /// Whether no rebalance is under way.
    pub settled: bool,
    /// Each assigned partition, with its owner's client id and host.
    pub assigned: Vec<(TopicPartition, Arc<str>)>,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub partition: TopicPartition,
    pub offset: Offset,
    pub note: Option<Box<Note>>,
}
