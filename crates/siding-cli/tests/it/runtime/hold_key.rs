//! `hold_key: true`.

use siding_core::TopicPartition;

use super::{Line, id_in, ids, numbered, reasons};
use crate::support::{HttpServer, Reply, eventually, kafka};

/// Key `a` has the even ids and key `b` the odd ones. The service rejects id 2.
fn with_a_held_key() -> (Line, HttpServer, String) {
    let line = Line::new(1);
    let service = HttpServer::start(|request| Reply::status(if id_in(&request.body) == 2 { 422 } else { 200 }));
    let file = format!(
        "  order: key\nkafka: {{properties: {{group.instance.id: only}}}}\nsink: {{http: {{url: '{}'}}}}\n\
         dead_letter: {{hold_key: true}}",
        service.url()
    );
    produce(&line, 0..8);
    line.until_idle(&file).success();
    let letters = kafka().read(&line.letters);
    assert_eq!((ids(&letters), reasons(&letters)), (vec![2, 4, 6], vec!["Rejected", "HeldBehind", "HeldBehind"]));
    assert_eq!([0, 1].map(|key| delivered(&service, key)), [vec![0], vec![1, 3, 5, 7]]);
    (line, service, file)
}

fn produce(line: &Line, ids: std::ops::Range<u64>) {
    kafka().produce(&line.source, ids.map(|id| numbered(["a", "b"][id as usize % 2], id)));
}

fn delivered(service: &HttpServer, key: u64) -> Vec<u64> {
    service.accepted().iter().map(|request| id_in(&request.body)).filter(|id| id % 2 == key).collect()
}

#[test]
fn a_new_owner_holds_the_key_until_its_first_letter_is_replayed_and_then_frees_it() {
    let (line, service, file) = with_a_held_key();
    let mut process = line.start(&file);
    produce(&line, 8..10);
    kafka().wait_for_records(&line.letters, 4);

    let report = line.about_letters("replay", &["--reason", "HeldBehind", "--execute"]).expect_status(1).json();
    assert_eq!(report["still_held"], 3);
    let report = line.about_letters("replay", &["--reason", "Rejected", "--execute"]).expect_status(1).json();
    assert_eq!(report["failed_again"], 1);
    assert_eq!(delivered(&service, 0), [0]);

    service.set_script(|_| Reply::status(200));
    line.about_letters("replay", &["--reason", "Rejected", "--execute"]).success();
    eventually("the held records", || line.summary()["unresolved"] == 0);
    produce(&line, 10..12);
    service.wait_for_accepted(12);
    process.terminate().success();
    assert_eq!([0, 1].map(|key| delivered(&service, key)), [vec![0, 2, 4, 6, 8, 10], vec![1, 3, 5, 7, 9, 11]]);
}

#[test]
fn a_discard_while_nobody_runs_releases_the_rest_at_the_next_start() {
    let (line, service, file) = with_a_held_key();
    line.about_letters("discard", &["--reason", "Rejected", "--why", "a test", "--execute"]).success();
    produce(&line, 8..10);
    let _process = line.start(&file);
    eventually("the held records", || delivered(&service, 0).len() >= 4);
    assert_eq!(delivered(&service, 0), [0, 4, 6, 8]);
}

#[test]
fn a_first_letter_that_expires_releases_the_rest() {
    let (line, service, file) = with_a_held_key();
    let _process = line.start(&file);
    kafka().admin().delete_records(&TopicPartition::new(&*line.letters, 0), 1).unwrap();
    eventually("the held records", || delivered(&service, 0).len() >= 3);
    assert_eq!(delivered(&service, 0), [0, 4, 6]);
}
