//! A real Kafka Streams application that crashes on two joined JSON objects at every start.

use std::collections::BTreeSet;

use serde_json::json;

use super::fixtures::{Watch, price, prices};
use crate::support::{Run, Scratch, eventually, kafka, peer, unique};

#[test]
fn a_crash_loop_pages_and_is_skipped_with_no_record_missing() {
    let (kafka, group, files) = (kafka(), unique("pricing"), Scratch::new());
    let (source, output) = (kafka.topic("prices", 1), kafka.topic("priced", 1));
    let schema = files.write("any.json", "{}");
    let start = || peer(["streams", &kafka.brokers(), &source, &group, &output, "none", &schema]).start();
    let committed = || kafka.committed(&group, &source, 0);

    kafka.produce(&source, prices(100, None));
    let mut application = start();
    application.wait_until("the first commit", |_| committed() == Some(100));
    let watch = Watch::start(kafka, json!({"groups": {"include": [group]}}));
    kafka.produce(&source, prices(200, Some(150)).skip(100));
    application.wait().expect_status(1);
    start().wait().expect_status(1);

    let page = watch.pager.wait_for("firing", json!({"alertname": "PartitionStuck", "group": group}));
    assert_eq!(page["annotations"]["command"], format!("siding skip {group} {source}:0:150"));
    let report = kafka.siding(["stuck", &group, "--window", "500ms", "--json"]).finish().expect_status(3).json();
    let stuck = &report["stuck"][0];
    assert_eq!(stuck["suspect"]["offset"], 150);
    // A slow application can commit some of the records before it crashes.
    assert!((100..150).contains(&stuck["committed"].as_i64().unwrap()), "{stuck}");

    kafka.siding(["skip", &group, &format!("{source}:0:150"), "--execute", "--wait"]).finish().success();
    let mut application = start();
    kafka.produce(&source, [price(200)]);
    application.wait_until("the rest", |_| committed() == Some(201));
    watch.pager.wait_for("resolved", json!({"alertname": "PartitionStuck"}));

    let values = |topics: &[&str]| -> BTreeSet<_> {
        topics.iter().flat_map(|topic| kafka.read(topic)).map(|record| record.value().unwrap().to_vec()).collect()
    };
    eventually("every record", || values(&[&output, &format!("{group}.dlq")]) == values(&[&source]));
}

#[test]
fn a_group_on_the_streams_protocol_is_found_and_not_taken_for_empty() {
    let (kafka, group, files) = (kafka(), unique("newer"), Scratch::new());
    let (source, schema) = (kafka.topic("prices", 1), files.write("any.json", "{}"));
    kafka.produce(&source, prices(10, None));
    let mut application = peer(["streams", &kafka.brokers(), &source, &group, &files.path("out"), "none", &schema])
        .env("JAVA_OPTS", "-XX:TieredStopAtLevel=1 -DstreamsProtocol=true")
        .start();
    application.wait_until("the first commit", |_| kafka.committed(&group, &source, 0) == Some(10));
    application.signal("STOP");
    kafka.produce(&source, prices(4, Some(2)));

    let report =
        kafka.siding(["stuck", &format!("{group}*"), "--window", "200ms", "--json"]).finish().expect_status(3).json();
    assert_eq!((&report["stuck"][0]["suspect"]["offset"], &report["stuck"][0]["members"]), (&json!(12), &json!(null)));
    let skip = kafka.siding(["skip", &group, &format!("{source}:0:12"), "--execute"]).finish();
    skip.expect_status(1).expect_stderr("Stop the application");
    assert_eq!(kafka.committed(&group, &source, 0), Some(10));
}
