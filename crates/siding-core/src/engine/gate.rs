//! Waiting out something that is down, without flooding it.

use std::time::{Duration, Instant};

use super::Trouble;

pub(super) fn backoff(initial: Duration, max: Duration, doublings: u32) -> Duration {
    initial.saturating_mul(1 << doublings.min(30)).min(max.max(initial))
}

/// Open, it lets everything through. Closed, it lets one probe through after each wait, until one succeeds.
pub(super) struct Gate {
    initial: Duration,
    max: Duration,
    probes: u32,
    next_probe: Option<Instant>,
}

impl Gate {
    pub fn new(initial: Duration, max: Duration) -> Self {
        Self { initial, max, probes: 0, next_probe: None }
    }

    #[inline]
    pub fn lets_through(&self, in_flight: usize, now: Instant) -> bool {
        self.next_probe.is_none_or(|due| in_flight == 0 && now >= due)
    }

    #[inline]
    pub fn open(&mut self) {
        (self.probes, self.next_probe) = (0, None);
    }

    /// Only a failed probe lengthens the wait, not the rest of what was in flight when the gate closed.
    pub fn close(&mut self, at_least: Duration, now: Instant) {
        let due = self.next_probe.filter(|&due| due > now).unwrap_or_else(|| {
            self.probes += 1;
            now + backoff(self.initial, self.max, self.probes - 1)
        });
        self.next_probe = Some(due.max(now + at_least));
    }

    #[inline]
    pub fn next_probe(&self) -> Option<Instant> {
        self.next_probe
    }
}

/// The latest problem of an unbroken run of them.
#[derive(Default)]
pub struct Spell(Option<(Instant, String)>);

impl Spell {
    /// True if this begins a spell.
    pub fn fail(&mut self, problem: &str, now: Instant) -> bool {
        let began = self.0.take().map(|(began, _)| began);
        self.0 = Some((began.unwrap_or(now), problem.to_owned()));
        began.is_none()
    }

    /// True if this ends one.
    #[inline]
    pub fn end(&mut self) -> bool {
        self.0.take().is_some()
    }

    pub fn trouble(&self, now: Instant) -> Option<Trouble> {
        self.0.as_ref().map(|(began, problem)| Trouble { lasted: now.duration_since(*began), problem: problem.clone() })
    }
}
