//! Counting letters by reason and cause, in bounded memory.

mod index;
mod kinds;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use self::index::Index;
use self::kinds::Kinds;
pub use self::timeline::Timeline;
use super::{CauseId, Extents, Letter, LetterSet, Place};

/// The index is given up beyond this many letters, which is 48 MB.
const MOST_INDEXED: usize = 6_000_000;

/// What a topic's retention is, and what it has done. An archive knows none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Retention {
    /// -1 for no limit.
    pub ms: Option<i64>,
    /// How many offsets lie below the topic's first ones.
    pub deleted: Option<u64>,
    /// The part of them that was never resolved.
    pub lost: Option<u64>,
}

/// What a [`Summary`] has counted. Times are milliseconds since the epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// All that match, resolved or not.
    pub letters: u64,
    pub unresolved: u64,
    pub selected: u64,
    pub oldest: Option<i64>,
    pub newest: Option<i64>,
    pub oldest_unresolved: Option<i64>,
    /// Of the selected letters, most first.
    pub reasons: Vec<ReasonCount>,
    /// Of the selected letters, most first.
    pub causes: Vec<CauseCount>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ReasonCount {
    pub reason: String,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CauseCount {
    /// `None` for the rest of a reason, when there are thousands of causes.
    pub id: Option<CauseId>,
    pub reason: String,
    pub pattern: String,
    pub count: u64,
    /// Whether a few more are counted with the rest of the reason.
    pub at_least: bool,
    pub first_seen: Option<i64>,
    pub last_seen: Option<i64>,
    /// Most first.
    pub sources: Vec<Origin>,
    pub example: Place,
    #[serde(skip)]
    pub timeline: Timeline,
}

/// How many letters of a cause come from one topic and group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Origin {
    pub topic: Option<String>,
    pub group: Option<String>,
    pub count: u64,
}

/// The selected letters of one kind.
#[derive(Clone, Default)]
struct Tally {
    count: u64,
    timeline: Timeline,
    /// The newest, which retention will leave longest.
    example: Option<(Option<i64>, Place)>,
}

/// A fold over letters that can go on at any time.
#[derive(Default)]
pub struct Summary {
    /// Whether resolved letters are selected too.
    all: bool,
    kinds: Kinds,
    tallies: Vec<Tally>,
    totals: Counts,
    index: Option<Index>,
}

impl Summary {
    pub fn new(all: bool) -> Self {
        Self { all, ..Self::default() }
    }

    /// A summary that can [`recount`](Self::recount), at eight bytes a letter.
    pub fn indexed(all: bool) -> Self {
        Self { index: Some(Index::default()), ..Self::new(all) }
    }

    /// Each partition's letters must come in order.
    #[inline]
    pub fn add(&mut self, letter: &Letter<'_>, resolved: bool) {
        let kind = self.kinds.of(letter);
        self.count(letter.place(), letter.record.timestamp, kind, resolved);
        if let Some(index) = &mut self.index {
            index.push(letter.place(), letter.record.timestamp, kind);
            self.index.take_if(|index| index.weight() > MOST_INDEXED);
        }
    }

    /// Counts again after letters were resolved or deleted. False if it has no index to do that with.
    #[must_use]
    pub fn recount(&mut self, resolved: &LetterSet, extents: &Extents) -> bool {
        let Some(mut index) = self.index.take() else { return false };
        index.trim(extents);
        (self.tallies, self.totals) = Default::default();
        index.letters().for_each(|(place, time, kind)| self.count(place, time, kind, resolved.contains(place)));
        self.index = Some(index);
        true
    }

    /// The place and time of each letter, or each of one cause, by partition and offset. `None` with no index.
    pub fn letters_of(&self, cause: Option<CauseId>) -> Option<impl DoubleEndedIterator<Item = (Place, Option<i64>)>> {
        let is_wanted: Vec<_> = self.kinds.all.iter().map(|kind| cause.is_none() || kind.cause == cause).collect();
        let letters = self.index.as_ref()?.letters();
        Some(letters.filter(move |&(_, _, kind)| is_wanted[usize::from(kind)]).map(|(place, time, _)| (place, time)))
    }

    #[inline]
    fn count(&mut self, place: Place, time: Option<i64>, kind: u16, resolved: bool) {
        let earliest = |known: Option<i64>| known.zip(time).map(|(a, b)| a.min(b)).or(known).or(time);
        let totals = &mut self.totals;
        totals.letters += 1;
        (totals.oldest, totals.newest) = (earliest(totals.oldest), totals.newest.max(time));
        if !resolved {
            totals.unresolved += 1;
            totals.oldest_unresolved = earliest(totals.oldest_unresolved);
        } else if !self.all {
            return;
        }
        totals.selected += 1;
        if self.tallies.len() <= usize::from(kind) {
            self.tallies.resize_with(self.kinds.all.len(), Tally::default);
        }
        let tally = &mut self.tallies[usize::from(kind)];
        tally.count += 1;
        tally.example = tally.example.max(Some((time, place)));
        if let Some(time) = time {
            tally.timeline.add(time);
        }
    }

    pub fn counts(&self) -> Counts {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        let mut by_reason = BTreeMap::<&str, u64>::new();
        for (kind, tally) in self.kinds.all.iter().zip(&self.tallies).filter(|(_, tally)| tally.count > 0) {
            by_cause.entry((&kind.reason, &kind.pattern, kind.cause)).or_default().push((kind, tally));
            *by_reason.entry(&kind.reason).or_default() += tally.count;
        }
        let causes = by_cause.into_iter().filter_map(|((reason, pattern, id), mut parts)| {
            parts.sort_by_key(|(kind, tally)| (Reverse(tally.count), &kind.topic, &kind.group));
            let mut timeline = Timeline::default();
            parts.iter().for_each(|(_, tally)| timeline.merge(&tally.timeline));
            let sources = parts.iter().map(|(kind, tally)| Origin {
                topic: kind.topic.clone(),
                group: kind.group.clone(),
                count: tally.count,
            });
            Some(CauseCount {
                id,
                reason: reason.clone(),
                pattern: pattern.clone(),
                count: parts.iter().map(|(_, tally)| tally.count).sum(),
                at_least: parts.iter().any(|(kind, _)| kind.came_late),
                first_seen: timeline.first(),
                last_seen: timeline.last(),
                sources: sources.collect(),
                example: parts.iter().filter_map(|(_, tally)| tally.example).max()?.1,
                timeline,
            })
        });
        let reasons = by_reason.into_iter().map(|(reason, count)| ReasonCount { reason: reason.to_owned(), count });
        let mut counts = Counts { causes: causes.collect(), reasons: reasons.collect(), ..self.totals.clone() };
        counts.causes.sort_by_key(|cause| Reverse(cause.count));
        counts.reasons.sort_by_key(|reason| Reverse(reason.count));
        counts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::letter::Parser;
    use crate::{Header, Record};

    fn letter(offset: i64, time: Option<i64>, detail: &str) -> Record {
        Record::new(offset, time, None, None, &[Header::text("dlq.reason", "Bad"), Header::text("dlq.detail", detail)])
    }

    #[test]
    fn a_recount_equals_a_fresh_count() {
        let mut rng = fastrand::Rng::with_seed(3);
        let letters: Vec<_> = (0..10_000)
            .map(|n| {
                let time = [None, Some(n), Some(n << 24)][rng.usize(..3)];
                letter(n * 3 + n / 5000 * 100_000, time, ["late", "lost"][rng.usize(..2)])
            })
            .collect();
        let resolved: LetterSet = [(0, 9000..120_000)].into_iter().collect();
        let (mut parser, mut kept, mut fresh) = (Parser::default(), Summary::indexed(false), Summary::new(false));
        for record in &letters {
            let letter = parser.read(0, record);
            kept.add(&letter, false);
            if record.offset >= 500 {
                fresh.add(&letter, resolved.contains(letter.place()));
            }
        }
        assert!(kept.recount(&resolved, &[(0, 500..1 << 20)].into()));
        assert_eq!(kept.counts(), fresh.counts());
        assert_eq!((kept.counts().letters, kept.counts().causes.len()), (9833, 2));
    }

    #[test]
    fn endless_causes_take_bounded_memory_and_do_not_hide_a_common_one() {
        let (mut parser, mut summary) = (Parser::default(), Summary::new(false));
        for n in 0..30_000 {
            let word: String = n.to_string().bytes().map(|digit| (digit - b'0' + b'k') as char).collect();
            let detail = if n > 10_000 && n % 10 == 0 { "the common one" } else { &word };
            summary.add(&parser.read(0, &letter(n, Some(n), detail)), false);
        }
        let counts = summary.counts();
        assert!(counts.causes.len() < 3100);
        assert_eq!((counts.reasons[0].count, counts.causes.iter().map(|cause| cause.count).sum()), (30_000, 30_000));
        let common = counts.causes.iter().find(|cause| cause.pattern == "the common one").unwrap();
        assert!(common.at_least && common.count > 1900);
    }
}
