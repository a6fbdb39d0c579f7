//! The alerts that a running pipeline raises from what it knows of itself.

use std::collections::BTreeMap;

use super::groups::Loss;
use super::{Alert, AlertName, Alerts, count, letters, millis, roughly, shell_word};
use crate::TopicPartition;
use crate::engine::{PartitionStatus, PipelineStatus, Trouble};

/// A counter, and when it last rose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rising {
    total: u64,
    rose_ms: Option<i64>,
}

impl Rising {
    /// Whether it has risen within `lost_for`.
    pub fn lately(&mut self, total: u64, now_ms: i64, settings: &Alerts) -> bool {
        if total > std::mem::replace(&mut self.total, total) {
            self.rose_ms = Some(now_ms);
        }
        self.rose_ms.is_some_and(|rose_ms| now_ms - rose_ms < millis(settings.lost_for))
    }
}

pub struct OwnPipeline {
    group: String,
    dead_letter_topic: String,
    dropped: Rising,
    lost: BTreeMap<TopicPartition, Rising>,
}

impl OwnPipeline {
    pub fn new(group: &str, dead_letter_topic: &str) -> Self {
        let (group, dead_letter_topic) = (group.to_owned(), dead_letter_topic.to_owned());
        Self { group, dead_letter_topic, dropped: Rising::default(), lost: BTreeMap::new() }
    }

    /// `expires_after_ms` gives a source topic's retention, where it has one that is known.
    pub fn alerts(
        &mut self,
        status: &PipelineStatus,
        expires_after_ms: impl Fn(&str) -> Option<i64>,
        now_ms: i64,
        settings: &Alerts,
    ) -> Vec<Alert> {
        let mut alerts = Vec::from_iter(self.dead_letters_unavailable(status, now_ms, settings));
        let patience = settings.sink_unavailable_after;
        let sink_down = status.sink.as_ref().filter(|sink| sink.lasted >= patience.0);
        alerts.extend(sink_down.map(|sink| self.sink_unavailable(sink, status)));
        // The sink's trouble is dated from its first failure, which a timeout puts well after the stall began.
        let sink_about_to_page =
            patience <= settings.stuck_after && status.sink.as_ref().is_some_and(|sink| sink.lasted * 3 >= patience.0);

        for partition in &status.partitions {
            if !partition.stalled.is_zero() && partition.stalled >= settings.stuck_after.0 {
                let owing = partition.owed > 0 && status.dead_letters.is_some();
                alerts.push(Alert {
                    covered: owing || sink_down.is_some() || sink_about_to_page,
                    ..self.stuck(partition)
                });
            }
            if let Some((_, Some(written_ms))) = partition.first_owed.filter(|_| status.dead_letters.is_some())
                && let Some(retention_ms) = expires_after_ms(&partition.partition.topic)
            {
                let left_ms = written_ms.saturating_add(retention_ms) - now_ms;
                alerts.extend(letters::owed_expiring(&partition.partition, partition.owed, left_ms, settings));
            }
        }
        for (at, records) in &status.lost {
            if self.lost.entry(at.clone()).or_default().lately(*records, now_ms, settings) {
                let (topic, partition) = (at.topic.to_string(), Some(at.partition));
                alerts
                    .push(Loss { topic, partition, records: *records, at_ms: now_ms, idle: false }.alert(&self.group));
            }
        }
        alerts.into_iter().map(|alert| alert.label("group", &self.group)).collect()
    }

    fn dead_letters_unavailable(&mut self, status: &PipelineStatus, now_ms: i64, settings: &Alerts) -> Option<Alert> {
        if !self.dropped.lately(status.dropped, now_ms, settings) && status.dead_letters.is_none() {
            return None;
        }
        let (group, topic) = (&self.group, &self.dead_letter_topic);
        let summary = match status.dead_letters {
            Some(_) => format!("{group} cannot write to its dead-letter topic {topic}"),
            None => format!("{group} dropped bad records that {topic} did not take"),
        };
        let owed: u64 = status.partitions.iter().map(|partition| partition.owed).sum();
        let evidence = [
            status.dead_letters.as_ref().map(|trouble| format!("{}.", trouble.problem.trim_end_matches('.'))),
            (owed > 0).then(|| format!("Owed, and kept in the source until it can: {}.", count(owed, "record"))),
            (status.dropped > 0)
                .then(|| format!("Dropped, and named in the log: {}.", count(status.dropped, "record"))),
        ];
        let evidence = evidence.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Some(
            Alert::page(AlertName::DeadLetterUnavailable, summary, evidence, format!("siding audit {topic}"))
                .label("topic", topic),
        )
    }

    fn sink_unavailable(&self, sink: &Trouble, status: &PipelineStatus) -> Alert {
        let waiting: Vec<_> =
            status.partitions.iter().filter_map(|it| Some((&it.partition, it.waiting.as_ref()?.0))).collect();
        let first = waiting.first().map(|(partition, offset)| format!(", the first at {partition}:{offset}"));
        let summary =
            format!("Every call that {} made to its sink has failed for {}", self.group, roughly(sink.lasted));
        let evidence = format!(
            "{}. Records wait on {}{}, and go on once the sink answers.",
            sink.problem.trim_end_matches('.'),
            count(waiting.len() as u64, "partition"),
            first.unwrap_or_default(),
        );
        Alert::page(AlertName::SinkUnavailable, summary, evidence, format!("siding stuck {}", shell_word(&self.group)))
    }

    fn stuck(&self, status: &PartitionStatus) -> Alert {
        let partition = &status.partition;
        let summary = format!("{} has made no progress on {partition} for {}", self.group, roughly(status.stalled));
        let (evidence, command) = match &status.waiting {
            Some((offset, why)) => {
                (format!("{partition}:{offset} waits: {why}."), format!("siding show {partition}:{offset}"))
            }
            None => ("A record waits.".to_owned(), format!("siding stuck {}", shell_word(&self.group))),
        };
        Alert::page(AlertName::PartitionStuck, summary, evidence, command).on(partition)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn starting(own: &mut OwnPipeline, status: &PipelineStatus, now_ms: i64) -> Vec<AlertName> {
        let alerts = own.alerts(status, |_| None, now_ms, &Alerts::default());
        alerts.into_iter().filter(|alert| !alert.covered).map(|alert| alert.name).collect()
    }

    #[test]
    fn a_sink_that_is_down_is_one_page_however_many_partitions_wait() {
        let stalled = |partition| PartitionStatus {
            partition: TopicPartition::new("in", partition),
            stalled: Duration::from_secs(95),
            waiting: Some((7, "503".to_owned())),
            owed: 0,
            first_owed: None,
        };
        let mut own = OwnPipeline::new("g", "dlq");
        let mut status = PipelineStatus { partitions: (0..2).map(stalled).collect(), ..PipelineStatus::default() };
        assert_eq!(starting(&mut own, &status, 0), [AlertName::PartitionStuck; 2]);
        for (seconds, expected) in [(30, &[][..]), (65, &[AlertName::SinkUnavailable])] {
            status.sink = Some(Trouble { lasted: Duration::from_secs(seconds), problem: "503".to_owned() });
            assert_eq!(starting(&mut own, &status, 0), expected);
        }
    }

    #[test]
    fn a_drop_pages_for_an_hour_after_the_last() {
        let (mut own, status) = (OwnPipeline::new("g", "dlq"), PipelineStatus { dropped: 1, ..Default::default() });
        assert_eq!(starting(&mut own, &status, 0), [AlertName::DeadLetterUnavailable]);
        assert_eq!(starting(&mut own, &status, 3_599_000), [AlertName::DeadLetterUnavailable]);
        assert_eq!(starting(&mut own, &status, 3_600_000), []);
    }
}
