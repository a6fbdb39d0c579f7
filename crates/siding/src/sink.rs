//! What a pipeline does with a record: [`Steps`], then a [`Sink`].
//!
//! All of these run on the pipeline's own thread, inside a single-threaded tokio runtime. None may block it.

use std::pin::Pin;
use std::task::Waker;

use bytes::Bytes;
pub use siding_core::engine::Ticket;
use siding_core::{Failure, Record, TopicPartition};

/// A record on its way through a pipeline.
#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub source: &'a TopicPartition,
    /// The record as the source holds it.
    pub record: &'a Record,
    /// What the steps made of its value, if they changed it.
    pub changed: Option<Bytes>,
}

impl Item<'_> {
    /// The value to deliver; `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.changed.as_deref().or(self.record.value())
    }

    /// The same without a copy, for a future to own.
    pub fn shared_value(&self) -> Option<Bytes> {
        self.changed.clone().or_else(|| self.record.shared_value())
    }
}

/// What [`Steps`] made of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stepped {
    Unchanged,
    Changed(Bytes),
    Filtered,
    /// Something that the steps need, such as a schema, is on its way: ask again in a few milliseconds.
    NotYet,
}

/// Decodes, checks and reshapes a record. It runs again for every try, tombstones included; a panic is a dead letter.
pub trait Steps: Send {
    fn apply(&mut self, source: &TopicPartition, record: &Record) -> Result<Stepped, Failure>;
}

/// Where records end up.
pub enum Sink {
    /// A topic of the same cluster. Keys, headers and timestamps are kept.
    Kafka {
        topic: String,
    },
    Calls(Box<dyn CallSink>),
    Stream(Box<dyn StreamSink>),
}

/// A call in progress. It must end by itself, by a timeout if need be; dropping it abandons it.
pub type Call = Pin<Box<dyn Future<Output = Result<(), Failure>>>>;

/// A sink that answers each call, such as an HTTP service. Records that must keep their order are never in two calls
/// at once.
pub trait CallSink: Send {
    fn limits(&self) -> CallLimits;

    /// Delivers `items`, all or none: one, unless the limits allow more. When several fail, the runtime calls again
    /// with fewer until it has the one to blame.
    fn call(&self, items: &[Item<'_>]) -> Call;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallLimits {
    /// Calls in flight.
    pub concurrency: usize,
    /// Calls a second, which the runtime enforces.
    pub rate: Option<f64>,
    /// Records in one call.
    pub batch_records: usize,
    /// A batch takes no further record once its source bytes would pass this.
    pub batch_bytes: usize,
}

impl Default for CallLimits {
    fn default() -> Self {
        Self { concurrency: 256, rate: None, batch_records: 1, batch_bytes: usize::MAX }
    }
}

/// A sink that keeps the order in which it is given records, such as a file.
///
/// Once it has taken a record, it keeps trying by itself until the record is durable, and says in
/// [`trouble`](Self::trouble) what is in the way.
pub trait StreamSink: Send {
    /// Called once, first. The sink wakes `waker` whenever [`poll`](Self::poll) has something new to report.
    fn open(&mut self, waker: Waker) -> std::io::Result<()>;

    /// Takes a record, or refuses it as bad.
    fn write(&mut self, ticket: Ticket, item: &Item<'_>) -> Result<(), Failure>;

    /// Adds the tickets of records that have become durable. Called after each round of writes, and at least ten
    /// times a second.
    fn poll(&mut self, durable: &mut Vec<Ticket>);

    /// Makes what it holds durable without waiting for more: the pipeline is stopping, handing partitions over, or
    /// out of window. Called repeatedly while that lasts.
    fn flush(&mut self) {}

    /// How many source bytes it may hold that are not yet durable.
    fn window_bytes(&self) -> usize {
        4 << 20
    }

    /// Whether it wants no more records until it wakes the pipeline. Steps can make a record far larger than the
    /// window counts it.
    fn is_full(&self) -> bool {
        false
    }

    /// Why writes are failing, if they are.
    fn trouble(&self) -> Option<String>;

    /// Whether that trouble can never pass, as when a pipe's reader has gone. The pipeline then stops, and fails.
    fn is_closed(&self) -> bool {
        false
    }
}
