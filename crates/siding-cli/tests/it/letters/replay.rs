use serde_json::json;
use siding::letters::{Control, Destination, Replay, Request, now_ms};
use siding_core::{Header, Record, TopicPartition, envelope};

use super::{exactly, letter, numbers, report, run, shipments, values, wait_for_unresolved, with_headers};
use crate::support::{Run, eventually, kafka, keyed, unique};

#[test]
fn an_old_price_overwrites_a_newer_one_only_when_told_to() {
    let (prices, letters) = (kafka().topic("prices", 1), kafka().topic("prices.dlq", 1));
    kafka().produce(&prices, [keyed("tea", "10"), keyed("jam", "20"), keyed("tea", "11")]);
    kafka().produce(&letters, [letter(&prices, 0, 0, "tea", "10"), letter(&prices, 0, 1, "jam", "20")]);
    let group = unique("pricing");
    kafka().commit(&group, &prices, [(0, 3)]);
    let counts = |report: &_| numbers(report, ["selected", "superseded", "sent"]);

    assert_eq!(counts(&report(&format!("replay {letters}"))), [2, 1, 0]);
    run(&format!("replay {letters} --since 2025-11-01"))
        .success()
        .expect_stdout("from 2025-11-01 00:00:00 UTC")
        .expect_stdout(&format!("seen by     {group}"))
        .expect_stdout("--superseded skip");
    let refused = run(&format!("replay {letters} --execute --json")).expect_status(1).expect_stderr("nothing was sent");
    assert_eq!(counts(&refused.json()), [2, 1, 0]);

    assert_eq!(counts(&report(&format!("replay {letters} --superseded skip --execute"))), [2, 1, 1]);
    assert_eq!(values(&exactly(&prices, 4)), ["10", "20", "11", "20"]);
    wait_for_unresolved(&letters, 1);
    assert_eq!(counts(&report(&format!("replay {letters} --superseded send --execute"))), [1, 1, 1]);
    assert_eq!(values(&exactly(&prices, 5))[4], "10");
}

#[test]
fn a_price_that_arrives_after_the_plan_is_safe_too_and_so_is_a_trimmed_source() {
    let (prices, letters) = (kafka().topic("prices", 1), kafka().topic("prices.dlq", 1));
    kafka().produce(&prices, [keyed("tea", "10"), keyed("jam", "20")]);
    kafka().produce(&letters, [letter(&prices, 0, 0, "tea", "10"), letter(&prices, 0, 1, "jam", "20")]);
    let request = Request { topic: Some(letters.clone()), ..Request::default() };
    let replay = Replay::prepare(&kafka().connection(), request, &Control::default()).unwrap();
    assert_eq!(replay.plan().superseded, 0);

    kafka().produce(&prices, [keyed("tea", "11")]);
    kafka().produce(&letters, [letter(&prices, 0, 2, "tea", "11")]);
    let outcome = replay.execute(&Default::default(), &Control::default()).unwrap();
    assert_eq!((outcome.sent, outcome.skipped, outcome.is_complete()), (1, 1, false));
    assert_eq!(values(&exactly(&prices, 4)), ["10", "20", "11", "20"]);

    wait_for_unresolved(&letters, 2);
    kafka().admin().delete_records(&TopicPartition::new(&*prices, 0), 3).unwrap();
    run(&format!("replay {letters} --execute")).expect_status(1).expect_stdout("does not reach back far enough");
}

#[test]
fn records_go_to_their_partitions_in_source_order_once_and_with_a_fresh_time() {
    let (source, letters) = (kafka().topic("orders", 3), kafka().topic("orders.dlq", 2));
    let scrambled = [(0, 9), (1, 4), (0, 7), (1, 9), (1, 2)];
    let aged = |(partition, offset)| {
        let mut record = letter(&source, 2, offset, "k", &format!("v{offset}"));
        record.timestamp = Some(now_ms() - 3_600_000);
        (partition, record)
    };
    kafka().produce_to(&letters, scrambled.map(aged));
    let started = now_ms();

    let done = report(&format!("replay {letters} --to-source --superseded send --why fixed --execute"));
    assert_eq!(numbers(&done, ["selected", "duplicates", "sent"]), [4, 1, 4]);
    let sent = exactly(&source, 4);
    assert_eq!(values(&sent), ["v2", "v4", "v7", "v9"]);
    assert!(kafka().read_partitions(&source).iter().all(|(at, it)| *at == 2 && it.timestamp >= Some(started)));
    let added = [Header::text(envelope::REPLAY_COUNT, "1"), Header::text(envelope::REPLAY_FIRST_OFFSET, "2")];
    assert_eq!(sent[0].headers().collect::<Vec<_>>(), added);

    wait_for_unresolved(&letters, 0);
    let deed = &report(&format!("history {letters}"))["entries"][0];
    assert_eq!([&deed["to"], &deed["count"], &deed["why"]], [&json!([source]), &json!(4), &json!("fixed")]);
}

#[test]
fn a_letter_that_cannot_be_repaired_or_sent_does_not_stop_the_rest() {
    for mode in ["--execute", "--execute --at-least-once"] {
        let (letters, out) = (kafka().topic("mixed.dlq", 1), unique("small"));
        kafka().create_topic(&out, 1, &[("max.message.bytes", "2000"), ("cleanup.policy", "compact")]);
        let large = json!({"v": "x".repeat(3000)}).to_string();
        let payloads = [r#"{"v":1}"#, r#"{"v":"#, &large, r#"{"w":1}"#, r#"{"v":5}"#];
        kafka().produce(&letters, payloads.map(|value| with_headers("k", value, &[("dlq.reason", "Bad")])));
        kafka().produce(&letters, [Record::new(0, None, None, Some(br#"{"v":6}"#), &[])]);

        let done = run(&format!("replay {letters} --to-topic {out} --map .v {mode} --json")).expect_status(1).json();
        assert_eq!([&done["sent"], &done["failed"]["count"], &done["unsendable"]["count"]], [2, 4, 2], "{done:#}");
        assert_eq!(values(&exactly(&out, 2)), ["1", "5"]);
        wait_for_unresolved(&letters, 4);
    }
}

#[test]
fn a_record_that_the_broker_refuses_in_a_large_transaction_fails_alone() {
    let (letters, out) = (kafka().topic("large.dlq", 1), kafka().topic("shrunk", 1));
    let value = |n| if n == 3500 { "x".repeat(200_000) } else { format!("{n}") };
    kafka().produce(&letters, (0..5000).map(|n| with_headers("k", &value(n), &[("dlq.reason", "Bad")])));
    let destination = Some(Destination::Topic(out.clone()));
    let request = Request { topic: Some(letters), destination, ..Request::default() };
    let replay = Replay::prepare(&kafka().connection(), request, &Control::default()).unwrap();
    kafka().admin().set_topic_config(&out, &[("max.message.bytes", "150000")]).unwrap();
    eventually("the new limit", || {
        kafka().admin().topic_config(&out).unwrap().number("max.message.bytes") == Some(150_000)
    });

    let outcome = replay.execute(&Default::default(), &Control::default()).unwrap();
    assert_eq!((outcome.sent, outcome.failed.count, outcome.stopped), (4999, 1, None));
    assert!(values(&exactly(&out, 4999)) == (0..5000).filter(|&n| n != 3500).map(value).collect::<Vec<_>>());
}

#[test]
fn a_missing_payload_is_fetched_or_refused_and_never_sent_as_a_null() {
    let (source, letters) = (kafka().topic("shared", 1), kafka().topic("dlq.shared", 1));
    kafka().produce(&source, [keyed("a", "gone"), with_headers("b", "kept", &[("trace", "t")])]);
    let empty = |offset| {
        let headers =
            [("__dlq.errors.topic", &*source), ("__dlq.errors.partition", "0"), ("__dlq.errors.offset", offset)];
        Record::new(0, None, None, None, &headers.map(|(name, value)| Header::text(name, value)))
    };
    kafka().produce(&letters, ["0", "1"].map(empty));
    kafka().admin().delete_records(&TopicPartition::new(&*source, 0), 1).unwrap();

    run(&format!("replay {letters} --execute")).expect_status(1).expect_stdout("cannot be fetched from the source");
    let records = exactly(&source, 2);
    assert_eq!(super::content(&records[1]), super::content(&records[0]));
    wait_for_unresolved(&letters, 1);
}

#[test]
fn a_replay_stops_when_what_it_sends_comes_straight_back() {
    let (letters, out) = (kafka().topic("loop.dlq", 1), kafka().topic("loop", 1));
    kafka().produce(&letters, shipments(5000));
    let mut replay = kafka().siding(["replay", &letters, "--to-topic", &out, "--rate", "50", "--execute"]).start();
    kafka().produce(&letters, kafka().wait_for_records(&out, 30));
    replay.wait().expect_status(1).expect_stderr("came straight back").expect_stdout("remaining");
}

#[test]
fn a_replay_with_nowhere_to_go_says_so_and_changes_nothing() {
    let letters = kafka().topic("lost.dlq", 1);
    kafka().produce(&letters, shipments(3));
    for (options, advice) in [
        ("--to-source".to_owned(), "--assume-source"),
        (format!("--to-topic {letters}-typo"), "does not exist"),
        (format!("--to-topic {letters}"), "the dead-letter topic itself"),
    ] {
        run(&format!("replay {letters} {options} --execute")).expect_status(1).expect_stderr(advice);
    }
    assert!(kafka().admin().topic(&format!("{letters}.ledger")).is_err());

    let (ledger, out) = (format!("{letters}.ledger"), kafka().topic("found", 1));
    kafka().create_topic(&ledger, 1, &[]);
    kafka().produce(&ledger, [keyed("", "a stray record")]);
    run(&format!("replay {letters} --to-topic {out}")).success().expect_stdout("are not entries");
    kafka().produce(&ledger, [keyed("", r#"{"version":2}"#)]);
    run(&format!("replay {letters} --to-topic {out}")).expect_status(1).expect_stderr("upgrade");
}
