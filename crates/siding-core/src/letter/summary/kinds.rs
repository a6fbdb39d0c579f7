//! The kinds of letter that a summary has met: one for each cause, source topic and group.

use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::letter::{CauseId, Letter};

/// Up to here every new kind is counted by itself.
const OPEN_KINDS: usize = 3000;
/// Up to here a kind still gets in by coming often.
const FREQUENT_KINDS: usize = 4000;
/// Up to here the rest are counted by reason, and beyond it all together.
const MOST_KINDS: usize = 5000;
const SIGHTINGS_TO_GET_IN: u8 = 8;
const WAITING_ROOM: usize = 4096;

pub(super) struct Kind {
    /// `None` for the rest of a reason, once there are too many causes to keep apart.
    pub cause: Option<CauseId>,
    pub reason: String,
    pub pattern: String,
    pub topic: Option<String>,
    pub group: Option<String>,
    /// Whether its first few letters were counted with the rest.
    pub came_late: bool,
}

#[derive(Default)]
pub(super) struct Kinds {
    pub all: Vec<Kind>,
    by_hash: HashMap<u64, u16>,
    /// Kinds that there was no room for, and how often each came. A different kind in a seat wears its count down.
    waiting: Vec<(u64, u8)>,
    pattern: String,
}

impl Kinds {
    /// The place of a letter's kind in `all`.
    #[inline]
    pub fn of(&mut self, letter: &Letter<'_>) -> u16 {
        let cause = letter.cause(&mut self.pattern);
        let hash = self.by_hash.hasher().hash_one((cause, letter.source.topic, letter.group));
        self.by_hash.get(&hash).copied().unwrap_or_else(|| self.meet(letter, cause, hash))
    }

    fn meet(&mut self, letter: &Letter<'_>, cause: CauseId, hash: u64) -> u16 {
        let known = self.all.len();
        if known < OPEN_KINDS || (known < FREQUENT_KINDS && self.comes_often(hash)) {
            let [topic, group] = [letter.source.topic, letter.group].map(|name| name.map(str::to_owned));
            let (reason, pattern) = (letter.reason.to_string(), self.pattern.clone());
            return self
                .add(hash, Kind { cause: Some(cause), reason, pattern, topic, group, came_late: known >= OPEN_KINDS });
        }
        let hash_of = |reason: &str| self.by_hash.hasher().hash_one(reason);
        let has_room = known < MOST_KINDS || self.by_hash.contains_key(&hash_of(&letter.reason));
        let reason = if has_room { &letter.reason } else { "(other reasons)" };
        let hash = hash_of(reason);
        self.by_hash.get(&hash).copied().unwrap_or_else(|| {
            let (reason, pattern) = (reason.to_owned(), "(too many different details to list)".to_owned());
            self.add(hash, Kind { cause: None, reason, pattern, topic: None, group: None, came_late: false })
        })
    }

    fn comes_often(&mut self, hash: u64) -> bool {
        self.waiting.resize(WAITING_ROOM, (0, 0));
        let seat = &mut self.waiting[hash as usize % WAITING_ROOM];
        *seat = if seat.0 == hash || seat.1 == 0 { (hash, seat.1 + 1) } else { (seat.0, seat.1 - 1) };
        seat.1 >= SIGHTINGS_TO_GET_IN && std::mem::take(seat).0 == hash
    }

    fn add(&mut self, hash: u64, kind: Kind) -> u16 {
        let at = self.all.len() as u16;
        self.all.push(kind);
        self.by_hash.insert(hash, at);
        at
    }
}
