//! What a ledger asks of one running pipeline.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::{Action, Entry, Signature, SkipRequest};
use super::{LetterSet, Place};

/// A skip whose command was killed must not wait for an offset reset to bring its record round again.
pub const SKIP_LIFE: Duration = Duration::from_secs(10 * 60);
/// More than an owner starts at once.
const MOST_STARTS: usize = 100_000;

/// Letters that someone asked to be run, and that have no outcome yet.
#[derive(Debug)]
pub struct Request {
    pub signature: Signature,
    pub letters: LetterSet,
    /// Where the repaired copies lie, if the letters are to be repaired.
    pub copies: LetterSet,
    /// The copy of each letter. `None` until the letters and copies have been read.
    pub repairs: Option<BTreeMap<Place, Place>>,
}

#[derive(Debug)]
pub struct Requests {
    group: String,
    pub open: Vec<Request>,
    /// How many owners have begun a letter without recording how it ended.
    starts: BTreeMap<Place, u32>,
    skips: Vec<(Entry, SkipRequest)>,
}

impl Requests {
    pub fn new(group: &str) -> Self {
        Self { group: group.to_owned(), open: Vec::new(), starts: BTreeMap::new(), skips: Vec::new() }
    }

    pub fn apply(&mut self, entry: &Entry) {
        let Entry { action, signature, letters, .. } = entry;
        match action {
            Action::Requested { group, copies, .. } if *group == self.group => {
                let (signature, letters, copies) = (signature.clone(), letters.clone(), copies.clone());
                self.open.push(Request { signature, letters, copies, repairs: None });
            }
            Action::Started { group } if *group == self.group => {
                letters.places().take(MOST_STARTS).for_each(|place| *self.starts.entry(place).or_default() += 1);
            }
            Action::SkipRequested(skip) if skip.group == self.group => self.skips.push((entry.clone(), skip.clone())),
            Action::Withdrawn | Action::Skipped { .. } => {
                self.open.retain(|request| request.signature.run != signature.run);
                self.skips.retain(|(asked, _)| asked.signature.run != signature.run);
            }
            _ if action.resolves() || action.is_outcome() => {
                self.open.iter_mut().for_each(|request| request.letters.remove(letters));
                self.open.retain(|request| !request.letters.is_empty());
                self.starts.retain(|&place, _| !letters.contains(place));
            }
            _ => {}
        }
    }

    /// The earliest request for a letter, among those whose letters have been read.
    pub fn of(&self, place: Place) -> Option<&Request> {
        self.open.iter().find(|request| request.repairs.is_some() && request.letters.contains(place))
    }

    pub fn starts(&self, place: Place) -> u32 {
        self.starts.get(&place).copied().unwrap_or(0)
    }

    pub fn skips(&self, now_ms: i64) -> impl Iterator<Item = (&Signature, &SkipRequest)> {
        let fresh =
            self.skips.iter().filter(move |(entry, _)| now_ms.saturating_sub(entry.at) < SKIP_LIFE.as_millis() as i64);
        fresh.map(|(entry, skip)| (&entry.signature, skip))
    }
}
