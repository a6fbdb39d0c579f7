//! All that the engine knows of one partition while it owns it.

use std::time::Instant;

use super::backlog::Backlog;
use super::crash::CrashWatch;
use super::hold::Holds;
use super::lanes::Lanes;
use super::note::{self, Note, Open};
use super::owed::{Entry, Owed, State};
use super::tracker::Tracker;
use super::{Assignment, Skip};
use crate::{Offset, TopicPartition};

/// Room that admission leaves in the note, for the reasons of records that are still in lanes.
const NOTE_RESERVE_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Working,
    /// Nothing starts; what has started gets until the deadline.
    Draining {
        deadline: Instant,
    },
    /// The last commit gets until the deadline.
    Closing {
        deadline: Instant,
    },
}

/// Changes to the note are numbered, so that work can wait for one to be stored.
#[derive(Default)]
pub(super) struct Versions {
    pub latest: u64,
    pub sent: u64,
    pub stored: u64,
    pub needed: u64,
}

pub(super) struct Partition {
    pub id: Assignment,
    pub source: TopicPartition,
    pub topic_id: Option<String>,
    /// Its topic's place among the engine's tallies.
    pub tally: usize,
    pub phase: Phase,
    pub backlog: Backlog,
    pub tracker: Tracker,
    pub lanes: Lanes,
    pub lane_bytes: usize,
    pub running: usize,
    pub owed: Owed,
    pub crash: CrashWatch,
    pub holds: Holds,
    pub holds_known: bool,
    pub skip: Option<Skip>,
    /// Outcomes of replays that the ledger does not have yet.
    pub unrecorded: usize,
    pub versions: Versions,
    pub commit_problem: Option<String>,
    /// The batch that could not be read, and why. It stays until fetching gets past it.
    pub unreadable: Option<(Offset, String)>,
    /// Fetching has stopped at that batch, since the client's position after one cannot be trusted.
    pub halted: bool,
    pub last_progress: Instant,
    /// Whether it is in the engine's queues of partitions with records, and with letters.
    pub admitting: bool,
    pub writing: bool,
    /// A lane was passed over while the whole partition waited.
    pub missed_turn: bool,
    /// No less than the note's entries take.
    note_bytes: usize,
    /// Once the note is found full: how many more endings make it worth measuring again.
    note_full: Option<usize>,
}

impl Partition {
    pub fn new(
        id: Assignment,
        source: TopicPartition,
        topic_id: Option<String>,
        tally: usize,
        note: &Note,
        now: Instant,
    ) -> Self {
        let mut owed = Owed::default();
        for (offset, debt) in note.owed() {
            owed.insert(offset, Entry { debt, attempts: 1, state: State::Unsent, overdue: true, body: None });
        }
        let pending = note.open.iter().filter(|open| open.debt.is_none()).map(|open| open.offset);
        Self {
            id,
            source,
            topic_id,
            tally,
            phase: Phase::Working,
            backlog: Backlog::new(note.resume_offset()),
            tracker: Tracker::new(note.frontier, pending.collect()),
            lanes: Lanes::default(),
            lane_bytes: 0,
            running: 0,
            owed,
            crash: CrashWatch::start(note, now),
            holds: Holds::default(),
            holds_known: false,
            skip: None,
            unrecorded: 0,
            versions: Versions::default(),
            commit_problem: None,
            unreadable: None,
            halted: false,
            last_progress: now,
            admitting: false,
            writing: false,
            missed_turn: false,
            note_bytes: note::entries_bytes(note.open.iter().copied()),
            note_full: None,
        }
    }

    pub fn note(&self) -> Note {
        let mut note = Note { frontier: self.tracker.frontier(), open: self.open().collect(), ..Note::default() };
        self.crash.write(&mut note);
        note
    }

    /// Pending and owed records, in offset order.
    fn open(&self) -> impl Iterator<Item = Open> + '_ {
        let mut pending = self.tracker.pending().map(|offset| Open { offset, debt: None }).peekable();
        let mut owed = self.owed.open().peekable();
        std::iter::from_fn(move || {
            let next_pending = pending.peek().map_or(Offset::MAX, |open| open.offset);
            owed.next_if(|open| open.offset < next_pending).or_else(|| pending.next())
        })
    }

    /// Whether the record at `offset` can enter a lane without the note outgrowing its limit.
    ///
    /// A sink that keeps order finishes all it has before a handover, so its pending records need no room.
    #[inline]
    pub fn make_room_in_note(&mut self, offset: Offset, streaming: bool) -> bool {
        const LIMIT: usize = note::ENTRY_BYTES - NOTE_RESERVE_BYTES - 2 * note::MAX_ENTRY_BYTES;
        if offset < self.tracker.frontier() {
            return true;
        }
        if self.note_bytes > LIMIT && self.note_full.is_none_or(|endings| endings == 0) {
            self.note_bytes =
                if streaming { note::entries_bytes(self.owed.open()) } else { note::entries_bytes(self.open()) };
            let entries = self.tracker.pending_count() + self.owed.len();
            self.note_full = (self.note_bytes > LIMIT).then_some(entries / 16 + 1);
        }
        let fits = self.note_bytes <= LIMIT;
        if fits && !streaming {
            self.note_bytes += note::entry_bytes(offset.abs_diff(self.tracker.frontier()));
        }
        fits
    }

    /// No record lies between those admitted and `position`.
    pub fn pass(&mut self, position: Offset) {
        self.note_bytes += note::entry_bytes(position.abs_diff(self.tracker.frontier()));
        self.tracker.pass(position);
        self.versions.latest += 1;
    }

    pub fn is_note_full(&self) -> bool {
        self.note_full.is_some()
    }

    pub fn owe(&mut self, offset: Offset, entry: Entry) {
        self.note_bytes += note::MAX_ENTRY_BYTES;
        self.owed.insert(offset, entry);
    }

    /// A record has left the note, or has changed in it.
    #[inline]
    pub fn progress(&mut self, now: Instant) {
        self.versions.latest += 1;
        self.last_progress = now;
        if let Some(endings) = &mut self.note_full {
            *endings = endings.saturating_sub(1);
        }
    }

    /// Lets a full note be measured again after any ending at all, which is too costly to do for each.
    pub fn tick(&mut self) {
        if self.note_full.is_some() && self.versions.latest != self.versions.stored {
            self.note_full = Some(0);
        }
    }

    #[inline]
    pub fn awaits_commit(&self) -> bool {
        self.versions.stored < self.versions.needed
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.lanes.is_empty() || self.backlog.first().is_some() || self.bad_batch().is_some()
    }

    #[inline]
    pub fn bad_batch(&self) -> Option<&(Offset, String)> {
        self.unreadable.as_ref().filter(|(offset, _)| *offset == self.backlog.position())
    }
}
