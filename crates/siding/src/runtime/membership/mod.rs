//! The pipeline's place in its consumer group: which partitions it has, their records, and their commits.

mod out_of_range;
mod vacancies;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use siding_core::engine::{Assignment, CommitResult, Engine};
use siding_core::{Offset, TopicPartition};
use siding_kafka::member::{Committed, Event, Fetched};
use siding_kafka::{Admin, Connection, ErrorKind, Member};

use super::Error;
use super::journal::Complaints;
use super::positions::Position;
use super::worker::{Answer, Worker};
use crate::{Builder, Start};

/// Few enough that a turn stays short, and its records stay in the cache until they are sent.
const RECORDS_PER_TURN: usize = 512;
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long the group gets to take away a partition whose commit it has refused as another member's.
const LOSS_PATIENCE: Duration = Duration::from_secs(5);

type Found<T> = siding_kafka::Result<T>;
type Bounds = Vec<((Assignment, TopicPartition), Found<Range<Offset>>)>;

pub(super) struct Membership {
    member: Member,
    pub worker: Worker<Admin>,
    connection: Connection,
    group: Arc<str>,
    topics: Vec<String>,
    /// The partitions that the engine has, by topic index and partition number.
    owned: Vec<Vec<Option<Assignment>>>,
    /// Given by the group, and not in the engine: just offered, or let go of while still assigned.
    vacant: BTreeSet<TopicPartition>,
    /// The group waits to hear where these start.
    offered: Option<Vec<TopicPartition>>,
    /// The group waits until the engine has released these.
    revoked: Option<Vec<TopicPartition>>,
    /// Where a new group begins at the end. A partition added later is read whole.
    begin_at_end: Arc<HashSet<TopicPartition>>,
    positions: Answer<Found<Vec<Position>>>,
    look_after: Instant,
    out_of_range: HashMap<Assignment, TopicPartition>,
    bounds: Answer<Found<Bounds>>,
    committing: HashMap<TopicPartition, Assignment>,
    drain_for: Duration,
    complaints: Complaints,
    /// Partitions that the engine has taken on since the driver last looked.
    pub taken: Vec<(Assignment, TopicPartition)>,
    pub has_joined: bool,
    leaving: bool,
    pub is_closed: bool,
}

impl Membership {
    pub fn join(
        settings: &Builder,
        admin: Admin,
        present: impl Iterator<Item = TopicPartition>,
        waker: &Waker,
    ) -> Result<Self, Error> {
        let member = Member::join(&settings.connection, &settings.group, &settings.topics)?;
        member.set_waker(waker.clone());
        Ok(Self {
            member,
            worker: Worker::spawn("group", admin, waker)?,
            connection: settings.connection.clone(),
            group: settings.group.as_str().into(),
            topics: settings.topics.clone(),
            owned: vec![Vec::new(); settings.topics.len()],
            vacant: BTreeSet::new(),
            offered: None,
            revoked: None,
            begin_at_end: Arc::new(present.filter(|_| settings.start == Start::Latest).collect()),
            positions: Answer::default(),
            look_after: Instant::now(),
            out_of_range: HashMap::new(),
            bounds: Answer::default(),
            committing: HashMap::new(),
            drain_for: settings.shutdown_timeout,
            complaints: Complaints::default(),
            taken: Vec::new(),
            has_joined: false,
            leaving: false,
            is_closed: false,
        })
    }

    pub fn assignment(&self, partition: &TopicPartition) -> Option<Assignment> {
        let topic = self.topics.iter().position(|topic| **topic == *partition.topic)?;
        *self.owned[topic].get(partition.partition as usize)?
    }

    fn assignments(&self) -> impl Iterator<Item = Assignment> + '_ {
        self.owned.iter().flatten().flatten().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.assignments().next().is_none()
    }

    fn set(&mut self, partition: &TopicPartition, assignment: Option<Assignment>) {
        let Some(topic) = self.topics.iter().position(|topic| **topic == *partition.topic) else { return };
        let (slots, number) = (&mut self.owned[topic], partition.partition as usize);
        slots.resize(slots.len().max(number + 1), None);
        slots[number] = assignment;
    }

    pub fn take_events(&mut self, engine: &mut Engine, now: Instant) -> Result<(), Error> {
        while let Some(event) = self.member.next_event() {
            match event {
                Event::Assign(partitions) => {
                    self.vacant.extend(partitions.iter().cloned());
                    // An answer that is on its way may be from before another member's last commit.
                    (self.offered, self.positions, self.look_after) = (Some(partitions), Answer::default(), now);
                }
                Event::Revoke(partitions) => {
                    self.revoke(partitions, |assignment, deadline| engine.hand_over(assignment, deadline, now), now);
                }
                Event::Lost(partitions) => {
                    tracing::warn!("group `{}` has moved on without this process, which joins again", self.group);
                    self.revoke(partitions, |assignment, _| engine.lose(assignment), now);
                }
                Event::Committed(results) => self.committed(results, engine, now),
                Event::Trouble(error) if error.kind() == ErrorKind::Denied && !self.has_joined => Err(error)?,
                Event::Trouble(error) => self.complaints.log(&error, now),
                Event::Fatal(error) => Err(error)?,
                Event::Closed => self.is_closed = true,
            }
        }
        self.fill_vacancies(engine, now)?;
        self.mend_out_of_range(engine, now);
        self.answer_revoke()
    }

    fn revoke(&mut self, partitions: Vec<TopicPartition>, mut let_go: impl FnMut(Assignment, Instant), now: Instant) {
        for partition in &partitions {
            self.vacant.remove(partition);
            self.assignment(partition).inspect(|&assignment| let_go(assignment, now + self.drain_for));
        }
        self.revoked = Some(partitions);
    }

    fn answer_revoke(&mut self) -> Result<(), Error> {
        let released = |partitions: &Vec<_>| partitions.iter().all(|partition| self.assignment(partition).is_none());
        if self.revoked.as_ref().is_some_and(released)
            && let Some(partitions) = self.revoked.take()
        {
            self.member.unassign(&partitions)?;
            if !partitions.is_empty() && !self.leaving {
                tracing::info!("gave up {} partitions, and has {}", partitions.len(), self.assignments().count());
            }
        }
        Ok(())
    }

    /// Whether more records may be waiting.
    #[inline]
    pub fn fetch(&mut self, engine: &mut Engine, now: Instant) -> bool {
        let Self { member, owned, out_of_range, complaints, .. } = self;
        member.fetch(RECORDS_PER_TURN, |source, fetched| {
            let Some(&Some(assignment)) = owned[source.topic_index].get(source.partition.partition as usize) else {
                return;
            };
            match fetched {
                Fetched::Record(record) => engine.fetched(assignment, record, now),
                Fetched::End(end) => engine.reached_end(assignment, end),
                Fetched::Error(_, error) if error.kind() == ErrorKind::OutOfRange => {
                    out_of_range.insert(assignment, source.partition.clone());
                }
                Fetched::Error(_, error) => {
                    complaints.log(&error, now);
                    if error.kind() == ErrorKind::UndecodableBatch {
                        engine.unreadable(assignment, error.to_string(), now);
                    }
                }
            }
        })
    }

    /// A client can keep asking a frozen broker for over a minute, where a new one turns to another.
    fn complain(&mut self, error: &siding_kafka::Error, now: Instant) {
        self.complaints.log(error, now);
        if error.kind() == ErrorKind::Timeout {
            let connection = self.connection.clone();
            self.worker.ask(move |admin| Admin::new(&connection).map(|new| *admin = new));
        }
    }

    pub fn pause(&mut self, partition: &TopicPartition) {
        self.member.pause(partition);
    }

    pub fn fetch_from(&mut self, partition: &TopicPartition, offset: Offset) {
        self.member.seek(partition, offset);
        self.member.resume(partition);
    }

    #[inline]
    pub fn commit(&mut self, engine: &mut Engine, now: Instant) {
        let Some(commits) = engine.next_commit(now) else { return };
        self.committing = commits.iter().map(|commit| (commit.source.clone(), commit.assignment)).collect();
        self.member.commit(&commits.iter().map(|it| (it.source.clone(), it.offset, &*it.note)).collect::<Vec<_>>());
    }

    fn committed(&mut self, results: Vec<Committed>, engine: &mut Engine, now: Instant) {
        let mut outcomes = Vec::new();
        for Committed { partition, result, .. } in results {
            let Some(assignment) = self.committing.remove(&partition) else { continue };
            match result {
                Ok(()) => outcomes.push((assignment, CommitResult::Stored)),
                Err(error) if error.kind() == ErrorKind::MembershipLost => engine.lose(assignment),
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    outcomes.push((assignment, CommitResult::Later))
                }
                Err(error) => {
                    self.complaints.log(&error, now);
                    outcomes.push((assignment, CommitResult::Failed(error.to_string())));
                }
            }
        }
        engine.committed(outcomes, now);
    }

    /// The engine has forgotten the partition.
    pub fn released(&mut self, assignment: Assignment, partition: &TopicPartition, now: Instant) -> Result<(), Error> {
        self.out_of_range.remove(&assignment);
        if self.assignment(partition) == Some(assignment) {
            self.set(partition, None);
            if !self.leaving && !self.revoked.as_ref().is_some_and(|revoked| revoked.contains(partition)) {
                // If the group does not take it away after all, it must not lie idle.
                self.member.pause(partition);
                self.vacant.insert(partition.clone());
                self.look_after = now + LOSS_PATIENCE;
            }
        }
        self.answer_revoke()
    }

    /// A drain is pointless once the group has given up on this member.
    pub fn notice_loss(&self, engine: &mut Engine) {
        if self.revoked.is_some() && self.member.assignment_lost() {
            self.assignments().for_each(|assignment| engine.lose(assignment));
        }
    }

    /// Hands every partition over, and takes no more.
    pub fn leave(&mut self, engine: &mut Engine, now: Instant) {
        self.leaving = true;
        self.assignments().for_each(|assignment| engine.hand_over(assignment, now + self.drain_for, now));
    }

    /// Like [`leave`](Self::leave), without waiting for tries in flight.
    pub fn leave_at_once(&mut self, engine: &mut Engine, now: Instant) {
        self.drain_for = Duration::ZERO;
        self.leave(engine, now);
    }

    pub fn close(&mut self) {
        self.member.start_close();
    }
}
