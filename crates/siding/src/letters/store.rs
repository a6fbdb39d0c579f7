//! Where letters lie: a topic, or an archive of one.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use siding_core::Record;
use siding_core::letter::ledger::Resolutions;
use siding_core::letter::{Extents, Letter, LetterSet, Parser};
use siding_kafka::{ErrorKind, Reader};

use super::query::Judge;
use super::topic::{self, GO_ON};
use super::{Control, Error, Ledger, LetterTopic, Query, Result, Stage, Unjudged, archive};

pub struct Store<'a> {
    pub topic: LetterTopic,
    pub ledger: Ledger,
    /// Why the ledger could not be read. Every letter then counts as unresolved.
    pub ledger_problem: Option<String>,
    pub(super) shelf: Shelf<'a>,
}

pub(super) enum Shelf<'a> {
    Kafka(&'a mut Reader),
    Archive(PathBuf),
}

/// What a pass over a store has met besides letters.
#[derive(Default)]
pub(super) struct Pass {
    pub unjudged: Unjudged,
    /// The offsets that hold no letter, if they were asked for.
    pub gaps: Option<LetterSet>,
    /// Whether partitions are read one after another, which is slower but gives the same order every time.
    pub in_turn: bool,
}

/// A letter that a pass has come to.
pub(super) struct Met<'a> {
    pub letter: &'a Letter<'a>,
    pub resolutions: &'a Resolutions,
    pub matches: bool,
    pub resolved: bool,
    pub selected: bool,
}

impl<'a> Store<'a> {
    /// A topic as it is now. The reader must be [`Committed`](siding_kafka::Isolation::Committed).
    pub fn topic(reader: &'a mut Reader, name: &str) -> Result<Self> {
        let topic = LetterTopic::describe(reader.admin(), name)?;
        let mut ledger = Ledger::new(name, topic.id.clone());
        let ledger_problem = read_if_allowed(&mut ledger, reader)?;
        Ok(Self { topic, ledger, ledger_problem, shelf: Shelf::Kafka(reader) })
    }

    /// An archive, whose letters are resolved if they were when it was written. It must be of the topic named, if any.
    pub fn archive(path: &Path, name: Option<&str>) -> Result<Self> {
        let archive::Head { topic, topic_id, extents, resolutions, .. } = archive::Reader::open(path)?.head;
        if let Some(name) = name.filter(|name| *name != topic) {
            let path = path.display();
            return Err(Error::Usage(format!("{path} holds letters of `{topic}`, not `{name}`; leave the topic out")));
        }
        let mut ledger = Ledger::new(&topic, topic_id.clone());
        ledger.resolutions = resolutions;
        let topic = LetterTopic { name: topic, id: topic_id, extents, ..LetterTopic::default() };
        Ok(Self { topic, ledger, ledger_problem: None, shelf: Shelf::Archive(path.to_owned()) })
    }

    pub fn is_archive(&self) -> bool {
        matches!(self.shelf, Shelf::Archive(_))
    }

    /// Hands over the selected letters, by partition and offset, each with whether it is resolved.
    pub fn select(
        &mut self,
        query: &Query,
        control: &Control,
        mut each: impl FnMut(&Letter<'_>, bool) -> Result<()>,
    ) -> Result<Unjudged> {
        let mut pass = Pass { in_turn: true, ..Pass::default() };
        self.pass(query, &mut pass, control, |met| if met.selected { each(met.letter, met.resolved) } else { Ok(()) })?;
        Ok(pass.unjudged)
    }

    /// Hands over every letter that a query has to look at, until its limit is reached.
    pub(super) fn pass(
        &mut self,
        query: &Query,
        pass: &mut Pass,
        control: &Control,
        mut each: impl FnMut(Met<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut unread = self.extents_of(query)?;
        let parts: Vec<Extents> = match (pass.in_turn || query.filter.limit.is_some()) && !self.is_archive() {
            true => unread.iter().map(|(&partition, extent)| [(partition, extent.clone())].into()).collect(),
            false => vec![unread.clone()],
        };
        let mut gaps = pass.gaps.as_mut().filter(|_| !self.is_archive());
        let (mut parser, mut judge) = (Parser::new(query.hints.clone()), Judge::new(query));
        let mut count = control.counter(Stage::Reading, topic::offsets_in(&unread));
        let (resolutions, mut room) = (&self.ledger.resolutions, query.filter.limit.unwrap_or(u64::MAX));
        for part in parts {
            if room == 0 {
                break;
            }
            self.shelf.scan(&self.topic.name, &part, |partition, record| {
                count()?;
                if let Some((gaps, unread)) = gaps.as_mut().and_then(|gaps| Some((gaps, unread.get_mut(&partition)?))) {
                    gaps.insert_range(partition, unread.start..record.offset);
                    unread.start = record.offset + 1;
                }
                let letter = &parser.read(partition, &record);
                let (matches, resolved) = (judge.matches(letter)?, resolutions.resolved.contains(letter.place()));
                let selected = matches && (query.filter.all || !resolved);
                each(Met { letter, resolutions, matches, resolved, selected })?;
                room -= u64::from(selected);
                if room == 0 { Ok(ControlFlow::Break(())) } else { GO_ON }
            })?;
        }
        if let Some(gaps) = gaps.filter(|_| room > 0) {
            unread.into_iter().for_each(|(partition, rest)| gaps.insert_range(partition, rest));
        }
        pass.unjudged = judge.unjudged;
        Ok(())
    }

    /// The offsets that can hold a query's letters.
    fn extents_of(&self, query: &Query) -> Result<Extents> {
        let LetterTopic { name, extents, .. } = &self.topic;
        if let Some(missing) = query.filter.partitions.iter().find(|partition| !extents.contains_key(partition)) {
            let last = extents.len().saturating_sub(1);
            return Err(Error::Usage(format!("`{name}` has no partition {missing}; its partitions are 0 to {last}")));
        }
        let mut extents = query.filter.narrow(extents);
        if let Some(within) = &query.within {
            extents.retain(|partition, extent| {
                extent.end = extent.end.min(within.get(partition).map_or(0, |within| within.end));
                !extent.is_empty()
            });
        }
        match (&self.shelf, query.filter.since) {
            (Shelf::Kafka(reader), Some(since_ms)) => topic::since(reader.admin(), name, extents, since_ms),
            _ => Ok(extents),
        }
    }
}

/// Whoever may read a topic but not its ledger can still look at its letters. Gives the reason in that case.
pub(super) fn read_if_allowed(ledger: &mut Ledger, reader: &mut Reader) -> Result<Option<String>> {
    match ledger.read(reader, |_, _| {}) {
        Err(Error::Kafka(error)) if error.kind() == ErrorKind::Denied => {
            Ok(Some(format!("cannot read `{0}`: not authorized; grant Read on topic `{0}`", ledger.name())))
        }
        read => read.map(|()| None),
    }
}

impl Shelf<'_> {
    /// Hands over the records within `extents`, each partition's in order.
    pub fn scan(
        &mut self,
        topic: &str,
        extents: &Extents,
        mut each: impl FnMut(i32, Record) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        match self {
            Self::Kafka(reader) => {
                topic::scan(reader, &topic::ranges(topic, extents), |at, record| each(at.partition, record)).map(drop)
            }
            Self::Archive(path) => archive::Reader::open(path)?.scan(extents, each),
        }
    }
}
