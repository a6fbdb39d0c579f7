//! Which of a pipeline's unresolved letters are to run next, and which keys they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::{LetterSet, Place};
use crate::Offset;
use crate::engine::KeyHash;

/// The caller's number for a source partition.
pub type SourceId = u32;

/// A key's letters form a chain, which runs in order and stops at the first that fails. Those with no key to hold
/// share their partition's loose line, where each stands for itself.
type Line = (SourceId, Option<KeyHash>);
type Link = (Line, Offset, Place);

/// All that is kept of a letter between reading it and running it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slip {
    pub source: SourceId,
    pub offset: Offset,
    /// The key that it holds.
    pub key: Option<KeyHash>,
    pub bytes: u32,
    /// It only follows an earlier letter, so it runs unasked once that is resolved.
    pub is_held: bool,
}

/// What an owner is to do now about one partition.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Agenda {
    /// In source order. They count as running until [`Docket::ended`] or [`Docket::forget_running`].
    pub run: Vec<Place>,
    /// Second letters for a record that is to run.
    pub twins: Vec<Place>,
    /// Asked for, but behind a letter that was not.
    pub still_held: Vec<Place>,
    /// Keys with no letter left, and the source offset of the last that each had.
    pub free: Vec<(KeyHash, Offset)>,
}

/// How much more may run.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub letters: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Docket {
    slips: BTreeMap<Place, Slip>,
    lines: BTreeSet<Link>,
    running: BTreeMap<Place, Slip>,
    /// Lines to look at, and whether a request for one of their letters may be unanswered.
    stirred: BTreeMap<Line, bool>,
    /// The highest source offset that has left each chain.
    left: BTreeMap<Line, Offset>,
}

fn links(first: Line, last: Line) -> RangeInclusive<Link> {
    let place = |partition, offset| Place { partition, offset };
    (first, Offset::MIN, place(i32::MIN, Offset::MIN))..=(last, Offset::MAX, place(i32::MAX, Offset::MAX))
}

fn lines_of(source: SourceId) -> RangeInclusive<Line> {
    (source, None)..=(source, Some(KeyHash::MAX))
}

impl Docket {
    pub fn add(&mut self, place: Place, slip: Slip, is_requested: bool) {
        self.slips.insert(place, slip);
        self.lines.insert(((slip.source, slip.key), slip.offset, place));
        // A letter that holds its key and was not asked for lets nothing run.
        if is_requested || slip.is_held {
            *self.stirred.entry((slip.source, slip.key)).or_default() |= is_requested;
        }
    }

    /// These letters are resolved, or Kafka has deleted them.
    pub fn remove(&mut self, letters: &LetterSet) {
        for (partition, range) in letters.ranges() {
            let places = Place { partition, offset: range.start }..Place { partition, offset: range.end };
            for (place, slip) in self.slips.extract_if(places, |_, _| true) {
                let line = (slip.source, slip.key);
                self.lines.remove(&(line, slip.offset, place));
                if slip.key.is_some() {
                    self.left.entry(line).and_modify(|last| *last = slip.offset.max(*last)).or_insert(slip.offset);
                    self.stirred.entry(line).or_default();
                }
            }
        }
    }

    /// The keys that letters hold in a partition, with the source offsets of those letters.
    pub fn holds(&self, source: SourceId) -> impl Iterator<Item = (KeyHash, Offset)> {
        let (first, last) = lines_of(source).into_inner();
        self.lines.range(links(first, last)).filter_map(|&((_, key), offset, _)| Some((key?, offset)))
    }

    /// The ledger says how a running letter ended.
    pub fn ended(&mut self, place: Place) {
        if let Some(slip) = self.running.remove(&place) {
            self.stirred.insert((slip.source, slip.key), true);
        }
    }

    /// The partition has gone, with whatever was running in it.
    pub fn forget_running(&mut self, source: SourceId) {
        let running = self.running.iter().filter(|(_, slip)| slip.source == source).map(|(&place, _)| place);
        running.collect::<Vec<_>>().into_iter().for_each(|place| self.ended(place));
    }

    /// Keys of others' partitions need not be freed.
    pub fn forget_emptied(&mut self, is_others: impl Fn(SourceId) -> bool) {
        let is_over = |line: &Line| is_others(line.0) && self.lines.range(links(*line, *line)).next().is_none();
        for (line, _) in self.left.extract_if(.., |line, _| is_over(line)) {
            self.stirred.remove(&line);
        }
    }

    pub fn running(&self) -> impl Iterator<Item = (Place, &Slip)> {
        self.running.iter().map(|(&place, slip)| (place, slip))
    }

    pub fn running_slip(&self, place: Place) -> Option<&Slip> {
        self.running.get(&place)
    }

    pub fn is_stirred(&self, source: SourceId) -> bool {
        self.stirred.range(lines_of(source)).next().is_some()
    }

    /// A chain gets more only once all that it was given has ended, so that none of it can overtake a failure.
    pub fn agenda(&mut self, source: SourceId, mut room: Room, is_requested: impl Fn(Place) -> bool) -> Agenda {
        let (mut agenda, mut due) = (Agenda::default(), Vec::new());
        let busy: BTreeSet<_> =
            self.running.values().filter(|it| it.source == source).filter_map(|it| it.key).collect();
        let stirred: Vec<_> = self.stirred.extract_if(lines_of(source), |_, _| true).collect();
        for (line, is_asked) in stirred {
            match line.1 {
                None => self.list_loose(line, &is_requested, &mut due),
                Some(key) if busy.contains(&key) => {}
                Some(key) if self.lines.range(links(line, line)).next().is_none() => {
                    agenda.free.extend(self.left.remove(&line).map(|last| (key, last)));
                }
                Some(_) => self.list_chain(line, is_asked, room.letters, &is_requested, &mut due, &mut agenda),
            }
        }
        due.sort_unstable();
        for (_, place) in due {
            let slip = self.slips[&place];
            if room.letters == 0 || room.bytes == 0 {
                self.stirred.insert((source, slip.key), true);
                continue;
            }
            room = Room { letters: room.letters - 1, bytes: room.bytes.saturating_sub(slip.bytes as usize) };
            self.running.insert(place, slip);
            agenda.run.push(place);
        }
        agenda
    }

    fn list_loose(&mut self, line: Line, is_requested: impl Fn(Place) -> bool, due: &mut Vec<(Offset, Place)>) {
        // A loose letter that nobody asks for any more is of no interest.
        for (.., place) in self.lines.extract_if(links(line, line), |&(.., place)| !is_requested(place)) {
            self.slips.remove(&place);
        }
        let waiting = self.lines.range(links(line, line)).filter(|(.., place)| !self.running.contains_key(place));
        due.extend(waiting.map(|&(_, offset, place)| (offset, place)));
    }

    fn list_chain(
        &self,
        line: Line,
        is_asked: bool,
        most: usize,
        is_requested: impl Fn(Place) -> bool,
        due: &mut Vec<(Offset, Place)>,
        agenda: &mut Agenda,
    ) {
        let mut chain = self.lines.range(links(line, line)).map(|&(_, offset, place)| (offset, place)).peekable();
        for _ in 0..=most {
            let Some((offset, first)) = chain.next() else { return };
            let twins = std::iter::from_fn(|| chain.next_if(|&(other, _)| other == offset));
            let same: Vec<_> = [first].into_iter().chain(twins.map(|(_, place)| place)).collect();
            let asked = same.iter().copied().find(|&place| is_requested(place));
            let Some(chosen) = asked.or(same.iter().all(|place| self.slips[place].is_held).then_some(first)) else {
                let behind = chain.take_while(|_| is_asked).map(|(_, place)| place);
                return agenda.still_held.extend(behind.filter(|&place| is_requested(place)));
            };
            due.push((offset, chosen));
            agenda.twins.extend(same.into_iter().filter(|&place| place != chosen));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Record;

    fn key(name: &str) -> Option<KeyHash> {
        KeyHash::of(&Record::new(0, None, Some(name.as_bytes()), None, &[]))
    }

    fn at(offset: Offset) -> Place {
        Place { partition: 0, offset }
    }

    /// Each letter is its key, its source offset and whether it is only held. It lies at its index.
    fn docket(letters: &[(Option<KeyHash>, Offset, bool)], requested: &[Offset]) -> Docket {
        let mut docket = Docket::default();
        for (index, &(key, offset, is_held)) in (0..).zip(letters) {
            docket.add(at(index), Slip { source: 7, offset, key, bytes: 10, is_held }, requested.contains(&index));
        }
        docket
    }

    fn agenda(docket: &mut Docket, letters: usize, requested: &[Offset]) -> Agenda {
        docket.agenda(7, Room { letters, bytes: 1000 }, |place| requested.contains(&place.offset))
    }

    fn resolve(docket: &mut Docket, letters: std::ops::Range<Offset>) {
        docket.remove(&[(0, letters.clone())].into_iter().collect());
        letters.for_each(|offset| docket.ended(at(offset)));
    }

    #[test]
    fn held_letters_run_in_order_once_the_first_is_gone_and_then_the_key_is_free() {
        let mut docket = docket(&[(key("a"), 5, false), (key("a"), 9, true), (key("a"), 7, true)], &[]);
        assert_eq!(agenda(&mut docket, 9, &[]), Agenda::default());

        resolve(&mut docket, 0..1);
        assert_eq!(agenda(&mut docket, 1, &[]).run, [at(2)]);
        assert_eq!(agenda(&mut docket, 9, &[]), Agenda::default(), "the chain waits for what it was given");
        resolve(&mut docket, 2..3);
        assert_eq!(agenda(&mut docket, 9, &[]).run, [at(1)]);
        resolve(&mut docket, 1..2);
        assert_eq!(agenda(&mut docket, 9, &[]).free, [(key("a").unwrap(), 9)]);
        assert!(!docket.is_stirred(7));
    }

    #[test]
    fn a_request_cannot_jump_an_unresolved_letter_of_its_key() {
        let mut docket = docket(&[(key("a"), 5, false), (key("a"), 7, true), (key("b"), 6, false)], &[1, 2]);
        let agenda = agenda(&mut docket, 9, &[1, 2]);
        assert_eq!((agenda.run, agenda.still_held), (vec![at(2)], vec![at(1)]));
    }

    #[test]
    fn a_record_with_two_letters_runs_once() {
        let letters = [(key("a"), 5, false), (key("a"), 7, true), (key("a"), 5, false), (key("a"), 7, true)];
        let agenda = agenda(&mut docket(&letters, &[2]), 9, &[2]);
        assert_eq!((agenda.run, agenda.twins), (vec![at(2), at(1)], vec![at(0), at(3)]));
    }

    #[test]
    fn loose_letters_run_in_source_order_and_again_for_the_next_owner() {
        let mut docket = docket(&[(None, 8, false), (None, 3, false), (None, 5, false)], &[0, 1, 2]);
        assert_eq!(agenda(&mut docket, 2, &[0, 1, 2]).run, [at(1), at(2)]);
        assert_eq!(agenda(&mut docket, 2, &[0, 1, 2]).run, [at(0)]);
        docket.forget_running(7);
        assert_eq!(agenda(&mut docket, 9, &[0, 1]).run, [at(1), at(0)]);
    }
}
