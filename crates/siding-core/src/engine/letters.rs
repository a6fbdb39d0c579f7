//! Getting owed records into the dead-letter topic, and living with it when that fails.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::gate::{Gate, Spell};
use super::jobs::Job;
use super::note::Debt;
use super::owed::{Body, Entry, State};
use super::partition::{Partition, Phase};
use super::{Action, Assignment, Engine, IfUnavailable, KeyHash};
use crate::envelope::MAX_DETAIL_BYTES;
use crate::{Failure, Offset, Reason, Record, TopicPartition};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);
const REFUSED_RETRY: Duration = Duration::from_secs(5);
const REFETCH_RECORDS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LetterTicket {
    assignment: Assignment,
    offset: Offset,
}

/// A dead letter to write.
pub struct Letter<'a> {
    pub ticket: LetterTicket,
    pub source: &'a TopicPartition,
    pub record: &'a Record,
    pub debt: Debt,
    /// `None` if only the debt was kept, across a restart or to save memory.
    pub detail: Option<&'a str>,
    pub attempts: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LetterResult {
    /// The broker has acknowledged it.
    Written,
    /// The topic takes no letter at present.
    Unavailable(String),
    /// The topic will not take this one.
    Refused(String),
}

pub(super) struct Letters {
    /// Partitions that may have a letter to write, in turn.
    queue: VecDeque<usize>,
    gate: Gate,
    pub spell: Spell,
    writing: usize,
    writing_bytes: usize,
    kept_bytes: usize,
    refetching: bool,
    refetch_after: Option<Instant>,
    retry_refused_at: Option<Instant>,
}

impl Letters {
    pub fn new() -> Self {
        Self {
            queue: VecDeque::new(),
            gate: Gate::new(FIRST_RETRY, SLOWEST_RETRY),
            spell: Spell::default(),
            writing: 0,
            writing_bytes: 0,
            kept_bytes: 0,
            refetching: false,
            refetch_after: None,
            retry_refused_at: None,
        }
    }

    pub fn is_down(&self) -> bool {
        self.gate.next_probe().is_some()
    }

    /// Forgets an entry that has left its partition's book.
    pub fn settle(&mut self, entry: &Entry) {
        self.kept_bytes -= entry.weight();
        if entry.state == State::Writing {
            self.writing -= 1;
            self.writing_bytes -= entry.weight();
        }
    }
}

impl Engine {
    pub(super) fn owe(&mut self, job: Job, reason: Reason, failure: &Failure, attempts: u32) {
        let partition = &mut self.partitions[job.slot];
        let record = job.record.expect("a sink that takes charge of a record never fails it");
        if self.settings.hold_key
            && let Some(key) = KeyHash::of(&record)
        {
            partition.holds.add(key, job.offset);
        }
        let debt = Debt { reason, status: failure.status() };
        partition.owe(job.offset, Entry { debt, attempts, state: State::Unsent, overdue: false, body: None });
        partition.owed.saw(&record);
        // Beyond the budget, a healthy topic is given a little longer to catch up before bytes must be fetched twice.
        let budget = self.settings.memory.owed * if self.letters.is_down() { 1 } else { 2 };
        if self.letters.kept_bytes < budget {
            let detail = &failure.detail()[..failure.detail().floor_char_boundary(MAX_DETAIL_BYTES)];
            self.keep_body(job.slot, Body { record, detail: Some(detail.to_owned()) });
        }
        self.wake_letters(job.slot);
    }

    fn keep_body(&mut self, slot: usize, body: Body) {
        if let Some(entry) = self.partitions[slot].owed.get_mut(body.record.offset).filter(|entry| entry.body.is_none())
        {
            entry.body = Some(Box::new(body));
            self.letters.kept_bytes += entry.weight();
        }
    }

    pub(super) fn wake_letters(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        if partition.owed.len() > 0 && !std::mem::replace(&mut partition.writing, true) {
            self.letters.queue.push_back(slot);
        }
    }

    pub(super) fn forget_letters(&mut self, slot: usize) {
        self.letters.queue.retain(|&queued| queued != slot);
    }

    /// Whether [`next_letter`](Self::next_letter) is worth calling, and so the topic worth looking for.
    pub fn has_letters(&self, now: Instant) -> bool {
        let letters = &self.letters;
        !letters.queue.is_empty()
            && letters.writing_bytes < self.settings.memory.owed
            && letters.gate.lets_through(letters.writing, now)
    }

    pub fn owes_letters(&self) -> bool {
        self.partitions.iter().any(|(_, partition)| partition.owed.len() > 0)
    }

    /// Every ticket must come back in [`letter_written`](Self::letter_written). A partition's letters come in order.
    pub fn next_letter(&mut self, now: Instant) -> Option<Letter<'_>> {
        let (slot, offset) = self.choose_letter(now)?;
        let Partition { id, source, owed, .. } = &mut self.partitions[slot];
        let entry = owed.begin_write(offset, self.settings.hold_key)?;
        self.letters.writing += 1;
        self.letters.writing_bytes += entry.weight();
        let body = entry.body.as_deref()?;
        let ticket = LetterTicket { assignment: *id, offset };
        let (debt, attempts) = (entry.debt, entry.attempts);
        Some(Letter { ticket, source, record: &body.record, debt, detail: body.detail.as_deref(), attempts })
    }

    fn choose_letter(&mut self, now: Instant) -> Option<(usize, Offset)> {
        if !self.has_letters(now) {
            return None;
        }
        let mut lacks_body = None;
        for _ in 0..self.letters.queue.len() {
            let slot = *self.letters.queue.front()?;
            let partition = &mut self.partitions[slot];
            let closing = matches!(partition.phase, Phase::Closing { .. });
            match partition.owed.next_unsent(self.settings.hold_key).filter(|_| !closing) {
                Some((offset, entry)) if entry.body.is_some() => return Some((slot, offset)),
                Some(_) => {
                    lacks_body.get_or_insert(slot);
                    self.letters.queue.rotate_left(1);
                }
                None => {
                    partition.writing = false;
                    self.letters.queue.pop_front();
                }
            }
        }
        if !self.letters.refetching && self.letters.refetch_after.is_none_or(|due| now >= due) {
            let partition = &self.partitions[lacks_body?];
            let offsets = partition.owed.without_body(if self.letters.is_down() { 1 } else { REFETCH_RECORDS });
            self.actions.push_back(Action::Refetch {
                assignment: partition.id,
                source: partition.source.clone(),
                offsets,
            });
            self.letters.refetching = true;
            // The next refetch is another partition's, so that one which cannot be read holds up no other.
            self.letters.queue.rotate_left(1);
        }
        None
    }

    /// Answers [`Action::Refetch`]. An offset that is neither `found` nor `gone` is asked for again.
    pub fn refetched(&mut self, assignment: Assignment, found: Vec<Record>, gone: &[Offset], now: Instant) {
        self.letters.refetching = false;
        self.letters.refetch_after = (found.is_empty() && gone.is_empty()).then(|| now + SLOWEST_RETRY);
        let Some(slot) = self.slot_of(assignment) else { return };
        let budget = self.letters.kept_bytes + self.settings.memory.owed;
        for record in found {
            let partition = &mut self.partitions[slot];
            if self.settings.hold_key
                && let Some(key) = KeyHash::of(&record)
            {
                partition.holds.add(key, record.offset);
            }
            partition.owed.saw(&record);
            if self.letters.kept_bytes < budget {
                self.keep_body(slot, Body { record, detail: None });
            }
        }
        let lost = gone.iter().filter(|&&offset| self.close_debt(slot, offset, now).is_some()).count();
        self.count_lost(slot, lost as u64);
    }

    pub fn letter_written(&mut self, ticket: LetterTicket, result: LetterResult, now: Instant) {
        let Some(slot) = self.slot_of(ticket.assignment) else { return };
        let (problem, state) = match result {
            LetterResult::Written => {
                if let Some(entry) = self.close_debt(slot, ticket.offset, now) {
                    self.tallies[self.partitions[slot].tally].1.dead_lettered[entry.debt.reason as usize] += 1;
                }
                return self.letters_available();
            }
            LetterResult::Unavailable(problem) => (problem, State::Unsent),
            LetterResult::Refused(problem) => (problem, State::Refused),
        };
        self.letters.spell.fail(&problem, now);
        if self.settings.if_unavailable == IfUnavailable::Drop {
            return self.drop_record(slot, ticket.offset, &problem, now);
        }
        let owed = &mut self.partitions[slot].owed;
        let Some(entry) = owed.get_mut(ticket.offset).filter(|entry| entry.state == State::Writing) else { return };
        self.letters.writing -= 1;
        self.letters.writing_bytes -= entry.weight();
        let entry = owed.fail(ticket.offset, state);
        if state == State::Refused {
            if let Some(entry) = entry.filter(|_| self.letters.kept_bytes > 2 * self.settings.memory.owed) {
                self.letters.kept_bytes -= entry.weight();
                entry.body = None;
            }
            self.letters.gate.open();
            self.letters.retry_refused_at.get_or_insert(now + REFUSED_RETRY);
        } else {
            self.letters.gate.close(Duration::ZERO, now);
        }
        self.wake_letters(slot);
    }

    /// The topic was looked for and cannot be written to. That counts as a failed write of every letter that waits.
    pub fn letters_unavailable(&mut self, problem: &str, now: Instant) {
        self.letters.spell.fail(problem, now);
        if self.settings.if_unavailable == IfUnavailable::Keep {
            return self.letters.gate.close(Duration::ZERO, now);
        }
        for slot in std::mem::take(&mut self.letters.queue) {
            self.partitions[slot].writing = false;
            while let Some((offset, _)) = self.partitions[slot].owed.next_unsent(false) {
                self.drop_record(slot, offset, problem, now);
            }
        }
    }

    /// The topic has taken a letter, or was found while none waits.
    pub fn letters_available(&mut self) {
        self.letters.gate.open();
        if self.letters.retry_refused_at.is_none() {
            self.letters.spell.end();
        }
    }

    pub(super) fn retry_refused_letters(&mut self, now: Instant) {
        if self.letters.retry_refused_at.is_none_or(|due| now < due) {
            return;
        }
        let overdue = self.partitions.iter().any(|(_, partition)| partition.owed.overdue() > 0);
        self.letters.retry_refused_at = overdue.then_some(now + REFUSED_RETRY);
        if !overdue && !self.letters.is_down() {
            self.letters.spell.end();
        }
        for slot in self.slots() {
            self.partitions[slot].owed.retry_refused();
            self.wake_letters(slot);
        }
    }

    fn drop_record(&mut self, slot: usize, offset: Offset, problem: &str, now: Instant) {
        let Some(entry) = self.close_debt(slot, offset, now) else { return };
        let partition = &self.partitions[slot];
        self.tallies[partition.tally].1.dropped += 1;
        let (source, reason) = (partition.source.clone(), entry.debt.reason);
        self.actions.push_back(Action::Dropped { source, offset, reason, problem: problem.to_owned() });
    }

    fn close_debt(&mut self, slot: usize, offset: Offset, now: Instant) -> Option<Entry> {
        let entry = self.partitions[slot].owed.remove(offset)?;
        self.letters.settle(&entry);
        self.partitions[slot].progress(now);
        self.rouse(slot);
        self.wake_letters(slot);
        Some(entry)
    }

    /// Owed records whose letters are not simply on their way.
    #[inline]
    pub(super) fn overdue_letters(&self, partition: &Partition) -> usize {
        if self.letters.is_down() { partition.owed.len() } else { partition.owed.overdue() }
    }

    /// Whether waiting a little will see some of the partition's letters written.
    pub(super) fn is_writing_letters(&self, partition: &Partition) -> bool {
        let behind_refused = self.settings.hold_key && partition.owed.any(State::Refused);
        partition.owed.any(State::Writing)
            || (!self.letters.is_down() && !behind_refused && partition.owed.any(State::Unsent))
    }
}
