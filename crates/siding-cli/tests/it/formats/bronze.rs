//! The bronze sink in a folder, read back with DuckDB.

use std::fs;

use serde_json::{Value, json};
use siding_core::Record;

use super::{Pipeline, duckdb, throughout_an_outage};
use crate::support::{Run, Scratch, kafka, siding};

/// 2026-11-01T00:00:00Z
const MIDNIGHT: i64 = 1_793_491_200_000;

pub fn numbered(numbers: std::ops::Range<i64>) -> impl Iterator<Item = Record> {
    numbers.map(|n| Record::new(0, Some(MIDNIGHT + n), None, Some(format!(r#"{{"n":{n}}}"#).as_bytes()), &[]))
}

/// Rows, distinct offsets, and rows whose value is not that of their offset.
pub fn tally(files: &str) -> String {
    format!(r#"select count(*), count(distinct "offset"), count_if(value.n::bigint != "offset") from '{files}'"#)
}

fn bronze(file: Value) -> Pipeline {
    Pipeline::new(json!({"sink": {"file": file}}))
}

#[test]
fn parquet_has_typed_columns_and_a_misfit_is_a_dead_letter() {
    let schema = json!({"type": "object", "required": ["amount"], "properties": {
        "amount": {"type": "number", "multipleOf": 0.01},
        "at": {"type": "string", "format": "date-time"},
        "bills": {"type": "array", "items": {"properties": {"due": {"type": "string", "format": "date"}}}},
        "free": {},
    }});
    let pipeline = bronze(json!({"dir": "out", "format": "parquet", "schema": schema, "roll": {"age": "1h"}}));
    let full = r#"{"amount":12345678901234567890.1,"at":"2026-11-01T01:00:00+01:00","bills":[{"due":"1969-12-31"},{}],
        "free":[1],"new":true}"#;
    let records: [(i64, &[u8], Option<&str>); 4] = [
        (MIDNIGHT - 1, b"k", Some(full)),
        (MIDNIGHT, b"k", Some(r#"{"amount":0.001}"#)),
        (MIDNIGHT, b"\xff", Some(r#"{"amount":-1}"#)),
        (MIDNIGHT, b"k", None),
    ];
    pipeline
        .produce(records.map(|(at, key, value)| Record::new(0, Some(at), Some(key), value.map(str::as_bytes), &[])));
    pipeline.until_idle().wait().success();

    let from = r#"from 'out/*/*.parquet' order by "offset""#;
    let [rows, values, types] = duckdb(
        &pipeline.files,
        [
            &format!(r#"select topic, partition, "offset", epoch_ms(timestamp), date, key, key_base64, extra {from}"#),
            &format!("select value is null, value.amount, epoch_ms(value.at), value.bills, value.free {from}"),
            &format!("select typeof(value.amount), typeof(value.at), typeof(value.bills), typeof(value.free) {from}"),
        ],
    );
    let topic = &pipeline.topic;
    let expected = json!([
        [topic, 0, 0, MIDNIGHT - 1, "2026-10-31", "k", null, r#"{"/new":true}"#],
        [topic, 0, 2, MIDNIGHT, "2026-11-01", null, "/w==", null],
        [topic, 0, 3, MIDNIGHT, "2026-11-01", "k", null, null],
    ]);
    assert_eq!(rows, expected);
    let expected = json!([
        [false, "12345678901234567890.10", MIDNIGHT, [{"due": "1969-12-31"}, {"due": null}], "[1]"],
        [false, "-1.00", null, null, null],
        [true, null, null, null, null],
    ]);
    assert_eq!(values, expected);
    assert_eq!(types[0], json!(["DECIMAL(38,2)", "TIMESTAMP WITH TIME ZONE", "STRUCT(due DATE)[]", "JSON"]));
    let letter = "Rejected: does not fit the Parquet schema: .amount: expected a number with at most 2 decimal places, \
        found another number";
    assert_eq!(pipeline.letters(), [letter]);
}

#[test]
fn json_lines_roll_by_age_and_commit_only_once_they_are_on_disk() {
    for (compression, extension) in [("none", "jsonl"), ("zstd", "jsonl.zst")] {
        let pipeline = bronze(json!({"dir": "disk/out", "compression": compression, "roll": {"age": "200ms"}}));
        let obstacle = pipeline.files.write("disk", "");
        pipeline.produce(numbered(0..100));
        let mut run = pipeline.command().start();
        run.wait_for_log("cannot write to");
        throughout_an_outage(|| assert_eq!(pipeline.committed(), 0));

        fs::remove_file(obstacle).unwrap();
        run.wait_until("the commit", |_| pipeline.committed() == 100);
        let [counts] = duckdb(&pipeline.files, [&tally(&format!("disk/out/date=2026-11-01/*.{extension}"))]);
        assert_eq!((counts, pipeline.letters()), (json!([[100, 100, 0]]), vec![]));
    }
}

#[test]
fn a_kill_while_writing_loses_no_row_and_leaves_no_broken_file() {
    const RECORDS: i64 = 60_000;
    let pipeline = bronze(json!({"dir": "out", "format": "parquet", "roll": {"size": "20KB"}}));
    let files = || fs::read_dir(pipeline.files.path("out/date=2026-11-01")).map_or(0, Iterator::count);
    for round in 0..3 {
        pipeline.produce(numbered(round * RECORDS / 3..(round + 1) * RECORDS / 3));
        let (before, mut run) = (files(), pipeline.command().start());
        // A short wait, since the point is to catch it at work.
        let start = std::time::Instant::now();
        while files() < before + 10 {
            assert!(run.is_running() && start.elapsed() < crate::support::DEADLINE);
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        run.kill();
        let stored = r#"select count(distinct "offset") from 'out/*/*.parquet' where "offset" < "#;
        let committed = pipeline.committed();
        assert_eq!(duckdb(&pipeline.files, [&format!("{stored} {committed}")]), [json!([[committed]])]);
    }
    pipeline.until_idle().wait().success();
    let [counts] = duckdb(&pipeline.files, [&tally("out/*/*.parquet")]);
    assert_eq!((&counts[0][1], &counts[0][2]), (&json!(RECORDS), &json!(0)));
    assert_eq!((kafka().committed(&pipeline.name, &pipeline.topic, 0), pipeline.letters()), (Some(RECORDS), vec![]));
}

#[test]
fn the_hunt_after_repeated_kills_does_not_make_a_file_of_each_record() {
    let pipeline = bronze(json!({"dir": "out", "format": "parquet", "roll": {"age": "1h"}}));
    pipeline.produce(numbered(0..100));
    for _ in 0..3 {
        let before = pipeline.note();
        let mut run = pipeline.command().start();
        run.wait_until("its start to be counted", |_| pipeline.note() != before);
        run.kill();
    }
    pipeline.until_idle().wait().success();
    let files = fs::read_dir(pipeline.files.path("out/date=2026-11-01")).unwrap().count();
    assert!(files <= 2, "{files} files");
    assert_eq!(duckdb(&pipeline.files, [&tally("out/*/*.parquet")]), [json!([[100, 100, 0]])]);
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (file, problem) in [
        ("{dir: a, path: b}", "set either `path`"),
        ("{path: a, format: parquet}", "needs `dir`"),
        ("{dir: a, schema: {}}", "`schema` is for `format: parquet`"),
        ("{dir: a, format: parquet, schema: {type: text}}", "\"text\" is not a type"),
        ("{dir: a, roll: {size: 2GB}}", "from 1KB to 1GiB"),
        ("{dir: 'ftp://a'}", "expected a folder or s3://"),
        ("{dir: a, s3: {}}", "does not start with s3://"),
    ] {
        let files = Scratch::new();
        let path = files.write("p.yaml", format!("name: p\nsource: {{topics: [t]}}\nsink: {{file: {file}}}"));
        siding(["run", &path, "-b", &kafka().brokers()]).finish().expect_status(2).expect_stderr(problem);
    }
}
