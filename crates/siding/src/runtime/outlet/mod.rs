//! Takes records from the engine to a sink, and verdicts back.

mod calls;
mod kafka;
mod stream;

use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use siding_core::engine::{Assignment, Capacity, Engine};
use siding_kafka::Connection;

use super::Error;
use super::steps::Stepper;
use crate::sink::Sink;

pub(super) trait Outlet {
    fn capacity(&self) -> Capacity;

    /// Tells the engine of the tries that have ended. True if there were any.
    fn collect(&mut self, engine: &mut Engine, context: &mut Context<'_>, now: Instant) -> bool;

    /// Starts tries while the engine has some. True if it stopped only to let the rest of the turn run.
    fn feed(&mut self, engine: &mut Engine, stepper: &mut Stepper, now: Instant) -> bool;

    /// Has a sink that gathers records deliver them without waiting for more.
    fn flush(&mut self) {}

    /// Abandons what it can of a partition's tries.
    fn abort(&mut self, _: Assignment) {}

    /// When `feed` can go on, if it is time that holds it back.
    fn next_deadline(&self, _now: Instant) -> Option<Instant> {
        None
    }

    /// What keeps a sink that retries by itself from answering.
    fn trouble(&self, _now: Instant) -> Option<String> {
        None
    }

    /// Whether no try will ever end again.
    fn is_closed(&self) -> bool {
        false
    }
}

pub(super) fn open(sink: Sink, connection: &Connection, waker: &Waker) -> Result<Box<dyn Outlet>, Error> {
    Ok(match sink {
        Sink::Kafka { topic } => Box::new(kafka::KafkaOutlet::open(topic, connection, waker)?),
        Sink::Calls(sink) => Box::new(calls::CallOutlet::new(sink)),
        Sink::Stream(sink) => Box::new(stream::StreamOutlet::open(sink, waker)?),
    })
}

/// Ends a round of tries before slow steps can keep commits and rebalances waiting.
struct Round {
    began: Instant,
    tries: u32,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, tries: 0 }
    }

    /// Counts one more try. The clock is read ever more rarely while they prove quick.
    #[inline]
    fn is_over(&mut self) -> bool {
        self.tries += 1;
        let looks = self.tries.is_multiple_of(32) || (self.tries > 1 && self.tries.is_power_of_two());
        looks && self.began.elapsed() > Duration::from_millis(10)
    }
}
