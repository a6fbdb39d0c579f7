//! Everything outside the processes: Kafka, the sink's health, and the clock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use fastrand::Rng;
use siding_core::engine::note::Note;
use siding_core::{Fault, Offset, Reason};

use crate::model::Model;
use crate::plan::{Fate, Id, Plan};

/// What is broken at present.
#[derive(Clone, Debug, Default)]
pub struct Weather {
    /// How the sink fails every call.
    pub sink: Option<Fault>,
    /// The same for one partition's records.
    pub shard: Option<(usize, Fault)>,
    /// The share of calls that fail unclearly at random.
    pub flakiness: f64,
    pub registry_down: bool,
    pub commits_fail: bool,
    pub letters: LetterTopic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LetterTopic {
    #[default]
    Fine,
    Missing,
    /// Most writes time out, and some of those are stored all the same.
    Shaky,
    TooSmall,
}

/// A record's letter, with what the ledger says of it.
#[derive(Default)]
pub struct Filed {
    pub held: bool,
    pub requested: bool,
    pub resolved: bool,
    /// Owners that have begun to replay it with no outcome.
    pub starts: u32,
    /// The partition's count of changes when it last changed.
    pub changed: u64,
}

#[derive(Default)]
pub struct Log {
    /// The records that Kafka holds.
    pub stored: Range<usize>,
    /// A batch that cannot be read.
    pub damaged: Range<usize>,
    pub note: Note,
    /// The process that the group says owns it, and the one that is to.
    pub owner: Option<usize>,
    pub heir: Option<usize>,
    /// Its last owner was killed by a record.
    pub murdered: bool,
    pub letters: BTreeMap<usize, Filed>,
    pub changes: u64,
    pub skip_through: Option<usize>,
}

pub struct World {
    pub plan: Rc<Plan>,
    pub model: Model,
    pub logs: Vec<Log>,
    pub weather: Weather,
    /// No record is bad any more.
    pub fixed: bool,
    pub calls: usize,
    pub now: Instant,
    pub rng: Rng,
}

impl World {
    pub fn new(plan: Plan, rng: Rng) -> Self {
        let plan = Rc::new(plan);
        let logs = plan.partitions.iter().map(|_| Log { heir: Some(0), ..Log::default() }).collect();
        let (model, weather) = (Model::new(plan.clone()), Weather::default());
        Self { plan, model, logs, weather, fixed: false, calls: 0, now: Instant::now(), rng }
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.rng.f64() < share
    }

    pub fn fate(&self, id: Id) -> Fate {
        match self.plan.at(id).fate {
            fate if !self.fixed || fate == Fate::Filtered => fate,
            _ => Fate::Good,
        }
    }

    /// The offset of a record, or past the last one the end of the log, behind a transaction marker.
    pub fn offset(&self, (partition, index): Id) -> Offset {
        let records = &self.plan.partitions[partition];
        records.get(index).map_or_else(|| records[index - 1].offset + 2, |planned| planned.offset)
    }

    /// Adds up to `records` to a partition, but keeps back its last few.
    pub fn produce(&mut self, partition: usize, records: usize, kept_back: usize) {
        let end = &mut self.logs[partition].stored.end;
        *end = end.saturating_add(records).min(self.plan.partitions[partition].len() - kept_back);
    }

    /// The records that have been produced.
    pub fn produced(&self) -> impl Iterator<Item = Id> {
        self.plan.ids().filter(|&(partition, index)| index < self.logs[partition].stored.end)
    }

    pub fn delete_below(&mut self, (partition, first): Id) {
        self.logs[partition].stored.start = first;
        (0..first).for_each(|index| self.model[(partition, index)].deleted = true);
    }

    pub fn request_skip(&mut self, (partition, through): Id) {
        let log = &mut self.logs[partition];
        let through = if log.damaged.contains(&through) { log.damaged.end - 1 } else { through };
        log.skip_through = log.skip_through.max(Some(through));
        for index in 0..=through {
            let facts = &mut self.model[(partition, index)];
            facts.skipped = true;
            facts.deleted |= log.damaged.contains(&index);
        }
    }

    pub fn store_letter(&mut self, id: Id, reason: Reason) {
        self.model[id].lettered = Some((reason, self.now));
        let letter = self.change_letter(id);
        (letter.held, letter.resolved) = (reason == Reason::HeldBehind, false);
    }

    pub fn change_letter(&mut self, (partition, index): Id) -> &mut Filed {
        let log = &mut self.logs[partition];
        log.changes += 1;
        let letter = log.letters.entry(index).or_default();
        letter.changed = log.changes;
        letter
    }

    pub fn unresolved(&self) -> Vec<Id> {
        let of_log = |(partition, log): (usize, &Log)| {
            let unresolved = log.letters.iter().filter(|(_, letter)| !letter.resolved);
            unresolved.map(|(&index, _)| (partition, index)).collect::<Vec<_>>()
        };
        self.logs.iter().enumerate().flat_map(of_log).collect()
    }

    /// The group takes the partition from an owner that has made no last commit.
    pub fn evict(&mut self, partition: usize, murdered: bool) {
        (self.logs[partition].owner, self.logs[partition].murdered) = (None, murdered);
        self.model.interrupted[partition] = true;
    }
}
