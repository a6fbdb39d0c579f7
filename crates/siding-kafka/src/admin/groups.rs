//! Consumer groups and their commits.

use std::collections::HashMap;
use std::sync::PoisonError;

use siding_core::{Offset, TopicPartition};

use super::{Admin, once_settled, until_settled};
use crate::error::{check_group_name, check_topic_name};
use crate::ffi::{Event, List, Request};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub struct GroupListing {
    pub name: String,
    pub state: GroupState,
    pub protocol: GroupProtocol,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub state: GroupState,
    pub protocol: GroupProtocol,
    pub members: Vec<GroupMember>,
}

#[derive(Clone, Debug)]
pub struct GroupMember {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub assignment: Vec<TopicPartition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Stable,
    Rebalancing,
    Empty,
    /// There is no such group, or it is a Streams or share group, which may well be running.
    Dead,
    /// A state that librdkafka has no name for, as when a KIP-848 group is reconciling.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupProtocol {
    Classic,
    /// KIP-848.
    Consumer,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub partition: TopicPartition,
    pub offset: Offset,
    /// Whatever the committer wrote, which need not be text.
    pub metadata: Vec<u8>,
}

impl Admin {
    /// The consumer groups that this client may describe, sorted. Those on the Streams or share protocol are left out.
    pub fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let (groups, failure) = self.list_reachable_groups()?;
        failure.map_or(Ok(groups), Err)
    }

    /// Like [`list_groups`](Self::list_groups), with the error of a broker that did not answer beside the others' groups.
    pub fn list_reachable_groups(&self) -> Result<(Vec<GroupListing>, Option<Error>)> {
        let explain = |error: Error| error.during("list consumer groups").needing("Describe on the groups");
        let brokers = self.client.broker_ids(self.timeout).map_err(explain)?;
        let answers = until_settled(&brokers, |brokers| {
            let requests: Vec<_> = brokers.iter().map(|&&broker| Request::ListGroups(broker)).collect();
            self.call_all(&requests, |reply| reply.group_listings())
        });
        let (mut groups, mut coordinators, mut failure) = (Vec::new(), HashMap::new(), None);
        for (&broker, answer) in brokers.iter().zip(answers.map_err(explain)?) {
            let listed = answer.map_err(|error| failure = Some(explain(error))).unwrap_or_default();
            coordinators.extend(listed.iter().map(|group| (group.name.clone(), broker)));
            groups.extend(listed);
        }
        *self.coordinators.lock().unwrap_or_else(PoisonError::into_inner) = coordinators;
        groups.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        groups.dedup_by(|a, b| a.name == b.name);
        Ok((groups, failure))
    }

    /// The names of groups on the Streams, share and KIP-848 protocols. [`list_groups`](Self::list_groups) has only the last.
    pub fn list_newer_groups(&self) -> Result<Vec<String>> {
        once_settled(|| self.client.newer_groups(self.timeout))
            .map_err(|error| error.during("list Kafka Streams groups"))
    }

    pub fn describe_group(&self, name: &str) -> Result<Group> {
        self.describe_groups(&[name])?.swap_remove(0)
    }

    pub fn describe_groups(&self, names: &[impl AsRef<str>]) -> Result<Vec<Result<Group>>> {
        self.about_groups(names, "describe", Request::DescribeGroup, |reply| reply.group())
    }

    pub fn commits_of(&self, group: &str) -> Result<Vec<Commit>> {
        self.commits(&[group])?.swap_remove(0)
    }

    /// Each group's commits, sorted by partition. A group that does not exist has none, and those on topics that this
    /// client may not describe are left out.
    pub fn commits(&self, groups: &[impl AsRef<str>]) -> Result<Vec<Result<Vec<Commit>>>> {
        if self.client.cluster_id().is_none() {
            self.check()?;
        }
        // The embedded broker answers only about partitions that are named.
        let mut partitions = Vec::new();
        if self.is_embedded() {
            let topics = self.topics(&self.topic_names()?)?;
            partitions.extend(topics.iter().flatten().flat_map(|topic| topic.topic_partitions()));
            if partitions.is_empty() {
                return Ok(groups.iter().map(|_| Ok(Vec::new())).collect());
            }
        }
        let list = (!partitions.is_empty()).then(|| List::of(&partitions));
        self.about_groups(
            groups,
            "read the offsets of",
            |group, at| Request::Committed(group, at, list.as_ref()),
            read_commits,
        )
    }

    /// Commits for a group from outside it, and reads that back. It fails with `GroupNotEmpty` while there are members.
    pub fn commit(&self, group: &str, commits: &[Commit]) -> Result<()> {
        check_group_name(group)?;
        commits.iter().try_for_each(|commit| check_topic_name(&commit.partition.topic))?;
        let Some(first) = commits.first() else { return Ok(()) };
        let list = List::noted(commits.iter().map(|commit| (&commit.partition, commit.offset, &commit.metadata[..])));
        let attempt = || {
            let entries = self
                .call_coordinators(group, &[Request::Commit(group, &list)], |reply| reply.commits_made())?
                .swap_remove(0)?;
            entries.iter().try_for_each(|entry| entry.code.check(""))?;
            // librdkafka reports success for some refusals of a coordinator that is still loading.
            let stored = self.commits_of(group)?;
            let is_stored = |commit: &Commit| {
                let place = stored.binary_search_by(|stored| stored.partition.cmp(&commit.partition));
                place.is_ok_and(|place| stored[place].offset == commit.offset)
            };
            let unstored = || Error::new(ErrorKind::Unavailable, "the coordinator did not store the commit");
            commits.iter().all(is_stored).then_some(()).ok_or_else(unstored)
        };
        once_settled(attempt).map_err(|error| {
            let error = match error.kind() {
                ErrorKind::MembershipLost => {
                    Error::new(ErrorKind::GroupNotEmpty, "the group has members").advise("stop its consumers first")
                }
                _ => error,
            };
            let acl = format!("Read on group `{group}` and on topic `{}`", first.partition.topic);
            error.during(format_args!("commit for group `{group}`")).needing(acl)
        })
    }

    fn about_groups<'a, T>(
        &self,
        names: &'a [impl AsRef<str>],
        action: &str,
        request: impl Fn(&'a str, Option<i32>) -> Request<'a>,
        read: impl Fn(&Event<'_>) -> Result<T>,
    ) -> Result<Vec<Result<T>>> {
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        names.iter().try_for_each(|name| check_group_name(name))?;
        let results = until_settled(&names, |names| {
            let coordinators = || self.coordinators.lock().unwrap_or_else(PoisonError::into_inner);
            let requests: Vec<_> =
                names.iter().map(|name| request(name, coordinators().get(**name).copied())).collect();
            let Some(first) = names.first() else { return Ok(Vec::new()) };
            let answers = self.call_coordinators(first, &requests, &read)?;
            // The group may have moved to another broker.
            names
                .iter()
                .zip(&answers)
                .filter(|(_, it)| it.is_err())
                .for_each(|(name, _)| _ = coordinators().remove(**name));
            Ok(answers)
        });
        let explain = |(name, result): (&&str, Result<T>)| {
            result.map_err(|error| {
                let acl = format!("Describe on group `{name}`");
                error.during(format_args!("{action} group `{name}`")).needing(acl)
            })
        };
        Ok(names.iter().zip(results.map_err(|error| error.during("connect to Kafka"))?).map(explain).collect())
    }
}

fn read_commits(reply: &Event<'_>) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    for entry in reply.commits_listed()? {
        entry.code.check("")?;
        if entry.offset >= 0 {
            commits.push(Commit { partition: entry.partition, offset: entry.offset, metadata: entry.metadata });
        }
    }
    commits.sort_unstable_by(|a, b| a.partition.cmp(&b.partition));
    Ok(commits)
}
