//! Reading the sources of a replay's letters for newer records of their keys.

use std::collections::BTreeMap;
use std::ops::Range;

use siding_core::letter::plan::{Keys, Reach};
use siding_core::letter::{Extents, LetterSet};
use siding_core::{Offset, TopicPartition};
use siding_kafka::{ErrorKind, Isolation, Reader};

use crate::letters::topic::{self, GO_ON};
use crate::letters::{Control, Error, LetterTopic, Result, Stage};

#[derive(Default)]
pub(super) struct Sources {
    /// For each partition of each topic, its first offset at planning and the offset to go on from.
    read: BTreeMap<String, Extents>,
}

impl Sources {
    /// Reads a source from where the letters' records lie. Gives the reason if it cannot be read.
    pub fn read(
        &mut self,
        reader: &mut Reader,
        name: &str,
        reach: &Reach,
        keys: &mut Keys,
        control: &Control,
    ) -> Result<Option<String>> {
        let mut read = || {
            let mut extents = LetterTopic::describe(reader.admin(), name)?.extents;
            let by_time = reach.since.map(|ms| topic::since(reader.admin(), name, extents.clone(), ms)).transpose()?;
            let mut unread = extents.clone();
            for (partition, extent) in &mut unread {
                let by_offset = [Some(*partition), None].into_iter().filter_map(|it| reach.offsets.get(&it).copied());
                let lowest = by_offset.chain(by_time.as_ref().map(|by_time| by_time[partition].start)).min();
                extent.start = lowest.unwrap_or(extent.end).clamp(extent.start, extent.end);
            }
            let mut count = control.counter(Stage::CheckingSource, topic::offsets_in(&unread));
            let ends = topic::scan(reader, &topic::ranges(name, &unread), |at, record| {
                count()?;
                keys.observe(name, at.partition, extents[&at.partition].start, &record);
                GO_ON
            })?;
            extents.values_mut().zip(ends).for_each(|(extent, end)| extent.end = end);
            Ok(extents)
        };
        match read() {
            Ok(extents) => Ok(self.read.insert(name.to_owned(), extents).and(None)),
            Err(Error::Kafka(error)) if matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::Denied) => {
                Ok(Some(format!("the source `{name}` cannot be checked for newer records: {}", error.reason())))
            }
            Err(error) => Err(error),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.read.is_empty()
    }

    /// Reads what was written since, but for the offsets in `own`, which this replay wrote.
    ///
    /// The reader should be `Uncommitted`, or any open transaction would hide the newer records behind it.
    pub fn catch_up(&mut self, reader: &mut Reader, own: &[(&str, LetterSet)], keys: &mut Keys) -> Result<()> {
        for (name, read) in &mut self.read {
            let partitions: Vec<_> = reader.admin().topic(name)?.topic_partitions().collect();
            let own = own.iter().find(|(topic, _)| topic == name).map(|(_, offsets)| offsets);
            let mut ranges = Vec::new();
            for (at, bounds) in partitions.iter().zip(reader.admin().bounds(&partitions, Isolation::Uncommitted)?) {
                let read = read.entry(at.partition).or_default();
                let unread = read.end..bounds?.end;
                read.end = unread.end;
                ranges.extend(without(unread, at, own).into_iter().map(|range| (at.clone(), range)));
            }
            topic::scan(reader, &ranges, |at, record| {
                keys.observe(name, at.partition, read[&at.partition].start, &record);
                GO_ON
            })?;
        }
        Ok(())
    }
}

fn without(mut range: Range<Offset>, at: &TopicPartition, own: Option<&LetterSet>) -> Vec<Range<Offset>> {
    let mut parts = Vec::new();
    for (_, own) in own.into_iter().flat_map(LetterSet::ranges).filter(|(partition, _)| *partition == at.partition) {
        parts.push(range.start..own.start.min(range.end));
        range.start = range.start.max(own.end);
    }
    parts.push(range);
    parts
}
