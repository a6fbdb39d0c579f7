//! A bare loop around a `Member`, which remembers all that it is told.

use std::collections::{BTreeMap, BTreeSet};

use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::member::{Committed, Event, Fetched};
use siding_kafka::{Admin, Connection, Error, Member};

use crate::support::eventually;

pub struct Consumer {
    pub member: Member,
    /// The most that one turn fetches.
    pub pace: usize,
    pub owned: BTreeSet<i32>,
    pub records: Vec<(i32, Record)>,
    pub ends: BTreeMap<i32, Offset>,
    pub commits: Vec<Committed>,
    pub errors: Vec<Error>,
    pub revoked: usize,
    pub lost: usize,
    pub closed: bool,
    next: BTreeMap<i32, Offset>,
    /// These are given up once their commit is acknowledged.
    leaving: Option<Vec<TopicPartition>>,
    admin: Admin,
    group: String,
}

impl Consumer {
    pub fn join(connection: &Connection, group: &str, topic: &str) -> Self {
        Self {
            member: Member::join(connection, group, &[topic]).unwrap(),
            pace: 1000,
            owned: BTreeSet::new(),
            records: Vec::new(),
            ends: BTreeMap::new(),
            commits: Vec::new(),
            errors: Vec::new(),
            revoked: 0,
            lost: 0,
            closed: false,
            next: BTreeMap::new(),
            leaving: None,
            admin: Admin::new(connection).unwrap(),
            group: group.to_owned(),
        }
    }

    pub fn records_of(&self, partition: i32) -> Vec<Record> {
        self.records.iter().filter(|(from, _)| *from == partition).map(|(_, record)| record.clone()).collect()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        eventually(what, || {
            self.turn();
            condition(self).then_some(()).ok_or_else(|| format!("{} records, {:?}", self.records.len(), self.errors))
        });
    }

    pub fn turn(&mut self) {
        while let Some(event) = self.member.next_event() {
            self.take(event);
        }
        let pace = if self.leaving.is_some() { 0 } else { self.pace };
        self.member.fetch(pace, |source, fetched| {
            let partition = source.partition.partition;
            match fetched {
                Fetched::Record(record) => {
                    self.next.insert(partition, record.offset + 1);
                    self.records.push((partition, record));
                }
                Fetched::End(offset) => drop(self.ends.insert(partition, offset)),
                Fetched::Error(_, error) => self.errors.push(error),
            }
        });
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Assign(partitions) => {
                let commits = eventually("the commits", || self.admin.commits_of(&self.group));
                let start = |partition: TopicPartition| {
                    let commit = commits.iter().find(|commit| commit.partition == partition);
                    (partition, commit.map_or(0, |commit| commit.offset))
                };
                let starts: Vec<_> = partitions.into_iter().map(start).collect();
                self.owned.extend(starts.iter().map(|(partition, _)| partition.partition));
                self.next.extend(starts.iter().map(|(partition, offset)| (partition.partition, *offset)));
                self.member.assign(&starts).unwrap();
            }
            Event::Revoke(partitions) => {
                self.revoked += partitions.len();
                self.leaving = Some(partitions);
                self.commit_leaving();
            }
            Event::Lost(partitions) => {
                self.lost += partitions.len();
                self.release(&partitions);
            }
            Event::Committed(results) => {
                let again = results.iter().any(|commit| commit.result.as_ref().is_err_and(Error::is_transient));
                self.commits.extend(results);
                if again {
                    self.commit_leaving();
                } else if let Some(partitions) = self.leaving.take() {
                    self.release(&partitions);
                }
            }
            Event::Trouble(error) | Event::Fatal(error) => self.errors.push(error),
            Event::Closed => self.closed = true,
        }
    }

    fn commit_leaving(&mut self) {
        if let Some(partitions) = &self.leaving {
            let commit = |partition: &TopicPartition| (partition.clone(), self.next[&partition.partition], "");
            self.member.commit(&partitions.iter().map(commit).collect::<Vec<_>>());
        }
    }

    fn release(&mut self, partitions: &[TopicPartition]) {
        self.owned.retain(|number| partitions.iter().all(|partition| partition.partition != *number));
        self.member.unassign(partitions).unwrap();
    }
}
