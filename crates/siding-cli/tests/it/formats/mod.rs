//! Schema registry formats, and the bronze sink.

mod bronze;
mod bucket;
mod commands;
mod decoding;
mod registry;
mod unread_queue;

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use siding_core::Record;

use crate::support::{Process, Run, Scratch, kafka, project_path, unique};

/// A pipeline file with a source topic of one partition.
struct Pipeline {
    name: String,
    topic: String,
    files: Scratch,
}

impl Pipeline {
    /// `settings` are the file's keys besides `name` and `source`.
    fn new(mut settings: Value) -> Self {
        let pipeline = Self { name: unique("formats"), topic: kafka().topic("formats-in", 1), files: Scratch::new() };
        settings["name"] = json!(pipeline.name);
        settings["source"] = json!({"topics": [pipeline.topic]});
        // So that a killed member's partition is soon free.
        settings["kafka"] = json!({"properties": {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}});
        settings["retry"] = json!({"backoff": {"max": "1s"}, "blame_after": "1s"});
        pipeline.files.write("pipeline.yaml", settings.to_string());
        pipeline
    }

    fn produce(&self, records: impl IntoIterator<Item = Record>) {
        kafka().produce(&self.topic, records);
    }

    fn command(&self) -> Command {
        let mut command = kafka().siding(["run", &self.files.path("pipeline.yaml")]);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            command.env_remove(name);
        }
        command
    }

    fn until_idle(&self) -> Process {
        self.command().arg("--until-idle").start()
    }

    fn committed(&self) -> i64 {
        kafka().committed(&self.name, &self.topic, 0).unwrap_or(0)
    }

    /// What the group's commit says besides its offset.
    fn note(&self) -> Option<Vec<u8>> {
        kafka().admin().commits_of(&self.name).unwrap().pop().map(|commit| commit.metadata)
    }

    fn letter_topic(&self) -> String {
        format!("{}.dlq", self.name)
    }

    /// `reason: detail` of each dead letter, in the source's order.
    fn letters(&self) -> Vec<String> {
        let text = |letter: &Record, name| String::from_utf8(letter.header(name).unwrap().to_vec()).unwrap();
        let mut letters = kafka().read(&self.letter_topic());
        letters.sort_by_key(|letter| text(letter, "dlq.source_offset").parse::<i64>().unwrap());
        letters.iter().map(|it| format!("{}: {}", text(it, "dlq.reason"), text(it, "dlq.detail"))).collect()
    }
}

/// Checks `holds` again and again for three seconds, or for as many as `OUTAGE_SECONDS` says.
fn throughout_an_outage(mut holds: impl FnMut()) {
    let seconds = std::env::var("OUTAGE_SECONDS").map_or(3, |seconds| seconds.parse().unwrap());
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds) {
        std::thread::sleep(Duration::from_secs(1));
        holds();
    }
}

fn python(script: &str) -> Command {
    let mut command = Command::new(project_path("scripts/python"));
    command.arg(project_path("crates/siding-cli/tests/it/formats").join(script)).env("NO_PROXY", "127.0.0.1");
    command
}

/// The rows of each query, as DuckDB answers it in `folder`.
fn duckdb<const N: usize>(folder: &Scratch, queries: [&str; N]) -> [Value; N] {
    python("query.py").args(queries).current_dir(folder.dir()).finish().success().json_lines().try_into().unwrap()
}
