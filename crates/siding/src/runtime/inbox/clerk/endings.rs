//! Recording how letters ended.

use std::collections::HashSet;
use std::time::Instant;

use siding_core::engine::ReplayOutcome;
use siding_core::envelope::Envelope;
use siding_core::letter::ledger::Action;

use super::{Clerk, Deeds, Ending, Order, STAY_ALERT};
use crate::letters::Result;

impl Clerk {
    pub(super) fn record_endings(&mut self) -> Result<()> {
        if self.endings.is_empty() {
            return Ok(());
        }
        self.renew_failed()?;
        let mut deeds = Deeds::default();
        for Ending { place, outcome, renewed, .. } in &self.endings {
            let group = self.books.group.clone();
            let action = match outcome {
                ReplayOutcome::Delivered => Action::Delivered { group },
                ReplayOutcome::Filtered => {
                    let held = self.books.docket.running_slip(*place).is_some_and(|slip| slip.is_held);
                    Action::Filtered { group, held }
                }
                ReplayOutcome::Failed { reason, .. } => {
                    Action::FailedAgain { group, reason: reason.name().into(), renewed: *renewed == Some(true) }
                }
                ReplayOutcome::StillHeld => Action::StillHeld { group },
            };
            deeds.add(action, self.signatures.get(place).unwrap_or(&self.own_signature), *place);
        }
        self.books.append(&deeds.entries(&self.books))?;
        for same in self.endings.chunk_by(|a, b| a.assignment == b.assignment) {
            (self.send)(Order::Recorded(same[0].assignment, same.len()));
        }
        for Ending { place, .. } in self.endings.drain(..) {
            self.books.docket.ended(place);
            self.signatures.remove(&place);
        }
        self.alert_until = Instant::now() + STAY_ALERT;
        Ok(())
    }

    /// A letter that failed again gets its successor before the ledger resolves it.
    fn renew_failed(&mut self) -> Result<()> {
        let group = self.books.group.clone();
        let failures = self.endings.iter().filter(|ending| ending.renewed.is_none()).filter_map(|ending| {
            let ReplayOutcome::Failed { reason, detail, attempts } = &ending.outcome else { return None };
            let source = &ending.partition;
            Some((ending.place, Envelope { reason: *reason, detail, source, group: &group, attempts: *attempts }))
        });
        let failures: Vec<_> = failures.collect();
        if !failures.is_empty() {
            let renewed: HashSet<_> = self.books.renew(&failures)?.into_iter().collect();
            for ending in &mut self.endings {
                ending.renewed.get_or_insert(renewed.contains(&ending.place));
            }
        }
        Ok(())
    }
}
