//! What every scene has: a broker, a narrator, and the real commands.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Parser;
use siding_core::{Offset, Record};
use siding_kafka::{Embedded, ErrorKind, Isolation, Outgoing, Producer, ProducerOptions, Reader};
use siding_pipeline::Definition;
use siding_pipeline::yaml::Document;
use tempfile::TempDir;

use crate::exit::Status;
use crate::output::{bold, say, shell_word};

const WIDTH: usize = 100;
/// Only a broken demo waits this long.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Stage {
    pub broker: Embedded,
    /// Whether a person is there to press Enter.
    pub attended: bool,
    folder: TempDir,
}

impl Stage {
    pub fn new(may_pause: bool) -> anyhow::Result<Self> {
        let attended = may_pause && io::stdin().is_terminal() && io::stdout().is_terminal();
        Ok(Self { broker: Embedded::start()?, attended, folder: TempDir::with_prefix("siding-demo-")? })
    }

    pub fn heading(&self, title: &str) -> io::Result<()> {
        say!("{}\n{}\n", bold(title), "─".repeat(title.chars().count()))
    }

    /// A paragraph of the story.
    pub fn say(&self, text: &str) -> io::Result<()> {
        say!("{}\n", wrap(text, ""))
    }

    /// Indented lines: a file, or what something answered.
    pub fn quote(&self, text: &str) -> io::Result<()> {
        say!("{}\n", text.lines().map(|line| wrap(line, "    ")).collect::<Vec<_>>().join("\n"))
    }

    pub fn pause(&self) -> io::Result<()> {
        if self.attended {
            write!(io::stdout(), "Press Enter to go on.")?;
            io::stdout().flush()?;
            io::stdin().read_line(&mut String::new())?;
            // Up one line, and erase it.
            write!(io::stdout(), "\x1b[A\x1b[2K")?;
        }
        Ok(())
    }

    /// Shows a command as a person would type it, and runs it against the embedded broker.
    pub fn siding(&self, arguments: &[&str]) -> anyhow::Result<Status> {
        let typed: Vec<_> = arguments.iter().map(|argument| shell_word(argument)).collect();
        say!("{}", bold(&format!("$ siding {}", typed.join(" "))))?;
        let address = self.broker.address();
        // The embedded broker writes transaction markers with no checksum.
        let connection = ["-b", &address, "-X", "check.crcs=false"];
        let status = crate::Cli::try_parse_from([&["siding"], arguments, &connection].concat())?.command.run()?;
        ensure!(status != Status::Failed, "the demo's `siding {}` failed", arguments[0]);
        say!()?;
        Ok(status)
    }

    /// Writes a file that a pipeline or a command can name, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> io::Result<String> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).map(|()| path.display().to_string())
    }

    /// A pipeline on the embedded broker. Its variables come from `variables`, never from the environment.
    pub fn pipeline(&self, yaml: &str, variables: &[(&str, &str)]) -> anyhow::Result<Definition> {
        let lookup = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let mut definition =
            Definition::new(Document::with_variables(self.folder.path().join("demo.yaml"), yaml, &lookup)?)?;
        definition.connection = self.broker.connection();
        definition.file.listen = None;
        Ok(definition)
    }

    /// Writes each record to the partition beside it. The broker keeps only 5 MiB of each partition.
    pub fn produce(&self, topic: &str, records: impl IntoIterator<Item = (i32, Record)>) -> anyhow::Result<()> {
        let mut producer = Producer::new(&self.broker.connection(), &ProducerOptions::default())?;
        let mut reports = Vec::new();
        for (partition, record) in records {
            let outgoing = Outgoing { partition: Some(partition), ..Outgoing::copy_of(&record, topic) };
            while let Err(error) = producer.send(outgoing, record.headers(), 0) {
                ensure!(error.kind() == ErrorKind::QueueFull, error);
                producer.flush(&mut reports)?;
            }
        }
        producer.flush(&mut reports)?;
        Ok(reports.into_iter().try_for_each(|report| report.result.map(drop))?)
    }

    /// Waits until a topic holds at least `count` records.
    pub fn wait_for_records(&self, topic: &str, count: usize) -> anyhow::Result<()> {
        let mut reader = Reader::new(&self.broker.connection(), Isolation::Committed)?;
        let ranges: Vec<_> = reader.admin().topic(topic)?.topic_partitions().map(|it| (it, 0..Offset::MAX)).collect();
        self.wait_for(&format!("{count} records in {topic}"), || {
            let mut found = 0;
            reader.scan(&ranges, |_, _| {
                found += 1;
                ControlFlow::Continue(())
            })?;
            Ok((found >= count).then_some(()))
        })
    }

    /// Asks until there is an answer.
    pub fn wait_for<T>(&self, what: &str, mut ask: impl FnMut() -> anyhow::Result<Option<T>>) -> anyhow::Result<T> {
        let started = Instant::now();
        loop {
            if let Some(answer) = ask()? {
                return Ok(answer);
            }
            ensure!(started.elapsed() < PATIENCE, "the demo waited in vain for {what}");
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn wrap(text: &str, indent: &str) -> String {
    let mut lines = vec![indent.to_owned()];
    for word in text.split_inclusive(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() <= WIDTH => line.push_str(word),
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines.iter().map(|line| line.trim_end()).collect::<Vec<_>>().join("\n")
}
