//! A driver's view of one partition, and what must hold for as long as one process owns it.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use siding_core::engine::{Assignment, Engine};
use siding_core::{Offset, TopicPartition};

use crate::inbox::Inbox;
use crate::sink::Item;
use crate::world::World;

pub struct Owned {
    pub assignment: Assignment,
    pub partition: usize,
    /// The next offset to fetch, unless the partition is paused.
    pub position: Option<Offset>,
    /// The group has moved on, and the process has not heard.
    pub evicted: bool,
    pub drain_until: Option<Instant>,
    pub inbox: Inbox,
    /// Records that the engine knows to have ended, or to be owed.
    pub ended: HashSet<usize>,
    latest_in_lane: HashMap<u8, usize>,
}

pub fn find(owned: &mut [Owned], assignment: Assignment) -> &mut Owned {
    owned.iter_mut().find(|owned| owned.assignment == assignment).expect("the partition is still owned")
}

impl Owned {
    pub fn take(partition: usize, engine: &mut Engine, world: &mut World) -> Self {
        let log = &world.logs[partition];
        if let Some(named) = log.note.running.filter(|_| !log.murdered) {
            world.model[world.plan.find(partition, named)].innocent_deaths += 1;
        }
        let is_pending = |offset| log.note.open.iter().any(|open| open.offset == offset && open.debt.is_none());
        let ended = world.plan.partitions[partition].iter().enumerate().filter(|&(index, planned)| {
            world.model[(partition, index)].handed_over
                || (planned.offset < log.note.frontier && !is_pending(planned.offset))
        });
        let assignment = engine.assigned(TopicPartition::new("source", partition as i32), None, &log.note, world.now);
        Self {
            assignment,
            partition,
            position: Some(log.note.resume_offset()),
            evicted: false,
            drain_until: None,
            inbox: Inbox::new(assignment, partition),
            ended: ended.map(|(index, _)| index).collect(),
            latest_in_lane: HashMap::new(),
        }
    }

    pub fn trying(&self, item: &Item) {
        assert_eq!(self.drain_until, None, "{:?} starts during a handover", item.id);
        assert!(item.replayed || !self.ended.contains(&item.id.1), "{:?} is repeated without need", item.id);
    }

    pub fn delivered(&mut self, item: &Item, world: &mut World) {
        world.model.delivered(item.id, item.replayed);
        if let Some(lane) = world.plan.lane(item.id).filter(|_| !item.replayed) {
            let latest = self.latest_in_lane.insert(lane, item.id.1);
            assert!(latest < Some(item.id.1), "one owner delivered {:?} after record {latest:?}", item.id);
        }
    }
}
