//! Each bad record becomes one dead letter with its original bytes, and the next record flows.

use serde_json::json;
use siding_core::envelope::own_headers;
use siding_core::{Header, Record};

use super::{Job, header};
use crate::support::{kafka, record, unique};

#[test]
fn each_kind_of_bad_record_is_one_letter_and_the_next_record_flows() {
    let deep = ["[".repeat(100_000), "]".repeat(100_000)].concat();
    let large = json!({"n": 1, "pad": "x".repeat(30_000)}).to_string();
    let cases: [(&[u8], &str, &str); 11] = [
        (br#"{"n":1}{"n":2}"#, "DeserializationError", "a second value starts at byte 7"),
        (br#"{"n":1,"a":"b"#, "DeserializationError", "cut off after 13 bytes"),
        (b"", "DeserializationError", "the value is empty"),
        (b"{\"n\":1,\"a\":\"S\xe3o\"}", "DeserializationError", "invalid UTF-8 at byte 13"),
        (deep.as_bytes(), "DeserializationError", "nested more than 127 levels"),
        (br#"{"n":{"a":1}}"#, "ValidationError", ".n: expected a number, found an object"),
        (br#"{"n":1,"do":"fail"}"#, "TransformError", "step 2 (map)"),
        (br#"{"n":1,"do":"spin"}"#, "TransformError", "never ends"),
        (br#"{"n":1,"do":"recurse"}"#, "TransformError", "recurses too deeply"),
        (br#"{"n":1,"do":"split"}"#, "TransformError", "several results"),
        (large.as_bytes(), "Rejected", "large"),
    ];
    let (job, output) = (Job::new(1), unique("output"));
    kafka().create_topic(&output, 1, &[("max.message.bytes", "20000")]);
    let headers =
        [Header::text("h", "1"), Header { name: b"h", value: None }, Header { name: b"b", value: Some(b"\xff") }];
    let bad = cases.map(|(value, ..)| Record::new(0, None, Some(b"\xfe"), Some(value), &headers));
    let good = |at: usize| format!(r#"{{"n":{at}.10}}"#);
    kafka().produce(&job.source, bad.iter().enumerate().flat_map(|(at, bad)| [bad.clone(), record(good(at))]));

    let program = r#"if .do == "fail" then .n + "a" elif .do == "spin" then until(false; .)
        elif .do == "recurse" then def f: [f]; f elif .do == "split" then 1, 2 else . end"#;
    let steps = json!([{"validate": {"properties": {"n": {"type": "number"}}}}, {"map": program}]);
    job.run(json!({"steps": steps, "sink": {"kafka": {"topic": output}}}));

    let delivered: Vec<_> = kafka().read(&output).iter().map(|it| it.value().unwrap().to_vec()).collect();
    assert_eq!(delivered, (0..cases.len()).map(|at| good(at).into_bytes()).collect::<Vec<_>>());
    let mut letters = job.letters();
    letters.sort_by_key(|letter| header(letter, "dlq.source_offset").parse::<i64>().unwrap());
    assert_eq!(letters.len(), cases.len());
    for (letter, (value, reason, detail)) in letters.iter().zip(cases) {
        assert!(header(letter, "dlq.detail").contains(detail), "{detail:?} in {}", header(letter, "dlq.detail"));
        assert_eq!(header(letter, "dlq.reason"), reason);
        assert!(letter.key() == Some(b"\xfe") && letter.value() == Some(value), "the bytes of {detail:?}");
        assert_eq!(own_headers(letter).collect::<Vec<_>>(), headers);
    }
    assert_eq!(kafka().committed(&job.name, &job.source, 0), Some(2 * cases.len() as i64));
}
