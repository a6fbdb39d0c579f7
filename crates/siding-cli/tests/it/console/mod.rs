//! The web console: over plain HTTP, and in a browser.

mod actions;
mod browser;
mod pages;
mod safety;
mod walk;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use serde_json::{Value, json};
use siding::letters::now_ms;
use siding_core::{Header, Record};

use crate::monitor::fixtures::Watch;
use crate::support::{Run, eventually, kafka};

const TWO_DAYS_MS: i64 = 2 * 86_400_000;

/// A hand-rolled letter that is old enough to raise a ticket.
fn letter(number: i64, reason: &str, detail: &str, value: impl AsRef<[u8]>) -> Record {
    let (key, offset) = (format!("key-{number}"), number.to_string());
    let headers = [
        Header::text("dlq.reason", reason),
        Header::text("dlq.detail", detail),
        Header::text("dlq.source_offset", &offset),
    ];
    Record::new(0, Some(now_ms() - TWO_DAYS_MS + number * 1000), Some(key.as_bytes()), Some(value.as_ref()), &headers)
}

/// Two in three are of one carrier.
fn shipments(numbers: std::ops::Range<i64>) -> impl Iterator<Item = Record> {
    numbers.map(|number| {
        let carrier = if number % 3 == 0 { "east" } else { "north" };
        let value = format!(r#"{{"id":{number},"carrier":"{carrier}","location":{{"city":"Oslo"}}}}"#);
        letter(number, "ValidationError", &format!("shipment {number}: location is not a string"), value)
    })
}

/// A console that watches one dead-letter topic of its own.
struct Console {
    watch: Watch,
    source: String,
    /// How many records the source had at first: one for each letter.
    originals: usize,
    topic: String,
    client: Client,
}

impl Console {
    fn start(letters: impl IntoIterator<Item = Record>, options: &[&str]) -> Self {
        Self::with_file(letters, json!({}), options)
    }

    /// The file's `dead_letters` holds further settings of that topic.
    fn with_file(letters: impl IntoIterator<Item = Record>, mut file: Value, options: &[&str]) -> Self {
        let (source, topic) = (kafka().topic("shipments", 1), kafka().topic("shipments.dlq", 1));
        let letters: Vec<_> = letters.into_iter().collect();
        kafka().produce(&source, letters.iter().map(|it| Record::new(0, it.timestamp, it.key(), it.value(), &[])));
        let originals = letters.len();
        kafka().produce(&topic, letters);
        let mut watched = file["dead_letters"].take();
        (watched["topic"], watched["source"]) = (json!(topic), json!(source));
        file["dead_letters"] = json!([watched]);
        let watch = Watch::with_options(kafka(), file, options);
        eventually("the first scan", || watch.metrics().contains("siding_dead_letters_unresolved{"));
        let client = Client::builder().no_proxy().redirect(Policy::none()).timeout(None).build().unwrap();
        Self { watch, source, originals, topic, client }
    }

    /// `T` at the start of a path stands for the topic's page.
    fn url(&self, path: &str) -> String {
        let path = path.strip_prefix('T').map_or(path.to_owned(), |rest| format!("topics/{}{rest}", self.topic));
        format!("http://127.0.0.1:{}/{}", self.watch.port, path.trim_start_matches("./"))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path))
    }

    fn get(&self, path: &str) -> (u16, String) {
        answer(self.request(Method::GET, path))
    }

    /// The page, once it holds this text.
    #[track_caller]
    fn page_with(&self, path: &str, text: &str) -> String {
        eventually(&format!("{text:?} on {path}"), || {
            let page = self.get(path).1;
            if page.contains(text) { Ok(page) } else { Err(page) }
        })
    }

    /// Sends the form of a plan's page, and returns the path of its run.
    #[track_caller]
    fn carry_out(&self, page: &str, fields: &[(&str, &str)]) -> String {
        let form = [fields, &[("plan", plan_id(page))]].concat();
        let response = self.request(Method::POST, "runs").form(&form).send().unwrap();
        assert_eq!(response.status(), 303);
        response.headers()["location"].to_str().unwrap().trim_start_matches("./").to_owned()
    }

    /// What the source has gained, once that is at least `count` records.
    fn sent(&self, count: usize) -> Vec<Record> {
        kafka().wait_for_records(&self.source, self.originals + count).split_off(self.originals)
    }

    fn history(&self) -> Vec<Value> {
        kafka().siding(["history", &self.topic, "--json"]).finish().success().json()["entries"]
            .as_array()
            .unwrap()
            .clone()
    }
}

fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn between<'a>(page: &'a str, start: &str, end: &str) -> &'a str {
    let found = page.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("{start:?} is not in {page}")).0
}

#[track_caller]
fn plan_id(page: &str) -> &str {
    between(page, r#"name="plan" value=""#, "\"")
}
