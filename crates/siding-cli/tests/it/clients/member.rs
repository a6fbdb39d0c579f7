//! Members of a group: handovers, commits, and moving about in a partition.

use siding_core::{Offset, TopicPartition};
use siding_kafka::admin::{Commit, GroupProtocol};
use siding_kafka::{Connection, Embedded, ErrorKind, Producer, ProducerOptions};

use super::consumer::Consumer;
use super::{numbered, offsets, send_all, transactional, write_three_transactions};
use crate::support::{eventually, kafka, record, unique};

fn connection(settings: &[(&str, &str)]) -> Connection {
    let mut connection = kafka().connection();
    settings.iter().for_each(|(name, value)| connection.set(name, value));
    connection
}

fn consumer_of(topic: &str) -> Consumer {
    Consumer::join(&kafka().connection(), &unique("group"), topic)
}

fn hands_over_without_a_gap_or_a_repeat(protocol: &str, described_as: GroupProtocol) {
    const EACH: Offset = 20_000;
    let (topic, group) = (kafka().topic("handover", 4), unique("handover"));
    kafka().produce_to(&topic, (0..4).flat_map(|partition| (0..EACH).map(move |_| (partition, record([0; 100])))));
    let connection = connection(&[("group.protocol", protocol)]);
    let join = || {
        let mut consumer = Consumer::join(&connection, &group, &topic);
        // So slow that every rebalance finds records fetched ahead.
        consumer.pace = 3;
        consumer
    };

    let mut first = join();
    first.until("a first record", |it| it.owned.len() == 4 && !it.records.is_empty());
    let mut second = join();
    eventually("an even share", || {
        first.turn();
        second.turn();
        first.owned.len() == 2 && !second.records.is_empty()
    });
    assert_eq!(first.revoked, 2, "only the partitions that move are revoked");
    let described = kafka().admin().describe_group(&group).unwrap();
    assert_eq!((described.protocol, described.members.len()), (described_as, 2));

    first.member.start_close();
    eventually("the first member's leave", || {
        first.turn();
        second.turn();
        first.closed && second.owned.len() == 4
    });
    second.pace = 100_000;
    second.until("the ends", |it| it.ends.values().filter(|&&end| end == EACH).count() == 4);

    for partition in 0..4 {
        let seen = offsets(&[first.records_of(partition), second.records_of(partition)].concat());
        assert!(seen.iter().copied().eq(0..EACH), "partition {partition} gave {} records", seen.len());
    }
    assert_eq!((first.errors, second.errors, first.lost + second.lost), (vec![], vec![], 0));
}

#[test]
fn a_classic_group_hands_over_without_a_gap_or_a_repeat() {
    hands_over_without_a_gap_or_a_repeat("classic", GroupProtocol::Classic);
}

#[test]
fn a_kip_848_group_hands_over_without_a_gap_or_a_repeat() {
    hands_over_without_a_gap_or_a_repeat("consumer", GroupProtocol::Consumer);
}

#[test]
fn a_commit_carries_its_note_and_one_refusal_is_reported_for_all_of_it() {
    let (topic, group) = (kafka().topic("notes", 2), unique("notes"));
    let at = |partition| TopicPartition::new(&*topic, partition);
    let mut consumer = Consumer::join(&kafka().connection(), &group, &topic);
    consumer.until("both partitions", |it| it.owned.len() == 2);

    let (full, over) = ("n".repeat(4096), "n".repeat(4097));
    consumer.member.commit(&[(at(0), 7, &full), (at(1), 8, &over), (at(2), 9, "")]);
    consumer.until("the results", |it| !it.commits.is_empty());
    consumer.commits.sort_by_key(|commit| commit.offset);
    let kinds: Vec<_> = consumer.commits.iter().map(|commit| commit.result.as_ref().err().map(|e| e.kind())).collect();
    assert_eq!(kinds, [ErrorKind::MetadataTooLarge, ErrorKind::MetadataTooLarge, ErrorKind::MembershipLost].map(Some));
    let stored = Commit { partition: at(0), offset: 7, metadata: full.into_bytes() };
    assert_eq!(kafka().admin().commits_of(&group).unwrap(), std::slice::from_ref(&stored));

    // The same offset again must still replace the note.
    consumer.member.commit(&[(at(0), 7, "changed")]);
    consumer.until("the next result", |it| it.commits.len() == 4);
    assert_eq!(consumer.commits[3].result, Ok(()));
    assert_eq!(kafka().admin().commits_of(&group).unwrap()[0].metadata, b"changed");
    assert_eq!(kafka().admin().commit(&group, &[stored]).unwrap_err().kind(), ErrorKind::GroupNotEmpty);
}

#[test]
fn aborted_records_and_markers_are_passed_over_up_to_the_end() {
    let topic = kafka().topic("markers", 1);
    write_three_transactions(&mut transactional(&topic), &topic);
    let mut consumer = consumer_of(&topic);
    consumer.until("the end past the last marker", |it| it.ends.get(&0) == Some(&8));
    assert_eq!(offsets(&consumer.records_of(0)), [0, 1, 6]);
}

#[test]
fn pause_resume_and_seek_go_on_at_the_exact_record() {
    let topic = kafka().topic("moving", 2);
    let partition = TopicPartition::new(&*topic, 0);
    kafka().produce_to(&topic, numbered(0..100).map(|record| (0, record)));
    let mut consumer = consumer_of(&topic);
    consumer.pace = 1;
    consumer.until("five records", |it| it.records.len() == 5);

    consumer.member.pause(&partition);
    consumer.pace = 1000;
    kafka().produce_to(&topic, [(1, record("other"))]);
    consumer.until("the other partition", |it| it.records_of(1).len() == 1);
    assert_eq!(consumer.records_of(0).len(), 5);

    consumer.member.resume(&partition);
    consumer.until("the end", |it| it.ends.get(&0) == Some(&100));
    consumer.member.pause(&partition);
    consumer.member.seek(&partition, 98);
    consumer.member.resume(&partition);
    consumer.until("the last two again", |it| it.records_of(0).len() >= 102);
    assert_eq!(offsets(&consumer.records_of(0)), (0..100).chain(98..100).collect::<Vec<_>>());
}

#[test]
fn deleted_records_halt_the_partition_until_a_seek() {
    let topic = kafka().topic("trimmed", 1);
    let partition = TopicPartition::new(&*topic, 0);
    kafka().produce(&topic, numbered(0..10));
    kafka().admin().delete_records(&partition, 6).unwrap();
    let mut consumer = consumer_of(&topic);
    consumer.until("an error", |it| !it.errors.is_empty());
    let error = &consumer.errors[0];
    assert_eq!((error.kind(), error.position()), (ErrorKind::OutOfRange, Some((&partition, 0))));

    consumer.member.seek(&partition, 6);
    consumer.until("the end", |it| it.ends.get(&0) == Some(&10));
    assert_eq!((offsets(&consumer.records_of(0)), consumer.errors.len()), (vec![6, 7, 8, 9], 1));
}

#[test]
fn a_missing_topic_is_reported_and_read_once_it_exists() {
    let topic = unique("late");
    let mut consumer = consumer_of(&topic);
    consumer.until("an error", |it| !it.errors.is_empty());
    assert!(consumer.errors[0].to_string().contains(&format!("`{topic}`: the topic does not exist")));
    assert!(!kafka().admin().topic_names().unwrap().contains(&topic));

    kafka().create_topic(&topic, 1, &[]);
    kafka().produce(&topic, numbered(0..3));
    consumer.until("its records", |it| it.records.len() == 3);
}

#[test]
fn a_deleted_topic_is_reported_and_taken_away() {
    let topic = kafka().topic("doomed", 1);
    let mut consumer = consumer_of(&topic);
    consumer.until("the end", |it| !it.ends.is_empty());
    kafka().admin().delete_topic(&topic).unwrap();
    consumer.until("the loss of the topic", |it| {
        it.owned.is_empty() && it.errors.iter().any(|error| error.kind() == ErrorKind::UnknownTopic)
    });
}

#[test]
fn a_member_that_stops_polling_loses_its_partitions_and_commits_nothing() {
    let (topic, group) = (kafka().topic("idle", 1), unique("idle"));
    let impatient = connection(&[("session.timeout.ms", "3000"), ("max.poll.interval.ms", "3000")]);
    let mut consumer = Consumer::join(&impatient, &group, &topic);
    consumer.until("the partition", |it| !it.owned.is_empty());
    eventually("the loss", || consumer.member.assignment_lost());

    consumer.member.commit(&[(TopicPartition::new(&*topic, 0), 5, "")]);
    consumer.until("the partition again", |it| it.lost > 0 && !it.owned.is_empty());
    assert_eq!(consumer.commits[0].result.as_ref().unwrap_err().kind(), ErrorKind::MembershipLost);
    assert_eq!(kafka().committed(&group, &topic, 0), None);
}

#[test]
fn the_embedded_broker_serves_a_group_and_keeps_its_notes() {
    let broker = Embedded::start().unwrap();
    broker.create_topic("orders", 1).unwrap();
    let mut producer = Producer::new(&broker.connection(), &ProducerOptions::default()).unwrap();
    send_all(&mut producer, "orders", numbered(0..3));

    let mut consumer = Consumer::join(&broker.connection(), "billing", "orders");
    consumer.until("the records", |it| it.records.len() == 3);
    consumer.member.commit(&[(TopicPartition::new("orders", 0), 3, "note")]);
    consumer.until("the commit", |it| !it.commits.is_empty());
    let commits = siding_kafka::Admin::new(&broker.connection()).unwrap().commits_of("billing").unwrap();
    assert_eq!((commits[0].offset, &commits[0].metadata[..]), (3, &b"note"[..]));
}
