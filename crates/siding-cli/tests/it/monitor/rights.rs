//! The commands on a cluster that lets them read, and little else.

use serde_json::json;

use super::fixtures::{Watch, prices};
use crate::support::{Kafka, Run, eventually};

#[test]
fn reading_is_enough_to_watch_and_what_is_denied_is_said() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let kafka = Kafka::builder().settings([authorizer, "allow.everyone.if.no.acl.found=true"]).start();
    for topic in ["prices", "secrets", "pricing.dlq", "secrets.dlq"] {
        kafka.create_topic(topic, 1, &[]);
        kafka.produce(topic, prices(10, Some(6)));
    }
    kafka.commit("pricing", "prices", [(0, 3)]);
    kafka.commit("vault", "secrets", [(0, 3)]);
    let acl = |rule: &str| kafka.tool("AclCommand", format!("--add {rule}").split(' ')).finish().success();
    acl("--deny-principal User:ANONYMOUS --operation Read --topic secrets --topic secrets.dlq");
    acl("--allow-principal User:ANONYMOUS --operation Read --operation DescribeConfigs --topic *");
    let run = |line: &str| kafka.siding(line.split(' ')).finish();
    eventually("the ACLs", || run("audit secrets.dlq").stdout.contains("default retention"));
    let topics = kafka.admin().topic_names().unwrap();

    let stuck = run("stuck --window 200ms --json").expect_status(3).json();
    assert_eq!((&stuck["stuck"][0]["suspect"]["offset"], &stuck["stuck"][1]["suspect"]), (&json!(6), &json!(null)));
    assert!(stuck["stuck"][1]["unreadable"].as_str().unwrap().contains("grant Read"), "{stuck:#}");
    run("audit secrets.dlq").expect_status(3).expect_stderr("grant Read");
    run("audit pricing.dlq --fix --execute").expect_status(1).expect_stderr("grant AlterConfigs");
    run("skip pricing prices:0:6 --execute").expect_status(1).expect_stderr("was not moved");
    assert_eq!(kafka.committed("pricing", "prices", 0), Some(3));

    let letters = json!([{"topic": "pricing.dlq"}, {"topic": "secrets.dlq"}]);
    let file = json!({"groups": {"include": ["*"]}, "dead_letters": letters, "alerts": {"blind_after": "1s"}});
    let watch = Watch::start(&kafka, file);
    for group in ["pricing", "vault"] {
        watch.pager.wait_for("firing", json!({"alertname": "PartitionStuck", "group": group}));
    }
    watch.pager.wait_for("firing", json!({"alertname": "MonitorBlind", "topic": "secrets.dlq"}));
    let unresolved = |topic| watch.metric(&format!(r#"siding_dead_letters_unresolved{{topic="{topic}"}}"#));
    assert_eq!(["pricing.dlq", "secrets.dlq"].map(unresolved), [Some(10.0), None]);
    assert_eq!((kafka.admin().topic_names().unwrap(), kafka.admin().list_groups().unwrap().len()), (topics, 2));
}
