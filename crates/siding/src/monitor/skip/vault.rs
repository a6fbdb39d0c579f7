//! Saves the records that a skip passes over as dead letters.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::slice;

use siding_core::envelope::{BYSTANDER_DETAIL, Envelope};
use siding_core::letter::ledger::{Action, Signature};
use siding_core::letter::{CauseId, Parser, Place};
use siding_core::{Offset, Reason, Record, TopicPartition};
use siding_kafka::{Connection, ErrorKind, Isolation, Outgoing, Producer, ProducerOptions, Reader};

use super::{Error, Skip, SkipPlan, Skipped};
use crate::letters::{Ledger, LetterTopic, now_ms, when_there_is_room};
use crate::runtime::provision::create_dead_letter_topic;

pub(super) const NO_DIAGNOSIS: &str = "someone chose to skip it";
/// How many other letters may have followed those of an earlier try for them still to be found.
const LOOK_BACK: Offset = 10_000;
const EARLIER_TRY_MS: i64 = 24 * 3600 * 1000;

/// The dead-letter topic, and what is saved in it.
pub(super) struct Vault {
    reader: Reader,
    producer: Producer,
    ledger: Ledger,
    /// One partition takes all the letters, so that they stay in order.
    partition: TopicPartition,
    /// Every record from here through the skipped one has a letter.
    pub covers_from: Option<Offset>,
    pub saved: Skipped,
}

impl Vault {
    pub fn open(connection: &Connection, skip: &Skip) -> Result<Self, Error> {
        let reader = Reader::new(connection, Isolation::Committed)?;
        if reader.admin().topic(&skip.to_topic).is_err() {
            create_dead_letter_topic(reader.admin(), &skip.to_topic, &[&skip.partition.topic])?;
        }
        let topic = LetterTopic::describe(reader.admin(), &skip.to_topic)?;
        let ledger = Ledger::new(&topic.name, topic.id.clone());
        let limit = topic.config.number("max.message.bytes").unwrap_or(1 << 20);
        let options = ProducerOptions { batch_bytes: (limit / 2).min(500_000) as usize, ..ProducerOptions::default() };
        let partition = TopicPartition::new(&*topic.name, skip.partition.partition % topic.extents.len().max(1) as i32);
        let producer = Producer::new(connection, &options)?;
        Ok(Self { reader, producer, ledger, partition, covers_from: None, saved: Skipped::default() })
    }

    pub fn save(&mut self, skip: &Skip, plan: &SkipPlan, diagnosis: Option<&str>) -> Result<(), Error> {
        let earlier = self.earlier_letters(skip, plan.first)?;
        let detail = diagnosis.unwrap_or(NO_DIAGNOSIS);
        let (mut reports, mut failure, mut reached) = (Vec::new(), None, false);
        let Self { reader, producer, partition, saved, .. } = self;
        let scanned = reader.scan(&[(skip.partition.clone(), plan.first..skip.offset + 1)], |source, record| {
            if !plan.waits(record.offset) {
                return ControlFlow::Continue(());
            }
            reached = record.offset == skip.offset;
            let (detail, cause) =
                if reached { (detail, &mut saved.cause) } else { (BYSTANDER_DETAIL, &mut saved.bystander_cause) };
            let envelope = Envelope { reason: Reason::Skipped, detail, source, group: &skip.group, attempts: 0 };
            let letter = envelope.seal(&record, now_ms());
            cause.get_or_insert_with(|| cause_of(&letter));
            if let Some(&(.., offset)) = earlier
                .range((record.offset, record.timestamp, 0)..(record.offset, record.timestamp, Offset::MAX))
                .next()
            {
                saved.letters.insert(Place { partition: partition.partition, offset });
                return ControlFlow::Continue(());
            }
            let outgoing =
                Outgoing { partition: Some(partition.partition), ..Outgoing::copy_of(&letter, &partition.topic) };
            failure = when_there_is_room(producer, &mut reports, |it| it.send(outgoing, letter.headers(), 0)).err();
            if failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        failure.map_or(Ok(()), Err)?;
        producer.flush(&mut reports)?;
        for report in reports {
            let written = report.result?;
            saved.letters.insert_range(written.partition, written.offset.max(0)..written.offset + 1);
        }
        if !reached || scanned[0].deleted > 0 {
            return Err(Error::Failed(format!("Kafka deleted records of {} while they were read", skip.partition)));
        }
        self.covers_from = Some(plan.first);
        Ok(())
    }

    /// The source offset and timestamp of each record that an earlier try saved, with the offset of its letter.
    fn earlier_letters(
        &mut self,
        skip: &Skip,
        first: Offset,
    ) -> Result<BTreeSet<(Offset, Option<i64>, Offset)>, Error> {
        let held =
            self.reader.admin().bounds(slice::from_ref(&self.partition), Isolation::Committed)?.swap_remove(0)?;
        let latest = held.start.max(held.end - LOOK_BACK - (skip.offset - first))..held.end;
        let (mut parser, mut earlier, since_ms) = (Parser::default(), BTreeSet::new(), now_ms() - EARLIER_TRY_MS);
        let scanned = self.reader.scan(&[(self.partition.clone(), latest)], |at, record| {
            let letter = parser.read(at.partition, &record);
            let source = letter.source;
            if letter.reason == Reason::Skipped.name()
                && (letter.group, source.topic) == (Some(&skip.group), Some(&skip.partition.topic))
                && source.partition == Some(skip.partition.partition)
                && record.timestamp >= Some(since_ms)
            {
                earlier.extend(source.offset.map(|offset| (offset, source.timestamp, record.offset)));
            }
            ControlFlow::Continue(())
        });
        match scanned {
            // Without the right to read them, a second try saves the records again.
            Err(error) if error.kind() != ErrorKind::Denied => Err(error.into()),
            _ => Ok(earlier),
        }
    }

    pub fn record(&mut self, skip: &Skip, first: Offset, signature: &Signature) -> crate::letters::Result<()> {
        let (group, topic) = (skip.group.clone(), skip.partition.topic.to_string());
        let action = Action::Skipped {
            group,
            topic,
            partition: skip.partition.partition,
            first,
            last: skip.offset,
            unreadable: None,
        };
        self.ledger.create(self.reader.admin())?;
        self.ledger.append(&mut self.producer, &self.ledger.entries(&action, &self.saved.letters, signature))
    }
}

fn cause_of(letter: &Record) -> CauseId {
    Parser::default().read(0, letter).cause(&mut String::new())
}
