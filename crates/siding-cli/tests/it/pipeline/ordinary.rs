//! What looks odd in a topic but is ordinary, and passes unchanged.

use serde_json::json;
use siding_core::{Header, Record};
use siding_kafka::{Outgoing, Producer, ProducerOptions};

use super::Job;
use crate::support::{eventually, kafka, keyed, record, unique};

/// Everything but the offset.
fn contents(topic: &str) -> Vec<Record> {
    let mut records = kafka().read(topic);
    records.iter_mut().for_each(|record| record.offset = 0);
    records
}

/// Copies the job's source through steps that change nothing, and expects an equal topic and no letter.
#[track_caller]
fn assert_copied(job: &Job, count: usize) {
    let output = kafka().topic("output", 1);
    let steps = json!([{"validate": {}}, {"filter": "true"}, {"remove": [".absent"]}]);
    job.run(json!({"steps": steps, "sink": {"kafka": {"topic": output}}}));
    let copied = contents(&output);
    assert_eq!((copied.len(), job.letters().len()), (count, 0));
    assert_eq!(copied, contents(&job.source));
}

#[test]
fn nulls_tombstones_odd_headers_and_digits() {
    let job = Job::new(1);
    let headers = [
        Header::text("a", "1"),
        Header::text("a", "2"),
        Header { name: b"a", value: None },
        Header::text("", ""),
        Header { name: b"\xff", value: Some(b"\0\xfe") },
    ];
    let records = [
        record(" {\"a\": 1.10, \"b\": 123456789012345678901234567890,\n \"c\": -0, \"a\": 1E2} "),
        keyed("", "null"),
        Record::new(0, None, Some(b"gone"), None, &headers),
        Record::new(0, None, None, None, &[]),
        Record::new(0, None, Some(b"\xff\0"), Some(b"1"), &headers),
    ];
    kafka().produce(&job.source, records);
    assert_copied(&job, 5);
}

#[test]
fn all_five_compression_settings() {
    let codecs = ["uncompressed", "gzip", "snappy", "lz4", "zstd"];
    let topics = codecs.map(|codec| {
        let topic = unique(codec);
        kafka().create_topic(&topic, 1, &[("compression.type", codec)]);
        kafka().produce(&topic, (0..20).map(|n| record(json!([codec, n]).to_string())));
        topic
    });
    let lines = Job::new(1).run(json!({"source": {"topics": topics}, "sink": "stdout"})).json_lines();
    for codec in codecs {
        let numbers: Vec<_> = lines.iter().filter(|line| line[0] == codec).map(|line| line[1].clone()).collect();
        assert_eq!(numbers, Vec::from_iter(0..20), "{codec}");
    }
}

#[test]
fn transaction_markers_and_aborted_records() {
    let job = Job::new(1);
    let options = ProducerOptions { transactional_id: Some(unique("writer")), ..ProducerOptions::default() };
    let mut producer = Producer::new(&kafka().connection(), &options).unwrap();
    producer.init_transactions().unwrap();
    for (value, commits) in [("1", true), ("not JSON", false), ("2", true), ("3", false)] {
        let record = record(value);
        producer.begin().unwrap();
        producer.send(Outgoing::copy_of(&record, &job.source), record.headers(), 0).unwrap();
        producer.flush(&mut Vec::new()).unwrap();
        if commits { producer.commit() } else { producer.abort() }.unwrap();
    }
    kafka().wait_for_records(&job.source, 2);
    assert_copied(&job, 2);
}

#[test]
fn compaction_gaps() {
    let job = Job { source: unique("compacted"), ..Job::new(1) };
    let eager = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    kafka().create_topic(&job.source, 1, &eager);
    kafka().produce(&job.source, (0..30).map(|n| keyed((if n % 10 == 0 { n } else { 1 }).to_string(), n.to_string())));
    // Only closed segments are compacted, and a later record closes one.
    let later = jiff::Timestamp::now().as_millisecond() + 1000;
    kafka().produce(&job.source, [Record::new(0, Some(later), Some(b"last"), Some(b"30"), &[])]);
    eventually("the compaction", || kafka().read(&job.source).len() == 5);
    assert_copied(&job, 5);
}
