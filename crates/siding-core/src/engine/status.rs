//! What a running pipeline knows of its own health, for metrics and alerts.

use std::time::Duration;

use crate::{Offset, TopicPartition};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PipelineStatus {
    /// The partitions that this process owns.
    pub partitions: Vec<PartitionStatus>,
    /// Set while calls to the sink have failed with no success since.
    pub sink: Option<Trouble>,
    /// Set while the dead-letter topic is missing or refuses a letter.
    pub dead_letters: Option<Trouble>,
    /// Bad records dropped under `if_unavailable: drop` since the process started.
    pub dropped: u64,
    /// Unread or owed records that Kafka deleted since the process started, for each partition that lost any.
    pub lost: Vec<(TopicPartition, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionStatus {
    pub partition: TopicPartition,
    /// For how long nothing has ended while a deliverable record waited. Zero when none waits.
    pub stalled: Duration,
    /// The first record that waits, and why it does.
    pub waiting: Option<(Offset, String)>,
    /// Records whose dead letter could not be written yet.
    pub owed: u64,
    /// The first of them, with its timestamp in the source where that is known.
    pub first_owed: Option<(Offset, Option<i64>)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub lasted: Duration,
    /// The latest error, with its remedy where one is known.
    pub problem: String,
}
