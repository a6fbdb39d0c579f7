//! Watching consumer groups and dead-letter topics, and telling people.
//!
//! The rules are in [`siding_core::health`]. This module gathers their facts from Kafka and delivers their alerts.
//!
//! - [`watch`] follows a whole cluster, and [`watch_pipeline`] the pipeline that this process runs.
//! - [`stuck`] and [`audit()`] look once, and a [`Skip`] moves a group past a record.

mod audit;
mod board;
mod groups;
mod metrics;
mod notify;
mod pipeline;
mod sample;
mod scope;
mod search;
mod skip;
mod tail;
mod topics;
mod traffic;

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use prometheus_client::registry::Registry;
use siding_core::health::TopicSettings;
use siding_kafka::admin::TopicConfig;
use siding_kafka::{Admin, Connection, ErrorKind};

pub use audit::{Audit, Discovered, Subject, audit, discover, fix};
pub use board::State;
pub use groups::{Stuck, stuck};
pub use pipeline::{PipelineWatch, watch_pipeline};
pub use scope::{DeadLetterTopic, GroupFilter, Scope};
pub use search::DecodeCheck;
pub use siding_core::health::{Alerts, Notify};
pub use skip::{Skip, SkipPlan, Skipped};
pub use tail::WatchedTopic;

use crate::Error;
use board::Board;
pub(crate) use board::lock;
use metrics::Metrics;
use notify::Outbox;
use topics::Guarded;

/// A broker that has died must not hold up the pages about the others for long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// How long a monitor that stops waits for the threads that talk to Kafka.
const PATIENCE: Duration = Duration::from_secs(1);

impl From<crate::letters::Error> for Error {
    fn from(error: crate::letters::Error) -> Self {
        match error {
            crate::letters::Error::Kafka(error) => error.into(),
            error => Self::Failed(error.to_string()),
        }
    }
}

/// Follows groups and dead-letter topics on threads of its own, and adds its metrics to `registry`.
pub fn watch(connection: &Connection, scope: Scope, alerts: Alerts, registry: &mut Registry) -> Result<Monitor, Error> {
    let mut groups = groups::Follower::new(connection, scope.groups, REQUEST_TIMEOUT)?;
    let guarded = scope.volume.into_iter().map(|name| Guarded { name, reads: None, is_looked_up: true });
    let mut topics = topics::Follower::new(connection, scope.dead_letters, guarded.collect())?;
    let mut monitor = Monitor::new(alerts, true)?;
    monitor.observers.spawn("topics", &monitor.board, move |board| topics.run(board))?;
    monitor.observers.spawn("groups", &monitor.board, move |board| groups.run(board))?;
    registry.register_collector(Box::new(Metrics { board: monitor.board.clone(), pipeline: None }));
    Ok(monitor)
}

/// Says what is wrong with an `alerts` block, as starting a monitor would.
pub fn check_settings(alerts: &Alerts) -> Result<(), Error> {
    alerts.validate().map_err(Error::Settings)?;
    notify::heartbeat_url(alerts)?;
    alerts.notify.iter().try_for_each(|target| Outbox::new(target).map(drop))
}

/// Evaluates alerts until it is stopped or dropped.
pub struct Monitor {
    board: Arc<Board>,
    observers: Threads,
    notifiers: Threads,
}

impl Monitor {
    fn new(alerts: Alerts, watches_cluster: bool) -> Result<Self, Error> {
        alerts.validate().map_err(Error::Settings)?;
        let heartbeat = notify::heartbeat_url(&alerts)?;
        let outboxes = alerts.notify.iter().map(Outbox::new).collect::<Result<_, _>>()?;
        let board = Arc::new(Board::new(alerts, outboxes, watches_cluster));
        let mut monitor = Self { board, observers: Threads::new(), notifiers: Threads::new() };
        for index in 0..monitor.board.outboxes.len() {
            monitor.notifiers.spawn("notify", &monitor.board, move |board| board.outboxes[index].deliver(board))?;
        }
        if let Some(url) = heartbeat {
            monitor.observers.spawn("heartbeat", &monitor.board, move |board| notify::heartbeat(board, &url))?;
        }
        Ok(monitor)
    }

    pub fn view(&self) -> View {
        View(self.board.clone())
    }

    /// Blocks until what is pending has been tried once more, which takes seconds at most.
    pub fn stop(mut self) {
        self.board.stop();
        self.observers.join(PATIENCE);
        self.board.outboxes.iter().for_each(Outbox::close);
        self.notifiers.join(notify::TIMEOUT + PATIENCE);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.board.stop();
        self.board.outboxes.iter().for_each(Outbox::close);
    }
}

/// What a [`Monitor`] sees, for other threads. No call blocks.
#[derive(Clone)]
pub struct View(Arc<Board>);

impl View {
    pub fn state(&self) -> State {
        self.0.state().clone()
    }

    pub fn settings(&self) -> &Alerts {
        &self.0.settings
    }

    /// Has the dead-letter topics looked at now, as after a replay, and not at the next interval.
    pub fn refresh(&self) {
        self.0.refresh();
    }

    /// Whether every part of the rules has been evaluated lately.
    pub fn is_evaluating(&self) -> bool {
        self.0.is_evaluating()
    }
}

/// Threads that can be waited for with a limit, since a call to Kafka cannot be interrupted.
struct Threads {
    running: Option<mpsc::Sender<()>>,
    all_ended: mpsc::Receiver<()>,
}

impl Threads {
    fn new() -> Self {
        let (running, all_ended) = mpsc::channel();
        Self { running: Some(running), all_ended }
    }

    fn spawn(
        &mut self,
        name: &str,
        board: &Arc<Board>,
        work: impl FnOnce(&Board) + Send + 'static,
    ) -> Result<(), Error> {
        let (board, running) = (board.clone(), self.running.clone());
        let spawned = thread::Builder::new().name(format!("siding-{name}")).spawn(move || {
            work(&board);
            drop(running);
        });
        spawned.map(drop).map_err(|error| Error::Failed(format!("cannot start a thread for alerts: {error}")))
    }

    fn join(&mut self, limit: Duration) {
        self.running = None;
        let _ = self.all_ended.recv_timeout(limit);
    }
}

/// Each topic's settings, or `None` where the broker keeps none, as the embedded one does not.
pub fn settings_of(
    admin: &Admin,
    names: &[impl AsRef<str>],
) -> siding_kafka::Result<Vec<siding_kafka::Result<Option<TopicSettings>>>> {
    let read = |(name, config): (&str, siding_kafka::Result<TopicConfig>)| match config {
        Ok(config) => {
            Ok(TopicSettings::read(name, |key| config.settings.get(key).map(|it| (&*it.value, !it.is_default))))
        }
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        Err(error) => Err(error),
    };
    Ok(names.iter().map(AsRef::as_ref).zip(admin.topic_configs(names)?).map(read).collect())
}

/// The age at which each topic's records are deleted, for those where it is known.
fn retentions(admin: &Admin, names: &[impl AsRef<str>]) -> BTreeMap<String, i64> {
    let known = settings_of(admin, names).into_iter().flatten().flatten().flatten();
    known.filter_map(|topic| Some((topic.name.clone(), topic.expires_after_ms()?))).collect()
}
