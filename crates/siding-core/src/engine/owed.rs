//! One partition's bad records whose dead letters the broker has not acknowledged.

use std::collections::{BTreeMap, HashSet};

use foldhash::fast::FixedState;

use super::KeyHash;
use super::backlog::weight;
use super::note::{Debt, Open};
use crate::{Offset, Record};

pub(super) struct Entry {
    pub debt: Debt,
    pub attempts: u32,
    pub state: State,
    /// A write has failed, or an earlier owner left it.
    pub overdue: bool,
    pub body: Option<Box<Body>>,
}

pub(super) struct Body {
    pub record: Record,
    /// `None` for a record that was fetched again.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Unsent,
    Writing,
    /// The topic works but will not take this one.
    Refused,
}

impl Entry {
    fn key(&self) -> Option<KeyHash> {
        KeyHash::of(&self.body.as_ref()?.record)
    }

    pub fn weight(&self) -> usize {
        self.body.as_ref().map_or(0, |body| weight(&body.record) + body.detail.as_ref().map_or(0, String::len))
    }
}

#[derive(Default)]
pub(super) struct Owed {
    entries: BTreeMap<Offset, Entry>,
    /// Nothing below this is unsent.
    cursor: Offset,
    overdue: usize,
    /// Where letters go in order: the keys that have one on its way.
    writing_keys: HashSet<KeyHash, FixedState>,
    /// The source timestamp of the first entry whose record was seen, which outlives its body.
    first_timestamp: Option<(Offset, Option<i64>)>,
}

impl Owed {
    pub fn insert(&mut self, offset: Offset, entry: Entry) {
        self.cursor = self.cursor.min(offset);
        self.overdue += usize::from(entry.overdue);
        self.entries.insert(offset, entry);
    }

    pub fn remove(&mut self, offset: Offset) -> Option<Entry> {
        let entry = self.entries.remove(&offset)?;
        self.overdue -= usize::from(entry.overdue);
        if !self.writing_keys.is_empty()
            && entry.state == State::Writing
            && let Some(key) = entry.key()
        {
            self.writing_keys.remove(&key);
        }
        Some(entry)
    }

    pub fn get_mut(&mut self, offset: Offset) -> Option<&mut Entry> {
        self.entries.get_mut(&offset)
    }

    pub fn saw(&mut self, record: &Record) {
        if self.first() == Some(record.offset) {
            self.first_timestamp = Some((record.offset, record.timestamp));
        }
    }

    /// The next letter to write. With `in_order`, none passes one that was refused, or goes before the last of its key
    /// is acknowledged: whoever reads the topic must never find a key's later letter without its earlier ones.
    pub fn next_unsent(&mut self, in_order: bool) -> Option<(Offset, &mut Entry)> {
        let stops = |state| state == State::Unsent || (in_order && state == State::Refused);
        let next = self.entries.range_mut(self.cursor..).find(|(_, entry)| stops(entry.state));
        self.cursor = next.as_ref().map_or(Offset::MAX, |(offset, _)| **offset);
        let (&offset, entry) = next?;
        let waits = in_order && entry.key().is_some_and(|key| self.writing_keys.contains(&key));
        (entry.state == State::Unsent && !waits).then_some((offset, entry))
    }

    pub fn begin_write(&mut self, offset: Offset, in_order: bool) -> Option<&Entry> {
        let entry = self.entries.get_mut(&offset)?;
        entry.state = State::Writing;
        if in_order {
            self.writing_keys.extend(entry.key());
        }
        Some(entry)
    }

    pub fn without_body(&self, limit: usize) -> Vec<Offset> {
        let lacking = self.entries.range(self.cursor..).filter(|(_, entry)| entry.body.is_none());
        lacking.filter(|(_, entry)| entry.state == State::Unsent).map(|(&offset, _)| offset).take(limit).collect()
    }

    /// Puts back a letter whose write failed.
    pub fn fail(&mut self, offset: Offset, state: State) -> Option<&mut Entry> {
        let entry = self.remove(offset)?;
        self.insert(offset, Entry { state, overdue: true, ..entry });
        self.get_mut(offset)
    }

    pub fn retry_refused(&mut self) {
        for (&offset, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.state == State::Refused) {
            entry.state = State::Unsent;
            self.cursor = self.cursor.min(offset);
        }
    }

    pub fn any(&self, state: State) -> bool {
        self.entries.values().any(|entry| entry.state == state)
    }

    pub fn open(&self) -> impl Iterator<Item = Open> + '_ {
        self.entries.iter().map(|(&offset, entry)| Open { offset, debt: Some(entry.debt) })
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.entries.into_values()
    }

    pub fn first(&self) -> Option<Offset> {
        self.entries.keys().next().copied()
    }

    pub fn first_with_timestamp(&self) -> Option<(Offset, Option<i64>)> {
        let (&offset, entry) = self.entries.first_key_value()?;
        let remembered = self.first_timestamp.filter(|&(seen, _)| seen == offset).and_then(|(_, timestamp)| timestamp);
        Some((offset, entry.body.as_ref().and_then(|body| body.record.timestamp).or(remembered)))
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn overdue(&self) -> usize {
        self.overdue
    }
}
