//! The state of each group and partition, as `stuck`, alerts, metrics and the console show it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::partition::{Owed, Partition};
use super::{Group, Groups, Topic};
use crate::health::suspect::{Found, Suspect};
use crate::health::{Alerts, lasted, millis};
use crate::units::HumanDuration;
use crate::{Offset, TopicPartition};

/// A note also lists a record as owed while its letter is on the way.
const DEBT_GRACE: HumanDuration = HumanDuration(Duration::from_secs(10));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    BlockingRecord,
    NoConsumers,
    NeverCommitted,
    OpenTransaction,
    RecordsLost,
    OwedDeadLetters,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::BlockingRecord => "blocking_record",
            Self::NoConsumers => "no_consumers",
            Self::NeverCommitted => "never_committed",
            Self::OpenTransaction => "open_transaction",
            Self::RecordsLost => "records_lost",
            Self::OwedDeadLetters => "owed_dead_letters",
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Clone, Debug)]
pub struct GroupReport {
    pub name: String,
    /// `None` when the broker does not tell.
    pub members: Option<usize>,
    /// Why its commits could not be read. Its partitions are then as last seen.
    pub unseen: Option<String>,
    /// In order, without those of topics that it has left.
    pub partitions: Vec<PartitionReport>,
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug)]
pub struct PartitionReport {
    pub partition: TopicPartition,
    pub committed: Option<Offset>,
    pub start: Option<Offset>,
    pub end: Option<Offset>,
    /// For how long nothing has moved while something waited. `None` while the partition cannot be seen.
    pub stalled: Option<Duration>,
    pub stall: Option<Box<Stall>>,
}

impl PartitionReport {
    /// In offsets, which transaction markers use too.
    pub fn lag(&self) -> Option<u64> {
        Some((self.end? - self.committed.or(self.start)?).max(0) as u64)
    }
}

/// Why a partition is stuck.
#[derive(Clone, Debug)]
pub struct Stall {
    pub kind: Kind,
    pub lasted: Duration,
    /// Whether a record waits. None does when all were deleted, or all that are left are owed.
    pub waiting: bool,
    pub suspect: Option<Suspect>,
    /// Why the records that wait could not be read.
    pub unreadable: Option<String>,
    /// The client id and host of the member that holds the partition.
    pub owner: Option<Arc<str>>,
    /// Nobody seems to have wanted these records for a long time.
    pub abandoned: bool,
    /// Offsets that Kafka deleted before the group reached them.
    pub deleted_unread: u64,
    /// Where the open transaction begins.
    pub transaction: Option<Offset>,
    /// Records owed to the dead-letter topic, and the source timestamp of the first.
    pub owed: u64,
    pub first_owed_ms: Option<i64>,
}

/// What Kafka deleted while it was watched.
#[derive(Clone, Debug)]
pub struct Loss {
    pub topic: String,
    /// `None` when the group's offsets on the whole topic are what was lost.
    pub partition: Option<i32>,
    pub records: u64,
    pub at_ms: i64,
    /// The group had shown no sign of life for a long time.
    pub idle: bool,
}

impl Groups {
    pub fn report(&self, settings: &Alerts) -> Vec<GroupReport> {
        self.groups.iter().map(|(name, group)| group.report(name, self.now_ms, settings)).collect()
    }
}

impl Group {
    fn report(&self, name: &str, now_ms: i64, settings: &Alerts) -> GroupReport {
        let mut partitions = Vec::new();
        for (name, topic) in self.topics.iter().filter(|(_, topic)| !topic.left || topic.is_claimed(now_ms)) {
            let abandoned = self.has_abandoned(topic, now_ms, settings);
            let until_ms = topic.counts_until(now_ms);
            partitions.extend((0..).zip(&topic.partitions).map(|(number, partition)| PartitionReport {
                partition: TopicPartition::new(name.clone(), number),
                committed: partition.committed,
                start: partition.extent.map(|extent| extent.start),
                end: partition.extent.map(|extent| extent.end),
                stalled: partition.seen.then(|| between(partition.waiting_since(), until_ms)),
                stall: self.stall(topic, number, abandoned, until_ms, settings).map(Box::new),
            }));
        }
        // Whether a silent group is abandoned is known only once its waiting records have been read.
        let judged = self.lively || lasted(self.first_seen_ms, now_ms, settings.stuck_after);
        let matters = |loss: &&Loss| {
            let abandoned = |topic| self.has_abandoned(topic, now_ms, settings);
            loss.partition.is_none() || judged && !self.topics.get(&*loss.topic).is_some_and(abandoned)
        };
        let losses = self.losses.values().filter(matters).cloned().collect();
        GroupReport { name: name.to_owned(), members: self.members, unseen: self.unseen.clone(), partitions, losses }
    }

    fn stall(&self, topic: &Topic, number: i32, abandoned: bool, until_ms: i64, settings: &Alerts) -> Option<Stall> {
        let partition = &topic.partitions[number as usize];
        let extent = partition.extent?;
        let due = partition.waiting_since().is_some_and(|since| lasted(since, until_ms, settings.stuck_after));
        let (suspect, unreadable) = match partition.found.as_deref() {
            Some(Found::Records { suspect, .. }) => (Some(suspect).filter(|it| it.offset >= extent.start), None),
            // A lag of one is what a transaction marker leaves, so it proves nothing unread.
            Some(Found::Unreadable(why)) if extent.end - partition.next() > 1 => (None, Some(why)),
            _ => (None, None),
        };
        let waiting = due && (partition.has_record() || unreadable.is_some() || partition.behind_transaction());
        let owed = lasting_debt(partition, until_ms, settings);
        let deleted_unread = partition.deleted_unread();
        let all_deleted = deleted_unread > 1 && partition.waiting_since().is_none() && !topic.left;
        if !waiting && owed.is_none() && !all_deleted {
            return None;
        }

        let odd = suspect.is_some_and(|suspect| suspect.odd);
        let crash_loops = odd && self.had_members_ms.is_some_and(|at_ms| until_ms - at_ms < super::CLAIM_MS);
        let stopped = self.members == Some(0) && !crash_loops;
        let kind = match () {
            () if owed.is_some() && !(waiting && stopped) => Kind::OwedDeadLetters,
            () if deleted_unread > 0 => Kind::RecordsLost,
            () if partition.behind_transaction() => Kind::OpenTransaction,
            () if partition.committed.is_none() => Kind::NeverCommitted,
            () if stopped => Kind::NoConsumers,
            () => Kind::BlockingRecord,
        };
        // A consumer that starts from the end commits nothing until a record arrives.
        let started_at_end = kind == Kind::NeverCommitted
            && !odd
            && !partition.grew
            && first_record_is_old(partition, until_ms, settings);
        let (owed_suspect, first_owed_ms) = match owed.and_then(|owed| owed.found.as_ref()) {
            Some(Found::Records { suspect, first_timestamp, .. }) => (Some(suspect), *first_timestamp),
            _ => (None, None),
        };
        let (since_ms, suspect) = match owed.filter(|_| kind == Kind::OwedDeadLetters) {
            Some(owed) => (Some(owed.since_ms), owed_suspect),
            None => (partition.waiting_since(), suspect),
        };
        Some(Stall {
            kind,
            lasted: between(since_ms, until_ms),
            waiting,
            suspect: suspect.cloned(),
            unreadable: unreadable.cloned(),
            owner: topic.owners.get(&number).cloned(),
            abandoned: abandoned || started_at_end,
            deleted_unread,
            transaction: partition.behind_transaction().then_some(extent.stable),
            owed: owed.map_or(0, |owed| owed.count),
            first_owed_ms,
        })
    }
}

fn between(since_ms: Option<i64>, until_ms: i64) -> Duration {
    Duration::from_millis(since_ms.map_or(0, |since_ms| (until_ms - since_ms).max(0) as u64))
}

pub(super) fn lasting_debt<'a>(partition: &'a Partition, now_ms: i64, settings: &Alerts) -> Option<&'a Owed> {
    let grace = settings.stuck_after.min(DEBT_GRACE);
    partition.owed.as_deref().filter(|owed| owed.since_ms < now_ms && lasted(owed.since_ms, now_ms, grace))
}

pub(super) fn first_record_is_old(partition: &Partition, at_ms: i64, settings: &Alerts) -> bool {
    let old = |timestamp: i64| at_ms.saturating_sub(timestamp) >= millis(settings.abandoned_after);
    matches!(partition.found.as_deref(), Some(&Found::Records { first_timestamp: Some(timestamp), .. }) if old(timestamp))
}
