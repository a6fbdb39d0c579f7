//! One group's progress on one partition, and for how long a deliverable record has waited there.

use super::snapshot::{Commit, Extent};
use crate::Offset;
use crate::health::suspect::Found;

/// The ends of the partition when they were first seen, which tells when each record arrived.
#[derive(Clone, Copy, Debug)]
struct Arrival {
    stable: Offset,
    end: Offset,
    at_ms: i64,
}

#[derive(Clone, Debug)]
pub(super) struct Owed {
    pub first: Offset,
    pub count: u64,
    pub since_ms: i64,
    pub found: Option<Found>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Partition {
    pub committed: Option<Offset>,
    /// The first record that is still to be delivered, which a note can put beyond the commit.
    resume: Option<Offset>,
    /// How many offsets have an ending or are owed. Fetching more records and counting starts leave it alone.
    settled: Offset,
    pub extent: Option<Extent>,
    /// Whether the latest sample showed this partition.
    pub seen: bool,
    /// Whether records have arrived while it was watched.
    pub grew: bool,
    /// No deliverable record lies between the commit and this offset.
    clear_to: Offset,
    /// Since the last progress, oldest first. The first is when the wait began.
    arrivals: Vec<Arrival>,
    pub found: Option<Box<Found>>,
    pub owed: Option<Box<Owed>>,
}

/// What a sample showed that the one before did not.
pub(super) struct Change {
    pub moved: bool,
    pub lost: u64,
}

impl Partition {
    pub fn observe(&mut self, commit: Option<&Commit>, extent: Extent, now_ms: i64) -> Change {
        let committed = commit.map(|commit| commit.offset);
        let note = commit.and_then(|commit| commit.note.as_deref());
        let frontier = note.map(|note| note.frontier).or(committed);
        let open = note.map_or(&[][..], |note| &note.open);
        let settled = frontier.unwrap_or(0) - open.iter().filter(|open| open.debt.is_none()).count() as Offset;

        let before = self.extent.replace(extent);
        let moved = before.is_some() && (committed, settled) != (self.committed, self.settled);
        if moved {
            self.restart_wait();
            self.clear_to = 0;
        }
        (self.committed, self.settled, self.seen) = (committed, settled, true);
        self.resume = note.map(|note| note.resume_offset()).or(committed);
        self.grew |= before.is_some_and(|before| extent.end > before.end);

        let owed = || open.iter().filter(|open| open.debt.is_some());
        self.owed = owed().next().map(|first| {
            let same = self.owed.take().filter(|owed| owed.first == first.offset);
            let new = || Box::new(Owed { first: first.offset, count: 0, since_ms: now_ms, found: None });
            let mut debt = same.unwrap_or_else(new);
            debt.count = owed().count() as u64;
            debt
        });
        self.note_arrivals(extent.end, now_ms);

        let lost = before.zip(frontier).map_or(0, |(before, frontier)| {
            let listed = open.iter().filter(|open| (before.start..extent.start).contains(&open.offset)).count();
            listed as u64 + (extent.start - before.start.max(frontier).max(self.clear_to)).max(0) as u64
        });
        Change { moved, lost }
    }

    fn note_arrivals(&mut self, end: Offset, at_ms: i64) {
        let stable = self.readable_end();
        let news = |last: &Arrival| last.stable != stable || (last.end == stable && end > stable);
        if end <= self.next() {
            self.restart_wait();
        } else if !self.has_record() && self.arrivals.last().is_none_or(news) {
            self.arrivals.push(Arrival { stable, end, at_ms });
        }
    }

    /// Time in which nothing could be seen does not count: the consumer was probably cut off as well.
    pub fn miss_sample(&mut self, gap_ms: i64) {
        self.seen = false;
        self.arrivals.iter_mut().for_each(|arrival| arrival.at_ms += gap_ms);
        self.owed.iter_mut().for_each(|owed| owed.since_ms += gap_ms);
    }

    pub fn restart_wait(&mut self) {
        self.arrivals.clear();
        self.found = None;
    }

    /// The lowest offset at which a deliverable record may wait.
    pub fn next(&self) -> Offset {
        self.resume.unwrap_or(0).max(self.extent.unwrap_or_default().start).max(self.clear_to)
    }

    /// A commit beyond an open transaction shows that the consumer does not wait for transactions.
    pub fn reads_uncommitted(&self) -> bool {
        self.extent.is_some_and(|extent| self.resume.is_some_and(|resume| resume > extent.stable))
    }

    pub fn readable_end(&self) -> Offset {
        let extent = self.extent.unwrap_or_default();
        if self.reads_uncommitted() { extent.end } else { extent.stable }
    }

    pub fn waiting_since(&self) -> Option<i64> {
        self.arrivals.first().map(|arrival| arrival.at_ms)
    }

    pub fn has_record(&self) -> bool {
        matches!(self.found.as_deref(), Some(Found::Records { .. }))
    }

    /// Whether all that waits lies behind a transaction that is still open.
    pub fn behind_transaction(&self) -> bool {
        !self.arrivals.is_empty() && self.readable_end() <= self.next()
    }

    /// Offsets that Kafka deleted before the group reached them.
    pub fn deleted_unread(&self) -> u64 {
        let start = self.extent.unwrap_or_default().start;
        self.resume.map_or(0, |resume| (start - resume.max(self.clear_to)).max(0) as u64)
    }

    /// Takes what a search from [`next`](Self::next) found. The wait began when that record arrived.
    pub fn learn(&mut self, found: &Found) {
        match *found {
            Found::Nothing { up_to } => {
                self.clear_to = up_to;
                self.arrivals.retain(|arrival| arrival.end > up_to);
                self.found = None;
                return;
            }
            Found::Records { first, .. } => self.arrivals.retain(|arrival| arrival.stable > first),
            // Only the start of the wait matters until it can be read, and the list must not grow for ever.
            Found::Unreadable(_) => self.arrivals.truncate(2),
        }
        // A record that arrived after the latest sample has not begun to wait.
        self.found = (!self.arrivals.is_empty()).then(|| Box::new(found.clone()));
    }
}
