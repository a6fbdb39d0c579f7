//! Pipeline files, run by the `siding` command on real Kafka.

mod bad_input;
mod blame;
mod check;
mod demo;
mod docs;
mod http;
mod lines;
mod logins;
mod ordinary;
mod wedge;

use std::ops::Range;

use serde_json::{Value, json};
use siding_core::Record;

use crate::support::{Output, Process, Run, Scratch, kafka, keyed, unique};

/// A source topic, and a pipeline that reads it.
struct Job {
    name: String,
    source: String,
    files: Scratch,
}

impl Job {
    fn new(partitions: i32) -> Self {
        Self { name: unique("pipeline"), source: kafka().topic("source", partitions), files: Scratch::new() }
    }

    /// With `count` records, `{"id": N}` under the key N, dealt to the partitions in turn.
    fn numbered(partitions: i32, count: i32) -> Self {
        let job = Self::new(partitions);
        job.add_numbered(partitions, 0..count);
        job
    }

    fn add_numbered(&self, partitions: i32, ids: Range<i32>) {
        let record = |id: i32| (id % partitions, keyed(id.to_string(), json!({"id": id}).to_string()));
        kafka().produce_to(&self.source, ids.map(record));
    }

    fn letter_topic(&self) -> String {
        format!("{}.dlq", self.name)
    }

    fn letters(&self) -> Vec<Record> {
        kafka().read(&self.letter_topic())
    }

    /// Writes the pipeline file: `settings`, with this job's name and source.
    fn file(&self, mut settings: Value) -> String {
        settings["name"] = json!(self.name);
        if settings["source"]["topics"].is_null() {
            settings["source"]["topics"] = json!([self.source]);
        }
        self.files.write("pipeline.yaml", format!("{settings:#}"))
    }

    fn start(&self, settings: Value) -> Process {
        kafka().siding(["run", &self.file(settings)]).start()
    }

    fn start_until_idle(&self, settings: Value) -> Process {
        kafka().siding(["run", "--until-idle", &self.file(settings)]).start()
    }

    #[track_caller]
    fn run(&self, settings: Value) -> Output {
        self.start_until_idle(settings).wait().success()
    }
}

/// A pipeline with this HTTP sink, and with waits that suit a test.
fn to_http(sink: Value) -> Value {
    json!({"sink": {"http": sink}, "retry": {"backoff": {"initial": "5ms", "max": "50ms"}}})
}

#[track_caller]
fn header<'a>(letter: &'a Record, name: &str) -> &'a str {
    str::from_utf8(letter.header(name).unwrap_or_else(|| panic!("no {name} header"))).unwrap()
}

/// The sorted ids of requests for [`Job::numbered`] records.
fn ids(requests: &[crate::support::Request]) -> Vec<i64> {
    let mut ids: Vec<_> = requests.iter().map(|request| request.json()["id"].as_i64().unwrap()).collect();
    ids.sort_unstable();
    ids
}
