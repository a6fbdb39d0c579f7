//! Describing a pipeline.

use std::net::SocketAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use siding_core::engine::{IfUnavailable, Order, Retry};
use siding_core::envelope::ledger_topic;
use siding_kafka::Connection;

use crate::Error;
use crate::monitor::Alerts;
use crate::runtime::{self, Report, Until};
use crate::sink::{CallLimits, Sink, Steps};

/// Where a group with no committed offset begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
}

/// Where bad records go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetters {
    /// `<name>.dlq` unless set.
    pub topic: Option<String>,
    /// Whether to create the topic and its ledger when they are missing.
    pub create: bool,
    /// The bound on one write.
    pub timeout: Duration,
    pub if_unavailable: IfUnavailable,
    /// Whether a key's later records follow its dead letter, so that none applies out of order.
    pub hold_key: bool,
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self {
            topic: None,
            create: true,
            timeout: Duration::from_secs(30),
            if_unavailable: IfUnavailable::Keep,
            hold_key: false,
        }
    }
}

/// See [`Builder::conflict`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// As a pipeline file has it, such as `dead_letter.topic`.
    pub setting: &'static str,
    pub problem: String,
}

/// The settings of a [`Pipeline`]. Giving it a handler or a sink completes it.
#[must_use]
pub struct Builder {
    pub(crate) name: String,
    pub(crate) connection: Connection,
    pub(crate) group: String,
    pub(crate) topics: Vec<String>,
    pub(crate) start: Start,
    pub(crate) order: Order,
    pub(crate) retry: Retry,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) listen: Option<SocketAddr>,
    pub(crate) alerts: Alerts,
    pub(crate) steps: Option<Box<dyn Steps>>,
    pub(crate) concurrency: usize,
    pub(crate) handler_timeout: Duration,
}

impl Builder {
    /// Comma-separated `host:port` pairs; `localhost:9092` unless set.
    pub fn brokers(mut self, brokers: &str) -> Self {
        self.connection.set("bootstrap.servers", brokers);
        self
    }

    /// Sets one Kafka client property.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.connection.set(name, value);
        self
    }

    /// Replaces the brokers and all properties.
    pub fn connection(mut self, connection: Connection) -> Self {
        self.connection = connection;
        self
    }

    /// The consumer group; the pipeline's name unless set.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = group.into();
        self
    }

    pub fn topics(mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.topics = topics.into_iter().map(Into::into).collect();
        self.topics.sort_unstable();
        self.topics.dedup();
        self
    }

    pub fn start(mut self, start: Start) -> Self {
        self.start = start;
        self
    }

    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    pub fn retry(mut self, retry: Retry) -> Self {
        self.retry = retry;
        self
    }

    pub fn dead_letters(mut self, dead_letters: DeadLetters) -> Self {
        self.dead_letters = dead_letters;
        self
    }

    /// How long a stop or a handover waits for work in flight; 20 seconds unless set.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// Serves `/metrics`, `/healthz` and `/readyz`.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.listen = Some(address);
        self
    }

    pub fn alerts(mut self, alerts: Alerts) -> Self {
        self.alerts = alerts;
        self
    }

    /// Runs before the handler or sink on every try.
    pub fn steps(mut self, steps: impl Steps + 'static) -> Self {
        self.steps = Some(Box::new(steps));
        self
    }

    /// How many calls of a handler may run at once, as far as the order allows; 256 unless set.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.concurrency = calls;
        self
    }

    /// After how long a call of a handler is cancelled, as an unclear failure; 30 seconds unless set.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.handler_timeout = timeout;
        self
    }

    pub fn sink(self, sink: Sink) -> Pipeline {
        Pipeline { settings: self, sink: Box::new(|| sink) }
    }

    /// The first setting that cannot stand with the others, which would keep the pipeline from starting. `output` is
    /// the topic of a Kafka sink.
    pub fn conflict(&self, output: Option<&str>) -> Option<Conflict> {
        let (letters, letter_topic) = (&self.dead_letters, self.dead_letter_topic());
        let is_source = |name: &str| self.topics.iter().any(|topic| topic == name);
        let reserved = [ledger_topic(&letter_topic), letter_topic];
        let (setting, problem) = if self.topics.is_empty() {
            ("source.topics", "the pipeline has no source topic; name at least one".to_owned())
        } else if let Some(topic) = output.filter(|topic| is_source(topic)) {
            (
                "sink.kafka.topic",
                format!("`{topic}` is both a source and the output, so records would go round for ever"),
            )
        } else if let Some(topic) = reserved.iter().find(|topic| is_source(topic) || output == Some(topic)) {
            ("dead_letter.topic", format!("`{topic}` is for dead letters, so it cannot be a source or the output too"))
        } else if letters.hold_key && letters.if_unavailable == IfUnavailable::Drop {
            let problem =
                "`hold_key` cannot keep a key's order if its records may be dropped; use `if_unavailable: keep`";
            ("dead_letter.hold_key", problem.to_owned())
        } else if letters.hold_key && self.order == Order::None {
            (
                "dead_letter.hold_key",
                "`hold_key` needs an order to keep; use `order: key` or `order: partition`".to_owned(),
            )
        } else {
            return None;
        };
        Some(Conflict { setting, problem })
    }

    pub(crate) fn dead_letter_topic(&self) -> String {
        self.dead_letters.topic.clone().unwrap_or_else(|| format!("{}.dlq", self.name))
    }
}

/// A Kafka consumer that one bad record cannot stop.
#[must_use]
pub struct Pipeline {
    pub(crate) settings: Builder,
    /// Called inside the user's tokio runtime, which is where a handler's tasks are to run.
    pub(crate) sink: Box<dyn FnOnce() -> Sink + Send>,
}

impl Pipeline {
    pub fn builder(name: impl Into<String>) -> Builder {
        let name = name.into();
        Builder {
            group: name.clone(),
            name,
            connection: Connection::new("localhost:9092"),
            topics: Vec::new(),
            start: Start::default(),
            order: Order::default(),
            retry: Retry::default(),
            dead_letters: DeadLetters::default(),
            shutdown_timeout: Duration::from_secs(20),
            listen: None,
            alerts: Alerts::default(),
            steps: None,
            concurrency: CallLimits::default().concurrency,
            handler_timeout: Duration::from_secs(30),
        }
    }

    /// Runs until `stop` completes, then finishes what is in flight, commits and leaves the group.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<Report, Error> {
        runtime::run(self, Until::Stopped, stop).await
    }

    /// Like [`run_until`](Self::run_until), but also stops once all that was there at the start has ended or is owed.
    pub async fn run_until_idle(self, stop: impl Future<Output = ()>) -> Result<Report, Error> {
        runtime::run(self, Until::Idle, stop).await
    }
}
