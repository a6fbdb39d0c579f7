//! What the pages say.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Console, TWO_DAYS_MS, between, letter, shipments};
use crate::monitor::fixtures::{Consumer, POISON, prices};
use crate::support::{kafka, unique};

#[test]
fn two_frozen_partitions_of_thirty_stand_out_and_lead_to_their_record() {
    let (topic, group, frozen) = (kafka().topic("prices", 30), unique("pricing"), [7, 22]);
    let records = |partition| prices(12, frozen.contains(&partition).then_some(9)).map(move |it| (partition, it));
    kafka().produce_to(&topic, (0..30).flat_map(records));
    kafka().commit(
        &group,
        &topic,
        (0..30).map(|partition| (partition, if frozen.contains(&partition) { 8 } else { 12 })),
    );
    let _consumer = Consumer::join(kafka(), &group, &topic);
    let console = Console::with_file([], json!({"groups": {"include": [group]}}), &[]);

    console.page_with("", "2 stuck");
    let page = console.page_with(&format!("groups/{group}"), "Suspect at offset 9");
    assert_eq!([r#""cell stuck""#, r#""cell level""#].map(|class| page.matches(class).count()), [2, 28]);
    let page = console.get(between(&page, r#""cell stuck" href=""#, "\"")).1;
    assert!(page.contains(&format!("siding skip {group} {topic}:7:9")), "{page}");
    assert!(page.contains(&format!(r#"<mark title="Byte {}">{{</mark>"#, POISON.find("}{").unwrap() + 1)), "{page}");
}

#[test]
fn letters_are_paged_filtered_and_broken_down() {
    let large = letter(1050, "Overflow", "too large", r#"{"id":123456789012345678901234567890,"rate":1.10}"#);
    let console = Console::start(shipments(0..1050).chain([large]), &[]);
    let page = console.get("T/letters/0/1050").1;
    assert!(page.contains(">123456789012345678901234567890<") && page.contains(">1.10<"), "{page}");

    let cause = format!("T/causes/{}", between(&console.get("T").1, "/causes/", "\""));
    let (mut next, mut listed) = (Some(format!("{cause}?page=49")), BTreeSet::new());
    while let Some(path) = next {
        let page = console.get(&path).1;
        listed.extend(page.split("/letters/0/").skip(1).map(|rest| between(rest, "", "\"").parse::<i64>().unwrap()));
        next =
            page.contains(r#"rel="next""#).then(|| between(&page, r#"rel="next" href=""#, "\"").replace("&amp;", "&"));
    }
    assert_eq!(listed, (0..90).collect());

    let page = console.page_with(&format!("{cause}?by=carrier"), "Only these letters");
    assert!(page.contains("700 <small>66.7%") && page.contains("350 <small>33.3%"), "{page}");
    let north = between(&page, r#"class="share"><a href=""#, "\"").replace("&amp;", "&");
    let page = console.page_with(&north, "<strong>700</strong>");
    assert!(page.contains("--where '.carrier == &quot;north&quot;'"), "{page}");
    console.page_with("T/letters?key=key-5", "shipment 5: location");
    console.page_with("T/letters?since=1h", "No unresolved letter matches");

    let wrong = [
        "T/letters?since=soon",
        "T/letters?by=.[",
        "T/replay?map=.[",
        "T/letters/0/5000",
        "T/causes/x",
        "groups/x",
        "x",
    ];
    assert_eq!(wrong.map(|path| console.get(path).0), [400, 400, 400, 404, 404, 404, 404]);
    assert!(console.get(wrong[0]).1.contains("is not a time"));
}

#[test]
fn letters_that_the_watch_file_ignores_are_not_replayed_with_their_cause() {
    let day_ago = jiff::Timestamp::from_millisecond(siding::letters::now_ms() - TWO_DAYS_MS / 2).unwrap();
    let file = json!({"dead_letters": {"ignore_before": day_ago.to_string()}});
    let console = Console::with_file(shipments(0..5).chain(shipments(100_000..100_002)), file, &[]);
    console.page_with("T/letters", "<strong>2</strong>");
    console.page_with("T/replay", "Replay 2 letters");
}
