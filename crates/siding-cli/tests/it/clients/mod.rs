//! What Siding relies on in librdkafka and Kafka, pinned on a real broker.

mod admin;
mod consumer;
mod damage;
mod member;
mod producer;
mod reader;
mod records;

use siding_core::{Offset, Record};
use siding_kafka::{Delivery, Outgoing, Producer, ProducerOptions};

use crate::support::{kafka, record};

/// Records whose values are these numbers.
fn numbered(numbers: impl IntoIterator<Item = Offset>) -> impl Iterator<Item = Record> {
    numbers.into_iter().map(|number| record(number.to_string()))
}

fn offsets(records: &[Record]) -> Vec<Offset> {
    records.iter().map(|record| record.offset).collect()
}

/// Sends the records, and waits for their reports.
fn send_all(producer: &mut Producer, topic: &str, records: impl IntoIterator<Item = Record>) -> Vec<Delivery> {
    for (record, token) in records.into_iter().zip(0..) {
        producer.send(Outgoing::copy_of(&record, topic), record.headers(), token).unwrap();
    }
    let mut reports = Vec::new();
    producer.flush(&mut reports).unwrap();
    reports
}

/// A producer whose transactions stay open for as long as a test may need.
fn transactional(id: &str) -> Producer {
    let options = ProducerOptions {
        transactional_id: Some(id.to_owned()),
        transaction_timeout: crate::support::DEADLINE,
        ..ProducerOptions::default()
    };
    let mut producer = Producer::new(&kafka().connection(), &options).unwrap();
    producer.init_transactions().unwrap();
    producer
}

/// Leaves a topic of one partition with 0 and 1 committed, 3 and 4 aborted, 6 committed, and markers at 2, 5 and 7.
fn write_three_transactions(producer: &mut Producer, topic: &str) {
    for (values, commit) in [(0..2, true), (3..5, false), (6..7, true)] {
        producer.begin().unwrap();
        send_all(producer, topic, numbered(values));
        if commit { producer.commit() } else { producer.abort() }.unwrap();
    }
}
