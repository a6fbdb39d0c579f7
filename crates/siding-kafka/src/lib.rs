//! Siding's Kafka clients. No other crate sees librdkafka, and only `ffi` is unsafe.
//!
//! - [`Connection`] says where a cluster is and how to log in. Every client is made from one.
//! - [`Admin`] asks about topics, offsets and groups, and changes them.
//! - [`Reader`] reads ranges of offsets, with no consumer group.
//! - [`Member`] consumes as a member of a group, and never blocks.
//! - [`Producer`] writes, idempotently or in transactions.
//! - [`Embedded`] is a broker inside the process.

pub mod admin;
mod connection;
mod embedded;
mod error;
#[allow(unsafe_code, reason = "the one place that calls C")]
mod ffi;
pub mod member;
mod observer;
mod producer;
mod reader;
mod trouble;
mod wire;

pub use admin::Admin;
pub use connection::Connection;
pub use embedded::Embedded;
pub use error::{Error, ErrorKind, Result, check_topic_name};
pub use member::Member;
pub use producer::{Delivery, Outgoing, Producer, ProducerOptions, Written};
pub use reader::{Reader, Scanned};

/// Whether the records of open and aborted transactions count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Isolation {
    /// They do not: a partition ends where its first open transaction begins.
    Committed,
    Uncommitted,
}

const _: () = {
    const fn send<T: Send>() {}
    const fn shared<T: Send + Sync>() {}
    shared::<Admin>();
    shared::<Error>();
    send::<(Reader, Member, Producer, Embedded)>();
};
