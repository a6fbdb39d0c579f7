use std::time::SystemTime;

use http::Response;
use proptest::prelude::*;
use siding_core::{Fault, Record, TopicPartition};

use super::*;
use crate::testing::seeded;

fn sink(settings: &str) -> Result<Http, String> {
    let text = format!("sink:\n  http: {{{settings}}}");
    let document = Document::with_variables("f.yaml", &text, &|_| Some("hunter2".into())).unwrap();
    #[derive(serde::Deserialize)]
    struct File {
        sink: file::Sink,
    }
    let File { sink: file::Sink::Http(settings) } = document.parse().map_err(|it| it.to_string())? else { panic!() };
    Http::new(&settings, true, &document).map_err(|error| error.to_string())
}

fn request(sink: &Http, values: &[Option<&str>]) -> Result<Request<Bytes>, Failure> {
    let source = TopicPartition::new("in", 3);
    let record =
        |(offset, value): (i64, &Option<&str>)| Record::new(offset, None, Some(b"k/1"), value.map(str::as_bytes), &[]);
    let records: Vec<_> = (7..).zip(values).map(record).collect();
    sink.requests
        .build(&records.iter().map(|record| Item { source: &source, record, changed: None }).collect::<Vec<_>>())
}

#[test]
fn templates_fill_the_path_the_query_and_headers() {
    let sink = sink(
        r#"url: "http://u:p%40@h:81/é {{ .id }}/{{$key}}?n={{ .n }}&e={{ .e }}", method: put,
           headers: {X-Of: "{{ {a: {b: .n}} | tojson }}!"}"#,
    );
    let request = request(&sink.unwrap(), &[Some(r#"{"id": "a/b?c&d#é", "n": 1.50, "e": ""}"#)]).unwrap();
    assert_eq!(request.method(), "PUT");
    assert_eq!(request.uri(), "/%C3%A9%20a%2Fb%3Fc%26d%23%C3%A9/k%2F1?n=1.50&e=");
    let headers = ["host", "authorization", "x-of", "idempotency-key"].map(|name| &request.headers()[name]);
    assert_eq!(headers, ["h:81", "Basic dTpwQA==", r#"{"a":{"b":1.50}}!"#, "in:3:7"]);
}

#[test]
fn a_value_that_cannot_stand_in_a_request_is_a_bad_record() {
    let sink = sink(r#"url: "http://h/{{ .id }}", headers: {X: "{{ .x // 1 }}"}, max_body: 100KB"#).unwrap();
    for (value, detail) in [
        ("{}", "{{ .id }} in the URL: the result is null"),
        (r#"{"id": [1]}"#, "{{ .id }} in the URL: the result is an array"),
        (r#"{"id": ""}"#, "would name another resource"),
        (r#"{"id": "../admin"}"#, "would name another resource"),
        (r#"{"id": 1, "x": "a\r\nAdmin: 1"}"#, "in the header X: the result holds a line break"),
        (&format!(r#"{{"id": "{}"}}"#, "a".repeat(70_000)), "too long"),
        (&format!(r#"{{"id": "{}"}}"#, "a".repeat(100_000)), "the body has 100010 bytes, and `max_body` allows 100000"),
    ] {
        let failure = request(&sink, &[Some(value)]).unwrap_err();
        assert!(matches!(failure.fault(), Fault::Record(_)) && failure.detail().contains(detail), "{failure}");
    }
}

#[test]
fn a_batch_has_its_format_and_a_key_of_its_own() {
    let values = [Some("{\n  \"a\": 1\n}"), None, Some("2")];
    let array = sink("url: 'http://h', batch: {}").unwrap();
    assert_eq!(request(&array, &values).unwrap().body(), "[{\n  \"a\": 1\n},null,2]");
    let lines = sink("url: 'http://h', batch: {format: jsonl}").unwrap();
    assert_eq!(request(&lines, &values).unwrap().body(), "{\"a\": 1}\nnull\n2\n");

    let key = |count: usize| request(&array, &values[..count]).unwrap().headers()["idempotency-key"].clone();
    assert!(key(1) == "in:3:7" && key(2) != key(1) && key(3) != key(2) && key(3) == key(3));
}

#[test]
fn a_listed_status_leaves_the_default_lists() {
    use Meaning::*;
    for (lists, expected) in [
        ("", [Accept, Reject, Unclear, Reject, Outage, Unclear, Outage]),
        ("accept: [2xx, 409], reject: [404, 503]", [Accept, Unclear, Reject, Accept, Outage, Unclear, Reject]),
        ("reject: [4XX], outage: [429, 5xx]", [Accept, Reject, Reject, Reject, Outage, Outage, Outage]),
    ] {
        let sink = sink(&format!("url: 'http://h', {lists}")).unwrap();
        let statuses = [204, 400, 404, 409, 429, 500, 503].map(|status| StatusCode::from_u16(status).unwrap());
        assert_eq!(statuses.map(|status| sink.service.meanings.of(status)), expected, "{lists}");
    }
}

#[test]
fn a_wrong_setting_is_refused_with_its_reason() {
    for (settings, problem) in [
        ("url: 'h/x'", "starts with http://"),
        ("url: 'http://{{ .host }}/x'", "cannot choose the server"),
        ("url: 'http://h:99999'", "a port from 1 to 65535"),
        ("url: 'http://h/{{ .a'", "never closed"),
        ("url: 'http://h/{{ id }}'", "a field is written `.id`"),
        ("url: 'http://h/{{ .a }}', batch: {}", "share one URL"),
        ("url: 'http://h', method: PUTT", "expected POST"),
        ("url: 'http://h', accept: [409], reject: [409]", "`accept` lists one of these too"),
        ("url: 'http://h', reject: [40]", "such as 404"),
        ("url: 'http://h', rate: 0", "above 0"),
        ("url: 'http://h', timeout: 0s", "from 1ms"),
        ("url: 'http://h', headers: {Authorization: a}, token_file: t", "`headers` already sets"),
        ("url: 'http://h', tls: {ca_file: c}", "does not start with https://"),
        ("url: 'https://h', tls: {ca_file: missing.pem}", "cannot read missing.pem"),
    ] {
        let error = sink(settings).err().unwrap_or_else(|| panic!("{settings} was accepted"));
        assert!(error.starts_with("f.yaml:2:") && error.contains(problem), "{error}");
    }
    let rate = |text| sink(&format!("url: 'http://h', rate: {text}")).unwrap().limits.rate;
    assert_eq!(["50", "50/s", "30/m", "600/1m"].map(rate), [50.0, 50.0, 0.5, 10.0].map(Some));
}

fn failure(status: u16, retry_after: &str, body: &str) -> Failure {
    let sink = sink("url: 'http://h/${PATH}?api_key=k-12345', headers: {Authorization: Bearer t-67890}").unwrap();
    let response = Response::builder().status(status).header("retry-after", retry_after).body(body.into()).unwrap();
    let meaning = sink.service.meanings.of(response.status());
    Answer { server: "h", sent_bytes: 9, response: &response }.failure(meaning, &sink.service.secrets)
}

#[test]
fn only_a_rejection_quotes_the_answer_and_never_a_secret() {
    let echo = "no\r\n hunter2 k-12345 t-67890";
    assert_eq!(failure(422, "", echo).detail(), "h answered 422 Unprocessable Entity: no ${PATH} *** ***");
    assert_eq!(failure(500, "", echo).detail(), "h answered 500 Internal Server Error");
    assert_eq!(failure(413, "", "<html>big</html>").detail(), "h answered 413 Payload Too Large to a body of 9 bytes");
}

#[test]
fn retry_after_is_seconds_or_a_date_and_is_bounded() {
    let wait = |text: &str| failure(429, text, "").retry_after().map(|wait| wait.as_secs());
    assert_eq!(["7", "99999999999999999999999", "soon", "-1"].map(wait), [Some(7), Some(3600), None, None]);
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1000));
    assert!(wait(&date).is_some_and(|seconds| (500..=1000).contains(&seconds)));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_template_panics(text in r"(http://h/)?([{}é.a/?#%@:\[ ]|\{\{|\}\}){0,10}") {
        if let Ok(Ok(url)) = Template::try_from(text).map(Url::new) {
            prop_assert!(url.start().starts_with('/'));
        }
    }

    #[test]
    fn a_value_in_the_path_stays_one_segment(id in "[a./?#%é\\\\ \r\n]{1,6}") {
        thread_local!(static SINK: Http = sink("url: 'http://h/a/{{ . }}/b'").unwrap());
        if let Ok(request) = SINK.with(|sink| request(sink, &[Some(&serde_json::to_string(&id).unwrap())])) {
            let segments = request.uri().path().split('/').map(percent_encoding::percent_decode_str);
            prop_assert_eq!(segments.map(|it| it.decode_utf8().unwrap()).collect::<Vec<_>>(), ["", "a", &id, "b"]);
        } else {
            prop_assert!(id.split('/').any(|part| part == "." || part == ".."));
        }
    }
}
