//! `siding audit`.

use std::collections::BTreeMap;

use siding_core::{Header, Record, TopicPartition};

use super::fixtures::prices;
use crate::support::{Run, eventually, kafka, unique};

const YEAR_MS: &str = "31536000000";
const ROOMY: (&str, &str) = ("max.message.bytes", "2000000");

/// The problems that `audit` finds.
fn problems(arguments: &[&str]) -> Vec<String> {
    let output = kafka().siding(["audit", "--json"]).args(arguments).finish();
    let report = output.json();
    let findings = report["findings"].as_array().unwrap();
    output.expect_status(if findings.is_empty() { 0 } else { 3 });
    findings.iter().map(|finding| finding["problem"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn assert_finds(arguments: &[&str], words: &[&str]) {
    let found = problems(arguments);
    assert!(
        found.len() == words.len() && found.iter().zip(words).all(|(problem, it)| problem.contains(it)),
        "{found:#?}"
    );
}

/// A source on the broker's defaults, and a dead-letter topic that is named after it.
fn pair(settings: &[(&str, &str)]) -> (String, String) {
    let source = kafka().topic("events", 1);
    let dlq = format!("{source}.dlq.v1");
    kafka().create_topic(&dlq, 1, settings);
    (source, dlq)
}

fn own_settings(topic: &str) -> BTreeMap<String, String> {
    let settings = kafka().admin().topic_config(topic).unwrap().settings.into_iter();
    settings.filter(|(_, setting)| !setting.is_default).map(|(name, setting)| (name, setting.value)).collect()
}

#[test]
fn each_flaw_is_found() {
    let (source, dlq) = pair(&[]);
    let defaults = ["default retention", "no longer than its source", "too small"];
    assert_finds(&[&dlq], &defaults);
    assert_finds(&[&source], &defaults);
    assert_finds(&[&pair(&[("cleanup.policy", "compact"), ROOMY]).1], &["compacted"]);
    assert_finds(&[&unique("absent.dlq")], &["missing"]);
    assert_finds(&[&kafka().topic("bare", 1)], &["missing"]);
    let changelog = format!("{}-store-changelog", unique("app"));
    kafka().create_topic(&changelog, 1, &[]);
    assert_finds(&[&changelog], &["not compacted"]);

    let everything = kafka().siding(["audit"]).finish().expect_status(3);
    everything.expect_stdout(&format!("siding audit {dlq} --fix")).expect_stdout(&changelog);
}

#[test]
fn letters_tell_their_source_and_what_was_deleted_unresolved_or_unread_is_lost() {
    let (kafka, source, failed) = (kafka(), unique("big"), unique("failed"));
    kafka.create_topic(&source, 1, &[("max.message.bytes", "5000000")]);
    kafka.create_topic(&failed, 1, &[("retention.ms", YEAR_MS), ROOMY]);
    let headers = [Header::text("dlq.reason", "Bad"), Header::text("dlq.source_topic", &source)];
    kafka.produce(&failed, vec![Record::new(0, None, None, Some(b"{"), &headers); 5]);
    kafka.admin().delete_records(&TopicPartition::new(&*failed, 0), 3).unwrap();
    assert_finds(&[&failed], &["too small", "3 letters already lost"]);

    let (source, _) = pair(&[("retention.ms", YEAR_MS), ROOMY]);
    assert_finds(&[&source], &[]);
    kafka.produce(&source, prices(10, None));
    kafka.commit(&unique("behind"), &source, [(0, 2)]);
    kafka.admin().delete_records(&TopicPartition::new(&*source, 0), 8).unwrap();
    assert_finds(&[&source], &["6 records"]);
}

#[test]
fn a_fix_changes_only_what_it_names_and_never_shortens_retention() {
    let (_, dlq) = pair(&[("retention.ms", YEAR_MS), ("cleanup.policy", "compact,delete"), ("segment.ms", "777000")]);
    let mut settings = own_settings(&dlq);
    kafka().siding(["audit", &dlq, "--fix"]).finish().expect_status(3).expect_stdout("Would set cleanup.policy=delete");
    kafka().siding(["audit", &dlq, "--execute"]).finish().expect_status(2);
    assert_eq!(own_settings(&dlq), settings);

    kafka().siding(["audit", &dlq, "--fix", "--execute"]).finish().success();
    let changed = [("cleanup.policy", "delete"), ("max.message.bytes", "1052684")];
    settings.extend(changed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    eventually("the new settings", || own_settings(&dlq) == settings);
    assert_finds(&[&dlq], &[]);
}
