use proptest::prelude::*;
use serde_json::{Value, json};
use siding_core::{Fault, Header};

use super::*;
use crate::testing::{any_json, seeded};

fn chain(settings: &str) -> Result<Chain, String> {
    let text = format!("name: n\nsource: {{topics: [t]}}\nsink: stdout\n{settings}");
    let document = Document::new("f.yaml", &text).unwrap();
    let file: PipelineFile = document.parse().map_err(|error| error.to_string())?;
    let decoding = if let file::Decode::Raw = file.decode { Decoding::Raw } else { Decoding::Json };
    Chain::new(&file, decoding, &document).map_err(|error| error.to_string())
}

/// The value that reaches the sink, "filtered", or the reason and detail.
fn fate(settings: &str, value: &str) -> String {
    let record = Record::new(7, Some(1), Some(b"k"), Some(value.as_bytes()), &[Header::text("h", "v")]);
    match chain(settings).unwrap().apply(&TopicPartition::new("t", 2), &record) {
        Ok(Stepped::Unchanged) => value.to_owned(),
        Ok(Stepped::Changed(value)) => String::from_utf8(value.into()).unwrap(),
        Ok(_) => "filtered".into(),
        Err(failure) => {
            let Fault::Record(reason) = failure.fault() else { panic!("not a bad record: {failure}") };
            format!("{reason}: {failure}")
        }
    }
}

#[test]
fn broken_json_has_the_same_detail_whichever_step_comes_first() {
    let expected = "DeserializationError: two JSON values are joined: a second value starts at byte 7";
    for steps in ["", "{validate: {}}", "{filter: .a}", "{filter: $key == \"x\"}", "{remove: [.a]}", "{map: '1'}"] {
        assert_eq!(fate(&format!("steps: [{steps}]"), r#"{"a":1}{"a":2}"#), expected, "{steps}");
    }
    assert_eq!(fate("decode: raw\nsteps: [{filter: $key == \"k\"}]", "{"), "{");
}

#[test]
fn steps_run_in_order_and_keep_digits() {
    let steps =
        "steps:\n- filter: .n > 1\n- remove: [.b]\n- map: '{a, b, at: [$topic, $partition, $offset, $headers.h]}'";
    let result = r#"{"a":[1.10,123456789012345678901234567890,1E2],"b":null,"at":["t",2,7,"v"]}"#;
    assert_eq!(fate(steps, r#"{"n":2,"b":1,"a":[1.10, 123456789012345678901234567890, 1E2]}"#), result);
    assert_eq!(fate(steps, r#"{"n":1}"#), "filtered");
    assert_eq!(fate("steps: [{map: empty}]", "1"), "filtered");
    assert!(
        fate("steps: [{filter: .}, {map: '.[]'}]", "[1,2]")
            .starts_with("TransformError: step 2 (map): the program gave several")
    );
}

#[test]
fn a_schema_failure_names_the_field_and_what_was_expected_and_found() {
    let schema = json!({"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
        "id": {"type": "integer"},
        "at": {"format": "date"},
        "odd key": {"enum": ["A", "B"]},
        "parts": {"items": {"anyOf": [{"type": "null"}, {"type": "object", "properties": {"g": {"minimum": 0}}}]}},
    }});
    for (value, detail) in [
        ("[]", "the value: expected an object, found an array"),
        ("{}", ".id: a required field is missing"),
        (r#"{"id":{"secret":1}}"#, ".id: expected an integer, found an object"),
        (r#"{"id":1,"x":1}"#, ".x: the schema does not allow this field"),
        (r#"{"id":1,"at":"secret"}"#, ".at: expected the format date, found a string in another form"),
        (
            r#"{"id":1,"odd key":"secret"}"#,
            r#"."odd key": expected one of ["A","B"], found a string that is not listed"#,
        ),
        (r#"{"id":1e999}"#, "a number is too large to be validated"),
        (
            r#"{"id":1,"parts":[null,{"g":-5}]}"#,
            ".parts[1]: found an object that fits none of the schema's alternatives; \
             the nearest fails at .parts[1].g: expected at least 0, found less",
        ),
    ] {
        assert_eq!(fate(&format!("steps: [{{validate: {schema}}}]"), value), format!("ValidationError: {detail}"));
    }
}

#[test]
fn a_schema_may_refer_to_files_beside_it_but_not_to_the_network() {
    let folder = tempfile::Builder::new().prefix("a b#").tempdir().unwrap();
    std::fs::write(folder.path().join("main.json"), "\u{feff}{\"items\": {\"$ref\": \"part.yaml\"}}\r\n").unwrap();
    std::fs::write(folder.path().join("part.yaml"), "type: string").unwrap();
    let steps = format!("steps: [{{validate: '{}/main.json'}}]", folder.path().display());
    assert_eq!(fate(&steps, "[1]"), "ValidationError: .[0]: expected a string, found a number");

    let error = chain("steps: [{validate: {$ref: 'http://127.0.0.1:1/s.json'}}]").err().unwrap();
    assert!(error.starts_with("f.yaml:4:") && error.contains("never downloaded"), "{error}");
    assert!(chain("steps: [{validate: {type: text}}]").err().unwrap().contains("not valid at /type"));
}

#[test]
fn remove_leaves_all_other_bytes_as_they_came() {
    for (paths, value, result) in [
        ("'.a'", "{\n  \"a\": 1,\n  \"b\": 1.50\n}", "{\n  \"b\": 1.50\n}"),
        ("'.b'", r#" {"a" : "\u00e9" , "b":[1], "\u0062":2 } "#, r#" {"a" : "\u00e9" } "#),
        ("'.a[].x', '.a[1].y'", r#"{"a":[{"x":1,"y":2},{"x":1,"y":2},3]}"#, r#"{"a":[{"y":2},{},3]}"#),
        (r#"'."a.b"', '.["c"]?[]'"#, r#"{"a.b":1,"c":[1,2]}"#, r#"{"c":[]}"#),
        ("'.a.b'", r#"{"a": 5}"#, r#"{"a": 5}"#),
    ] {
        assert_eq!(fate(&format!("steps: [{{remove: [{paths}]}}]"), value), result);
    }
    for path in ["a", ".", ".a.", ".a[", ".a[-1]", "..", ".a-b", ".a | .b", ".1", ".[\"a]"] {
        assert!(Path::try_from(path.to_owned()).is_err(), "{path}");
    }
}

fn remove_from_tree(value: &mut Value, paths: &[&[path::Segment]]) {
    let keep = |own: path::Segment, child: &mut Value| {
        let applying = paths.iter().filter(|path| [&own, &path::Segment::Each].contains(&&path[0]));
        let tails: Vec<_> = applying.map(|path| &path[1..]).collect();
        tails.iter().all(|tail| !tail.is_empty()) && {
            remove_from_tree(child, &tails);
            true
        }
    };
    match value {
        Value::Object(fields) => fields.retain(|key, child| keep(path::Segment::Key(key.clone()), child)),
        Value::Array(items) => {
            let mut indices = 0..;
            items.retain_mut(|child| keep(path::Segment::Index(indices.next().unwrap()), child));
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn remove_agrees_with_removing_from_a_tree(
        mut value in any_json(),
        paths in prop::collection::vec(r"(\.[abc]|\.\[[01]?\]){1,3}", 1..4),
        pretty: bool,
    ) {
        let paths: Vec<Path> = paths.into_iter().map(|path| path.try_into().unwrap()).collect();
        let text = if pretty { format!("{value:#}") } else { value.to_string() }.into_bytes();
        let stripped = Remove::new(&paths).strip(&text).unwrap().unwrap_or(text);
        remove_from_tree(&mut value, &paths.iter().map(|path| &*path.0).collect::<Vec<_>>());
        prop_assert_eq!(serde_json::from_slice::<Value>(&stripped).unwrap(), value);
    }

    #[test]
    fn remove_refuses_exactly_what_is_not_json(value in any_json(), at: prop::sample::Index, byte: u8, path in ".{0,6}") {
        let mut text = value.to_string().into_bytes();
        *at.get_mut(&mut text) = byte;
        let paths: Vec<Path> = [".[].a", &format!(".{path}")].iter().flat_map(|it| it.to_string().try_into()).collect();
        prop_assert_eq!(Remove::new(&paths).strip(&text).err(), diagnosis::check_json(&text).err());
    }
}
