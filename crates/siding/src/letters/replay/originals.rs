//! Fetching from the source the records that letters do not hold in full.

use std::collections::HashMap;

use siding_core::letter::{Letter, Payload, Source};
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::{Connection, ErrorKind, Isolation, Reader};

use crate::letters::topic::{self, GO_ON};
use crate::letters::{Error, Result};

/// How far a producer's clock may run ahead of that of the consumer that failed.
const CLOCK_SKEW_MS: i64 = 60_000;

pub(super) const NOT_IN_SOURCE: &str =
    "the letter lacks its record's key or value, and the record cannot be fetched from the source";

/// A record to look for, and how to tell it from one that a re-created topic has at the same offset.
pub(super) struct Wanted {
    address: (TopicPartition, Offset),
    /// What the letter does hold, under the time of its failure.
    known: Record,
    timestamp: Option<i64>,
}

impl Wanted {
    /// `None` if the letter is whole, or does not say where its record is.
    pub fn by(letter: &Letter<'_>) -> Option<Self> {
        if letter.payload == Payload::Whole {
            return None;
        }
        let Source { topic, partition, offset, timestamp } = letter.source;
        let address = (TopicPartition::new(topic?, partition?), offset?);
        let value = letter.value().filter(|_| letter.payload == Payload::WithoutHeaders);
        Some(Self { address, known: Record::new(0, letter.record.timestamp, letter.key(), value, &[]), timestamp })
    }

    pub fn size(&self) -> usize {
        self.known.size() + size_of::<Self>()
    }

    fn is(&self, record: &Record) -> bool {
        let agrees = |known: Option<&[u8]>, found| known.is_none() || known == found;
        let is_in_time = match self.timestamp {
            Some(_) => record.timestamp == self.timestamp,
            None => (record.timestamp.zip(self.known.timestamp))
                .is_none_or(|(written, failed)| written <= failed.saturating_add(CLOCK_SKEW_MS)),
        };
        is_in_time && agrees(self.known.key(), record.key()) && agrees(self.known.value(), record.value())
    }
}

/// It connects only if something is wanted.
pub(super) struct Originals<'a> {
    connection: &'a Connection,
    reader: Option<Reader>,
}

impl<'a> Originals<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, reader: None }
    }

    /// Moves its connection into a new one.
    pub fn take(&mut self) -> Self {
        Self { connection: self.connection, reader: self.reader.take() }
    }

    /// Hands over each record that is found, with the tag of whoever wanted it.
    pub fn fetch<T>(&mut self, wanted: &[(T, Wanted)], mut each: impl FnMut(&T, Record) -> Result<()>) -> Result<()> {
        let mut by_partition = HashMap::<&TopicPartition, HashMap<Offset, Vec<&(T, Wanted)>>>::new();
        for one in wanted {
            let (partition, offset) = &one.1.address;
            by_partition.entry(partition).or_default().entry(*offset).or_default().push(one);
        }
        for (partition, by_offset) in by_partition {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                none => none.insert(Reader::new(self.connection, Isolation::Committed)?),
            };
            let ranges: Vec<_> = by_offset.keys().map(|&at| (partition.clone(), at..at.saturating_add(1))).collect();
            let scanned = topic::scan(reader, &ranges, |_, record| {
                for (tag, _) in by_offset[&record.offset].iter().filter(|(_, wanted)| wanted.is(&record)) {
                    each(tag, record.clone())?;
                }
                GO_ON
            });
            match scanned {
                Err(Error::Kafka(error)) if matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::Config) => {}
                scanned => drop(scanned?),
            }
        }
        Ok(())
    }
}
