//! A topic as it is now, and reading ranges of it.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use siding_core::letter::{Extents, LetterSet, Place, dead_letter_topics};
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::admin::{At, TopicConfig};
use siding_kafka::{Admin, Connection, Isolation, Producer, ProducerOptions, Reader};

use super::{Error, Result};

/// The cluster's dead-letter topics, sorted: those that are named so, and those that have a ledger.
pub fn discover(admin: &Admin) -> Result<Vec<String>> {
    let names = admin.topic_names()?;
    Ok(dead_letter_topics(names.iter().map(String::as_str)).into_iter().map(str::to_owned).collect())
}

/// A topic at one moment.
#[derive(Clone, Debug, Default)]
pub struct LetterTopic {
    pub name: String,
    /// As the ledger writes it. Brokers before 2.8 have none.
    pub id: Option<String>,
    /// The offsets that a `read_committed` reader can see, for every partition.
    pub extents: Extents,
    /// Empty without the right to read it.
    pub config: TopicConfig,
}

impl LetterTopic {
    pub fn describe(admin: &Admin, name: &str) -> Result<Self> {
        let info = admin.topic(name)?;
        let bounds = admin.bounds(&info.topic_partitions().collect::<Vec<_>>(), Isolation::Committed)?;
        let extents = (0..).zip(bounds).map(|(partition, bounds)| Ok((partition, bounds?))).collect::<Result<_>>()?;
        let config = admin.topic_config(name).unwrap_or_default();
        Ok(Self { name: name.to_owned(), id: info.id_text(), extents, config })
    }

    /// -1 when age deletes nothing.
    pub fn retention_ms(&self) -> Option<i64> {
        let deletes = self.config.get("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        if deletes { self.config.number("retention.ms") } else { Some(-1) }
    }

    pub fn is_compacted(&self) -> bool {
        self.config.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"))
    }
}

pub(super) fn ranges(topic: &str, extents: &Extents) -> Vec<(TopicPartition, Range<Offset>)> {
    extents.iter().map(|(&partition, extent)| (TopicPartition::new(topic, partition), extent.clone())).collect()
}

pub(super) fn offsets_in(extents: &Extents) -> u64 {
    extents.values().map(|extent| (extent.end - extent.start).max(0) as u64).fold(0, u64::saturating_add)
}

/// `extents` without what was written before a time. A broker that cannot tell leaves them whole.
pub(super) fn since(admin: &Admin, topic: &str, mut extents: Extents, since_ms: i64) -> Result<Extents> {
    let partitions: Vec<_> = ranges(topic, &extents).into_iter().map(|(partition, _)| partition).collect();
    for (extent, found) in extents.values_mut().zip(admin.offsets(&partitions, At::Time(since_ms))?) {
        if let Ok(found) = found {
            extent.start = found.map_or(extent.end, |found| found.offset).clamp(extent.start, extent.end);
        }
    }
    Ok(extents)
}

/// [`Reader::scan`] for a callback that can fail. It gives the offset at which each range would go on.
pub(super) fn scan(
    reader: &mut Reader,
    ranges: &[(TopicPartition, Range<Offset>)],
    mut each: impl FnMut(&TopicPartition, Record) -> Result<ControlFlow<()>>,
) -> Result<Vec<Offset>> {
    let mut failure = None;
    let scanned = reader.scan(ranges, |partition, record| {
        each(partition, record).unwrap_or_else(|error| {
            failure = Some(error);
            ControlFlow::Break(())
        })
    })?;
    failure.map_or_else(|| Ok(scanned.iter().map(|scanned| scanned.next).collect()), Err)
}

/// Hands over those of the letters that Kafka still has. It fails rather than overlook one.
pub(crate) fn scan_letters(
    reader: &mut Reader,
    topic: &str,
    letters: &LetterSet,
    mut each: impl FnMut(Place, Record),
) -> Result<()> {
    let topic: Arc<str> = topic.into();
    let ranges: Vec<_> = letters.ranges().map(|(at, range)| (TopicPartition::new(topic.clone(), at), range)).collect();
    let ends = scan(reader, &ranges, |at, record| {
        each(Place { partition: at.partition, offset: record.offset }, record);
        GO_ON
    })?;
    match ranges.iter().zip(ends).find(|((_, range), end)| *end < range.end) {
        Some(((at, _), end)) => {
            Err(Error::Refused(format!("an open transaction hides {at}:{end}; wait for it to end")))
        }
        None => Ok(()),
    }
}

pub(crate) fn read_letters(
    reader: &mut Reader,
    topic: &str,
    places: impl Iterator<Item = Place>,
) -> Result<HashMap<Place, Record>> {
    let mut found = HashMap::new();
    scan_letters(reader, topic, &places.collect(), |place, record| found.extend([(place, record)]))?;
    Ok(found)
}

/// For writing letters anew. It compresses, since a record may have fitted its source only so.
pub(crate) fn letter_producer(connection: &Connection) -> siding_kafka::Result<Producer> {
    let mut connection = connection.clone();
    connection.set("compression.type", "zstd");
    Producer::new(&connection, &ProducerOptions { batch_bytes: 100_000, ..ProducerOptions::default() })
}

pub(super) const GO_ON: Result<ControlFlow<()>> = Ok(ControlFlow::Continue(()));
