//! Skipping for a running Siding pipeline, which takes the request from its ledger and saves the records itself.

use std::ops::{ControlFlow, RangeInclusive};
use std::thread;
use std::time::{Duration, Instant};

use siding_core::letter::ledger::{Action, Signature, SkipRequest};
use siding_core::letter::requests::SKIP_LIFE;
use siding_core::letter::{LetterSet, Parser};
use siding_core::{Offset, Reason, TopicPartition};
use siding_kafka::{Connection, ErrorKind, Isolation, Producer, ProducerOptions, Reader};

use super::vault::NO_DIAGNOSIS;
use super::{Error, Skip, SkipPlan, Skipped, TRY_EVERY};
use crate::letters::{Ledger, LetterTopic};

/// A call in flight is left to end first, which takes 30 seconds by default.
const PATIENCE: Duration = Duration::from_secs(45);

impl Skip {
    pub(super) fn ask_pipeline(
        &self,
        connection: &Connection,
        plan: &SkipPlan,
        signature: &Signature,
        mut keep_waiting: impl FnMut() -> bool,
    ) -> Result<Skipped, Error> {
        let mut reader = Reader::new(connection, Isolation::Committed)?;
        let mut producer = Producer::new(connection, &ProducerOptions::default())?;
        let topic = LetterTopic::describe(reader.admin(), &self.to_topic)?;
        let ledger = Ledger::new(&topic.name, topic.id.clone());
        ledger.create(reader.admin())?;
        let mut record = |action: &Action, letters: &LetterSet| {
            ledger.append(&mut producer, &ledger.entries(action, letters, signature))
        };

        let (group, source, partition) =
            (self.group.clone(), self.partition.topic.to_string(), self.partition.partition);
        let last = plan.unreadable.as_ref().map_or(self.offset, |batch| *batch.end());
        let request = Action::SkipRequested(SkipRequest {
            group: group.clone(),
            topic: source.clone(),
            partition,
            last,
            unreadable_from: plan.unreadable.as_ref().map(|batch| *batch.start()),
            detail: plan.diagnosis.as_deref().unwrap_or(NO_DIAGNOSIS).to_owned(),
        });
        record(&request, &LetterSet::default())?;

        let asked = Instant::now();
        let committed = loop {
            let (now, _) = self.locate(reader.admin())?;
            if !now.waits(last) {
                break now.committed.unwrap_or(now.first);
            }
            if asked.elapsed() > SKIP_LIFE || (asked.elapsed() > PATIENCE && !keep_waiting()) {
                record(&Action::Withdrawn, &LetterSet::default())?;
                return Err(Error::Failed(format!(
                    "the pipeline `{group}` has not moved past the record. Check that `{}` is its dead-letter topic \
                     (--to-topic names another) and takes letters, and that the pipeline may read `{}`",
                    topic.name,
                    ledger.name()
                )));
            }
            thread::sleep(TRY_EVERY);
        };

        let saved = self.letters_since(&topic, &mut reader)?;
        let moved = !saved.letters.is_empty() || plan.unreadable.is_some();
        let unreadable = plan.unreadable.as_ref().map(|batch| (*batch.start(), *batch.end()));
        let skipped = Action::Skipped { group, topic: source, partition, first: plan.first, last, unreadable };
        let unrecorded = record(if moved { &skipped } else { &Action::Withdrawn }, &saved.letters).err();
        Ok(Skipped { committed, moved, unrecorded: unrecorded.map(|error| error.to_string()), ..saved })
    }

    /// The letters that the pipeline has written for this skip, since the topic was as described.
    fn letters_since(&self, before: &LetterTopic, reader: &mut Reader) -> Result<Skipped, Error> {
        let new =
            before.extents.iter().map(|(&at, old)| (TopicPartition::new(&*before.name, at), old.end..Offset::MAX));
        let (mut parser, mut saved) = (Parser::default(), Skipped::default());
        reader.scan(&new.collect::<Vec<_>>(), |at, record| {
            let letter = parser.read(at.partition, &record);
            let source = (letter.source.topic, letter.source.partition);
            if letter.reason == Reason::Skipped.name()
                && letter.group == Some(&self.group)
                && source == (Some(&self.partition.topic), Some(self.partition.partition))
            {
                saved.letters.insert(letter.place());
                let is_named = letter.source.offset == Some(self.offset);
                let cause = if is_named { &mut saved.cause } else { &mut saved.bystander_cause };
                cause.get_or_insert_with(|| letter.cause(&mut String::new()));
            }
            ControlFlow::Continue(())
        })?;
        Ok(saved)
    }
}

/// The offsets of the batch at `offset`, if that cannot be read. An error gives only a batch's first offset, so its last
/// is found by halving.
pub(super) fn unreadable_batch(
    connection: &Connection,
    partition: &TopicPartition,
    offset: Offset,
    end: Offset,
) -> Result<Option<RangeInclusive<Offset>>, Error> {
    let mut reader = Reader::new(connection, Isolation::Committed)?;
    let mut bad_batch_at =
        |offset: Offset| match reader.scan(&[(partition.clone(), offset..end)], |_, _| ControlFlow::Break(())) {
            Err(error) if error.kind() == ErrorKind::UndecodableBatch => Ok(error.position().map(|(_, first)| first)),
            scanned => scanned.map(|_| None),
        };
    let Some(first) = bad_batch_at(offset)? else { return Ok(None) };
    let (mut inside, mut beyond) = (offset.max(first), end);
    while beyond - inside > 1 {
        let middle = inside + (beyond - inside) / 2;
        *(if bad_batch_at(middle)? == Some(first) { &mut inside } else { &mut beyond }) = middle;
    }
    Ok(Some(first.min(offset)..=inside))
}
