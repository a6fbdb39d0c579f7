//! Stops, rebalances and kills while records flow.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::{Line, id_in, ids};
use crate::support::{eventually, kafka, keyed};

const KEYS: u64 = 300;

fn is_bad(id: u64) -> bool {
    id % 100 == 42
}

/// Produces without pause while `disturb` runs, then lets a last process catch up. Returns how many records there are.
fn under_traffic(line: &Line, file: &str, disturb: impl FnOnce()) -> u64 {
    let done = AtomicBool::new(false);
    let produced = thread::scope(|scope| {
        let producing = scope.spawn(|| {
            let mut next = 0;
            while !done.load(Relaxed) && next < 400_000 {
                let record = |id: u64| {
                    keyed((id % KEYS).to_string(), format!("{{\"id\":{id}}}{}", if is_bad(id) { "{}" } else { "" }))
                };
                kafka().produce(&line.source, (next..next + 500).map(record));
                next += 500;
            }
            next
        });
        disturb();
        done.store(true, Relaxed);
        producing.join().unwrap()
    });
    line.until_idle(file).success();
    produced
}

fn wait_for_more(topic: &str) {
    let partitions: Vec<_> = kafka().admin().topic(topic).unwrap().topic_partitions().collect();
    let admin = kafka().admin();
    let total = || {
        admin
            .bounds(&partitions, siding_kafka::Isolation::Committed)
            .unwrap()
            .into_iter()
            .flatten()
            .map(|it| it.end)
            .sum::<i64>()
    };
    let before = total();
    eventually("more output", || total() > before);
}

fn assert_first_deliveries_in_order(output: &str) {
    let (mut seen, mut latest) = (BTreeSet::new(), HashMap::new());
    for id in kafka().read(output).iter().map(|record| id_in(record.value().unwrap())).filter(|&id| seen.insert(id)) {
        let before = latest.insert(id % KEYS, id);
        assert!(before < Some(id), "{id} came after {before:?}");
    }
}

fn sorted(mut ids: Vec<u64>) -> Vec<u64> {
    ids.sort_unstable();
    ids
}

fn clean_handovers_repeat_nothing(protocol: &str) {
    let (line, output) = (Line::new(30), kafka().topic("output", 30));
    let file = format!("kafka: {{properties: {{group.protocol: {protocol}}}}}\nsink: {{kafka: {{topic: {output}}}}}");
    let produced = under_traffic(&line, &file, || {
        let mut first = line.start(&file);
        wait_for_more(&output);
        let mut second = line.start(&file);
        first.wait_for_log("gave up 15 partitions");
        second.wait_for_log("and has 15");
        wait_for_more(&output);
        second.terminate().success();
        first.wait_for_log("took 15 partitions");
        wait_for_more(&output);
        first.terminate().success();
    });

    let (bad, good): (Vec<_>, Vec<_>) = (0..produced).partition(|&id| is_bad(id));
    assert!(sorted(ids(&kafka().read(&output))) == good, "the output is not each good record once");
    assert_eq!(sorted(ids(&kafka().read(&line.letters))), bad);
    assert_first_deliveries_in_order(&output);
}

#[test]
fn clean_handovers_repeat_nothing_in_a_classic_group() {
    clean_handovers_repeat_nothing("classic");
}

#[test]
fn clean_handovers_repeat_nothing_in_a_kip_848_group() {
    clean_handovers_repeat_nothing("consumer");
}

#[test]
fn kills_lose_nothing() {
    let (line, output) = (Line::new(30), kafka().topic("output", 30));
    let file = format!("kafka: {{properties: {{session.timeout.ms: 3000}}}}\nsink: {{kafka: {{topic: {output}}}}}");
    let produced = under_traffic(&line, &file, || {
        for _ in 0..2 {
            let mut process = line.start(&file);
            wait_for_more(&output);
            process.kill();
        }
    });

    let (bad, good): (BTreeSet<_>, BTreeSet<_>) = (0..produced).partition(|&id| is_bad(id));
    assert!(BTreeSet::from_iter(ids(&kafka().read(&output))) == good, "the output is not every good record");
    assert_eq!(BTreeSet::from_iter(ids(&kafka().read(&line.letters))), bad);
    assert_first_deliveries_in_order(&output);
}

#[test]
fn a_new_group_begins_at_the_end_if_told_to() {
    let line = Line::new(1);
    kafka().produce(&line.source, [keyed("k", "1")]);
    assert_eq!(line.until_idle("  start: latest\nsink: stdout").success().stdout, "");
    kafka().produce(&line.source, [keyed("k", "2")]);
    assert_eq!(line.until_idle("  start: latest\nsink: stdout").success().stdout, "2\n");
}
