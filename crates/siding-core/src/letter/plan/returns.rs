//! Noticing that a replay's records come straight back as dead letters.

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Offset;
use crate::letter::Letter;

const SAMPLES_PER_BATCH: usize = 200;
const MOST_SAMPLES: usize = 100_000;
/// Fewer than this could be bad luck.
const FEWEST_RETURNS: usize = 20;

/// Follows a sample of what was sent.
///
/// A consumer is slower than a replay, so returns are not set against all that was sent, but against the batches that
/// it has shown itself to have reached.
#[derive(Default)]
pub struct Returns {
    /// The batch of each sample that has not come back.
    samples: HashMap<u64, usize>,
    /// How many samples there were after each batch.
    totals: Vec<usize>,
    sampled: usize,
    returned: usize,
    furthest_batch: usize,
    /// All new letters that a replay had sent, sampled or not.
    pub came_back: u64,
}

impl Returns {
    /// Tells a record from others, also after its consumer has serialized it again.
    pub fn fingerprint(key: Option<&[u8]>, value: Option<&[u8]>, first_offset: Option<Offset>) -> u64 {
        let seed = first_offset.map_or_else(|| xxh3_64(value.unwrap_or_default()), |offset| offset as u64);
        xxh3_64_with_seed(key.unwrap_or_default(), seed)
    }

    /// Notes a batch that was sent, by the fingerprints of its records.
    pub fn sent(&mut self, fingerprints: impl Iterator<Item = u64>) {
        let room = SAMPLES_PER_BATCH.min(MOST_SAMPLES - self.samples.len());
        for fingerprint in fingerprints.take(room) {
            self.sampled += usize::from(self.samples.insert(fingerprint, self.totals.len()).is_none());
        }
        self.totals.push(self.sampled);
    }

    /// Takes in a letter that was written after the replay began.
    pub fn observe(&mut self, letter: &Letter<'_>) {
        if letter.trips() == 0 {
            return;
        }
        self.came_back += 1;
        let first_offset = crate::envelope::number(letter.record, crate::envelope::REPLAY_FIRST_OFFSET);
        if let Some(batch) = self.samples.remove(&Self::fingerprint(letter.key(), letter.value(), first_offset)) {
            self.returned += 1;
            self.furthest_batch = self.furthest_batch.max(batch);
        }
    }

    pub fn most_come_back(&self) -> bool {
        self.returned >= FEWEST_RETURNS && self.returned * 2 > self.totals[self.furthest_batch]
    }
}
