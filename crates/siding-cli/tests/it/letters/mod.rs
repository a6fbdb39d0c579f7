//! Triage and replay of anyone's dead letters.

mod archive;
mod demo;
mod frameworks;
mod once;
mod replay;
mod rights;
mod triage;

use serde_json::Value;
use siding_core::{Header, Offset, Record};

use crate::support::{Output, Run, kafka};

/// Runs `siding` on the shared broker. The words of `line` are split at spaces.
fn run(line: &str) -> Output {
    kafka().siding(line.split(' ')).finish()
}

#[track_caller]
fn report(line: &str) -> Value {
    run(&format!("{line} --json")).success().json()
}

/// Some of a report's numbers.
#[track_caller]
fn numbers<const N: usize>(report: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| report[name].as_u64().unwrap_or_else(|| panic!("no number `{name}` in {report:#}")))
}

fn with_headers(key: &str, value: &str, headers: &[(&str, &str)]) -> Record {
    let headers: Vec<_> = headers.iter().map(|(name, value)| Header::text(name, value)).collect();
    Record::new(0, None, Some(key.as_bytes()), Some(value.as_bytes()), &headers)
}

/// A hand-rolled letter that names its whole source.
fn letter(source: &str, partition: i32, offset: Offset, key: &str, value: &str) -> Record {
    let (partition, offset) = (partition.to_string(), offset.to_string());
    let headers = [
        ("dlq.reason", "Bad"),
        ("dlq.source_topic", source),
        ("dlq.source_partition", &partition),
        ("dlq.source_offset", &offset),
    ];
    with_headers(key, value, &headers)
}

/// Letters with only a reason, a detail and a source offset. One in ten is cut off, and each value starts with its number.
fn shipments(count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(|n| {
        let (key, offset) = (format!("SHP-{:05}", n * 7 % 500), (n * 3).to_string());
        let (value, reason, detail) = match n % 10 {
            0 => (format!("[{n},\"cut"), "DeserializationError", format!("Unterminated string at: column {}", n % 97)),
            _ => (format!("[{n}]"), "ValidationError", format!("shipment {key}: location: expected str, got dict")),
        };
        with_headers(&key, &value, &[("dlq.reason", reason), ("dlq.detail", &detail), ("dlq.source_offset", &offset)])
    })
}

fn values(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.value().unwrap_or(b"(null)")).unwrap()).collect()
}

/// A replayed record's key, value and headers, without those that the replay added.
fn content(record: &Record) -> (Option<&[u8]>, Option<&[u8]>, Vec<Header<'_>>) {
    (record.key(), record.value(), record.headers().filter(|it| !it.name.starts_with(b"siding.replay.")).collect())
}

/// Waits until a topic has `count` records, and gives them. A transaction shows slightly after it has been committed.
#[track_caller]
fn exactly(topic: &str, count: usize) -> Vec<Record> {
    let records = kafka().wait_for_records(topic, count);
    assert_eq!(records.len(), count, "records in {topic}");
    records
}

#[track_caller]
fn wait_for_unresolved(topic: &str, count: u64) {
    crate::support::eventually(&format!("{count} unresolved letters"), || {
        report(&format!("summarize {topic}"))["unresolved"] == count
    });
}
