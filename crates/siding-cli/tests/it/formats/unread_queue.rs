//! The second incident, with `examples/carrier-events.yaml`: a carrier turns a string into an object.

use std::fs;

use serde_json::json;

use super::duckdb;
use crate::support::{HttpServer, Run, Scratch, kafka, project_path, record, unique};

#[test]
fn a_changed_field_pages_and_its_events_reach_the_files_after_a_repair() {
    let (files, pager) = (Scratch::new(), HttpServer::always(200));
    let (name, topic) = (unique("carrier-events"), kafka().topic("carrier.events", 3));
    let read = |file: &str| fs::read_to_string(project_path("examples").join(file)).unwrap();
    files.write("carrier-event.schema.json", read("carrier-event.schema.json"));
    let example = read("carrier-events.yaml")
        .replace("name: carrier-events", &format!("name: {name}"))
        .replace("[carrier.events]", &format!("[{topic}]"))
        .replace("format: parquet", "format: parquet\n    roll: {age: 200ms}")
        .replace("alerts:", "alerts:\n  interval: 1s");
    let run = |yaml: &str| {
        kafka().siding(["run", &files.write("pipeline.yaml", yaml)]).env("ALERT_WEBHOOK", pager.url()).start()
    };
    let samples = read("carrier-events.jsonl");
    kafka().produce(&topic, samples.lines().cycle().take(300).map(record));

    let mut before = run(&example);
    before.wait_until("a page", |_| pager.requests().iter().any(|page| page.text().contains("DeadLetterShareHigh")));
    let letters = format!("{name}.dlq");
    kafka().wait_for_records(&letters, 100);
    before.terminate().success();
    kafka().siding(["summarize", &letters]).finish().expect_stdout(".location: expected a string, found an object");

    let mut after = run(&example.replace("# steps:\n#   - map", "steps:\n  - map"));
    kafka().produce(&topic, samples.lines().map(record));
    after.wait_until("the group to run", |_| {
        (0..3).filter_map(|at| kafka().committed(&name, &topic, at)).sum::<i64>() == 303
    });
    kafka().siding(["replay", &letters, "--execute"]).finish().success();
    after.terminate().success();

    let by_place = r#"select value.location, count(*), count(distinct (partition, "offset")), sum(value.charge)
        from 'bronze/carrier-events/*/*.parquet' group by all order by all"#;
    let expected = json!([["Leipzig", 101, 101, "1262.50"], ["Memphis", 101, 101, null], ["Osaka", 101, 101, null]]);
    assert_eq!(duckdb(&files, [by_place]), [expected]);
}

#[test]
fn a_sample_that_does_not_fit_the_columns_shows_offline() {
    let [file, samples] = ["yaml", "jsonl"].map(|it| project_path(&format!("examples/carrier-events.{it}")));
    let output = crate::support::siding(["check"]).arg(file).arg("--sample").arg(samples).finish();
    output.expect_stdout("does not fit the Parquet schema: .location: expected a string, found an object");
}
