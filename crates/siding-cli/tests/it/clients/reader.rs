//! Reading ranges of offsets with no group.

use std::ops::{ControlFlow, Range};

use siding_core::{Offset, TopicPartition};
use siding_kafka::{ErrorKind, Isolation, Reader, Result, Scanned};

use super::{numbered, send_all, transactional, write_three_transactions};
use crate::support::{eventually, kafka, unique};

fn reader(isolation: Isolation) -> Reader {
    Reader::new(&kafka().connection(), isolation).unwrap()
}

/// The offsets found in the topic's first partition, and how far each range was read.
fn scan(reader: &mut Reader, topic: &str, ranges: &[(Offset, Offset)]) -> Result<(Vec<Offset>, Vec<Scanned>)> {
    let range = |&(start, end): &(Offset, Offset)| (TopicPartition::new(topic, 0), Range { start, end });
    let mut found = Vec::new();
    let scanned = reader.scan(&ranges.iter().map(range).collect::<Vec<_>>(), |_, record| {
        found.push(record.offset);
        ControlFlow::Continue(())
    })?;
    Ok((found, scanned))
}

fn up_to(next: Offset) -> Scanned {
    Scanned { next, deleted: 0 }
}

#[test]
fn ranges_near_far_and_past_the_end_are_read_on_one_reader() {
    let topic = kafka().topic("ranges", 1);
    kafka().produce(&topic, numbered(0..10_000));
    let mut reader = reader(Isolation::Committed);

    let (found, scanned) = scan(&mut reader, &topic, &[(9_998, 20_000), (1, 3), (5, 6), (7_000, 7_001)]).unwrap();
    assert_eq!(found, [1, 2, 5, 7_000, 9_998, 9_999]);
    assert_eq!(scanned, [10_000, 3, 6, 7_001].map(up_to));
    assert_eq!(scan(&mut reader, &topic, &[(10_000, Offset::MAX)]).unwrap(), (vec![], vec![up_to(10_000)]));
    assert_eq!(scan(&mut reader, &topic, &[(50_000, 50_001)]).unwrap(), (vec![], vec![up_to(50_000)]));

    let records = reader.read(&TopicPartition::new(&*topic, 0), &[4_321, 10_000, 0, 4_321]).unwrap();
    let values: Vec<_> = records.iter().map(|record| record.as_ref().and_then(|record| record.value())).collect();
    assert_eq!(values, [Some(&b"4321"[..]), None, Some(b"0"), Some(b"4321")]);
}

#[test]
fn a_scan_that_is_stopped_says_where_to_go_on() {
    let topic = kafka().topic("stopped", 1);
    kafka().produce(&topic, numbered(0..100));
    let mut reader = reader(Isolation::Committed);
    let stop_at_9 = |_: &_, record: siding_core::Record| match record.offset {
        9 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert_eq!(reader.scan(&[(TopicPartition::new(&*topic, 0), 0..100)], stop_at_9).unwrap(), [up_to(10)]);
    assert_eq!(scan(&mut reader, &topic, &[(10, 100)]).unwrap().0, (10..100).collect::<Vec<_>>());
}

#[test]
fn deleted_offsets_are_counted_and_the_rest_is_read() {
    let topic = kafka().topic("trimmed", 1);
    kafka().produce(&topic, numbered(0..10));
    kafka().admin().delete_records(&TopicPartition::new(&*topic, 0), 8).unwrap();
    let (found, scanned) = scan(&mut reader(Isolation::Committed), &topic, &[(0, 2), (5, 10)]).unwrap();
    assert_eq!(found, [8, 9]);
    assert_eq!(scanned, [Scanned { next: 2, deleted: 2 }, Scanned { next: 10, deleted: 3 }]);
}

#[test]
fn markers_aborted_records_and_an_open_transaction_end_a_scan_without_a_wait() {
    let topic = kafka().topic("markers", 1);
    let mut producer = transactional(&topic);
    write_three_transactions(&mut producer, &topic);
    producer.begin().unwrap();
    send_all(&mut producer, &topic, numbered(8..10));

    let (mut committed, mut uncommitted) = (reader(Isolation::Committed), reader(Isolation::Uncommitted));
    assert_eq!(scan(&mut committed, &topic, &[(0, 10)]).unwrap(), (vec![0, 1, 6], vec![up_to(8)]));
    assert_eq!(scan(&mut committed, &topic, &[(2, 6)]).unwrap(), (vec![], vec![up_to(6)]));
    assert_eq!(scan(&mut committed, &topic, &[(9, 10)]).unwrap(), (vec![], vec![up_to(9)]));
    assert_eq!(scan(&mut uncommitted, &topic, &[(0, 10)]).unwrap(), (vec![0, 1, 3, 4, 6, 8, 9], vec![up_to(10)]));

    let partition = [TopicPartition::new(&*topic, 0)];
    assert_eq!(kafka().admin().bounds(&partition, Isolation::Committed).unwrap(), [Ok(0..8)]);
    assert_eq!(kafka().admin().bounds(&partition, Isolation::Uncommitted).unwrap(), [Ok(0..10)]);
}

#[test]
fn a_topic_that_is_missing_deleted_or_made_anew_is_seen_as_it_is() {
    let topic = unique("reborn");
    let mut reader = reader(Isolation::Committed);
    let mut all = || scan(&mut reader, &topic, &[(0, Offset::MAX)]).map(|(found, _)| found.len());
    let missing = all().unwrap_err();
    assert_eq!(
        missing.to_string(),
        format!("cannot read {topic}:0: the topic does not exist; check the name, or create it")
    );

    for count in [5, 2] {
        kafka().create_topic(&topic, 1, &[]);
        kafka().produce(&topic, numbered(0..count));
        assert_eq!(all(), Ok(count as usize));
        kafka().admin().delete_topic(&topic).unwrap();
        eventually("the deletion", || kafka().admin().topic(&topic).is_err());
        assert_eq!(all().unwrap_err().kind(), ErrorKind::UnknownTopic);
    }
}

#[test]
fn a_topic_made_anew_between_two_scans_is_read() {
    let topic = kafka().topic("swapped", 1);
    let mut reader = reader(Isolation::Committed);
    kafka().produce(&topic, numbered(0..5));
    assert_eq!(scan(&mut reader, &topic, &[(0, 5)]).unwrap().0.len(), 5);

    kafka().admin().delete_topic(&topic).unwrap();
    kafka().create_topic(&topic, 1, &[]);
    kafka().produce(&topic, numbered(0..2));
    assert_eq!(scan(&mut reader, &topic, &[(0, 5)]).unwrap().0, [0, 1]);
}
