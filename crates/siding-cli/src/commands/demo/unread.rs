//! Incident 2: a dead-letter topic that fills for months, and that nobody reads.

use serde_json::json;
use siding::letters::now_ms;
use siding_core::{Header, Record};

use super::stage::Stage;

pub const SOURCE: &str = "carrier.events";
pub const LETTERS: &str = "carrier.events.dlq.v1";
const REPAIR: &str = ".location |= .city";

const EVENTS: usize = 3000;
const WEEK_MS: i64 = 7 * 24 * 3600 * 1000;
/// The last few events are updates to the first few shipments.
const UPDATES: usize = 12;
const CITIES: [&str; 5] = ["Rotterdam", "Jakarta", "São Paulo", "Leipzig", "Memphis"];

pub fn play(stage: &Stage) -> anyhow::Result<()> {
    stage.say(
        "A carrier turns the field `location` from a string into an object. Its events, 31% of the volume, are \
         dead-lettered correctly for 11 months, by a consumer with three headers of its own. Nobody reads that topic, \
         there is no tool to replay it, and its default retention deletes each letter after a week.",
    )?;
    for topic in [SOURCE, LETTERS, &format!("{LETTERS}.ledger")] {
        stage.broker.create_topic(topic, 1)?;
    }
    let events: Vec<_> = (0..EVENTS).map(|number| Event::new(number, now_ms())).collect();
    stage.produce(SOURCE, events.iter().map(|event| (0, event.record(&[]))))?;
    stage.produce(LETTERS, events.iter().enumerate().filter_map(|(offset, event)| Some((0, event.letter(offset)?))))?;
    stage.say("Siding needs no change to that consumer. Here is a week of its letters, in a small copy:")?;
    let letters = [LETTERS, "--assume-source", SOURCE];
    stage.siding(&[&["summarize"], &letters[..]].concat())?;

    stage.pause()?;
    stage.say("Two things went wrong, not a thousand. One letter of the main kind:")?;
    stage.siding(&["show", LETTERS, "--reason", "ValidationError", "--limit", "1"])?;

    stage.pause()?;
    stage.say("A replay can repair them on the way. It starts with a plan, and changes nothing yet:")?;
    let replay = [&["replay"], &letters[..], &["--reason", "ValidationError", "--map", REPAIR]].concat();
    stage.siding(&replay)?;

    stage.pause()?;
    stage.say("A few shipments have moved on since, and their old events must not overwrite the new ones:")?;
    stage.siding(
        &[&replay[..], &["--superseded", "skip", "--why", "location is an object now", "--execute"]].concat(),
    )?;
    stage.say("The ledger has it on record, so a second run would send nothing twice:")?;
    stage.siding(&["history", LETTERS])?;
    Ok(())
}

struct Event {
    shipment: String,
    value: String,
    time: i64,
    /// The reason and the detail that its consumer gave.
    failure: Option<(&'static str, String)>,
}

impl Event {
    fn new(number: usize, now_ms: i64) -> Self {
        let shipment = format!("SHP-{:05}", number % (EVENTS - UPDATES));
        let (city, has_changed) = (CITIES[number % CITIES.len()], number * 31 % 100 < 31 && number < EVENTS - UPDATES);
        let location = if has_changed { json!({"city": city}) } else { json!(city) };
        let mut value = json!({"shipment_id": shipment, "status": "in_transit", "location": location}).to_string();
        let mut failure =
            has_changed.then(|| ("ValidationError", format!("shipment {shipment}: location: expected str, got dict")));
        if number % 700 == 699 {
            value.truncate(value.floor_char_boundary(40 + number % 9));
            failure = Some(("DeserializationError", format!("Unterminated string at line 1 column {}", value.len())));
        }
        Self { shipment, value, time: now_ms - WEEK_MS * (EVENTS - number) as i64 / EVENTS as i64, failure }
    }

    fn record(&self, headers: &[Header<'_>]) -> Record {
        Record::new(0, Some(self.time), Some(self.shipment.as_bytes()), Some(self.value.as_bytes()), headers)
    }

    fn letter(&self, offset: usize) -> Option<Record> {
        let ((reason, detail), offset) = (self.failure.as_ref()?, offset.to_string());
        let headers = [("dlq.reason", *reason), ("dlq.detail", detail), ("dlq.source_offset", &offset)];
        Some(self.record(&headers.map(|(name, value)| Header::text(name, value))))
    }
}
