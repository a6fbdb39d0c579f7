//! Committing progress, and handing partitions over.

use std::time::{Duration, Instant};

use super::lanes::Lanes;
use super::partition::Phase;
use super::{Action, Assignment, Engine};
use crate::{Offset, TopicPartition};

/// A kill repeats about this much work.
const INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(100);
/// How long the last commit is tried after a drain, so that the default stop fits Kubernetes' default 30 seconds.
const LAST_COMMIT: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub assignment: Assignment,
    pub source: TopicPartition,
    pub offset: Offset,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitResult {
    Stored,
    /// The group is rebalancing, which is nobody's fault.
    Later,
    Failed(String),
}

pub(super) struct Commits {
    due: Instant,
    in_flight: bool,
    /// Partitions that are draining or closing.
    leaving: Vec<usize>,
}

impl Commits {
    pub fn new(now: Instant) -> Self {
        Self { due: now, in_flight: false, leaving: Vec::new() }
    }

    pub fn due(&self) -> Option<Instant> {
        (!self.in_flight).then_some(self.due)
    }

    pub fn is_handing_over(&self) -> bool {
        !self.leaving.is_empty()
    }
}

impl Engine {
    /// One commit is in flight at a time: the next comes only after [`committed`](Self::committed).
    pub fn next_commit(&mut self, now: Instant) -> Option<Vec<Commit>> {
        self.commits.due().filter(|&due| now >= due)?;
        self.commits.due = now + INTERVAL;
        let mut commits = Vec::new();
        for (_, partition) in &mut self.partitions {
            let idle = partition.backlog.is_caught_up() && partition.lanes.is_empty();
            let announced = partition.versions.stored > 0;
            if announced && partition.crash.settle(partition.tracker.first_pending(), idle, now) {
                partition.versions.latest += 1;
            }
            if partition.versions.latest > partition.versions.stored {
                partition.versions.sent = partition.versions.latest;
                let note = partition.note();
                let (offset, note) = (note.commit_offset(), note.encode(partition.topic_id.as_deref()));
                commits.push(Commit { assignment: partition.id, source: partition.source.clone(), offset, note });
            }
        }
        self.commits.in_flight = !commits.is_empty();
        self.commits.in_flight.then_some(commits)
    }

    pub fn committed(&mut self, results: impl IntoIterator<Item = (Assignment, CommitResult)>, now: Instant) {
        self.commits.in_flight = false;
        for (assignment, result) in results {
            let Some(slot) = self.slot_of(assignment) else { continue };
            let partition = &mut self.partitions[slot];
            if result == CommitResult::Stored {
                partition.versions.stored = partition.versions.sent;
                partition.commit_problem = None;
                self.rouse(slot);
                continue;
            }
            let wait = if result == CommitResult::Later { RETRY } else { 5 * RETRY };
            self.commits.due = now + wait;
            if let CommitResult::Failed(problem) = result {
                partition.commit_problem = Some(problem);
            }
        }
    }

    /// Nothing more starts in the partition until its note, as it is now, is stored.
    pub(super) fn commit_first(&mut self, slot: usize, now: Instant) {
        let versions = &mut self.partitions[slot].versions;
        versions.latest += 1;
        versions.needed = versions.latest;
        self.commits.due = self.commits.due.min(now);
    }

    /// Starts nothing more in the partition, gives what has started until `deadline`, commits, and releases it.
    pub fn hand_over(&mut self, assignment: Assignment, deadline: Instant, now: Instant) {
        let Some(slot) = self.slot_of(assignment).filter(|&slot| self.partitions[slot].phase == Phase::Working) else {
            return;
        };
        self.partitions[slot].phase = Phase::Draining { deadline };
        self.commits.leaving.push(slot);
        self.withdraw_suspect(slot, now);
    }

    /// The group has given the partition to someone else: nothing may be committed for it.
    pub fn lose(&mut self, assignment: Assignment) {
        if let Some(slot) = self.slot_of(assignment) {
            self.abort(slot);
            self.release(slot, false);
        }
    }

    pub(super) fn advance_handovers(&mut self, now: Instant) {
        for slot in self.commits.leaving.clone() {
            let partition = &self.partitions[slot];
            match partition.phase {
                Phase::Draining { deadline } => {
                    let busy = partition.running > 0 || partition.unrecorded > 0 || self.is_writing_letters(partition);
                    if !busy || now >= deadline {
                        self.abort(slot);
                        self.partitions[slot].crash.hand_over();
                        self.partitions[slot].phase = Phase::Closing { deadline: now + LAST_COMMIT };
                        self.commit_first(slot, now);
                    }
                }
                Phase::Closing { .. } if partition.versions.stored == partition.versions.latest => {
                    self.release(slot, true)
                }
                Phase::Closing { deadline } if now >= deadline => self.release(slot, false),
                _ => {}
            }
        }
    }

    /// Forgets the partition's records in lanes. They stay pending in its tracker, for the next owner.
    fn abort(&mut self, slot: usize) {
        if self.partitions[slot].running > 0 {
            self.actions.push_back(Action::Abort(self.partitions[slot].id));
        }
        if !self.partitions[slot].lanes.is_empty() {
            for ticket in self.jobs.of_partition(slot) {
                self.land(ticket);
                self.forget(ticket);
            }
        }
        self.partitions[slot].lanes = Lanes::default();
    }

    fn release(&mut self, slot: usize, committed: bool) {
        let partition = self.partitions.remove(slot);
        self.commits.leaving.retain(|&leaving| leaving != slot);
        self.admitting.retain(|&admitting| admitting != slot);
        self.forget_letters(slot);
        self.forget_suspect(slot);
        self.backlog_bytes -= partition.backlog.bytes();
        let owed = partition.owed.len() as u64;
        partition.owed.into_entries().for_each(|entry| self.letters.settle(&entry));
        self.actions.push_back(Action::Released {
            assignment: partition.id,
            source: partition.source,
            committed,
            owed,
        });
    }

    /// Whether every record below `end` has been fetched and has entered a lane.
    pub fn has_admitted(&self, assignment: Assignment, end: Offset) -> bool {
        self.slot_of(assignment).is_some_and(|slot| self.partitions[slot].tracker.next_wanted() >= end)
    }

    /// Whether every record below `end` has an ending, or is owed to a topic that will not take it.
    pub fn has_finished(&self, assignment: Assignment, end: Offset) -> bool {
        self.slot_of(assignment)
            .map(|slot| &self.partitions[slot])
            .is_some_and(|partition| partition.tracker.first_pending() >= end && !self.is_writing_letters(partition))
    }
}
