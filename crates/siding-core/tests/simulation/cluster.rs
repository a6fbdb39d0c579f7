//! The processes and their world, run in virtual time.

use std::time::Duration;

use fastrand::Rng;
use siding_core::engine::{PipelineStatus, TICK};

use crate::plan::{Id, Plan};
use crate::process::Process;
use crate::world::World;

pub const MINUTE: Duration = Duration::from_secs(60);
/// A turn while anything is in flight.
const STEP: Duration = Duration::from_millis(10);

pub struct Cluster {
    pub world: World,
    pub processes: Vec<Process>,
    /// How often a record has killed a process.
    pub deaths: usize,
}

impl Cluster {
    pub fn new(plan: Plan, rng: Rng) -> Self {
        let world = World::new(plan, rng);
        let processes = (0..world.plan.processes).map(|number| Process::new(number, &world)).collect();
        Self { world, processes, deaths: 0 }
    }

    /// Every record is in its partition from the start.
    pub fn loaded(plan: Plan) -> Self {
        let mut cluster = Self::new(plan, Rng::with_seed(0));
        cluster.produce(usize::MAX, 0);
        cluster
    }

    pub fn produce(&mut self, records: usize, kept_back: usize) {
        (0..self.world.logs.len()).for_each(|partition| self.world.produce(partition, records, kept_back));
    }

    pub fn restart(&mut self, number: usize, murdered: bool) {
        self.processes[number].evict(&mut self.world, murdered);
        self.processes[number] = Process::new(number, &self.world);
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.world.now + duration;
        while self.world.now < end {
            for number in 0..self.processes.len() {
                if self.processes[number].turn(&mut self.world).is_err() {
                    self.deaths += 1;
                    self.restart(number, true);
                }
            }
            let now = self.world.now;
            let next = |process: &Process| if process.is_busy() { now } else { process.engine.next_deadline(now) };
            self.world.now = self.processes.iter().map(next).fold(now + TICK, Ord::min).max(now + STEP);
        }
    }

    /// Runs until `unfinished`, which may also act, finds nothing.
    pub fn run_until(&mut self, goal: &str, limit: Duration, mut unfinished: impl FnMut(&mut Self) -> Option<Id>) {
        let deadline = self.world.now + limit;
        while let Some(id) = unfinished(self) {
            let (planned, note) = (self.world.plan.at(id), &self.world.logs[id.0].note);
            assert!(
                self.world.now < deadline,
                "wedged before {goal}, at {id:?}, {planned:?}\n{note:?}\n{:?}",
                self.statuses()
            );
            self.run_for(Duration::from_millis(250));
        }
    }

    pub fn finish(&mut self, limit: Duration) {
        self.run_until("every record has an ending", limit, |cluster| cluster.without_ending());
    }

    pub fn without_ending(&self) -> Option<Id> {
        self.world.produced().find(|&id| !self.world.model[id].has_ending())
    }

    pub fn statuses(&self) -> Vec<PipelineStatus> {
        self.processes.iter().map(|process| process.engine.status(self.world.now)).collect()
    }
}
