//! Asks the brokers where groups and their topics stand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use siding_core::TopicPartition;
use siding_core::engine::note::Note;
use siding_core::health::Unseen;
use siding_core::health::groups::{Commit, Extent, GroupSample, Groups, Members, Snapshot, TopicSample};
use siding_kafka::admin::{self, At, GroupState, TopicInfo};
use siding_kafka::{Admin, ErrorKind, Isolation, Result};

use super::scope::GroupFilter;
use crate::letters::now_ms;

pub(super) type Topics = BTreeMap<Arc<str>, Result<TopicSample, String>>;

/// Whose members a sample asks for, which is most of its cost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    Everyone,
    /// Enough for a last sample, which also looks for no new groups.
    StandingStill,
    Nobody,
}

pub(super) struct Sampled {
    pub snapshot: Snapshot,
    pub unseen: Vec<Unseen>,
    /// Every offset and commit in the snapshot was read by then.
    pub read_by: Instant,
}

/// Samples the groups that `filter` admits, and those that are `known` from before.
pub(super) fn snapshot(admin: &Admin, filter: &GroupFilter, known: &Groups, detail: Detail) -> Result<Sampled> {
    let mut unseen = Vec::new();
    let mut states: BTreeMap<String, Option<GroupState>> =
        filter.named().chain(known.names()).map(|name| (name.to_owned(), None)).collect();
    if filter.has_patterns() && detail != Detail::StandingStill {
        let (listed, failure) = admin.list_reachable_groups()?;
        // A broker that has not answered would only be waited for again.
        let newer = failure.map_or_else(|| admin.list_newer_groups(), Err);
        let newer = newer.map_err(|error| unseen.push(Unseen::new("some groups", error))).unwrap_or_default();
        let listed = listed.into_iter().map(|group| (group.name, Some(group.state)));
        let all = newer.into_iter().map(|name| (name, None)).chain(listed);
        states.extend(all.filter(|(name, _)| !name.is_empty() && filter.admits(name)));
    }

    let at_ms = now_ms();
    let mut asked: BTreeSet<Arc<str>> = known.topics().cloned().collect();
    let mut topics = topics(admin, &Vec::from_iter(&asked))?;
    let names = Vec::from_iter(states.keys());
    let commits = admin.commits(&names)?;
    let committed = commits.iter().flatten().flatten().map(|commit| &commit.partition.topic);
    topics.append(&mut self::topics(admin, &new_among(committed, &mut asked))?);
    let mut read_by = Instant::now();

    let matters = |name: &str, commits: &[admin::Commit]| match detail {
        Detail::Everyone => true,
        Detail::StandingStill => known.may_stand_still(name, |partition| {
            commits.binary_search_by(|it| it.partition.cmp(partition)).ok().map(|place| commits[place].offset)
        }),
        Detail::Nobody => false,
    };
    let described = states.iter().zip(&commits).filter(|((name, _), it)| it.as_ref().is_ok_and(|it| matters(name, it)));
    let mut members = members(admin, described.map(|(group, _)| group))?;

    let assigned = members.values().flat_map(|members| &members.assigned).map(|(partition, _)| &partition.topic);
    let uncommitted = new_among(assigned, &mut asked);
    if !uncommitted.is_empty() {
        topics.append(&mut self::topics(admin, &uncommitted)?);
        read_by = Instant::now();
    }

    let sample = |(name, commits): (&String, Result<Vec<admin::Commit>>)| GroupSample {
        name: name.clone(),
        members: members.remove(name),
        commits: commits
            .map(|all| all.into_iter().map(|it| with_note(it, &topics)).collect())
            .map_err(|it| it.to_string()),
    };
    let groups = names.into_iter().zip(commits).map(sample).collect();
    Ok(Sampled { snapshot: Snapshot { at_ms, topics, groups }, unseen, read_by })
}

fn new_among<'a>(names: impl Iterator<Item = &'a Arc<str>>, asked: &mut BTreeSet<Arc<str>>) -> Vec<&'a Arc<str>> {
    names.filter(|&name| !asked.contains(name) && asked.insert(name.clone())).collect()
}

/// The members of each group whose broker tells. A group that was listed as empty costs no request.
fn members<'a>(
    admin: &Admin,
    groups: impl Iterator<Item = (&'a String, &'a Option<GroupState>)>,
) -> Result<BTreeMap<String, Members>> {
    let (empty, others): (Vec<_>, Vec<_>) = groups.partition(|(_, state)| **state == Some(GroupState::Empty));
    let others: Vec<_> = others.into_iter().map(|(name, _)| name).collect();
    let described = admin.describe_groups(&others)?.into_iter().flatten().filter(|it| it.state != GroupState::Dead);
    let described = described.map(|group| {
        let (count, settled) = (group.members.len(), group.state == GroupState::Stable);
        let assigned = group.members.into_iter().flat_map(|member| {
            let owner: Arc<str> = format!("{} at {}", member.client_id, member.host.trim_start_matches('/')).into();
            member.assignment.into_iter().map(move |partition| (partition, owner.clone()))
        });
        (group.name, Members { count, settled, assigned: assigned.collect() })
    });
    Ok(empty.into_iter().map(|(name, _)| (name.clone(), Members::default())).chain(described).collect())
}

fn with_note(commit: admin::Commit, topics: &Topics) -> Commit {
    let note = (!commit.metadata.is_empty()).then(|| {
        let topic_id = topics.get(&commit.partition.topic).and_then(|topic| topic.as_ref().ok()?.id.as_deref());
        Note::decode(&commit.metadata, commit.offset, topic_id)
    });
    Commit { partition: commit.partition, offset: commit.offset, note: note.flatten().map(Box::new) }
}

/// The offsets that each topic holds. One that does not exist is left out.
pub(super) fn topics(admin: &Admin, names: &[impl AsRef<str>]) -> Result<Topics> {
    let mut topics = Topics::new();
    let mut existing = Vec::new();
    for (name, topic) in names.iter().zip(admin.topics(names)?) {
        match topic {
            Ok(topic) => existing.push(topic),
            Err(error) if matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::Config) => {}
            Err(error) => _ = topics.insert(name.as_ref().into(), Err(error.to_string())),
        }
    }
    // Asking about a partition with no leader would wait seconds for one.
    let is_led = |topic: &TopicInfo, partition: &TopicPartition| !topic.leaderless.contains(&partition.partition);
    let led = existing.iter().flat_map(|topic| topic.topic_partitions().filter(move |it| is_led(topic, it)));
    let places = [At::Earliest, At::Latest(Isolation::Committed), At::Latest(Isolation::Uncommitted)];
    let queries: Vec<_> = led.flat_map(|partition| places.map(|at| (partition.clone(), at))).collect();
    let mut found = admin.list_offsets(&queries)?.into_iter().map(|found| match found {
        Ok(found) => Ok(found.map_or(0, |found| found.offset)),
        Err(error) => Err(error.reason().to_owned()),
    });
    for topic in &existing {
        let extent = |partition: TopicPartition| {
            let [start, stable, end] = places.map(|_| {
                let answer = is_led(topic, &partition).then(|| found.next()).flatten();
                answer.unwrap_or_else(|| Err("the partition has no leader".to_owned()))
            });
            let start = start?;
            let stable = stable?.max(start);
            Ok(Extent { start, stable, end: end?.max(stable) })
        };
        let partitions = topic.topic_partitions().map(extent).collect();
        topics.insert(topic.name.clone(), Ok(TopicSample { id: topic.id_text(), partitions }));
    }
    Ok(topics)
}

/// The topics and partitions of a sample that could not be seen.
pub(super) fn unseen_in(topics: &Topics) -> impl Iterator<Item = Unseen> {
    topics.iter().filter_map(|(name, topic)| match topic {
        Err(why) => Some(Unseen::new(format!("topic {name}"), why)),
        Ok(topic) => {
            let hidden: Vec<_> =
                (0..).zip(&topic.partitions).filter_map(|(n, it)| Some((n, it.as_ref().err()?))).collect();
            let numbers: Vec<_> = hidden.iter().take(10).map(|(number, _): &(i32, _)| number.to_string()).collect();
            let more = if hidden.len() > numbers.len() { ",..." } else { "" };
            Some(Unseen::new(format!("{name}:{}{more}", numbers.join(",")), hidden.first()?.1))
        }
    })
}
