//! The alerts that `siding run` raises about its own dead-letter topic.

use serde_json::json;

use super::fixtures::{Pager, prices};
use crate::support::{Run, Scratch, eventually, free_port, http_get, kafka, record, unique};

#[test]
fn a_pipeline_pages_for_its_share_of_dead_letters_and_for_their_topic_going_missing() {
    let (kafka, name, files, pager, port) = (kafka(), unique("own"), Scratch::new(), Pager::start(), free_port());
    let (source, dlq) = (kafka.topic("prices", 2), format!("{name}.dlq"));
    kafka.produce(&source, prices(200, None).chain(vec![record("{"); 20]));
    let file = json!({
        "name": name, "source": {"topics": [source]}, "sink": "stdout", "listen": format!("127.0.0.1:{port}"),
        "alerts": {"interval": "500ms", "notify": [{"webhook": pager.0.url()}]},
    });
    let mut run = kafka.siding(["run", &files.write("own.yaml", file.to_string())]).start();

    pager
        .wait_for("firing", json!({"alertname": "DeadLetterShareHigh", "group": name, "topic": dlq, "source": source}));
    let series = format!("siding_dead_letters_unresolved{{topic=\"{dlq}\"}} 20");
    eventually("the metric", || {
        http_get(&format!("http://127.0.0.1:{port}/metrics")).is_some_and(|it| it.contains(&series))
    });

    kafka.admin().delete_topic(&dlq).unwrap();
    pager.wait_for("firing", json!({"alertname": "RecordsLost", "group": name, "topic": dlq}));
    pager.wait_for("firing", json!({"alertname": "DeadLetterUnavailable", "group": name, "topic": dlq}));
    run.terminate().success();
}
