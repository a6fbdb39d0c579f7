use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use super::*;

/// Each value's fate: its `value` and `extra` as the library reads them back, or why it was refused.
fn fates(schema: &Value, values: &[&str]) -> Vec<String> {
    let mut rows = Parquet::new(Some(schema), Compression::Zstd).unwrap().start();
    let push = |value: &&str| {
        let value = if value.is_empty() { Cell::Null } else { Cell::Text(value.as_bytes()) };
        rows.push(&Row { topic: "t", partition: 0, offset: 0, timestamp: None, key: Cell::Null, value })
    };
    let pushed: Vec<_> = values.iter().map(push).collect();
    let reader = SerializedFileReader::new(Bytes::from(rows.encode().unwrap())).unwrap();
    let mut read = reader.get_row_iter(None).unwrap().map(|row| {
        let cells: Vec<_> = row.unwrap().get_column_iter().skip(6).map(|(_, cell)| cell.to_string()).collect();
        cells.join(" | ")
    });
    let fate = |pushed: Result<(), Failure>| match pushed {
        Ok(()) => read.next().unwrap(),
        Err(failure) => failure.detail().replace("does not fit the Parquet schema: ", ""),
    };
    let fates = pushed.into_iter().map(fate).collect();
    assert_eq!(read.next(), None);
    fates
}

fn check(schema: &Value, cases: &[(&str, &str)]) {
    let (values, expected): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    assert_eq!(fates(schema, &values), expected);
}

#[test]
fn nested_values_read_back_and_a_refused_one_leaves_no_trace() {
    let schema = json!({"required": ["id"], "properties": {
        "id": {"type": "integer"},
        "grid": {"type": "array", "items": {"type": ["array", "null"], "items": {"$ref": "#/$defs/cell"}}},
    }, "$defs": {"cell": {"properties": {"a": {"type": "string"}, "b": {"type": "boolean"}}}}});
    check(
        &schema,
        &[
            (
                r#"{"id":1,"grid":[[{"a":"x"},{"b":true}],[],null,[{}]]}"#,
                r#"{grid: [[{a: "x", b: null}, {a: null, b: true}], [], null, [{a: null, b: null}]], id: 1} | null"#,
            ),
            (r#"{"id":2,"grid":[[{"a":"x"},{"a":{}}]]}"#, ".grid[0][1].a: expected a string, found an object"),
            (r#"{"grid":[]}"#, ".id: a required field is missing"),
            (r#"{"id":null}"#, ".id: expected an integer of 64 bits, found null"),
            (r#"{"id":1,"id":2}"#, ".id: the field appears twice"),
            ("[]", "the value: expected an object, found an array"),
            ("", "null | null"),
            (r#" { "id" : 3.0 , "grid" : [ ] } "#, "{grid: [], id: 3} | null"),
            (
                r#"{"a/b":[1],"id":4,"grid":[[{"c": 1.50}]]}"#,
                r#"{grid: [[{a: null, b: null}]], id: 4} | "{"/a~1b":[1],"/grid/0/0/c":1.50}""#,
            ),
        ],
    );
}

#[test]
fn money_is_exact_or_refused() {
    let refused = "the value: expected a number with at most 2 decimal places, found another number";
    let cases = [("-12345678901234567890.1", "-12345678901234567890.10 | null"), ("0.001", refused), ("1e36", refused)];
    check(&json!({"type": "number", "multipleOf": 0.01}), &cases);
}

#[test]
fn a_schema_that_recurses_keeps_the_rest_as_json() {
    let schema = json!({"properties": {"reply": {"$ref": "#"}}, "additionalProperties": false});
    let cases = [
        (r#"{"reply":{"reply":null}}"#, r#"{reply: "{"reply":null}"} | null"#),
        (r#"{"other":1}"#, ".other: the schema does not allow this field"),
    ];
    check(&schema, &cases);
}

#[test]
fn a_small_value_cannot_fill_memory_with_nulls() {
    let wide: Value = (0..1000).map(|n| (format!("c{n}"), json!({"type": "string"}))).collect();
    let value = format!("[{}{{}}]", "{},".repeat(5000));
    check(
        &json!({"type": "array", "items": {"properties": wide}}),
        &[(&value, "the value leaves over a million cells empty"), ("[]", "[] | null")],
    );
}

#[test]
fn long_lists_cross_batches() {
    let list = format!("{:?}", (0..1500).collect::<Vec<_>>());
    let row = format!("{list} | null");
    check(
        &json!({"type": "array", "items": {"type": "integer"}}),
        &[(&list, &row), (&list, &row), ("[1]", "[1] | null")],
    );
}
