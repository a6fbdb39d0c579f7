//! Drives the engine against Kafka.
//!
//! One thread runs the `driver`, which never blocks. It takes partitions and records from `membership`, passes records
//! through `steps` to an `outlet`, and bad ones to the `letter_writer`. Replays, skips and held keys
//! come from the `inbox`. Calls that block go to a `worker`.

mod driver;
mod finish_line;
mod inbox;
mod journal;
mod letter_writer;
mod membership;
mod metrics;
mod outlet;
mod owed;
mod positions;
mod preflight;
pub(crate) mod provision;
pub(crate) mod steps;
mod worker;

use std::pin::pin;
use std::sync::Arc;
use std::thread;

use futures_util::future::{Either, select};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::LocalOptions;
use tokio::sync::oneshot;

use self::driver::Driver;
use self::metrics::Vitals;
use crate::monitor::{self, PipelineWatch};
use crate::{Error, Pipeline};

/// Steps recurse over a record's nesting.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Stopped,
    Idle,
}

/// How this process's records ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Report {
    pub delivered: u64,
    pub filtered: u64,
    pub dead_lettered: u64,
    pub dropped: u64,
    /// Bad records still owed to the dead-letter topic at the end.
    pub owed: u64,
    /// Unread or owed records that Kafka deleted.
    pub lost: u64,
}

pub(crate) async fn run(pipeline: Pipeline, until: Until, stop: impl Future<Output = ()>) -> Result<Report, Error> {
    let Pipeline { settings, sink } = pipeline;
    let sink = sink();
    let output = if let crate::sink::Sink::Kafka { topic } = &sink { Some(&**topic) } else { None };
    if let Some(conflict) = settings.conflict(output) {
        return Err(Error::Settings(conflict.problem));
    }

    let vitals = Arc::new(Vitals::new(&settings));
    let mut registry = Registry::default();
    registry.register_collector(Box::new(vitals.clone()));
    let watch = PipelineWatch {
        connection: settings.connection.clone(),
        group: settings.group.clone(),
        topics: settings.topics.clone(),
        dead_letter_topic: settings.dead_letter_topic(),
        alerts: settings.alerts.clone(),
        status: vitals.status.clone(),
        serves_metrics: settings.listen.is_some(),
    };
    let monitor = monitor::watch_pipeline(watch, &mut registry)?;
    let mut server = tokio::task::JoinSet::new();
    if let Some(address) = settings.listen {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| Error::Failed(format!("cannot listen on {address}: {error}; choose another `listen`")))?;
        tracing::info!("serving /metrics, /healthz and /readyz on {}", listener.local_addr().unwrap_or(address));
        server.spawn(axum::serve(listener, vitals.router(registry)).into_future());
    }

    // Dropping this future drops the sender too, so the pipeline still stops cleanly.
    let (stop_sender, stopped) = oneshot::channel();
    let (end_sender, mut ended) = oneshot::channel();
    let drive = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build_local(LocalOptions::default());
        let runtime = runtime.map_err(no_thread)?;
        let facts = preflight::run(&settings, &sink)?;
        let task = runtime.spawn_local(Driver::run(settings, sink, facts, until, vitals, stopped));
        let result = runtime.block_on(task).unwrap_or_else(|error| Err(Error::Failed(error.to_string())));
        runtime.shutdown_background();
        result
    };
    let thread = thread::Builder::new().name("siding".into()).stack_size(STACK_BYTES);
    thread.spawn(move || end_sender.send(drive()).ok()).map_err(no_thread)?;

    let result = match select(&mut ended, pin!(stop)).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => {
            let _ = stop_sender.send(());
            ended.await
        }
    };
    let _ = tokio::task::spawn_blocking(|| monitor.stop()).await;
    result.unwrap_or_else(|_| Err(Error::Failed("the pipeline's thread has panicked".into())))
}

fn no_thread(error: std::io::Error) -> Error {
    Error::Failed(format!("cannot start a thread for the pipeline: {error}"))
}

/// Completes on SIGINT or SIGTERM.
pub async fn shutdown_signal() {
    use tokio::signal::unix::{SignalKind, signal};
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("a signal that can be caught"));
    select(pin!(interrupt.recv()), pin!(terminate.recv())).await;
}
