//! Deciding, just before a letter's turn, whether it goes and where.

use siding_core::letter::plan::{Keys, Returns};

use super::batches::{Batch, Parcel};
use super::courier::Post;
use super::lookout::Lookout;
use super::{Destination, Options, Outcome, Plan, Superseded, Targets};

/// More than Kafka's framing and the replay's own headers take.
const RECORD_OVERHEAD: usize = 200;

pub(super) struct Sorter<'a> {
    pub plan: &'a Plan,
    pub options: &'a Options,
    pub targets: &'a Targets,
    pub keys: Keys,
    pub lookout: Lookout<'a>,
    pub outcome: Outcome,
}

impl<'a> Sorter<'a> {
    pub fn surely_fits(&self, batch: &Batch) -> bool {
        let room = self.targets.max_bytes().saturating_sub(RECORD_OVERHEAD);
        batch.parcels.iter().all(|parcel| parcel.record.size() <= room)
    }

    /// The parcels that go, with their addresses. The others are counted. A sample is watched for coming back.
    pub fn sort(&mut self, batch: Batch, is_sample: bool) -> Vec<Post<'a>> {
        self.outcome.failed.merge(batch.failed);
        let mut posts = Vec::with_capacity(batch.parcels.len());
        posts.extend(batch.parcels.into_iter().filter_map(|parcel| self.address(parcel)));
        if is_sample {
            self.lookout.returns.sent(posts.iter().map(|post| {
                Returns::fingerprint(post.parcel.record.key(), post.parcel.record.value(), post.first_offset())
            }));
        }
        posts
    }

    #[inline]
    fn address(&mut self, parcel: Parcel) -> Option<Post<'a>> {
        let (source, key) = (parcel.source_topic.as_deref(), parcel.record.key());
        if self.lookout.taken.contains(parcel.place) {
            self.outcome.taken += 1;
            return None;
        }
        let (name, partition) = match &self.plan.destination {
            Destination::Topic(name) => (Some(name.as_str()), None),
            _ => (source, parcel.source_partition.or_else(|| self.keys.partition_of(source?, key?))),
        };
        let target = self.targets.get(name).and_then(|(topic, limits)| match limits.needs_keys && key.is_none() {
            true => Err("the record has no key, and a compacted topic takes none without"),
            false => Ok((topic, limits)),
        });
        let (topic, limits) = target.map_err(|why| self.outcome.failed.add(parcel.place, why)).ok()?;
        let standing = || self.keys.standing(source, parcel.source_partition, key, parcel.rank);
        if self.options.superseded != Some(Superseded::Send) && standing().needs_a_decision() {
            self.outcome.skipped += 1;
            return None;
        }
        let goes_alone = parcel.record.size() + RECORD_OVERHEAD > limits.max_bytes;
        Some(Post { parcel, topic, partition: partition.filter(|&it| it < limits.partitions), goes_alone })
    }
}
