//! One process: an engine, and a driver whose every exchange with Kafka takes a random time.

use std::time::Duration;

use bytes::Bytes;
use siding_core::engine::note::Note;
use siding_core::engine::{Action, Assignment, Capacity, CommitResult, Engine, LetterResult, LetterTicket};
use siding_core::{Offset, Reason, Record, TopicPartition};

use crate::owned::{Owned, find};
use crate::plan::{Id, MAX_SIZE};
use crate::sink::Sink;
use crate::world::{LetterTopic, World};

const DRAIN: Duration = Duration::from_millis(800);
const FETCH_RECORDS: usize = 8;
/// What the engine adds to a record's size for keeping it.
const OVERHEAD: usize = 96;

/// A record has killed the process.
pub struct Death;

struct Write {
    ticket: LetterTicket,
    id: Id,
    reason: Reason,
}

pub struct Process {
    number: usize,
    pub engine: Engine,
    owned: Vec<Owned>,
    sink: Sink,
    writes: Vec<Write>,
    refetch: Option<(Assignment, usize, Vec<Offset>)>,
    commit: Vec<(Assignment, usize, Note)>,
    commit_results: Vec<(Assignment, CommitResult)>,
    /// A share in each record that the engine was given, which shows when it lets go.
    lent: Vec<Bytes>,
}

impl Process {
    pub fn new(number: usize, world: &World) -> Self {
        let engine = Engine::new(world.plan.settings, world.now);
        let (owned, sink, writes, refetch, commit, commit_results, lent) = Default::default();
        Self { number, engine, owned, sink, writes, refetch, commit, commit_results, lent }
    }

    pub fn is_busy(&self) -> bool {
        self.sink.is_busy() || !(self.writes.is_empty() && self.commit.is_empty() && self.commit_results.is_empty())
    }

    /// The group evicts the process, which goes on for a while as if it had not.
    pub fn evict(&mut self, world: &mut World, murdered: bool) {
        for owned in self.owned.iter_mut().filter(|owned| !owned.evicted) {
            owned.evicted = true;
            world.evict(owned.partition, murdered);
        }
    }

    pub fn turn(&mut self, world: &mut World) -> Result<(), Death> {
        self.follow_group(world);
        self.sink.answer_calls(&mut self.engine, &mut self.owned, world)?;
        self.answer_writes(world);
        self.answer_commit(world);
        self.answer_refetch(world);
        self.act(world);
        for owned in self.owned.iter_mut().filter(|owned| owned.drain_until.is_none() || owned.inbox.has_outcomes()) {
            if world.chance(0.3) {
                owned.inbox.poll(&mut self.engine, world);
            }
        }
        self.fetch(world);
        if self.engine.tick(world.now) && world.chance(0.1) {
            self.engine.retry_unreadable();
            self.check_memory(world);
        }
        self.act(world);
        self.sink.start_calls(&mut self.engine, &mut self.owned, world)?;
        self.write_letters(world);
        self.act(world);
        for commit in self.engine.next_commit(world.now).unwrap_or_default() {
            let partition = commit.source.partition as usize;
            let note = world.model.committing(partition, &commit);
            let last = find(&mut self.owned, commit.assignment).ended.iter().max();
            let is_whole = last.is_none_or(|&index| world.offset((partition, index)) < note.frontier);
            assert!(is_whole || world.plan.may_overflow_notes(), "the note is cut short");
            self.commit.push((commit.assignment, partition, note));
        }
        Ok(())
    }

    fn follow_group(&mut self, world: &mut World) {
        for owned in &mut self.owned {
            if owned.evicted && world.chance(0.05) {
                self.engine.lose(owned.assignment);
            } else if world.logs[owned.partition].heir != Some(self.number) && owned.drain_until.is_none() {
                self.engine.hand_over(owned.assignment, *owned.drain_until.insert(world.now + DRAIN), world.now);
            }
        }
        self.act(world);
        for partition in 0..world.logs.len() {
            let log = &world.logs[partition];
            let is_offered = log.owner.is_none() && log.heir == Some(self.number);
            if is_offered && self.owned.iter().all(|owned| owned.partition != partition) && world.chance(0.7) {
                world.logs[partition].owner = Some(self.number);
                self.owned.push(Owned::take(partition, &mut self.engine, world));
            }
        }
    }

    /// All partitions share one queue, so the engine cannot choose whose records come next.
    fn fetch(&mut self, world: &mut World) {
        for _ in 0..4 {
            if self.owned.is_empty() || !self.engine.wants_records(world.now) {
                return;
            }
            let place = world.rng.usize(..self.owned.len());
            let Owned { assignment, partition, position: Some(position), .. } = &mut self.owned[place] else {
                continue;
            };
            let log = &world.logs[*partition];
            let (_, next) = world.plan.find(*partition, *position);
            if next < log.stored.start {
                self.engine.log_begins_at(*assignment, world.offset((*partition, log.stored.start)));
            } else if log.damaged.contains(&next) {
                self.engine.unreadable(*assignment, "a damaged batch".into(), world.now);
            } else if next >= log.stored.end {
                self.engine.reached_end(*assignment, world.offset((*partition, log.stored.end)));
            } else {
                for index in (next..log.stored.end).take(FETCH_RECORDS).take_while(|index| !log.damaged.contains(index))
                {
                    let record = lend(world.plan.at((*partition, index)).record(None), &mut self.lent);
                    *position = record.offset + 1;
                    self.engine.fetched(*assignment, record, world.now);
                }
            }
            self.act(world);
        }
    }

    fn act(&mut self, world: &mut World) {
        let id = |source: &TopicPartition, offset, world: &World| world.plan.find(source.partition as usize, offset);
        while let Some(action) = self.engine.next_action() {
            match action {
                Action::Pause(source) => self.seek(&source, None),
                Action::FetchFrom(source, offset) => self.seek(&source, Some(offset)),
                Action::Refetch { assignment, source, offsets } => {
                    assert_eq!(self.refetch.replace((assignment, source.partition as usize, offsets)), None);
                }
                Action::Dropped { source, offset, reason, .. } => {
                    world.model.dropped(id(&source, offset, world), reason)
                }
                Action::Record { assignment, letter, outcome } => {
                    find(&mut self.owned, assignment).inbox.heard(letter, outcome, world);
                }
                Action::Abort(assignment) => {
                    let owned = find(&mut self.owned, assignment);
                    assert!(owned.evicted || owned.drain_until.is_some_and(|deadline| deadline <= world.now));
                    self.sink.abort(assignment);
                }
                Action::Released { assignment, committed, .. } => self.release(assignment, committed, world),
            }
        }
    }

    fn seek(&mut self, source: &TopicPartition, position: Option<Offset>) {
        let owned = self.owned.iter_mut().find(|owned| owned.partition == source.partition as usize);
        owned.expect("the partition is still owned").position = position;
    }

    fn release(&mut self, assignment: Assignment, committed: bool, world: &mut World) {
        assert!(!self.sink.has_calls_of(assignment), "a partition is released with calls in flight");
        let owned = self.owned.extract_if(.., |owned| owned.assignment == assignment).next().expect("it was owned");
        if owned.evicted {
            return;
        }
        if !committed || world.plan.may_overflow_notes() {
            return world.evict(owned.partition, false);
        }
        assert_eq!(world.logs[owned.partition].note.starts, 0, "a clean handover counts as a crash");
        world.logs[owned.partition].owner = None;
        owned.ended.iter().for_each(|&index| world.model[(owned.partition, index)].handed_over = true);
    }

    fn write_letters(&mut self, world: &mut World) {
        if world.weather.letters == LetterTopic::Missing && self.engine.has_letters(world.now) {
            return self.engine.letters_unavailable("the topic is missing", world.now);
        }
        while let Some(letter) = self.engine.next_letter(world.now) {
            let (id, reason) =
                (world.plan.find(letter.source.partition as usize, letter.record.offset), letter.debt.reason);
            assert_eq!(letter.record, &world.plan.at(id).record(None));
            world.model.writing_letter(id, reason);
            self.owned.iter_mut().filter(|owned| owned.partition == id.0).for_each(|owned| owned.ended.extend([id.1]));
            self.writes.push(Write { ticket: letter.ticket, id, reason });
        }
    }

    fn answer_writes(&mut self, world: &mut World) {
        for Write { ticket, id, reason } in self.writes.extract_if(.., |_| world.rng.bool()).collect::<Vec<_>>() {
            let result = match world.weather.letters {
                LetterTopic::Missing => LetterResult::Unavailable("the topic is missing".into()),
                LetterTopic::Shaky if world.rng.f64() < 0.7 => LetterResult::Unavailable("timed out".into()),
                LetterTopic::TooSmall if world.plan.at(id).size > MAX_SIZE / 2 => {
                    LetterResult::Refused("too large".into())
                }
                _ => LetterResult::Written,
            };
            if result == LetterResult::Written || (world.weather.letters == LetterTopic::Shaky && world.chance(0.3)) {
                world.store_letter(id, reason);
            }
            self.engine.letter_written(ticket, result, world.now);
        }
    }

    fn answer_refetch(&mut self, world: &mut World) {
        let Some((assignment, partition, mut offsets)) = self.refetch.take_if(|_| world.chance(0.5)) else { return };
        offsets.truncate(if world.chance(0.1) { world.rng.usize(..3) } else { usize::MAX });
        let first = world.offset((partition, world.logs[partition].stored.start));
        let (gone, found) = offsets.split_at(offsets.partition_point(|&offset| offset < first));
        let found = found.iter().map(|&offset| world.plan.at(world.plan.find(partition, offset)).record(None));
        let found = found.map(|record| lend(record, &mut self.lent)).collect();
        self.engine.refetched(assignment, found, gone, world.now);
    }

    fn answer_commit(&mut self, world: &mut World) {
        if world.chance(0.8) {
            for (assignment, partition, note) in self.commit.drain(..) {
                let is_member = self.owned.iter().any(|owned| owned.assignment == assignment && !owned.evicted);
                let fails = !is_member || (world.weather.commits_fail && world.chance(0.8));
                // A commit that times out may have been stored.
                if is_member && (!fails || world.chance(0.2)) {
                    world.logs[partition].note = note;
                }
                let failure = if world.rng.bool() { CommitResult::Later } else { CommitResult::Failed("no".into()) };
                self.commit_results.push((assignment, if fails { failure } else { CommitResult::Stored }));
            }
        }
        if !self.commit_results.is_empty() && world.chance(0.8) {
            self.engine.committed(self.commit_results.drain(..), world.now);
        }
    }

    /// Returns the bytes of source records that the engine keeps.
    pub fn check_memory(&mut self, world: &World) -> usize {
        self.lent.retain(|value| !value.is_unique());
        let kept = self.lent.iter().map(|value| value.len() + OVERHEAD).sum();
        let (memory, largest) = (world.plan.settings.memory, MAX_SIZE + OVERHEAD);
        let in_sink = if let Capacity::Bytes(bytes) = world.plan.settings.capacity { bytes } else { 0 };
        let overshoot = (FETCH_RECORDS + 3 * world.logs.len()) * largest;
        let bound = 2 * memory.backlog + 2 * memory.lanes + 4 * memory.owed + in_sink + overshoot;
        assert!(kept <= bound, "{kept} bytes are kept under {memory:?}");
        kept
    }
}

fn lend(record: Record, lent: &mut Vec<Bytes>) -> Record {
    lent.extend(record.shared_value());
    record
}
