//! Sets of letters, as ranges of offsets.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Place;
use crate::Offset;

/// Offsets of a topic's partitions. In JSON it is `[{"partition": 0, "offsets": [[first, last], ...]}, ...]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Stored>", into = "Vec<Stored>")]
pub struct LetterSet(
    /// Each partition's ranges ascend, and neither overlap nor touch.
    BTreeMap<i32, Vec<Range<Offset>>>,
);

#[derive(Serialize, Deserialize)]
struct Stored {
    partition: i32,
    offsets: Vec<(Offset, Offset)>,
}

impl LetterSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many offsets it holds.
    pub fn len(&self) -> u64 {
        self.ranges().map(|(_, range)| range.end.abs_diff(range.start)).fold(0, u64::saturating_add)
    }

    #[inline]
    pub fn contains(&self, place: Place) -> bool {
        self.range_at(place).is_some()
    }

    pub fn insert(&mut self, place: Place) {
        self.insert_range(place.partition, place.offset..place.offset.saturating_add(1));
    }

    /// Cheapest in ascending order.
    pub fn insert_range(&mut self, partition: i32, range: Range<Offset>) {
        if range.is_empty() {
            return;
        }
        let ranges = self.0.entry(partition).or_default();
        match ranges.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            Some(last) if last.end > range.start => {
                let first = ranges.partition_point(|other| other.end < range.start);
                let after = ranges.partition_point(|other| other.start <= range.end);
                let touched = ranges[first..after].iter();
                let joined = touched.fold(range, |all, other| all.start.min(other.start)..all.end.max(other.end));
                ranges.splice(first..after, [joined]);
            }
            _ => ranges.push(range),
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (&partition, added) in &other.0 {
            // Only the ranges from the first added one on can change, and a ledger mostly grows at its end.
            let ranges = self.0.entry(partition).or_default();
            let mut moved = ranges.split_off(ranges.partition_point(|range| range.end < added[0].start));
            moved.extend_from_slice(added);
            moved.sort_by_key(|range| range.start);
            for range in moved {
                match ranges.last_mut() {
                    Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
                    _ => ranges.push(range),
                }
            }
        }
    }

    pub fn remove(&mut self, other: &Self) {
        for (partition, ranges) in &mut self.0 {
            let Some(holes) = other.0.get(partition) else { continue };
            for mut range in std::mem::take(ranges) {
                let within = holes[holes.partition_point(|hole| hole.end <= range.start)..].iter();
                for hole in within.take_while(|hole| hole.start < range.end) {
                    ranges.extend((range.start < hole.start).then_some(range.start..hole.start));
                    range.start = hole.end;
                }
                ranges.extend((!range.is_empty()).then_some(range));
            }
        }
        self.0.retain(|_, ranges| !ranges.is_empty());
    }

    /// In ascending order.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.ranges().flat_map(|(partition, range)| range.map(move |offset| Place { partition, offset }))
    }

    /// In ascending order.
    pub fn ranges(&self) -> impl Iterator<Item = (i32, Range<Offset>)> {
        self.0.iter().flat_map(|(&partition, ranges)| ranges.iter().map(move |range| (partition, range.clone())))
    }

    /// How many of a partition's offsets below `end` it holds.
    pub fn count_below(&self, partition: i32, end: Offset) -> u64 {
        let ranges = self.0.get(&partition).into_iter().flatten().take_while(|range| range.start < end);
        ranges.map(|range| range.end.min(end).abs_diff(range.start)).sum()
    }

    /// This set with the gaps that touch it. Offsets that hold no letter, such as transaction markers, would otherwise
    /// keep ranges apart, and count as lost once retention has passed them.
    pub fn bridging(&self, gaps: &Self) -> Self {
        let mut bridged = Self::default();
        for (partition, range) in self.ranges() {
            let gap = |offset| gaps.range_at(Place { partition, offset });
            let start = gap(range.start - 1).map_or(range.start, |gap| gap.start);
            bridged.insert_range(partition, start..gap(range.end).map_or(range.end, |gap| gap.end));
        }
        bridged
    }

    /// Sets of at most `most` ranges each, which together make this one.
    pub fn split(&self, most: usize) -> Vec<Self> {
        let ranges: Vec<_> = self.ranges().collect();
        ranges.chunks(most).map(|chunk| chunk.iter().cloned().collect()).collect()
    }

    #[inline]
    fn range_at(&self, place: Place) -> Option<&Range<Offset>> {
        let ranges = self.0.get(&place.partition)?;
        ranges
            .get(ranges.partition_point(|range| range.end <= place.offset))
            .filter(|range| range.start <= place.offset)
    }
}

impl FromIterator<(i32, Range<Offset>)> for LetterSet {
    fn from_iter<I: IntoIterator<Item = (i32, Range<Offset>)>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort_by_key(|(partition, range)| (*partition, range.start));
        let mut set = Self::default();
        ranges.into_iter().for_each(|(partition, range)| set.insert_range(partition, range));
        set
    }
}

impl FromIterator<Place> for LetterSet {
    fn from_iter<I: IntoIterator<Item = Place>>(places: I) -> Self {
        let mut set = Self::default();
        places.into_iter().for_each(|place| set.insert(place));
        set
    }
}

impl From<Vec<Stored>> for LetterSet {
    fn from(stored: Vec<Stored>) -> Self {
        let ranges = stored.into_iter().flat_map(|Stored { partition, offsets }| {
            offsets.into_iter().map(move |(first, last)| (partition, first.max(0)..last.saturating_add(1)))
        });
        ranges.collect()
    }
}

impl From<LetterSet> for Vec<Stored> {
    fn from(set: LetterSet) -> Self {
        let inclusive = |ranges: Vec<Range<Offset>>| ranges.iter().map(|range| (range.start, range.end - 1)).collect();
        set.0.into_iter().map(|(partition, ranges)| Stored { partition, offsets: inclusive(ranges) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut set, mut other, mut model) = (LetterSet::default(), LetterSet::default(), BTreeSet::new());
            for _ in 0..rng.usize(..20) {
                let (partition, start) = (rng.i32(0..2), rng.i64(0..60));
                let range = start..start + rng.i64(0..6);
                model.extend(range.clone().map(|offset| Place { partition, offset }));
                if rng.bool() { &mut set } else { &mut other }.insert_range(partition, range);
            }
            set.add(&other);

            assert_eq!(set, model.iter().copied().collect());
            assert_eq!(set.len(), model.len() as u64);
            for place in (0..70).map(|offset| Place { partition: 0, offset }) {
                assert_eq!(set.contains(place), model.contains(&place));
                assert_eq!(set.count_below(0, place.offset), model.range(..place).count() as u64);
            }
            assert_eq!(set.split(3).iter().flat_map(LetterSet::ranges).collect::<LetterSet>(), set);
            assert_eq!(serde_json::from_str::<LetterSet>(&serde_json::to_string(&set).unwrap()).unwrap(), set);
        }
    }

    #[test]
    fn gaps_are_bridged_only_where_they_touch() {
        let set = |ranges: &[Range<Offset>]| ranges.iter().map(|range| (0, range.clone())).collect::<LetterSet>();
        assert_eq!(set(&[0..2, 3..4, 20..21]).bridging(&set(&[2..3, 4..6, 9..10])), set(&[0..6, 20..21]));
    }
}
