//! The outlet to a topic.
//!
//! A write never times out, and the first that fails ends its producer, so that no later record overtakes it.

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use siding_core::diagnosis::{SCHEMA_HEADER, is_json};
use siding_core::engine::{Capacity, Engine, Ticket, Verdict};
use siding_core::{Failure, Fault, Header, Reason};
use siding_kafka::{Admin, Connection, Delivery, ErrorKind, Outgoing, Producer, ProducerOptions};

use super::{Outlet, Round};
use crate::letters::now_ms;
use crate::runtime::Error;
use crate::runtime::provision::Limits;
use crate::runtime::steps::Stepper;
use crate::runtime::worker::{Answer, Worker, discard};
use crate::sink::Item;

/// Holds the timestamp that a record had before it was too old for the output's retention.
const OLD_TIMESTAMP: &str = "siding.timestamp";
const WINDOW_BYTES: usize = 3 << 20;
/// Longer than most round trips, during which librdkafka would otherwise spin.
const LINGER: Duration = Duration::from_millis(10);
const SMALLEST_BATCH_BYTES: usize = 16 << 10;
const REFRESH_EVERY: Duration = Duration::from_secs(60);
/// A record is blamed only by settings read this lately, since raising a limit is the usual fix before a replay.
const FRESH: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(5);

pub(super) struct KafkaOutlet {
    topic: String,
    connection: Connection,
    waker: Waker,
    producer: Producer,
    batch_bytes: usize,
    reports: Vec<Delivery>,
    /// The producer's failed writes, which are judged together once it has reported all.
    failed: Vec<(Ticket, siding_kafka::Error)>,
    last_report: Instant,
    worker: Worker<Admin>,
    limits: Limits,
    limits_read: Instant,
    /// Why nothing can be sent yet, such as a topic that does not exist.
    unknown: Option<Failure>,
    new_limits: Answer<siding_kafka::Result<Limits>>,
}

impl KafkaOutlet {
    pub fn open(topic: String, connection: &Connection, waker: &Waker) -> Result<Self, Error> {
        let admin = Admin::new(connection)?;
        let limits = Limits::of(&admin, &topic);
        let unknown = limits.as_ref().err().map(|error| Failure::unreachable(error.to_string()));
        let limits = limits.unwrap_or_default();
        let batch_bytes = limits.batch_bytes();
        Ok(Self {
            topic,
            connection: connection.clone(),
            waker: waker.clone(),
            producer: producer(connection, batch_bytes, waker)?,
            batch_bytes,
            reports: Vec::new(),
            failed: Vec::new(),
            last_report: Instant::now(),
            worker: Worker::spawn("output", admin, waker)?,
            limits,
            limits_read: Instant::now(),
            unknown,
            new_limits: Answer::default(),
        })
    }

    #[inline]
    fn send(&mut self, ticket: Ticket, item: &Item<'_>, now_ms: i64, now: Instant) -> Result<(), Verdict> {
        if let Some(failure) = &self.unknown {
            return Err(Verdict::Failed(failure.clone()));
        }
        let Item { record, .. } = item;
        let value = item.value();
        let size = record.size() - record.value().map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        if self.limits.is_exceeded_by(size) || (self.limits.compacted && record.key().is_none()) {
            self.refuse(size, record.key().is_none(), now)?;
        }
        let mut outgoing = Outgoing { value, ..Outgoing::copy_of(record, &self.topic) };
        // Once Avro or Protobuf has become JSON, a header that names its schema would mislead every reader.
        let is_stale = |header: &Header<'_>| {
            item.changed.is_some() && header.name == SCHEMA_HEADER.as_bytes() && !record.value().is_some_and(is_json)
        };
        let headers = record.headers().filter(|header| !is_stale(header));
        let sent = match record.timestamp.filter(|&ms| self.limits.is_too_old(ms, now_ms)) {
            None => self.producer.send(outgoing, headers, ticket.0),
            Some(old) => {
                outgoing.timestamp = Some(now_ms);
                let mut digits = itoa::Buffer::new();
                let kept =
                    record.header(OLD_TIMESTAMP).is_none().then(|| Header::text(OLD_TIMESTAMP, digits.format(old)));
                self.producer.send(outgoing, headers.chain(kept), ticket.0)
            }
        };
        sent.map_err(|error| match error.kind() {
            ErrorKind::QueueFull => Verdict::NotYet,
            ErrorKind::TooLarge => Verdict::Failed(Failure::bad_record(error.to_string())),
            _ => {
                self.failed.push((ticket, error));
                Verdict::Untried
            }
        })
    }

    /// Spares the producer a write that the broker would refuse, along with the rest of its batch.
    #[cold]
    fn refuse(&mut self, size: usize, keyless: bool, now: Instant) -> Result<(), Verdict> {
        let (topic, limits) = (&self.topic, &self.limits);
        let detail = match limits.max_bytes {
            _ if limits.compacted && keyless => format!("the record has no key, and topic `{topic}` is compacted"),
            Some(limit) if !self.connection.compresses() => format!(
                "the record is too large for topic `{topic}`: {size} bytes, where `max.message.bytes` is {limit}"
            ),
            _ => return Ok(()),
        };
        if now.duration_since(self.limits_read) > FRESH {
            self.refresh_limits();
            return Err(Verdict::NotYet);
        }
        Err(Verdict::Failed(Failure::bad_record(detail)))
    }

    #[inline]
    fn follow_limits(&mut self, now: Instant) {
        let refresh_every = if self.unknown.is_some() { FRESH } else { REFRESH_EVERY };
        match self.new_limits.take() {
            Some(Ok(limits)) => {
                (self.limits, self.limits_read, self.unknown) = (limits, now, None);
                if limits.batch_bytes() < self.batch_bytes && self.producer.in_flight() == 0 {
                    self.renew_producer();
                }
            }
            // The old limits still serve for sending, though they are too old to blame a record by.
            Some(Err(error)) if error.is_transient() && self.unknown.is_none() => {}
            Some(Err(error)) => (self.limits_read, self.unknown) = (now, Some(Failure::unreachable(error.to_string()))),
            None if now > self.limits_read + refresh_every => self.refresh_limits(),
            None => {}
        }
    }

    fn refresh_limits(&mut self) {
        if !self.new_limits.is_awaited() {
            let topic = self.topic.clone();
            self.new_limits = self.worker.ask(move |admin| Limits::of(admin, &topic));
        }
    }

    /// Judges the failed writes, and starts afresh.
    #[cold]
    fn recover(&mut self, engine: &mut Engine, now: Instant) {
        let failed = std::mem::take(&mut self.failed);
        if failed.iter().filter(|(_, error)| error.kind() == ErrorKind::TooLarge).count() > 1 {
            self.batch_bytes = (self.batch_bytes / 2).max(SMALLEST_BATCH_BYTES);
        }
        self.refresh_limits();
        let any_refused = failed.iter().any(|(_, error)| error.is_refusal());
        let cause = failed.iter().map(|(_, error)| error).min_by_key(|error| error.kind() == ErrorKind::NotSent);
        let outage = Failure::unreachable(cause.map(ToString::to_string).unwrap_or_default());
        for (ticket, error) in &failed {
            let verdict = if error.is_refusal() {
                Verdict::Failed(Failure::new(Fault::Shared(Reason::Rejected), error.to_string()))
            } else if any_refused {
                Verdict::Untried
            } else {
                Verdict::Failed(outage.clone())
            };
            engine.attempted(*ticket, verdict, now);
        }
        self.renew_producer();
    }

    fn renew_producer(&mut self) {
        self.batch_bytes = self.batch_bytes.min(self.limits.batch_bytes());
        match producer(&self.connection, self.batch_bytes, &self.waker) {
            Ok(producer) => discard(std::mem::replace(&mut self.producer, producer)),
            // The old one fails the next write, which leads here again.
            Err(error) => tracing::error!("{error}"),
        }
    }
}

fn producer(connection: &Connection, batch_bytes: usize, waker: &Waker) -> siding_kafka::Result<Producer> {
    let options = ProducerOptions {
        timeout: Duration::ZERO,
        batch_bytes,
        queue_bytes: 4 * WINDOW_BYTES,
        linger: LINGER,
        gapless: true,
        ..ProducerOptions::default()
    };
    Producer::new(connection, &options).inspect(|producer| producer.set_waker(waker.clone()))
}

impl Outlet for KafkaOutlet {
    fn capacity(&self) -> Capacity {
        Capacity::Bytes(WINDOW_BYTES)
    }

    fn collect(&mut self, engine: &mut Engine, _: &mut Context<'_>, now: Instant) -> bool {
        self.follow_limits(now);
        self.producer.poll(&mut self.reports);
        let mut any = !self.reports.is_empty();
        if any || self.producer.in_flight() == 0 {
            self.last_report = now;
        }
        for Delivery { token, result } in self.reports.drain(..) {
            match result {
                Ok(_) => engine.attempted(Ticket(token), Verdict::Delivered, now),
                Err(error) => self.failed.push((Ticket(token), error)),
            }
        }
        if !self.failed.is_empty() && self.producer.in_flight() == 0 {
            self.recover(engine, now);
            any = true;
        }
        any
    }

    fn feed(&mut self, engine: &mut Engine, stepper: &mut Stepper, now: Instant) -> bool {
        let (mut round, now_ms) = (Round::new(now), now_ms());
        while !round.is_over() {
            let Some(ticket) = self.failed.is_empty().then(|| engine.next_attempt(now)).flatten() else { return false };
            let (_, source, record) = engine.attempt(ticket);
            if let Err(verdict) = stepper.apply(source, record).and_then(|item| self.send(ticket, &item, now_ms, now))
                && self.failed.is_empty()
            {
                engine.attempted(ticket, verdict, now);
            }
        }
        true
    }

    fn trouble(&self, now: Instant) -> Option<String> {
        (now > self.last_report + SILENCE).then(|| match self.producer.connection_error() {
            Some(error) => format!("cannot write to topic `{}`: {error}", self.topic),
            None => format!("topic `{}` acknowledges no write; check its leaders and in-sync replicas", self.topic),
        })
    }
}
