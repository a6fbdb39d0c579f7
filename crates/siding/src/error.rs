//! The error of a pipeline, and of a monitor.

use siding_kafka::ErrorKind;

/// Why something could not start or go on. The message names the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was asked for is wrong.
    #[error("{0}")]
    Settings(String),
    /// The cluster or the machine is in the way.
    #[error("{0}")]
    Failed(String),
}

impl From<siding_kafka::Error> for Error {
    fn from(error: siding_kafka::Error) -> Self {
        match error.kind() {
            ErrorKind::Config => Self::Settings(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
