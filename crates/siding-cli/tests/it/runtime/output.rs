//! The Kafka sink, when the output topic is in the way.

use siding::letters::now_ms;
use siding_core::Record;

use super::{Line, header, ids, numbered, reasons};
use crate::support::{kafka, unique};

fn stamped(id: u64, timestamp: i64) -> Record {
    let mut record = numbered("k", id);
    record.timestamp = Some(timestamp);
    record
}

fn copy_to(output: &str) -> String {
    format!("sink: {{kafka: {{topic: {output}}}}}")
}

#[test]
fn a_record_that_the_broker_refuses_is_found_in_its_batch_and_order_is_kept() {
    let (line, output, now) = (Line::new(1), unique("output"), now_ms());
    kafka().create_topic(&output, 1, &[("message.timestamp.after.max.ms", "60000")]);
    let is_future = |id: &u64| [700, 701, 2500].contains(id);
    kafka().produce(&line.source, (0..3000).map(|id| stamped(id, if is_future(&id) { now + 1_800_000 } else { now })));
    line.until_idle(&copy_to(&output)).success();

    let (bad, good): (Vec<_>, Vec<_>) = (0..3000).partition(is_future);
    assert!(ids(&kafka().read(&output)) == good, "the output is not the good records, once and in order");
    let letters = kafka().read(&line.letters);
    assert_eq!((ids(&letters), reasons(&letters)), (bad, vec!["Rejected"; 3]));
}

#[test]
fn a_missing_output_is_waited_for_and_causes_no_letter() {
    let (line, output) = (Line::new(1), unique("output"));
    kafka().produce(&line.source, (0..500).map(|id| numbered("k", id)));
    let mut process = line.start(&copy_to(&output));
    process.wait_for_log("the sink is failing");
    kafka().create_topic(&output, 1, &[]);

    assert_eq!(ids(&kafka().wait_for_records(&output, 500)), Vec::from_iter(0..500));
    process.terminate().success();
    assert_eq!(kafka().read(&line.letters), []);
}

#[test]
fn a_timestamp_that_would_soon_expire_moves_to_a_header() {
    let (line, output, now, hour) = (Line::new(1), unique("output"), now_ms(), 3_600_000);
    kafka().create_topic(&output, 1, &[("retention.ms", &(10 * hour).to_string())]);
    kafka().produce(&line.source, [stamped(0, now - 6 * hour), stamped(1, now - 4 * hour)]);
    line.until_idle(&copy_to(&output)).success();

    let [old, recent] = &kafka().read(&output)[..] else { panic!("not two records") };
    assert!(old.timestamp >= Some(now));
    assert_eq!(header(old, "siding.timestamp"), (now - 6 * hour).to_string());
    assert_eq!((recent.timestamp, recent.headers().count()), (Some(now - 4 * hour), 0));
}
