//! What an owner does about its partition's letters and the ledger: replays, held keys and skips.

use std::collections::{BTreeMap, HashSet};

use siding_core::engine::{Assignment, Engine, KeyHash, LetterId, Replay, ReplayOutcome, Skip};

use crate::plan::{Id, REPLAYED};
use crate::world::{LetterTopic, World};

pub struct Inbox {
    assignment: Assignment,
    partition: usize,
    /// The partition's count of changes to its letters when they were last read.
    read: Option<u64>,
    /// Letters that the engine was given, with their outcomes until the ledger has those.
    running: BTreeMap<usize, Option<ReplayOutcome>>,
    /// A letter had to wait, so reading again is worth it even with no change.
    waiting: bool,
    /// The last change of each key that the engine was told is resolved.
    freed: BTreeMap<KeyHash, u64>,
    skip_through: Option<usize>,
}

impl Inbox {
    pub fn new(assignment: Assignment, partition: usize) -> Self {
        let (running, freed) = Default::default();
        Self { assignment, partition, read: None, running, waiting: false, freed, skip_through: None }
    }

    pub fn has_outcomes(&self) -> bool {
        self.running.values().any(Option::is_some)
    }

    pub fn heard(&mut self, letter: LetterId, outcome: ReplayOutcome, world: &World) {
        let id = (self.partition, letter.offset as usize);
        match outcome {
            ReplayOutcome::Delivered => assert!(world.model[id].delivered, "{id:?} is said to be delivered"),
            ReplayOutcome::Filtered => assert!(world.model[id].filtered, "{id:?} is said to be filtered"),
            ReplayOutcome::Failed { reason, .. } => world.model.blamed(id, reason),
            ReplayOutcome::StillHeld => assert!(world.plan.settings.hold_key),
        }
        assert_eq!(self.running.insert(id.1, Some(outcome)), Some(None), "a replay of {id:?} has one outcome");
    }

    pub fn poll(&mut self, engine: &mut Engine, world: &mut World) {
        self.take_skip(engine, world);
        if world.weather.letters == LetterTopic::Missing {
            return;
        }
        if world.chance(0.3) {
            self.record_outcomes(engine, world);
        }
        let changes = world.logs[self.partition].changes;
        if self.read != Some(changes) || self.waiting {
            if self.read.replace(changes).is_none() {
                self.rebuild_holds(engine, world);
            }
            self.start_replays(engine, world);
            self.free_keys(engine, world);
        }
    }

    fn take_skip(&mut self, engine: &mut Engine, world: &World) {
        let log = &world.logs[self.partition];
        let Some(through) = log.skip_through.filter(|_| log.skip_through != self.skip_through) else { return };
        self.skip_through = Some(through);
        let offset = |index| world.offset((self.partition, index));
        let is_past_damage = !log.damaged.is_empty() && log.damaged.end - 1 == through;
        let unreadable_from =
            is_past_damage.then(|| log.damaged.start.checked_sub(1).map_or(0, |last| offset(last) + 1));
        let (detail, bystander_detail) = ("skipped".into(), "in the way".into());
        engine.skip(self.assignment, Skip { through: offset(through), unreadable_from, detail, bystander_detail });
    }

    fn record_outcomes(&mut self, engine: &mut Engine, world: &mut World) {
        for (index, outcome) in self.running.extract_if(.., |_, outcome| outcome.is_some()) {
            let letter = world.change_letter((self.partition, index));
            (letter.requested, letter.starts) = (false, 0);
            match outcome {
                Some(ReplayOutcome::Delivered | ReplayOutcome::Filtered) => letter.resolved = true,
                Some(ReplayOutcome::Failed { .. }) => letter.held = false,
                _ => {}
            }
            engine.recorded(self.assignment, 1);
        }
    }

    fn rebuild_holds(&self, engine: &mut Engine, world: &World) {
        for id in world.unresolved().into_iter().filter(|id| id.0 == self.partition) {
            if let Some(key) = held_key(id, world) {
                engine.hold(self.assignment, key, world.offset(id));
            }
        }
        engine.holds_known(self.assignment);
    }

    /// In source order. A held key's letters run as far as each was asked for or was only held, and none has failed.
    fn start_replays(&mut self, engine: &mut Engine, world: &mut World) {
        self.waiting = false;
        let mut blocked = HashSet::new();
        for id in world.unresolved().into_iter().filter(|id| id.0 == self.partition) {
            let (key, planned) = (held_key(id, world), world.plan.at(id));
            let letter = world.logs[id.0].letters.get_mut(&id.1).expect("it was listed");
            let goes_on = match self.running.get(&id.1) {
                Some(outcome) => !matches!(outcome, Some(ReplayOutcome::Failed { .. } | ReplayOutcome::StillHeld)),
                None if key.is_some_and(|key| blocked.contains(&key)) || !(letter.requested || letter.held) => false,
                None if !engine.may_replay(self.assignment, planned.offset) => {
                    self.waiting = true;
                    false
                }
                None => {
                    letter.starts += 1;
                    let (record, suspect) = (planned.record(REPLAYED), letter.starts > 2);
                    let letter = LetterId { partition: 0, offset: id.1 as i64 };
                    engine.replay(self.assignment, Replay { letter, record, suspect }, world.now);
                    self.running.insert(id.1, None);
                    true
                }
            };
            blocked.extend(key.filter(|_| !goes_on));
        }
    }

    fn free_keys(&mut self, engine: &mut Engine, world: &World) {
        let mut chains = BTreeMap::new();
        for (&index, letter) in &world.logs[self.partition].letters {
            let Some(key) = held_key((self.partition, index), world) else { continue };
            let (done, last, changed) = chains.entry(key).or_insert((true, 0, 0));
            *done &= letter.resolved && !self.running.contains_key(&index);
            (*last, *changed) = (index, letter.changed.max(*changed));
        }
        for (key, (done, last, changed)) in chains {
            if done && self.freed.insert(key, changed) != Some(changed) {
                engine.free(self.assignment, key, world.offset((self.partition, last)), world.now);
            }
        }
    }
}

fn held_key(id: Id, world: &World) -> Option<KeyHash> {
    world.plan.settings.hold_key.then(|| KeyHash::of(&world.plan.at(id).record(None)))?
}
