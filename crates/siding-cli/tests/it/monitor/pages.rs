//! When `siding watch` pages about a consumer group, and when it does not.

use std::collections::BTreeSet;

use serde_json::json;
use siding_core::TopicPartition;
use siding_kafka::admin::NewTopic;

use super::fixtures::{Consumer, Watch, fired, open_transaction, price, prices};
use crate::support::{Kafka, Run, eventually, kafka, unique};

#[test]
fn two_frozen_partitions_of_thirty_are_one_page_that_names_their_records() {
    let (kafka, group) = (kafka(), unique("repayments"));
    let topic = kafka.topic("repayments", 30);
    let poison = |partition| [(7, 42), (19, 45)].into_iter().find(|it| it.0 == partition).map(|it| it.1);
    kafka.produce_to(
        &topic,
        (0..30).flat_map(|at| prices(if poison(at).is_some() { 50 } else { 300 }, poison(at)).map(move |it| (at, it))),
    );
    kafka.commit(&group, &topic, (0..30).map(|partition| (partition, 40)));
    let consumer = Consumer::join(kafka, &group, &topic);
    let watch = Watch::start(kafka, json!({"groups": {"include": [group]}, "alerts": {"stuck_after": "5s"}}));

    // The others lag further than the frozen two, and still move.
    let mut offset = 40;
    eventually("a page", || {
        offset += 1;
        consumer.commit((0..30).filter(|&partition| poison(partition).is_none()).map(|partition| (partition, offset)));
        !watch.pager.alerts().is_empty()
    });
    let page = watch.pager.0.accepted()[0].json();
    let alerts = page["alerts"].as_array().unwrap();
    assert_eq!(alerts.len(), 2, "{page:#}");
    for (alert, (partition, suspect)) in alerts.iter().zip([("19", 45), ("7", 42)]) {
        let labels = json!({"alertname": "PartitionStuck", "severity": "page", "group": group, "topic": topic, "partition": partition});
        assert_eq!(alert["labels"], labels);
        assert_eq!(alert["annotations"]["command"], format!("siding skip {group} {topic}:{partition}:{suspect}"));
    }
    let stalled = format!(r#"siding_partition_stalled_seconds{{group="{group}",topic="{topic}",partition="7"}}"#);
    assert!(watch.metric(&stalled) > Some(4.0), "{}", watch.metrics());

    consumer.commit([(7, 50), (19, 50)]);
    for partition in ["7", "19"] {
        watch.pager.wait_for("resolved", json!({"partition": partition}));
    }
}

#[test]
fn what_only_looks_stuck_pages_nobody() {
    let (kafka, prefix) = (kafka(), unique("calm"));
    let set_up = |name: &str, records, commit| {
        let (group, topic) = (format!("{prefix}.{name}"), kafka.topic(name, 1));
        kafka.produce(&topic, prices(records, None));
        kafka.commit(&group, &topic, [(0, commit)]);
        (group, topic)
    };
    open_transaction(kafka, &set_up("marker", 3, 4).1).commit().unwrap();
    open_transaction(kafka, &set_up("aborted", 3, 3).1).abort().unwrap();
    set_up("idle", 0, 0);
    let (quiet_group, quiet) = set_up("quiet", 3, 3);
    let (_, recreated) = set_up("recreated", 3, 3);
    let (group, _) = set_up("left", 9, 3);
    let _moved_on = Consumer::join(kafka, &group, &kafka.topic("other", 1));
    let (group, topic) = set_up("slow", 1000, 0);
    let slow = Consumer::join(kafka, &group, &topic);
    let (group, topic) = set_up("kip848", 1000, 0);
    let mut connection = kafka.connection();
    connection.set("group.protocol", "consumer");
    let kip848 = Consumer::join_with(kafka, &connection, &group, &topic);
    let file = json!({"groups": {"include": [format!("{prefix}.*")]}, "alerts": {"stuck_after": "5s"}});
    let watch = Watch::start(kafka, file);

    // A group that is stuck shows that the others have had the time to page.
    let mut offset = 0;
    let mut wait_out = |name| {
        let (group, _) = set_up(name, 1, 0);
        eventually("the page for a stuck group", || {
            offset += 1;
            [&slow, &kip848].iter().for_each(|consumer| consumer.commit([(0, offset)]));
            watch.pager.fired("group").iter().any(|(_, fired)| *fired == group)
        });
        group
    };
    let first = wait_out("first");
    kafka.produce(&quiet, [price(3)]);
    let lag = format!(r#"siding_group_lag{{group="{quiet_group}",topic="{quiet}"}}"#);
    eventually("the record to be seen", || watch.metric(&lag) == Some(1.0));
    kafka.commit(&quiet_group, &quiet, [(0, 4)]);
    [&slow, &kip848].iter().for_each(|consumer| consumer.commit([(0, 900)]));
    kafka.admin().delete_topic(&recreated).unwrap();
    kafka.create_topic(&recreated, 1, &[]);
    kafka.produce(&recreated, prices(9, None));
    let second = wait_out("second");
    assert_eq!(watch.pager.fired("group"), fired([("PartitionStuck", &first), ("PartitionStuck", &second)]));
}

#[test]
fn a_poison_first_or_last_record_lost_records_and_a_group_that_vanishes_all_page() {
    let (kafka, prefix) = (kafka(), unique("missed"));
    let set_up = |name: &str, poison, commit: Option<i64>| {
        let (group, topic) = (format!("{prefix}.{name}"), kafka.topic(name, 1));
        kafka.produce(&topic, prices(10, poison));
        kafka.commit(&group, &topic, commit.map(|offset| (0, offset)));
        (group, topic)
    };
    let (first, topic) = set_up("first", Some(0), None);
    let _first = Consumer::join(kafka, &first, &topic);
    let (last, topic) = set_up("last", Some(9), Some(9));
    let mut connection = kafka.connection();
    connection.set("group.protocol", "consumer");
    let _last = Consumer::join_with(kafka, &connection, &last, &topic);
    let (vanishing, _) = set_up("vanishing", None, Some(10));
    let (overtaken, topic) = set_up("overtaken", None, Some(2));
    let watch = Watch::start(kafka, json!({"groups": {"include": [format!("{prefix}.*")]}}));

    kafka.admin().delete_records(&TopicPartition::new(topic, 0), 6).unwrap();
    kafka.tool("consumer.group.ConsumerGroupCommand", ["--delete", "--group", &vanishing]).finish().success();
    for (name, group) in
        [("PartitionStuck", first), ("PartitionStuck", last), ("RecordsLost", vanishing), ("RecordsLost", overtaken)]
    {
        watch.pager.wait_for("firing", json!({"alertname": name, "severity": "page", "group": group}));
    }
}

#[test]
fn a_dead_broker_hides_only_its_own_partitions() {
    let mut kafka = Kafka::builder().nodes(3).settings(["broker.session.timeout.ms=3000"]).start();
    let lone = NewTopic { replicas: Some(1), ..NewTopic::new("lone", 3) };
    kafka.admin().create_topic(&lone.set("min.insync.replicas", 1)).unwrap();
    kafka.create_topic("replicated", 3, &[]);
    for topic in ["lone", "replicated"] {
        kafka.commit("app", topic, (0..3).map(|partition| (partition, 0)));
    }
    let watch = Watch::start(&kafka, json!({"groups": {"include": ["*"]}, "alerts": {"blind_after": "2s"}}));

    kafka.kill_node(3);
    kafka.produce_to("replicated", (0..3).map(|partition| (partition, price(0))));
    let stuck: BTreeSet<_> = ["0", "1", "2"].map(|it| ("PartitionStuck".to_owned(), it.to_owned())).into();
    eventually("a page for each partition", || watch.pager.fired("partition").is_superset(&stuck));
    let blind = r#"siding_alert{alertname="MonitorBlind",severity="page"}"#;
    let series =
        |topic: &str| watch.metrics().matches(&format!(r#"stalled_seconds{{group="app",topic="{topic}""#)).count();
    eventually("one partition to be unknown", || {
        watch.metric(blind).is_some() && [series("lone"), series("replicated")] == [2, 3]
    });

    // With the whole cluster gone, what was stuck is not called resolved.
    (1..=2).for_each(|node| kafka.kill_node(node));
    eventually("every partition to be unknown", || series("replicated") == 0);
    assert_eq!(watch.metrics().matches(r#"siding_alert{alertname="PartitionStuck""#).count(), 3);
}
