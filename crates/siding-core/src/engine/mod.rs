//! What happens to each record of a running pipeline.
//!
//! A driver tells the [`Engine`] what has happened and asks it what to do next. In each turn it:
//!
//! 1. reports assignments, results and fetched records (`intake`);
//! 2. calls [`Engine::tick`];
//! 3. takes records to try (`dispatch`) and says how each try went (`verdicts`);
//! 4. takes dead letters to write (`letters`) and the next commit (`commits`);
//! 5. carries out each [`Action`] before it fetches again.
//!
//! A record passes from its partition's `backlog` to one of its `lanes`, where `blame` judges its failures, and from there
//! to an ending or to `owed`. The `tracker` and `owed` together make the [`note`].

mod backlog;
mod batches;
mod blame;
mod commits;
mod crash;
mod dispatch;
mod gate;
mod hold;
mod intake;
mod jobs;
mod lanes;
mod letters;
pub mod note;
mod owed;
mod partition;
mod replays;
mod settings;
mod status;
mod suspect;
mod tracker;
mod verdicts;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use slab::Slab;

use self::batches::Batch;
use self::blame::Judge;
use self::commits::Commits;
pub use self::commits::{Commit, CommitResult};
use self::dispatch::Flight;
use self::gate::Gate;
pub use self::gate::Spell;
pub use self::hold::KeyHash;
use self::jobs::Jobs;
pub use self::jobs::Ticket;
use self::lanes::LaneKey;
use self::letters::Letters;
pub use self::letters::{Letter, LetterResult, LetterTicket};
use self::partition::Partition;
pub use self::replays::{LetterId, Replay, ReplayOutcome, Skip};
pub use self::settings::{Capacity, IfUnavailable, Memory, Order, Retry, Settings};
pub use self::status::{PartitionStatus, PipelineStatus, Tally, Trouble};
use self::suspect::Suspect;
pub use self::verdicts::Verdict;
use crate::{Offset, Reason, TopicPartition};

/// How often the engine looks over all partitions.
pub const TICK: Duration = Duration::from_millis(100);

/// One spell of owning one partition. Whatever names an earlier spell is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Assignment {
    slot: u32,
    epoch: u32,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Pause(TopicPartition),
    /// Fetch from this offset, whether the partition was paused or not.
    FetchFrom(TopicPartition, Offset),
    /// Read these owed records again, and answer with [`Engine::refetched`].
    Refetch {
        assignment: Assignment,
        source: TopicPartition,
        offsets: Vec<Offset>,
    },
    /// Log a bad record that is lost under `if_unavailable: drop`.
    Dropped {
        source: TopicPartition,
        offset: Offset,
        reason: Reason,
        problem: String,
    },
    /// Put this in the ledger, and answer with [`Engine::recorded`].
    Record {
        assignment: Assignment,
        letter: LetterId,
        outcome: ReplayOutcome,
    },
    /// Abandon the partition's calls.
    Abort(Assignment),
    /// The engine has forgotten the partition. If it is not `committed`, the next owner repeats some records.
    Released {
        assignment: Assignment,
        source: TopicPartition,
        committed: bool,
        owed: u64,
    },
}

pub struct Engine {
    settings: Settings,
    partitions: Slab<Partition>,
    epoch: u32,
    jobs: Jobs,
    /// Partitions that may have a record for a lane, in turn.
    admitting: VecDeque<usize>,
    /// Lanes that may have a record to start. These and the timers are only hints, checked when taken.
    ready: VecDeque<(usize, LaneKey)>,
    timers: BinaryHeap<Reverse<(Instant, usize, LaneKey)>>,
    /// Failed records with no evidence against them yet, and the number of the last call that cannot be any.
    unproven: VecDeque<(u64, Ticket)>,
    flight: Flight,
    batch: Batch,
    suspect: Option<Suspect>,
    judge: Judge,
    sink_gate: Gate,
    sink_spell: Spell,
    outages_in_a_row: u32,
    backlog_bytes: usize,
    /// The part of the backlog that belongs to paused partitions, as of the last tick.
    paused_bytes: usize,
    lane_bytes: usize,
    letters: Letters,
    commits: Commits,
    next_tick: Instant,
    actions: VecDeque<Action>,
    tallies: Vec<(Arc<str>, Tally)>,
    lost: Vec<(TopicPartition, u64)>,
}

impl Engine {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings: settings.reconciled(),
            partitions: Slab::new(),
            epoch: 0,
            jobs: Jobs::default(),
            admitting: VecDeque::new(),
            ready: VecDeque::new(),
            timers: BinaryHeap::new(),
            unproven: VecDeque::new(),
            flight: Flight::default(),
            batch: Batch::default(),
            suspect: None,
            judge: Judge::new(settings.retry, settings.seed),
            sink_gate: Gate::new(settings.retry.initial_backoff, settings.retry.max_backoff),
            sink_spell: Spell::default(),
            outages_in_a_row: 0,
            backlog_bytes: 0,
            paused_bytes: 0,
            lane_bytes: 0,
            letters: Letters::new(),
            commits: Commits::new(now),
            next_tick: now,
            actions: VecDeque::new(),
            tallies: Vec::new(),
            lost: Vec::new(),
        }
    }

    /// Lets time pass. True when the engine has looked over all partitions, which it does once every [`TICK`].
    pub fn tick(&mut self, now: Instant) -> bool {
        while let Some(&Reverse((due, slot, lane))) = self.timers.peek()
            && due <= now
        {
            self.timers.pop();
            self.ready.push_back((slot, lane));
        }
        self.advance_handovers(now);
        if now < self.next_tick {
            return false;
        }
        self.next_tick = now + TICK;
        self.share_backlog(now);
        self.retry_refused_letters(now);
        for slot in self.slots() {
            self.partitions[slot].tick();
            self.rouse(slot);
        }
        true
    }

    /// When the engine next has something to do, if nothing happens before.
    pub fn next_deadline(&self, now: Instant) -> Instant {
        let timer = self.timers.peek().map(|&Reverse((due, ..))| due);
        let probe = self.sink_gate.next_probe().filter(|&due| due > now);
        [timer, probe, self.commits.due()].into_iter().flatten().fold(self.next_tick, Instant::min)
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    fn slots(&self) -> Vec<usize> {
        self.partitions.iter().map(|(slot, _)| slot).collect()
    }

    #[inline]
    fn slot_of(&self, assignment: Assignment) -> Option<usize> {
        let slot = assignment.slot as usize;
        self.partitions.get(slot).is_some_and(|partition| partition.id == assignment).then_some(slot)
    }

    #[inline]
    fn is_streaming(&self) -> bool {
        matches!(self.settings.capacity, Capacity::Bytes(_))
    }
}
