//! Writes records, idempotently or in transactions.

mod transactions;

use std::cell::OnceCell;
use std::task::Waker;
use std::time::{Duration, Instant};

use siding_core::{Header, Offset, Record};

use crate::connection::Role;
use crate::ffi::{Client, Code, EventKind, Queue, Topic};
use crate::{Connection, Error, ErrorKind, Result};

/// How often a blocking call looks at the connection.
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct ProducerOptions {
    /// How long a record may wait to be acknowledged. Zero is for ever. One that timed out may have been written.
    pub timeout: Duration,
    /// The most bytes in a batch of several records. Keep it below the topic's limit: a broker refuses a batch whole.
    pub batch_bytes: usize,
    /// `send` refuses a record that is larger, counting its key and headers.
    pub max_record_bytes: usize,
    pub linger: Duration,
    /// `send` answers `QueueFull` once about this many bytes, or 100,000 records, await their reports.
    pub queue_bytes: usize,
    /// How long a topic may be missing before its records fail with `UnknownTopic`.
    pub missing_topic_after: Duration,
    /// A refused batch kills the producer, so that no later record can overtake it.
    pub gapless: bool,
    pub transactional_id: Option<String>,
    /// When the broker aborts an open transaction. It caps `timeout`.
    pub transaction_timeout: Duration,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            batch_bytes: 1_000_000,
            max_record_bytes: 100_000_000,
            linger: Duration::from_millis(5),
            queue_bytes: 8 << 20,
            missing_topic_after: Duration::from_secs(1),
            gapless: false,
            transactional_id: None,
            transaction_timeout: Duration::from_secs(10),
        }
    }
}

/// A record to write, but for its headers.
#[derive(Clone, Copy, Default)]
pub struct Outgoing<'a> {
    pub topic: &'a str,
    /// `None` goes by the key, as the Java client does.
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Milliseconds since the epoch. `None` is now, and so is zero.
    pub timestamp: Option<i64>,
}

impl<'a> Outgoing<'a> {
    /// The record's key, value and timestamp, partitioned by key.
    #[inline]
    pub fn copy_of(record: &'a Record, topic: &'a str) -> Self {
        Self { topic, partition: None, key: record.key(), value: record.value(), timestamp: record.timestamp }
    }
}

#[derive(Debug)]
pub struct Delivery {
    pub token: u64,
    pub result: Result<Written>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub partition: i32,
    /// Negative in the rare case of a retry that the broker knew for a duplicate.
    pub offset: Offset,
}

/// Each record that `send` accepts gets exactly one [`Delivery`]. Dropping the producer abandons those still to come.
pub struct Producer {
    topics: Vec<Topic>,
    events: Queue,
    client: Client,
    /// The size of each record in flight is not kept, so their total is taken to shrink evenly as they are reported.
    queued_bytes: usize,
    in_flight: usize,
    /// Reports that arrived while a transaction was ending.
    held: Vec<Delivery>,
    /// A record has failed, which leaves a gap in its partition's sequence numbers.
    has_gap: bool,
    /// The missing ACL that failed this transaction, once that has been looked into.
    denial: OnceCell<Option<Error>>,
    connection: Connection,
    options: ProducerOptions,
}

impl Producer {
    /// Checks the properties, and connects in the background.
    pub fn new(connection: &Connection, options: &ProducerOptions) -> Result<Self> {
        let ms = |duration: Duration| duration.as_millis().min(i32::MAX as u128).to_string();
        let max_record_bytes = options.max_record_bytes.clamp(1000, 1_000_000_000);
        let tuning = [
            ("linger.ms", ms(options.linger)),
            ("batch.size", options.batch_bytes.max(1).to_string()),
            ("message.max.bytes", max_record_bytes.to_string()),
            ("topic.metadata.propagation.max.ms", ms(options.missing_topic_after)),
        ];
        let mut timeout = options.timeout;
        let mut fixed = vec![("enable.gapless.guarantee", options.gapless.to_string())];
        if let Some(id) = &options.transactional_id {
            let limit = options.transaction_timeout;
            timeout = if timeout.is_zero() { limit } else { timeout.min(limit) };
            fixed.extend([("transactional.id", id.clone()), ("transaction.timeout.ms", ms(limit))]);
        }
        fixed.push(("message.timeout.ms", ms(timeout)));
        let client = connection.open(Role::Producer, &tuning, &fixed)?;
        Ok(Self {
            topics: Vec::new(),
            events: client.main_queue().waking(),
            client,
            queued_bytes: 0,
            in_flight: 0,
            held: Vec::new(),
            has_gap: false,
            denial: OnceCell::new(),
            connection: connection.clone(),
            options: options.clone(),
        })
    }

    /// It is woken, from another thread, when there is something to `poll`.
    pub fn set_waker(&self, waker: Waker) {
        self.client.observer().set_waker(waker);
    }

    /// Queues a copy of the record, without blocking. After `QueueFull`, take some reports and send it again.
    #[inline]
    pub fn send<'h>(
        &mut self,
        record: Outgoing<'_>,
        headers: impl IntoIterator<Item = Header<'h>>,
        token: u64,
    ) -> Result<()> {
        // librdkafka's own limit counts only values, and would refuse for ever a record that is larger than it.
        if self.queued_bytes >= self.options.queue_bytes.max(1) {
            return Err(Error::new(ErrorKind::QueueFull, "the producer's queue is full"));
        }
        if self.topics.first().is_none_or(|topic| *topic.name != *record.topic) {
            self.bring_to_front(record.topic)?;
        }
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let mut size = len(record.key) + len(record.value);
        let headers = headers.into_iter().inspect(|header| size += header.name.len() + len(header.value));
        let sent = match record.partition {
            Some(..0) => Err(Error::from_code(Code::UNKNOWN_PARTITION, "")),
            _ => self.client.produce(&self.topics[0], &record, headers, token),
        };
        sent.map_err(|error| self.explain(error, record.topic))?;
        self.in_flight += 1;
        self.queued_bytes += size;
        Ok(())
    }

    /// How many records have been sent and not yet reported.
    pub fn in_flight(&self) -> usize {
        self.in_flight + self.held.len()
    }

    /// Appends the reports that have arrived, without blocking.
    pub fn poll(&mut self, into: &mut Vec<Delivery>) {
        into.append(&mut self.held);
        while self.take_event(into, Duration::ZERO) {}
    }

    /// As `poll`, but waits up to `timeout` for a report if any is due.
    pub fn wait(&mut self, into: &mut Vec<Delivery>, timeout: Duration) {
        let (started, before) = (Instant::now(), into.len());
        self.poll(into);
        while into.len() == before && self.in_flight > 0 && started.elapsed() < timeout {
            self.take_event(into, timeout.saturating_sub(started.elapsed()).max(Duration::from_millis(1)));
            self.poll(into);
        }
    }

    /// Waits for every report. It fails early only if the cluster cannot be reached.
    pub fn flush(&mut self, into: &mut Vec<Delivery>) -> Result<()> {
        let mut last_report = Instant::now();
        while self.in_flight() > 0 {
            let before = into.len();
            self.wait(into, LOOK_EVERY);
            if into.len() > before {
                last_report = Instant::now();
            } else {
                self.client.check_reachable(last_report).map_err(|error| error.during("write to Kafka"))?;
            }
        }
        Ok(())
    }

    /// Set once the producer is dead.
    pub fn fatal_error(&self) -> Option<Error> {
        self.client.fatal_error()
    }

    /// Why the latest connection failed, unless a record has been acknowledged since.
    pub fn connection_error(&self) -> Option<Error> {
        self.client.observer().trouble()
    }

    #[cold]
    fn bring_to_front(&mut self, name: &str) -> Result<()> {
        let known = self.topics.iter().position(|topic| *topic.name == *name);
        if known.is_none() {
            self.topics.push(self.client.topic(name)?);
        }
        let place = known.unwrap_or(self.topics.len() - 1);
        self.topics.swap(0, place);
        Ok(())
    }

    fn take_event(&mut self, into: &mut Vec<Delivery>, timeout: Duration) -> bool {
        let Some(event) = self.events.poll(timeout) else { return false };
        if event.kind() == EventKind::Deliveries {
            let before = into.len();
            event.deliveries(|token, result| {
                into.push(Delivery { token, result: result.map_err(|(error, topic)| self.explain(error, topic)) });
            });
            let remaining = self.in_flight - (into.len() - before);
            self.queued_bytes = self.queued_bytes * remaining / self.in_flight.max(1);
            self.in_flight = remaining;
            if into[before..].first().is_some_and(|delivery| delivery.result.is_ok()) {
                self.client.observer().set_trouble(None);
            } else {
                self.has_gap = true;
            }
        }
        true
    }

    #[cold]
    fn explain(&self, error: Error, topic: &str) -> Error {
        if error.kind() == ErrorKind::NotSent
            && let Some(denial) = self.denial()
        {
            return denial;
        }
        let error = match (error.kind(), self.connection_error()) {
            (ErrorKind::Fatal, _) => self.fatal_error().unwrap_or(error),
            // A producer that may write to no topic at all is refused its id, and dies.
            (ErrorKind::NotSent, _) => self.fatal_error().filter(|it| it.kind() == ErrorKind::Denied).unwrap_or(error),
            (ErrorKind::Timeout, Some(trouble)) => Error::new(ErrorKind::Timeout, format!("timed out, as {trouble}")),
            _ => error,
        };
        writing_to(topic, error)
    }
}

fn writing_to(topic: &str, error: Error) -> Error {
    error.during(format_args!("write to topic `{topic}`")).needing(format_args!("Write on topic `{topic}`"))
}
