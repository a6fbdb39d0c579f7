use std::collections::BTreeSet;

use serde_json::Value;

use super::*;
use crate::Header;

/// Letters as real frameworks wrote them, each with what it should be read as.
fn samples(file: &str) -> Vec<(Record, Value)> {
    let path = format!("{}/testdata/letters/{file}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let sample = |line: &str| {
        let sample: Value = serde_json::from_str(line).unwrap();
        let pairs = sample["headers"].as_array().unwrap();
        let values: Vec<_> = pairs.iter().map(|pair| bytes(&pair[1])).collect();
        let headers: Vec<_> = (pairs.iter().zip(&values))
            .map(|(pair, value)| Header { name: pair[0].as_str().unwrap().as_bytes(), value: value.as_deref() })
            .collect();
        let (key, value) = (bytes(&sample["key"]), bytes(&sample["value"]));
        (Record::new(0, None, key.as_deref(), value.as_deref(), &headers), sample["expect"].clone())
    };
    std::fs::read_to_string(path).unwrap().lines().map(sample).collect()
}

fn bytes(base64: &Value) -> Option<Vec<u8>> {
    base64.as_str().map(|text| BASE64_STANDARD.decode(text).unwrap())
}

fn with_headers(key: Option<&str>, value: Option<&str>, headers: &[(&str, &str)]) -> Record {
    let headers: Vec<_> = headers.iter().map(|(name, value)| Header::text(name, value)).collect();
    Record::new(0, None, key.map(str::as_bytes), value.map(str::as_bytes), &headers)
}

fn own_names(letter: &Letter<'_>) -> Vec<String> {
    letter.own_headers().map(|header| text(header.name).into_owned()).collect()
}

#[test]
fn real_letters_give_their_source_root_cause_and_payload() {
    let files = "kafka-connect kafka-streams share-groups smallrye smallrye-retry spring-cloud-stream spring-kafka spring-retry";
    let json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok();
    for file in files.split(' ') {
        let (mut parser, mut pairs) = (Parser::default(), BTreeSet::new());
        for (record, expect) in samples(file) {
            let letter = parser.read(0, &record);
            let context = format!("{file}: {}: {}: {}", expect["fault"], letter.reason, letter.detail);
            let source = (letter.source.topic, letter.source.partition.map(i64::from), letter.source.offset);
            assert_eq!(
                source,
                (expect["topic"].as_str(), expect["partition"].as_i64(), expect["offset"].as_i64()),
                "{context}"
            );
            if let Some(root) = expect["root"].as_str() {
                assert_eq!(letter.reason.rsplit('.').next(), Some(root), "{context}");
            }
            if letter.payload != Payload::Missing {
                let (value, original) = (letter.value().unwrap(), bytes(&expect["original_value"]).unwrap());
                // Some frameworks serialize the object again, which changes its spacing.
                assert!(value == original || (json(value).is_some() && json(value) == json(&original)), "{context}");
            }
            let own = ["trace-id", "tag", "note", "__TypeId__"];
            assert_eq!(own_names(&letter).iter().find(|name| !own.contains(&name.as_str())), None, "{context}");
            pairs.insert((expect["fault"].to_string(), letter.cause(&mut String::new())));
        }
        let (faults, causes): (BTreeSet<_>, BTreeSet<_>) = pairs.iter().cloned().unzip();
        assert_eq!((faults.len(), causes.len()), (pairs.len(), pairs.len()), "{file}: {pairs:?}");
    }
}

#[test]
fn hand_rolled_headers_are_read_and_hints_fill_their_gaps() {
    let headers =
        [("DLQ-Reason", "Bad"), ("why", "no 7"), ("dlq.source_offset", "1234"), ("dlq.at", "x"), ("error", "mine")];
    let record = with_headers(None, None, &headers);
    let mut parser =
        Parser::new(Hints { assume_source: Some("in".into()), headers: vec!["detail=why".parse().unwrap()] });
    let letter = parser.read(0, &record);
    assert_eq!((&*letter.reason, &*letter.detail, letter.payload), ("Bad", "no 7", Payload::Whole));
    assert_eq!(letter.source, Source { topic: Some("in"), offset: Some(1234), ..Source::default() });
    assert_eq!(own_names(&letter), ["error"]);

    let record =
        with_headers(None, None, &[("x-error", "a.BadThing: no"), ("x-original-topic", "in"), ("type", "mine")]);
    let mut parser = Parser::default();
    let letter = parser.read(0, &record);
    assert_eq!((&*letter.reason, &*letter.detail, letter.source.topic), ("a.BadThing", "no", Some("in")));
    assert_eq!(own_names(&letter), ["type"]);
}

#[test]
fn the_latest_writer_explains_the_letter_and_all_are_stripped() {
    let connect = [("__connect.errors.topic", "first"), ("__connect.errors.offset", "1")];
    let micronaut = [("micronaut-kafka-original-topic", "second"), ("micronaut-kafka-original-offset", "2")];
    let mut parser = Parser::default();
    for (headers, topic, payload) in
        [([connect, micronaut], "second", Payload::Missing), ([micronaut, connect], "first", Payload::Whole)]
    {
        let record = with_headers(None, None, headers.as_flattened());
        let letter = parser.read(0, &record);
        assert_eq!((letter.source.topic, letter.payload, letter.own_headers().count()), (Some(topic), payload, 0));
    }
}

#[test]
fn karafka_keys_are_restored_or_reported_missing() {
    let old = [("original_topic", "in"), ("original_partition", "3"), ("original_offset", "9"), ("original_key", "k")];
    let new = [("source_topic", "in"), ("source_partition", "3"), ("source_offset", "9"), ("source_attempts", "2")];
    let mut parser = Parser::default();
    for (headers, key, payload) in [
        (&old[..], Some("k"), Payload::Whole),
        (&old[..3], None, Payload::Missing),
        (&new[..], Some("3"), Payload::Whole),
    ] {
        let record = with_headers(Some("3"), Some("{}"), headers);
        let letter = parser.read(0, &record);
        assert_eq!((letter.key(), letter.payload, letter.source.offset), (key.map(str::as_bytes), payload, Some(9)));
    }
}

#[test]
fn bare_letters_are_grouped_by_their_bytes() {
    let mut parser = Parser::default();
    let mut cause = |value| parser.read(0, &with_headers(None, Some(value), &[])).cause(&mut String::new());
    assert_eq!(cause("{\"a\":"), cause("{\"other\":[1,"));
    let causes: BTreeSet<_> = ["{\"a\":", "{}{}", "{}", "words", ""].map(cause).into();
    assert_eq!(causes.len(), 5);
}
