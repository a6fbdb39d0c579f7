//! Whose fault a failure is, judged by how other records fare.

use std::time::{Duration, Instant};

use super::Retry;
use super::gate::backoff;
use crate::{Failure, Fault};

/// A record is blamed once a good one would have failed this often with less than this probability.
const CHANCE_OF_WRONG_BLAME: f64 = 1e-9;

/// How the sink has answered so far.
#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u64,
    /// Only calls that held one record count, since a batch fails more often than any of its records would.
    first_tries: u64,
    first_failures: u64,
}

/// One record's failures.
pub(super) struct Trial {
    /// Where `blame_after` counts from: the first strike, or with none the first of the latest failures of one kind.
    began: Instant,
    pub tries: u32,
    pub last: Failure,
    pub last_at: Instant,
    /// The counts when evidence against it began.
    since: Counts,
    strikes: u32,
    heard_outage: bool,
}

impl Trial {
    /// Only a call with a higher number can be evidence against it.
    pub fn evidence_after(&self) -> u64 {
        self.since.calls
    }
}

pub(super) enum Sentence {
    Blame,
    RetryIn(Duration),
}

pub(super) struct Judge {
    retry: Retry,
    counts: Counts,
    latest_success: u64,
    last_blind_blame: Option<Instant>,
    jitter: fastrand::Rng,
}

impl Judge {
    pub fn new(retry: Retry, seed: u64) -> Self {
        let jitter = fastrand::Rng::with_seed(seed);
        Self { retry, counts: Counts::default(), latest_success: 0, last_blind_blame: None, jitter }
    }

    #[inline]
    pub fn begin_call(&mut self) -> u64 {
        self.counts.calls += 1;
        self.counts.calls
    }

    #[inline]
    pub fn succeeded(&mut self, call: u64, first_try: bool) {
        self.latest_success = self.latest_success.max(call);
        self.counts.first_tries += u64::from(first_try);
    }

    /// `sink_is_down` says that many other records have just heard of an outage too.
    pub fn failed(
        &mut self,
        trial: &mut Option<Box<Trial>>,
        failure: Failure,
        sink_is_down: bool,
        now: Instant,
    ) -> Sentence {
        let fault = failure.fault();
        if trial.is_none() {
            self.counts.first_tries += 1;
            self.counts.first_failures += 1;
        }
        let since = self.counts;
        let trial = trial.get_or_insert_with(|| {
            let last = failure.clone();
            Box::new(Trial { began: now, tries: 0, last, last_at: now, since, strikes: 0, heard_outage: false })
        });
        let changed = fault != trial.last.fault();
        trial.tries = trial.tries.saturating_add(1);
        (trial.last, trial.last_at) = (failure, now);

        // What succeeded before the sink went down says nothing of a record that fails while it is.
        let first_outage = fault == Fault::Outage && !std::mem::replace(&mut trial.heard_outage, true);
        if first_outage || fault == Fault::Unreachable || (fault == Fault::Outage && sink_is_down) {
            (trial.since, trial.strikes) = (since, 0);
        }
        let has_evidence = self.latest_success > trial.since.calls;
        // Nor does the length of an outage count against one that fails as the sink comes back.
        if trial.strikes == 0 && (has_evidence || changed) {
            trial.began = now;
        }
        trial.strikes += u32::from(has_evidence);

        let overdue = |since: Instant| now.duration_since(since) >= self.retry.blame_after;
        let proven = has_evidence && self.is_proven(trial);
        let guilty = match fault {
            Fault::Unclear if has_evidence => proven,
            Fault::Unclear => {
                let blind = overdue(trial.began) && trial.tries >= self.retry.attempts;
                blind && self.last_blind_blame.is_none_or(overdue)
            }
            Fault::Outage => proven && overdue(trial.began),
            _ => false,
        };
        if guilty {
            self.last_blind_blame = if has_evidence { self.last_blind_blame } else { Some(now) };
            return Sentence::Blame;
        }
        let wait = if has_evidence && !proven { self.retry.initial_backoff } else { self.backoff(trial, now) };
        Sentence::RetryIn(wait.max(asked_wait(&trial.last)))
    }

    /// When a record that has just gained evidence against it is tried again.
    pub fn due_with_evidence(&self, trial: &Trial) -> Instant {
        trial.last_at + self.retry.initial_backoff.max(asked_wait(&trial.last))
    }

    fn is_proven(&self, trial: &Trial) -> bool {
        let others = self.counts.first_tries - trial.since.first_tries;
        let failed = self.counts.first_failures - trial.since.first_failures;
        let chance = (failed + 1) as f64 / (others + 2) as f64;
        trial.strikes >= self.retry.attempts && chance.powf(trial.strikes.into()) < CHANCE_OF_WRONG_BLAME
    }

    /// Never sleeps through the moment at which the record could be blamed.
    fn backoff(&mut self, trial: &Trial, now: Instant) -> Duration {
        let wait = backoff(self.retry.initial_backoff, self.retry.max_backoff, trial.tries - 1);
        let wait = wait.mul_f64(1.0 - self.jitter.f64() / 5.0).max(self.retry.initial_backoff);
        match self.retry.blame_after.checked_sub(now.duration_since(trial.began)) {
            Some(left) => wait.min(left.max(self.retry.initial_backoff)),
            None => wait,
        }
    }
}

/// A failure's `Retry-After`, within reason.
pub(super) fn asked_wait(failure: &Failure) -> Duration {
    failure.retry_after().unwrap_or_default().min(Duration::from_secs(3600))
}
