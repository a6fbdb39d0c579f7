//! Finding and counting the letters of a page: in the watcher's index where that can tell, or else in the topic.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use siding::letters::{self, Control, Query, Store, Unjudged};
use siding::monitor::WatchedTopic;
use siding_core::letter::{CauseId, Filter, Letter, Place, Timeline};
use siding_pipeline::jq;

use super::{Console, lock};
use crate::letters::Payloads;

/// How many letters can be paged through before the search has to go on from the last.
pub const MOST_LISTED: usize = 1000;
const MOST_VALUES: usize = 10_000;
const LONGEST_VALUE: usize = 200;

/// A letter's place in a list, which is in order of time.
pub type Rank = (Option<i64>, Place);

#[derive(Default)]
pub struct Found {
    pub count: u64,
    pub unresolved: u64,
    pub timeline: Timeline,
    pub breakdown: Breakdown,
    pub unjudged: Unjudged,
    /// Only letters before this are listed, though all are counted.
    before: Option<Rank>,
    newest: BinaryHeap<Reverse<(Rank, bool)>>,
}

impl Found {
    #[inline]
    fn add(&mut self, rank: Rank, resolved: bool) {
        self.count += 1;
        self.unresolved += u64::from(!resolved);
        if let Some(time) = rank.0 {
            self.timeline.add(time);
        }
        if self.before.is_some_and(|before| rank >= before) {
            return;
        }
        if self.newest.len() < MOST_LISTED {
            self.newest.push(Reverse((rank, resolved)));
        } else if let Some(mut oldest) = self.newest.peek_mut().filter(|oldest| oldest.0.0 < rank) {
            *oldest = Reverse((rank, resolved));
        }
    }

    /// Newest first, each with whether it is resolved.
    pub fn listed(&self) -> Vec<(Rank, bool)> {
        self.newest.clone().into_sorted_vec().into_iter().map(|Reverse(letter)| letter).collect()
    }
}

/// What to count letters by.
pub enum Facet {
    Source,
    Partition,
    Field(jq::Program),
}

impl Facet {
    pub fn parse(text: &str) -> Result<Self, jq::CompileError> {
        match text.trim() {
            "source" => Ok(Self::Source),
            "partition" => Ok(Self::Partition),
            name if name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c)) && !name.starts_with('.') => {
                jq::Program::compile(&format!(".{name}")).map(Self::Field)
            }
            code => jq::Program::compile(code).map(Self::Field),
        }
    }

    fn of(&self, letter: &Letter<'_>, payloads: &Payloads) -> Option<String> {
        match self {
            Self::Source => letter.source.topic.map(str::to_owned),
            Self::Partition => Some(match letter.source.partition {
                Some(partition) => format!("{}:{partition}", letter.source.topic.unwrap_or("source")),
                None => letter.partition.to_string(),
            }),
            Self::Field(program) => {
                let record = &letter.original();
                let (topic, partition) =
                    (letter.source.topic.unwrap_or_default(), letter.source.partition.unwrap_or(-1));
                let json = payloads.decode(record).ok()?;
                let value =
                    program.map(json.as_deref().unwrap_or(b"null"), &jq::Variables { topic, partition, record });
                String::from_utf8(value.ok()??).ok()
            }
        }
    }
}

#[derive(Default)]
pub struct Breakdown {
    /// Most first.
    pub values: Vec<(String, u64)>,
    /// Letters that have no such value.
    pub without: u64,
    /// Letters whose value was too long, or came after too many others.
    pub uncounted: u64,
}

/// `None` if the index cannot tell. It knows each letter's cause, time and place.
pub fn in_index(topic: &WatchedTopic, query: &Query, cause: Option<CauseId>, before: Option<Rank>) -> Option<Found> {
    let Filter { since, until, ref partitions, all, .. } = query.filter;
    let causes = cause.iter().map(CauseId::to_string).collect();
    let known = Filter { causes, since, until, partitions: partitions.clone(), all, ..Filter::default() };
    let reaches_further = topic.ignore_before_ms.is_some_and(|first| since.is_none_or(|since| since < first));
    if query.filter != known || query.condition.is_some() || reaches_further {
        return None;
    }
    let survey = lock(&topic.survey);
    let (resolved, mut found) = (&survey.ledger().resolutions.resolved, Found { before, ..Found::default() });
    // Backwards, so that few letters displace one that is listed.
    survey.letters_of(cause)?.rev().for_each(|(place, time)| {
        let is_resolved = resolved.contains(place);
        if (all || !is_resolved) && known.covers(place, time) {
            found.add((time, place), is_resolved);
        }
    });
    Some(found)
}

pub fn in_topic(
    console: &Console,
    topic: &str,
    query: &Query,
    facet: Option<&Facet>,
    before: Option<Rank>,
    control: &Control,
) -> letters::Result<Found> {
    let (mut found, mut values) = (Found { before, ..Found::default() }, HashMap::<String, u64>::new());
    let unjudged = Store::topic(&mut console.new_reader()?, topic)?.select(query, control, |letter, resolved| {
        found.add((letter.record.timestamp, letter.place()), resolved);
        match facet.map(|facet| facet.of(letter, &console.payloads)) {
            Some(Some(value))
                if value.len() <= LONGEST_VALUE && (values.len() < MOST_VALUES || values.contains_key(&value)) =>
            {
                *values.entry(value).or_default() += 1;
            }
            Some(Some(_)) => found.breakdown.uncounted += 1,
            Some(None) => found.breakdown.without += 1,
            None => {}
        }
        Ok(())
    })?;
    found.breakdown.values = values.into_iter().collect();
    found.breakdown.values.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(Found { unjudged, ..found })
}
