//! `siding skip`.

use siding_core::engine::note::{Note, Open};
use siding_core::{Header, Record, TopicPartition, envelope};
use siding_kafka::admin::Commit;

use super::fixtures::{Consumer, POISON, price, prices};
use crate::support::{Output, Run, eventually, kafka, record, unique};

/// A group that has committed 3 of 10 records, of which the one at 6 is bad.
struct Wedged {
    group: String,
    topic: String,
    dlq: String,
}

impl Wedged {
    fn new() -> Self {
        let (group, topic) = (unique("pricing"), kafka().topic("prices", 1));
        kafka().produce(&topic, prices(10, Some(6)));
        kafka().commit(&group, &topic, [(0, 3)]);
        Self { dlq: format!("{group}.dlq"), group, topic }
    }

    fn skip(&self, offset: i64, options: &[&str]) -> Output {
        kafka().siding(["skip", &self.group, &format!("{}:0:{offset}", self.topic)]).args(options).finish()
    }

    fn committed(&self) -> Option<i64> {
        kafka().committed(&self.group, &self.topic, 0)
    }

    fn saved(&self) -> Vec<i64> {
        kafka()
            .read(&self.dlq)
            .iter()
            .map(|letter| envelope::number(letter, envelope::SOURCE_OFFSET).unwrap())
            .collect()
    }
}

#[test]
fn it_plans_then_saves_the_record_and_its_bystanders_then_moves_and_only_once() {
    let wedged = Wedged::new();
    wedged.skip(6, &[]).success().expect_stdout("from 3 to 7").expect_stdout("Add --execute");
    assert_eq!(wedged.committed(), Some(3));
    assert!(kafka().admin().topic(&wedged.dlq).is_err());

    let done = wedged.skip(6, &["--execute", "--json", "--why", "two objects"]).success().json();
    assert_eq!((wedged.committed(), wedged.saved()), (Some(7), vec![3, 4, 5, 6]));
    let letters = kafka().read(&wedged.dlq);
    assert_eq!((letters[0].value(), letters[3].value()), (price(3).value(), Some(POISON.as_bytes())));
    let causes = &kafka().siding(["summarize", &wedged.dlq, "--json"]).finish().success().json()["causes"];
    assert_eq!([&causes[0]["id"], &causes[1]["id"]], [&done["bystander_cause"], &done["cause"]]);
    assert_eq!((&causes[0]["reason"], &causes[0]["count"]), (&"Skipped".into(), &3.into()));
    kafka().siding(["history", &wedged.dlq]).finish().success().expect_stdout("two objects");
    kafka().siding(["audit", &wedged.dlq]).finish().success();

    wedged.skip(6, &["--execute"]).success().expect_stdout("already past");
    wedged.skip(1, &["--execute"]).success().expect_stdout("already past");
    assert_eq!((wedged.committed(), wedged.saved().len()), (Some(7), 4));

    // As when an earlier try was killed between saving and moving.
    kafka().commit(&wedged.group, &wedged.topic, [(0, 2)]);
    wedged.skip(6, &["--execute"]).success();
    assert_eq!((wedged.committed(), wedged.saved()), (Some(7), vec![3, 4, 5, 6, 2]));
}

#[test]
fn nothing_moves_unless_every_record_is_safe() {
    let wedged = Wedged::new();
    let big = Record::new(0, None, None, Some(&[b'x'; 9000]), &[Header::text("h", "v")]);
    kafka().produce(&wedged.topic, [big, record("{")]);
    let [small, compacted] = ["small", "compacted"].map(unique);
    kafka().create_topic(&small, 1, &[("max.message.bytes", "4000")]);
    kafka().create_topic(&compacted, 1, &[("cleanup.policy", "compact")]);

    wedged.skip(11, &["--execute", "--to-topic", &small]).expect_status(1).expect_stderr("max.message.bytes");
    wedged.skip(6, &["--execute", "--to-topic", &compacted]).expect_status(1).expect_stderr("is compacted");
    wedged.skip(6, &["--execute", "--to-topic", &wedged.topic]).expect_status(2);
    wedged.skip(12, &["--execute"]).expect_status(1).expect_stderr("it holds 0 to 11");
    assert_eq!(wedged.committed(), Some(3));

    let mistyped = Wedged { group: unique("pricign"), ..wedged };
    mistyped.skip(6, &["--execute"]).expect_status(1).expect_stderr("check the name");
    assert_eq!(mistyped.committed(), None);
}

#[test]
fn it_waits_for_the_application_to_stop_and_starts_from_the_commit_that_that_left() {
    let wedged = Wedged::new();
    let consumer = Consumer::join(kafka(), &wedged.group, &wedged.topic);
    wedged.skip(6, &["--execute"]).expect_status(1).expect_stderr("Stop the application");

    let mut skip =
        kafka().siding(["skip", &wedged.group, &format!("{}:0:6", wedged.topic), "--execute", "--wait"]).start();
    skip.wait_for_log("stop the application now");
    consumer.commit([(0, 5)]);
    eventually("the commit", || wedged.committed() == Some(5));
    drop(consumer);
    skip.wait().success();
    assert_eq!((wedged.committed(), wedged.saved()), (Some(7), vec![5, 6]));
}

#[test]
fn a_stopped_pipeline_keeps_what_its_note_says_of_other_records() {
    let wedged = Wedged::new();
    let open = |offsets: &[i64]| offsets.iter().map(|&offset| Open { offset, debt: None }).collect();
    let note = Note { frontier: 10, open: open(&[3, 6, 8]), ..Note::default() };
    let commit =
        Commit { partition: TopicPartition::new(&*wedged.topic, 0), offset: 3, metadata: note.encode(None).into() };
    kafka().admin().commit(&wedged.group, &[commit]).unwrap();

    wedged.skip(6, &["--execute"]).success();
    assert_eq!(wedged.saved(), [3, 6]);
    let commit = kafka().admin().commits_of(&wedged.group).unwrap().remove(0);
    assert_eq!(Note::decode(&commit.metadata, 8, None), Some(Note { open: open(&[8]), ..note }));
}
