//! The web console of `siding watch`. It is rendered on the server, and loads nothing from elsewhere.
//!
//! - [`access`] decides who may ask, and [`server`] hands each request to one of the [`pages`].
//! - Pages show what the watcher has seen, and read single letters from Kafka.
//! - Whatever has to read a whole topic is one of the [`jobs`]: a [`search`], or the plan of one of the [`actions`].

mod access;
mod actions;
mod address;
mod chart;
mod jobs;
mod layout;
mod pages;
mod parts;
mod search;
mod selection;
mod server;
mod value;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::http::StatusCode;
use siding::monitor::{State, View, WatchedTopic};
use siding_kafka::{Connection, Isolation, Reader};

pub use self::access::{Access, AccessArgs};
use self::actions::{Planned, Runs};
use self::address::Params;
use self::jobs::Jobs;
use self::layout::Problem;
use self::search::Found;
use crate::letters::Payloads;

/// How many pages can read from Kafka at once.
const READERS: usize = 3;
const SEARCHES_KEPT: usize = 16;
const PLANS_KEPT: usize = 8;
/// A plan holds every letter's place. Of those with more letters than this, only the latest is kept.
const BULKY_PLAN: u64 = 100_000;

pub struct Console {
    view: View,
    connection: Connection,
    /// The connection's options, for the commands that pages show.
    options: String,
    payloads: Payloads,
    access: Access,
    readers: [Mutex<Option<Reader>>; READERS],
    searches: Jobs<Found>,
    plans: Jobs<Planned>,
    runs: Runs,
}

impl Console {
    pub fn new(view: View, connection: Connection, options: String, payloads: Payloads, access: Access) -> Arc<Self> {
        let searches = Jobs::new(SEARCHES_KEPT, |_| false);
        let plans = Jobs::new(PLANS_KEPT, |plan: &Planned| plan.selected > BULKY_PLAN);
        let (readers, runs) = Default::default();
        Arc::new(Self { view, connection, options, payloads, access, readers, searches, plans, runs })
    }

    /// Answers every path that no other route has. Trusting a proxy needs `ConnectInfo<SocketAddr>`.
    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new().fallback(server::answer).with_state(self.clone())
    }

    /// Cancels the replays that run, and waits for them, so that no transaction is left open.
    pub fn stop(&self) {
        self.runs.stop();
    }

    fn read<T>(&self, work: impl FnOnce(&mut Reader) -> siding::letters::Result<T>) -> siding::letters::Result<T> {
        let free = self.readers.iter().find_map(|reader| reader.try_lock().ok());
        let mut slot = free.unwrap_or_else(|| lock(&self.readers[fastrand::usize(..READERS)]));
        let reader = slot.take().map_or_else(|| self.new_reader(), Ok)?;
        work(slot.insert(reader))
    }

    fn new_reader(&self) -> siding_kafka::Result<Reader> {
        Reader::frugal(&self.connection, Isolation::Committed)
    }
}

/// One request, with the cluster as the watcher last saw it.
struct Visit {
    console: Arc<Console>,
    state: State,
    /// Who has signed in. On loopback nobody needs to.
    user: Option<String>,
    /// Relative to the console's root, as all links are, so that a proxy can serve it under any prefix.
    path: String,
    params: Params,
    now_ms: i64,
}

impl Visit {
    /// Only watched topics can be read through the console.
    fn topic(&self, name: &str) -> Result<&WatchedTopic, Problem> {
        self.state.letters.get(name).ok_or_else(|| match self.state.letters_at_ms {
            None => Problem::not_yet(),
            Some(_) => Problem::not_found(format!(
                "{name} is not a dead-letter topic that is watched. It may have been deleted. To watch it, name it \
                 under dead_letters in the watch file."
            )),
        })
    }

    /// Fails at once where a read would wait for its timeout.
    fn readable(&self, name: &str) -> Result<&WatchedTopic, Problem> {
        let topic = self.topic(name)?;
        let refusal = |why| Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{name} cannot be read: {why}"));
        topic.problem.as_ref().map_or(Ok(topic), |why| Err(refusal(why)))
    }

    /// This page's address with other parameters.
    fn with(&self, params: &Params) -> String {
        format!("./{}{params}", self.path)
    }

    /// A `siding` command that reaches the same cluster.
    fn command(&self, words: impl std::fmt::Display) -> String {
        format!("siding {words}{}", self.console.options)
    }
}

/// A page that panicked must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name that cannot be guessed.
fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_le_bytes(bytes))
}
