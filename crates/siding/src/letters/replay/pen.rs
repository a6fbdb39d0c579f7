//! The one producer that may replay a topic's letters.

use std::time::Duration;

use siding_core::letter::ledger::Action;
use siding_kafka::{Connection, ErrorKind, Isolation, Producer, ProducerOptions, Reader};

use crate::letters::{Control, Error, Ledger, Result};

/// A record costs librdkafka three times its size while it waits. A short linger keeps a small queue moving.
const QUEUE_BYTES: usize = 2 << 20;
const LINGER: Duration = Duration::from_millis(2);
const TAKEN_OVER: &str = "another replay of this topic took over";

pub(super) struct Pen<'a> {
    pub producer: Producer,
    connection: &'a Connection,
    settings: ProducerOptions,
}

impl<'a> Pen<'a> {
    /// Fences any other replay of the topic, and aborts what that left open.
    pub fn take(connection: &'a Connection, topic: &str, batch_bytes: usize, at_least_once: bool) -> Result<Self> {
        let transactional_id = (!at_least_once).then(|| format!("siding.replay.{topic}"));
        let settings = ProducerOptions {
            transactional_id,
            batch_bytes,
            queue_bytes: QUEUE_BYTES,
            linger: LINGER,
            ..ProducerOptions::default()
        };
        Ok(Self { producer: open(connection, &settings)?, connection, settings })
    }

    /// A refused write leaves a gap in a producer's sequence numbers, which would fail a later transaction.
    ///
    /// Another replay may have come in just before the new producer fences it, so the ledger is read again.
    pub fn renew(&mut self, ledger: &mut Ledger, run: &str, control: &Control) -> Result<()> {
        self.producer = open(self.connection, &self.settings)?;
        let mut is_alone = true;
        ledger.read_to_end(&mut Reader::new(self.connection, Isolation::Committed)?, control, |_, entry| {
            is_alone &= entry.signature.run == run || !matches!(entry.action, Action::Replayed { .. });
        })?;
        if is_alone { Ok(()) } else { Err(Error::Refused(TAKEN_OVER.into())) }
    }
}

fn open(connection: &Connection, settings: &ProducerOptions) -> Result<Producer> {
    let mut producer = Producer::new(connection, settings)?;
    if settings.transactional_id.is_some() {
        producer.init_transactions().map_err(|error| match error.kind() {
            ErrorKind::Fenced | ErrorKind::Unreachable | ErrorKind::Authentication => stopped(error),
            _ => Error::Refused(format!(
                "{error}. Where transactions are not allowed, add --at-least-once; a kill can then repeat one batch"
            )),
        })?;
    }
    Ok(producer)
}

pub(super) fn stopped(error: siding_kafka::Error) -> Error {
    match error.kind() {
        ErrorKind::Fenced => Error::Refused(format!("{TAKEN_OVER}, or a transaction lasted over 10 seconds")),
        _ => error.into(),
    }
}
