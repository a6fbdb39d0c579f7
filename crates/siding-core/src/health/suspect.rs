//! Which of the records that wait on a partition is the likely cause of its stall.
//!
//! Consumers commit in batches, so the bad record often lies beyond the commit. It is the first that is unlike its
//! neighbours.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;

use serde::Serialize;

use super::count;
use crate::diagnosis::{Diagnosis, Format, check_json};
use crate::units::ByteSize;
use crate::{Offset, Record};

/// How many records before a commit are worth reading to learn what the consumer takes.
pub const NEIGHBOURS: Offset = 50;
/// How many records set the norm.
const SAMPLE: usize = 250;
/// How far beyond a commit the search goes.
const MAX_RECORDS: u64 = 500_000;
const MAX_BYTES: u64 = 256_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Suspect {
    pub offset: Offset,
    pub timestamp: Option<i64>,
    /// What is odd about it, without quoting it.
    pub diagnosis: String,
    /// False when nothing stood out, and this is merely the first record that waits.
    pub odd: bool,
}

/// What lies at and beyond an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// Only transaction markers, aborted records and gaps lie before `up_to`.
    Nothing {
        up_to: Offset,
    },
    Records {
        first: Offset,
        first_timestamp: Option<i64>,
        suspect: Suspect,
    },
    Unreadable(String),
}

/// What is kept of a record to compare it with others.
#[derive(Clone)]
struct Look {
    offset: Offset,
    timestamp: Option<i64>,
    size: usize,
    /// `None` for a tombstone.
    format: Option<Format>,
    flaw: Option<Diagnosis>,
    undecodable: Option<String>,
}

impl Look {
    fn at(record: &Record, undecodable: Option<String>) -> Self {
        let flaw = record.value().and_then(|value| check_json(value).err());
        let format = record.value().map(|value| if flaw.is_none() { Format::Json } else { Format::of(value) });
        Self { offset: record.offset, timestamp: record.timestamp, size: record.size(), format, flaw, undecodable }
    }
}

/// What a partition's records are usually like.
struct Norm {
    usual: Format,
    /// Formats that the consumer is known to take, or that are too common to be its trouble.
    accepted: Vec<Option<Format>>,
    /// Whether most of them can be decoded, as far as anyone has tried.
    decodable: bool,
    median_size: usize,
    large_size: usize,
}

impl Norm {
    /// Records before `consumed_to` have been consumed, so they decide where there are any.
    fn of(sample: &[Look], consumed_to: Offset) -> Self {
        let consumed = &sample[..sample.partition_point(|look| look.offset < consumed_to)];
        let basis = if consumed.len() >= 3 { consumed } else { sample };
        let mut formats = BTreeMap::new();
        basis.iter().for_each(|look| *formats.entry(look.format).or_insert(0) += 1);
        let commonest = formats.iter().filter_map(|(format, &seen)| Some((seen, (*format)?)));
        let usual = commonest.max_by_key(|&(seen, format)| (seen, format == Format::Json));
        // One alone may be a bad record that was skipped earlier.
        let accepted = formats.iter().filter(|&(_, &seen)| seen > 1 && seen * 10 >= basis.len());
        let mut sizes: Vec<_> = basis.iter().map(|look| look.size).collect();
        sizes.sort_unstable();
        let size_at = |percent: usize| sizes.get(sizes.len().saturating_sub(1) * percent / 100).copied().unwrap_or(0);
        Self {
            usual: usual.map_or(Format::Json, |(_, format)| format),
            accepted: accepted.map(|(&format, _)| format).collect(),
            decodable: basis.iter().filter(|look| look.undecodable.is_none()).count() * 2 >= basis.len(),
            median_size: size_at(50),
            large_size: (size_at(50) * 10).max(size_at(90) * 3).max(4096),
        }
    }

    fn oddity(&self, look: &Look) -> Option<String> {
        let usual = self.usual;
        let content = match (look.format, look.flaw) {
            _ if self.decodable && look.undecodable.is_some() => look.undecodable.clone(),
            (Some(Format::Json), Some(flaw)) if usual == Format::Json => Some(flaw.to_string()),
            (format, _) if format == Some(usual) || self.accepted.contains(&format) => None,
            (None, _) => Some(format!("it is a tombstone (a null value), while its neighbours are {usual}")),
            (Some(_), Some(flaw)) if usual == Format::Json => Some(format!("{flaw} (its neighbours are JSON)")),
            // Nothing tells one unframed binary or text value from the next.
            (Some(_), _) if matches!(usual, Format::Binary | Format::Text) => None,
            (Some(format), _) => Some(format!("its value is {format}, while its neighbours are {usual}")),
        };
        let size = (look.size > self.large_size).then(|| {
            let [size, median] = [look.size, self.median_size].map(|size| ByteSize(size as u64));
            format!("it is far larger than its neighbours: {size} against about {median}")
        });
        [content, size].into_iter().flatten().reduce(|content, size| format!("{content}; {size}"))
    }
}

/// One pass over a partition that finds the suspect beyond each of several commits.
pub struct Search {
    lowest: Offset,
    /// Commits that the pass has not reached, ascending.
    ahead: VecDeque<Offset>,
    /// Commits with no suspect yet, each with its first record and how many came before that.
    open: Vec<(Offset, Look, u64)>,
    sample: Vec<Look>,
    norm: Option<Norm>,
    records: u64,
    bytes_since_commit: u64,
    found: Vec<(Offset, Found)>,
}

impl Search {
    /// `commits` are in ascending order. Feed it records from [`NEIGHBOURS`] before the first.
    pub fn new(commits: &[Offset]) -> Self {
        Self {
            lowest: commits.first().copied().unwrap_or(0),
            ahead: commits.iter().copied().collect(),
            open: Vec::new(),
            sample: Vec::new(),
            norm: None,
            records: 0,
            bytes_since_commit: 0,
            found: Vec::new(),
        }
    }

    /// Breaks once it needs no more records.
    pub fn push(&mut self, record: &Record) -> ControlFlow<()> {
        self.push_decoded(record, None)
    }

    /// Like [`push`](Self::push), with why a schema registry could not decode the record, if it could not.
    pub fn push_decoded(&mut self, record: &Record, undecodable: Option<String>) -> ControlFlow<()> {
        let look = Look::at(record, undecodable);
        if self.norm.is_some() {
            self.judge(look);
        } else {
            self.sample.push(look);
            if self.sample.len() == SAMPLE {
                self.settle_norm();
            }
        }
        let searched = self.open.last().map(|&(_, _, before)| self.records - before);
        let enough = searched.is_none_or(|records| records >= MAX_RECORDS || self.bytes_since_commit >= MAX_BYTES);
        if self.ahead.is_empty() && enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// `end` is the offset that the pass read up to, or why it could not read on.
    pub fn finish(mut self, end: Result<Offset, String>) -> Vec<(Offset, Found)> {
        if self.norm.is_none() {
            self.settle_norm();
        }
        for (commit, first, before) in self.open {
            let searched = count(self.records - before, "record");
            let mut diagnosis = format!("it is the first that waits; nothing looks odd in the {searched} from there");
            if let Err(why) = &end {
                diagnosis = format!("{diagnosis}, and reading on failed: {why}");
            }
            let suspect = Suspect { offset: first.offset, timestamp: first.timestamp, diagnosis, odd: false };
            self.found.push((commit, records(&first, suspect)));
        }
        let beyond = end.map_or_else(Found::Unreadable, |up_to| Found::Nothing { up_to });
        self.found.extend(self.ahead.into_iter().map(|commit| (commit, beyond.clone())));
        self.found
    }

    fn settle_norm(&mut self) {
        let sample = std::mem::take(&mut self.sample);
        self.norm = Some(Norm::of(&sample, self.lowest));
        sample.into_iter().for_each(|look| self.judge(look));
    }

    fn judge(&mut self, look: Look) {
        while let Some(commit) = self.ahead.pop_front_if(|commit| *commit <= look.offset) {
            self.open.push((commit, look.clone(), self.records));
            self.bytes_since_commit = 0;
        }
        self.records += 1;
        self.bytes_since_commit += look.size as u64;
        if !self.open.is_empty()
            && let Some(diagnosis) = self.norm.as_ref().and_then(|norm| norm.oddity(&look))
        {
            let suspect = Suspect { offset: look.offset, timestamp: look.timestamp, diagnosis, odd: true };
            self.found.extend(self.open.drain(..).map(|(commit, first, _)| (commit, records(&first, suspect.clone()))));
        }
    }
}

fn records(first: &Look, suspect: Suspect) -> Found {
    Found::Records { first: first.offset, first_timestamp: first.timestamp, suspect }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &[u8] = br#"{"sku":1}"#;

    fn suspects(commits: &[Offset], values: impl IntoIterator<Item = Option<Vec<u8>>>) -> Vec<Suspect> {
        let mut search = Search::new(commits);
        let _ = (0..)
            .zip(values)
            .try_for_each(|(at, value)| search.push(&Record::new(at, None, None, value.as_deref(), &[])));
        let suspect = |(_, found)| match found {
            Found::Records { suspect, .. } => suspect,
            other => panic!("{other:?}"),
        };
        search.finish(Ok(1000)).into_iter().map(suspect).collect()
    }

    fn among(usual: &[u8], at: usize, odd: Option<&[u8]>) -> impl Iterator<Item = Option<Vec<u8>>> {
        (0..1000).map(move |offset| if offset == at { odd } else { Some(usual) }.map(<[u8]>::to_vec))
    }

    #[test]
    fn each_kind_of_oddity_is_found_first_last_or_beyond_the_commit() {
        let large = format!(r#"{{"blob":"{}"}}"#, "x".repeat(100_000));
        let cases: [(_, Option<&[u8]>, _); 6] = [
            (GOOD, Some(br#"{"a":1}{"a":2}"#), "two JSON values"),
            (GOOD, Some(large.as_bytes()), "far larger"),
            (GOOD, Some(b"\xff\xfe{\0}\0"), "UTF-16"),
            (GOOD, None, "tombstone"),
            (b"\0\0\0\0\x07abc", Some(b"\0\0\0\0\x09abc"), "schema id 9, while its neighbours"),
            (b"\0\0\0\0\x07abc", Some(GOOD), "is JSON, while"),
        ];
        for (usual, odd, said) in cases {
            for (commit, at) in [(0, 0), (20, 27), (20, 999)] {
                let found = &suspects(&[commit], among(usual, at, odd))[0];
                assert!(found.odd && found.offset == at as i64 && found.diagnosis.contains(said), "{found:?}");
            }
        }
    }

    #[test]
    fn what_was_consumed_sets_the_norm_even_when_all_that_waits_differs() {
        let values = (0..1000).map(|offset| Some(vec![0, 0, 0, 0, if offset < 25 { 7 } else { 9 }, 1]));
        assert_eq!(suspects(&[20], values)[0].offset, 25);
    }

    #[test]
    fn a_commit_beyond_the_odd_record_gets_its_own_first_record() {
        let found = suspects(&[10, 500], among(GOOD, 300, Some(b"{")));
        assert_eq!(
            found.iter().map(|found| (found.offset, found.odd)).collect::<Vec<_>>(),
            [(300, true), (500, false)]
        );
    }

    #[test]
    fn tombstones_are_not_odd_where_they_are_common() {
        let values = (0..1000).map(|offset| (offset % 4 != 0).then(|| GOOD.to_vec()));
        assert!(!suspects(&[41], values)[0].odd);
    }
}
