//! A partition's fetched records that no lane has taken yet, and when to stop fetching more.

use std::collections::VecDeque;

use crate::{Offset, Record};

/// What keeping a record costs beside its bytes.
const RECORD_OVERHEAD_BYTES: usize = 96;
/// A slow partition keeps this many ticks' worth of work, enough to cover the next fetch many times over.
const TICKS_OF_WORK: usize = 20;

#[inline]
pub(super) fn weight(record: &Record) -> usize {
    record.size() + RECORD_OVERHEAD_BYTES
}

/// All partitions share one fetch queue, and pausing one throws its prefetched records away. So only a partition that
/// has crowded others out is rationed.
pub(super) struct Backlog {
    records: VecDeque<Record>,
    bytes: usize,
    /// Where fetching goes on.
    position: Offset,
    at_end: bool,
    paused: bool,
    ration: Option<usize>,
    taken_this_tick: usize,
    /// Bytes a tick, smoothed.
    pace: usize,
}

impl Backlog {
    pub fn new(position: Offset) -> Self {
        let records = VecDeque::new();
        Self { records, bytes: 0, position, at_end: false, paused: false, ration: None, taken_this_tick: 0, pace: 0 }
    }

    /// True if the partition must now be paused.
    #[inline]
    pub fn push(&mut self, record: Record) -> bool {
        if self.paused || record.offset < self.position {
            return false;
        }
        self.position = record.offset + 1;
        self.at_end = false;
        self.bytes += weight(&record);
        self.records.push_back(record);
        self.paused = self.ration.is_some_and(|ration| self.bytes > ration);
        self.paused
    }

    pub fn reach_end(&mut self, end: Offset) {
        if !self.paused && end >= self.position {
            self.position = end;
            self.at_end = true;
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Record> {
        let record = self.records.pop_front()?;
        self.bytes -= weight(&record);
        self.taken_this_tick += weight(&record);
        if self.records.is_empty() {
            self.records.shrink_to(64);
        }
        Some(record)
    }

    /// True if the partition must now be resumed, at [`position`](Self::position).
    #[inline]
    pub fn resume_if_low(&mut self) -> bool {
        let low = self.paused && self.ration.is_none_or(|ration| self.bytes <= ration / 2);
        self.paused &= !low;
        low
    }

    /// Gives up all but the partition's share, unless it works fast enough to need more. True if it must now be
    /// paused.
    pub fn shed(&mut self, share: usize) -> bool {
        let ration = share.max(self.pace * TICKS_OF_WORK);
        if self.bytes <= ration {
            return false;
        }
        while self.records.len() > 1
            && let Some(last) = self.records.pop_back_if(|last| self.bytes - weight(last) > ration)
        {
            self.bytes -= weight(&last);
            self.position = last.offset;
            self.at_end = false;
        }
        self.records.shrink_to_fit();
        self.ration = Some(ration);
        !std::mem::replace(&mut self.paused, true)
    }

    /// Lifts the ration of a partition that has outgrown it.
    pub fn tick(&mut self) {
        self.pace = (self.pace + std::mem::take(&mut self.taken_this_tick)) / 2;
        self.ration.take_if(|ration| self.pace * TICKS_OF_WORK > 2 * *ration);
    }

    /// Fetching goes on at `offset`, whatever lies before it.
    pub fn jump_to(&mut self, offset: Offset) {
        self.position = self.position.max(offset);
    }

    pub fn first(&self) -> Option<Offset> {
        self.records.front().map(|record| record.offset)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn position(&self) -> Offset {
        self.position
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn is_caught_up(&self) -> bool {
        self.at_end && self.records.is_empty()
    }
}
