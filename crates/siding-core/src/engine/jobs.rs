//! Records in lanes, and the tickets that name them.

use std::collections::{HashMap, VecDeque};
use std::ops::{Index, IndexMut};
use std::time::Instant;

use foldhash::fast::FixedState;
use slab::Slab;

use super::LetterId;
use super::blame::Trial;
use crate::{Offset, Record};

/// Names a record from when it enters a lane until it leaves. A result for a ticket that has left is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

pub(super) struct Job {
    serial: u32,
    /// Its partition's slot.
    pub slot: usize,
    pub lane: LaneKey,
    pub offset: Offset,
    /// `None` once a sink has taken charge of it.
    pub record: Option<Record>,
    pub weight: usize,
    /// `None` for a record from the source.
    pub replay: Option<Replayed>,
    /// Its failures so far.
    pub trial: Option<Box<Trial>>,
    pub not_before: Option<Instant>,
    pub run: Option<Run>,
}

#[derive(Clone, Copy)]
pub(super) struct Replayed {
    pub letter: LetterId,
    pub suspect: bool,
}

/// A try in progress.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// Calls are numbered as they begin.
    pub call: u64,
    /// Whether it holds its call's place in the sink's capacity.
    pub leads: bool,
    /// Whether nothing else can have been written with it.
    pub alone: bool,
}

#[derive(Default)]
pub(super) struct Jobs {
    slab: Slab<Job>,
    serial: u32,
}

impl Jobs {
    #[inline]
    pub fn insert(&mut self, slot: usize, lane: LaneKey, record: Record, replay: Option<Replayed>) -> Ticket {
        self.serial = self.serial.wrapping_add(1);
        let index = self.slab.insert(Job {
            serial: self.serial,
            slot,
            lane,
            offset: record.offset,
            weight: super::backlog::weight(&record),
            record: Some(record),
            replay,
            trial: None,
            not_before: None,
            run: None,
        });
        ticket(self.serial, index)
    }

    #[inline]
    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Job> {
        self.slab.get_mut(index(ticket)).filter(|job| job.serial == (ticket.0 >> 32) as u32)
    }

    #[inline]
    pub fn remove(&mut self, ticket: Ticket) -> Job {
        self.slab.remove(index(ticket))
    }

    pub fn of_partition(&self, slot: usize) -> Vec<Ticket> {
        self.slab.iter().filter(|(_, job)| job.slot == slot).map(|(index, job)| ticket(job.serial, index)).collect()
    }
}

fn ticket(serial: u32, index: usize) -> Ticket {
    Ticket(u64::from(serial) << 32 | index as u64)
}

fn index(ticket: Ticket) -> usize {
    ticket.0 as u32 as usize
}

impl Index<Ticket> for Jobs {
    type Output = Job;

    #[inline]
    fn index(&self, ticket: Ticket) -> &Job {
        &self.slab[index(ticket)]
    }
}

impl IndexMut<Ticket> for Jobs {
    #[inline]
    fn index_mut(&mut self, ticket: Ticket) -> &mut Job {
        &mut self.slab[index(ticket)]
    }
}

/// Two keys with one hash share a lane, which costs only concurrency.
pub(super) type LaneKey = u64;
/// Only lanes that hold a record exist.
pub(super) type Lanes = HashMap<LaneKey, Lane, FixedState>;

/// Records of one partition that must reach the sink in order.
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
}
