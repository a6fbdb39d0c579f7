use proptest::prelude::*;
use prost_reflect::prost_types::Any;
use siding_core::Record;

use super::*;

const SCHEMA: &str = r#"syntax = "proto3";
    import "google/protobuf/any.proto";
    import "confluent/meta.proto";
    import "confluent/type/decimal.proto";
    import "google/type/date.proto";
    import "google/type/datetime.proto";
    import "google/type/decimal.proto";
    import "google/type/interval.proto";
    import "google/type/latlng.proto";
    import "google/type/money.proto";
    import "google/type/timeofday.proto";
    message Box { google.protobuf.Any content = 1; repeated Box boxes = 2; }
    message Outer {
      map<string, string> tags = 1;
      message Payment { int64 loan_id = 1 [(confluent.field_meta) = {tags: "PII"}]; Box box = 2; }
    }
    message Spelled {
      repeated .Spelled.TagsEntry tags = 1;
      message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
    }"#;

fn with_frame<T>(path: &[u8], body: &[u8], then: impl FnOnce(&Protobuf, &Frame<'_>) -> T) -> T {
    static COMPILED: std::sync::LazyLock<Protobuf> = std::sync::LazyLock::new(|| {
        Protobuf::compile(&Source { kind: "PROTOBUF".into(), text: SCHEMA.into(), references: Vec::new() }).unwrap()
    });
    let value = [&[0, 0, 0, 0, 1], path, body].concat();
    then(&COMPILED, &Frame::of(&Record::new(0, None, None, None, &[]), &value).unwrap())
}

fn read(path: &[u8], body: &[u8]) -> Result<String, String> {
    with_frame(path, body, |schema, frame| schema.to_json(frame).map(|json| String::from_utf8(json).unwrap()))
}

#[test]
fn a_nested_message_is_found_however_its_producer_counts() {
    assert_eq!(read(&[4, 2, 0], &[]).unwrap(), r#"{"loan_id":0}"#);
    assert_eq!(read(&[4, 2, 2], &[8, 7]).unwrap(), r#"{"loan_id":7}"#);
    assert!(read(&[4, 2, 4], &[]).unwrap_err().contains("name no message"));
    assert!(read(&[0xfe, 0xff, 0xff, 0x7f], &[]).unwrap_err().contains("malformed"));
}

#[test]
fn a_map_may_be_spelled_as_its_entry_type() {
    assert_eq!(read(&[2, 4], &[10, 3, 10, 1, b'k']).unwrap(), r#"{"tags":{"k":""}}"#);
}

#[test]
fn nesting_through_any_is_bounded() {
    let wrap = |value, _| {
        let any = Any { type_url: "type.googleapis.com/Box".into(), value };
        [vec![10], any.encode_length_delimited_to_vec()].concat()
    };
    assert!(read(&[0], &(0..20).fold(Vec::new(), wrap)).is_ok());
    assert!(read(&[0], &(0..3000).fold(Vec::new(), wrap)).unwrap_err().contains("nested more than 127"));
}

#[test]
fn a_repair_never_drops_unknown_fields() {
    let repair = |body, json: &str| with_frame(&[4, 2, 0], body, |schema, frame| schema.encode(frame, json.as_bytes()));
    assert_eq!(repair(&[8, 7], r#"{"loan_id":9}"#), Ok((vec![8, 9], 2)));
    assert!(repair(&[8, 7], r#"{"loan":9}"#).unwrap_err().contains("loan"));
    assert!(repair(&[18, 2, 72, 1], r#"{"loan_id":9}"#).unwrap_err().contains("would drop them"));
}

proptest! {
    #![proptest_config(crate::testing::seeded(1000))]

    #[test]
    fn any_bytes_are_refused_or_become_json(bytes in prop::collection::vec(0..20u8, 0..8)) {
        if let Ok(json) = read(&[], &bytes) {
            prop_assert!(siding_core::diagnosis::is_json(json.as_bytes()));
        }
    }
}
