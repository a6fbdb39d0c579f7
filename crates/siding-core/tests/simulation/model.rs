//! The promises, checked against a plain list of what has happened to each record.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::time::Instant;

use siding_core::engine::note::{self, Note};
use siding_core::engine::{Commit, IfUnavailable};
use siding_core::{Fault, Reason};

use crate::plan::{Fate, Id, Plan};

#[derive(Clone, Default)]
pub struct Facts {
    pub delivered: bool,
    pub filtered: bool,
    pub lettered: Option<(Reason, Instant)>,
    pub dropped: bool,
    /// Kafka deleted it, or someone skipped the damaged batch that it was in.
    pub deleted: bool,
    /// Its letter was discarded, or expired.
    pub given_up: bool,
    pub skipped: bool,
    /// An owner that knew of its ending handed the partition over cleanly.
    pub handed_over: bool,
    /// Owners that were stopped from outside while the note named it.
    pub innocent_deaths: u32,
    pub first_failure: Option<Instant>,
    unclear_since: Option<Instant>,
    /// It has failed unclearly for `blame_after`, so that even a good record may be blamed.
    overdue: bool,
}

impl Facts {
    pub fn has_ending(&self) -> bool {
        self.is_cleared() || self.lettered.is_some() || self.dropped
    }

    /// Nothing need be held behind it.
    pub fn is_cleared(&self) -> bool {
        self.delivered || self.filtered || self.deleted || self.given_up
    }
}

pub struct Model {
    plan: Rc<Plan>,
    facts: Vec<Vec<Facts>>,
    /// Each lane's latest record that was delivered from the source.
    latest: HashMap<(usize, u8), usize>,
    /// Partitions whose owner has ever gone without a last commit.
    pub interrupted: Vec<bool>,
}

impl Model {
    pub fn new(plan: Rc<Plan>) -> Self {
        let facts = plan.partitions.iter().map(|records| vec![Facts::default(); records.len()]).collect();
        Self { facts, latest: HashMap::new(), interrupted: vec![false; plan.partitions.len()], plan }
    }

    pub fn delivered(&mut self, id: Id, replayed: bool) {
        let is_first = !std::mem::replace(&mut self[id].delivered, true);
        if is_first && self.plan.settings.hold_key {
            let passed = self.plan.predecessors(id).find(|&other| !self[other].is_cleared() && !self[other].skipped);
            assert_eq!(passed, None, "{id:?} overtook an earlier record of its held key");
        }
        let Some(lane) = self.plan.lane(id).filter(|_| !replayed) else { return };
        let latest = *self.latest.entry((id.0, lane)).and_modify(|latest| *latest = id.1.max(*latest)).or_insert(id.1);
        // A record that was set aside just before a crash is run again, with all that followed it.
        let runs_again = self.interrupted[id.0] && self.may_be_set_aside(id);
        assert!(!is_first || latest == id.1 || runs_again, "{id:?} was first delivered after record {latest}");
    }

    pub fn failed(&mut self, id: Id, fault: Fault, now: Instant) {
        let blame_after = self.plan.settings.retry.blame_after;
        let facts = &mut self[id];
        facts.first_failure.get_or_insert(now);
        facts.unclear_since = (fault == Fault::Unclear).then(|| facts.unclear_since.unwrap_or(now));
        facts.overdue |= facts.unclear_since.is_some_and(|since| now - since >= blame_after);
    }

    /// The engine wants the record in the dead-letter topic for this reason.
    pub fn blamed(&self, id: Id, reason: Reason) {
        // A full note keeps no reasons.
        let unknown = self.plan.fills_notes && reason == Reason::Undeliverable && self.may_be_set_aside(id);
        assert!(unknown || self.deserves(id, reason), "{id:?}, {:?}, was blamed as {reason}", self.plan.at(id));
    }

    pub fn writing_letter(&self, id: Id, reason: Reason) {
        self.blamed(id, reason);
        // A stream's earlier records may still be on their way.
        let is_open = |other| !self[other].has_ending();
        let is_checked = self.plan.settings.hold_key && !self.plan.sink.keeps_order();
        let passed = self.plan.predecessors(id).find(|&other| is_checked && is_open(other));
        assert_eq!(passed, None, "the letter of {id:?} comes before the ending of an earlier record of its key");
    }

    pub fn dropped(&mut self, id: Id, reason: Reason) {
        assert_eq!(self.plan.settings.if_unavailable, IfUnavailable::Drop, "{id:?} was dropped");
        self.blamed(id, reason);
        self[id].dropped = true;
    }

    fn deserves(&self, id: Id, reason: Reason) -> bool {
        let fate = self.plan.at(id).fate;
        match reason {
            Reason::ValidationError => fate == Fate::Invalid,
            Reason::Rejected => matches!(fate, Fate::Rejected | Fate::Spoiler),
            Reason::Undeliverable => matches!(fate, Fate::Always500 | Fate::Always504) || self[id].overdue,
            Reason::Crash => fate == Fate::Killer || self[id].innocent_deaths >= 2,
            Reason::Skipped => self[id].skipped,
            Reason::HeldBehind => {
                self.plan.settings.hold_key && self.plan.predecessors(id).any(|other| self.is_at_fault(other))
            }
            _ => false,
        }
    }

    fn is_at_fault(&self, id: Id) -> bool {
        Reason::ALL.into_iter().any(|reason| reason != Reason::HeldBehind && self.deserves(id, reason))
    }

    pub fn may_be_set_aside(&self, id: Id) -> bool {
        self.is_at_fault(id) || self.deserves(id, Reason::HeldBehind)
    }

    /// Nothing that the commit or its note passes over may lack an ending.
    pub fn committing(&self, partition: usize, commit: &Commit) -> Note {
        assert!(commit.note.len() <= note::MAX_BYTES);
        let note = Note::decode(commit.note.as_bytes(), commit.offset, None).expect("the note reads back");
        let mut open = note.open.iter().peekable();
        for (planned, facts) in self.plan.partitions[partition].iter().zip(&self.facts[partition]) {
            if planned.offset >= note.frontier {
                break;
            }
            let is_listed = open.next_if(|open| open.offset == planned.offset).is_some();
            assert!(is_listed || facts.has_ending(), "{commit:?} passes {planned:?}, which has no ending");
        }
        assert_eq!(open.next(), None, "the note lists a record that never was");
        note
    }
}

impl Index<Id> for Model {
    type Output = Facts;

    fn index(&self, (partition, index): Id) -> &Facts {
        &self.facts[partition][index]
    }
}

impl IndexMut<Id> for Model {
    fn index_mut(&mut self, (partition, index): Id) -> &mut Facts {
        &mut self.facts[partition][index]
    }
}
