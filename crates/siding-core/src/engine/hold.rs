//! The keys of one partition whose later records follow a dead letter.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use crate::{Offset, Record};

/// A busy key would always have one more letter on its way. So once all that were known have run, its new records wait
/// for the last few instead of following them, for this long at most.
const CLOSING: Duration = Duration::from_secs(2);

/// Two keys with one hash are held and freed together, which keeps the order of both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KeyHash(pub(super) u64);

impl KeyHash {
    pub const MAX: Self = Self(u64::MAX);

    /// `None` for a null key, which has no order to keep.
    #[inline]
    pub fn of(record: &Record) -> Option<Self> {
        record.key().map(|key| Self(xxhash_rust::xxh3::xxh3_64(key)))
    }
}

pub(super) enum Holding {
    Free,
    Behind(Offset),
    Closing,
}

#[derive(Default)]
pub(super) struct Holds {
    /// The source offsets of each key's first and last letter.
    keys: HashMap<KeyHash, (Offset, Offset), FixedState>,
    closing: HashMap<KeyHash, Instant, FixedState>,
}

impl Holds {
    pub fn add(&mut self, key: KeyHash, offset: Offset) {
        let (first, last) = self.keys.entry(key).or_insert((offset, offset));
        (*first, *last) = (offset.min(*first), offset.max(*last));
    }

    /// A record up to the first letter is being read again after a crash, and is not behind anything.
    #[inline]
    pub fn check(&self, record: &Record, now: Instant) -> Holding {
        let key = if self.keys.is_empty() { None } else { KeyHash::of(record) };
        match key.and_then(|key| self.keys.get_key_value(&key)) {
            Some((key, _)) if self.closing.get(key).is_some_and(|&until| now < until) => Holding::Closing,
            Some((_, &(first, _))) if record.offset > first => Holding::Behind(first),
            _ => Holding::Free,
        }
    }

    /// Every letter of the key up to `through` is resolved.
    pub fn free(&mut self, key: KeyHash, through: Offset, now: Instant) {
        if self.keys.get(&key).is_some_and(|&(_, last)| last > through) {
            self.closing.insert(key, now + CLOSING);
        } else {
            self.keys.remove(&key);
            self.closing.remove(&key);
        }
    }

    pub fn stop_closing(&mut self, key: KeyHash) {
        self.closing.remove(&key);
    }
}
