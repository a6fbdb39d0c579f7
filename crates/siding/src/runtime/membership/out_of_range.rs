//! Going on in a partition that no longer holds the offset that is wanted.

use std::ops::Range;
use std::time::Instant;

use siding_core::engine::{Assignment, Engine};
use siding_core::{Offset, TopicPartition};
use siding_kafka::Isolation;

use super::{LOOK_AGAIN, Membership};
use crate::runtime::positions;

impl Membership {
    pub(super) fn mend_out_of_range(&mut self, engine: &mut Engine, now: Instant) {
        match self.bounds.take() {
            Some(Ok(answers)) => answers.into_iter().for_each(|(at, bounds)| match bounds {
                Ok(bounds) => self.move_into(at, bounds, engine, now),
                Err(error) => self.complaints.log(&error, now),
            }),
            Some(Err(error)) => self.complain(&error, now),
            None if self.out_of_range.is_empty() || self.bounds.is_awaited() || now < self.look_after => {}
            None => {
                self.look_after = now + LOOK_AGAIN;
                let asked = Vec::from_iter(self.out_of_range.clone());
                let partitions: Vec<_> = asked.iter().map(|(_, partition)| partition.clone()).collect();
                self.bounds = self.worker.ask(move |admin| {
                    Ok(asked.into_iter().zip(admin.bounds(&partitions, Isolation::Uncommitted)?).collect())
                });
            }
        }
    }

    fn move_into(&mut self, at: (Assignment, TopicPartition), log: Range<Offset>, engine: &mut Engine, now: Instant) {
        let (assignment, partition) = at;
        self.out_of_range.remove(&assignment);
        let Some(position) = engine.position(assignment) else { return };
        if position <= log.end {
            let lost = engine.log_begins_at(assignment, log.start.max(position));
            if lost > 0 {
                tracing::error!(
                    "Kafka deleted {lost} offsets of {partition} before they were read, up to {}",
                    log.start
                );
            }
        } else if !self.leaving && self.revoked.is_none() {
            tracing::error!(
                "{partition} now ends at {}, before offset {position}: it was truncated or made anew, and is read again from its start",
                log.end
            );
            engine.lose(assignment);
            let assignment = engine.assigned(partition.clone(), None, &positions::at(log.start), now);
            self.set(&partition, Some(assignment));
            self.fetch_from(&partition, log.start);
            self.taken.push((assignment, partition));
        }
    }
}
