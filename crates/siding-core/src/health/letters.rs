//! The alerts about a dead-letter topic.

use std::collections::BTreeMap;
use std::time::Duration;

pub use super::arrivals::Arrivals;
use super::arrivals::Stream;
use super::volume::Counts;
use super::{Alert, AlertName, Alerts, DAY_MS, MINUTE_MS, Severity, count, millis, roughly, shell_word};
use crate::TopicPartition;

const MAX_TICKETS: usize = 20;

/// A cause that has unresolved letters.
#[derive(Clone, Debug)]
pub struct Unresolved {
    /// `None` for the rest of a reason, when there are thousands of causes.
    pub id: Option<String>,
    pub reason: String,
    pub pattern: String,
    pub count: u64,
    pub oldest_ms: Option<i64>,
}

/// What is known of one dead-letter topic.
pub struct Facts<'a> {
    pub topic: &'a str,
    pub arrivals: &'a Arrivals,
    pub causes: &'a [Unresolved],
    pub expires_after_ms: Option<i64>,
    /// Whether Kafka has deleted any of its letters.
    pub any_deleted: bool,
    pub volumes: &'a BTreeMap<String, Counts>,
}

impl Facts<'_> {
    pub fn alerts(&self, now_ms: i64, settings: &Alerts) -> Vec<Alert> {
        let mut by_source: BTreeMap<Option<&str>, BTreeMap<&str, Vec<&Stream>>> = BTreeMap::new();
        for stream in &self.arrivals.streams {
            by_source.entry(stream.source.as_deref()).or_default().entry(&stream.reason).or_default().push(stream);
        }
        let mut alerts = Vec::new();
        for (source, reasons) in by_source {
            let volume = source.and_then(|source| self.volumes.get(source)).copied().unwrap_or_default();
            let in_window =
                |streams: &[&Stream], ago_ms| streams.iter().map(|it| it.in_window(ago_ms, now_ms, settings)).sum();
            let recent: Vec<_> = reasons.iter().map(|(&reason, streams)| (in_window(streams, 0), reason)).collect();
            let share = source.and_then(|source| self.share(source, &recent, volume, settings));
            let rates = reasons.iter().filter(|_| self.has_baseline(volume, now_ms, settings));
            let rates =
                rates.filter_map(|(reason, streams)| self.rate(reason, |ago_ms| in_window(streams, ago_ms), settings));
            alerts.extend(
                rates.chain(share).map(|alert| source.iter().fold(alert, |it, source| it.label("source", source))),
            );
        }
        alerts.extend(self.unresolved(now_ms, settings).chain(self.expiring(now_ms, settings)));
        alerts.into_iter().map(|alert| alert.label("topic", self.topic)).collect()
    }

    /// A day before, having no letters means something only if traffic had begun and none has been deleted since.
    fn has_baseline(&self, source: Counts, now_ms: i64, settings: &Alerts) -> bool {
        let earliest_ms = now_ms - DAY_MS - millis(settings.rate.lasting);
        self.arrivals.oldest_ms.is_some_and(|oldest| oldest < earliest_ms) || (source.established && !self.any_deleted)
    }

    fn rate(&self, reason: &str, in_window: impl Fn(i64) -> u64, settings: &Alerts) -> Option<Alert> {
        let rule = settings.rate;
        let elevated = |ago_ms| {
            let letters = in_window(ago_ms);
            letters > rule.trickle && letters as f64 > rule.factor * in_window(ago_ms + DAY_MS) as f64
        };
        (0..=millis(rule.lasting)).step_by(MINUTE_MS as usize).all(elevated).then(|| {
            let evidence = format!(
                "{} in the last {}, against {} a day before, and over {} times as many for {}.",
                count(in_window(0), "letter"),
                settings.window,
                in_window(DAY_MS),
                rule.factor,
                rule.lasting,
            );
            let summary = format!("Far more {reason} letters than a day before are reaching {}", self.topic);
            let command = format!("siding summarize {} --reason {}", self.topic, shell_word(reason));
            Alert::page(AlertName::DeadLetterRateElevated, summary, evidence, command).label("reason", reason)
        })
    }

    fn share(&self, source: &str, reasons: &[(u64, &str)], volume: Counts, settings: &Alerts) -> Option<Alert> {
        let (letters, volume) = (reasons.iter().map(|(count, _)| count).sum::<u64>(), volume.now?);
        let percent = 100.0 * letters as f64 / volume.max(letters) as f64;
        let (most, reason) = reasons.iter().max()?;
        (letters > settings.share.trickle && percent > settings.share.percent).then(|| {
            let summary = format!("{percent:.1}% of {source} is being dead-lettered to {}", self.topic);
            let window = settings.window;
            let evidence = format!("{letters} letters for {volume} records in the last {window}; {most} are {reason}.");
            Alert::page(AlertName::DeadLetterShareHigh, summary, evidence, format!("siding summarize {}", self.topic))
        })
    }

    /// One ticket for each cause, up to a limit. The oldest come first, so the set does not change from round to round.
    fn unresolved(&self, now_ms: i64, settings: &Alerts) -> impl Iterator<Item = Alert> {
        let ages = self.causes.iter().filter_map(|cause| Some((now_ms.saturating_sub(cause.oldest_ms?), cause)));
        let mut overdue: Vec<_> = ages.filter(|&(age_ms, _)| age_ms > millis(settings.unresolved_after)).collect();
        overdue.sort_by_key(|&(age_ms, cause)| (-age_ms, &cause.id));
        let more = match overdue.len().saturating_sub(MAX_TICKETS) {
            0 => String::new(),
            more => format!(" Not listed: {} of this topic.", count(more as u64, "more overdue cause")),
        };
        overdue.into_iter().take(MAX_TICKETS).map(move |(age_ms, cause)| {
            let summary = format!("{} has {} of one cause", self.topic, count(cause.count, "unresolved letter"));
            let evidence = format!("{}: {}. The oldest is {} old.{more}", cause.reason, cause.pattern, span(age_ms));
            let (label, value) = cause.id.as_ref().map_or(("reason", &cause.reason), |id| ("cause", id));
            let command = format!("siding show {} --{label} {} --limit 1", self.topic, shell_word(value));
            let alert = Alert::page(AlertName::DeadLettersUnresolved, summary, evidence, command);
            alert.severity(Severity::Ticket).label(label, value)
        })
    }

    fn expiring(&self, now_ms: i64, settings: &Alerts) -> Option<Alert> {
        let oldest_ms = self.causes.iter().filter_map(|cause| cause.oldest_ms).min()?;
        let retention_ms = self.expires_after_ms?;
        let left_ms = oldest_ms.saturating_add(retention_ms) - now_ms;
        let unresolved = count(self.causes.iter().map(|cause| cause.count).sum(), "unresolved letter");
        let topic = self.topic;
        let evidence = format!(
            "It holds {unresolved} and keeps letters for {}. Replay or discard them, or lengthen its retention; until \
             then, an export keeps a copy.",
            span(retention_ms)
        );
        let command = format!("siding export {topic} -o {topic}.siding");
        expiring(&format!("unresolved letters of {topic}"), left_ms, evidence, command, settings)
    }
}

fn span(ms: i64) -> impl std::fmt::Display {
    roughly(Duration::from_millis(ms.unsigned_abs()))
}

fn expiring(what: &str, left_ms: i64, evidence: String, command: String, settings: &Alerts) -> Option<Alert> {
    (left_ms < millis(settings.expiring.ticket)).then(|| {
        let when = if left_ms > 0 { format!("in {}", span(left_ms)) } else { "at any moment".to_owned() };
        let severity = if left_ms < millis(settings.expiring.page) { Severity::Page } else { Severity::Ticket };
        let summary = format!("Kafka will start to delete {what} {when}");
        Alert::page(AlertName::DeadLettersExpiring, summary, evidence, command).severity(severity)
    })
}

/// The source's retention deletes the first record that a partition owes in `left_ms`.
pub fn owed_expiring(partition: &TopicPartition, owed: u64, left_ms: i64, settings: &Alerts) -> Option<Alert> {
    let evidence = format!(
        "The source holds the only copy of {}. Repair the dead-letter topic, or lengthen the source's retention.",
        count(owed, "bad record")
    );
    let what = format!("records of {partition} that are owed to the dead-letter topic");
    expiring(&what, left_ms, evidence, "siding audit".to_owned(), settings).map(|alert| alert.on(partition))
}

pub fn missing(topic: &str) -> Alert {
    let summary = format!("The dead-letter topic {topic} is missing");
    let evidence = "Its consumer has nowhere to put a bad record. Create it, or correct its name in the watch file.";
    Alert::page(AlertName::DeadLetterUnavailable, summary, evidence.to_owned(), format!("siding audit {topic}"))
        .label("topic", topic)
}

pub fn lost(topic: &str, letters: u64) -> Alert {
    let summary = format!("Kafka deleted {} of {topic}", count(letters, "unresolved letter"));
    let evidence = "Recover them from the source or its producer, and lengthen the retention before more are deleted.";
    Alert::page(AlertName::RecordsLost, summary, evidence.to_owned(), format!("siding audit {topic} --fix"))
        .label("topic", topic)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 100 * DAY_MS;

    /// A source with 100 records a minute for `minutes`, of which `letters(minutes ago)` are dead-lettered.
    fn firing(minutes: i64, letters: impl Fn(i64) -> u64) -> Vec<AlertName> {
        let (settings, mut arrivals) = (Alerts::default(), Arrivals::default());
        arrivals.advance(NOW, &settings);
        for ago in 0..minutes {
            (0..letters(ago)).for_each(|_| arrivals.add(NOW - ago * MINUTE_MS - 1, Some("in"), "Invalid", None));
        }
        let counts = Counts { now: Some(1500), established: minutes > 1470, ..Counts::default() };
        let volumes = &[("in".to_owned(), counts)].into();
        let facts = Facts {
            topic: "dlq",
            arrivals: &arrivals,
            causes: &[],
            expires_after_ms: None,
            any_deleted: false,
            volumes,
        };
        facts.alerts(NOW, &settings).into_iter().map(|alert| alert.name).collect()
    }

    #[test]
    fn a_step_fires_the_share_at_once_and_the_rate_once_it_lasts() {
        let step = |at| move |ago| if ago < at { 31 } else { u64::from(ago % 5 == 0) };
        assert_eq!(firing(2880, step(10)), [AlertName::DeadLetterShareHigh]);
        assert_eq!(firing(2880, step(40)), [AlertName::DeadLetterRateElevated, AlertName::DeadLetterShareHigh]);
    }

    #[test]
    fn a_steady_share_fires_the_share_alone_whenever_it_began() {
        for minutes in [60, 1443, 1460, 1475, 2880] {
            assert_eq!(firing(minutes, |_| 8), [AlertName::DeadLetterShareHigh], "{minutes}");
        }
    }

    #[test]
    fn a_new_trickle_fires_nothing() {
        assert_eq!(firing(2880, |ago| u64::from(ago < 90 && ago % 2 == 0)), []);
    }

    #[test]
    fn old_letters_get_a_ticket_and_then_a_page_before_retention_takes_them() {
        let severities = |age_days: f64| {
            let oldest_ms = Some(NOW - (age_days * DAY_MS as f64) as i64);
            let causes =
                &[Unresolved { id: Some("c".into()), reason: "r".into(), pattern: "p".into(), count: 1, oldest_ms }];
            let (arrivals, volumes) = (&Arrivals::default(), &BTreeMap::new());
            let facts = Facts {
                topic: "dlq",
                arrivals,
                causes,
                expires_after_ms: Some(7 * DAY_MS),
                any_deleted: false,
                volumes,
            };
            facts.alerts(NOW, &Alerts::default()).into_iter().map(|alert| alert.severity).collect::<Vec<_>>()
        };
        assert_eq!(severities(0.9), []);
        assert_eq!(severities(1.1), [Severity::Ticket]);
        assert_eq!(severities(4.1), [Severity::Ticket, Severity::Ticket]);
        assert_eq!(severities(6.1), [Severity::Ticket, Severity::Page]);
    }
}
