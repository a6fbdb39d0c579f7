//! Where partitions begin and end.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use siding_core::{Offset, TopicPartition};

use super::{Admin, once_settled, until_settled};
use crate::error::check_topic_name;
use crate::ffi::{Code, List, Request};
use crate::{Error, ErrorKind, Isolation, Result};

/// librdkafka matches a reply to its request in quadratic time.
const PARTITIONS_PER_REQUEST: usize = 200;

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Earliest,
    /// Just past the last record that a reader of this isolation can see.
    Latest(Isolation),
    /// The first record whose timestamp, in milliseconds since the epoch, is this or later.
    Time(i64),
    /// The record with the greatest timestamp. It takes Kafka 3.0.
    MaxTimestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    /// The record's, for `Time` and `MaxTimestamp`.
    pub timestamp: Option<i64>,
}

impl At {
    fn on_the_wire(self) -> (i64, Isolation) {
        match self {
            Self::Earliest => (-2, Isolation::Uncommitted),
            Self::Latest(isolation) => (-1, isolation),
            Self::Time(time) => (time.max(0), Isolation::Uncommitted),
            Self::MaxTimestamp => (-3, Isolation::Uncommitted),
        }
    }
}

type Query = (TopicPartition, At);

impl Admin {
    /// Each partition's first offset and its end.
    pub fn bounds(&self, partitions: &[TopicPartition], isolation: Isolation) -> Result<Vec<Result<Range<Offset>>>> {
        let both = |partition: &TopicPartition| [At::Earliest, At::Latest(isolation)].map(|at| (partition.clone(), at));
        let found = self.list_offsets(&partitions.iter().flat_map(both).collect::<Vec<_>>())?;
        let offset = |found: &Result<Option<Found>>| found.clone().map(|found| found.map_or(0, |found| found.offset));
        let bounds = found.chunks_exact(2).map(|pair| {
            let (first, end) = (offset(&pair[0])?, offset(&pair[1])?);
            Ok(first..end.max(first))
        });
        Ok(bounds.collect())
    }

    /// The same place in each partition.
    pub fn offsets(&self, partitions: &[TopicPartition], at: At) -> Result<Vec<Result<Option<Found>>>> {
        self.list_offsets(&partitions.iter().map(|partition| (partition.clone(), at)).collect::<Vec<_>>())
    }

    /// Any places, and many in one partition if need be. `None` means that no record is that late, or there is none.
    pub fn list_offsets(&self, queries: &[(TopicPartition, At)]) -> Result<Vec<Result<Option<Found>>>> {
        let mut results = until_settled(queries, |queries| self.list_offsets_once(queries))?;
        for ((partition, _), result) in queries.iter().zip(&mut results) {
            if let Err(error) = result {
                *error = error.clone().during(format_args!("list the offsets of {partition}"));
            }
        }
        Ok(results)
    }

    /// Deletes a partition's records below `offset`.
    pub fn delete_records(&self, partition: &TopicPartition, offset: Offset) -> Result<()> {
        check_topic_name(&partition.topic)?;
        // A negative offset would mean all of them.
        let request = || Request::DeleteRecords(List::at([(partition, offset.max(0))]));
        let delete = || self.call(request(), |reply| reply.records_deleted());
        once_settled(|| delete()?.iter().try_for_each(|entry| entry.code.check(""))).map_err(|error| {
            let acl = format!("Delete on topic `{}`", partition.topic);
            error.during(format_args!("delete records of {partition}")).needing(acl)
        })
    }

    fn list_offsets_once(&self, queries: &[&Query]) -> Result<Vec<Result<Option<Found>>>> {
        let mut results = self.answerable(queries)?;
        // A request has one isolation level, and may name a partition only once.
        let mut rounds: BTreeMap<(Isolation, usize), Vec<usize>> = BTreeMap::new();
        let mut asked: HashMap<(&TopicPartition, Isolation), usize> = HashMap::new();
        for (index, (partition, at)) in queries.iter().enumerate().filter(|(index, _)| results[*index].is_ok()) {
            let isolation = at.on_the_wire().1;
            let round = asked.entry((partition, isolation)).and_modify(|round| *round += 1).or_default();
            rounds.entry((isolation, *round)).or_default().push(index);
        }
        let (mut chunks, mut requests) = (Vec::new(), Vec::new());
        for ((isolation, _), indexes) in &rounds {
            for chunk in indexes.chunks(PARTITIONS_PER_REQUEST) {
                let list = List::at(chunk.iter().map(|&index| (&queries[index].0, queries[index].1.on_the_wire().0)));
                chunks.push(chunk);
                requests.push(Request::ListOffsets(list, *isolation));
            }
        }
        let replies = self.call_all(&requests, |reply| reply.offsets());
        for (chunk, reply) in chunks.into_iter().zip(replies.map_err(|error| error.during("list offsets"))?) {
            for (place, &index) in chunk.iter().enumerate() {
                results[index] = match reply.as_ref().map(|entries| entries.get(place)) {
                    Ok(Some((entry, timestamp))) if entry.partition == queries[index].0 => {
                        let found = Found { offset: entry.offset, timestamp: (*timestamp >= 0).then_some(*timestamp) };
                        judge(entry.code, found, queries[index].1)
                    }
                    Ok(_) => Err(no_leader()),
                    Err(error) => Err(error.clone()),
                };
            }
        }
        Ok(results)
    }

    /// Fails the queries that cannot be answered. librdkafka would go by its cache, or wait seconds for a leader.
    fn answerable(&self, queries: &[&Query]) -> Result<Vec<Result<Option<Found>>>> {
        let mut names: Vec<&str> = queries.iter().map(|(partition, _)| &*partition.topic).collect();
        names.sort_unstable();
        names.dedup();
        let topics: HashMap<&str, _> = names.iter().copied().zip(self.topics(&names)?).collect();
        let embedded = self.is_embedded();
        let check = |(partition, at): &&Query| {
            let topic = topics[&*partition.topic].as_ref().map_err(Error::clone)?;
            if !(0..topic.partitions).contains(&partition.partition) {
                Err(Error::from_code(Code::UNKNOWN_PARTITION, ""))
            } else if topic.leaderless.contains(&partition.partition) {
                Err(no_leader())
            } else if embedded && matches!(at, At::Time(_) | At::MaxTimestamp) {
                // It would answer that there is no such record.
                Err(Error::from_code(Code::UNSUPPORTED, ""))
            } else {
                Ok(None)
            }
        };
        Ok(queries.iter().map(check).collect())
    }
}

fn judge(code: Code, found: Found, at: At) -> Result<Option<Found>> {
    match code.check("") {
        // The topic was there a moment ago, so this broker has yet to hear of it.
        Err(error) if error.kind() == ErrorKind::UnknownTopic => Err(no_leader()),
        Err(error) => Err(error),
        Ok(()) if found.offset >= 0 => Ok(Some(found)),
        Ok(()) if found.offset == -1 && matches!(at, At::Time(_) | At::MaxTimestamp) => Ok(None),
        Ok(()) => Err(no_leader()),
    }
}

fn no_leader() -> Error {
    Error::new(ErrorKind::Unavailable, "the partition has no leader").advise("check the brokers that hold its replicas")
}
