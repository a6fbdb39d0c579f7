//! Delivers alerts. Each receiver has a thread of its own, so one that is down delays no other.

mod message;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Url, redirect};
use siding_core::failure::describe;
use siding_core::health::{Alert, AlertName, Alerts, Channel, Episode, Labels, Notify, Severity};

use super::Error;
use super::board::{Board, lock};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Alertmanager keeps alerts in memory alone, and ends those that it is not told of again.
const ALERTMANAGER_REFRESH: Duration = Duration::from_secs(60);

/// One receiver, and what it has yet to be told.
pub(super) struct Outbox {
    pub target: Notify,
    url: Url,
    headers: HeaderMap,
    pending: Mutex<Pending>,
    wake: Condvar,
    failing: AtomicBool,
    pub failures: AtomicU64,
}

#[derive(Default)]
struct Pending {
    /// The latest change to each alert, so that a long outage of the receiver cannot make this grow.
    changed: BTreeMap<Labels, Episode>,
    closing: bool,
}

struct Refusal {
    why: String,
    retry_after: Option<Duration>,
}

impl Outbox {
    pub fn new(target: &Notify) -> Result<Self, Error> {
        let invalid = |what| Error::Settings(format!("`alerts.notify`: the {what} for {} is not valid", target.url));
        let mut url = Url::parse(target.url.expose()).map_err(|_| invalid("URL"))?;
        if target.channel == Channel::Alertmanager && !url.path().ends_with("/api/v2/alerts") {
            url.set_path(&format!("{}/api/v2/alerts", url.path().trim_end_matches('/')));
        }
        let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
        let headers = target.headers.iter().map(header).collect::<Option<_>>().ok_or_else(|| invalid("header"))?;
        let (pending, wake, failing, failures) = Default::default();
        Ok(Self { target: target.clone(), url, headers, pending, wake, failing, failures })
    }

    pub fn add(&self, changed: &[Episode]) {
        let wanted = changed.iter().filter(|episode| self.target.takes(episode.alert.severity));
        lock(&self.pending).changed.extend(wanted.map(|episode| (episode.alert.identity(), episode.clone())));
        self.wake.notify_all();
    }

    /// Makes [`deliver`](Self::deliver) try once more for what is pending, and return.
    pub fn close(&self) {
        lock(&self.pending).closing = true;
        self.wake.notify_all();
    }

    pub fn deliver(&self, board: &Board) {
        let repeat = match self.target.channel {
            Channel::Alertmanager => ALERTMANAGER_REFRESH,
            Channel::Webhook | Channel::Slack => board.settings.repeat_after.0,
        };
        let (mut http, mut backoff, mut reminded) = (Http::default(), FIRST_BACKOFF, Instant::now());
        let mut others_fired = false;
        loop {
            let idle = |pending: &mut Pending| pending.changed.is_empty() && !pending.closing;
            let (mut changed, closing) = self.wait(repeat.saturating_sub(reminded.elapsed()), idle, |pending| {
                (std::mem::take(&mut pending.changed), pending.closing)
            });
            let remind = reminded.elapsed() >= repeat;
            let episodes = self.batch(&changed, board, remind && others_fired);
            let bodies = message::bodies(self.target.channel, &episodes, &board.settings, ALERTMANAGER_REFRESH * 4);
            let post =
                |body| http.send(|client| client.post(self.url.clone()).headers(self.headers.clone()).json(&body));
            let refusal = bodies.into_iter().try_for_each(post).err();
            if let Some(Refusal { why, retry_after }) = refusal {
                self.failures.fetch_add(1, Relaxed);
                if !self.failing.swap(true, Relaxed) || closing || backoff == MAX_BACKOFF {
                    let next = if closing { "giving up, to stop" } else { "trying again" };
                    tracing::error!("cannot deliver alerts to {:?}: {why}; {next}", self.target);
                }
                let mut pending = lock(&self.pending);
                changed.append(&mut pending.changed);
                pending.changed = changed;
                drop(pending);
                self.wait(retry_after.unwrap_or_default().clamp(backoff, MAX_BACKOFF * 10), |it| !it.closing, |_| ());
                backoff = (backoff * 2).min(MAX_BACKOFF);
            } else {
                if self.failing.swap(false, Relaxed) && !episodes.is_empty() {
                    tracing::info!("alerts reach {:?} again", self.target);
                }
                // The first alert after a calm starts the clock for reminders.
                if remind || !others_fired {
                    reminded = Instant::now();
                }
                others_fired = board.state().alerts.iter().any(|episode| self.is_repeated(&episode.alert));
                backoff = FIRST_BACKOFF;
            }
            if closing {
                return;
            }
        }
    }

    fn wait<T>(
        &self,
        limit: Duration,
        idle: impl FnMut(&mut Pending) -> bool,
        then: impl FnOnce(&mut Pending) -> T,
    ) -> T {
        let woken = self.wake.wait_timeout_while(lock(&self.pending), limit, idle);
        then(&mut woken.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn is_repeated(&self, alert: &Alert) -> bool {
        self.target.takes(alert.severity)
            && (alert.severity == Severity::Page || self.target.channel == Channel::Alertmanager)
    }

    /// What changed, with the alerts of the same name and group that still fire, as Alertmanager would group them.
    fn batch(&self, changed: &BTreeMap<Labels, Episode>, board: &Board, remind: bool) -> Vec<Episode> {
        fn family(alert: &Alert) -> (AlertName, Severity, Option<&str>) {
            (alert.name, alert.severity, alert.get("group"))
        }
        let families: BTreeSet<_> = changed.values().map(|episode| family(&episode.alert)).collect();
        let firing = board.state().alerts.clone();
        let due = |it: &&Episode| families.contains(&family(&it.alert)) || (remind && self.is_repeated(&it.alert));
        let mut batch = changed.clone();
        batch.extend(firing.iter().filter(due).map(|episode| (episode.alert.identity(), episode.clone())));
        batch.into_values().collect()
    }
}

pub(super) fn heartbeat_url(settings: &Alerts) -> Result<Option<Url>, Error> {
    let url = settings.heartbeat.as_ref().map(|url| Url::parse(url.expose())).transpose();
    url.map_err(|_| Error::Settings("`alerts.heartbeat` is not a valid URL".to_owned()))
}

/// Calls a dead man's switch, whose owner raises the alarm when the calls stop.
pub(super) fn heartbeat(board: &Board, url: &Url) {
    let (mut http, mut failing) = (Http::default(), false);
    while !board.is_evaluating() && board.sleep(Duration::from_millis(200)) {}
    board.every(board.settings.heartbeat_every.0, || {
        if board.is_evaluating() && !board.outboxes.iter().any(|outbox| outbox.failing.load(Relaxed)) {
            let refusal = http.send(|client| client.post(url.clone()).body("")).err();
            if let Some(Refusal { why, .. }) = refusal.as_ref().filter(|_| !failing) {
                tracing::warn!("cannot send the heartbeat to {}: {why}", url.host_str().unwrap_or_default());
            }
            failing = refusal.is_some();
        }
    });
}

/// The client costs a thread and the system's certificates, so it is made only when there is something to send.
#[derive(Default)]
struct Http(Option<Client>);

impl Http {
    fn send(&mut self, request: impl FnOnce(&Client) -> RequestBuilder) -> Result<(), Refusal> {
        let failed = |error: reqwest::Error| Refusal { why: describe(&error.without_url()), retry_after: None };
        let client = match &mut self.0 {
            Some(client) => client,
            // A redirect turns the POST into a GET, which would succeed and deliver nothing.
            none => none
                .insert(Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none()).build().map_err(failed)?),
        };
        let response = request(client).send().map_err(failed)?;
        if response.status().is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Refusal {
            why: format!("it answered {}", response.status()),
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}
