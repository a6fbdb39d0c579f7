//! Telling a bad record from an outage, against an HTTP service.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Job, header, ids, to_http};
use crate::support::{HttpServer, Reply, eventually};

#[test]
fn a_sink_that_is_down_or_answers_401_or_503_causes_no_letter() {
    let job = Job::numbered(4, 200);
    let mut server = HttpServer::always(401);
    server.stop();
    let mut settings = to_http(json!({"url": server.url()}));
    // However long it lasts, an outage of the whole sink is no record's fault.
    settings["retry"]["blame_after"] = json!("10ms");
    let mut run = job.start_until_idle(settings);
    run.wait_for_log("cannot connect to");
    server.restart();
    for status in [401, 503] {
        server.set_script(move |_| Reply::status(status));
        eventually("many tries", || server.requests().iter().filter(|it| it.status == Some(status)).count() >= 25);
    }
    server.set_script(|_| Reply::status(200));
    run.wait().success();
    assert_eq!((ids(&server.accepted()), job.letters().len()), (Vec::from_iter(0..200), 0));
}

#[test]
fn a_sink_that_fails_three_calls_in_ten_at_random_causes_no_letter() {
    for order in ["partition", "key"] {
        let job = Job::numbered(8, 600);
        let mut random = fastrand::Rng::with_seed(1);
        let server = HttpServer::start(move |_| match random.u8(..10) {
            0 => Reply::hang_up(),
            1 | 2 => Reply::status(500),
            _ => Reply::status(200),
        });
        let mut settings = to_http(json!({"url": server.url()}));
        settings["source"] = json!({"order": order});
        job.run(settings);
        assert_eq!((ids(&server.accepted()), job.letters().len()), (Vec::from_iter(0..600), 0), "{order}");
    }
}

/// Traffic goes on until the records under test are blamed, since only other records' successes are evidence.
#[track_caller]
fn assert_blamed(is_poison: fn(i64) -> bool) {
    const UNDER_TEST: i32 = 1000;
    let job = Job::numbered(10, UNDER_TEST);
    let server = HttpServer::start(move |request| {
        Reply::status(if is_poison(request.json()["id"].as_i64().unwrap()) { 500 } else { 200 })
    });
    let mut settings = to_http(json!({"url": server.url()}));
    settings["source"] = json!({"order": "key"});
    let mut run = job.start(settings);
    let poison: BTreeSet<_> = (0..UNDER_TEST.into()).filter(|&id| is_poison(id)).collect();
    let mut next = UNDER_TEST;
    let blamed = eventually("a letter for each poison record", || {
        job.add_numbered(10, next..next + 100);
        next += 100;
        let id = |letter: &siding_core::Record| str::from_utf8(letter.key().unwrap()).unwrap().parse().unwrap();
        Some(BTreeSet::from_iter(job.letters().iter().map(id))).filter(|blamed| blamed.is_superset(&poison))
    });
    run.terminate().success();
    assert!(blamed.into_iter().all(is_poison));
    assert!(
        job.letters()
            .iter()
            .all(|it| header(it, "dlq.reason") == "Undeliverable" && header(it, "dlq.detail").contains("500"))
    );
    let delivered = ids(&server.accepted()).into_iter().filter(|&id| id < UNDER_TEST.into());
    assert_eq!(delivered.count() + poison.len(), UNDER_TEST as usize);
}

#[test]
fn one_record_in_a_thousand_that_always_gets_500_is_blamed() {
    assert_blamed(|id| id % 1000 == 123);
}

#[test]
fn thirty_one_percent_that_always_get_500_are_blamed() {
    assert_blamed(|id| id * 37 % 100 < 31);
}
