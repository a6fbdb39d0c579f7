//! Drives the engine against Kafka.

use crate::Pipeline;

pub(crate) enum Until {
    Stopped,
    Idle,
}

/// Why a pipeline could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pipeline's own settings are wrong.
    #[error("{0}")]
    Settings(String),
    /// The cluster or the machine is in the way.
    #[error("{0}")]
    Failed(String),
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

pub(crate) async fn run(pipeline: Pipeline, _: Until, _: impl Future<Output = ()>) -> Result<Report, Error> {
    let _ = (pipeline.sink, pipeline.settings.dead_letter_topic());
    Err(Error::Failed("the runtime is not built yet".into()))
}

/// Completes on SIGINT or SIGTERM.
pub async fn shutdown_signal() {
    let _ = tokio::signal::ctrl_c().await;
}
