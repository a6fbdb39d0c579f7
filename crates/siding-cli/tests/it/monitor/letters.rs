//! The alerts of `siding watch` about dead letters and volume.

use serde_json::json;
use siding::letters::now_ms;
use siding_core::{Header, Record, TopicPartition};

use super::fixtures::{Watch, fired};
use crate::support::{Run, Scratch, eventually, free_port, http_get, kafka, unique};

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;

fn letter(at_ms: i64, detail: &str) -> Record {
    let headers = [Header::text("dlq.reason", "ValidationError"), Header::text("dlq.detail", detail)];
    Record::new(0, Some(at_ms), None, Some(b"{}"), &headers)
}

/// A source with 100 records a minute, of which `letters(minutes ago)` were dead-lettered. It has only the hours that
/// the rules look at: around now, and around the same time a day before.
fn back_dated(name: &str, letters: impl Fn(i64) -> i64) -> (String, String) {
    let (kafka, now) = (kafka(), now_ms());
    let (source, dlq) = (kafka.topic(name, 1), unique(&format!("{name}.dlq")));
    kafka.create_topic(&dlq, 1, &[("retention.ms", "-1")]);
    let minutes = || (0..90).chain(1420..1520).rev();
    let times = |ago: i64, count: i64| (0..count).map(move |n| now - (ago + 1) * MINUTE + n * MINUTE / count);
    kafka.produce(
        &source,
        minutes().flat_map(|ago| times(ago, 100)).map(|at| Record::new(0, Some(at), None, None, &[])),
    );
    kafka.produce(&dlq, minutes().flat_map(|ago| times(ago, letters(ago))).map(|at| letter(at, "not a string")));
    (source, dlq)
}

#[test]
fn a_step_fires_rate_share_and_volume_a_steady_share_only_that_and_a_trickle_nothing() {
    let trickle = |ago| i64::from(ago % 5 == 0);
    let step = back_dated("step", |ago| if ago < 60 { 31 } else { trickle(ago) });
    let steady = back_dated("steady", |_| 8);
    let calm = back_dated("trickle", trickle);
    let topics =
        [&step, &steady, &calm].map(|(source, dlq)| json!({"topic": dlq, "source": source, "labels": {"of": source}}));
    let groups = [&step, &steady, &calm].map(|(source, _)| {
        let group = format!("{source}.reader");
        kafka().commit(&group, source, [(0, 19_000)]);
        group
    });
    let alerts = json!({"unresolved_after": "7d"});
    let watch = Watch::start(kafka(), json!({"dead_letters": topics, "volume": groups, "alerts": alerts}));

    let share = watch.pager.wait_for("firing", json!({"alertname": "DeadLetterShareHigh", "topic": step.1}));
    assert!(share["annotations"]["summary"].as_str().unwrap().starts_with('3'), "{share}");
    watch.pager.wait_for("firing", json!({"alertname": "DeadLetterRateElevated", "reason": "ValidationError"}));
    watch.pager.wait_for("firing", json!({"alertname": "VolumeDropped", "group": groups[0]}));
    watch.pager.wait_for("firing", json!({"alertname": "DeadLetterShareHigh", "topic": steady.1}));
    watch.wait_for_rounds();
    let expected = [
        ("DeadLetterRateElevated", &step.0),
        ("DeadLetterShareHigh", &step.0),
        ("DeadLetterShareHigh", &steady.0),
        ("VolumeDropped", &String::new()),
    ];
    assert_eq!(watch.pager.fired("of"), fired(expected));
    assert_eq!(watch.metrics().matches(r#"alertname="VolumeDropped""#).count(), 1);
}

#[test]
fn old_letters_get_a_ticket_then_a_page_and_their_deletion_pages_unless_they_were_resolved() {
    let (kafka, dlq, now) = (kafka(), unique("old.dlq"), now_ms());
    kafka.create_topic(&dlq, 1, &[("retention.ms", &(7 * DAY).to_string())]);
    let ages = [(13 * DAY / 2, "ancient"), (5 * DAY, "old"), (5 * DAY, "old"), (MINUTE, "new")];
    kafka.produce(&dlq, ages.map(|(age, detail)| letter(now - age, detail)));
    let watch = Watch::start(kafka, json!({"dead_letters": [{"topic": dlq}]}));
    let unresolved = || watch.metric(&format!(r#"siding_dead_letters_unresolved{{topic="{dlq}"}}"#));
    let delete_below = |offset| kafka.admin().delete_records(&TopicPartition::new(&*dlq, 0), offset).unwrap();

    watch.pager.wait_for("firing", json!({"alertname": "DeadLettersExpiring", "severity": "page"}));
    assert_eq!(unresolved(), Some(4.0));
    let arrived = || watch.metric(&format!(r#"siding_dead_letters_total{{topic="{dlq}",reason="ValidationError"}}"#));
    assert_eq!(arrived(), Some(1.0));
    assert_eq!(watch.metrics().matches(r#"alertname="DeadLettersUnresolved""#).count(), 2);

    kafka.siding(["discard", &dlq, "--offsets", "0-0", "--why", "a test", "--execute"]).finish().success();
    delete_below(1);
    watch.pager.wait_for("resolved", json!({"alertname": "DeadLettersUnresolved", "severity": "ticket"}));
    watch.pager.wait_for("firing", json!({"alertname": "DeadLettersExpiring", "severity": "ticket"}));
    watch.wait_for_rounds();
    assert!(!watch.metrics().contains("RecordsLost"));

    kafka.produce(&dlq, [letter(now, "new")]);
    delete_below(3);
    let lost = watch.pager.wait_for("firing", json!({"alertname": "RecordsLost", "topic": dlq}));
    assert_eq!(lost["annotations"]["summary"], format!("Kafka deleted 2 unresolved letters of {dlq}"));
    eventually("the two new letters alone", || unresolved() == Some(2.0) && arrived() == Some(2.0));
}

#[test]
fn what_the_file_names_must_exist() {
    let [dlq, group, bronze] = ["absent.dlq", "absent", "bronze"].map(unique);
    let file = json!({
        "groups": {"include": [group]}, "dead_letters": [{"topic": dlq}], "volume": [bronze], "alerts": {"blind_after": "1s"},
    });
    let watch = Watch::start(kafka(), file);
    watch.pager.wait_for("firing", json!({"alertname": "DeadLetterUnavailable", "topic": dlq}));
    watch.pager.wait_for("firing", json!({"alertname": "MonitorBlind", "group": group}));
    watch.pager.wait_for("firing", json!({"alertname": "MonitorBlind", "topic": bronze}));

    kafka().create_topic(&dlq, 1, &[]);
    watch.pager.wait_for("resolved", json!({"alertname": "DeadLetterUnavailable"}));
}

#[test]
fn the_starter_file_names_what_was_found_and_runs_as_it_is() {
    let (kafka, files) = (kafka(), Scratch::new());
    let source = kafka.topic("orders", 1);
    let dlq = format!("{source}.DLT");
    kafka.create_topic(&dlq, 1, &[]);
    kafka.produce(&dlq, [letter(now_ms(), "new")]);
    let starter = kafka.siding(["watch", "--discover"]).finish().success();
    let starter = starter.expect_stdout(&format!("  - topic: \"{dlq}\"\n    source: \"{source}\"\n"));

    let address = format!("127.0.0.1:{}", free_port());
    let mut watch = kafka.siding(["watch", &files.write("watch.yaml", starter.stdout), "--listen", &address]).start();
    let series = format!("siding_dead_letters_unresolved{{topic=\"{dlq}\"}} 1");
    watch.wait_until("the letter", |_| {
        http_get(&format!("http://{address}/metrics")).is_some_and(|it| it.contains(&series))
    });
    watch.terminate().success();
}
