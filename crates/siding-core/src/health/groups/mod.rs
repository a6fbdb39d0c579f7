//! Follows consumer groups from sample to sample, and finds their frozen partitions.
//!
//! Each round is [`Groups::observe`], then reading what [`Groups::wanted`] asks for and handing it to
//! [`Groups::learn`], then [`Groups::report`]. Lag alone never counts as a stall: it can be a transaction marker.

mod alerts;
mod partition;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use alerts::alerts;
use partition::Partition;
pub use report::{GroupReport, Kind, Loss, PartitionReport, Stall};
pub use snapshot::{Commit, Extent, GroupSample, Members, Snapshot, TopicSample};

use super::suspect::Found;
use super::{Alerts, lasted, millis};
use crate::{Offset, TopicPartition};

/// How long a topic counts as a group's after a member last held it. Kubernetes restarts a crash loop within half that.
const CLAIM_MS: i64 = 10 * 60 * 1000;

/// Records that must be read to tell whether a partition is stuck.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    /// Whether to read as a consumer that does not wait for transactions.
    pub uncommitted: bool,
    pub partition: TopicPartition,
    pub from: Offset,
    pub start: Offset,
    pub end: Offset,
}

#[derive(Default)]
pub struct Groups {
    groups: BTreeMap<String, Group>,
    now_ms: i64,
}

#[derive(Default)]
struct Group {
    first_seen_ms: i64,
    members: Option<usize>,
    had_members_ms: Option<i64>,
    /// Whether it has had members or made progress while watched.
    lively: bool,
    unseen: Option<String>,
    topics: BTreeMap<Arc<str>, Topic>,
    /// By topic and partition; with no partition, the group's offsets on the topic are what was lost.
    losses: BTreeMap<(Arc<str>, Option<i32>), Loss>,
}

#[derive(Default)]
struct Topic {
    id: Option<String>,
    partitions: Vec<Partition>,
    owners: BTreeMap<i32, Arc<str>>,
    assigned_ms: Option<i64>,
    /// The group runs, and none of its members holds this topic.
    left: bool,
    /// Whether the first sample already showed records deleted unread.
    found_expired: bool,
    samples_without_commits: u32,
}

impl Groups {
    /// Groups that must be sampled by name, since one that vanishes is no longer listed.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.groups.values().flat_map(|group| group.topics.keys())
    }

    /// False if the group has moved its commit wherever something waited, going by what it has `committed` now.
    pub fn may_stand_still(&self, name: &str, committed: impl Fn(&TopicPartition) -> Option<Offset>) -> bool {
        let Some(group) = self.groups.get(name) else { return true };
        group.topics.iter().any(|(name, topic)| {
            (0..).zip(&topic.partitions).any(|(number, it)| {
                let is_behind = it.waiting_since().is_some() || it.owed.is_some() || it.deleted_unread() > 0;
                is_behind && it.committed == committed(&TopicPartition::new(name.clone(), number))
            })
        })
    }

    pub fn observe(&mut self, snapshot: &Snapshot, settings: &Alerts) {
        let gap_ms = self.advance(snapshot.at_ms);
        let mut before = std::mem::take(&mut self.groups);
        for sample in &snapshot.groups {
            let new = || Group { first_seen_ms: snapshot.at_ms, ..Group::default() };
            let mut group = before.remove(&sample.name).unwrap_or_else(new);
            group.observe(sample, snapshot, gap_ms, settings);
            group.losses.retain(|_, loss| snapshot.at_ms - loss.at_ms < millis(settings.lost_for));
            if !group.topics.is_empty() || !group.losses.is_empty() || group.unseen.is_some() {
                self.groups.insert(sample.name.clone(), group);
            }
        }
    }

    /// The cluster could not be sampled. What was stuck stays stuck, and nothing else becomes so.
    pub fn miss_sample(&mut self, at_ms: i64) {
        let gap_ms = self.advance(at_ms);
        self.groups
            .values_mut()
            .flat_map(|group| group.topics.values_mut())
            .for_each(|topic| topic.miss_sample(gap_ms));
    }

    fn advance(&mut self, now_ms: i64) -> i64 {
        now_ms - std::mem::replace(&mut self.now_ms, now_ms)
    }

    /// In ascending order, with no repeats.
    pub fn wanted(&self, settings: &Alerts) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for (name, topic) in self.groups.values().flat_map(|group| &group.topics) {
            let until_ms = topic.counts_until(self.now_ms);
            for (number, partition) in (0..).zip(&topic.partitions) {
                wanted.extend(wants(name, number, partition, until_ms, settings).into_iter().flatten());
            }
        }
        wanted.sort_unstable();
        wanted.dedup();
        wanted
    }

    pub fn learn(&mut self, found: &BTreeMap<Wanted, Found>, settings: &Alerts) {
        for (name, topic) in self.groups.values_mut().flat_map(|group| &mut group.topics) {
            let until_ms = topic.counts_until(self.now_ms);
            for (number, partition) in (0..).zip(&mut topic.partitions) {
                let [waiting, owed] = wants(name, number, partition, until_ms, settings).map(|want| found.get(&want?));
                waiting.into_iter().for_each(|found| partition.learn(found));
                partition.owed.iter_mut().zip(owed).for_each(|(owed, found)| owed.found = Some(found.clone()));
            }
        }
    }
}

/// The first waiting record of a partition that seems stuck, and the first that it owes.
fn wants(
    topic: &Arc<str>,
    number: i32,
    partition: &Partition,
    until_ms: i64,
    settings: &Alerts,
) -> [Option<Wanted>; 2] {
    let Some(Extent { start, .. }) = partition.extent.filter(|_| partition.seen) else { return [None, None] };
    let uncommitted = partition.reads_uncommitted();
    let want =
        |from, end| Wanted { uncommitted, partition: TopicPartition::new(topic.clone(), number), from, start, end };
    let due = partition.waiting_since().is_some_and(|since| lasted(since, until_ms, settings.stuck_after));
    let unexplained = due && !partition.has_record() && !partition.behind_transaction();
    let owed =
        report::lasting_debt(partition, until_ms, settings).filter(|owed| owed.found.is_none() && owed.first >= start);
    [
        unexplained.then(|| want(partition.next(), partition.readable_end())),
        owed.map(|owed| want(owed.first, owed.first + 1)),
    ]
}

impl Group {
    fn observe(&mut self, sample: &GroupSample, snapshot: &Snapshot, gap_ms: i64, settings: &Alerts) {
        let now_ms = snapshot.at_ms;
        self.unseen = sample.commits.as_ref().err().cloned();
        let Ok(commits) = &sample.commits else {
            return self.topics.values_mut().for_each(|topic| topic.miss_sample(gap_ms));
        };
        let mut by_topic: BTreeMap<&Arc<str>, Vec<&Commit>> = BTreeMap::new();
        commits.iter().for_each(|commit| by_topic.entry(&commit.partition.topic).or_default().push(commit));
        by_topic.keys().for_each(|&name| _ = self.topics.entry(name.clone()).or_default());
        self.observe_members(sample.members.as_ref(), now_ms);

        for (name, mut topic) in std::mem::take(&mut self.topics) {
            let commits = by_topic.get(&name).map_or(&[][..], Vec::as_slice);
            match snapshot.topics.get(&name) {
                None => continue,
                Some(Err(_)) => topic.miss_sample(gap_ms),
                Some(Ok(sample)) if topic.was_recreated(sample) => continue,
                Some(Ok(_)) if commits.is_empty() && topic.has_commits() => {
                    // Deleting a topic deletes the commits on it, and the next sample shows whether that was the cause.
                    topic.samples_without_commits += 1;
                    topic.miss_sample(gap_ms);
                    if topic.samples_without_commits > 1 {
                        if self.has_abandoned(&topic, now_ms, settings) {
                            // Nothing would be left to show that nobody wanted them.
                            self.losses.retain(|(of, _), _| *of != name);
                        } else if !topic.left {
                            let idle = !self.lively && lasted(self.first_seen_ms, now_ms, settings.abandoned_after);
                            self.lose(&name, None, 0, now_ms).idle = idle;
                        }
                        continue;
                    }
                }
                Some(Ok(sample)) => self.observe_topic(&name, &mut topic, sample, commits, (now_ms, gap_ms)),
            }
            if topic.is_doubtful() && !topic.is_claimed(now_ms) {
                topic.partitions.iter_mut().for_each(Partition::restart_wait);
            }
            if !commits.is_empty() || topic.has_commits() || topic.is_claimed(now_ms) {
                self.topics.insert(name, topic);
            }
        }
    }

    fn observe_members(&mut self, members: Option<&Members>, now_ms: i64) {
        self.members = members.map(|members| members.count);
        self.topics.values_mut().for_each(|topic| topic.owners.clear());
        let Some(members) = members.filter(|members| members.count > 0) else { return };
        (self.had_members_ms, self.lively) = (Some(now_ms), true);
        for (partition, owner) in &members.assigned {
            let topic = self.topics.entry(partition.topic.clone()).or_default();
            topic.owners.insert(partition.partition, owner.clone());
            (topic.assigned_ms, topic.left) = (Some(now_ms), false);
        }
        if members.settled && !members.assigned.is_empty() {
            self.topics.values_mut().for_each(|topic| topic.left = topic.owners.is_empty());
        }
    }

    fn observe_topic(
        &mut self,
        name: &Arc<str>,
        topic: &mut Topic,
        sample: &TopicSample,
        commits: &[&Commit],
        (now_ms, gap_ms): (i64, i64),
    ) {
        let first_sample = topic.partitions.is_empty();
        topic.samples_without_commits = 0;
        topic.id = sample.id.clone().or(topic.id.take());
        topic.partitions.resize_with(sample.partitions.len(), Partition::default);
        let commits: BTreeMap<_, _> = commits.iter().map(|&commit| (commit.partition.partition, commit)).collect();
        for (number, (partition, extent)) in (0..).zip(topic.partitions.iter_mut().zip(&sample.partitions)) {
            let Ok(extent) = extent else {
                partition.miss_sample(gap_ms);
                continue;
            };
            let change = partition.observe(commits.get(&number).copied(), *extent, now_ms);
            self.lively |= change.moved;
            topic.found_expired |= first_sample && partition.deleted_unread() > 1;
            if change.lost > 0 && !topic.left {
                self.lose(name, Some(number), change.lost, now_ms);
            }
        }
    }

    fn lose(&mut self, topic: &Arc<str>, partition: Option<i32>, records: u64, at_ms: i64) -> &mut Loss {
        let new = || Loss { topic: topic.to_string(), partition, records: 0, at_ms, idle: false };
        let loss = self.losses.entry((topic.clone(), partition)).or_insert_with(new);
        (loss.records, loss.at_ms) = (loss.records + records, at_ms);
        loss
    }

    /// Whether the group had stopped reading the topic long before it was first watched.
    fn has_abandoned(&self, topic: &Topic, now_ms: i64, settings: &Alerts) -> bool {
        let waited_long = |partition| report::first_record_is_old(partition, self.first_seen_ms.min(now_ms), settings);
        !self.lively && (topic.found_expired || topic.partitions.iter().any(waited_long))
    }
}

impl Topic {
    fn miss_sample(&mut self, gap_ms: i64) {
        self.partitions.iter_mut().for_each(|partition| partition.miss_sample(gap_ms));
        self.assigned_ms.iter_mut().for_each(|at_ms| *at_ms += gap_ms);
    }

    fn was_recreated(&self, sample: &TopicSample) -> bool {
        let shrank = |(before, now): (&Partition, &Result<Extent, _>)| {
            before.extent.zip(now.as_ref().ok()).is_some_and(|(before, now)| now.end < before.end)
        };
        match (&self.id, &sample.id) {
            (Some(before), Some(now)) => before != now,
            _ => self.partitions.iter().zip(&sample.partitions).any(shrank),
        }
    }

    fn has_commits(&self) -> bool {
        self.partitions.iter().any(|partition| partition.committed.is_some())
    }

    /// Whether the group may not mean to read this topic: it has left it, or looked in without ever committing.
    fn is_doubtful(&self) -> bool {
        self.left || !self.has_commits()
    }

    fn is_claimed(&self, now_ms: i64) -> bool {
        self.assigned_ms.is_some_and(|at_ms| now_ms - at_ms < CLAIM_MS)
    }

    /// A wait on a doubtful topic counts only until a member last held it. One that crash-loops keeps coming back.
    fn counts_until(&self, now_ms: i64) -> i64 {
        if self.is_doubtful() { self.assigned_ms.unwrap_or(0) } else { now_ms }
    }
}
