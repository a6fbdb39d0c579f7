use serde_json::json;
use siding::letters::{Control, Query, Survey, now_ms};
use siding_core::{Header, Record, TopicPartition};
use siding_kafka::{Isolation, Outgoing, Producer, ProducerOptions, Reader};

use super::{numbers, report, run, shipments, wait_for_unresolved, with_headers};
use crate::support::{Run, eventually, kafka, keyed, unique};

#[test]
fn summarize_counts_by_reason_and_cause_and_ends_with_a_command_that_works() {
    let topic = kafka().topic("carrier.dlq", 3);
    kafka().produce(&topic, shipments(3000));

    let summary = report(&format!("summarize {topic}"));
    assert_eq!(numbers(&summary, ["letters", "unresolved"]), [3000, 3000]);
    let reasons =
        json!([{"reason": "ValidationError", "count": 2700}, {"reason": "DeserializationError", "count": 300}]);
    assert_eq!(summary["reasons"], reasons);
    let causes: Vec<_> = summary["causes"].as_array().unwrap().iter().map(|cause| &cause["pattern"]).collect();
    assert_eq!(causes, ["shipment <*>: location: expected str, got dict", "Unterminated string at: column <*>"]);

    let screen = run(&format!("summarize {topic}")).success().expect_stdout("2,700 (90.0%)").stdout;
    assert!(screen.lines().count() <= 24, "{screen}");
    let next = screen.lines().find_map(|line| line.strip_prefix("  siding show ")).unwrap();
    run(&format!("show {next}")).success().expect_stdout("location: expected str, got dict");

    let cause = summary["causes"][1]["id"].as_str().unwrap();
    for (filter, count) in [
        (format!("--cause {cause}"), 300),
        ("--reason validationerror --key SHP-00007".into(), 6),
        ("--where .[0]<100".into(), 90),
        ("--partition 0,2 --offsets 5-9".into(), 10),
        ("--since 1h --limit 7".into(), 7),
        ("--until 2020-01-01".into(), 0),
    ] {
        assert_eq!(report(&format!("summarize {topic} {filter}"))["letters"], count, "{filter}");
    }
    assert!(kafka().admin().topic(&format!("{topic}.ledger")).is_err(), "reading made a ledger");
}

#[test]
fn markers_are_not_letters_and_only_what_was_deleted_unresolved_is_lost() {
    let topic = unique("marked.dlq");
    kafka().create_topic(&topic, 1, &[("retention.ms", "86400000")]);
    let options = ProducerOptions { transactional_id: Some(unique("writer")), ..ProducerOptions::default() };
    let mut producer = Producer::new(&kafka().connection(), &options).unwrap();
    producer.init_transactions().unwrap();
    let hour_ago = now_ms() - 3_600_000;
    for record in shipments(4) {
        producer.begin().unwrap();
        let outgoing = Outgoing { timestamp: Some(hour_ago), ..Outgoing::copy_of(&record, &topic) };
        producer.send(outgoing, record.headers(), 0).unwrap();
        producer.commit().unwrap();
    }
    wait_for_unresolved(&topic, 4);
    assert_eq!(report(&format!("summarize {topic}"))["next_expiry"], hour_ago + 86_400_000);

    assert_eq!(report(&format!("discard {topic} --offsets 0-3 --why tests"))["discarded"], 0);
    assert_eq!(report(&format!("discard {topic} --offsets 0-3 --why tests --execute"))["discarded"], 2);
    assert_eq!(numbers(&report(&format!("summarize {topic}")), ["letters", "unresolved"]), [4, 2]);
    kafka().admin().delete_records(&TopicPartition::new(&*topic, 0), 5).unwrap();
    let summary = report(&format!("summarize {topic}"));
    assert_eq!(summary["retention"], json!({"ms": 86_400_000, "deleted": 5, "lost": 1}));
    assert_eq!(summary["letters"], 1);
}

#[test]
fn history_says_who_and_why_and_a_new_topic_inherits_nothing() {
    let topic = kafka().topic("reborn", 1);
    kafka().produce(&topic, shipments(5));
    let mut discard = kafka().siding(["discard", &topic, "--why", "test \x1b[2J orders", "--execute"]);
    discard.env("SIDING_USER", "on-call").finish().success();
    let history = run(&format!("history {topic}")).success().expect_stdout("on-call");
    history.expect_stdout(r"discarded: test \u{1b}[2J orders");

    kafka().admin().delete_topic(&topic).unwrap();
    eventually("the topic's end", || kafka().admin().topic(&topic).is_err());
    kafka().create_topic(&topic, 1, &[]);
    kafka().produce(&topic, shipments(3));
    assert_eq!(report(&format!("summarize {topic}"))["unresolved"], 3);
    let deed = &report(&format!("history {topic}"))["entries"][0];
    assert_eq!([&deed["kind"], &deed["count"], &deed["current"]], [&json!("discarded"), &json!(5), &json!(false)]);
}

#[test]
fn show_marks_the_bad_byte_and_lets_nothing_drive_the_terminal() {
    let topic = kafka().topic("prices", 1);
    let escape = "\x1b]0;title\x07\u{9b}2J";
    let binary = Record::new(0, None, None, Some(b"\x1b\xff\0\x01"), &[Header { name: b"\xff\x1b", value: None }]);
    let hostile = with_headers(escape, escape, &[("dlq.reason", escape), ("dlq.detail", escape), (escape, escape)]);
    kafka().produce(&topic, [keyed("sku", r#"{"a":1}{"a":2}"#), binary, hostile]);

    let marked = format!("{:11}{}\n{:18}^ byte 7", "", r#"{"a":1}{"a":2}"#, "");
    run(&format!("show {topic}:0:0")).success().expect_stdout("two JSON values are joined").expect_stdout(&marked);
    assert_eq!(run(&format!("show {topic}:0:1 --raw")).success().stdout_bytes, b"\x1b\xff\0\x01");
    for command in ["show", "show --full", "show --json", "summarize", "discard --why x"] {
        let output = run(&format!("{command} {topic}")).success();
        assert!(!output.stdout.contains(|c: char| c.is_control() && c != '\n'), "{output}");
    }
    run(&format!("show {topic}:0:9")).expect_status(1).expect_stderr("ends before offset 3");
    run(&format!("show {topic}:0")).expect_status(2).expect_stderr("TOPIC:PARTITION:OFFSET");
    run(&format!("show {topic} --since 01/11/2025")).expect_status(2).expect_stderr("write 2025-11-01");
    run(&format!("show {topic}-typo")).expect_status(1).expect_stderr("does not exist");
}

#[test]
fn a_survey_reads_each_letter_once_and_follows_the_ledger() {
    let topic = kafka().topic("followed", 2);
    let mut reader = Reader::new(&kafka().connection(), Isolation::Committed).unwrap();
    let mut survey = Survey::new(&topic, Query::default());
    let mut update = || {
        let mut news = 0;
        survey.update(&mut reader, &Control::default(), |_| news += 1).unwrap();
        let counts = survey.report().counts;
        [news, counts.letters, counts.unresolved]
    };
    kafka().produce(&topic, shipments(20));
    assert_eq!([update(), update()], [[20, 20, 20], [0, 20, 20]]);
    run(&format!("discard {topic} --reason DeserializationError --why junk --execute")).success();
    kafka().produce(&topic, shipments(5));
    assert_eq!(update(), [5, 25, 23]);
}
