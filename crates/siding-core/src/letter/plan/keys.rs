//! Whether the source holds a newer record for a letter's key.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::letter::{Letter, Source};
use crate::{Offset, Record, envelope};

const NONE: u32 = u32::MAX;

/// How a letter stands beside the other records of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Its record is the newest of its key.
    Current,
    Superseded,
    /// The source no longer holds its record, so a newer one may have come and gone.
    CannotTell,
    /// It has no key, or no known source.
    Unchecked,
}

impl Standing {
    /// Whether sending it could overwrite something newer.
    pub fn needs_a_decision(self) -> bool {
        matches!(self, Self::Superseded | Self::CannotTell)
    }
}

/// How far back a source topic must be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// The lowest offset of interest by partition. Under `None` is that of letters which name no partition.
    pub offsets: BTreeMap<Option<i32>, Offset>,
    /// From this time on, every partition is of interest: a key moves when its topic gains partitions.
    pub since: Option<i64>,
}

/// What the source has shown of one key, for its letters from one partition.
struct Watch {
    /// The time of its earliest letter's record.
    since: i64,
    /// The highest rank among its records, and among those of them that can supersede.
    seen: Offset,
    newest: Offset,
    partition: Option<i32>,
    /// Where its records are, when the letters do not say.
    found_in: i32,
    /// The same key's watch for another partition.
    next: u32,
}

/// The keys of a replay's letters.
#[derive(Default)]
pub struct Keys {
    watches: Vec<Watch>,
    /// By a hash of topic and key. A collision can only make a letter look superseded, or its record look gone.
    first_watch: HashMap<u64, u32>,
    /// Source records that wait behind a letter, by a hash of their topic.
    held: HashSet<(u64, i32, Offset)>,
}

fn hash_of(topic: &str, key: &[u8]) -> u64 {
    xxh3_64_with_seed(key, xxh3_64(topic.as_bytes()))
}

impl Keys {
    /// Starts to watch a key, and returns the number of its watch.
    pub(super) fn watch(&mut self, topic: &str, partition: Option<i32>, key: &[u8], time: Option<i64>) -> u32 {
        let hash = hash_of(topic, key);
        let number = self.find(hash, partition).unwrap_or_else(|| {
            let number = self.watches.len() as u32;
            let next = self.first_watch.insert(hash, number).unwrap_or(NONE);
            self.watches.push(Watch { since: i64::MAX, seen: -1, newest: -1, partition, found_in: -1, next });
            number
        });
        let since = &mut self.watches[number as usize].since;
        *since = time.map_or(*since, |time| time.min(*since));
        number
    }

    pub(super) fn since(&self, watch: u32) -> Option<i64> {
        Some(self.watches[watch as usize].since).filter(|&since| since != i64::MAX)
    }

    /// Notes an unresolved letter whose record only waits for an earlier one, and so supersedes nothing.
    pub fn note_held(&mut self, letter: &Letter<'_>) {
        if let Source { topic: Some(topic), partition: Some(partition), offset: Some(offset), .. } = letter.source {
            self.held.insert((xxh3_64(topic.as_bytes()), partition, offset));
        }
    }

    /// Takes in a record of a source partition whose first offset is `start`.
    pub fn observe(&mut self, topic: &str, partition: i32, start: Offset, record: &Record) {
        let Some(&first) = record.key().and_then(|key| self.first_watch.get(&hash_of(topic, key))) else { return };
        let copy_of = envelope::number(record, envelope::REPLAY_FIRST_OFFSET);
        let rank = copy_of.map_or(record.offset, |first| first.min(record.offset));
        // A copy proves nothing about the records between its original and the partition's start.
        if rank < start {
            return;
        }
        let supersedes = !self.held.contains(&(xxh3_64(topic.as_bytes()), partition, record.offset));
        let mut number = first;
        while let Some(watch) = self.watches.get_mut(number as usize) {
            if watch.partition.is_none_or(|own| own == partition) {
                (watch.seen, watch.found_in) = (watch.seen.max(rank), partition);
                watch.newest = if supersedes { watch.newest.max(rank) } else { watch.newest };
            } else if supersedes && copy_of.is_none() && record.timestamp.is_some_and(|time| time > watch.since) {
                watch.newest = Offset::MAX;
            }
            number = watch.next;
        }
    }

    /// The standing of the record with this source, rank and key, by what has been observed so far.
    pub fn standing(
        &self,
        topic: Option<&str>,
        partition: Option<i32>,
        key: Option<&[u8]>,
        rank: Option<Offset>,
    ) -> Standing {
        let watch = topic.zip(key).and_then(|(topic, key)| self.find(hash_of(topic, key), partition));
        self.standing_of(watch, rank)
    }

    pub(super) fn standing_of(&self, watch: Option<u32>, rank: Option<Offset>) -> Standing {
        match (watch.map(|number| &self.watches[number as usize]), rank) {
            (None, _) => Standing::Unchecked,
            (Some(watch), Some(rank)) if watch.newest > rank => Standing::Superseded,
            (Some(watch), Some(rank)) if watch.seen >= rank => Standing::Current,
            _ => Standing::CannotTell,
        }
    }

    /// The partition in which the source has the key of letters that name none.
    pub fn partition_of(&self, topic: &str, key: &[u8]) -> Option<i32> {
        let watch = &self.watches[self.find(hash_of(topic, key), None)? as usize];
        (watch.found_in >= 0).then_some(watch.found_in)
    }

    fn find(&self, hash: u64, partition: Option<i32>) -> Option<u32> {
        let next = |&number: &u32| Some(self.watches[number as usize].next).filter(|&next| next != NONE);
        let mut numbers = std::iter::successors(self.first_watch.get(&hash).copied(), next);
        numbers.find(|&number| self.watches[number as usize].partition == partition)
    }
}
