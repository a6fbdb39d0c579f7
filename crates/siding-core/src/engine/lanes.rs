//! Queues of records that must reach the sink in order.

use std::collections::{HashMap, VecDeque};

use foldhash::fast::FixedState;

use super::Ticket;
use super::jobs::Jobs;

/// Two keys with one hash share a lane, which costs only concurrency.
pub(super) type LaneKey = u64;

/// The lane of a partition that has only one. It is found without hashing.
pub(super) const SOLE_LANE: LaneKey = 0;

/// One partition's lanes. Only those that hold a record exist.
#[derive(Default)]
pub(super) struct Lanes {
    sole: Option<Lane>,
    keyed: HashMap<LaneKey, Lane, FixedState>,
}

impl Lanes {
    #[inline]
    pub fn sole(&self) -> Option<&Lane> {
        self.sole.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, key: LaneKey) -> Option<&mut Lane> {
        if key == SOLE_LANE { self.sole.as_mut() } else { self.keyed.get_mut(&key) }
    }

    #[inline]
    pub fn open(&mut self, key: LaneKey) -> &mut Lane {
        if key == SOLE_LANE { self.sole.get_or_insert_default() } else { self.keyed.entry(key).or_default() }
    }

    #[inline]
    pub fn close(&mut self, key: LaneKey) {
        if key == SOLE_LANE {
            self.sole = None;
        } else {
            self.keyed.remove(&key);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sole.is_none() && self.keyed.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (LaneKey, &Lane)> {
        self.sole.iter().map(|lane| (SOLE_LANE, lane)).chain(self.keyed.iter().map(|(&key, lane)| (key, lane)))
    }
}

#[derive(Default)]
pub(super) struct Lane {
    /// In offset order.
    pub parked: VecDeque<Ticket>,
    pub running: u32,
    /// The latest call that it joined.
    pub call: u64,
    /// One of several running records has failed, so none starts until the rest are back.
    pub faltered: bool,
}

impl Lane {
    pub fn park(&mut self, ticket: Ticket, jobs: &Jobs) {
        let offset = jobs[ticket].offset;
        match self.parked.back() {
            Some(&last) if jobs[last].offset > offset => {
                self.parked.insert(self.parked.partition_point(|&other| jobs[other].offset <= offset), ticket);
            }
            _ => self.parked.push_back(ticket),
        }
    }

    /// Whether a record may start beside those that are running: in a sink that keeps order, or in their own call.
    #[inline]
    pub fn has_room(&self, streaming: bool, joining: Option<u64>) -> bool {
        self.running == 0 || (!self.faltered && (streaming || joining == Some(self.call)))
    }

    /// Whether a new record may start at once.
    #[inline]
    pub fn is_clear(&self, streaming: bool, joining: Option<u64>) -> bool {
        self.parked.is_empty() && self.has_room(streaming, joining)
    }
}
