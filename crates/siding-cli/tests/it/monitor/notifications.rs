//! How alerts reach people: by themselves, and through a real Prometheus and Alertmanager.

use std::process::Command;

use serde_json::{Value, json};

use super::fixtures::{Pager, Watch, prices};
use crate::support::{
    HttpServer, Process, Reply, Run, Scratch, eventually, free_port, http_get, kafka, project_path, unique,
};

/// A group that is stuck on the only partition of its topic.
fn stuck_group() -> (String, String) {
    let (group, topic) = (unique("a \"stuck\" <group>\\"), kafka().topic("prices", 1));
    kafka().produce(&topic, prices(5, Some(3)));
    kafka().commit(&group, &topic, [(0, 1)]);
    (group, topic)
}

fn alertmanager(files: &Scratch, pager: &Pager) -> (Process, String) {
    let config = json!({
        "route": {"receiver": "pager", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.0.url()}]}],
    });
    let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let program = ["prometheus-alertmanager", "alertmanager"].into_iter().find(is_installed).expect("Alertmanager");
    let port = free_port();
    let mut process = Command::new(program)
        .arg(format!("--config.file={}", files.write("alertmanager.yaml", config.to_string())))
        .arg(format!("--storage.path={}", files.path("alertmanager")))
        .args([&format!("--web.listen-address=127.0.0.1:{port}"), "--cluster.listen-address="])
        .start();
    process.wait_for_port(port);
    (process, format!("127.0.0.1:{port}"))
}

#[test]
fn a_receiver_that_fails_is_tried_again_and_stops_the_heartbeat_but_delays_no_other() {
    let (group, topic) = stuck_group();
    let (pager, slack, switch) = (Pager(HttpServer::always(503)), HttpServer::always(200), HttpServer::always(200));
    let notify = json!([
        {"webhook": format!("{}/s3cret", pager.0.url()), "headers": {"Authorization": "Bearer s3cret"}},
        {"slack": slack.url()},
    ]);
    let alerts = json!({"notify": notify, "heartbeat": switch.url(), "heartbeat_every": "100ms"});
    let mut watch = Watch::start(kafka(), json!({"groups": {"include": [group]}, "alerts": alerts}));

    let text = slack.wait_for_accepted(1)[0].json()["text"].as_str().unwrap().to_owned();
    assert!(text.contains("*PartitionStuck*") && text.contains("&lt;group&gt;") && !text.contains("cents"), "{text}");
    eventually("a second try", || pager.0.requests().len() > 1);
    watch.wait_for_rounds();
    let beats = switch.requests().len();
    watch.wait_for_rounds();
    assert_eq!(switch.requests().len(), beats);
    assert!(!watch.metrics().contains("s3cret"));

    pager.0.set_script(|_| Reply::status(200));
    pager.wait_for("firing", json!({"group": group}));
    assert_eq!(pager.0.accepted()[0].header("authorization"), Some("Bearer s3cret"));
    switch.wait_for_accepted(beats + 1);
    kafka().commit(&group, &topic, [(0, 5)]);
    pager.wait_for("resolved", json!({"group": group}));
    assert!(slack.wait_for_accepted(2)[1].text().contains("Resolved"));
    let log = watch.process.terminate().success().expect_stderr("503");
    assert!(!log.stderr.contains("s3cret"), "{log}");
}

#[test]
fn alertmanager_passes_on_an_alert_and_its_end() {
    let ((group, topic), files, pager) = (stuck_group(), Scratch::new(), Pager::start());
    let (_alertmanager, address) = alertmanager(&files, &pager);
    let alerts = json!({"notify": [{"alertmanager": format!("http://{address}")}], "labels": {"team": "pricing"}});
    let _watch = Watch::start(kafka(), json!({"groups": {"include": [group]}, "alerts": alerts}));

    let labels = json!({"alertname": "PartitionStuck", "group": group, "team": "pricing"});
    let alert = pager.wait_for("firing", labels.clone());
    assert!(alert["annotations"]["command"].as_str().unwrap().ends_with(&format!("' {topic}:0:3")), "{alert}");
    kafka().commit(&group, &topic, [(0, 5)]);
    pager.wait_for("resolved", labels);
}

#[test]
fn prometheus_pages_from_the_shipped_rules_and_notices_when_siding_is_gone() {
    let ((group, _), files, pager) = (stuck_group(), Scratch::new(), Pager::start());
    let (_alertmanager, address) = alertmanager(&files, &pager);
    let mut watch = Watch::start(kafka(), json!({"groups": {"include": [group]}, "alerts": {"notify": []}}));
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [project_path("deploy/prometheus/rules.yaml")],
        "scrape_configs": [{"job_name": "siding", "static_configs": [{"targets": [format!("127.0.0.1:{}", watch.port)]}]}],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    });
    let port = free_port();
    let _prometheus = Command::new("prometheus")
        .arg(format!("--config.file={}", files.write("prometheus.yaml", config.to_string())))
        .arg(format!("--storage.tsdb.path={}", files.path("prometheus")))
        .args([&format!("--web.listen-address=127.0.0.1:{port}"), "--rules.alert.resend-delay=1s"])
        .start();
    pager.wait_for(
        "firing",
        json!({"alertname": "PartitionStuck", "severity": "page", "group": group, "partition": "0"}),
    );

    let ask = |query: &str| -> Option<Value> {
        let url = reqwest::Url::parse_with_params(&format!("http://127.0.0.1:{port}/api/v1/query"), [("query", query)]);
        serde_json::from_str(&http_get(url.unwrap().as_str())?).ok()
    };
    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(project_path("deploy/grafana/siding.json")).unwrap()).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 10);
    for query in queries {
        let query = query.replace("$group", ".*").replace("$__range", "1h").replace("$__rate_interval", "1m");
        assert!(ask(&query).is_some(), "Prometheus refuses the dashboard's {query}");
    }

    watch.process.kill();
    let gone = r#"ALERTS{alertname="SidingGone",job="siding"}"#;
    eventually("SidingGone", || ask(gone).is_some_and(|answer| answer["data"]["result"] != json!([])));
}

#[test]
fn the_prometheus_rules_pass_their_own_tests() {
    Command::new("promtool")
        .args(["test", "rules"])
        .arg(project_path("deploy/prometheus/rules.test.yaml"))
        .finish()
        .success();
}
