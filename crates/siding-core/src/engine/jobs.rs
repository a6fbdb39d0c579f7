//! Records in lanes, and the tickets that name them.

use std::ops::{Index, IndexMut};
use std::time::Instant;

use slab::Slab;

use super::LetterId;
use super::blame::Trial;
use super::lanes::LaneKey;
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
    /// The most records that a call with it may hold. Each failure halves that, until the one to blame fails alone.
    pub company: u32,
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
    /// How many records the call holds.
    pub size: u32,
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
            company: u32::MAX,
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
