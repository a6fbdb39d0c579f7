//! The outlet to a [`StreamSink`].

use std::task::{Context, Waker};
use std::time::Instant;

use siding_core::engine::{Capacity, Engine, Ticket, Verdict};

use super::{Outlet, Round};
use crate::runtime::Error;
use crate::runtime::steps::{Stepper, contain};
use crate::sink::StreamSink;

pub(super) struct StreamOutlet {
    sink: Box<dyn StreamSink>,
    durable: Vec<Ticket>,
    /// A replay sends its next letters only once these have an outcome.
    holds_letters: bool,
}

impl StreamOutlet {
    pub fn open(mut sink: Box<dyn StreamSink>, waker: &Waker) -> Result<Self, Error> {
        sink.open(waker.clone()).map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Self { sink, durable: Vec::new(), holds_letters: false })
    }
}

impl Outlet for StreamOutlet {
    fn capacity(&self) -> Capacity {
        Capacity::Bytes(self.sink.window_bytes())
    }

    fn collect(&mut self, engine: &mut Engine, _: &mut Context<'_>, now: Instant) -> bool {
        self.sink.poll(&mut self.durable);
        let any = !self.durable.is_empty();
        self.durable.drain(..).for_each(|ticket| engine.attempted(ticket, Verdict::Delivered, now));
        any
    }

    fn feed(&mut self, engine: &mut Engine, stepper: &mut Stepper, now: Instant) -> bool {
        let mut round = Round::new(now);
        while !round.is_over() {
            let Some(ticket) = (!self.sink.is_full()).then(|| engine.next_attempt(now)).flatten() else {
                if std::mem::take(&mut self.holds_letters) || engine.wants_flush(now) {
                    self.sink.flush();
                }
                return false;
            };
            self.holds_letters |= engine.is_replay(ticket);
            let (_, source, record) = engine.attempt(ticket);
            let write = |item| contain(|| self.sink.write(ticket, &item)).flatten().map_err(Verdict::Failed);
            match stepper.apply(source, record).and_then(write) {
                Ok(()) => engine.taken_over(ticket, now),
                Err(verdict) => engine.attempted(ticket, verdict, now),
            }
        }
        true
    }

    fn flush(&mut self) {
        self.sink.flush();
    }

    fn trouble(&self, _: Instant) -> Option<String> {
        self.sink.trouble()
    }

    fn is_closed(&self) -> bool {
        self.sink.is_closed()
    }
}
