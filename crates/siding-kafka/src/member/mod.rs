//! A member of a consumer group, for a loop that must never block.
//!
//! Group events and records come on separate queues, so a caller with no room simply stops calling
//! [`Member::fetch`]. It stays in the group for as long as it calls [`Member::next_event`] every few minutes.

mod partitions;

use std::collections::VecDeque;
use std::task::Waker;
use std::time::Duration;

use siding_core::{Offset, Record, TopicPartition};

use crate::connection::Role;
use crate::error::check_group_name;
use crate::ffi::{self, Client, Code, EventKind, List, Queue};
use crate::{Connection, Error, ErrorKind, Result};
use partitions::Partitions;

#[derive(Debug)]
pub enum Event {
    /// Answer with [`Member::assign`], even if there are no partitions. The group waits until then.
    Assign(Vec<TopicPartition>),
    /// Answer with [`Member::unassign`], after a last commit. No partition is fetched until then.
    Revoke(Vec<TopicPartition>),
    /// Others may own these already. Answer with [`Member::unassign`], and commit nothing.
    Lost(Vec<TopicPartition>),
    /// One for each call of [`Member::commit`].
    Committed(Vec<Committed>),
    /// Something is wrong, and the client keeps trying.
    Trouble(Error),
    /// The client is dead.
    Fatal(Error),
    /// The last event after [`Member::start_close`].
    Closed,
}

#[derive(Debug)]
pub struct Committed {
    pub partition: TopicPartition,
    pub offset: Offset,
    /// Try again if the error [`is_transient`](Error::is_transient). Others to expect are `MembershipLost`,
    /// `MetadataTooLarge`, `Denied` and `UnknownTopic`. When a broker refuses one partition of a commit, librdkafka
    /// gives its error to the others too, although they are stored.
    pub result: Result<()>,
}

/// Which partition something came from.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub partition: &'a TopicPartition,
    /// The topic's place in the subscription.
    pub topic_index: usize,
}

#[derive(Debug)]
pub enum Fetched {
    /// Offsets only ever rise, unless [`Member::seek`] goes back.
    Record(Record),
    /// Everything below this offset has been handed over, and there is no more for now.
    End(Offset),
    /// After `OutOfRange` or `UndecodableBatch` the partition yields nothing until [`Member::seek`]. After any other,
    /// such as `Denied` or `UnknownTopic`, the client keeps trying.
    Error(Offset, Error),
}

/// Dropping it without [`Member::start_close`] leaves the group to find out by timeout, as after a crash.
pub struct Member {
    partitions: Partitions,
    control: Queue,
    client: Client,
    group: String,
    events: VecDeque<Event>,
    /// For each commit in flight, the partitions that were left out of it.
    refused: VecDeque<Vec<Committed>>,
    /// A rebalance awaits its answer.
    rebalancing: bool,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Closing,
    Closed,
}

impl Member {
    /// Checks the properties, and joins in the background.
    pub fn join(connection: &Connection, group: &str, topics: &[impl AsRef<str>]) -> Result<Self> {
        check_group_name(group)?;
        let client = connection.open(Role::Member, &[], &[("group.id", group.to_owned())])?;
        let control = client.group_queue().ok_or_else(|| Error::config("a consumer needs a group"))?.waking();
        let partitions = Partitions::new(&client, topics)?;
        let mut subscription: Vec<_> = topics.iter().map(|topic| TopicPartition::new(topic.as_ref(), -1)).collect();
        subscription.sort_unstable();
        subscription.dedup();
        client
            .subscribe(&List::of(&subscription))
            .map_err(|error| error.during(format_args!("join group `{group}`")))?;
        let (events, refused, group) = (VecDeque::new(), VecDeque::new(), group.to_owned());
        Ok(Self { partitions, control, client, group, events, refused, rebalancing: false, phase: Phase::Running })
    }

    /// It is woken, from another thread, when either queue stops being empty. So before sleeping, take events until
    /// there are none, and remember whether `fetch` said that there may be more.
    pub fn set_waker(&self, waker: Waker) {
        self.client.observer().set_waker(waker);
    }

    pub fn next_event(&mut self) -> Option<Event> {
        if self.events.is_empty() {
            self.catch_up();
        }
        self.events.pop_front()
    }

    /// Hands over up to `max` records and partition events, and says whether more may be waiting.
    #[inline]
    pub fn fetch(&mut self, max: usize, each: impl FnMut(Source<'_>, Fetched)) -> bool {
        let more = self.partitions.fetch(max, each);
        if self.partitions.is_unsettled() {
            self.catch_up();
        }
        more
    }

    /// Answers [`Event::Assign`] with the offset at which each of its partitions starts. None of them is paused.
    pub fn assign(&mut self, offsets: &[(TopicPartition, Offset)]) -> Result<()> {
        self.rebalancing = false;
        self.partitions.assign(offsets).map_err(|error| self.explain(error, "take partitions in"))
    }

    /// Answers [`Event::Revoke`] or [`Event::Lost`]. Nothing more of these partitions is handed over.
    pub fn unassign(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        self.rebalancing = false;
        self.partitions.unassign(partitions).map_err(|error| self.explain(error, "give up partitions in"))
    }

    /// Stops a partition at once. What was fetched ahead is thrown away, so pause seldom.
    pub fn pause(&mut self, partition: &TopicPartition) {
        self.partitions.pause(partition);
    }

    /// Goes on after the last record that was handed over, or where `seek` said.
    pub fn resume(&mut self, partition: &TopicPartition) {
        self.partitions.resume(partition);
        self.catch_up();
    }

    /// The next record handed over will be the first at or after `offset`. A paused partition stays paused.
    pub fn seek(&mut self, partition: &TopicPartition, offset: Offset) {
        self.partitions.seek(partition, offset);
        self.catch_up();
    }

    /// Starts to commit, for each partition, the next offset to read and a note. Keep one commit in flight.
    ///
    /// Brokers do not check who owns a partition, so one that is not this member's fails here with `MembershipLost`.
    pub fn commit(&mut self, commits: &[(TopicPartition, Offset, &str)]) {
        let lost = self.assignment_lost();
        let (ours, others): (Vec<_>, Vec<_>) =
            commits.iter().partition(|(partition, ..)| !lost && self.partitions.owns(partition));
        let failed = |(partition, offset, _): &(TopicPartition, Offset, &str), error: Error| Committed {
            partition: partition.clone(),
            offset: *offset,
            result: Err(self.explain(error, "commit for")),
        };
        let not_ours = || Error::new(ErrorKind::MembershipLost, "the partition is no longer this member's");
        let mut refused: Vec<_> = others.into_iter().map(|commit| failed(commit, not_ours())).collect();
        if !ours.is_empty() {
            let list = List::noted(ours.iter().map(|(partition, offset, note)| (partition, *offset, note.as_bytes())));
            match self.client.commit(&list, &self.control) {
                Ok(()) => return self.refused.push_back(refused),
                Err(error) => refused.extend(ours.into_iter().map(|commit| failed(commit, error.clone()))),
            }
        }
        self.raise(Event::Committed(refused));
    }

    /// Whether the group has moved on without this member. [`Event::Lost`] is then on its way.
    pub fn assignment_lost(&self) -> bool {
        self.client.assignment_lost()
    }

    /// Leaves the group. Events go on, with a `Revoke` to answer among them, until `Closed`. With the brokers down that
    /// can take long, so have a deadline and then drop the member.
    pub fn start_close(&mut self) {
        if self.phase == Phase::Running {
            self.phase = Phase::Closing;
            // A dead client has nothing to close.
            if self.client.start_close(&self.control).is_err() {
                self.phase = Phase::Closed;
                self.raise(Event::Closed);
            }
        }
    }

    /// Takes in librdkafka's events, then makes the seeks that are due.
    fn catch_up(&mut self) {
        while let Some(raw) = self.control.poll(Duration::ZERO) {
            let event = match raw.kind() {
                EventKind::Rebalance => {
                    self.rebalancing = true;
                    let partitions: Vec<_> = raw.partitions().into_iter().map(|entry| entry.partition).collect();
                    if raw.code() == Code::ASSIGN {
                        self.client.observer().set_trouble(None);
                        self.partitions.offer(&partitions);
                        Event::Assign(partitions)
                    } else if self.assignment_lost() {
                        Event::Lost(partitions)
                    } else {
                        Event::Revoke(partitions)
                    }
                }
                EventKind::Commit => {
                    let mut results = self.refused.pop_front().unwrap_or_default();
                    results.extend(self.commit_results(&raw));
                    Event::Committed(results)
                }
                EventKind::Error => match self.error_event(&raw) {
                    Some(event) => event,
                    None => continue,
                },
                EventKind::Record => Event::Fatal(Error::new(ErrorKind::Fatal, "a record came on the wrong queue")),
                EventKind::Deliveries | EventKind::Other => continue,
            };
            self.events.push_back(event);
            self.client.observer().wake();
        }
        if self.phase == Phase::Closing && self.client.is_closed() {
            self.phase = Phase::Closed;
            self.raise(Event::Closed);
        }
        // Restarting a partition takes the calls that answer a rebalance, and would be mistaken for the answer.
        if let Err(error) = self.partitions.settle(!self.rebalancing && self.phase == Phase::Running) {
            self.raise(Event::Fatal(self.explain(error, "restart a partition in")));
        }
    }

    fn commit_results(&self, raw: &ffi::Event<'_>) -> Vec<Committed> {
        let entries = raw.partitions();
        // The event's code is that of a request which failed as a whole, or else merely repeats a partition's.
        let whole = if entries.iter().all(|entry| entry.code == Code::NONE) { raw.code() } else { Code::NONE };
        let result = |entry: ffi::Entry| {
            let code = if whole == Code::NONE { entry.code } else { whole };
            let result = code.check("").map_err(|error| self.explain(error, "commit for"));
            Committed { partition: entry.partition, offset: entry.offset, result }
        };
        entries.into_iter().map(result).collect()
    }

    fn error_event(&self, raw: &ffi::Event<'_>) -> Option<Event> {
        if let Some(fatal) = self.client.fatal_error() {
            return Some(Event::Fatal(self.explain(fatal, "stay in")));
        }
        let (error, text) = (raw.result().err()?, raw.text());
        Some(Event::Trouble(match error.kind() {
            ErrorKind::Unreachable | ErrorKind::Authentication => {
                let observer = self.client.observer();
                observer.trouble().or_else(|| observer.diagnose(&text))?.during("connect to Kafka")
            }
            ErrorKind::UnknownTopic | ErrorKind::Denied if raw.code() != Code::GROUP_DENIED => {
                match self.partitions.topic_named_in(&text) {
                    Some(topic) => error
                        .during(format_args!("read topic `{topic}`"))
                        .needing(format_args!("Read on topic `{topic}`")),
                    None => self.explain(error, "consume in"),
                }
            }
            _ => self.explain(error, "consume in"),
        }))
    }

    fn raise(&mut self, event: Event) {
        self.events.push_back(event);
        self.client.observer().wake();
    }

    fn explain(&self, error: Error, action: &str) -> Error {
        let group = &self.group;
        error
            .during(format_args!("{action} group `{group}`"))
            .needing(format_args!("Read on group `{group}` and its topics"))
    }
}
