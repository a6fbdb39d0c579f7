//! Replays from the console.

use siding_core::{Header, Record};

use super::{Console, between, shipments};
use crate::support::{Run, kafka, keyed};

#[test]
fn ten_are_tried_first_their_returns_are_counted_and_the_rest_can_be_cancelled() {
    let console = Console::start(shipments(0..600), &["--allow-actions"]);
    let page = console.page_with("T/replay", "Replay 600 letters");
    let printed =
        kafka().siding(["replay", &console.topic, "--assume-source", &console.source]).finish().success().stdout;
    let lines: Vec<_> =
        printed.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.strip_prefix("  ")).collect();
    assert!(lines.len() > 2 && lines.iter().all(|line| page.contains(&line[12..])), "{printed}\n{page}");

    let trial = between(&page, r#"id="trial" href=""#, "\"");
    let page = console.page_with(trial, "Replay 10 letters");
    let run = console.carry_out(&page, &[]);
    assert_eq!(console.carry_out(&page, &[]), run);
    console.page_with(&run, "Sent 10 of 10.");
    let sent = console.sent(10);
    assert_eq!(sent.len(), 10);

    let fails_again = |record: &Record| {
        let headers: Vec<_> = record.headers().chain([Header::text("dlq.reason", "Again")]).collect();
        Record::new(0, None, record.key(), record.value(), &headers)
    };
    kafka().produce(&console.topic, sent[..3].iter().map(fails_again));
    let page = console.page_with(&run, r#"id="came-back">3<"#);

    let rest = console.page_with(between(&page, r#"id="rest" href=""#, "\""), "Replay 593 letters");
    let run = console.carry_out(&rest, &[("rate", "2"), ("superseded", "send")]);
    console.sent(11);
    console.page_with("", &run);
    console.request(reqwest::Method::POST, &format!("{run}/cancel")).send().unwrap();
    let page = console.page_with(&run, "It stopped");
    let reported: usize = between(&page, ">Sent ", " of 593.").parse().unwrap();
    assert_eq!(console.sent(10 + reported).len(), 10 + reported);
}

#[test]
fn a_letter_that_could_overwrite_a_newer_record_needs_a_decision() {
    let console = Console::start(shipments(0..2), &["--allow-actions"]);
    kafka().produce(&console.source, [keyed("key-1", "{}")]);
    let plan = || console.page_with("T/replay", "1 letter could overwrite a newer record");
    console.page_with(&console.carry_out(&plan(), &[]), "nothing was sent");
    console.page_with(&console.carry_out(&plan(), &[("superseded", "skip")]), "Sent 1 of 2.");
    assert_eq!(console.sent(2).iter().map(Record::key).collect::<Vec<_>>(), [Some(&b"key-1"[..]), Some(b"key-0")]);
}
