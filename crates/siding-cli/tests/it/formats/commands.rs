//! `--registry` on `show`, `--where`, `replay --map` and `stuck`.

use serde_json::json;
use siding_core::{Header, Record};

use super::decoding::DECODED;
use super::registry::{payments, read_by_confluent, registry};
use crate::support::{Run, Scratch, kafka, record, unique};

/// A dead-letter topic that holds [`payments`].
fn letters() -> String {
    let topic = kafka().topic("formats.dlq", 1);
    let letter = |payment: &Record| {
        let headers: Vec<_> = payment.headers().chain([Header::text("dlq.reason", "Rejected")]).collect();
        Record::new(0, None, None, payment.value(), &headers)
    };
    kafka().produce(&topic, payments().iter().map(letter));
    topic
}

#[test]
fn show_and_where_see_decoded_values() {
    let (mut registry, topic, files) = (registry(), letters(), Scratch::new());
    let show = |registry: &str, filter: &str| {
        kafka().siding(["show", &topic, "--json", "--registry", registry, "--where", filter]).finish()
    };
    let values = |registry: &str, filter: &str| -> Vec<_> {
        show(registry, filter).success().json_lines().iter().map(|letter| letter["value"].clone()).collect()
    };
    assert_eq!(values(&registry.url(), "true"), [DECODED, DECODED].concat());

    let file = json!({"name": "p", "source": {"topics": ["t"]}, "sink": "stdout", "decode": {"registry": {"url": registry.url()}}});
    assert_eq!(values(&files.write("p.yaml", file.to_string()), r#".due == "2026-12-24""#), [DECODED[0]; 2]);

    registry.stop();
    show(&registry.url(), "true").expect_status(1).expect_stderr("the schema registry is unavailable");
    show("registry:8081", "true").expect_status(2).expect_stderr("--registry takes a URL");
}

#[test]
fn a_repair_goes_back_in_the_format_that_it_came_in() {
    let (registry, topic, out) = (registry(), letters(), kafka().topic("formats-repaired", 1));
    let replay = |map: &str| {
        let args = ["replay", &topic, "--to-topic", &out, "--map", map, "--registry", &registry.url(), "--execute"];
        kafka().siding(args).finish()
    };
    let refused = replay(".payer = 1").expect_status(1);
    assert!(
        format!("{refused}").contains("the result does not fit schema id") && kafka().read(&out).is_empty(),
        "{refused}"
    );

    replay(r#".payer.name = "Zoe""#).success();
    let repaired = kafka().read(&out);
    assert_eq!(read_by_confluent(&registry, &repaired), vec![json!([9_007_199_254_740_993_i64, "Zoe"]); 6]);
    let shown = kafka().siding(["show", &out, "--json", "--registry", &registry.url()]).finish().success().json_lines();
    let expected = [DECODED, DECODED].concat().into_iter().map(|json| json.replace(r#"Zoë \"Z\""#, "Zoe"));
    assert_eq!(shown.iter().map(|it| it["value"].as_str().unwrap()).collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn stuck_names_the_record_that_cannot_be_decoded() {
    let (registry, topic, group) = (registry(), kafka().topic("formats-stuck", 1), unique("formats-stuck"));
    let good = || std::iter::repeat_n(payments()[0].clone(), 20);
    kafka().produce(&topic, good().chain([record(&payments()[0].value().unwrap()[..15])]).chain(good()));
    kafka().commit(&group, &topic, [(0, 10)]);
    let args = ["stuck", &group, "--window", "1s", "--json", "--registry", &registry.url()];
    let report = kafka().siding(args).finish().expect_status(3).json();
    let suspect = &report["stuck"][0]["suspect"];
    assert_eq!(suspect["offset"], 20);
    assert!(suspect["diagnosis"].as_str().unwrap().ends_with("amount: the value is cut off"), "{suspect}");
}
