//! A typed, async function in place of steps and a sink.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use siding_core::failure::describe;
use siding_core::{Failure, Header, Reason, Record, TopicPartition, diagnosis};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::runtime::steps::panicked;
use crate::sink::{Call, CallLimits, CallSink, Item, Sink};
use crate::{Builder, Pipeline};

/// A record with its value decoded. It dereferences to that value.
#[derive(Clone, Debug)]
pub struct Message<T> {
    value: T,
    source: TopicPartition,
    record: Record,
}

impl<T> Message<T> {
    pub fn into_value(self) -> T {
        self.value
    }

    pub fn topic(&self) -> &str {
        &self.source.topic
    }

    pub fn partition(&self) -> i32 {
        self.source.partition
    }

    /// The same for every try and replay of a record, so with topic and partition it makes an idempotency key.
    pub fn offset(&self) -> i64 {
        self.record.offset
    }

    /// Milliseconds since the epoch.
    pub fn timestamp(&self) -> Option<i64> {
        self.record.timestamp
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.record.key()
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.record.headers()
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.record.header(name)
    }
}

impl<T> Deref for Message<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Message<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Says whose fault an error is, where a plain `?` would leave that to the evidence.
pub trait Blame<T> {
    /// Something that the record needs is down: it is waited for.
    fn or_outage(self) -> Result<T, Failure>;

    /// The record can never succeed: it is dead-lettered at once.
    fn or_bad_record(self) -> Result<T, Failure>;
}

impl<T, E: Into<Box<dyn std::error::Error>>> Blame<T> for Result<T, E> {
    fn or_outage(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::outage(describe(&*error.into())))
    }

    fn or_bad_record(self) -> Result<T, Failure> {
        self.map_err(|error| Failure::bad_record(describe(&*error.into())))
    }
}

impl Builder {
    /// Calls `handler` with a clone of `state` and each record's value, decoded from JSON.
    ///
    /// It runs as a task on the tokio runtime that awaits the pipeline. A value that does not decode, and a panic,
    /// are dead letters. A tombstone decodes as `null`, so take an `Option<T>` from a topic that has them.
    pub fn handle<S, T, H, F>(self, state: S, handler: H) -> Pipeline
    where
        S: Clone + Send + Sync + 'static,
        T: DeserializeOwned + Send + 'static,
        H: Fn(S, Message<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.handle_decoded(state, from_json, handler)
    }

    /// Like [`handle`](Self::handle), with the value's bytes, or `None` for a tombstone.
    pub fn handle_raw<S, H, F>(self, state: S, handler: H) -> Pipeline
    where
        S: Clone + Send + Sync + 'static,
        H: Fn(S, Message<Option<Bytes>>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.handle_decoded(state, |record, changed| Ok(changed.or_else(|| record.shared_value())), handler)
    }

    fn handle_decoded<S, T, H, F>(self, state: S, decode: Decode<T>, handler: H) -> Pipeline
    where
        S: Clone + Send + Sync + 'static,
        T: Send + 'static,
        H: Fn(S, Message<T>) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let shared = Arc::new((state, handler));
        let task = move |item: &Item<'_>| {
            let (shared, source) = (shared.clone(), item.source.clone());
            let (record, changed) = (item.record.clone(), item.changed.clone());
            async move {
                let value = decode(&record, changed)?;
                (shared.1)(shared.0.clone(), Message { value, source, record }).await
            }
        };
        let (concurrency, timeout) = (self.concurrency, self.handler_timeout);
        let sink = move || Sink::Calls(Box::new(Tasks { task, runtime: Handle::current(), concurrency, timeout }));
        Pipeline { settings: self, sink: Box::new(sink) }
    }
}

/// From a record, and what the steps made of its value.
type Decode<T> = fn(&Record, Option<Bytes>) -> Result<T, Failure>;

fn from_json<T: DeserializeOwned>(record: &Record, changed: Option<Bytes>) -> Result<T, Failure> {
    let value = changed.as_deref().or(record.value());
    let text = str::from_utf8(value.unwrap_or(b"null")).ok();
    text.and_then(|text| serde_json::from_str(text).ok()).ok_or_else(|| why_undecodable::<T>(value))
}

#[cold]
fn why_undecodable<T: DeserializeOwned>(value: Option<&[u8]>) -> Failure {
    let Some(bytes) = value else {
        let detail = "the record is a tombstone; take a `Message<Option<_>>` to handle those";
        return Failure::because(Reason::DeserializationError, detail);
    };
    let detail = diagnosis::diagnose(bytes).map(|flaw| flaw.to_string()).or_else(|| {
        let error = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)).err()?;
        Some(error.to_string())
    });
    Failure::because(Reason::DeserializationError, detail.unwrap_or_else(|| "the value does not decode".to_owned()))
}

struct Tasks<M> {
    task: M,
    runtime: Handle,
    concurrency: usize,
    timeout: Duration,
}

impl<M, F> CallSink for Tasks<M>
where
    M: Fn(&Item<'_>) -> F + Send,
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    fn limits(&self) -> CallLimits {
        CallLimits { concurrency: self.concurrency, ..CallLimits::default() }
    }

    /// The clock runs on the pipeline's thread, so a handler that never yields is timed out too.
    fn call(&self, items: &[Item<'_>]) -> Call {
        let (mut task, timeout) = (Task(self.runtime.spawn((self.task)(&items[0]))), self.timeout);
        Box::pin(async move {
            match tokio::time::timeout(timeout, &mut task.0).await {
                Ok(Ok(result)) => result,
                Ok(Err(ended)) => Err(match ended.try_into_panic() {
                    Ok(panic) => panicked(&*panic),
                    Err(_) => Failure::unreachable("the handler's tokio runtime is shutting down"),
                }),
                Err(_) => Err(Failure::unclear(format!("the handler did not finish within {timeout:?}"))),
            }
        })
    }
}

/// Ends with its call, so that a retry never runs beside it.
struct Task(JoinHandle<Result<(), Failure>>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
