//! The HTTP sink's requests, limits and batches.

use std::time::Duration;

use serde_json::{Value, json};
use siding_core::{Header, Record};

use super::{Job, header, ids, to_http};
use crate::support::{HttpServer, Reply, Request, eventually, kafka, keyed};

#[test]
fn a_request_has_the_records_url_headers_and_body() {
    let (job, server) = (Job::new(1), HttpServer::start(|_| Reply::status(200).body(vec![b'x'; 200_000])));
    let traced = [Header::text("trace", "t-1")];
    let first = Record::new(0, None, Some(b"a/b"), Some(br#"{"n": 1.10}"#), &traced);
    let tombstone = Record::new(0, None, Some(b"gone"), None, &traced);
    kafka().produce(&job.source, [first, keyed("untraced", "{}"), tombstone]);
    let url = server.url() + "/items/{{ $key }}?n={{ .n // 0 }}";
    job.run(to_http(json!({"url": url, "method": "PUT", "headers": {"X-Trace": "{{ $headers.trace }}"}})));

    let [first, tombstone] = &server.requests()[..] else { panic!("expected two requests") };
    assert_eq!([&first.method, &first.path, &first.text()], ["PUT", "/items/a%2Fb?n=1.10", r#"{"n": 1.10}"#]);
    let headers = ["x-trace", "content-type", "idempotency-key"].map(|name| first.header(name).unwrap());
    assert_eq!(headers, ["t-1", "application/json", &format!("{}:0:0", job.source)]);
    assert_eq!((&*tombstone.path, tombstone.header("content-length")), ("/items/gone?n=0", Some("0")));
    let [letter] = &job.letters()[..] else { panic!("expected one letter") };
    assert!(header(letter, "dlq.detail").contains("in the header X-Trace: the result is null"));
}

#[test]
fn rejections_and_oversize_bodies_are_letters_at_once() {
    let job = Job::numbered(1, 3);
    kafka().produce(&job.source, [keyed("big", json!({"id": 3, "pad": "x".repeat(2000)}).to_string())]);
    let server = HttpServer::start(|request| match request.json()["id"].as_i64() {
        Some(0) => Reply::status(409),
        Some(1) => {
            Reply::status(422).body(format!("unknown currency for {}", request.header("authorization").unwrap()))
        }
        _ => Reply::status(200).header("connection", "close"),
    });
    let headers = json!({"Authorization": "Bearer hunter2"});
    let output =
        job.run(to_http(json!({"url": server.url(), "accept": ["2xx", 409], "max_body": "1KB", "headers": headers})));

    assert_eq!(ids(&server.requests()), [0, 1, 2]);
    let [rejected, large] = &job.letters()[..] else { panic!("expected two letters") };
    assert!(header(rejected, "dlq.detail").ends_with("422 Unprocessable Entity: unknown currency for Bearer ***"));
    assert!(header(large, "dlq.detail").contains("`max_body` allows 1000"));
    assert!(!output.stderr.contains("hunter2"), "{output}");
}

#[test]
fn retry_after_is_honoured_and_a_timeout_is_retried_under_the_same_key() {
    let job = Job::numbered(1, 1);
    let mut replies =
        [Reply::status(429).header("retry-after", "1"), Reply::status(500).after(Duration::from_secs(3600))]
            .into_iter();
    let server = HttpServer::start(move |_| replies.next().unwrap_or(Reply::status(200)));
    job.run(to_http(json!({"url": server.url(), "timeout": "2s"})));

    let requests = server.requests();
    assert!(requests.len() >= 3 && job.letters().is_empty());
    assert!(requests[1].received - requests[0].received >= Duration::from_secs(1));
    assert!(requests.iter().all(|it| it.header("idempotency-key") == requests[0].header("idempotency-key")));
}

#[test]
fn rate_spaces_requests_out() {
    let (job, server) = (Job::numbered(4, 60), HttpServer::always(200));
    let started = std::time::Instant::now();
    job.run(to_http(json!({"url": server.url(), "rate": "20/s"})));
    // Load can only make it slower. A second's worth may go at once.
    assert!(server.wait_for_accepted(60)[59].received - started >= Duration::from_secs(2));
}

#[test]
fn a_slow_record_holds_up_only_its_own_key() {
    let job = Job::numbered(1, 50);
    kafka().produce(&job.source, [keyed("0", r#"{"id": 50}"#)]);
    let is_slow = |request: &Request| request.json()["id"] == 0;
    let server =
        HttpServer::start(move |it| Reply::status(200).after(Duration::from_secs(3600 * u64::from(is_slow(it)))));
    let mut settings = to_http(json!({"url": server.url(), "timeout": "1h", "concurrency": 4}));
    settings["source"] = json!({"order": "key"});
    let _run = job.start(settings);
    eventually("all other keys", || server.requests().len() >= 50);
    assert_eq!(ids(&server.requests()), Vec::from_iter(0..50));
}

#[test]
fn a_rejected_batch_is_split_until_only_the_bad_record_is_a_letter() {
    let job = Job::numbered(1, 200);
    let batch = |request: &Request| -> Vec<i64> {
        let Value::Array(records) = request.json() else { panic!("a batch is an array") };
        records.iter().map(|record| record["id"].as_i64().unwrap()).collect()
    };
    let server = HttpServer::start(move |request| Reply::status(if batch(request).contains(&77) { 422 } else { 200 }));
    job.run(to_http(json!({"url": server.url(), "batch": {"records": 32}})));

    let batches: Vec<_> = server.accepted().iter().map(batch).collect();
    assert_eq!(batches.concat(), Vec::from_iter((0..200).filter(|&id| id != 77)));
    assert_eq!(batches.iter().map(Vec::len).max(), Some(32));
    assert!(server.requests().len() < 50, "{} requests", server.requests().len());
    assert_eq!(job.letters().iter().map(Record::key).collect::<Vec<_>>(), [Some(&b"77"[..])]);
}
