//! What a running pipeline knows of its own health, for metrics and alerts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Engine;
use super::partition::{Partition, Phase};
use crate::{Offset, Reason, TopicPartition};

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

/// How one topic's records have ended since the process started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub delivered: u64,
    pub filtered: u64,
    /// In the order of [`Reason::ALL`].
    pub dead_lettered: [u64; Reason::ALL.len()],
    pub dropped: u64,
}

impl Engine {
    pub fn tallies(&self) -> &[(Arc<str>, Tally)] {
        &self.tallies
    }

    pub fn status(&self, now: Instant) -> PipelineStatus {
        PipelineStatus {
            partitions: self.partitions.iter().map(|(_, partition)| self.partition_status(partition, now)).collect(),
            // A failed record that has since left says nothing of a sink that nobody calls.
            sink: self.sink_spell.trouble(now).filter(|_| self.lane_bytes > 0),
            dead_letters: self.letters.spell.trouble(now),
            dropped: self.tallies.iter().map(|(_, tally)| tally.dropped).sum(),
            lost: self.lost.clone(),
        }
    }

    fn partition_status(&self, partition: &Partition, now: Instant) -> PartitionStatus {
        let waits = partition.has_work() && partition.phase == Phase::Working;
        let stalled = if waits { now.duration_since(partition.last_progress) } else { Duration::ZERO };
        let owed = self.overdue_letters(partition) as u64;
        PartitionStatus {
            partition: partition.source.clone(),
            stalled,
            // Finding the reason looks through every lane, which a partition that moves is spared.
            waiting: (stalled >= Duration::from_millis(500)).then(|| self.why_waiting(partition)),
            owed,
            first_owed: partition.owed.first_with_timestamp().filter(|_| owed > 0),
        }
    }

    fn why_waiting(&self, partition: &Partition) -> (Offset, String) {
        let heads =
            partition.lanes.iter().filter_map(|(_, lane)| lane.parked.front()).map(|&ticket| &self.jobs[ticket]);
        let failing = heads.filter_map(|job| Some((job.offset, job.trial.as_ref()?))).min_by_key(|&(offset, _)| offset);
        let first = match partition.tracker.pending().next() {
            Some(pending) => pending,
            None => partition.backlog.first().unwrap_or(partition.backlog.position()),
        };
        let why = if partition.awaits_commit() {
            let problem = partition.commit_problem.as_deref().unwrap_or("the group has not answered");
            format!("its progress must be committed first: {problem}")
        } else if self.waits_for_holds(partition) {
            "hold_key is set, and the dead-letter topic cannot be read or written".to_owned()
        } else if let Some((offset, trial)) = failing {
            return (offset, format!("it has failed {} times, last with: {}", trial.tries, trial.last));
        } else if partition.running > 0 {
            "the sink has not answered".to_owned()
        } else if partition.is_note_full() {
            format!("the commit note is full, with {} records owed to the dead-letter topic", partition.owed.len())
        } else if let Some((_, problem)) = partition.bad_batch() {
            problem.clone()
        } else {
            "the sink is busy with other partitions' records, or down".to_owned()
        };
        (first, why)
    }
}
