//! `siding skip` for a pipeline that is running.

use std::os::unix::fs::FileExt;

use super::{Line, id_in, ids, numbered, reasons};
use crate::support::{HttpServer, Output, Reply, Run, eventually, kafka, record};

fn skip(line: &Line, offset: i64) -> Output {
    kafka().siding(["skip", &line.name, &format!("{}:0:{offset}", line.source), "--execute", "--json"]).finish()
}

#[test]
fn a_running_pipeline_saves_the_record_that_blocks_it_and_later_replays_it() {
    let line = Line::new(1);
    let service = HttpServer::start(|request| Reply::status(if id_in(&request.body) == 1 { 503 } else { 200 }));
    kafka().produce(&line.source, (0..4).map(|id| numbered(&id.to_string(), id)));
    let mut process = line.start(&format!("sink: {{http: {{url: '{}'}}}}", service.url()));
    process.wait_for_log("the sink is failing");

    let report = skip(&line, 1).success().json();
    assert_eq!((&report["moved"], &report["saved"]), (&true.into(), &1.into()));
    let letters = kafka().read(&line.letters);
    assert_eq!((ids(&letters), reasons(&letters)), (vec![1], vec!["Skipped"]));
    service.wait_for_accepted(3);

    service.set_script(|_| Reply::status(200));
    assert_eq!(line.about_letters("replay", &["--execute"]).success().json()["delivered"], 1);
    assert_eq!(kafka().read(&line.source).len(), 4);
}

#[test]
fn a_batch_that_cannot_be_read_is_skipped_whole_with_its_range_on_record() {
    let line = Line::new(1);
    let mut connection = kafka().connection();
    connection.set("linger.ms", "200");
    let mut producer = siding_kafka::Producer::new(&connection, &Default::default()).unwrap();
    for batch in [&["0"][..], &["1", "2", "\"damage\"", "4", "5"], &["6"]] {
        batch.iter().for_each(|value| {
            producer.send(siding_kafka::Outgoing::copy_of(&record(value), &line.source), [], 0).unwrap()
        });
        producer.flush(&mut Vec::new()).unwrap();
    }
    let path = kafka().first_segment(&line.source, 0);
    let at = std::fs::read(&path).unwrap().windows(6).position(|bytes| bytes == b"damage").unwrap();
    std::fs::File::options().write(true).open(&path).unwrap().write_at(b"D", at as u64).unwrap();

    let mut process = line.start("sink: stdout");
    eventually("the commit before the batch", || kafka().committed(&line.name, &line.source, 0) == Some(1));
    assert_eq!(skip(&line, 1).success().json()["unreadable"], serde_json::json!([1, 5]));
    process.wait_until("the record behind", |it| it.stdout() == "0\n6\n");
    kafka().siding(["history", &line.letters]).finish().expect_stdout("1-5 could not be read");
}
