//! `siding stuck`.

use serde_json::{Value, json};
use siding_core::engine::note::{Debt, Note, Open};
use siding_core::{Reason, TopicPartition};
use siding_kafka::admin::Commit;

use super::fixtures::{Consumer, open_transaction, price, prices};
use crate::support::{Run, free_port, kafka, record, siding, unique};

#[test]
fn each_kind_of_stall_is_named() {
    let (kafka, prefix) = (kafka(), unique("kinds"));
    let set_up = |kind: &str, poison, commit: Option<i64>| {
        let (group, topic) = (format!("{prefix}.{kind}"), kafka.topic("prices", 1));
        kafka.produce(&topic, prices(20, poison));
        kafka.commit(&group, &topic, commit.map(|offset| (0, offset)));
        (group, topic)
    };
    let (group, topic) = set_up("blocking_record", Some(12), Some(5));
    let _blocked = Consumer::join(kafka, &group, &topic);
    let (group, topic) = set_up("never_committed", Some(0), None);
    let _new = Consumer::join(kafka, &group, &topic);
    set_up("no_consumers", None, Some(5));
    let _open = open_transaction(kafka, &set_up("open_transaction", None, Some(20)).1);
    let (_, topic) = set_up("records_lost", None, Some(5));
    kafka.admin().delete_records(&TopicPartition::new(topic, 0), 10).unwrap();
    let (group, topic) = set_up("owed_dead_letters", Some(7), None);
    let debt = Some(Debt { reason: Reason::DeserializationError, status: None });
    let note = Note { frontier: 20, open: vec![Open { offset: 7, debt }], ..Note::default() };
    let commit = Commit { partition: TopicPartition::new(topic, 0), offset: 7, metadata: note.encode(None).into() };
    kafka.admin().commit(&group, &[commit]).unwrap();
    set_up("caught_up", Some(3), Some(20));

    let report =
        kafka.siding(["stuck", &format!("{prefix}.*"), "--window", "1s", "--json"]).finish().expect_status(3).json();
    let stuck = report["stuck"].as_array().unwrap();
    stuck.iter().for_each(|it| assert_eq!(it["group"], format!("{prefix}.{}", it["kind"].as_str().unwrap())));
    let found: Value = stuck.iter().map(|it| json!([it["kind"], it["committed"], it["suspect"]["offset"]])).collect();
    let expected = json!([
        ["blocking_record", 5, 12],
        ["never_committed", null, 0],
        ["no_consumers", 5, 5],
        ["open_transaction", 20, null],
        ["owed_dead_letters", 7, 7],
        ["records_lost", 5, 10],
    ]);
    assert_eq!(found, expected);
}

#[test]
fn the_suspect_is_the_first_record_unlike_its_neighbours_however_far_beyond_the_commit() {
    let (kafka, group) = (kafka(), unique("odd"));
    let topic = kafka.topic("mixed", 4);
    let framed = |id: u8| record([0, 0, 0, 0, id, 2, 4]);
    let utf16: Vec<u8> = "{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    kafka.produce_to(&topic, prices(9500, Some(9400)).map(|it| (0, it)));
    for (partition, odd) in [(1, record(json!({"blob": "x".repeat(200_000)}).to_string())), (2, record(utf16))] {
        kafka.produce_to(&topic, (0..30).map(price).chain([odd, price(0)]).map(|it| (partition, it)));
    }
    kafka.produce_to(&topic, (0..32).map(|at| (3, framed(if at == 30 { 8 } else { 7 }))));
    kafka.commit(&group, &topic, (0..4).map(|partition| (partition, 10)));

    let output = kafka.siding(["stuck", &group, "--window", "200ms"]).finish().expect_status(3);
    for (suspect, words) in [("0:9400", "JSON"), ("1:30", "far larger"), ("2:30", "UTF-16"), ("3:30", "schema id 8")] {
        let line = output.stdout.lines().find(|line| line.contains(&format!("suspect  {topic}:{suspect}: ")));
        assert!(line.is_some_and(|line| line.contains(words)), "{suspect}: {output}");
    }
    output.expect_stdout(&format!("siding skip {group} {topic}:0:9400"));
}

#[test]
fn what_cannot_be_seen_is_not_called_healthy() {
    kafka()
        .siding(["stuck", &unique("nobody")])
        .finish()
        .expect_status(1)
        .expect_stderr("A share group has no offsets");
    siding(["stuck", "-b", &format!("127.0.0.1:{}", free_port())]).finish().expect_status(1);
}
