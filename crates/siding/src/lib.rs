//! Kafka consumers that one bad record cannot stop.
//!
//! Give a [`Pipeline`] a handler. It is called for each record, in the order that you choose and otherwise
//! concurrently. An offset is committed only once every record below it has been handled or is in the dead-letter
//! topic, and neither a bad record nor a broken dead-letter topic holds up the records behind it.
//!
//! ```no_run
//! use siding::{Blame, Failure, Message, Order, Pipeline};
//!
//! #[derive(serde::Deserialize)]
//! struct Price {
//!     sku: String,
//!     cents: i64,
//! }
//! # #[derive(Clone)]
//! # struct Db;
//! # impl Db {
//! #     async fn acquire(&self) -> std::io::Result<Db> { Ok(Db) }
//! #     async fn upsert(&self, _: &str, _: i64) -> std::io::Result<()> { Ok(()) }
//! # }
//!
//! async fn apply(db: Db, price: Message<Price>) -> Result<(), Failure> {
//!     if price.cents < 0 {
//!         return Err(Failure::bad_record("negative price")); // a dead letter at once
//!     }
//!     let connection = db.acquire().await.or_outage()?; // waited out
//!     connection.upsert(&price.sku, price.cents).await?; // unclear: how other records fare decides
//!     Ok(())
//! }
//!
//! # async fn run(db: Db) -> Result<(), siding::Error> {
//! Pipeline::builder("pricing")
//!     .brokers("localhost:9092")
//!     .topics(["prices"])
//!     .order(Order::Key)
//!     .handle(db, apply) // undecodable JSON and panics become dead letters
//!     .run_until(siding::shutdown_signal())
//!     .await?;
//! # Ok(())
//! # }
//! ```
//!
//! - [`testing`] tries a handler with no Kafka.
//! - [`sink`] has the traits for steps and sinks of your own.
//! - [`letters`] reads, replays and discards dead letters, and [`monitor`] raises the alerts.

mod builder;
mod error;
mod handler;
pub mod letters;
pub mod monitor;
mod runtime;
pub mod serve;
pub mod sink;
pub mod testing;

pub use builder::{Builder, Conflict, DeadLetters, Pipeline, Start};
pub use bytes::Bytes;
pub use error::Error;
pub use handler::{Blame, Message};
pub use runtime::{Report, shutdown_signal};
pub use siding_core::engine::{IfUnavailable, Order, Retry};
pub use siding_core::{Failure, Fault, Header, Reason, Record, TopicPartition};
pub use siding_kafka::Connection;

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
