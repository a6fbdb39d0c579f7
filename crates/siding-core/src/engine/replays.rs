//! What people ask of a live pipeline: run these letters again, skip that record. And the keys that letters hold.

use std::time::Instant;

use super::jobs::{Job, Replayed};
use super::partition::Phase;
use super::{Action, Assignment, Engine, KeyHash};
use crate::{Failure, Offset, Reason, Record};

/// A letter's own place in the dead-letter topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LetterId {
    pub partition: i32,
    pub offset: Offset,
}

pub struct Replay {
    pub letter: LetterId,
    /// The record as it was in the source, with the offset that it had there.
    pub record: Record,
    /// Owners have died while it was being replayed, so it runs alone and is named in the note first.
    pub suspect: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplayOutcome {
    Delivered,
    Filtered,
    Failed {
        reason: Reason,
        detail: String,
        attempts: u32,
    },
    /// Not tried, since an earlier letter of its key is still unresolved.
    StillHeld,
}

/// Set aside every record without an ending up to an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub through: Offset,
    /// Where a batch that cannot be read begins, if the skip is past one. It ends at `through`, and has no letters.
    pub unreadable_from: Option<Offset>,
    /// The detail of the letter for the record at `through`, and that of the others.
    pub detail: String,
    pub bystander_detail: String,
}

impl Skip {
    pub(super) fn failure(&self, offset: Offset) -> Failure {
        Failure::because(Reason::Skipped, if offset == self.through { &self.detail } else { &self.bystander_detail })
    }
}

impl Engine {
    /// Whether a letter from this source offset may be given to [`replay`](Self::replay) yet. With `hold_key` it waits
    /// for the records before it that an earlier owner left undelivered.
    pub fn may_replay(&self, assignment: Assignment, offset: Offset) -> bool {
        self.slot_of(assignment).map(|slot| &self.partitions[slot]).is_some_and(|partition| {
            !self.settings.hold_key || partition.tracker.next_wanted() >= offset || partition.backlog.is_caught_up()
        })
    }

    /// Runs a letter in its record's lane, ahead of later records. Its outcome comes as [`Action::Record`], unless the
    /// partition goes first.
    pub fn replay(&mut self, assignment: Assignment, replay: Replay, now: Instant) {
        let Some(slot) = self.slot_of(assignment).filter(|&slot| self.partitions[slot].phase == Phase::Working) else {
            return;
        };
        let key = self.lane_key(&replay.record);
        let origin = Replayed { letter: replay.letter, suspect: replay.suspect };
        let ticket = self.jobs.insert(slot, key, replay.record, Some(origin));
        let partition = &mut self.partitions[slot];
        if !partition.has_work() {
            partition.last_progress = now;
        }
        self.lane_bytes += self.jobs[ticket].weight;
        partition.lane_bytes += self.jobs[ticket].weight;
        partition.lanes.open(key).park(ticket, &self.jobs);
        self.ready.push_back((slot, key));
    }

    /// The ledger has this many more of the partition's outcomes.
    pub fn recorded(&mut self, assignment: Assignment, outcomes: usize) {
        if let Some(slot) = self.slot_of(assignment) {
            self.partitions[slot].unrecorded -= outcomes;
        }
    }

    pub(super) fn end_replay(&mut self, job: Job, outcome: ReplayOutcome) {
        let failed = matches!(outcome, ReplayOutcome::Failed { .. });
        self.record_outcome(&job, outcome);
        let key = job.record.as_ref().and_then(KeyHash::of);
        let Some(key) = key.filter(|_| failed && self.settings.hold_key) else { return };

        // The key is held again, so its later letters must not run.
        let partition = &mut self.partitions[job.slot];
        partition.holds.add(key, job.offset);
        partition.holds.stop_closing(key);
        let Some(lane) = partition.lanes.get_mut(job.lane) else { return };
        let follows = |other: &Job| {
            other.replay.is_some()
                && other.offset > job.offset
                && other.record.as_ref().and_then(KeyHash::of) == Some(key)
        };
        let held;
        (held, lane.parked) = lane.parked.iter().partition(|&&ticket| follows(&self.jobs[ticket]));
        if lane.parked.is_empty() && lane.running == 0 {
            partition.lanes.close(job.lane);
        }
        for ticket in held {
            let job = self.forget(ticket);
            self.record_outcome(&job, ReplayOutcome::StillHeld);
        }
    }

    fn record_outcome(&mut self, job: &Job, outcome: ReplayOutcome) {
        let Some(Replayed { letter, .. }) = job.replay else { return };
        let partition = &mut self.partitions[job.slot];
        partition.unrecorded += 1;
        self.actions.push_back(Action::Record { assignment: partition.id, letter, outcome });
    }

    /// The dead-letter topic has an unresolved letter of this key, from this source offset.
    pub fn hold(&mut self, assignment: Assignment, key: KeyHash, offset: Offset) {
        if let Some(slot) = self.slot_of(assignment) {
            self.partitions[slot].holds.add(key, offset);
        }
    }

    /// Every key that earlier owners left held has been given to [`hold`](Self::hold).
    pub fn holds_known(&mut self, assignment: Assignment) {
        if let Some(slot) = self.slot_of(assignment) {
            self.partitions[slot].holds_known = true;
            self.rouse(slot);
        }
    }

    /// The key's letters up to source offset `through` are all resolved. It is freed unless later ones are on their way.
    pub fn free(&mut self, assignment: Assignment, key: KeyHash, through: Offset, now: Instant) {
        if let Some(slot) = self.slot_of(assignment) {
            self.partitions[slot].holds.free(key, through, now);
        }
    }

    /// A call in flight is left to end: its record is skipped if it fails.
    pub fn skip(&mut self, assignment: Assignment, skip: Skip) {
        let Some(slot) = self.slot_of(assignment) else { return };
        for ticket in self.jobs.of_partition(slot) {
            let job = &mut self.jobs[ticket];
            if job.offset <= skip.through && job.replay.is_none() {
                job.not_before = None;
                self.ready.push_front((slot, job.lane));
            }
        }
        self.partitions[slot].skip = Some(skip);
        // Skipping calls nothing, so it does not wait for a sink that is down.
        self.sink_gate.open();
        self.skip_unreadable(slot);
    }

    pub(super) fn skip_unreadable(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        let Some(Skip { through, unreadable_from: Some(from), .. }) = partition.skip else { return };
        if !partition.backlog.is_paused()
            && partition.bad_batch().is_some_and(|(offset, _)| (from..=through).contains(offset))
        {
            partition.halted = false;
            partition.backlog.jump_to(through + 1);
            self.actions.push_back(Action::FetchFrom(partition.source.clone(), through + 1));
            self.wake_partition(slot);
        }
    }
}
