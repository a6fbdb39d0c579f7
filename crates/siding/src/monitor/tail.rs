//! Follows one dead-letter topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use siding_core::Reason;
use siding_core::health::groups::TopicSample;
use siding_core::health::letters::{Arrivals, Facts, Unresolved};
use siding_core::health::volume::Counts;
use siding_core::health::{Alert, Alerts, TopicSettings};
use siding_core::letter::{CauseCount, Extents, Filter, Hints};
use siding_kafka::Reader;

use super::board::lock;
use super::scope::DeadLetterTopic;
use crate::letters::{self, Control, Progress, Query, Report, Survey, now_ms};

/// A dead-letter topic as the monitor last saw it.
#[derive(Clone)]
pub struct WatchedTopic {
    /// Its causes and reasons count the unresolved letters.
    pub report: Arc<Report>,
    /// Set until the first scan has ended. The report counts only part of the topic until then.
    pub scanning: Option<Progress>,
    /// Why it cannot be read just now. The report is then as last seen.
    pub problem: Option<String>,
    /// When the report was last known to be true.
    pub seen_ms: Option<i64>,
    /// What the watch file says of its letters.
    pub hints: Hints,
    /// Letters written before this are not counted.
    pub ignore_before_ms: Option<i64>,
    /// The topics that its letters come from, as far as they are known.
    pub sources: Vec<String>,
    /// Letters since a day before the watch began, by source and reason. With no source, the topic's own name stands in.
    pub arrived: Arc<Vec<([String; 2], u64)>>,
    /// The monitor holds this while it reads, so lock it only where blocking is allowed.
    pub survey: Arc<Mutex<Survey>>,
}

impl WatchedTopic {
    /// `None` while that is not known.
    pub fn unresolved(&self) -> Option<u64> {
        (self.scanning.is_none() && self.problem.is_none()).then_some(self.report.counts.unresolved)
    }
}

/// All that can change what a topic's report says.
#[derive(Clone, PartialEq)]
pub(super) struct Standing {
    pub topic: TopicSample,
    pub ledger: Option<Result<TopicSample, String>>,
    pub settings: Option<TopicSettings>,
}

pub(super) struct Tail {
    pub watched: DeadLetterTopic,
    pub view: WatchedTopic,
    pub arrivals: Arrivals,
    pub topic_id: Option<String>,
    /// The source of letters that name none, going by the topic's name.
    pub likely_source: Option<String>,
    /// Why the latest read failed, if Kafka was the cause.
    pub failure: Option<siding_kafka::Error>,
    /// What the report is up to date with.
    read: Option<Standing>,
    /// Sources stay known when their letters are resolved, since the next letter will come from there too.
    sources: BTreeSet<String>,
    alerts: Vec<Alert>,
}

impl Tail {
    pub fn new(watched: DeadLetterTopic, topic_id: Option<String>) -> Self {
        let filter = Filter { since: watched.ignore_before_ms, ..Filter::default() };
        let survey = Survey::new(&watched.topic, Query { filter, hints: watched.hints.clone(), ..Query::default() });
        let view = WatchedTopic {
            report: Arc::new(survey.report()),
            scanning: Some(Progress::default()),
            problem: None,
            seen_ms: None,
            hints: watched.hints.clone(),
            ignore_before_ms: watched.ignore_before_ms,
            sources: Vec::new(),
            arrived: Arc::default(),
            survey: Arc::new(Mutex::new(survey)),
        };
        let sources = watched.hints.assume_source.iter().cloned().collect();
        let (arrivals, likely_source, failure, read, alerts) = Default::default();
        Self { watched, view, arrivals, topic_id, likely_source, failure, read, sources, alerts }
    }

    pub fn is_behind(&self, standing: &Standing) -> bool {
        self.read.as_ref() != Some(standing)
    }

    /// Reads what is new until `deadline`, and returns how many unresolved letters Kafka has deleted since last time.
    pub fn read(&mut self, reader: &mut Reader, standing: &Standing, deadline: Instant) -> u64 {
        let (control, began_ms) = (Control::default(), now_ms());
        let seen_ms = self.view.seen_ms;
        let shared = self.view.survey.clone();
        let mut survey = lock(&shared);
        let extents_before = survey.topic().extents.clone();
        let mut added = 0_u64;
        let result = survey.update(reader, &control, |letter| {
            added += 1;
            if added.is_multiple_of(256) && Instant::now() >= deadline {
                control.cancel();
            }
            // A person chose to skip those, and needs no page about it.
            if !(letter.is_sidings_own() && letter.reason == Reason::Skipped.name()) {
                // Whatever its timestamp says, a letter that was not there last time has arrived since.
                let stamped = letter.record.timestamp.unwrap_or(0).min(began_ms);
                let at_ms = seen_ms.map_or(stamped, |seen_ms| stamped.max(seen_ms));
                let source = letter.source.topic.or(self.likely_source.as_deref());
                self.arrivals.add(at_ms, source, &letter.reason, letter.group);
            }
        });
        let before = std::mem::replace(&mut self.view.report, Arc::new(survey.report()));
        self.view.problem = None;
        match result {
            Ok(()) => (self.read, self.view.scanning) = (Some(standing.clone()), None),
            Err(letters::Error::Cancelled) => {
                // A topic that is too large to index is scanned anew when letters are resolved or deleted.
                let began_anew = (self.view.report.counts.letters < before.counts.letters).then(Progress::default);
                self.view.scanning = self.view.scanning.or(began_anew).map(|it| advanced(it, control.progress()));
            }
            Err(error) => {
                self.view.problem = Some(error.to_string());
                if let letters::Error::Kafka(error) = error {
                    self.failure = Some(error);
                }
            }
        }
        self.note_sources();
        let arrived = self
            .arrivals
            .totals()
            .map(|(source, reason, total)| ([source.unwrap_or(&self.watched.topic), reason].map(str::to_owned), total));
        self.view.arrived = Arc::new(arrived.collect());

        // Transaction markers and ignored letters have offsets too, so the count of letters must bear a loss out.
        let report = &self.view.report;
        let gone = (before.counts.unresolved + added).saturating_sub(report.counts.unresolved);
        let lost =
            report.retention.lost.zip(before.retention.lost).map_or(0, |(now, before)| now.saturating_sub(before));
        seen_ms.map_or(0, |_| lost.min(gone + deleted_unseen(&extents_before, &survey.topic().extents)))
    }

    fn note_sources(&mut self) {
        const MOST: usize = 1000;
        let named = self.view.report.counts.causes.iter().flat_map(|cause| &cause.sources);
        for source in named.filter_map(|origin| origin.topic.as_deref()).chain(self.arrivals.sources()) {
            if self.sources.len() < MOST && !self.sources.contains(source) {
                self.sources.insert(source.to_owned());
            }
        }
        let likely = self.likely_source.iter().filter(|_| self.sources.is_empty());
        self.view.sources = self.sources.iter().chain(likely).cloned().collect();
    }

    /// While the topic cannot be seen, its alerts stay as they were.
    pub fn alerts(&mut self, volumes: &BTreeMap<String, Counts>, settings: &Alerts) -> &[Alert] {
        if self.view.unresolved().is_some() {
            let report = &self.view.report;
            let cause = |cause: &CauseCount| Unresolved {
                id: cause.id.map(|id| id.to_string()),
                reason: cause.reason.clone(),
                pattern: cause.pattern.clone(),
                count: cause.count,
                oldest_ms: cause.first_seen,
            };
            let facts = Facts {
                topic: &report.topic,
                arrivals: &self.arrivals,
                causes: &report.counts.causes.iter().map(cause).collect::<Vec<_>>(),
                expires_after_ms: report.retention.ms.filter(|&ms| ms >= 0),
                any_deleted: report.retention.deleted > Some(0) || self.watched.ignore_before_ms.is_some(),
                volumes,
            };
            self.alerts =
                facts.alerts(now_ms(), settings).into_iter().map(|it| it.labelled(&self.watched.labels)).collect();
        }
        &self.alerts
    }
}

/// Each slice of a scan counts only what was left when it began.
fn advanced(before: Progress, slice: Progress) -> Progress {
    Progress { done: before.done + slice.done, total: before.done + slice.total, ..slice }
}

/// Offsets that were written and deleted between two looks. One alone in a partition may be a transaction's marker.
fn deleted_unseen(before: &Extents, now: &Extents) -> u64 {
    before.values().zip(now.values()).map(|(before, now)| now.start - before.end).filter(|&gap| gap > 1).sum::<i64>()
        as u64
}
