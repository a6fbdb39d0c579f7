//! Counts the records that topics get, now and in the past.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use siding_core::TopicPartition;
use siding_core::health::Alerts;
use siding_core::health::groups::Extent;
use siding_core::health::volume::{Counts, Mark, Volume};
use siding_kafka::admin::At;
use siding_kafka::{Admin, ErrorKind, Result};

use super::sample::Topics;
use crate::letters::now_ms;

/// A look-up by time makes a broker read its log, so there are at most 500 a second.
const PER_LOOK_UP: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Traffic {
    volumes: BTreeMap<String, Volume>,
    pub counts: BTreeMap<String, Counts>,
    rest_until: Option<Instant>,
}

impl Traffic {
    /// `wanted` says of each topic whether its volume must not drop. One that cannot be seen keeps its counts.
    pub fn update(
        &mut self,
        admin: &Admin,
        wanted: &BTreeMap<String, bool>,
        topics: &Topics,
        settings: &Alerts,
    ) -> Result<()> {
        let is_followed = |name: &String| wanted.contains_key(name) && topics.contains_key(&**name);
        self.volumes.retain(|name, _| is_followed(name));
        self.counts.retain(|name, _| is_followed(name));
        let extents = |name: &str| -> Option<Vec<Extent>> {
            topics.get(name)?.as_ref().ok()?.partitions.iter().map(|it| it.clone().ok()).collect()
        };
        let seen = wanted.iter().filter_map(|(name, &guarded)| Some((name, guarded, extents(name)?)));
        let mut seen: Vec<_> = seen.collect();
        let now_ms = now_ms();
        for (name, guarded, extents) in &seen {
            let ends = extents.iter().map(|extent| extent.end).sum();
            self.volumes.entry((*name).clone()).or_default().observe(now_ms, ends, *guarded);
        }
        seen.retain(|(name, ..)| self.volumes[*name].can_count());
        if self.rest_until.is_some_and(|until| Instant::now() < until) {
            return Ok(());
        }

        let times: Vec<_> =
            seen.iter().map(|(name, guarded, _)| self.volumes[*name].times(*guarded, settings)).collect();
        let mut queries = Vec::new();
        for ((name, _, extents), times) in seen.iter().zip(&times) {
            let partitions: Vec<_> =
                (0..extents.len() as i32).map(|it| TopicPartition::new(name.as_str(), it)).collect();
            queries
                .extend(times.iter().flat_map(|&time| partitions.iter().map(move |it| (it.clone(), At::Time(time)))));
        }
        self.rest_until = Some(Instant::now() + PER_LOOK_UP * queries.len() as u32);
        let (answers, mut failure) = (admin.list_offsets(&queries)?, None);
        let mut rest = &answers[..];
        for ((name, _, extents), times) in seen.iter().zip(&times) {
            let ours = rest.split_off(..times.len() * extents.len()).unwrap_or_default();
            if let Some(error) =
                ours.iter().find_map(|it| it.as_ref().err().filter(|it| it.kind() != ErrorKind::Unsupported))
            {
                failure = Some(error.clone());
                continue;
            }
            let marks = times.iter().zip(ours.chunks(extents.len().max(1))).filter_map(|(&time, found)| {
                let mark = found.iter().zip(extents).try_fold(Mark::default(), |mark, (found, extent)| {
                    let offset = found.as_ref().ok()?.map_or(extent.end, |found| found.offset.min(extent.end));
                    Some(Mark { offsets: mark.offsets + offset, cut: mark.cut || (1..=extent.start).contains(&offset) })
                });
                Some((time, mark?))
            });
            self.counts.insert((*name).clone(), self.volumes[*name].counts(&marks.collect(), settings));
        }
        failure.map_or(Ok(()), Err)
    }
}
