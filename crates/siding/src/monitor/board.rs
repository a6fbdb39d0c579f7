//! Where the monitor's threads post what they see, and from where alerts go out.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use siding_core::health::groups::GroupReport;
use siding_core::health::{Alert, Alerts, Episode, Finding, Firing, Severity, Unseen};

use super::notify::Outbox;
use super::tail::WatchedTopic;
use crate::letters::now_ms;

/// What the monitor last saw. It is cheap to clone.
#[derive(Clone, Default)]
pub struct State {
    /// The alerts that fire.
    pub alerts: Arc<Vec<Episode>>,
    /// In order of name.
    pub groups: Arc<Vec<GroupReport>>,
    /// When groups were last sampled. `None` until they have been.
    pub groups_at_ms: Option<i64>,
    /// Dead-letter topics by name, including those whose first scan is still under way.
    pub letters: Arc<BTreeMap<String, WatchedTopic>>,
    /// When the dead-letter topics were last looked at. `None` until they have been.
    pub letters_at_ms: Option<i64>,
    /// What `audit` would say of the topics and groups that are watched.
    pub findings: Arc<Vec<Finding>>,
    /// What could not be seen in the latest round, whether or not that has lasted long enough to page.
    pub unseen: Arc<Vec<Unseen>>,
    /// When the rules that have waited longest were last evaluated.
    pub evaluated_ms: Option<i64>,
}

/// Each has a thread of its own, so that a long scan of letters cannot delay a page for a stuck partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Pipeline,
    Groups,
    Topics,
}

struct Post {
    alerts: Vec<Alert>,
    unseen: Vec<Unseen>,
    at_ms: i64,
}

#[derive(Default)]
struct Posted {
    parts: BTreeMap<Part, Post>,
    firing: Firing,
}

#[derive(Default)]
struct Requests {
    stop: bool,
    refresh: bool,
}

pub(super) struct Board {
    pub settings: Alerts,
    pub outboxes: Vec<Outbox>,
    /// False when only the pipeline of this process is watched.
    pub watches_cluster: bool,
    posted: Mutex<Posted>,
    state: Mutex<State>,
    requests: Mutex<Requests>,
    requested: Condvar,
}

/// A thread that panicked must not take the others' alerts with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Board {
    pub fn new(settings: Alerts, outboxes: Vec<Outbox>, watches_cluster: bool) -> Self {
        let (posted, state, requests, requested) = Default::default();
        Self { settings, outboxes, watches_cluster, posted, state, requests, requested }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Replaces all that this part has said before.
    pub fn post(&self, part: Part, alerts: Vec<Alert>, unseen: Vec<Unseen>) {
        let now_ms = now_ms();
        let mut posted = lock(&self.posted);
        let Posted { parts, firing } = &mut *posted;
        parts.insert(part, Post { alerts, unseen, at_ms: now_ms });
        let unseen = || parts.values().flat_map(|post| &post.unseen);
        let alerts = parts.values().flat_map(|post| &post.alerts).cloned();
        let changed = firing.update(alerts, unseen(), now_ms, &self.settings);
        {
            let mut state = self.state();
            state.alerts = Arc::new(firing.episodes().cloned().collect());
            state.unseen = Arc::new(unseen().cloned().collect());
            state.evaluated_ms = parts.values().map(|post| post.at_ms).min();
        }
        if !changed.is_empty() {
            self.outboxes.iter().for_each(|outbox| outbox.add(&changed));
            changed.iter().for_each(log);
        }
    }

    /// Whether the rules have been evaluated lately. Requests that time out can make a round take a minute.
    pub fn is_evaluating(&self) -> bool {
        let patience = self.settings.interval.0 * 3 + Duration::from_secs(120);
        self.state().evaluated_ms.is_some_and(|at_ms| now_ms() - at_ms < patience.as_millis() as i64)
    }

    pub fn stop(&self) {
        lock(&self.requests).stop = true;
        self.requested.notify_all();
    }

    pub fn refresh(&self) {
        lock(&self.requests).refresh = true;
        self.requested.notify_all();
    }

    /// False once the monitor is stopping.
    pub fn sleep(&self, duration: Duration) -> bool {
        self.wait(duration, false)
    }

    fn wait(&self, duration: Duration, until_refresh: bool) -> bool {
        let goes_on = |it: &mut Requests| !(it.stop || (until_refresh && std::mem::take(&mut it.refresh)));
        let woken = self.requested.wait_timeout_while(lock(&self.requests), duration, goes_on);
        !woken.unwrap_or_else(PoisonError::into_inner).0.stop
    }

    /// Calls `round` now and then once a period, however long each call takes, until the monitor stops.
    pub fn every(&self, period: Duration, round: impl FnMut()) {
        self.repeat(period, false, round);
    }

    /// Like [`every`](Self::every), and also after each [`refresh`](Self::refresh).
    pub fn every_or_on_request(&self, period: Duration, round: impl FnMut()) {
        self.repeat(period, true, round);
    }

    fn repeat(&self, period: Duration, on_request: bool, mut round: impl FnMut()) {
        loop {
            let began = Instant::now();
            round();
            if !self.wait(period.saturating_sub(began.elapsed()), on_request) {
                return;
            }
        }
    }
}

fn log(Episode { alert, ended_ms, .. }: &Episode) {
    let Alert { name, summary, evidence, command, .. } = alert;
    // Group names and headers come from outside.
    let clean = |text: String| text.replace(char::is_control, "\u{fffd}");
    let firing = || clean(format!("{summary}. {evidence} Run: {command}"));
    match (ended_ms, alert.severity) {
        (Some(_), _) => tracing::info!(alert = %name, "resolved: {}", clean(summary.clone())),
        (None, Severity::Page) => tracing::error!(alert = %name, "{}", firing()),
        (None, Severity::Ticket) => tracing::warn!(alert = %name, "{}", firing()),
    }
}
