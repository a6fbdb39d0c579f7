//! A batch that cannot be read is reported where it starts, is never passed over, and can be left behind by a seek.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use siding_core::{Offset, TopicPartition};
use siding_kafka::{Connection, ErrorKind, Isolation, Producer, ProducerOptions, Reader};

use super::consumer::Consumer;
use super::{offsets, send_all};
use crate::support::{kafka, record, unique};

/// The topic has a batch at each of the offsets 0, 1 and 2.
fn the_middle_batch_stops_readers(connection: &Connection, topic: &str) {
    let partition = TopicPartition::new(topic, 0);
    let mut reader = Reader::new(connection, Isolation::Committed).unwrap();
    let mut scan = |from: Offset| {
        let mut found = Vec::new();
        let result = reader.scan(&[(partition.clone(), from..3)], |_, record| {
            found.push(record.offset);
            ControlFlow::Continue(())
        });
        (found, result.err().map(|error| (error.kind(), error.position().map(|(_, offset)| offset))))
    };
    assert_eq!(scan(0), (vec![0], Some((ErrorKind::UndecodableBatch, Some(1)))));
    assert_eq!(scan(2), (vec![2], None));

    let mut consumer = Consumer::join(connection, &unique("damage"), topic);
    consumer.until("an error", |it| !it.errors.is_empty());
    let error = &consumer.errors[0];
    assert_eq!((error.kind(), error.position()), (ErrorKind::UndecodableBatch, Some((&partition, 1))));
    assert_eq!(offsets(&consumer.records_of(0)), [0]);
    consumer.member.seek(&partition, 2);
    consumer.until("the end", |it| it.ends.get(&0) == Some(&3));
    assert_eq!(offsets(&consumer.records_of(0)), [0, 2]);
}

#[test]
fn a_batch_that_fails_its_checksum() {
    let topic = kafka().topic("rotten", 1);
    ["first", "middle", "last"].iter().for_each(|value| kafka().produce(&topic, [record(value)]));
    let segment = kafka().first_segment(&topic, 0);
    let place = fs::read(&segment).unwrap().windows(6).position(|bytes| bytes == b"middle").unwrap();
    File::options().write(true).open(&segment).unwrap().write_all_at(b"muddle", place as u64).unwrap();
    the_middle_batch_stops_readers(&kafka().connection(), &topic);
}

#[test]
fn a_batch_that_expands_past_the_limit() {
    let topic = kafka().topic("inflated", 1);
    let mut connection = kafka().connection();
    connection.set("compression.type", "zstd");
    let mut producer = Producer::new(&connection, &ProducerOptions::default()).unwrap();
    for size in [1, 10_000_000, 1] {
        send_all(&mut producer, &topic, [record(vec![0; size])]);
    }
    connection.set("receive.message.max.bytes", "5000000");
    the_middle_batch_stops_readers(&connection, &topic);
}
