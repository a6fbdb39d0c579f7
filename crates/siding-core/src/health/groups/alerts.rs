//! What is said of a stuck partition, and the alerts about a group.

use super::report::{GroupReport, Kind, Loss, PartitionReport, Stall};
use crate::TopicPartition;
use crate::health::{Alert, AlertName, Alerts, Severity, count, letters, roughly, shell_word};

impl Stall {
    /// Why the partition stands still, in a sentence that leaves out the suspect.
    pub fn explain(&self, partition: &PartitionReport) -> String {
        let holder = self.owner.as_ref().map_or("its consumer".to_owned(), |owner| format!("its consumer, {owner},"));
        match self.kind {
            Kind::BlockingRecord => format!("{holder} does not get past a record"),
            Kind::NoConsumers => "the group has no members".to_owned(),
            Kind::NeverCommitted => format!("{holder} has never committed here"),
            Kind::OpenTransaction => format!(
                "a producer's transaction that began at offset {} is still open, and holds back every read_committed consumer",
                self.transaction.unwrap_or_default()
            ),
            Kind::RecordsLost => format!(
                "Kafka deleted {} before the group read them; the partition now starts at {}",
                count(self.deleted_unread, "record"),
                partition.start.unwrap_or_default()
            ),
            Kind::OwedDeadLetters => {
                format!("{} could not be written to the dead-letter topic yet", count(self.owed, "bad record"))
            }
        }
    }

    /// What to do, and the command for it.
    pub fn next_step(&self, group: &str, partition: &TopicPartition) -> (&'static str, String) {
        let group = shell_word(group);
        let again = format!("siding stuck {group}");
        match (self.kind, &self.suspect) {
            (Kind::OwedDeadLetters, _) => {
                ("repair the dead-letter topic, and the pipeline writes them by itself", "siding audit".to_owned())
            }
            (Kind::OpenTransaction, _) => (
                "restart the producer or wait for its transaction to time out",
                format!(
                    "kafka-transactions.sh describe-producers --topic {} --partition {}",
                    partition.topic, partition.partition
                ),
            ),
            (Kind::RecordsLost, _) => ("recover them from their producer, and restart the consumer", again),
            _ if self.abandoned => ("start the consumer, or delete the group if nobody needs it", again),
            (_, Some(suspect)) if suspect.odd => (
                "fix the consumer, or set the record aside",
                format!("siding skip {group} {partition}:{}", suspect.offset),
            ),
            (Kind::NoConsumers, _) => ("start the consumer", again),
            (_, Some(suspect)) => {
                ("look at the consumer's log and at the record", format!("siding show {partition}:{}", suspect.offset))
            }
            (_, None) => ("look at the consumer's log", again),
        }
    }
}

/// `expires_after_ms` gives a topic's retention, where it has one that is known.
pub fn alerts(
    group: &GroupReport,
    expires_after_ms: impl Fn(&str) -> Option<i64>,
    now_ms: i64,
    settings: &Alerts,
) -> Vec<Alert> {
    let stalls = || group.partitions.iter().filter_map(|partition| Some((partition, partition.stall.as_deref()?)));
    let mut alerts: Vec<_> = group.losses.iter().map(|loss| loss.alert(&group.name)).collect();
    for (partition, stall) in stalls() {
        if stall.waiting {
            let lost_here = |loss: &Loss| {
                *loss.topic == *partition.partition.topic && loss.partition == Some(partition.partition.partition)
            };
            let covered = stall.kind == Kind::OwedDeadLetters || group.losses.iter().any(lost_here);
            alerts.push(Alert { covered, ..stuck(&group.name, partition, stall) });
        }
        let expiry = stall.first_owed_ms.zip(expires_after_ms(&partition.partition.topic));
        let left_ms = expiry.map(|(written_ms, retention_ms)| written_ms.saturating_add(retention_ms) - now_ms);
        alerts
            .extend(left_ms.and_then(|left| letters::owed_expiring(&partition.partition, stall.owed, left, settings)));
    }

    let owing: Vec<_> = stalls().filter(|(_, stall)| stall.owed > 0).collect();
    if let Some((first, _)) = owing.first() {
        let owed = count(owing.iter().map(|(_, stall)| stall.owed).sum(), "record");
        alerts.push(Alert::page(
            AlertName::DeadLetterUnavailable,
            format!("{} owes {owed} to its dead-letter topic", group.name),
            format!(
                "The topic is missing or refuses writes; the pipeline's log says which. The records stay in their source, \
                 on {}, the first at {}:{}. They are written once the topic takes them.",
                count(owing.len() as u64, "partition"),
                first.partition,
                first.committed.unwrap_or_default(),
            ),
            format!("siding stuck {}", shell_word(&group.name)),
        ));
    }
    alerts.into_iter().map(|alert| alert.label("group", &group.name)).collect()
}

fn stuck(group: &str, report: &PartitionReport, stall: &Stall) -> Alert {
    let partition = &report.partition;
    let committed = report.committed.map_or("No commit".to_owned(), |offset| format!("Committed {offset}"));
    let suspect = match (&stall.suspect, &stall.unreadable) {
        (Some(suspect), _) => format!(" Suspect {partition}:{}: {}.", suspect.offset, suspect.diagnosis),
        (None, Some(why)) => format!(" The records that wait cannot be read: {why}."),
        (None, None) => String::new(),
    };
    let (advice, command) = stall.next_step(group, partition);
    let evidence = format!(
        "{committed}, lag {}: {} ({}).{suspect} Next, {advice}.",
        report.lag().unwrap_or_default(),
        stall.explain(report),
        stall.kind.name(),
    );
    let summary = format!("{group} has made no progress on {partition} for {}", roughly(stall.lasted));
    let severity = if stall.abandoned { Severity::Ticket } else { Severity::Page };
    Alert::page(AlertName::PartitionStuck, summary, evidence, command).severity(severity).on(partition)
}

impl Loss {
    pub fn alert(&self, group: &str) -> Alert {
        let topic = &self.topic;
        let (summary, evidence) = match self.partition {
            Some(partition) => (
                format!(
                    "Kafka deleted {} of {topic}:{partition} that {group} still needed",
                    count(self.records, "record")
                ),
                "Retention or a deletion passed the group's commit. Recover the records from their producer, and \
                 lengthen the topic's retention if the consumer is still behind.",
            ),
            None => (
                format!("The offsets of {group} on {topic} are gone"),
                "The group was deleted, or its offsets expired while it had no members. When it starts again it will \
                 skip or repeat records, as its auto.offset.reset says: set its offsets first.",
            ),
        };
        let command = format!("siding stuck {}", shell_word(group));
        let alert = Alert::page(AlertName::RecordsLost, summary, evidence.to_owned(), command).label("topic", topic);
        let alert = self.partition.into_iter().fold(alert, |alert, partition| alert.label("partition", partition));
        alert.severity(if self.idle { Severity::Ticket } else { Severity::Page })
    }
}
