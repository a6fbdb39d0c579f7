//! Questions about topics, offsets and groups, and changes to them.
//!
//! Every call blocks, for a bounded time. One that takes many things answers with a result for each, in the order
//! asked, and fails as a whole only when the cluster cannot be reached.

mod coordinators;
mod groups;
mod offsets;
mod topics;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub use groups::{Commit, Group, GroupListing, GroupMember, GroupProtocol, GroupState};
pub use offsets::{At, Found};
pub use topics::{NewTopic, Operation, Setting, TopicConfig, TopicInfo};

use crate::connection::Role;
use crate::ffi::{Client, Event, Queue, Request};
use crate::{Connection, ErrorKind, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// How often a waiting call looks at the connection.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const REQUESTS_IN_FLIGHT: usize = 64;
/// How long a leader or coordinator gets to settle, as after a topic is created.
const SETTLE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Admin {
    errors: Queue,
    client: Client,
    timeout: Duration,
    /// The broker that listed each group when they were last listed.
    coordinators: Mutex<HashMap<String, i32>>,
    connection: Connection,
    for_groups: Mutex<Option<Arc<Admin>>>,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub id: Option<String>,
    /// Each as `host:port`.
    pub brokers: Vec<String>,
}

impl Admin {
    /// Checks the properties. Nothing waits for the network until the first call.
    pub fn new(connection: &Connection) -> Result<Self> {
        Ok(Self::on(connection.open(Role::Admin, &[], &[])?, connection))
    }

    pub(crate) fn on(client: Client, connection: &Connection) -> Self {
        Self {
            errors: client.main_queue(),
            client,
            timeout: DEFAULT_TIMEOUT,
            coordinators: Mutex::default(),
            connection: connection.clone(),
            for_groups: Mutex::default(),
        }
    }

    /// Bounds each request. The default is 15 s, and a cluster that refuses connections fails sooner.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Connects and logs in, or says why it cannot.
    pub fn check(&self) -> Result<Cluster> {
        let metadata = self.client.metadata(None, self.timeout).map_err(|error| error.during("connect to Kafka"))?;
        Ok(Cluster { id: self.client.cluster_id(), brokers: metadata.brokers })
    }

    /// Whether this is the embedded broker. Known once a call has been answered.
    fn is_embedded(&self) -> bool {
        self.client.cluster_id().is_some_and(|id| id.starts_with("mockCluster"))
    }

    fn call<T>(&self, request: Request<'_>, read: impl Fn(&Event<'_>) -> Result<T>) -> Result<T> {
        self.call_all(&[request], read)?.swap_remove(0)
    }

    /// Runs the requests side by side, and reads each one's reply.
    fn call_all<T>(&self, requests: &[Request<'_>], read: impl Fn(&Event<'_>) -> Result<T>) -> Result<Vec<Result<T>>> {
        let replies = self.client.new_queue();
        let mut results: Vec<Option<Result<T>>> = requests.iter().map(|_| None).collect();
        let mut unsent = requests.iter().enumerate();
        let mut in_flight = 0;
        let mut last_answer = Instant::now();
        loop {
            for (index, request) in unsent.by_ref().take(REQUESTS_IN_FLIGHT - in_flight) {
                match self.client.submit(request, index, self.timeout, &replies) {
                    Ok(()) => in_flight += 1,
                    Err(error) => results[index] = Some(Err(error)),
                }
            }
            self.errors.discard_events();
            if in_flight == 0 && unsent.len() == 0 {
                return Ok(results.into_iter().flatten().collect());
            }
            match replies.poll(LOOK_EVERY) {
                Some(reply) => {
                    in_flight -= 1;
                    results[reply.tag()] = Some(match read(&reply) {
                        Err(error) if error.kind() == ErrorKind::Timeout => Err(self.client.timed_out(self.timeout)),
                        Err(error) if error.kind() == ErrorKind::Unreachable => {
                            Err(self.client.observer().trouble().unwrap_or(error))
                        }
                        answer => {
                            last_answer = Instant::now();
                            self.client.observer().set_trouble(None);
                            answer
                        }
                    });
                }
                None => self.client.check_reachable(last_answer)?,
            }
            // Each request times out by itself, but a thousand of them must not take turns at it.
            if last_answer.elapsed() > self.timeout + 4 * LOOK_EVERY {
                let unanswered = || Err(self.client.timed_out(self.timeout));
                return Ok(results.into_iter().map(|result| result.unwrap_or_else(unanswered)).collect());
            }
        }
    }
}

/// Asks about `items`, then again about those that Kafka was not ready for.
fn until_settled<I, T>(items: &[I], mut ask: impl FnMut(&[&I]) -> Result<Vec<Result<T>>>) -> Result<Vec<Result<T>>> {
    let started = Instant::now();
    let mut results = ask(&items.iter().collect::<Vec<_>>())?;
    let mut pause = Duration::from_millis(10);
    loop {
        let unsettled = |result: &Result<T>| result.as_ref().is_err_and(|error| error.is_transient());
        let again: Vec<usize> = (0..items.len()).filter(|&index| unsettled(&results[index])).collect();
        if again.is_empty() || started.elapsed() >= SETTLE_PATIENCE {
            return Ok(results);
        }
        thread::sleep(pause);
        pause = (pause * 2).min(LOOK_EVERY);
        let answers = ask(&again.iter().map(|&index| &items[index]).collect::<Vec<_>>())?;
        for (index, answer) in again.into_iter().zip(answers) {
            results[index] = answer;
        }
    }
}

fn once_settled<T>(mut ask: impl FnMut() -> Result<T>) -> Result<T> {
    until_settled(&[()], |_| Ok(vec![ask()]))?.swap_remove(0)
}
