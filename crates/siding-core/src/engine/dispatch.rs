//! Which record is tried next.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::hold::{Holding, KeyHash};
use super::jobs::Run;
use super::lanes::{LaneKey, SOLE_LANE};
use super::partition::{Partition, Phase};
use super::{Assignment, Capacity, Engine, Order, Ticket};
use crate::{Failure, Fault, Reason, Record, TopicPartition};

/// How soon a record looks again for something that is only moments away.
pub(super) const MOMENT: Duration = Duration::from_millis(5);

/// Retries go first, so that a bad record soon leaves. After this many a new record gets a turn, or they could keep
/// the sink to themselves, with no evidence ever coming.
const RUN_OF_RETRIES: u32 = 32;

/// What the sink has.
#[derive(Default)]
pub(super) struct Flight {
    pub calls: usize,
    pub records: usize,
    /// Those of them that the sink has taken over. They can no longer fail, or kill the process by being tried.
    pub taken_over: usize,
    pub bytes: usize,
    /// After records have failed together: how many may be in flight. It starts at one and grows with each success.
    pub window: Option<usize>,
    /// Since the last first try. One that only waits out an outage counts as a whole run.
    retries_in_a_row: u32,
}

impl Engine {
    /// The next record to try, as the first of a call. Every ticket must come back in [`attempted`](Self::attempted).
    #[inline]
    pub fn next_attempt(&mut self, now: Instant) -> Option<Ticket> {
        if self.suspect.is_some()
            && let Some(ticket) = self.advance_suspect(now)
        {
            return Some(ticket);
        }
        while self.suspect.is_none() && self.sink_has_room(now) {
            let fresh = if self.flight.retries_in_a_row >= RUN_OF_RETRIES { self.admit_in_turn(now) } else { None };
            let ticket = fresh.or_else(|| self.take_ready(None, now)).or_else(|| self.admit_in_turn(now))?;
            if self.divert(ticket, now) {
                continue;
            }
            if self.must_run_alone(ticket) {
                self.suspect(ticket, now);
                return None;
            }
            self.start(ticket, None);
            return Some(ticket);
        }
        None
    }

    /// The record of a ticket that was just handed out.
    #[inline]
    pub fn attempt(&self, ticket: Ticket) -> (Assignment, &TopicPartition, &Record) {
        let job = &self.jobs[ticket];
        let partition = &self.partitions[job.slot];
        (partition.id, &partition.source, job.record.as_ref().expect("a record is kept until its sink takes charge"))
    }

    /// Whether a ticket that was just handed out is for a dead letter that is being replayed.
    #[inline]
    pub fn is_replay(&self, ticket: Ticket) -> bool {
        self.jobs[ticket].replay.is_some()
    }

    /// The sink has taken the record and will not give it back, so its bytes can go.
    #[inline]
    pub fn taken_over(&mut self, ticket: Ticket, now: Instant) {
        self.jobs[ticket].record = None;
        self.flight.taken_over += 1;
        // Were a hunt to wait until each is durable, it would make a file of every record.
        self.acquit(ticket, now);
    }

    /// Whether something waits for what the sink holds, so that it should not wait for more.
    pub fn wants_flush(&self, now: Instant) -> bool {
        self.flight.records > 0 && (self.commits.is_handing_over() || !self.sink_has_room(now))
    }

    #[inline]
    pub(super) fn sink_has_room(&self, now: Instant) -> bool {
        let flight = &self.flight;
        let within_capacity = match self.settings.capacity {
            Capacity::Calls(calls) => flight.calls < calls,
            Capacity::Bytes(bytes) => flight.bytes < bytes,
        };
        within_capacity
            && flight.window.is_none_or(|window| flight.records < window)
            && self.sink_gate.lets_through(flight.calls, now)
    }

    /// Whether the partition may start anything.
    #[inline]
    fn is_free(&self, partition: &Partition) -> bool {
        partition.phase == Phase::Working && !partition.awaits_commit() && !self.waits_for_holds(partition)
    }

    /// Its held keys are unknown, or a letter that holds one is not in the topic.
    #[inline]
    pub(super) fn waits_for_holds(&self, partition: &Partition) -> bool {
        self.settings.hold_key && (!partition.holds_known || self.overdue_letters(partition) > 0)
    }

    #[inline]
    pub(super) fn take_ready(&mut self, joining: Option<(usize, u64)>, now: Instant) -> Option<Ticket> {
        while let Some((slot, lane)) = self.ready.pop_front_if(|(slot, _)| joining.is_none_or(|(own, _)| own == *slot))
        {
            if let Some(ticket) = self.take_from_lane(slot, lane, joining.map(|(_, call)| call), now) {
                return Some(ticket);
            }
            if joining.is_some() {
                // It may be due for a call of its own.
                self.ready.push_back((slot, lane));
                break;
            }
        }
        None
    }

    /// Takes the lane's first record if it may start, and counts it as running there.
    pub(super) fn take_from_lane(
        &mut self,
        slot: usize,
        key: LaneKey,
        joining: Option<u64>,
        now: Instant,
    ) -> Option<Ticket> {
        let streaming = self.is_streaming();
        if !self.is_free(self.partitions.get(slot)?) {
            self.partitions[slot].missed_turn = true;
            return None;
        }
        let lane = self.partitions[slot].lanes.get_mut(key).filter(|lane| lane.has_room(streaming, joining))?;
        let job = &self.jobs[*lane.parked.front()?];
        if job.not_before.is_some_and(|due| due > now) {
            return None;
        }
        lane.running += 1;
        if streaming {
            self.ready.push_front((slot, key));
        }
        lane.parked.pop_front()
    }

    /// A sink that keeps order gets a partition's records in a run; for any other, partitions take turns.
    #[inline]
    fn admit_in_turn(&mut self, now: Instant) -> Option<Ticket> {
        while let Some(&slot) = self.admitting.front() {
            if let Some(ticket) = self.admit(slot, None, now) {
                if !self.is_streaming() {
                    self.admitting.rotate_left(1);
                }
                return Some(ticket);
            }
            self.admitting.pop_front();
            self.partitions[slot].admitting = false;
        }
        None
    }

    /// Moves records from the backlog to their lanes until one can start, and counts that one as running there.
    #[inline]
    pub(super) fn admit(&mut self, slot: usize, joining: Option<u64>, now: Instant) -> Option<Ticket> {
        let streaming = self.is_streaming();
        loop {
            let (partition, budget) = (&self.partitions[slot], self.settings.memory.lanes);
            // What a sink that keeps order has is bounded by its own capacity.
            let counted = self.lane_bytes - if streaming { self.flight.bytes } else { 0 };
            let over_budget = counted >= budget && partition.lane_bytes * self.partitions.len() >= budget;
            let lane_is_busy =
                self.has_one_lane() && partition.lanes.sole().is_some_and(|lane| !lane.is_clear(streaming, joining));
            if over_budget || lane_is_busy || !self.is_free(partition) {
                return None;
            }
            let record = self.take_from_backlog(slot, now)?;
            let key = self.lane_key(&record);
            let ticket = self.jobs.insert(slot, key, record, None);
            let partition = &mut self.partitions[slot];
            self.lane_bytes += self.jobs[ticket].weight;
            partition.lane_bytes += self.jobs[ticket].weight;
            let lane = partition.lanes.open(key);
            if lane.is_clear(streaming, joining) {
                lane.running += 1;
                return Some(ticket);
            }
            lane.park(ticket, &self.jobs);
        }
    }

    #[inline]
    fn has_one_lane(&self) -> bool {
        self.is_streaming() || self.settings.order == Order::Partition
    }

    #[inline]
    pub(super) fn lane_key(&self, record: &Record) -> LaneKey {
        match self.settings.order {
            _ if self.has_one_lane() => SOLE_LANE,
            Order::Key if let Some(KeyHash(hash)) = KeyHash::of(record) => hash,
            _ => record.offset as LaneKey,
        }
    }

    /// Deals with a record that is not to be tried now. True if it was one.
    #[inline]
    pub(super) fn divert(&mut self, ticket: Ticket, now: Instant) -> bool {
        let job = &self.jobs[ticket];
        let partition = &mut self.partitions[job.slot];
        let failure = if partition.crash.take_condemned(job.offset) {
            self.end_hunt(job.slot, now);
            Failure::because(Reason::Crash, "the process died twice while this record alone was running")
        } else if job.replay.is_some() {
            return false;
        } else if let Some(skip) = partition.skip.as_ref().filter(|skip| job.offset <= skip.through) {
            skip.failure(job.offset)
        } else {
            match job.record.as_ref().map_or(Holding::Free, |record| partition.holds.check(record, now)) {
                Holding::Free => return false,
                Holding::Behind(first) => Failure::because(
                    Reason::HeldBehind,
                    format!("held behind the dead letter of the same key from source offset {first}"),
                ),
                Holding::Closing => {
                    self.put_back(ticket, Some(now + MOMENT));
                    return true;
                }
            }
        };
        self.set_aside(ticket, failure, false, now);
        true
    }

    #[inline]
    pub(super) fn start(&mut self, ticket: Ticket, joining: Option<u64>) {
        let streaming = self.is_streaming();
        let call = joining.unwrap_or_else(|| self.judge.begin_call());
        let job = &mut self.jobs[ticket];
        let alone = self.flight.window == Some(1) || self.suspect.is_some();
        job.run = Some(Run { call, size: 1, leads: joining.is_none(), alone });
        let partition = &mut self.partitions[job.slot];
        partition.running += 1;
        if !streaming && let Some(lane) = partition.lanes.get_mut(job.lane) {
            lane.call = call;
        }
        self.flight.calls += usize::from(joining.is_none());
        self.flight.retries_in_a_row = match &job.trial {
            None => 0,
            Some(trial) if trial.last.fault() == Fault::Unclear => self.flight.retries_in_a_row.saturating_add(1),
            Some(_) => RUN_OF_RETRIES,
        };
        self.flight.records += 1;
        self.flight.bytes += job.weight;
    }

    /// Returns a record that was counted as running in its lane to its place there.
    pub(super) fn put_back(&mut self, ticket: Ticket, not_before: Option<Instant>) {
        self.jobs[ticket].not_before = not_before;
        let (slot, key) = (self.jobs[ticket].slot, self.jobs[ticket].lane);
        self.partitions[slot].lanes.open(key).park(ticket, &self.jobs);
        if let Some(due) = not_before {
            self.timers.push(Reverse((due, slot, key)));
        }
        self.leave_lane(slot, key);
    }

    /// One record fewer is running in the lane.
    #[inline]
    pub(super) fn leave_lane(&mut self, slot: usize, key: LaneKey) {
        let streaming = self.is_streaming();
        let lanes = &mut self.partitions[slot].lanes;
        let lane = lanes.get_mut(key).expect("a lane exists while it holds a record");
        lane.running -= 1;
        lane.faltered &= lane.running > 0;
        if !lane.parked.is_empty() {
            if lane.has_room(streaming, None) && self.ready.back() != Some(&(slot, key)) {
                self.ready.push_back((slot, key));
            }
        } else if lane.running == 0 {
            lanes.close(key);
        }
        self.wake_partition(slot);
    }

    #[inline]
    pub(super) fn wake_partition(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.partitions[slot].admitting, true) {
            self.admitting.push_back(slot);
        }
    }

    /// Whatever made the whole partition wait may be over.
    pub(super) fn rouse(&mut self, slot: usize) {
        if !self.is_free(&self.partitions[slot]) {
            return;
        }
        let partition = &mut self.partitions[slot];
        if std::mem::take(&mut partition.missed_turn) {
            self.ready.extend(partition.lanes.iter().map(|(key, _)| (slot, key)));
        }
        self.wake_partition(slot);
    }
}
