//! Kafka consumers that one bad record cannot stop.

mod builder;
pub mod letters;
pub mod monitor;
mod runtime;
pub mod serve;
pub mod sink;

pub use builder::{Builder, DeadLetters, Pipeline, Start};
pub use runtime::{Error, Report, shutdown_signal};
pub use siding_core::engine::{IfUnavailable, Order, Retry};
pub use siding_core::{Failure, Fault, Header, Reason, Record};
pub use siding_kafka::Connection;
