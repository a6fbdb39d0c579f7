//! Writes that fail, and transactions.

use std::time::Duration;

use siding_kafka::{Delivery, ErrorKind, Outgoing, Producer, ProducerOptions};

use super::{numbered, offsets, send_all, transactional};
use crate::support::{eventually, kafka, keyed, record, unique};

fn producer(options: ProducerOptions) -> Producer {
    Producer::new(&kafka().connection(), &options).unwrap()
}

fn failures(reports: &[Delivery]) -> Vec<Option<ErrorKind>> {
    reports.iter().map(|report| report.result.as_ref().err().map(|error| error.kind())).collect()
}

/// Lets every record of a test share one batch.
fn lingering() -> ProducerOptions {
    ProducerOptions { linger: Duration::from_secs(1), ..ProducerOptions::default() }
}

#[test]
fn writes_fail_while_the_topic_is_missing_and_work_once_it_is_back() {
    let topic = unique("on-and-off");
    let mut producer = producer(ProducerOptions { timeout: Duration::from_secs(5), ..ProducerOptions::default() });
    let mut write = || {
        let mut reports = Vec::new();
        producer.send(Outgoing { topic: &topic, value: Some(b"v"), ..Outgoing::default() }, [], 0)?;
        producer.flush(&mut reports)?;
        reports.remove(0).result
    };
    assert_eq!(
        eventually("a refusal", || write().err().filter(|e| e.kind() != ErrorKind::Timeout)).kind(),
        ErrorKind::UnknownTopic
    );

    for _ in 0..2 {
        kafka().create_topic(&topic, 1, &[]);
        eventually("a write", &mut write);
        assert!(!kafka().read(&topic).is_empty());
        kafka().admin().delete_topic(&topic).unwrap();
        eventually("a failed write", || write().is_err());
    }
}

#[test]
fn a_batch_over_the_topics_limit_fails_whole_and_later_records_go_on() {
    let topic = unique("small");
    kafka().create_topic(&topic, 1, &[("max.message.bytes", "2000")]);
    let mut producer = producer(ProducerOptions { max_record_bytes: 10_000, ..lingering() });
    let refused = producer.send(Outgoing::copy_of(&record([0; 10_001]), &topic), [], 0).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::TooLarge);

    let reports = send_all(&mut producer, &topic, [record("innocent"), record([0; 3000])]);
    assert_eq!(failures(&reports), [Some(ErrorKind::TooLarge); 2]);
    assert_eq!(failures(&send_all(&mut producer, &topic, [record("later")])), [None]);
}

#[test]
fn a_gapless_producer_dies_of_a_refused_batch() {
    let topic = unique("small");
    kafka().create_topic(&topic, 1, &[("max.message.bytes", "2000")]);
    let mut producer = producer(ProducerOptions { gapless: true, ..ProducerOptions::default() });
    assert_eq!(failures(&send_all(&mut producer, &topic, [record([0; 3000])])), [Some(ErrorKind::TooLarge)]);
    assert_eq!(producer.send(Outgoing::copy_of(&record("later"), &topic), [], 0).unwrap_err().kind(), ErrorKind::Fatal);
    assert!(kafka().read(&topic).is_empty());
}

#[test]
fn an_invalid_record_fails_its_whole_batch() {
    let topic = unique("compacted");
    kafka().create_topic(&topic, 1, &[("cleanup.policy", "compact")]);
    let reports = send_all(&mut producer(lingering()), &topic, [keyed("k", "v"), record("no key")]);
    assert_eq!(failures(&reports), [Some(ErrorKind::InvalidRecord); 2]);
}

#[test]
fn a_new_transactional_producer_fences_the_old_and_aborts_its_transaction() {
    let topic = kafka().topic("fenced", 1);
    let mut old = transactional(&topic);
    old.begin().unwrap();
    send_all(&mut old, &topic, numbered(0..2));

    let mut new = transactional(&topic);
    new.begin().unwrap();
    new.send(Outgoing::copy_of(&record("new"), &topic), [], 7).unwrap();
    new.commit().unwrap();
    let mut reports = Vec::new();
    new.poll(&mut reports);
    assert_eq!((reports[0].token, reports[0].result.as_ref().unwrap().offset), (7, 3));

    assert_eq!(old.commit().unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(offsets(&kafka().wait_for_records(&topic, 1)), [3]);
}

#[test]
fn a_transaction_with_a_refused_record_is_aborted_and_the_next_one_commits() {
    let topic = unique("small");
    kafka().create_topic(&topic, 1, &[("max.message.bytes", "2000")]);
    let mut producer = transactional(&topic);
    producer.begin().unwrap();
    send_all(&mut producer, &topic, [record("aborted")]);
    producer.send(Outgoing::copy_of(&record([0; 3000]), &topic), [], 0).unwrap();
    assert_eq!(producer.commit().unwrap_err().kind(), ErrorKind::TooLarge);
    producer.abort().unwrap();

    producer.begin().unwrap();
    send_all(&mut producer, &topic, [record("kept")]);
    producer.commit().unwrap();
    let records = kafka().wait_for_records(&topic, 1);
    assert_eq!(records.iter().map(|record| record.value().unwrap()).collect::<Vec<_>>(), [b"kept"]);
}
