//! The order of a replay's letters, and reading them in that order in bounded memory.

use std::collections::BTreeMap;

use crate::letter::{Extents, LetterSet, Place};
use crate::{Offset, Record};

const NO_TURN: u32 = u32::MAX;
/// What a waiting letter costs besides its bytes.
const WAITING_OVERHEAD: usize = 128;

/// Letters that were read one after another from consecutive offsets.
#[derive(Clone, Copy)]
struct Run {
    first: Place,
    number: u32,
    len: u32,
}

/// Numbers letters in the order in which they were read.
#[derive(Clone, Default)]
pub(super) struct Places {
    runs: Vec<Run>,
}

impl Places {
    fn len(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.number + run.len)
    }

    pub fn push(&mut self, place: Place) -> u32 {
        let number = self.len();
        match self.runs.last_mut() {
            Some(run) if run.place(run.len) == place => run.len += 1,
            _ => self.runs.push(Run { first: place, number, len: 1 }),
        }
        number
    }

    pub fn get(&self, number: u32) -> Place {
        let run = self.runs[self.runs.partition_point(|run| run.number <= number) - 1];
        run.place(number - run.number)
    }

    pub fn iter(&self) -> impl Iterator<Item = Place> {
        self.runs.iter().flat_map(|run| (0..run.len).map(|step| run.place(step)))
    }
}

impl Run {
    fn place(&self, step: u32) -> Place {
        Place { offset: self.first.offset + Offset::from(step), ..self.first }
    }
}

/// A replay's letters, each with its turn.
pub struct Lineup {
    places: Places,
    /// The numbers of the runs, by their first place.
    runs_by_place: Vec<u32>,
    /// The letter for each turn, and the turn for each letter.
    order: Vec<u32>,
    turns: Vec<u32>,
    /// Pairs of a letter and a duplicate of it, in order.
    duplicates: Vec<(Place, Place)>,
    /// Selected letters that repeat one which an earlier replay sent.
    pub already_sent: LetterSet,
}

impl Lineup {
    pub(super) fn new(
        places: Places,
        order: Vec<u32>,
        duplicates: Vec<(Place, Place)>,
        already_sent: LetterSet,
    ) -> Self {
        let mut turns = vec![NO_TURN; places.len() as usize];
        order.iter().zip(0..).for_each(|(&number, turn)| turns[number as usize] = turn);
        let mut runs_by_place: Vec<_> = (0..places.runs.len() as u32).collect();
        runs_by_place.sort_by_key(|&run| places.runs[run as usize].first);
        let mut lineup = Self { places, runs_by_place, order, turns, duplicates: Vec::new(), already_sent };
        lineup.duplicates = duplicates.into_iter().filter(|&(first, _)| lineup.turn_of(first).is_some()).collect();
        lineup.duplicates.sort_unstable();
        lineup
    }

    pub fn len(&self) -> u32 {
        self.order.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// In order.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.len()).map(|turn| self.place_at(turn))
    }

    /// How many letters are left out because they repeat another.
    pub fn duplicates(&self) -> u64 {
        self.duplicates.len() as u64 + self.already_sent.len()
    }

    /// The letters that share a letter's outcome.
    pub fn duplicates_of(&self, place: Place) -> impl Iterator<Item = Place> {
        let from = &self.duplicates[self.duplicates.partition_point(|&(first, _)| first < place)..];
        from.iter().take_while(move |&&(first, _)| first == place).map(|&(_, duplicate)| duplicate)
    }

    /// Where the letters lie.
    pub fn extents(&self) -> Extents {
        let mut extents = Extents::new();
        for run in &self.places.runs {
            let mut steps = (0..run.len).filter(|step| self.turns[(run.number + step) as usize] != NO_TURN);
            [steps.next(), steps.next_back()]
                .into_iter()
                .flatten()
                .for_each(|step| cover(&mut extents, run.place(step)));
        }
        extents
    }

    fn place_at(&self, turn: u32) -> Place {
        self.places.get(self.order[turn as usize])
    }

    fn turn_of(&self, place: Place) -> Option<u32> {
        let after = self.runs_by_place.partition_point(|&run| self.places.runs[run as usize].first <= place);
        let run = self.places.runs[self.runs_by_place[after.checked_sub(1)?] as usize];
        let step = u32::try_from(place.offset - run.first.offset).ok();
        let step = step.filter(|&step| step < run.len && run.first.partition == place.partition)?;
        Some(self.turns[(run.number + step) as usize]).filter(|&turn| turn != NO_TURN)
    }
}

/// Turns letters that are read partition by partition into the order of a [`Lineup`].
///
/// A letter that comes before its turn waits. When too many wait, the latest turns are dropped and put off to a later
/// pass, so that one straggler costs a jump and not the memory for all that lies before it.
pub struct Sequencer {
    next: u32,
    /// This pass is for the turns from `pass_start` up to `horizon`.
    pass_start: u32,
    horizon: u32,
    /// Whether all that this pass wants has been offered.
    exhausted: bool,
    waiting: BTreeMap<u32, (i32, Record)>,
    waiting_bytes: usize,
    budget_bytes: usize,
}

impl Sequencer {
    /// The turns before `next` are over.
    pub fn new(next: u32, budget_bytes: usize) -> Self {
        let waiting = BTreeMap::new();
        Self { next, pass_start: next, horizon: next, exhausted: false, waiting, waiting_bytes: 0, budget_bytes }
    }

    pub fn is_done(&self, lineup: &Lineup) -> bool {
        self.next == lineup.len()
    }

    /// Whether what was [`wanted`](Self::wanted) is of no more use.
    pub fn pass_is_over(&self) -> bool {
        self.next == self.horizon
    }

    /// What to read and [`offer`](Self::offer) now.
    pub fn wanted(&mut self, lineup: &Lineup) -> Extents {
        if self.pass_is_over() {
            let turns =
                if self.next == self.pass_start { u32::MAX } else { (self.next - self.pass_start).saturating_mul(2) };
            (self.pass_start, self.horizon) = (self.next, self.next.saturating_add(turns).min(lineup.len()));
        }
        self.exhausted = false;
        let mut extents = Extents::new();
        if self.horizon - self.next == lineup.len() && self.waiting.is_empty() {
            return lineup.extents();
        }
        for turn in (self.next..self.horizon).filter(|turn| !self.waiting.contains_key(turn)) {
            cover(&mut extents, lineup.place_at(turn));
        }
        extents
    }

    /// Takes a record of the dead-letter topic. False means that less is [`wanted`](Self::wanted) now.
    #[must_use]
    pub fn offer(&mut self, lineup: &Lineup, partition: i32, record: Record) -> bool {
        let turn = lineup.turn_of(Place { partition, offset: record.offset });
        let Some(turn) = turn.filter(|turn| (self.next..self.horizon).contains(turn)) else { return true };
        let cost = cost(&record);
        if self.waiting.insert(turn, (partition, record)).is_none() {
            self.waiting_bytes += cost;
        }
        if self.waiting_bytes <= self.budget_bytes || self.waiting.contains_key(&self.next) {
            return true;
        }
        while self.waiting_bytes > self.budget_bytes / 2
            && let Some((turn, (_, record))) = self.waiting.pop_last()
        {
            self.waiting_bytes -= self::cost(&record);
            self.horizon = turn;
        }
        false
    }

    /// Says that all that was wanted has been offered, so that whatever is still missing has been deleted.
    pub fn exhaust(&mut self) {
        self.exhausted = true;
    }

    /// The next letter, if it has come. It has no record if it was deleted after the plan was made.
    pub fn pop(&mut self, lineup: &Lineup) -> Option<(Place, Option<Record>)> {
        let letter = match self.waiting.first_entry().filter(|first| *first.key() == self.next) {
            Some(first) => {
                let (partition, record) = first.remove();
                self.waiting_bytes -= cost(&record);
                (Place { partition, offset: record.offset }, Some(record))
            }
            None if self.exhausted && self.next < self.horizon => (lineup.place_at(self.next), None),
            None => return None,
        };
        self.next += 1;
        Some(letter)
    }
}

fn cover(extents: &mut Extents, Place { partition, offset }: Place) {
    let extent = extents.entry(partition).or_insert(offset..offset + 1);
    *extent = extent.start.min(offset)..extent.end.max(offset + 1);
}

fn cost(record: &Record) -> usize {
    record.size() + WAITING_OVERHEAD
}
