//! Tells when all that the source held at the start has ended or is owed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use siding_core::engine::Engine;
use siding_core::{Offset, TopicPartition};

use super::Error;
use super::membership::Membership;
use super::positions::{self, Position};
use super::worker::Answer;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct FinishLine {
    group: Arc<str>,
    /// Where each partition ended at the start, until it has got there.
    ends: Vec<(TopicPartition, Offset)>,
    others: Answer<siding_kafka::Result<Vec<Position>>>,
    look_after: Option<Instant>,
}

impl FinishLine {
    pub fn new(group: &str, extents: &BTreeMap<TopicPartition, Option<Range<Offset>>>) -> Result<Self, Error> {
        let end = |(partition, extent): (&TopicPartition, &Option<Range<Offset>>)| match extent {
            Some(extent) => Ok((partition.clone(), extent.end)),
            None => Err(Error::Failed(format!("cannot tell where {partition} ends; check the brokers that hold it"))),
        };
        let ends = extents.iter().map(end).collect::<Result<_, _>>()?;
        Ok(Self { group: group.into(), ends, others: Answer::default(), look_after: None })
    }

    pub fn is_crossed(&mut self, engine: &Engine, membership: &Membership, now: Instant) -> bool {
        let finished = |(partition, end): &mut (TopicPartition, Offset)| {
            membership.assignment(partition).is_some_and(|assignment| engine.has_finished(assignment, *end))
        };
        while self.ends.pop_if(finished).is_some() {}
        if membership.has_joined {
            self.follow_others(membership, now);
        }
        self.ends.is_empty() && membership.has_joined
    }

    /// Whether all that this member still waits for is on its way to the sink.
    pub fn is_in_sight(&self, engine: &Engine, membership: &Membership) -> bool {
        let ours = self.ends.iter().filter_map(|(partition, end)| Some((membership.assignment(partition)?, *end)));
        ours.clone().all(|(assignment, end)| engine.has_admitted(assignment, end))
            && ours.clone().any(|(assignment, end)| !engine.has_finished(assignment, end))
    }

    /// Other members' partitions are judged by their commits.
    fn follow_others(&mut self, membership: &Membership, now: Instant) {
        let is_others = |partition: &TopicPartition| membership.assignment(partition).is_none();
        if let Some(Ok(positions)) = self.others.take() {
            let reached: BTreeMap<_, _> =
                positions.into_iter().filter_map(|it| Some((it.partition, it.note?.resume_offset()))).collect();
            self.ends.retain(|(partition, end)| !is_others(partition) || reached.get(partition) < Some(end));
        }
        if now < *self.look_after.get_or_insert(now + LOOK_EVERY) || self.others.is_awaited() {
            return;
        }
        self.look_after = None;
        let others: Vec<_> = self.ends.iter().map(|(partition, _)| partition.clone()).filter(is_others).collect();
        if !others.is_empty() {
            let group = self.group.clone();
            self.others = membership.worker.ask(move |admin| positions::committed(admin, &group, &others));
        }
    }
}
