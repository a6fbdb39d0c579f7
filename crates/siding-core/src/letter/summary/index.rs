//! Eight bytes for each letter: enough to count again when letters are resolved or deleted, without reading them again.

use std::collections::{BTreeMap, VecDeque};

use super::Place;
use crate::Offset;
use crate::letter::Extents;

const BLOCK_LETTERS: usize = 4096;
/// What a block costs besides its letters, counted in letters.
const BLOCK_WEIGHT: usize = 8;
const NO_TIME: i32 = i32::MIN;

#[derive(Default)]
pub(super) struct Index {
    partitions: BTreeMap<i32, VecDeque<Block>>,
    weight: usize,
}

struct Block {
    offset: Offset,
    time: i64,
    marks: Vec<Mark>,
}

/// Its offset and time are relative to its block's.
struct Mark {
    offset: u16,
    kind: u16,
    time: i32,
}

impl Block {
    fn mark(&self, offset: Offset, time: Option<i64>, kind: u16) -> Option<Mark> {
        let time = match time {
            Some(time) => i32::try_from(time.checked_sub(self.time)?).ok().filter(|&time| time != NO_TIME)?,
            None => NO_TIME,
        };
        let offset = u16::try_from(offset - self.offset).ok()?;
        (self.marks.len() < BLOCK_LETTERS).then_some(Mark { offset, kind, time })
    }
}

impl Index {
    /// About how many letters' worth of memory it takes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn push(&mut self, place: Place, time: Option<i64>, kind: u16) {
        let blocks = self.partitions.entry(place.partition).or_default();
        self.weight += 1;
        if let Some(block) = blocks.back_mut() {
            match block.mark(place.offset, time, kind) {
                Some(mark) => return block.marks.push(mark),
                None => block.marks.shrink_to_fit(),
            }
        }
        let mark = Mark { offset: 0, kind, time: time.map_or(NO_TIME, |_| 0) };
        blocks.push_back(Block { offset: place.offset, time: time.unwrap_or(0), marks: vec![mark] });
        self.weight += BLOCK_WEIGHT;
    }

    /// Forgets the letters below each partition's first offset.
    pub fn trim(&mut self, extents: &Extents) {
        for (partition, blocks) in &mut self.partitions {
            let start = extents.get(partition).map_or(0, |extent| extent.start);
            while let Some(block) = blocks.front_mut() {
                let deleted = block.marks.partition_point(|mark| block.offset + Offset::from(mark.offset) < start);
                block.marks.drain(..deleted);
                self.weight -= deleted;
                if !block.marks.is_empty() {
                    break;
                }
                blocks.pop_front();
                self.weight -= BLOCK_WEIGHT;
            }
        }
    }

    /// Each letter's place, time and kind, by partition and offset.
    pub fn letters(&self) -> impl DoubleEndedIterator<Item = (Place, Option<i64>, u16)> {
        let blocks =
            self.partitions.iter().flat_map(|(&partition, blocks)| blocks.iter().map(move |block| (partition, block)));
        blocks.flat_map(|(partition, block)| {
            block.marks.iter().map(move |mark| {
                let time = (mark.time != NO_TIME).then(|| block.time + i64::from(mark.time));
                (Place { partition, offset: block.offset + Offset::from(mark.offset) }, time, mark.kind)
            })
        })
    }
}
