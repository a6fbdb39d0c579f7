//! Setting up topics, and reading back what became of them.

use std::ops::ControlFlow;

use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::admin::{Commit, NewTopic};
use siding_kafka::{Admin, ErrorKind, Isolation, Outgoing, Producer, ProducerOptions, Reader};

use super::{Kafka, eventually, unique};

/// A record with no key.
pub fn record(value: impl AsRef<[u8]>) -> Record {
    Record::new(0, None, None, Some(value.as_ref()), &[])
}

pub fn keyed(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Record {
    Record::new(0, None, Some(key.as_ref()), Some(value.as_ref()), &[])
}

impl Kafka {
    pub fn admin(&self) -> Admin {
        Admin::new(&self.connection()).unwrap()
    }

    /// Creates a topic under a unique name, and returns the name.
    pub fn topic(&self, prefix: &str, partitions: i32) -> String {
        let name = unique(prefix);
        self.create_topic(&name, partitions, &[]);
        name
    }

    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic =
            settings.iter().fold(NewTopic::new(name, partitions), |topic, (name, value)| topic.set(name, value));
        self.admin().create_topic(&topic).unwrap();
    }

    /// Writes records where their keys belong.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = Record>) {
        self.write(topic, records.into_iter().map(|record| (None, record)));
    }

    /// Writes each record to the partition beside it.
    pub fn produce_to(&self, topic: &str, records: impl IntoIterator<Item = (i32, Record)>) {
        self.write(topic, records.into_iter().map(|(partition, record)| (Some(partition), record)));
    }

    fn write(&self, topic: &str, records: impl Iterator<Item = (Option<i32>, Record)>) {
        let options = ProducerOptions { batch_bytes: 100_000, ..ProducerOptions::default() };
        let mut producer = Producer::new(&self.connection(), &options).unwrap();
        let mut reports = Vec::new();
        for (partition, record) in records {
            let outgoing = Outgoing { partition, ..Outgoing::copy_of(&record, topic) };
            while let Err(error) = producer.send(outgoing, record.headers(), 0) {
                assert_eq!(error.kind(), ErrorKind::QueueFull, "{error}");
                producer.flush(&mut reports).unwrap();
            }
        }
        producer.flush(&mut reports).unwrap();
        reports.into_iter().for_each(|report| assert_eq!(report.result.err(), None));
    }

    /// What a `read_committed` reader sees, by partition and then offset. Nothing if the topic does not exist.
    pub fn read_partitions(&self, topic: &str) -> Vec<(i32, Record)> {
        let mut reader = Reader::new(&self.connection(), Isolation::Committed).unwrap();
        let info = match reader.admin().topic(topic) {
            Err(error) if error.kind() == ErrorKind::UnknownTopic => return Vec::new(),
            info => info.unwrap(),
        };
        let ranges: Vec<_> = info.topic_partitions().map(|partition| (partition, 0..Offset::MAX)).collect();
        let mut records = Vec::new();
        let keep = |source: &TopicPartition, record| {
            records.push((source.partition, record));
            ControlFlow::Continue(())
        };
        reader.scan(&ranges, keep).unwrap();
        records.sort_by_key(|(partition, record)| (*partition, record.offset));
        records
    }

    pub fn read(&self, topic: &str) -> Vec<Record> {
        self.read_partitions(topic).into_iter().map(|(_, record)| record).collect()
    }

    /// Waits until the topic holds at least `count` records.
    #[track_caller]
    pub fn wait_for_records(&self, topic: &str, count: usize) -> Vec<Record> {
        eventually(&format!("{count} records in {topic}"), || Some(self.read(topic)).filter(|all| all.len() >= count))
    }

    /// The group's committed offset, if it has one.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<Offset> {
        let wanted = TopicPartition::new(topic, partition);
        let commits = self.admin().commits_of(group).unwrap();
        commits.into_iter().find(|commit| commit.partition == wanted).map(|commit| commit.offset)
    }

    /// Commits for a group that has no members: an offset for each partition named.
    pub fn commit(&self, group: &str, topic: &str, offsets: impl IntoIterator<Item = (i32, Offset)>) {
        let commit =
            |(partition, offset)| Commit { partition: TopicPartition::new(topic, partition), offset, metadata: vec![] };
        self.admin().commit(group, &offsets.into_iter().map(commit).collect::<Vec<_>>()).unwrap();
    }
}
