//! What follows from how a try went.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::blame::{Sentence, asked_wait};
use super::dispatch::MOMENT;
use super::jobs::{Job, Run};
use super::{Engine, ReplayOutcome, Ticket};
use crate::{Failure, Fault, Reason};

/// After this many different records in a row hear of an outage, the sink gets one call at a time.
const OUTAGES_TO_CLOSE_GATE: u32 = 16;
/// A window that has grown to this limits nothing any more.
const FULL_WINDOW: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Delivered,
    Filtered,
    /// The sink failed it.
    Failed(Failure),
    /// The steps failed it, so the sink never saw it.
    Unfit(Failure),
    /// The steps want to see it again in a moment.
    NotYet,
    /// It was not tried after all.
    Untried,
}

impl Engine {
    #[inline]
    pub fn attempted(&mut self, ticket: Ticket, verdict: Verdict, now: Instant) {
        if matches!(verdict, Verdict::Delivered | Verdict::Failed(_)) {
            self.seal_batch();
        }
        let Some(run) = self.land(ticket) else { return };
        self.acquit(ticket, now);
        match verdict {
            Verdict::Delivered => {
                self.sink_answered();
                self.judge.succeeded(run.call, run.size == 1 && self.jobs[ticket].trial.is_none());
                self.hasten_unproven(run.call);
                self.flight.window = self.flight.window.map(|window| window + 1).filter(|&window| window < FULL_WINDOW);
                self.finish(ticket, true, now);
            }
            Verdict::Filtered => self.finish(ticket, false, now),
            Verdict::Failed(failure) => self.sink_failed(ticket, run, failure, now),
            // Its letter must not come before those of the records ahead of it in the call, should they fail.
            Verdict::Unfit(_) if self.settings.hold_key && !run.leads => {
                self.jobs[ticket].company = 1;
                self.put_back(ticket, None);
            }
            Verdict::Unfit(failure) if matches!(failure.fault(), Fault::Record(_)) => {
                self.set_aside(ticket, failure, true, now);
            }
            Verdict::Unfit(failure) => {
                // Such as a schema registry that is down: nothing has judged the record.
                self.retry_or_blame(ticket, Failure::unreachable(failure.detail()), now);
            }
            Verdict::NotYet => self.put_back(ticket, Some(now + MOMENT)),
            Verdict::Untried => self.put_back(ticket, None),
        }
    }

    /// Takes the record out of what the sink has. `None` for a ticket of a partition that has gone.
    #[inline]
    pub(super) fn land(&mut self, ticket: Ticket) -> Option<Run> {
        let job = self.jobs.get_mut(ticket)?;
        let run = job.run.take()?;
        self.partitions[job.slot].running -= 1;
        self.flight.calls -= usize::from(run.leads);
        self.flight.records -= 1;
        self.flight.taken_over -= usize::from(job.record.is_none());
        self.flight.bytes -= job.weight;
        Some(run)
    }

    #[inline]
    fn sink_answered(&mut self) {
        self.outages_in_a_row = 0;
        self.sink_gate.open();
        self.sink_spell.end();
    }

    fn sink_failed(&mut self, ticket: Ticket, run: Run, failure: Failure, now: Instant) {
        let fault = match failure.fault() {
            Fault::Shared(reason) if run.alone || !self.is_streaming() => Fault::Record(reason),
            fault => fault,
        };
        match fault {
            Fault::Record(_) => self.sink_answered(),
            Fault::Outage | Fault::Unreachable => {
                let is_news = run.leads && self.jobs[ticket].trial.is_none();
                self.outages_in_a_row = self.outages_in_a_row.saturating_add(is_news.into());
                if self.outages_in_a_row >= OUTAGES_TO_CLOSE_GATE {
                    self.sink_gate.close(asked_wait(&failure), now);
                }
            }
            Fault::Unclear | Fault::Shared(_) => {}
        }
        if matches!(fault, Fault::Record(_)) && run.size == 1 {
            return self.set_aside(ticket, failure, true, now);
        }
        let job = &self.jobs[ticket];
        self.partitions[job.slot].lanes.open(job.lane).faltered = true;
        if run.size > 1 {
            self.batch_failed(ticket, run, &failure, now);
        } else if let Fault::Shared(_) = fault {
            self.flight.window = Some(1);
            self.put_back(ticket, None);
        } else {
            self.retry_or_blame(ticket, failure, now);
        }
    }

    fn retry_or_blame(&mut self, ticket: Ticket, failure: Failure, now: Instant) {
        self.sink_spell.fail(failure.detail(), now);
        let sink_is_down = self.sink_gate.next_probe().is_some();
        let job = &mut self.jobs[ticket];
        job.company = 1;
        let evidence_after = |job: &Job| job.trial.as_ref().map(|trial| trial.evidence_after());
        let before = evidence_after(job);
        match self.judge.failed(&mut job.trial, failure.clone(), sink_is_down, now) {
            Sentence::Blame => self.set_aside(ticket, failure, false, now),
            Sentence::RetryIn(wait) => {
                if let Some(call) = evidence_after(job).filter(|&call| Some(call) != before) {
                    self.await_evidence(call, ticket);
                }
                let job = &self.jobs[ticket];
                let skipped = self.partitions[job.slot].skip.as_ref().is_some_and(|skip| job.offset <= skip.through);
                self.put_back(ticket, Some(now + if skipped && job.replay.is_none() { Duration::ZERO } else { wait }));
            }
        }
    }

    fn await_evidence(&mut self, call: u64, ticket: Ticket) {
        // A long outage adds each record again and again; only its latest place counts.
        if self.unproven.len() == self.unproven.capacity() {
            self.unproven.retain(|&(call, ticket)| {
                self.jobs
                    .get_mut(ticket)
                    .and_then(|job| job.trial.as_ref())
                    .is_some_and(|trial| trial.evidence_after() == call)
            });
            self.unproven.reserve(self.unproven.len());
        }
        self.unproven.push_back((call, ticket));
    }

    /// A success ends the long backoffs of the records that had failed before it began.
    #[inline]
    fn hasten_unproven(&mut self, call: u64) {
        while let Some((_, ticket)) = self.unproven.pop_front_if(|(after, _)| *after < call) {
            let Some(job) = self.jobs.get_mut(ticket).filter(|job| job.run.is_none()) else { continue };
            if let (Some(trial), Some(due)) = (&job.trial, &mut job.not_before) {
                *due = self.judge.due_with_evidence(trial).min(*due);
                self.timers.push(Reverse((*due, job.slot, job.lane)));
            }
        }
    }

    #[inline]
    fn finish(&mut self, ticket: Ticket, delivered: bool, now: Instant) {
        let job = self.retire(ticket, now);
        let tally = &mut self.tallies[self.partitions[job.slot].tally].1;
        *(if delivered { &mut tally.delivered } else { &mut tally.filtered }) += 1;
        if job.replay.is_some() {
            self.end_replay(job, if delivered { ReplayOutcome::Delivered } else { ReplayOutcome::Filtered });
        }
    }

    /// The record is bad. `uncounted` says that its trial does not have the try that showed it.
    pub(super) fn set_aside(&mut self, ticket: Ticket, failure: Failure, uncounted: bool, now: Instant) {
        let job = self.retire(ticket, now);
        let attempts = job.trial.as_ref().map_or(0, |trial| trial.tries) + u32::from(uncounted);
        let reason = match failure.fault() {
            Fault::Record(reason) | Fault::Shared(reason) => reason,
            _ => Reason::Undeliverable,
        };
        if job.replay.is_some() {
            let detail = failure.detail().to_owned();
            self.end_replay(job, ReplayOutcome::Failed { reason, detail, attempts });
        } else {
            self.owe(job, reason, &failure, attempts);
        }
    }

    /// Takes a record that was counted as running in its lane out of the lane for good.
    #[inline]
    fn retire(&mut self, ticket: Ticket, now: Instant) -> Job {
        let job = self.forget(ticket);
        let partition = &mut self.partitions[job.slot];
        if job.replay.is_none() {
            partition.tracker.end(job.offset);
        }
        partition.progress(now);
        self.leave_lane(job.slot, job.lane);
        job
    }

    #[inline]
    pub(super) fn forget(&mut self, ticket: Ticket) -> Job {
        let job = self.jobs.remove(ticket);
        self.lane_bytes -= job.weight;
        self.partitions[job.slot].lane_bytes -= job.weight;
        job
    }
}
