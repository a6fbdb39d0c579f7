//! The monitor's metrics, read from its latest state when they are scraped. What is unknown has no series.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet};
use prometheus_client::metrics::MetricType;
use siding_core::TopicPartition;
use siding_core::engine::PipelineStatus;

use super::board::{Board, lock};
use crate::serve::counter;

pub(super) struct Metrics {
    pub board: Arc<Board>,
    /// The group and status of the pipeline that this process runs.
    pub pipeline: Option<(String, Arc<Mutex<PipelineStatus>>)>,
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

fn gauge<L: EncodeLabelSet>(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: impl IntoIterator<Item = (L, f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}

fn of_partition<'a>(group: &'a str, at: &'a TopicPartition) -> impl EncodeLabelSet + 'a {
    ([("group", group), ("topic", &*at.topic)], [("partition", at.partition)])
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (encoder, state) = (&mut encoder, self.board.state().clone());
        let seconds = |ms: i64| ms as f64 / 1000.0;

        let alerts = state.alerts.iter().map(|episode| (Vec::from_iter(episode.alert.identity()), 1.0));
        gauge(encoder, ("siding_alert", "1 for each alert that fires."), alerts)?;

        let own = self.pipeline.as_ref().map(|(group, status)| (group, lock(status).partitions.clone()));
        let own = own.iter().flat_map(|(group, all)| all.iter().map(|it| (&***group, &it.partition, it.stalled)));
        let watched = state.groups.iter().flat_map(|group| {
            group.partitions.iter().filter_map(|it| Some((&*group.name, &it.partition, it.stalled?)))
        });
        gauge(
            encoder,
            (
                "siding_partition_stalled_seconds",
                "For how long a partition has made no progress while a record waited.",
            ),
            own.chain(watched).map(|(group, at, stalled)| (of_partition(group, at), stalled.as_secs_f64())),
        )?;

        let mut lags = BTreeMap::new();
        for group in state.groups.iter() {
            for it in group.partitions.iter().filter(|it| it.stalled.is_some()) {
                let labels = [("group", &*group.name), ("topic", &*it.partition.topic)];
                *lags.entry(labels).or_default() += it.lag().unwrap_or(0) as f64;
            }
        }
        gauge(encoder, ("siding_group_lag", "Offsets between a group's commits and the end of a topic."), lags)?;

        let topics = || state.letters.iter().map(|(name, topic)| ([("topic", &**name)], topic));
        gauge(
            encoder,
            ("siding_dead_letters_unresolved", "Letters in a dead-letter topic that nobody has replayed or discarded."),
            topics().filter_map(|(labels, topic)| Some((labels, topic.unresolved()? as f64))),
        )?;
        gauge(
            encoder,
            ("siding_dead_letters_expiry_timestamp_seconds", "When retention reaches the oldest unresolved letter."),
            topics().filter_map(|(labels, it)| Some((labels, seconds(it.unresolved().and(it.report.next_expiry)?)))),
        )?;

        let help = "When the alert rules were last evaluated.";
        let mut evaluated =
            encoder.encode_descriptor("siding_evaluated_timestamp_seconds", help, None, MetricType::Gauge)?;
        evaluated.encode_gauge(&seconds(state.evaluated_ms.unwrap_or(0)))?;

        // A pipeline counts the letters that it writes itself.
        if self.pipeline.is_none() {
            let mut letters = BTreeMap::new();
            let scanned = state.letters.values().filter(|topic| topic.scanning.is_none());
            for ([source, reason], count) in scanned.flat_map(|topic| topic.arrived.iter()) {
                *letters.entry([("topic", &**source), ("reason", &**reason)]).or_default() += count;
            }
            counter(encoder, ("siding_dead_letters", "Dead letters written, by source topic."), letters)?;
        }

        let outboxes = self.board.outboxes.iter().enumerate();
        let failures = outboxes
            .map(|(index, it)| ([("receiver", format!("{index}: {:?}", it.target))], it.failures.load(Relaxed)));
        counter(encoder, ("siding_notification_failures", "Requests to a receiver of alerts that failed."), failures)
    }
}
