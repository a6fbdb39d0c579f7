//! Calls that hold several records, and halving one that fails.

use std::time::Instant;

use super::blame::asked_wait;
use super::jobs::Run;
use super::{Engine, Ticket};
use crate::{Failure, Fault};

/// The latest call that was extended.
#[derive(Default)]
pub(super) struct Batch {
    call: u64,
    tickets: Vec<Ticket>,
}

impl Engine {
    /// One more record of the same partition for the call whose last record is `last`. The call succeeds or fails as a
    /// whole: give all its tickets the same verdict, and a failed one comes again in halves.
    pub fn extend_attempt(&mut self, last: Ticket, now: Instant) -> Option<Ticket> {
        let job = self.jobs.get_mut(last)?;
        let (slot, lane, call) = (job.slot, job.lane, job.run?.call);
        if self.batch.call != call {
            self.seal_batch();
            self.batch.call = call;
            self.batch.tickets.push(last);
        }
        let first = self.jobs.get_mut(*self.batch.tickets.first()?)?;
        let size = self.batch.tickets.len() as u32;
        if size >= first.company || self.sink_gate.next_probe().is_some() {
            return None;
        }
        while self.suspect.is_none() {
            let ticket = self.take_from_lane(slot, lane, Some(call), now);
            let ticket = ticket.or_else(|| self.take_ready(Some((slot, call)), now));
            let ticket = ticket.or_else(|| self.admit(slot, Some(call), now))?;
            if self.divert(ticket, now) {
                continue;
            }
            if size >= self.jobs[ticket].company || self.must_run_alone(ticket) {
                self.put_back(ticket, None);
                return None;
            }
            self.start(ticket, Some(call));
            self.batch.tickets.push(ticket);
            return Some(ticket);
        }
        None
    }

    /// Tells the latest batch's records how many they are, leaving out those that the steps have turned back.
    #[inline]
    pub(super) fn seal_batch(&mut self) {
        let Batch { call, tickets } = &mut self.batch;
        if tickets.is_empty() {
            return;
        }
        tickets
            .retain(|&ticket| self.jobs.get_mut(ticket).and_then(|job| job.run).is_some_and(|run| run.call == *call));
        let size = tickets.len() as u32;
        for ticket in tickets.drain(..) {
            self.jobs[ticket].run.iter_mut().for_each(|run| run.size = size);
        }
    }

    /// A failure among others says nothing of this record.
    pub(super) fn batch_failed(&mut self, ticket: Ticket, run: Run, failure: &Failure, now: Instant) {
        self.jobs[ticket].company = run.size / 2;
        let is_outage = matches!(failure.fault(), Fault::Outage | Fault::Unreachable);
        if is_outage || failure.fault() == Fault::Unclear {
            self.sink_spell.fail(failure.detail(), now);
        }
        let wait = is_outage.then(|| self.settings.retry.initial_backoff.max(asked_wait(failure)));
        self.put_back(ticket, wait.map(|wait| now + wait));
    }
}
