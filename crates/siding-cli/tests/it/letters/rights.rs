//! A cluster that forbids transactions and hides a ledger.

use super::{shipments, values};
use crate::support::{Kafka, Run, eventually};

#[test]
fn without_transactions_a_replay_offers_at_least_once_and_without_its_ledger_it_refuses() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let kafka = Kafka::builder().settings([authorizer, "allow.everyone.if.no.acl.found=true"]).start();
    for topic in ["orders", "orders.DLT", "hidden-dlq"] {
        kafka.create_topic(topic, 1, &[]);
    }
    kafka.produce("orders.DLT", shipments(3));
    kafka.produce("hidden-dlq", shipments(2));
    let deny = "--add --deny-principal User:ANONYMOUS --operation All --transactional-id * --topic hidden-dlq.ledger";
    kafka.tool("AclCommand", deny.split(' ')).finish().success();
    eventually("the ACLs", || {
        kafka.admin().topic("hidden-dlq.ledger").is_err_and(|it| it.reason().contains("authorized"))
    });
    let run = |line: &str| kafka.siding(line.split(' ')).finish();

    run("replay orders.DLT --to-topic orders --execute").expect_status(1).expect_stderr("add --at-least-once");
    run("replay orders.DLT --to-topic orders --execute --at-least-once").success().expect_stdout("Sent 3 of 3");
    assert_eq!(values(&kafka.read("orders")), ["[0,\"cut", "[1]", "[2]"]);

    run("replay hidden-dlq --to-topic orders --execute --at-least-once").expect_status(1).expect_stderr("grant Read");
    let found = run("summarize --json").success().expect_stderr("every letter counts as unresolved").json();
    let topics: Vec<_> =
        found["topics"].as_array().unwrap().iter().map(|it| (&it["topic"], &it["unresolved"])).collect();
    assert_eq!(serde_json::json!(topics), serde_json::json!([["hidden-dlq", 2], ["orders.DLT", 0]]));
}
