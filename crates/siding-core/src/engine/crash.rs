//! Finding a record that kills the process, from what each owner left in the note.

use std::time::{Duration, Instant};

use super::note::Note;
use crate::Offset;

/// From this start on, work runs at most `STRIDE` records ahead of the note, so that a hunt has few to try.
const WARY_FROM_START: u32 = 2;
const STRIDE: usize = 64;
/// From this start on, records run one at a time, each named in the note first.
const HUNT_FROM_START: u32 = 3;
/// A wary start is forgotten only after this long, or a killer a little way ahead would always be met at full speed.
const WARY_FOR: Duration = Duration::from_secs(5);

pub(super) struct CrashWatch {
    starts: u32,
    pub running: Option<Offset>,
    died_on: Option<Offset>,
    /// Two owners died on this record.
    condemned: Option<Offset>,
    /// Tries that are still to run alone.
    to_hunt: usize,
    /// Records that may still enter a lane before the next commit.
    stride_left: usize,
    /// The first pending offset at this start. Progress is getting past it.
    began_at: Offset,
    wary_since: Instant,
}

impl CrashWatch {
    pub fn start(note: &Note, now: Instant) -> Self {
        let starts = note.starts.saturating_add(1);
        let condemned = note.running.filter(|_| note.running == note.died_on);
        let pending = note.open.iter().filter(|open| open.debt.is_none()).count();
        Self {
            starts,
            running: None,
            died_on: note.running.or(note.died_on),
            condemned,
            to_hunt: if starts >= HUNT_FROM_START { pending + 2 * STRIDE } else { 0 },
            stride_left: STRIDE,
            began_at: note.resume_offset(),
            wary_since: now,
        }
    }

    pub fn write(&self, note: &mut Note) {
        (note.starts, note.running, note.died_on) = (self.starts, self.running.or(self.condemned), self.died_on);
    }

    pub fn is_hunting(&self) -> bool {
        self.to_hunt > 0
    }

    #[inline]
    pub fn must_run_alone(&self, offset: Offset) -> bool {
        self.to_hunt > 0 || self.died_on == Some(offset)
    }

    /// True once, for the record that two owners died on.
    #[inline]
    pub fn take_condemned(&mut self, offset: Offset) -> bool {
        let guilty = self.condemned == Some(offset);
        if guilty {
            (self.condemned, self.died_on) = (None, None);
        }
        guilty
    }

    /// Counts a record that enters a lane. True if a commit must come before the next.
    #[inline]
    pub fn stride(&mut self) -> bool {
        if self.starts < WARY_FROM_START {
            return false;
        }
        self.stride_left = self.stride_left.checked_sub(1).unwrap_or(STRIDE);
        self.stride_left == 0
    }

    /// The record that ran alone has returned, so it is no killer.
    pub fn survived(&mut self, now: Instant) {
        let offset = self.running.take();
        self.died_on.take_if(|&mut died_on| Some(died_on) == offset);
        self.to_hunt = self.to_hunt.saturating_sub(1);
        self.wary_since = now;
    }

    /// Zeroes the count of starts after progress. True if that changes the note.
    pub fn settle(&mut self, first_pending: Offset, idle: bool, now: Instant) -> bool {
        let progressed = idle || (first_pending > self.began_at && self.to_hunt == 0);
        let trusted = self.starts < WARY_FROM_START || now >= self.wary_since + WARY_FOR;
        let settles = self.starts > 0 && progressed && trusted;
        if settles {
            (self.starts, self.to_hunt) = (0, 0);
        }
        settles
    }

    pub fn call_off_hunt(&mut self) {
        self.to_hunt = 0;
    }

    pub fn hand_over(&mut self) {
        (self.starts, self.running) = (0, None);
    }
}
