//! Marking letters as dealt with.

use serde::Serialize;
use siding_core::letter::ledger::{Action, Signature};
use siding_core::letter::{CauseCount, Extents, LetterSet, Summary};
use siding_kafka::{Admin, Connection, Producer, ProducerOptions};

use super::store::Pass;
use super::{Control, Error, Ledger, Query, Result, Store, Unjudged};

/// A discard that is planned and has changed nothing yet. It serializes as its plan.
#[derive(Clone, Debug, Serialize)]
pub struct Discard {
    pub topic: String,
    /// The offsets that it looked at. No later letter is discarded.
    pub within: Extents,
    pub selected: u64,
    pub causes: Vec<CauseCount>,
    pub unjudged: Unjudged,
    #[serde(skip)]
    letters: LetterSet,
    #[serde(skip)]
    gaps: LetterSet,
    #[serde(skip)]
    ledger: Ledger,
}

impl Discard {
    /// Only reads.
    pub fn prepare(store: &mut Store<'_>, query: &Query, control: &Control) -> Result<Self> {
        let (mut summary, mut letters) = (Summary::new(true), LetterSet::default());
        let mut pass = Pass { gaps: Some(LetterSet::default()), ..Pass::default() };
        store.pass(query, &mut pass, control, |met| {
            if met.selected {
                summary.add(met.letter, met.resolved);
                letters.insert(met.letter.place());
            }
            Ok(())
        })?;
        Ok(Self {
            topic: store.topic.name.clone(),
            within: query.within.clone().unwrap_or_else(|| store.topic.extents.clone()),
            selected: letters.len(),
            causes: summary.counts().causes,
            unjudged: pass.unjudged,
            letters,
            gaps: pass.gaps.unwrap_or_default(),
            ledger: Ledger::new(&store.topic.name, store.topic.id.clone()),
        })
    }

    /// Writes the ledger's entries. The signature must say why.
    pub fn execute(&self, connection: &Connection, signature: &Signature) -> Result<()> {
        if signature.why.as_ref().is_none_or(|why| why.trim().is_empty()) {
            return Err(Error::Usage("say why the letters are discarded, for whoever reads the history".into()));
        }
        if self.letters.is_empty() {
            return Ok(());
        }
        self.ledger.create(&Admin::new(connection)?)?;
        let entries = self.ledger.entries_bridging(&Action::Discarded, &self.letters, &self.gaps, signature);
        self.ledger.append(&mut Producer::new(connection, &ProducerOptions::default())?, &entries)
    }
}
