//! Gathering a replay's letters, and putting them in their source's order.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::lineup::{Lineup, Places};
use super::{Keys, Reach, Standing};
use crate::Offset;
use crate::letter::{Letter, LetterSet, Payload, Place};

/// One replay takes no more letters than this.
pub const MOST_LETTERS: usize = 200_000_000;

const FLAG_BITS: u32 = 8;
/// It is here only so that its duplicates are not sent.
const ALREADY_REPLAYED: u64 = 1;
/// Its source, or its key, is too vague to call another letter its duplicate.
const UNIQUE: u64 = 2;
const TOMBSTONE: u64 = 4;
const FROM_SOURCE: u64 = 8;
const UNAVAILABLE: u64 = 16;
const UNREPAIRABLE: u64 = 32;
const FOR_PIPELINE: u64 = 64;
const CHOSEN: u64 = 128;

struct Entry {
    /// The lower half of its rank.
    step: u32,
    lane: u32,
    /// A hash of the payload, above the flags. Were it much shorter, a letter could be taken for a duplicate and lost.
    bits: u64,
}

/// The letters of one stream with one key, and with ranks that share their upper half.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Lane {
    stream: u32,
    base: u32,
    watch: Option<u32>,
}

impl Entry {
    #[inline]
    fn rank(&self, lanes: &[Lane]) -> Offset {
        Offset::from(lanes[self.lane as usize].base) << 32 | Offset::from(self.step)
    }
}

/// Letters that have an order among themselves: those of one source partition. Letters that give no source offset keep
/// the order of their own partition.
struct Stream {
    topic: Option<String>,
    partition: Option<i32>,
    is_ranked: bool,
}

/// One gathered letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Candidate(u32);

/// A letter that the replay will take up.
pub struct Chosen<'a> {
    pub place: Place,
    pub source_topic: Option<&'a str>,
    pub standing: Standing,
    pub is_for_pipeline: bool,
    pub is_tombstone: bool,
    /// Its record has to come from the source.
    pub is_fetched: bool,
    pub is_unavailable: bool,
    pub is_unrepairable: bool,
}

#[derive(Default)]
pub struct Candidates {
    pub keys: Keys,
    /// In the order in which they were read.
    entries: Vec<Entry>,
    places: Places,
    streams: Vec<Stream>,
    lanes: Vec<Lane>,
    stream_numbers: HashMap<u64, u32>,
    lane_numbers: HashMap<Lane, u32>,
}

impl Candidates {
    /// Room that is not used is never touched, and growing would hold two copies for a moment.
    pub fn with_room_for(letters: u64) -> Self {
        Self { entries: Vec::with_capacity(letters.min(1 << 24) as usize), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_LETTERS
    }

    /// Adds a selected letter. Each partition's letters must come in order.
    ///
    /// A letter for a pipeline reaches only its own group, so another group's letter is never its duplicate.
    pub fn add(&mut self, letter: &Letter<'_>, is_for_pipeline: bool) -> Candidate {
        let key = letter.key().filter(|_| letter.payload != Payload::Missing);
        let flags = flag(FOR_PIPELINE, is_for_pipeline)
            | flag(TOMBSTONE, letter.value().is_none() && letter.payload == Payload::Whole);
        self.push(letter, key, flags)
    }

    /// Adds a letter that an earlier replay sent.
    pub fn add_replayed(&mut self, letter: &Letter<'_>) {
        self.push(letter, None, ALREADY_REPLAYED);
    }

    /// Notes that a letter's record was found in the source.
    pub fn found(&mut self, candidate: Candidate, record: &crate::Record) {
        let Lane { stream, base, .. } = self.lanes[self.entries[candidate.0 as usize].lane as usize];
        let lane = self.lane(stream, base, record.key(), record.timestamp);
        let entry = &mut self.entries[candidate.0 as usize];
        entry.lane = lane;
        entry.bits = entry.bits & !(UNAVAILABLE | TOMBSTONE) | FROM_SOURCE | flag(TOMBSTONE, record.value().is_none());
    }

    /// Notes that a letter cannot be sent unless its record is [`found`](Self::found).
    pub fn needs_source(&mut self, candidate: Candidate) {
        self.entries[candidate.0 as usize].bits |= UNAVAILABLE;
    }

    pub fn cannot_be_repaired(&mut self, candidate: Candidate) {
        self.entries[candidate.0 as usize].bits |= UNREPAIRABLE;
    }

    fn push(&mut self, letter: &Letter<'_>, watched_key: Option<&[u8]>, flags: u64) -> Candidate {
        let (source, rank) = (letter.source, letter.rank());
        let identity = (source.topic, source.partition, rank.is_none().then_some(letter.partition));
        let hash = self.stream_numbers.hasher().hash_one(identity);
        let stream = *self.stream_numbers.entry(hash).or_insert_with(|| {
            let topic = source.topic.map(str::to_owned);
            self.streams.push(Stream { topic, partition: source.partition, is_ranked: rank.is_some() });
            self.streams.len() as u32 - 1
        });
        let position = rank.unwrap_or(letter.record.offset);
        let lane =
            self.lane(stream, (position >> 32) as u32, watched_key, source.timestamp.or(letter.record.timestamp));

        // The payload counts too, since a re-created topic uses its offsets again.
        let group = letter.group.filter(|_| flags & FOR_PIPELINE != 0).map_or(0, |group| xxh3_64(group.as_bytes()));
        let seed = xxh3_64_with_seed(letter.key().unwrap_or_default(), group) ^ source.offset.unwrap_or(0) as u64;
        let fingerprint = xxh3_64_with_seed(letter.value().unwrap_or_default(), seed);
        let is_unique = rank.is_none() || (source.partition.is_none() && letter.key().is_none());
        let bits = fingerprint << FLAG_BITS | flags | flag(UNIQUE, is_unique);
        self.entries.push(Entry { step: position as u32, lane, bits });
        Candidate(self.places.push(letter.place()))
    }

    fn lane(&mut self, stream: u32, base: u32, key: Option<&[u8]>, time: Option<i64>) -> u32 {
        let Stream { topic, partition, .. } = &self.streams[stream as usize];
        let watch = topic.as_deref().zip(key).map(|(topic, key)| self.keys.watch(topic, *partition, key, time));
        let lane = Lane { stream, base, watch };
        *self.lane_numbers.entry(lane).or_insert_with(|| {
            self.lanes.push(lane);
            self.lanes.len() as u32 - 1
        })
    }

    /// Fixes the order: each source partition's letters by source offset, two letters for one failure as one, and no
    /// more than `limit`. Streams take turns as they did when read, so that reading them again needs little memory.
    pub fn line_up(&mut self, limit: Option<u64>) -> Lineup {
        self.lane_numbers = HashMap::default();
        let Self { entries, lanes, places, .. } = self;
        let stream_of = |entry: &Entry| lanes[entry.lane as usize].stream as usize;
        let position = |&number: &u32| (stream_of(&entries[number as usize]), entries[number as usize].rank(lanes));
        let mut by_source: Vec<u32> = (0..entries.len() as u32).collect();
        by_source.sort_by_key(position);

        let mut is_sent: Vec<_> = entries.iter().map(|entry| entry.bits & ALREADY_REPLAYED == 0).collect();
        let (mut duplicates, mut settled) = (Vec::new(), Vec::new());
        for rivals in by_source.chunk_by(|a, b| position(a) == position(b)).filter(|rivals| rivals.len() > 1) {
            let mut firsts = HashMap::default();
            let (replayed, selected): (Vec<u32>, Vec<u32>) = rivals.iter().partition(|&&n| !is_sent[n as usize]);
            for number in replayed.into_iter().chain(selected) {
                let bits = entries[number as usize].bits;
                let first = *firsts.entry(bits >> FLAG_BITS).or_insert(number);
                if first != number && bits & (UNIQUE | ALREADY_REPLAYED) == 0 {
                    is_sent[number as usize] = false;
                    match is_sent[first as usize] {
                        true => duplicates.push((places.get(first), places.get(number))),
                        false => settled.push(places.get(number)),
                    }
                }
            }
        }
        by_source.retain(|&number| is_sent[number as usize]);

        let mut next_of_stream: Vec<_> =
            (0..self.streams.len()).map(|stream| by_source.partition_point(|n| position(n).0 < stream)).collect();
        let turns = entries.iter().zip(&is_sent).filter(|(_, is_sent)| **is_sent).map(|(entry, _)| {
            let next = &mut next_of_stream[stream_of(entry)];
            *next += 1;
            by_source[*next - 1]
        });
        let mut order = Vec::with_capacity(by_source.len().min(limit.unwrap_or(u64::MAX) as usize));
        order.extend(turns.take(limit.unwrap_or(u64::MAX) as usize));
        drop(by_source);
        order.iter().for_each(|&number| entries[number as usize].bits |= CHOSEN);
        settled.sort_unstable();
        Lineup::new(places.clone(), order, duplicates, settled.into_iter().collect::<LetterSet>())
    }

    /// How far back each source topic must be read to tell the standing of the lined-up letters.
    pub fn reaches(&self) -> BTreeMap<String, Reach> {
        let mut lowest = vec![None::<(Offset, Option<i64>)>; self.streams.len()];
        for entry in self.entries.iter().filter(|entry| entry.bits & CHOSEN != 0) {
            let Lane { stream, watch: Some(watch), .. } = self.lanes[entry.lane as usize] else { continue };
            let (rank, since) = lowest[stream as usize].get_or_insert((Offset::MAX, None));
            (*rank, *since) = (entry.rank(&self.lanes).min(*rank), earliest(*since, self.keys.since(watch)));
        }
        let mut reaches = BTreeMap::<String, Reach>::new();
        for (stream, lowest) in self.streams.iter().zip(lowest).filter(|(stream, _)| stream.is_ranked) {
            let (Some(topic), Some((rank, since))) = (&stream.topic, lowest) else { continue };
            let reach = reaches.entry(topic.clone()).or_default();
            reach.offsets.insert(stream.partition, rank);
            reach.since = earliest(reach.since, since.filter(|_| stream.partition.is_some()));
        }
        reaches
    }

    /// The lined-up letters, in the order in which they were read.
    pub fn chosen(&self) -> impl Iterator<Item = Chosen<'_>> {
        let chosen = self.entries.iter().zip(self.places.iter());
        chosen.filter(|(entry, _)| entry.bits & CHOSEN != 0).map(|(entry, place)| {
            let lane = &self.lanes[entry.lane as usize];
            let stream = &self.streams[lane.stream as usize];
            let has = |flag| entry.bits & flag != 0;
            Chosen {
                place,
                source_topic: stream.topic.as_deref(),
                standing: self.keys.standing_of(lane.watch, stream.is_ranked.then(|| entry.rank(&self.lanes))),
                is_for_pipeline: has(FOR_PIPELINE),
                is_tombstone: has(TOMBSTONE),
                is_fetched: has(FROM_SOURCE),
                is_unavailable: has(UNAVAILABLE),
                is_unrepairable: has(UNREPAIRABLE),
            }
        })
    }
}

fn flag(flag: u64, is_set: bool) -> u64 {
    if is_set { flag } else { 0 }
}

fn earliest(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    one.into_iter().chain(other).min()
}
