//! A pipeline's dead-letter topic and ledger, as far as they have been read, and writing to both. These calls block.

use std::collections::{BTreeMap, HashMap};

use siding_core::engine::KeyHash;
use siding_core::envelope::{self, Envelope};
use siding_core::letter::docket::{Docket, Slip, SourceId};
use siding_core::letter::ledger::Entry;
use siding_core::letter::requests::Requests;
use siding_core::letter::{Extents, LetterSet, Parser, Place};
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::{Connection, ErrorKind, Isolation, Outgoing, Producer, Reader};

use crate::Builder;
use crate::letters::{
    Control, Error, Ledger, Result, letter_producer, now_ms, read_letters, scan_letters, when_there_is_room,
};

pub(super) struct Books {
    pub topic: String,
    pub group: String,
    pub docket: Docket,
    pub requests: Requests,
    pub ledger: Ledger,
    sources: Vec<String>,
    source_ids: HashMap<(usize, i32), SourceId>,
    hold_key: bool,
    connection: Connection,
    reader: Reader,
    producer: Option<Producer>,
    parser: Parser,
    /// For each partition of the topic: its first offset, and where reading goes on.
    read: Extents,
}

impl Books {
    pub fn new(settings: &Builder) -> siding_kafka::Result<Self> {
        let topic = settings.dead_letter_topic();
        Ok(Self {
            ledger: Ledger::new(&topic, None),
            topic,
            group: settings.group.clone(),
            docket: Docket::default(),
            requests: Requests::new(&settings.group),
            sources: settings.topics.clone(),
            source_ids: HashMap::new(),
            hold_key: settings.dead_letters.hold_key,
            connection: settings.connection.clone(),
            reader: Reader::new(&settings.connection, Isolation::Committed)?,
            producer: None,
            parser: Parser::default(),
            read: Extents::new(),
        })
    }

    /// The client may be stuck on a broker that has frozen.
    pub fn reconnect(&mut self) {
        if let Ok(reader) = Reader::new(&self.connection, Isolation::Committed) {
            self.reader = reader;
        }
    }

    /// `None` for a topic that the pipeline does not read.
    pub fn source_id(&mut self, topic: &str, partition: i32) -> Option<SourceId> {
        number_source(&self.sources, &mut self.source_ids, topic, partition)
    }

    /// Reads what is new. The ledger comes first: a letter is resolved only after its successor has been written.
    pub fn catch_up(&mut self) -> Result<()> {
        let topic = self.reader.admin().topic(&self.topic)?;
        if topic.id_text().as_deref() != self.ledger.topic_id() {
            self.docket.remove(&self.read.keys().map(|&partition| (partition, 0..Offset::MAX)).collect());
            (self.ledger, self.requests) = (Ledger::new(&self.topic, topic.id_text()), Requests::new(&self.group));
            self.read.clear();
        }
        let Self { ledger, reader, docket, requests, .. } = self;
        ledger.read_to_end(reader, &Control::default(), |_, entry| {
            requests.apply(entry);
            if entry.action.resolves() {
                docket.remove(&entry.letters);
            }
        })?;
        if self.hold_key {
            self.read_new_letters(&topic.topic_partitions().collect::<Vec<_>>())?;
        }
        self.read_requested()
    }

    fn read_new_letters(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let (mut new, mut deleted, mut extents) = (LetterSet::default(), LetterSet::default(), Extents::new());
        for (at, bounds) in partitions.iter().zip(self.reader.admin().bounds(partitions, Isolation::Uncommitted)?) {
            let (bounds, next) = (bounds?, self.read.get(&at.partition).map_or(0, |read| read.end));
            new.insert_range(at.partition, next.max(bounds.start)..bounds.end);
            deleted.insert_range(at.partition, 0..bounds.start);
            extents.insert(at.partition, bounds);
        }
        // Later letters that are resolved already have been held by the engine, which must hear that they are gone.
        if self.read.is_empty() {
            new.remove(&self.ledger.resolutions.resolved);
        }
        self.index(&new, None)?;
        self.docket.remove(&deleted);
        self.read = extents;
        Ok(())
    }

    fn read_requested(&mut self) -> Result<()> {
        for index in 0..self.requests.open.len() {
            let request = &mut self.requests.open[index];
            if request.repairs.is_none() {
                request.letters.remove(&self.ledger.resolutions.resolved);
                let (mut wanted, mut repairs) = (request.letters.clone(), BTreeMap::new());
                wanted.add(&request.copies);
                self.index(&wanted, Some(&mut repairs))?;
                self.requests.open[index].repairs = Some(repairs);
            }
        }
        self.requests.open.retain(|request| !request.letters.is_empty());
        Ok(())
    }

    /// Enters the pipeline's own letters in the docket. With `repairs`, they are those of a request.
    fn index(&mut self, letters: &LetterSet, mut repairs: Option<&mut BTreeMap<Place, Place>>) -> Result<()> {
        let Self { reader, parser, docket, ledger, sources, source_ids, group, hold_key, topic, .. } = self;
        let mut resolved = LetterSet::default();
        scan_letters(reader, topic, letters, |place, record| {
            if let Some(original) = envelope::repair_of(&record) {
                return repairs.iter_mut().for_each(|repairs| repairs.extend([(original, place)]));
            }
            let letter = parser.read(place.partition, &record);
            let (Some(topic), Some(partition), Some(offset)) =
                (letter.source.topic, letter.source.partition, letter.source.offset)
            else {
                return;
            };
            let key = KeyHash::of(&record).filter(|_| *hold_key);
            let matters =
                letter.is_sidings_own() && letter.group == Some(group) && (key.is_some() || repairs.is_some());
            if let Some(source) = number_source(sources, source_ids, topic, partition).filter(|_| matters) {
                let slip = Slip { source, offset, key, bytes: record.size() as u32, is_held: letter.is_held_behind() };
                docket.add(place, slip, repairs.is_some());
                if ledger.resolutions.resolved.contains(place) {
                    resolved.insert(place);
                }
            }
        })?;
        docket.remove(&resolved);
        Ok(())
    }

    pub fn fetch(&mut self, places: impl Iterator<Item = Place>) -> Result<HashMap<Place, Record>> {
        read_letters(&mut self.reader, &self.topic, places)
    }

    /// Writes a letter anew for each new failure. Those that the topic refuses are left out of the answer.
    pub fn renew(&mut self, failures: &[(Place, Envelope<'_>)]) -> Result<Vec<Place>> {
        let letters = self.fetch(failures.iter().map(|(place, _)| *place))?;
        let mut producer = self.take_producer()?;
        let mut reports = Vec::new();
        for (index, (place, envelope)) in failures.iter().enumerate() {
            let Some(old) = letters.get(place) else { continue };
            let replays = envelope::number(old, envelope::REPLAYS).unwrap_or(0) + 1;
            let letter = envelope.seal_replayed(&envelope::unseal(old), replays, now_ms());
            let outgoing = Outgoing { partition: Some(place.partition), ..Outgoing::copy_of(&letter, &self.topic) };
            when_there_is_room(&mut producer, &mut reports, |it| it.send(outgoing, letter.headers(), index as u64))?;
        }
        producer.flush(&mut reports)?;
        self.producer = Some(producer);
        let mut renewed = Vec::new();
        for report in reports {
            match report.result {
                Ok(_) => renewed.push(failures[report.token as usize].0),
                Err(error) if error.is_transient() || error.kind() == ErrorKind::Fatal => self.producer = None,
                Err(error) => tracing::warn!("{error}; a letter that failed again keeps its old cause"),
            }
        }
        Ok(renewed)
    }

    /// Returns once the ledger has the entries.
    pub fn append(&mut self, entries: &[Entry]) -> Result<()> {
        if !entries.is_empty() {
            let mut producer = self.take_producer()?;
            self.ledger.append(&mut producer, entries).map_err(|error| match error {
                Error::Kafka(error) if error.kind() == ErrorKind::UnknownTopic => Error::Refused(format!(
                    "the ledger `{}` does not exist; create it with one partition and `retention.ms=-1`",
                    self.ledger.name()
                )),
                error => error,
            })?;
            self.producer = Some(producer);
        }
        Ok(())
    }

    /// One that has failed is not put back, so no report of its can be taken for a later write's.
    fn take_producer(&mut self) -> siding_kafka::Result<Producer> {
        self.producer.take().map_or_else(|| letter_producer(&self.connection), Ok)
    }
}

fn number_source(
    sources: &[String],
    ids: &mut HashMap<(usize, i32), SourceId>,
    topic: &str,
    partition: i32,
) -> Option<SourceId> {
    let next = ids.len() as SourceId;
    Some(*ids.entry((sources.iter().position(|source| source == topic)?, partition)).or_insert(next))
}
