//! The dead-letter topic: its creation, and life without it.

use siding_core::{TopicPartition, envelope};
use siding_kafka::Outgoing;

use super::{Line, header, ids, reasons};
use crate::support::{Run, eventually, free_port, http_get, kafka, keyed, record, unique};

const NO_TOPIC: &str = "sink: stdout\ndead_letter: {create: false}";

fn with_a_bad_second_record() -> Line {
    let line = Line::new(1);
    kafka().produce(&line.source, ["0", "[1][1]", "2", "3"].map(record));
    line
}

#[test]
fn a_record_stays_owed_across_a_restart_and_nothing_is_repeated() {
    let line = with_a_bad_second_record();
    assert_eq!(line.until_idle(NO_TOPIC).expect_status(3).stdout, "0\n2\n3\n");
    assert_eq!(kafka().committed(&line.name, &line.source, 0), Some(1));

    let port = free_port();
    let mut process = line.start(&format!("{NO_TOPIC}\nlisten: 127.0.0.1:{port}"));
    let get = |path| http_get(&format!("http://127.0.0.1:{port}/{path}"));
    let shows = |text: &str| get("metrics").is_some_and(|metrics| metrics.contains(text));
    kafka().produce(&line.source, [record("4")]);
    process.wait_until("the record behind", |it| it.stdout() == "4\n");
    eventually("the debt", || shows(&format!("siding_dead_letters_owed{{group=\"{}\"}} 1", line.name)));
    eventually("the alert", || shows("alertname=\"DeadLetterUnavailable\""));
    eventually("the probes", || get("healthz").and(get("readyz")));

    kafka().create_topic(&line.letters, 1, &[]);
    let letters = kafka().wait_for_records(&line.letters, 1);
    assert_eq!(letters[0].value(), Some(&b"[1][1]"[..]));
    assert!(header(&letters[0], envelope::DETAIL).contains("second"), "the detail outlives the restart");
    eventually("the commit", || kafka().committed(&line.name, &line.source, 0) == Some(5));
    let counted = format!("siding_dead_letters_total{{topic=\"{}\",reason=\"DeserializationError\"}} 1", line.source);
    eventually("the count, and the end of the alert", || shows(&counted) && !shows("DeadLetterUnavailable"));
    assert_eq!(process.terminate().success().stdout, "4\n");
    assert_eq!(kafka().read(&line.letters).len(), 1);
}

#[test]
fn drop_logs_the_record_and_commits_past_it() {
    let line = with_a_bad_second_record();
    let output = line.until_idle("sink: stdout\ndead_letter: {create: false, if_unavailable: drop}").expect_status(3);
    let logged = format!("dropped {}:0:1", line.source);
    assert!(output.stderr.lines().any(|log| log.contains("ERROR") && log.contains(&logged)), "{output}");
    assert_eq!(kafka().committed(&line.name, &line.source, 0), Some(4));
}

#[test]
fn an_owed_record_that_kafka_deletes_is_reported_lost() {
    let line = with_a_bad_second_record();
    line.until_idle(NO_TOPIC).expect_status(3);
    kafka().admin().delete_records(&TopicPartition::new(&*line.source, 0), 3).unwrap();
    kafka().create_topic(&line.letters, 1, &[]);
    line.until_idle(NO_TOPIC).expect_stderr("Kafka deleted 1 records");
    assert_eq!(kafka().committed(&line.name, &line.source, 0), Some(4));
}

#[test]
fn a_topic_that_is_deleted_after_its_first_letter_loses_no_later_one() {
    let line = with_a_bad_second_record();
    kafka().create_topic(&line.letters, 1, &[]);
    let mut process = line.start(NO_TOPIC);
    kafka().wait_for_records(&line.letters, 1);
    kafka().admin().delete_topic(&line.letters).unwrap();
    eventually("the deletion", || kafka().admin().topic(&line.letters).is_err());
    kafka().produce(&line.source, ["4 4", "5"].map(record));
    process.wait_for_log("dead letters cannot be written");
    process.wait_until("the record behind", |it| it.stdout().ends_with("5\n"));
    assert_eq!(kafka().committed(&line.name, &line.source, 0).map(|offset| offset <= 4), Some(true));

    kafka().create_topic(&line.letters, 2, &[]);
    assert_eq!(ids(&kafka().wait_for_records(&line.letters, 1)), [4]);
}

#[test]
fn a_letter_too_large_for_its_topic_holds_up_no_other_and_follows_once_it_fits() {
    let line = Line::new(1);
    kafka().create_topic(&line.letters, 1, &[("max.message.bytes", "5000")]);
    let mut noise = fastrand::Rng::with_seed(1);
    let large: String = "0 ".chars().chain(std::iter::repeat_with(|| noise.alphanumeric()).take(20_000)).collect();
    kafka().produce(&line.source, [&*large, "1 1", "2"].map(record));
    let mut process = line.start(NO_TOPIC);
    assert_eq!(ids(&kafka().wait_for_records(&line.letters, 1)), [1]);
    process.wait_for_log("max.message.bytes");

    kafka().admin().set_topic_config(&line.letters, &[("max.message.bytes", "50000")]).unwrap();
    assert_eq!(kafka().wait_for_records(&line.letters, 2)[1].value(), Some(large.as_bytes()));
}

#[test]
fn a_record_that_fitted_its_source_only_compressed_still_becomes_a_letter() {
    let line = Line::new(1);
    let mut connection = kafka().connection();
    connection.set("compression.type", "gzip");
    let mut producer = siding_kafka::Producer::new(&connection, &Default::default()).unwrap();
    let large = keyed("k", "x".repeat(3_000_000));
    producer.send(Outgoing::copy_of(&large, &line.source), [], 0).unwrap();
    producer.flush(&mut Vec::new()).unwrap();

    line.until_idle("sink: stdout").success();
    let letters = kafka().read(&line.letters);
    assert_eq!(reasons(&letters), ["DeserializationError"]);
    assert!(letters[0].value() == large.value());
}

#[test]
fn the_created_topic_outlasts_its_source_and_has_room_for_its_records() {
    let (source, day) = (unique("source"), 24 * 3600 * 1000_i64);
    kafka().create_topic(&source, 2, &[("retention.ms", &(40 * day).to_string()), ("max.message.bytes", "3000000")]);
    let line = Line::reading(source);
    line.until_idle("sink: stdout").success();

    let config = kafka().admin().topic_config(&line.letters).unwrap();
    assert_eq!((config.number("retention.ms"), config.get("cleanup.policy")), (Some(80 * day), Some("delete")));
    assert!(config.number("max.message.bytes") > Some(3_002_000));
    let ledger = kafka().admin().topic_config(&envelope::ledger_topic(&line.letters)).unwrap();
    assert_eq!(ledger.number("retention.ms"), Some(-1));
}

#[test]
fn a_source_that_does_not_exist_is_named_at_once() {
    let line = Line::reading(unique("typo"));
    line.command("sink: stdout").finish().expect_status(1).expect_stderr(&line.source).expect_stderr("does not exist");
}
