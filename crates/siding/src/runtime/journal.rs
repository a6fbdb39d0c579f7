//! What a running pipeline logs of itself. A flood of bad records or errors is never a flood of lines.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use siding_core::Reason;
use siding_core::engine::{PipelineStatus, Tally, Trouble};

const REPEAT_AFTER: Duration = Duration::from_secs(30);
const COUNT_EVERY: Duration = Duration::from_secs(10);
/// A sink that has failed for less than this is only retried.
const BLIP: Duration = Duration::from_secs(1);
const MOST_REMEMBERED: usize = 64;

/// Logs each distinct problem at most once in a while.
#[derive(Default)]
pub(super) struct Complaints(HashMap<String, Instant>);

impl Complaints {
    #[cold]
    pub fn log(&mut self, problem: &impl Display, now: Instant) {
        self.0.retain(|_, &mut logged| now < logged + REPEAT_AFTER);
        let problem = problem.to_string();
        if self.0.len() < MOST_REMEMBERED && !self.0.contains_key(&problem) {
            tracing::warn!("{problem}");
            self.0.insert(problem, now);
        }
    }
}

#[derive(Default)]
pub(super) struct Journal {
    sink_logged: Option<Instant>,
    letters_logged: Option<Instant>,
    counted: HashMap<Arc<str>, [u64; Reason::ALL.len()]>,
    counted_at: Option<Instant>,
}

impl Journal {
    pub fn note_status(&mut self, status: &PipelineStatus, now: Instant) {
        let sink = status.sink.as_ref().filter(|trouble| trouble.lasted >= BLIP || self.sink_logged.is_some());
        match news(&mut self.sink_logged, sink, now) {
            Some(Some(problem)) => tracing::warn!("the sink is failing, and is tried again: {problem}"),
            Some(None) => tracing::info!("the sink no longer fails"),
            None => {}
        }
        let owed: u64 = status.partitions.iter().map(|partition| partition.owed).sum();
        match news(&mut self.letters_logged, status.dead_letters.as_ref(), now) {
            Some(Some(problem)) => tracing::error!(owed, "dead letters cannot be written: {problem}"),
            Some(None) => tracing::info!("dead letters can be written again"),
            None => {}
        }
    }

    /// Details can quote a payload, so only counts are logged.
    pub fn note_letters(&mut self, tallies: &[(Arc<str>, Tally)], letter_topic: &str, last: bool, now: Instant) {
        if !last && self.counted_at.is_some_and(|at| now < at + COUNT_EVERY) {
            return;
        }
        for (topic, tally) in tallies {
            let before = self.counted.insert(topic.clone(), tally.dead_lettered).unwrap_or_default();
            for (reason, (all, before)) in Reason::ALL.iter().zip(tally.dead_lettered.iter().zip(before)) {
                if *all > before {
                    self.counted_at = Some(now);
                    let (count, reason) = (all - before, reason.name());
                    tracing::warn!(%topic, reason, count, "dead-lettered; see `siding summarize {letter_topic}`");
                }
            }
        }
    }
}

/// The problem if it is time to log it, or no problem if one that was logged has passed.
fn news<'a>(logged: &mut Option<Instant>, trouble: Option<&'a Trouble>, now: Instant) -> Option<Option<&'a str>> {
    match trouble {
        None => logged.take().map(|_| None),
        Some(_) if logged.is_some_and(|at| now < at + REPEAT_AFTER) => None,
        Some(trouble) => {
            *logged = Some(now);
            Some(Some(&trouble.problem))
        }
    }
}
