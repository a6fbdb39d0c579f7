//! `decode: {registry: ...}` on what Confluent's serializers wrote.

use serde_json::{Value, json};
use siding_core::Record;

use super::registry::{answer, payments, registry};
use super::{Pipeline, throughout_an_outage};
use crate::support::{Certificates, HttpServer, Nginx, Reply, Run, Scratch, kafka, record};

/// The three [`payments`] as JSON text, so that every digit is compared.
pub const DECODED: [&str; 3] = [
    concat!(
        r#"{"loan_id":9007199254740993,"amount":12345678901234567890.10,"status":"PAID","#,
        r#""paid_at":"2026-11-01T09:30:00.25Z","due":"2026-12-24","payer":{"name":"Zoë \"Z\""},"bills":[-1,300],"#,
        r#""receipts":{"bank":"/wA="},"rate":0.1,"note":null}"#
    ),
    concat!(
        r#"{"loan_id":9007199254740993,"amount":{"currency_code":"EUR","units":12,"nanos":500000000},"status":"PAID","#,
        r#""paid_at":"2026-11-01T09:30:00.250Z","payer":{"name":"Zoë \"Z\""},"bills":[-1,300],"#,
        r#""receipts":{"bank":"/wA="}}"#
    ),
    r#"{"loan_id":9007199254740993,"status":"PAID","payer":{"name":"Zoë \"Z\""},"bills":[-1,300]}"#,
];

fn to_stdout(registry: Value) -> Pipeline {
    Pipeline::new(json!({"decode": {"registry": registry}, "sink": "stdout"}))
}

fn value(index: usize) -> &'static [u8] {
    payments()[index].value().unwrap()
}

#[test]
fn every_format_is_read_and_bad_records_are_set_aside() {
    let registry = registry();
    let pipeline = to_stdout(json!({"url": registry.url()}));
    let bad = [
        (record(b"\0\0\0\x03\xe7x"), "DeserializationError: the schema registry does not have schema id 999"),
        (record(&value(0)[..15]), "amount: the value is cut off"),
        (record([value(0), value(0)].concat()), "bytes follow the end of the value"),
        (record(&value(1)[..value(1).len() - 1]), "DeserializationError: Protobuf with schema id"),
        (record([&value(2)[..5], br#"{"loan_id":1,"payer":{}}"#].concat()), "ValidationError: .payer.name: a required"),
        (record([value(2), b"{}"].concat()), "two JSON values are joined"),
        (record("{}"), "DeserializationError: the value does not start with a schema id: it is JSON"),
    ];
    pipeline.produce(bad.iter().map(|(record, _)| record.clone()));
    pipeline.produce(payments().iter().cycle().take(600).cloned().chain([Record::new(0, None, None, None, &[])]));

    let output = pipeline.until_idle().wait().success();
    let expected: Vec<_> = DECODED.into_iter().cycle().take(600).chain(["null"]).collect();
    assert_eq!(output.stdout.lines().collect::<Vec<_>>(), expected);
    let letters = pipeline.letters();
    assert_eq!(letters.len(), bad.len(), "{letters:?}");
    for (letter, (_, detail)) in letters.iter().zip(bad) {
        assert!(letter.contains(detail), "{letter}");
    }
    assert_eq!(registry.requests().len(), 13, "each of six schemas and its reference, and the unknown id");
}

#[test]
fn a_kafka_sink_gets_json_and_no_header_that_says_otherwise() {
    let (registry, out) = (registry(), kafka().topic("formats-out", 1));
    let pipeline =
        Pipeline::new(json!({"decode": {"registry": {"url": registry.url()}}, "sink": {"kafka": {"topic": out}}}));
    pipeline.produce(payments()[3..].iter().cloned());
    pipeline.until_idle().wait().success();
    let copies = kafka().read(&out);
    let found: Vec<_> = copies.iter().map(|copy| (copy.value().unwrap(), copy.headers().count())).collect();
    assert_eq!(found, DECODED.map(str::as_bytes).into_iter().zip([0, 0, 1]).collect::<Vec<_>>());
}

#[test]
fn a_registry_that_is_down_is_waited_for() {
    let mut registry = registry();
    let pipeline = to_stdout(json!({"url": registry.url()}));
    pipeline.produce([payments()[0].clone()]);
    let mut run = pipeline.command().start();
    run.wait_for_log(DECODED[0]);

    registry.stop();
    pipeline.produce(payments().iter().cloned());
    run.wait_for_log("the schema registry is unavailable");
    throughout_an_outage(|| assert!(pipeline.committed() <= 2 && pipeline.letters().is_empty()));

    // A gateway that comes up before the registry behind it answers with pages of its own.
    for reply in [Reply::status(503), Reply::status(404).body("<html>"), Reply::status(200).body("<html>")] {
        registry.set_script(move |_| reply.clone());
        registry.restart();
        let before = registry.requests().len();
        run.wait_until("three more requests", |_| registry.requests().len() >= before + 3);
    }
    registry.set_script(answer);
    run.wait_until("every record", |_| pipeline.committed() == 7);
    let expected: Vec<_> = [DECODED[0]].into_iter().chain(DECODED).chain(DECODED).collect();
    assert_eq!(run.terminate().success().stdout.lines().collect::<Vec<_>>(), expected);
    assert_eq!(pipeline.letters(), [""; 0]);
}

#[test]
fn a_stray_guid_does_not_stop_a_partition_on_a_registry_without_guids() {
    let registry = registry();
    registry.set_script(|request| if request.path.contains("guids") { Reply::status(404) } else { answer(request) });
    let pipeline = to_stdout(json!({"url": registry.url()}));
    pipeline.produce([record([1; 40]), payments()[0].clone()]);
    assert_eq!(pipeline.until_idle().wait().success().stdout.trim(), DECODED[0]);
    assert!(pipeline.letters()[0].contains("does not have schema 01010101-"));
}

#[test]
fn a_registry_is_reached_over_tls_with_a_password_and_past_a_dead_server() {
    let (registry, keys) = (registry(), Scratch::new());
    let certificates = Certificates::new();
    let [ca, certificate, key] = ["ca.pem", "server.pem", "server.key"].map(|name| certificates.path(name));
    let users = keys.write("users", "reader:{PLAIN}hunter22\n");
    let gateway = Nginx::start(
        "ssl",
        &format!(
            "ssl_certificate {certificate}; ssl_certificate_key {key};
             location /registry/ {{ auth_basic on; auth_basic_user_file {users}; proxy_pass {}/; }}",
            registry.url()
        ),
    );
    let mut dead = HttpServer::always(200);
    dead.stop();
    let pipeline = to_stdout(json!({
        "url": format!("{}, https://127.0.0.1:{}/registry/", dead.url(), gateway.port),
        "username": "reader",
        "password": "${PASSWORD}",
        "tls": {"ca_file": ca},
    }));
    pipeline.produce([payments()[0].clone()]);

    let mut refused = pipeline.command().env("PASSWORD", "hunter11").start();
    refused.wait_for_log("check the credentials");
    assert!(!refused.terminate().stderr.contains("hunter"));
    let accepted = pipeline.command().arg("--until-idle").env("PASSWORD", "hunter22").finish().success();
    assert_eq!((accepted.stdout.trim(), pipeline.letters()), (DECODED[0], vec![]));
}

#[test]
fn a_registry_gets_its_oauth_token_and_headers() {
    let registry = registry();
    registry.set_script(|request| match (request.header("authorization"), request.header("target-sr-cluster")) {
        _ if request.path == "/token" => Reply::json(&json!({"access_token": "abc"})),
        (Some("Bearer abc"), Some("lsrc-1")) => answer(request),
        _ => Reply::status(401),
    });
    let oauth2 = json!({"token_url": format!("{}/token", registry.url()), "client_id": "a", "client_secret": "b"});
    let pipeline =
        to_stdout(json!({"url": registry.url(), "oauth2": oauth2, "headers": {"target-sr-cluster": "lsrc-1"}}));
    pipeline.produce([payments()[1].clone()]);
    assert_eq!(pipeline.until_idle().wait().success().stdout.trim(), DECODED[1]);
}
