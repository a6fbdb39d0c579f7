//! A replay sends each letter once, whatever happens to it.

use std::process::Command;

use siding_core::TopicPartition;
use siding_kafka::Isolation;

use super::{exactly, report, shipments, values, wait_for_unresolved};
use crate::support::{Process, Run, kafka};

fn replay(letters: &str, out: &str, options: &[&str]) -> Command {
    let mut command =
        kafka().siding(["replay", letters, "--reason", "ValidationError", "--to-topic", out, "--execute"]);
    command.args(options);
    command
}

/// Waits until the replay has written something, committed or not.
fn wait_for_writes(process: &mut Process, out: &str) {
    let (admin, partition) = (kafka().admin(), [TopicPartition::new(out, 0)]);
    let end = || admin.bounds(&partition, Isolation::Uncommitted).unwrap().swap_remove(0).unwrap().end;
    let before = end();
    process.wait_until("a write", |_| end() > before + 1);
}

#[test]
fn killed_five_times_and_run_twice_at_once_it_delivers_each_letter_once_in_order() {
    const LETTERS: usize = 20_000;
    let (letters, out) = (kafka().topic("carrier.dlq", 3), kafka().topic("carrier", 1));
    kafka().produce(&letters, shipments(LETTERS));
    for _ in 0..5 {
        let mut process = replay(&letters, &out, &["--rate", "300"]).start();
        wait_for_writes(&mut process, &out);
        process.kill().expect_status(137);
    }
    let mut slow = replay(&letters, &out, &["--rate", "300"]).start();
    wait_for_writes(&mut slow, &out);
    let mut rivals = [(); 2].map(|()| replay(&letters, &out, &[]).start());
    slow.wait().expect_status(1).expect_stderr("another replay of this topic took over");
    assert!(rivals.each_mut().map(|rival| rival.wait().status).contains(&0));

    let expected: Vec<_> = (0..LETTERS).filter(|n| n % 10 != 0).map(|n| format!("[{n}]")).collect();
    assert!(values(&exactly(&out, expected.len())) == expected, "the order differs");
    wait_for_unresolved(&letters, LETTERS as u64 / 10);
    assert_eq!(replay(&letters, &out, &["--json"]).finish().success().json()["sent"], 0);
}

#[test]
fn an_interrupt_leaves_no_transaction_open_and_a_true_count() {
    let (letters, out) = (kafka().topic("slow.dlq", 1), kafka().topic("slow", 1));
    kafka().produce(&letters, shipments(5000));
    let mut process = replay(&letters, &out, &["--rate", "40", "--json"]).start();
    wait_for_writes(&mut process, &out);
    process.signal("INT");
    let sent = process.wait().expect_status(1).expect_stderr("interrupted").json()["sent"].as_u64().unwrap();

    exactly(&out, sent as usize);
    wait_for_unresolved(&letters, 5000 - sent);
    assert_eq!(report(&format!("history {letters}"))["entries"][0]["count"], sent);
}
