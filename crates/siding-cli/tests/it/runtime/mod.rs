//! The runtime's promises, through `siding run` and through the library.

mod handlers;
mod handover;
mod hold_key;
mod output;
mod owed;
mod replay;
mod skip;

use std::thread::{self, JoinHandle};

use serde_json::Value;
use siding::{Builder, Pipeline, Report};
use siding_core::{Record, envelope};
use tokio::sync::oneshot;

use crate::support::{Output, Process, Run, Scratch, kafka, keyed, unique};

/// A source topic, and a pipeline name of its own.
struct Line {
    name: String,
    source: String,
    letters: String,
    files: Scratch,
}

impl Line {
    fn new(partitions: i32) -> Self {
        Self::reading(kafka().topic("source", partitions))
    }

    fn reading(source: String) -> Self {
        let name = unique("pipeline");
        Self { letters: format!("{name}.dlq"), name, source, files: Scratch::new() }
    }

    /// `rest` is the file after its name and `source.topics`, so it may go on inside `source`.
    fn command(&self, rest: &str) -> std::process::Command {
        let yaml = format!("name: {}\nsource:\n  topics: [{}]\n{rest}\n", self.name, self.source);
        kafka().siding(["run", &self.files.write(&unique("file"), yaml)])
    }

    fn start(&self, rest: &str) -> Process {
        let mut process = self.command(rest).start();
        process.wait_for_log("partitions in group");
        process
    }

    fn until_idle(&self, rest: &str) -> Output {
        self.command(rest).arg("--until-idle").finish()
    }

    fn builder(&self) -> Builder {
        Pipeline::builder(&self.name).brokers(&kafka().brokers()).topics([&self.source])
    }

    /// A command about the dead-letter topic, with its report as JSON.
    fn about_letters(&self, command: &str, options: &[&str]) -> Output {
        kafka().siding([command, &self.letters, "--json"]).args(options).finish()
    }

    fn summary(&self) -> Value {
        self.about_letters("summarize", &[]).success().json()
    }
}

/// A pipeline in this process.
struct Running(oneshot::Sender<()>, JoinHandle<Report>);

impl Running {
    fn start(pipeline: Pipeline) -> Self {
        let (stop, stopped) = oneshot::channel();
        let run = pipeline.run_until(async { drop(stopped.await) });
        Self(stop, thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap()))
    }

    fn stop(self) -> Report {
        drop(self.0);
        self.1.join().unwrap()
    }
}

fn numbered(key: &str, id: u64) -> Record {
    keyed(key, format!(r#"{{"id":{id}}}"#))
}

/// The first number in a value, which need not be whole JSON.
fn id_in(value: &[u8]) -> u64 {
    let mut numbers = str::from_utf8(value).unwrap().split(|c: char| !c.is_ascii_digit());
    numbers.find_map(|digits| digits.parse().ok()).expect("a number")
}

fn ids(records: &[Record]) -> Vec<u64> {
    records.iter().map(|record| id_in(record.value().unwrap())).collect()
}

fn header<'a>(record: &'a Record, name: &str) -> &'a str {
    str::from_utf8(record.header(name).unwrap_or_else(|| panic!("no {name}"))).unwrap()
}

fn reasons(letters: &[Record]) -> Vec<&str> {
    letters.iter().map(|letter| header(letter, envelope::REASON)).collect()
}
