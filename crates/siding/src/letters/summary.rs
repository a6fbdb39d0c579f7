//! Counting a topic's letters, once or without pause.

use std::collections::BTreeMap;

use serde::Serialize;
use siding_core::Offset;
use siding_core::letter::{CauseId, Counts, Extents, Letter, Parser, Place, Retention, Summary};
use siding_kafka::Reader;

use super::query::Judge;
use super::store::{Pass, read_if_allowed};
use super::topic::{self, GO_ON};
use super::{Control, Ledger, LetterTopic, Query, Result, Stage, Store, Unjudged};

/// What `siding summarize` says of one topic. Times are milliseconds since the epoch.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub topic: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub retention: Retention,
    /// From when retention may delete the oldest unresolved letter.
    pub next_expiry: Option<i64>,
    /// Whether a later letter with the same key can delete an earlier one.
    pub compacted: bool,
    pub unjudged: Unjudged,
    /// Why the ledger could not be read. Every letter then counts as unresolved.
    pub ledger_problem: Option<String>,
}

impl Report {
    fn new(topic: &LetterTopic, ledger: &Ledger, summary: &Summary) -> Self {
        let (counts, retention) =
            (summary.counts(), ledger.resolutions.retention(topic.retention_ms(), &topic.extents));
        let kept_for = retention.ms.filter(|&ms| ms >= 0);
        Self {
            topic: topic.name.clone(),
            next_expiry: counts.oldest_unresolved.zip(kept_for).map(|(oldest, ms)| oldest.saturating_add(ms)),
            counts,
            retention,
            compacted: topic.is_compacted(),
            unjudged: Unjudged::default(),
            ledger_problem: None,
        }
    }
}

/// Counts the letters that match a query, in one pass.
pub fn summarize(store: &mut Store<'_>, query: &Query, control: &Control) -> Result<Report> {
    let (mut summary, mut pass) = (Summary::new(query.filter.all), Pass::default());
    store.pass(query, &mut pass, control, |met| {
        if met.matches {
            summary.add(met.letter, met.resolved);
        }
        Ok(())
    })?;
    let mut report = Report::new(&store.topic, &store.ledger, &summary);
    if store.is_archive() {
        report.retention = Retention::default();
    }
    Ok(Report { unjudged: pass.unjudged, ledger_problem: store.ledger_problem.clone(), ..report })
}

/// A summary that is kept up to date by reading only what is new.
///
/// It keeps eight bytes a letter, to count again when letters are resolved or deleted. Past six million letters it
/// keeps none, and reads the topic again at such times.
pub struct Survey {
    query: Query,
    topic: LetterTopic,
    ledger: Ledger,
    ledger_problem: Option<String>,
    parser: Parser,
    summary: Summary,
    /// By partition, the offset from which letters are still to be counted, and that from which they are news.
    counted: BTreeMap<i32, Offset>,
    announced: BTreeMap<i32, Offset>,
}

impl Survey {
    /// The query's `limit` and `within` do not apply.
    pub fn new(topic: &str, query: Query) -> Self {
        Self {
            topic: LetterTopic { name: topic.to_owned(), ..LetterTopic::default() },
            ledger: Ledger::new(topic, None),
            ledger_problem: None,
            parser: Parser::new(query.hints.clone()),
            summary: Summary::indexed(query.filter.all),
            counted: BTreeMap::new(),
            announced: BTreeMap::new(),
            query,
        }
    }

    /// Reads what is new, and hands over each matching letter once. After an error it goes on where it stopped.
    pub fn update(&mut self, reader: &mut Reader, control: &Control, mut each: impl FnMut(&Letter<'_>)) -> Result<()> {
        let now = LetterTopic::describe(reader.admin(), &self.topic.name)?;
        if now.id != self.topic.id {
            *self = Self::new(&now.name, std::mem::take(&mut self.query));
            self.ledger = Ledger::new(&now.name, now.id.clone());
        }
        let mut ledger = self.ledger.clone();
        self.ledger_problem = read_if_allowed(&mut ledger, reader)?;
        let starts = |topic: &LetterTopic| topic.extents.values().map(|extent| extent.start).collect::<Vec<_>>();
        let is_stale = ledger.resolutions != self.ledger.resolutions || starts(&now) != starts(&self.topic);
        (self.topic, self.ledger) = (now, ledger);
        let resolved = &self.ledger.resolutions.resolved;
        if is_stale && !self.summary.recount(resolved, &self.topic.extents) {
            (self.summary, self.counted) = (Summary::indexed(self.query.filter.all), BTreeMap::new());
        }

        let mut unread: Extents = self.query.filter.narrow(&self.topic.extents);
        for (partition, extent) in &mut unread {
            extent.start = self.counted.get(partition).map_or(extent.start, |&next| next.max(extent.start));
        }
        let ranges = topic::ranges(&self.topic.name, &unread);
        let (mut judge, mut count) =
            (Judge::new(&self.query), control.counter(Stage::Reading, topic::offsets_in(&unread)));
        let ends = topic::scan(reader, &ranges, |at, record| {
            count()?;
            let letter = self.parser.read(at.partition, &record);
            if judge.matches(&letter)? {
                self.summary.add(&letter, resolved.contains(letter.place()));
                let announced = self.announced.entry(at.partition).or_default();
                if record.offset >= *announced {
                    *announced = record.offset + 1;
                    each(&letter);
                }
            }
            self.counted.insert(at.partition, record.offset + 1);
            GO_ON
        })?;
        self.counted.extend(unread.into_keys().zip(ends));
        Ok(())
    }

    /// The topic as the last update found it.
    pub fn topic(&self) -> &LetterTopic {
        &self.topic
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn report(&self) -> Report {
        Report { ledger_problem: self.ledger_problem.clone(), ..Report::new(&self.topic, &self.ledger, &self.summary) }
    }

    /// The place and time of each letter, or each of one cause, resolved or not. `None` if there are too many to keep.
    pub fn letters_of(&self, cause: Option<CauseId>) -> Option<impl DoubleEndedIterator<Item = (Place, Option<i64>)>> {
        self.summary.letters_of(cause)
    }
}
