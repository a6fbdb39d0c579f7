//! The file and stdout sinks.

use std::fs;
use std::process::Command;

use serde_json::json;
use siding_core::Record;

use super::{Job, header};
use crate::support::{Run, eventually, kafka, record};

fn tombstone() -> Record {
    Record::new(0, None, Some(b"k"), None, &[])
}

#[test]
fn each_value_is_one_line_and_a_second_run_appends_only_what_is_new() {
    let job = Job::new(1);
    let settings = json!({"sink": {"file": {"path": "out/lines.jsonl", "format": "jsonl"}}});
    kafka().produce(&job.source, [record("{\r\n  \"a\": \"x y\",\n  \"b\": 1.10\n}\n"), tombstone()]);
    job.run(settings.clone());
    kafka().produce(&job.source, [record("2")]);
    job.run(settings);
    assert_eq!(job.files.read("out/lines.jsonl"), "{\"a\": \"x y\",\"b\": 1.10}\nnull\n2\n");
}

#[test]
fn raw_values_pass_unless_they_would_break_a_line_and_tombstones_can_be_filtered() {
    let job = Job::new(1);
    kafka().produce(&job.source, [record(b"plain \xff"), tombstone(), record("two\nlines"), record("end")]);
    let output = job.run(json!({"source": {"tombstones": "filter"}, "decode": "raw", "sink": "stdout"}));
    assert_eq!(output.stdout_bytes, b"plain \xff\nend\n");
    let [letter] = &job.letters()[..] else { panic!("expected one letter") };
    assert!(header(letter, "dlq.detail").contains("line break"));
}

#[test]
fn a_file_that_cannot_be_written_is_waited_for() {
    let job = Job::numbered(1, 1);
    let mut run = job.start(json!({"sink": {"file": {"path": "out/lines.jsonl"}}}));
    eventually("the first commit", || kafka().committed(&job.name, &job.source, 0) == Some(1));

    fs::rename(job.files.path("out"), job.files.path("away")).unwrap();
    kafka().produce(&job.source, [record("1")]);
    run.wait_for_log("cannot write to");
    assert_eq!(kafka().committed(&job.name, &job.source, 0), Some(1));

    fs::rename(job.files.path("away"), job.files.path("out")).unwrap();
    eventually("the second commit", || kafka().committed(&job.name, &job.source, 0) == Some(2));
    run.terminate().success();
    assert_eq!((&*job.files.read("out/lines.jsonl"), job.letters().len()), ("{\"id\":0}\n1\n", 0));
}

#[test]
fn a_run_ends_when_its_reader_has_gone_and_commits_nothing_that_was_not_written() {
    let job = Job::numbered(1, 3);
    let file = job.file(json!({"sink": "stdout", "shutdown_timeout": "1h"}));
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"{ "$0" run "$1" -b "$2"; echo "status $?" >&2; } | true"#]);
    shell.args([env!("CARGO_BIN_EXE_siding"), &file, &kafka().brokers()]).finish().expect_stderr("status 1");
    assert_eq!(kafka().committed(&job.name, &job.source, 0).unwrap_or(0), 0);
}
