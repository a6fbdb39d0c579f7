//! The outlet to a [`CallSink`]: concurrency, rate and batches.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::stream::{FuturesUnordered, StreamExt};
use siding_core::Failure;
use siding_core::engine::{Assignment, Capacity, Engine, Ticket, Verdict};

use super::{Outlet, Round};
use crate::runtime::steps::{Stepper, contain};
use crate::sink::{Call, CallLimits, CallSink, Item};

/// Timers are coarser than a high rate's interval, so this much unused time may be made up for.
const CATCH_UP: Duration = Duration::from_millis(5);

pub(super) struct CallOutlet {
    sink: Box<dyn CallSink>,
    limits: CallLimits,
    interval: Option<Duration>,
    next_call: Option<Instant>,
    flights: FuturesUnordered<Flight>,
}

struct Flight {
    assignment: Assignment,
    first: Ticket,
    others: Vec<Ticket>,
    call: Call,
}

impl Future for Flight {
    type Output = (Ticket, Vec<Ticket>, Verdict);

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let polled = contain(|| self.call.as_mut().poll(context));
        let result = ready!(polled.unwrap_or_else(|panic| Poll::Ready(Err(panic))));
        let verdict = result.map_or_else(Verdict::Failed, |()| Verdict::Delivered);
        Poll::Ready((self.first, std::mem::take(&mut self.others), verdict))
    }
}

impl CallOutlet {
    pub fn new(sink: Box<dyn CallSink>) -> Self {
        let limits = sink.limits();
        let interval = limits.rate.and_then(|rate| Duration::try_from_secs_f64(rate.recip()).ok());
        Self { sink, limits, interval, next_call: None, flights: FuturesUnordered::new() }
    }

    #[inline]
    fn call(&self, items: &[Item<'_>]) -> Call {
        contain(|| self.sink.call(items)).unwrap_or_else(|panic: Failure| Box::pin(async { Err(panic) }))
    }

    /// Calls with `first` and the records that can go with it, and returns their tickets.
    fn call_batch(
        &self,
        (first, changed): (Ticket, Option<bytes::Bytes>),
        engine: &mut Engine,
        stepper: &mut Stepper,
        now: Instant,
    ) -> (Vec<Ticket>, Call) {
        let mut bytes = engine.attempt(first).2.size();
        let mut batch = vec![(first, changed)];
        let mut round = Round::new(Instant::now());
        while batch.len() < self.limits.batch_records && !round.is_over() {
            let Some(ticket) = engine.extend_attempt(batch[batch.len() - 1].0, now) else { break };
            let (_, source, record) = engine.attempt(ticket);
            if bytes + record.size() > self.limits.batch_bytes {
                engine.attempted(ticket, Verdict::Untried, now);
                break;
            }
            match stepper.apply(source, record) {
                Ok(item) => {
                    bytes += record.size();
                    batch.push((ticket, item.changed));
                }
                Err(verdict) => engine.attempted(ticket, verdict, now),
            }
        }
        let others = batch[1..].iter().map(|&(ticket, _)| ticket).collect();
        let items = batch.into_iter().map(|(ticket, changed)| {
            let (_, source, record) = engine.attempt(ticket);
            Item { source, record, changed }
        });
        (others, self.call(&items.collect::<Vec<_>>()))
    }
}

impl Outlet for CallOutlet {
    fn capacity(&self) -> Capacity {
        Capacity::Calls(self.limits.concurrency.max(1))
    }

    fn collect(&mut self, engine: &mut Engine, context: &mut Context<'_>, now: Instant) -> bool {
        let mut any = false;
        while let Poll::Ready(Some((first, others, verdict))) = self.flights.poll_next_unpin(context) {
            any = true;
            engine.attempted(first, verdict.clone(), now);
            others.into_iter().for_each(|ticket| engine.attempted(ticket, verdict.clone(), now));
        }
        any
    }

    fn feed(&mut self, engine: &mut Engine, stepper: &mut Stepper, now: Instant) -> bool {
        let mut round = Round::new(now);
        while !round.is_over() {
            let Some(first) = self.next_deadline(now).is_none().then(|| engine.next_attempt(now)).flatten() else {
                return false;
            };
            let (assignment, source, record) = engine.attempt(first);
            let (others, call) = match stepper.apply(source, record) {
                Ok(item) if self.limits.batch_records <= 1 => (Vec::new(), self.call(&[item])),
                Ok(Item { changed, .. }) => self.call_batch((first, changed), engine, stepper, now),
                Err(verdict) => {
                    engine.attempted(first, verdict, now);
                    continue;
                }
            };
            self.flights.push(Flight { assignment, first, others, call });
            if let Some(interval) = self.interval {
                self.next_call = Some(self.next_call.filter(|&due| due + CATCH_UP > now).unwrap_or(now) + interval);
            }
        }
        true
    }

    fn abort(&mut self, assignment: Assignment) {
        let flights = std::mem::take(&mut self.flights);
        self.flights = flights.into_iter().filter(|flight| flight.assignment != assignment).collect();
    }

    #[inline]
    fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.next_call.filter(|&due| due > now)
    }
}
