//! Letters that a real framework wrote.

use serde_json::json;

use super::{numbers, report, run, wait_for_unresolved};
use crate::support::{HttpServer, Reply, Run, kafka, keyed, peer, unique};

#[test]
fn a_spring_consumer_accepts_the_replay_of_its_own_letters() {
    let (source, group) = (kafka().topic("shipments", 2), unique("spring"));
    let letters = format!("{source}-dlt");
    kafka().create_topic(&letters, 2, &[]);
    let shipment = |n: usize| json!({"shipment_id": format!("S{n}"), "late": n < 3}).to_string();
    kafka().produce(&source, (0..8).map(|n| keyed(format!("S{n}"), shipment(n))));
    kafka().produce(&source, [keyed("cut", "{\"shipment_id\":")]);
    let api = HttpServer::start(|request| Reply::status(if request.json()["late"] == true { 422 } else { 200 }));
    let _spring = peer(["spring", &kafka().brokers(), &source, &group, &api.url(), "1"]).start();
    kafka().wait_for_records(&letters, 4);
    api.wait_for_accepted(5);

    let causes = &report(&format!("summarize {letters}"))["causes"];
    assert_eq!([&causes[0]["reason"], &causes[0]["pattern"]], ["java.lang.IllegalStateException", "PUT answered 422"]);
    assert_eq!(causes[0]["sources"], json!([{"topic": source, "group": group, "count": 3}]));
    assert!(causes[1]["reason"].as_str().unwrap().starts_with("com.fasterxml.jackson"), "{causes:#}");

    api.set_script(|_| Reply::status(200));
    let replay = format!("replay {letters} --reason IllegalStateException");
    run(&replay).success().expect_stdout(&format!("seen by     {group}"));
    assert_eq!(numbers(&report(&format!("{replay} --execute")), ["selected", "superseded", "sent"]), [3, 0, 3]);
    let mut accepted: Vec<_> = api.wait_for_accepted(8).iter().map(|request| request.text()).collect();
    let mut expected: Vec<_> = (0..8).map(shipment).collect();
    accepted.sort();
    expected.sort();
    assert_eq!(accepted, expected);
    assert!(
        kafka().read(&source).iter().all(|record| super::content(record).2.is_empty()),
        "failure headers came along"
    );
    wait_for_unresolved(&letters, 1);
}
