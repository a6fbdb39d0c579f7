//! Reads ranges of offsets, with no consumer group and no right but Read on the topic.

mod scan;

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use siding_core::{Offset, Record, TopicPartition};

use crate::connection::Role;
use crate::ffi::{Client, Code, Topic};
use crate::{Admin, Connection, Error, Isolation, Result};
use scan::Scan;

const METADATA_TIMEOUT: Duration = Duration::from_secs(15);

/// Keep one for many reads: it stays connected, and fetches nothing in between.
pub struct Reader {
    topics: HashMap<Arc<str>, KnownTopic>,
    admin: Admin,
    client: Client,
    isolation: Isolation,
}

struct KnownTopic {
    handle: Topic,
    partitions: i32,
}

/// How far one range was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scanned {
    /// Where to go on: every record of the range below this has been handed over. It falls short of the range's end if
    /// the partition ends sooner, an open transaction is in the way, or the callback stopped.
    pub next: Offset,
    /// How many offsets of the range Kafka had already deleted.
    pub deleted: i64,
}

impl Reader {
    /// Checks the properties. Nothing waits for the network until the first read.
    pub fn new(connection: &Connection, isolation: Isolation) -> Result<Self> {
        Self::tuned(connection, isolation, &[])
    }

    /// A reader that fetches little ahead, for a process that runs for long and is in no hurry.
    pub fn frugal(connection: &Connection, isolation: Isolation) -> Result<Self> {
        let tuning =
            [("queued.max.messages.kbytes", "1024"), ("queued.min.messages", "4000"), ("fetch.max.bytes", "1000000")];
        Self::tuned(connection, isolation, &tuning.map(|(name, value)| (name, value.to_owned())))
    }

    fn tuned(connection: &Connection, isolation: Isolation, tuning: &[(&'static str, String)]) -> Result<Self> {
        let level = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let fixed = [
            ("isolation.level", level),
            ("auto.offset.reset", "error"),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
        ];
        let client = connection.open(Role::Reader, tuning, &fixed.map(|(name, value)| (name, value.to_owned())))?;
        Ok(Self { topics: HashMap::new(), admin: Admin::on(client.clone(), connection), client, isolation })
    }

    /// An admin on this reader's connections.
    pub fn admin(&self) -> &Admin {
        &self.admin
    }

    /// Hands over the records in `ranges`, and says how far each range was read.
    ///
    /// Partitions are read side by side, each in order. One may have many ranges. A range ends at the partition's
    /// present end at the latest, so `from..Offset::MAX` reads whatever there is.
    pub fn scan(
        &mut self,
        ranges: &[(TopicPartition, Range<Offset>)],
        each: impl FnMut(&TopicPartition, Record) -> ControlFlow<()>,
    ) -> Result<Vec<Scanned>> {
        let wanted = ranges.iter().filter(|(_, range)| range.start.max(0) < range.end);
        for (partition, _) in wanted {
            self.look_up(partition).map_err(|error| {
                let topic = &partition.topic;
                error.during(format_args!("read {partition}")).needing(format_args!("Read on topic `{topic}`"))
            })?;
        }
        let scanned = Scan::new(self, &self.client.new_queue(), ranges).run(each);
        if scanned.is_err() {
            // The topic may have been deleted, or made anew.
            self.topics.clear();
        }
        scanned
    }

    /// The record at each offset, in the order asked. `None` where there is none: deleted, compacted away, a
    /// transaction's marker, hidden by the isolation level, or not written yet.
    pub fn read(&mut self, partition: &TopicPartition, offsets: &[Offset]) -> Result<Vec<Option<Record>>> {
        let ranges: Vec<_> = offsets.iter().map(|&at| (partition.clone(), at..at.saturating_add(1))).collect();
        let mut records = HashMap::with_capacity(offsets.len());
        self.scan(&ranges, |_, record| {
            records.insert(record.offset, record);
            ControlFlow::Continue(())
        })?;
        Ok(offsets.iter().map(|offset| records.get(offset).cloned()).collect())
    }

    /// Left to itself, librdkafka takes a second to find a leader, and half a minute to call a topic missing.
    fn look_up(&mut self, partition: &TopicPartition) -> Result<()> {
        let has_it = |topic: &KnownTopic| (0..topic.partitions).contains(&partition.partition);
        if self.topics.get(&partition.topic).is_some_and(has_it) {
            return Ok(());
        }
        let handle = self.client.topic(&partition.topic)?;
        let (_, partitions) = (self.client.metadata(Some(&handle), METADATA_TIMEOUT)?.topics.pop())
            .ok_or_else(|| Error::from_code(Code::UNKNOWN_TOPIC, ""))?;
        let topic = KnownTopic { handle, partitions: partitions? };
        if !has_it(&topic) {
            return Err(Error::from_code(Code::UNKNOWN_PARTITION, ""));
        }
        self.topics.insert(partition.topic.clone(), topic);
        Ok(())
    }
}
