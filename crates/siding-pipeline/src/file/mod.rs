//! The pipeline file, as it is written. The comments on its fields are also the JSON Schema's descriptions.

mod http;
mod rules;
mod sink;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use siding::monitor::Alerts;
use siding::{Builder, Connection, DeadLetters, IfUnavailable, Order, Pipeline, Start};
use siding_core::units::HumanDuration;

pub use self::http::{Batch, BatchFormat, ClientAuth, HttpSink, OAuth2, Rate};
pub(crate) use self::rules::check_duration;
pub use self::sink::{FileFormat, FileSink, KafkaSink, Sink};
use crate::jq::Program;
use crate::steps::Path;
use crate::yaml::{self, Document};

/// A Siding pipeline: where records come from, what is done to them, and where they go.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PipelineFile {
    /// Also the consumer group, unless `source.group` is set.
    pub name: String,
    #[serde(default)]
    pub kafka: Kafka,
    pub source: Source,
    #[serde(default)]
    pub decode: Decode,
    /// They run in the order written.
    #[serde(default)]
    pub steps: Vec<Step>,
    pub sink: Sink,
    #[serde(default)]
    pub retry: Retry,
    #[serde(default)]
    pub dead_letter: DeadLetter,
    /// How long a stop or a handover waits for work in flight; 20s unless set.
    pub shutdown_timeout: Option<HumanDuration>,
    /// Where to serve /metrics, /healthz and /readyz, such as 127.0.0.1:9464.
    pub listen: Option<Listen>,
    #[serde(default)]
    pub alerts: Alerts,
}

impl PipelineFile {
    pub fn group(&self) -> &str {
        self.source.group.as_deref().unwrap_or(&self.name)
    }

    pub fn dead_letter_topic(&self) -> String {
        self.dead_letter.topic.clone().unwrap_or_else(|| format!("{}.dlq", self.name))
    }

    /// All settings but the connection, the steps and the sink.
    pub(crate) fn builder(&self) -> Builder {
        let mut builder = Pipeline::builder(&self.name)
            .group(self.group())
            .topics(&self.source.topics)
            .start(self.source.start)
            .order(self.source.order)
            .retry(self.retry.settings())
            .dead_letters(self.dead_letter.settings())
            .alerts(self.alerts.clone());
        if let Some(timeout) = self.shutdown_timeout {
            builder = builder.shutdown_timeout(timeout.0);
        }
        if let Some(address) = self.listen {
            builder = builder.listen(address.0);
        }
        builder
    }

    /// Whether every value that reaches the sink is JSON.
    pub(crate) fn sends_json(&self) -> bool {
        !matches!(self.decode, Decode::Raw) || self.steps.iter().any(|step| !matches!(step, Step::Filter(_)))
    }

    pub fn output_topic(&self) -> Option<&str> {
        if let Sink::Kafka(sink) = &self.sink { Some(&sink.topic) } else { None }
    }
}

/// Where the cluster is, and how to log in to it. The command line's `-b`, `-X` and `-F` override it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    /// Comma-separated `host:port` pairs.
    pub brokers: Option<String>,
    /// Kafka client properties, as `-X` takes them.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub properties: BTreeMap<String, String>,
    /// A file of client properties, as `-F` takes it, relative to this file.
    pub config_file: Option<PathBuf>,
}

impl Kafka {
    /// `document` is the file that has this block under its `kafka` key.
    pub fn connection(&self, document: &Document) -> Result<Connection, yaml::Error> {
        let mut connection = Connection::default();
        if let Some(path) = &self.config_file {
            let loaded = connection.load_file(document.resolve(path));
            loaded.map_err(|error| document.error(&["kafka", "config_file"], error))?;
        }
        self.properties.iter().for_each(|(name, value)| connection.set(name, value));
        self.brokers.iter().for_each(|brokers| connection.set("bootstrap.servers", brokers));
        Ok(connection)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub topics: Vec<String>,
    /// The consumer group; the pipeline's name unless set.
    pub group: Option<String>,
    #[serde(default)]
    pub start: Start,
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub tombstones: Tombstones,
}

/// What becomes of a record whose value is null.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tombstones {
    /// It skips decoding and the steps, and goes to the sink.
    #[default]
    Pass,
    Filter,
}

/// What a record's value must be.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decode {
    /// Exactly one JSON value, in UTF-8.
    #[default]
    Json,
    /// Any bytes.
    Raw,
    Registry(Box<crate::decode::Settings>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A JSON Schema, inline or as a path relative to this file. A record that fails it is a dead letter.
    Validate(serde_json::Value),
    /// A jq condition. A record that fails it is left out.
    Filter(#[schemars(with = "String")] Program),
    /// Paths to strip, such as `.bills[].history`. All other bytes stay as they came.
    Remove(#[schemars(with = "Vec<String>")] Vec<Path>),
    /// A jq program whose one result replaces the value. With no result, the record is left out.
    Map(#[schemars(with = "String")] Program),
}

/// How failures that are not plainly the record's fault are retried.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The fewest strikes before an unclear failure is blamed on the record; 3 unless set.
    pub attempts: Option<NonZeroU32>,
    pub backoff: Backoff,
    /// How long a record fails before it can be blamed for an outage answer, or with no evidence; 5m unless set.
    pub blame_after: Option<HumanDuration>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Backoff {
    /// 100ms unless set.
    pub initial: Option<HumanDuration>,
    /// 30s unless set.
    pub max: Option<HumanDuration>,
}

impl Retry {
    pub(crate) fn settings(&self) -> siding::Retry {
        let default = siding::Retry::default();
        let max = self.backoff.max.map(|it| it.0);
        // A bound that is set moves the other's default out of its way.
        let initial =
            self.backoff.initial.map_or(default.initial_backoff.min(max.unwrap_or(default.max_backoff)), |it| it.0);
        siding::Retry {
            attempts: self.attempts.map_or(default.attempts, NonZeroU32::get),
            initial_backoff: initial,
            max_backoff: max.unwrap_or(default.max_backoff.max(initial)),
            blame_after: self.blame_after.map_or(default.blame_after, |it| it.0),
        }
    }
}

/// Where bad records go.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetter {
    /// The pipeline's name and `.dlq` unless set.
    pub topic: Option<String>,
    /// Whether to create the topic and its ledger when they are missing; true unless set.
    pub create: Option<bool>,
    /// The bound on one write; 30s unless set.
    pub timeout: Option<HumanDuration>,
    pub if_unavailable: IfUnavailable,
    /// Whether a key's later records follow its dead letter, so that none applies out of order.
    pub hold_key: bool,
}

impl DeadLetter {
    pub(crate) fn settings(&self) -> DeadLetters {
        let default = DeadLetters::default();
        DeadLetters {
            topic: self.topic.clone(),
            create: self.create.unwrap_or(default.create),
            timeout: self.timeout.map_or(default.timeout, |it| it.0),
            if_unavailable: self.if_unavailable,
            hold_key: self.hold_key,
        }
    }
}

/// An address and a port.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
        address
            .map(Self)
            .map_err(|_| "expected an address and a port: 127.0.0.1:9464, or 0.0.0.0:9464 for all networks")
    }
}
