use proptest::prelude::*;
use serde_json::json;
use siding_core::diagnosis::is_json;

use super::Avro;
use crate::decode::varint;

fn avro(schema: &serde_json::Value) -> Avro {
    Avro::parse(&schema.to_string(), []).unwrap()
}

fn read(schema: &Avro, body: &[u8]) -> Result<String, String> {
    schema.to_json(body).map(|json| String::from_utf8(json).unwrap())
}

fn long(number: i64) -> Vec<u8> {
    let mut out = Vec::new();
    varint::write(&mut out, number);
    out
}

fn logical(primitive: &str, name: &str) -> serde_json::Value {
    json!({"type": primitive, "logicalType": name, "precision": 50, "scale": 2})
}

fn linked_list() -> serde_json::Value {
    json!({"type": "record", "name": "a.Node", "fields": [{"name": "next", "type": ["null", "Node"]}]})
}

#[test]
fn values_have_one_spelling_each_way() {
    let empty = |name: &str| json!({"type": "record", "name": name, "fields": []});
    let fixed = json!({"type": "fixed", "name": "F", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 2});
    let cases = [
        (json!("long"), long(i64::MIN), "-9223372036854775808"),
        (json!("float"), 0.1f32.to_le_bytes().to_vec(), "0.1"),
        (json!(["null", "double"]), [&[2][..], &f64::NEG_INFINITY.to_le_bytes()].concat(), r#""-Infinity""#),
        (json!("string"), b"\x08\"\n\xc3\xa9".to_vec(), r#""\"\né""#),
        (json!("bytes"), vec![2, 0xff], r#""/w==""#),
        (logical("bytes", "decimal"), vec![2, 0xfb], "-0.05"),
        (logical("bytes", "decimal"), [&[34, 1][..], &[0; 16]].concat(), "3402823669209384634633746074317682114.56"),
        (fixed, vec![0xff, 0xff, 0x9c], "-1.00"),
        (logical("int", "date"), long(2_932_896), r#""9999-12-31""#),
        (logical("int", "time-millis"), long(1), r#""00:00:00.001""#),
        (logical("long", "timestamp-millis"), long(-1), r#""1969-12-31T23:59:59.999Z""#),
        (logical("long", "timestamp-millis"), long(253_402_300_799_000), r#""9999-12-31T23:59:59Z""#),
        (logical("long", "timestamp-millis"), long(i64::MAX), "9223372036854775807"),
        (logical("long", "local-timestamp-micros"), long(1), r#""1970-01-01T00:00:00.000001""#),
        (logical("long", "date"), long(1), "1"),
        (json!({"type": "map", "values": "boolean"}), vec![2, 2, b'k', 1, 0], r#"{"k":true}"#),
        (json!(["string", empty("Place")]), vec![2], "{}"),
        (json!(["null", empty("Opened"), empty("x.Closed")]), vec![4], r#"{"x.Closed":{}}"#),
        (json!(["null", "int", "long"]), vec![0], "null"),
        (linked_list(), vec![2, 0], r#"{"next":{"next":null}}"#),
    ];
    for (schema, body, text) in cases {
        let schema = avro(&schema);
        assert_eq!(read(&schema, &body).as_deref(), Ok(text));
        assert_eq!(schema.encode(text), Ok(body), "{text}");
    }
}

#[test]
fn blocks_may_be_many_and_carry_their_size() {
    let schema = avro(&json!({"type": "array", "items": "int"}));
    assert_eq!(read(&schema, &[3, 4, 2, 4, 2, 6, 0]).unwrap(), "[1,2,3]");
}

#[test]
fn claims_of_size_and_depth_are_refused() {
    let nulls = avro(&json!({"type": "array", "items": "null"}));
    assert_eq!(read(&nulls, &long(i64::MAX)).unwrap_err(), "the value grows past 1.0 MB");
    assert_eq!(read(&avro(&json!("string")), &long(1 << 40)).unwrap_err(), "the value is cut off");
    assert_eq!(read(&avro(&json!("int")), &[0, 0, 0]).unwrap_err(), "2 bytes follow the end of the value");

    let list = avro(&linked_list());
    let nested = |levels: usize| read(&list, &[vec![2; levels - 1], vec![0]].concat());
    assert!(is_json(nested(127).unwrap().as_bytes()));
    assert!(nested(128).unwrap_err().ends_with("nested more than 127 levels deep"));

    let endless = json!({"type": "record", "name": "R", "fields": [{"name": "r", "type": "R", "default": {}}]});
    assert!(read(&avro(&endless), &[]).is_err() && avro(&endless).encode("{}").is_err());
}

#[test]
fn a_repair_takes_defaults_and_loses_nothing() {
    let schema = avro(&json!({"type": "record", "name": "R", "fields": [
        {"name": "amount", "type": logical("bytes", "decimal")},
        {"name": "tag", "type": "bytes", "default": "\u{ff}"},
        {"name": "at", "type": ["null", logical("long", "timestamp-millis")], "default": null},
    ]}));
    assert_eq!(schema.encode(r#"{"amount":0.1}"#), Ok(vec![2, 10, 2, 0xff, 0]));
    assert_eq!(schema.encode(r#"{"at":"1970-01-01T01:00:00+01:00","amount":0}"#), Ok(vec![2, 0, 2, 0xff, 2, 0]));
    for (json, error) in [
        (r#"{"amount":0.001}"#, "amount: expected a number of at most 50 digits, 2 of them after the point"),
        (r#"{"amount":1,"colour":2}"#, r#"the schema has no field "colour""#),
        ("{}", "amount: the field is missing, and has no default"),
        (r#"{"amount":1,"at":"1970-01-01T00:00:00.0001Z"}"#, "at: expected a date or time"),
    ] {
        assert!(schema.encode(json).unwrap_err().starts_with(error), "{json}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(3000))]

    #[test]
    fn any_bytes_are_refused_or_become_json_that_goes_back(
        body in prop::collection::vec(prop_oneof![4 => 0..20u8, 1 => any::<u8>()], 0..12),
        branch in 0..9u8,
    ) {
        let schema = avro(&json!([
            "string", "float", logical("bytes", "decimal"), logical("long", "timestamp-millis"), logical("int", "date"),
            {"type": "array", "items": ["null", "long"]}, {"type": "enum", "name": "E", "symbols": ["A"]},
            linked_list(), "boolean",
        ]));
        for end in 0..=body.len() {
            if let Ok(json) = read(&schema, &[&[branch * 2], &body[..end]].concat()) {
                prop_assert!(is_json(json.as_bytes()), "{json}");
                prop_assert_eq!(read(&schema, &schema.encode(&json).unwrap()), Ok(json));
            }
        }
    }
}
