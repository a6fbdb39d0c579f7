//! Partitions and records coming in, within a bound on memory.

use std::time::Instant;

use super::note::Note;
use super::partition::{Partition, Phase};
use super::{Action, Assignment, Engine, Tally};
use crate::{Offset, Record, TopicPartition};

/// Enough to keep a full sink fed between two turns.
const STANDBY_BYTES: usize = 512 << 10;
/// Reading past this many ended records is slower than fetching anew.
const WORTH_A_SEEK: Offset = 10_000;

impl Engine {
    /// Takes on a partition from where `note` leaves it. Fetching is to begin at [`Note::resume_offset`].
    pub fn assigned(
        &mut self,
        source: TopicPartition,
        topic_id: Option<String>,
        note: &Note,
        now: Instant,
    ) -> Assignment {
        let tally = self.tallies.iter().position(|(topic, _)| *topic == source.topic).unwrap_or_else(|| {
            self.tallies.push((source.topic.clone(), Tally::default()));
            self.tallies.len() - 1
        });
        self.epoch += 1;
        let id = Assignment { slot: self.partitions.vacant_key() as u32, epoch: self.epoch };
        let slot = self.partitions.insert(Partition::new(id, source, topic_id, tally, note, now));
        // The start is on record before any work, so that a death counts.
        self.commit_first(slot, now);
        self.wake_letters(slot);
        id
    }

    /// Whether its records run one at a time, after repeated starts without progress.
    pub fn is_hunting(&self, assignment: Assignment) -> bool {
        self.slot_of(assignment).is_some_and(|slot| self.partitions[slot].crash.is_hunting())
    }

    /// While this is false, the driver leaves records in the client's queue.
    pub fn wants_records(&self, now: Instant) -> bool {
        let unpaused = self.backlog_bytes.saturating_sub(self.paused_bytes);
        // Paused partitions keep a record each, however large, and must not crowd out the rest with them.
        let has_room = !self.is_backlog_full() || unpaused <= self.settings.memory.backlog / 2;
        unpaused < STANDBY_BYTES.min(self.settings.memory.backlog / 8) || (has_room && self.sink_has_room(now))
    }

    #[inline]
    pub fn fetched(&mut self, assignment: Assignment, record: Record, now: Instant) {
        let Some(slot) = self.slot_of(assignment) else { return };
        let partition = &mut self.partitions[slot];
        if partition.phase != Phase::Working || partition.halted {
            return;
        }
        if !partition.has_work() {
            partition.last_progress = now;
        }
        let before = partition.backlog.bytes();
        if partition.backlog.push(record) {
            self.actions.push_back(Action::Pause(partition.source.clone()));
        }
        self.backlog_bytes += partition.backlog.bytes() - before;
        self.wake_partition(slot);
    }

    /// Everything below `end` has been fetched.
    pub fn reached_end(&mut self, assignment: Assignment, end: Offset) {
        let Some(slot) = self.slot_of(assignment) else { return };
        let partition = &mut self.partitions[slot];
        if partition.phase == Phase::Working && !partition.halted {
            partition.backlog.reach_end(end);
            self.wake_partition(slot);
        }
    }

    /// The next batch cannot be read. The partition stops there until [`retry_unreadable`](Self::retry_unreadable).
    pub fn unreadable(&mut self, assignment: Assignment, problem: String, now: Instant) {
        let Some(slot) = self.slot_of(assignment) else { return };
        let partition = &mut self.partitions[slot];
        if partition.backlog.is_paused() || partition.halted {
            return;
        }
        if !partition.has_work() {
            partition.last_progress = now;
        }
        partition.halted = true;
        partition.unreadable = Some((partition.backlog.position(), problem));
        self.actions.push_back(Action::Pause(partition.source.clone()));
        self.skip_unreadable(slot);
    }

    /// Fetches again wherever a batch could not be read, since the damage may have been on the wire.
    pub fn retry_unreadable(&mut self) {
        for (_, partition) in &mut self.partitions {
            if std::mem::take(&mut partition.halted) {
                self.actions.push_back(Action::FetchFrom(partition.source.clone(), partition.backlog.position()));
            }
        }
    }

    /// Where the partition's next fetch is expected to begin.
    pub fn position(&self, assignment: Assignment) -> Option<Offset> {
        self.slot_of(assignment).map(|slot| self.partitions[slot].backlog.position())
    }

    /// Kafka has deleted everything below `first`. Returns how many offsets of that were unread.
    pub fn log_begins_at(&mut self, assignment: Assignment, first: Offset) -> u64 {
        let Some(slot) = self.slot_of(assignment) else { return 0 };
        let partition = &mut self.partitions[slot];
        let (position, tracker) = (partition.backlog.position(), &partition.tracker);
        let inherited = tracker.unseen_below(first).saturating_sub(tracker.unseen_below(position));
        let lost = inherited as u64 + (first - position.max(tracker.frontier())).max(0) as u64;
        partition.backlog.jump_to(first);
        if !partition.backlog.is_paused() {
            self.actions.push_back(Action::FetchFrom(partition.source.clone(), partition.backlog.position()));
        }
        self.count_lost(slot, lost);
        self.wake_partition(slot);
        lost
    }

    pub(super) fn count_lost(&mut self, slot: usize, records: u64) {
        let source = &self.partitions[slot].source;
        match self.lost.iter_mut().find(|(other, _)| other == source) {
            Some((_, lost)) => *lost += records,
            None if records > 0 => self.lost.push((source.clone(), records)),
            None => {}
        }
    }

    /// The partition's next record that needs an ending, if the note has room for it.
    #[inline]
    pub(super) fn take_from_backlog(&mut self, slot: usize, now: Instant) -> Option<Record> {
        let streaming = self.is_streaming();
        loop {
            let partition = &mut self.partitions[slot];
            if partition.backlog.resume_if_low() {
                self.actions.push_back(Action::FetchFrom(partition.source.clone(), partition.backlog.position()));
            }
            let Some(offset) = partition.backlog.first() else {
                self.pass_gap(slot);
                return None;
            };
            if !partition.make_room_in_note(offset, streaming) {
                return None;
            }
            let record = partition.backlog.pop()?;
            self.backlog_bytes -= super::backlog::weight(&record);
            if partition.tracker.admit(offset) {
                if partition.crash.stride() {
                    self.commit_first(slot, now);
                }
                return Some(record);
            }
        }
    }

    /// With the backlog empty: moves the commit over trailing markers, and the fetch over what has already ended.
    fn pass_gap(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        let position = partition.backlog.position();
        if position > partition.tracker.next_wanted() {
            partition.pass(position);
        }
        let wanted = partition.tracker.next_wanted();
        if wanted - position > WORTH_A_SEEK || (wanted > position && partition.halted) {
            partition.halted = false;
            partition.backlog.jump_to(wanted);
            self.actions.push_back(Action::FetchFrom(partition.source.clone(), wanted));
        }
    }

    fn is_backlog_full(&self) -> bool {
        self.backlog_bytes >= self.settings.memory.backlog
    }

    /// When slow partitions have filled the backlog while the sink could take more, they make way for the others.
    pub(super) fn share_backlog(&mut self, now: Instant) {
        let crowded = self.is_backlog_full() && self.sink_has_room(now);
        let share = self.settings.memory.backlog / (2 * self.partitions.len().max(1));
        (self.backlog_bytes, self.paused_bytes) = (0, 0);
        for (_, partition) in &mut self.partitions {
            partition.backlog.tick();
            if crowded && partition.backlog.shed(share) {
                // A bad batch will be met again when fetching resumes.
                partition.halted = false;
                self.actions.push_back(Action::Pause(partition.source.clone()));
            }
            self.backlog_bytes += partition.backlog.bytes();
            self.paused_bytes += if partition.backlog.is_paused() { partition.backlog.bytes() } else { 0 };
        }
    }
}
