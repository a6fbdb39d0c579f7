//! Taking on the partitions that the group has given, from where their last owner left them.

use std::collections::HashMap;
use std::time::Instant;

use siding_core::TopicPartition;
use siding_core::engine::Engine;

use super::{LOOK_AGAIN, Membership};
use crate::Error;
use crate::runtime::positions::{self, Position};

impl Membership {
    /// Looks up where the vacant partitions stand, and gives them to the engine.
    pub(super) fn fill_vacancies(&mut self, engine: &mut Engine, now: Instant) -> Result<(), Error> {
        if self.leaving {
            self.vacant.clear();
        }
        let found = match self.positions.take() {
            Some(Ok(found)) => found,
            Some(Err(error)) => {
                self.complain(&error, now);
                self.look_after = now + LOOK_AGAIN;
                return Ok(());
            }
            None if self.vacant.is_empty() && self.offered.is_some() => Vec::new(),
            None => {
                if !self.vacant.is_empty() && !self.positions.is_awaited() && now >= self.look_after {
                    self.look_up();
                }
                return Ok(());
            }
        };
        let mut starts = HashMap::new();
        for Position { partition, topic_id, note } in found {
            let Some(note) = note.filter(|_| self.vacant.remove(&partition)) else { continue };
            let assignment = engine.assigned(partition.clone(), topic_id, &note, now);
            if engine.is_hunting(assignment) {
                tracing::warn!(
                    "{partition} has been started {} times without progress: its records run one at a time, to find one that kills the process",
                    note.starts
                );
            }
            self.set(&partition, Some(assignment));
            self.taken.push((assignment, partition.clone()));
            starts.insert(partition, note.resume_offset());
        }
        self.look_after = now + LOOK_AGAIN;
        if let Some(offered) = self.offered.take() {
            // One whose start is not known yet, for want of a leader, stays paused and holds up no other.
            let start = |partition: &TopicPartition| (partition.clone(), starts.get(partition).copied().unwrap_or(0));
            self.member.assign(&offered.iter().map(start).collect::<Vec<_>>())?;
            for partition in &offered {
                if starts.remove(partition).is_none() {
                    self.member.pause(partition);
                }
            }
            if !self.leaving && (!offered.is_empty() || !self.has_joined) {
                let (taken, all) = (offered.len(), self.assignments().count());
                tracing::info!("took {taken} partitions in group `{}`, and has {all}", self.group);
            }
            self.has_joined = true;
        }
        starts.iter().for_each(|(partition, &offset)| self.fetch_from(partition, offset));
        Ok(())
    }

    fn look_up(&mut self) {
        let (group, at_end) = (self.group.clone(), self.begin_at_end.clone());
        let partitions = Vec::from_iter(self.vacant.iter().cloned());
        self.positions = self.worker.ask(move |admin| {
            // A rebalance often follows the coordinator's death.
            admin.forget_coordinators();
            let mut found = positions::committed(admin, &group, &partitions)?;
            positions::begin_new(admin, &mut found, |partition| at_end.contains(partition))?;
            Ok(found)
        });
    }
}
