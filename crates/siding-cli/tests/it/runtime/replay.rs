//! Replay into the pipeline that failed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use siding::{Failure, Message, Order};
use siding_core::{Header, Record};

use super::{Line, Running, id_in, numbered};
use crate::support::{HttpServer, Reply, Run, eventually, kafka, record};

fn endings(report: &Value) -> [u64; 4] {
    ["sent", "delivered", "filtered", "failed_again"].map(|name| report[name].as_u64().unwrap())
}

#[test]
fn only_the_group_that_failed_sees_a_replay_and_it_sees_the_record_as_it_was() {
    let failing = Line::new(3);
    let other = Line::reading(failing.source.clone());
    let record = |id: u64| {
        let (text, headers) = (id.to_string(), [Header { name: b"h", value: None }, Header::text("h", "2")]);
        Record::new(0, None, Some(text.as_bytes()), Some(text.as_bytes()), &headers)
    };
    kafka().produce(&failing.source, (0..900).map(record));

    type Seen = Arc<Mutex<Vec<(i32, Record)>>>;
    let handler = async |(seen, broken): (Seen, Arc<AtomicBool>), id: Message<u64>| {
        if id.is_multiple_of(3) && broken.load(Relaxed) {
            return Err(Failure::bad_record("not yet"));
        }
        let (value, headers) = (id.to_string(), Vec::from_iter(id.headers()));
        let record = Record::new(id.offset(), id.timestamp(), id.key(), Some(value.as_bytes()), &headers);
        seen.lock().unwrap().push((id.partition(), record));
        Ok(())
    };
    let (ours, theirs, broken) = (Seen::default(), Seen::default(), Arc::new(AtomicBool::new(true)));
    let running = [
        Running::start(failing.builder().order(Order::Key).handle((ours.clone(), broken.clone()), handler)),
        Running::start(other.builder().handle((theirs.clone(), Arc::default()), handler)),
    ];
    kafka().wait_for_records(&failing.letters, 300);
    broken.store(false, Relaxed);

    assert_eq!(failing.about_letters("replay", &[]).success().json()["destination"], "pipeline");
    assert_eq!(endings(&failing.about_letters("replay", &["--execute"]).success().json()), [300, 300, 0, 0]);
    assert_eq!(failing.about_letters("replay", &["--execute"]).success().json()["sent"], 0);
    assert_eq!(failing.summary()["unresolved"], 0);

    eventually("both groups", || ours.lock().unwrap().len() >= 900 && theirs.lock().unwrap().len() >= 900);
    drop(running.map(Running::stop));
    for seen in [ours, theirs] {
        let mut seen = seen.lock().unwrap();
        seen.sort_by_key(|(partition, record)| (*partition, record.offset));
        assert!(*seen == kafka().read_partitions(&failing.source), "a group did not see each record once");
    }
    kafka().siding(["history", &failing.letters]).finish().success().expect_stdout("replayed and delivered by");
}

#[test]
fn a_letter_that_fails_again_or_is_filtered_stays_one_unresolved_letter() {
    let line = Line::new(1);
    kafka().produce(&line.source, ["1", "2", "3"].map(record));
    line.until_idle("steps: [{validate: {type: string}}]\nsink: stdout").success();
    line.about_letters("replay", &["--execute"]).expect_status(1).expect_stderr("is not running");

    let mut process =
        line.start("steps: [{filter: '. != 2'}, {map: 'if . == 3 then error(\"three\") else . end'}]\nsink: stdout");
    assert_eq!(endings(&line.about_letters("replay", &["--execute"]).expect_status(1).json()), [3, 1, 1, 1]);
    assert_eq!(endings(&line.about_letters("replay", &["--execute"]).expect_status(1).json()), [2, 0, 1, 1]);
    assert_eq!(process.terminate().success().stdout, "1\n");

    let unresolved = line.about_letters("show", &[]).success().json_lines();
    let causes: Vec<_> = unresolved.iter().map(|it| json!([it["source"]["offset"], it["reason"]])).collect();
    assert_eq!(causes, [json!([1, "ValidationError"]), json!([2, "TransformError"])]);
    assert_eq!(super::header(kafka().read(&line.letters).last().unwrap(), "dlq.replays"), "2");
}

#[test]
fn a_repair_reaches_the_pipeline_and_a_failed_one_leaves_the_letter_as_it_was() {
    let line = Line::new(1);
    kafka().produce(&line.source, [r#"{"cents":"5"}"#, r#"{"cents":"-1"}"#].map(record));
    let mut process =
        line.start("steps: [{validate: {properties: {cents: {type: integer, minimum: 0}}}}]\nsink: stdout");
    kafka().wait_for_records(&line.letters, 2);

    let report = line.about_letters("replay", &["--map", ".cents |= tonumber", "--execute"]).expect_status(1).json();
    assert_eq!(endings(&report), [2, 1, 0, 1]);
    assert_eq!(process.terminate().success().stdout, "{\"cents\":5}\n");
    assert_eq!(line.summary()["unresolved"], 1);
    assert_eq!(kafka().read(&line.letters).last().unwrap().value(), Some(&br#"{"cents":"-1"}"#[..]));
}

#[test]
fn an_old_record_does_not_overwrite_a_newer_one_unless_told_to() {
    let line = Line::new(1);
    kafka().produce(&line.source, [numbered("tea", 1), numbered("tea", 2), numbered("rye", 3)]);
    line.until_idle("steps: [{validate: {properties: {id: {const: 2}}}}]\nsink: stdout").success();
    let mut process = line.start("sink: stdout");

    line.about_letters("replay", &["--execute"]).expect_status(1).expect_stderr("--superseded");
    assert_eq!(line.about_letters("replay", &["--execute", "--superseded", "skip"]).success().json()["sent"], 1);
    assert_eq!(process.terminate().success().stdout, "{\"id\":3}\n");
}

#[test]
fn a_replay_goes_on_with_the_next_owner_after_a_kill() {
    let (line, service) = (Line::new(1), HttpServer::always(422));
    kafka().produce(&line.source, (0..20).map(|id| numbered(&id.to_string(), id)));
    let file =
        format!("kafka: {{properties: {{group.instance.id: only}}}}\nsink: {{http: {{url: '{}'}}}}", service.url());
    let mut first = line.start(&file);
    kafka().wait_for_records(&line.letters, 20);
    eventually("the commit", || kafka().committed(&line.name, &line.source, 0) == Some(20));

    service.set_script(|request| Reply::status(if id_in(&request.body) < 10 { 200 } else { 503 }));
    let mut replay = kafka().siding(["replay", &line.letters, "--execute", "--json"]).start();
    service.wait_for_accepted(10);
    first.kill();
    service.set_script(|_| Reply::status(200));
    let _second = line.start(&file);

    assert_eq!(endings(&replay.wait().success().json()), [20, 20, 0, 0]);
    let mut seen = std::collections::BTreeSet::new();
    let firsts: Vec<_> = service.accepted().iter().map(|it| id_in(&it.body)).filter(|&id| seen.insert(id)).collect();
    assert_eq!(firsts, Vec::from_iter(0..20));
}
