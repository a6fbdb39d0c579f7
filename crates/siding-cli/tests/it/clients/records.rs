//! Records come back byte for byte.

use siding_core::{Header, Record};
use siding_kafka::{Producer, ProducerOptions};

use super::consumer::Consumer;
use super::send_all;
use crate::support::{Run, kafka, keyed, unique};

fn awkward_records() -> Vec<Record> {
    let odd = [
        Header { name: b"twice", value: None },
        Header { name: b"twice", value: Some(b"") },
        Header { name: b"", value: Some(b"no name") },
        Header { name: b"nul\0inside", value: Some(b"\0\xff") },
        Header { name: b"\xff\xfe", value: Some(b"not UTF-8") },
    ];
    let names: Vec<String> = (0..100).map(|number| format!("h{number}")).collect();
    let many: Vec<_> = names.iter().map(|name| Header::text(name, name)).collect();
    vec![
        Record::new(0, Some(1), None, None, &[]),
        Record::new(1, Some(1_700_000_000_000), Some(b""), Some(b""), &odd),
        Record::new(2, Some(1_600_000_000_000), Some(b"\0\xff"), None, &many),
        Record::new(3, Some(1_700_000_000_001), None, Some(&[0xff; 500_000]), &odd[..1]),
    ]
}

#[test]
fn nulls_empties_raw_headers_and_timestamps_survive() {
    let topic = unique("awkward");
    kafka().create_topic(&topic, 1, &[("retention.ms", "-1")]);
    kafka().produce(&topic, awkward_records());
    assert_eq!(kafka().read(&topic), awkward_records());

    let mut consumer = Consumer::join(&kafka().connection(), &unique("awkward"), &topic);
    consumer.until("all records", |it| it.records.len() == 4);
    assert_eq!(consumer.records_of(0), awkward_records());
}

#[test]
fn every_codec_is_written_and_read() {
    let topic = kafka().topic("codecs", 1);
    let codecs = ["none", "gzip", "snappy", "lz4", "zstd"];
    for codec in codecs {
        let mut connection = kafka().connection();
        connection.set("compression.type", codec);
        let mut producer = Producer::new(&connection, &ProducerOptions::default()).unwrap();
        // Twice the topic's limit, so the broker takes it only if it was compressed.
        let size = if codec == "none" { 1000 } else { 2 << 20 };
        let reports = send_all(&mut producer, &topic, [keyed(codec, vec![b'x'; size])]);
        assert_eq!(reports[0].result.as_ref().err(), None, "{codec}");
    }
    let records = kafka().read(&topic);
    assert_eq!(records.iter().map(|record| record.key().unwrap()).collect::<Vec<_>>(), codecs.map(str::as_bytes));
    assert!(records[1..].iter().all(|record| record.value() == Some(&vec![b'x'; 2 << 20])));
}

/// The Java broker frames Snappy and LZ4 in its own way.
#[test]
fn batches_that_the_broker_compressed_are_read() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let topic = unique(codec);
        kafka().create_topic(&topic, 1, &[("compression.type", codec)]);
        kafka().produce(&topic, (0..50).map(|number| keyed(number.to_string(), [b'y'; 4000])));
        let records = kafka().read(&topic);
        assert!(records.len() == 50 && records.iter().all(|record| record.value() == Some(&[b'y'; 4000])), "{codec}");
    }
}

#[test]
fn keys_go_to_the_partitions_that_the_java_client_picks() {
    let (ours, theirs) = (kafka().topic("by-key", 7), kafka().topic("by-key-java", 7));
    let keys: Vec<String> = (0..60).map(|number| format!("loan-{number}")).collect();
    kafka().produce(&ours, keys.iter().map(|key| keyed(key, "v")));
    let lines: String = keys.iter().map(|key| format!("{key}\tv\n")).collect();
    let mut java = kafka().tool("ConsoleProducer", ["--topic", &theirs, "--reader-property", "parse.key=true"]);
    java.start_with_input(lines.as_bytes()).wait().success();

    let places = |topic: &str| -> Vec<_> {
        let place = |(partition, record): (i32, Record)| (partition, record.key().unwrap().to_vec());
        kafka().read_partitions(topic).into_iter().map(place).collect()
    };
    assert_eq!(places(&ours).len(), keys.len());
    assert_eq!(places(&ours), places(&theirs));
}
