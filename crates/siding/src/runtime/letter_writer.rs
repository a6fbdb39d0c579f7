//! Writes the engine's dead letters, and finds out when their topic will take them again.

use std::task::Waker;
use std::time::{Duration, Instant};

use siding_core::engine::{Assignment, Engine, LetterResult, LetterTicket};
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::{Connection, Delivery, Isolation, Outgoing, Producer, ProducerOptions, Reader};
use slab::Slab;

use super::Error;
use super::owed::{read_again, seal};
use super::provision::{Absent, Found, Provision};
use super::steps::Stepper;
use super::worker::{Answer, Worker, discard};
use crate::letters::now_ms;
use crate::{Builder, IfUnavailable};

const LETTERS_PER_TURN: usize = 512;
/// How often the topic is looked for: while letters wait, while writes hang or it is missing, and otherwise.
const LOOK_URGENTLY: Duration = Duration::from_millis(250);
const LOOK_SOON: Duration = Duration::from_secs(2);
const LOOK_AT_LEISURE: Duration = Duration::from_secs(15);

type Refetched = (Assignment, Vec<Record>, Vec<Offset>);

pub(super) struct LetterWriter {
    topic: String,
    group: String,
    connection: Connection,
    timeout: Duration,
    may_drop: bool,
    /// Held records must not get there before the letter that holds them, so no write is given up on.
    strict_order: bool,
    waker: Waker,
    worker: Worker<(Reader, Provision)>,
    /// `None` until the topic has been found, and again after a write has failed.
    found: Option<Found>,
    search: Answer<Result<Found, Absent>>,
    searched: Option<Instant>,
    unsure_since: Option<Instant>,
    refetch: Answer<Refetched>,
    producer: Option<Producer>,
    /// The producer takes no more letters, and is replaced once it has reported all.
    spent: bool,
    /// Set by a letter that fits only as its record did in the source: compressed.
    compress: bool,
    /// Set by a refused batch, in which any one letter may have been to blame.
    one_by_one: bool,
    in_flight: Slab<LetterTicket>,
    /// Sealed, and waiting for the next producer.
    next: Option<(LetterTicket, i32, Record)>,
    reports: Vec<Delivery>,
    last_report: Instant,
}

impl LetterWriter {
    pub fn new(settings: &Builder, waker: &Waker) -> Result<Self, Error> {
        let reader = Reader::new(&settings.connection, Isolation::Committed)?;
        Ok(Self {
            topic: settings.dead_letter_topic(),
            group: settings.group.clone(),
            connection: settings.connection.clone(),
            timeout: settings.dead_letters.timeout,
            may_drop: settings.dead_letters.if_unavailable == IfUnavailable::Drop,
            strict_order: settings.dead_letters.hold_key,
            waker: waker.clone(),
            worker: Worker::spawn("letters", (reader, Provision::new(settings)), waker)?,
            found: None,
            search: Answer::default(),
            searched: None,
            unsure_since: None,
            refetch: Answer::default(),
            producer: None,
            spent: false,
            compress: false,
            one_by_one: false,
            in_flight: Slab::new(),
            next: None,
            reports: Vec::new(),
            last_report: Instant::now(),
        })
    }

    /// Whether the first look for the topic, which may create it, has ended.
    pub fn has_looked(&self) -> bool {
        self.searched.is_some()
    }

    pub fn collect(&mut self, engine: &mut Engine, now: Instant) {
        if let Some((assignment, found, gone)) = self.refetch.take() {
            engine.refetched(assignment, found, &gone, now);
        }
        if let Some(producer) = &mut self.producer {
            producer.poll(&mut self.reports);
        }
        if !self.reports.is_empty() || self.in_flight.is_empty() {
            self.last_report = now;
        }
        let mut reports = std::mem::take(&mut self.reports);
        for Delivery { token, result } in reports.drain(..) {
            let ticket = self.in_flight.remove(token as usize);
            engine.letter_written(
                ticket,
                result.map_or_else(|error| self.judge(&error), |_| LetterResult::Written),
                now,
            );
        }
        self.reports = reports;
        if let Some(result) = self.search.take() {
            self.searched = Some(now);
            match result {
                Ok(found) => self.topic_found(found, engine, now),
                Err(absent) => self.topic_absent(&absent, engine, now),
            }
        }
    }

    #[cold]
    fn judge(&mut self, error: &siding_kafka::Error) -> LetterResult {
        (self.found, self.spent) = (None, true);
        let refused = error.is_refusal();
        self.one_by_one |= refused;
        (if refused { LetterResult::Refused } else { LetterResult::Unavailable })(error.to_string())
    }

    fn topic_found(&mut self, found: Found, engine: &mut Engine, now: Instant) {
        self.unsure_since = None;
        match self.found.replace(found) {
            Some(old) if old.id != found.id => self.give_up("the dead-letter topic was made anew", engine, now),
            Some(old) if old != found => self.spent = true,
            _ => {}
        }
        // A known limit keeps batches below it.
        self.one_by_one &= found.limits.max_bytes.is_none() || found.limits.compacted;
        if !engine.owes_letters() {
            engine.letters_available();
        } else if now > self.last_report + self.timeout && self.strict_order {
            engine
                .letters_unavailable(&format!("topic `{}` acknowledges no write; check its replicas", self.topic), now);
        }
    }

    fn topic_absent(&mut self, absent: &Absent, engine: &mut Engine, now: Instant) {
        if absent.unsure {
            // The client may be stuck on a broker that has frozen.
            let connection = self.connection.clone();
            self.worker.ask(move |(reader, _)| Reader::new(&connection, Isolation::Committed).map(|new| *reader = new));
            // A silent cluster is given as long as a write would be, before anything is dropped or anyone paged.
            let patient = self.may_drop || !engine.owes_letters();
            if patient && now < *self.unsure_since.get_or_insert(now) + self.timeout {
                return;
            }
        } else {
            self.found = None;
            self.give_up(&absent.problem, engine, now);
        }
        engine.letters_unavailable(&absent.problem, now);
    }

    /// A producer can take its whole timeout to notice that its topic has gone.
    fn give_up(&mut self, problem: &str, engine: &mut Engine, now: Instant) {
        discard(self.producer.take());
        for ticket in self.in_flight.drain().chain(self.next.take().map(|(ticket, ..)| ticket)) {
            engine.letter_written(ticket, LetterResult::Unavailable(problem.to_owned()), now);
        }
    }

    /// True if it stopped only to let the rest of the turn run.
    pub fn feed(&mut self, engine: &mut Engine, stepper: &mut Stepper, now: Instant) -> bool {
        let waiting = self.next.is_some() || engine.has_letters(now);
        self.search_if_due(waiting, now);
        let Some(found) = self.found.filter(|_| waiting) else { return false };
        let (now_ms, began) = (now_ms(), Instant::now());
        for _ in 0..LETTERS_PER_TURN {
            if self.spent && !self.in_flight.is_empty() {
                return false;
            }
            let sealed = self.next.take().or_else(|| {
                let letter = engine.next_letter(now)?;
                Some((letter.ticket, letter.source.partition, seal(&letter, &self.group, stepper, now_ms)))
            });
            let Some((ticket, source_partition, letter)) = sealed else { return false };
            if !self.compress && found.limits.is_strained_by(letter.size()) {
                (self.compress, self.spent, self.next) = (true, true, Some((ticket, source_partition, letter)));
            } else if let Err(error) = self.send(ticket, source_partition % found.partitions, &letter, found) {
                engine.letter_written(ticket, self.judge(&error), now);
                return true;
            } else if began.elapsed() > Duration::from_millis(10) {
                break;
            }
        }
        true
    }

    fn send(
        &mut self,
        ticket: LetterTicket,
        partition: i32,
        letter: &Record,
        found: Found,
    ) -> siding_kafka::Result<()> {
        if std::mem::take(&mut self.spent) {
            discard(self.producer.take());
        }
        let producer = match &mut self.producer {
            Some(producer) => producer,
            None => self.producer.insert(self.new_producer(found)?),
        };
        let outgoing = Outgoing { partition: Some(partition), ..Outgoing::copy_of(letter, &self.topic) };
        producer.send(outgoing, letter.headers(), self.in_flight.vacant_key() as u64)?;
        self.in_flight.insert(ticket);
        Ok(())
    }

    fn new_producer(&self, found: Found) -> siding_kafka::Result<Producer> {
        let mut connection = self.connection.clone();
        if self.compress {
            connection.set("compression.type", "zstd");
        }
        let options = ProducerOptions {
            timeout: if self.strict_order { Duration::ZERO } else { self.timeout },
            batch_bytes: if self.one_by_one { 1 } else { found.limits.batch_bytes() },
            // The engine bounds what is in flight.
            queue_bytes: usize::MAX,
            gapless: self.strict_order,
            // A held key moves at one letter for each round trip.
            linger: Duration::from_millis(if self.strict_order { 1 } else { 5 }),
            ..ProducerOptions::default()
        };
        Producer::new(&connection, &options).inspect(|producer| producer.set_waker(self.waker.clone()))
    }

    fn search_if_due(&mut self, letters_wait: bool, now: Instant) {
        let pause = match self.found {
            None if letters_wait => LOOK_URGENTLY,
            Some(_) if now < self.last_report + LOOK_SOON => LOOK_AT_LEISURE,
            _ => LOOK_SOON,
        };
        if !self.search.is_awaited() && self.searched.is_none_or(|at| now >= at + pause) {
            self.search = self.worker.ask(|(reader, provision)| provision.find(reader.admin()));
        }
    }

    pub fn refetch(&mut self, assignment: Assignment, source: TopicPartition, offsets: Vec<Offset>) {
        self.refetch = self.worker.ask(move |(reader, _)| {
            let (found, gone) = read_again(reader, &source, &offsets).unwrap_or_else(|error| {
                tracing::warn!("{error}");
                Default::default()
            });
            if let [first, .., last] | [first @ last] = gone[..] {
                let count = gone.len();
                tracing::error!("Kafka deleted {count} records of {source} that were owed as dead letters, from offset {first} to {last}");
            }
            (assignment, found, gone)
        });
    }
}
