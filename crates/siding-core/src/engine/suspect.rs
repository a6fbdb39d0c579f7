//! Running one record with nothing beside it, so that a death can be pinned on it. `crash` says which records.

use std::time::{Duration, Instant};

use super::{Engine, Ticket};

/// How long a broken ledger can hold up the work after a killer is found.
const LEDGER_WAIT: Duration = Duration::from_secs(5);

/// While there is one, nothing else starts in any partition.
#[derive(Clone, Copy)]
pub(super) struct Suspect {
    slot: usize,
    step: Step,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// It is back in its lane until other tries have returned, since how they went may change what is next there.
    Waiting,
    /// The note that names it has to be stored.
    Naming(Ticket),
    Running(Ticket),
    /// The note that no longer names it has to be stored, or another record's crash would count against it.
    Clearing,
    /// The same for a killer. If it was a letter the ledger must know too, or the next killer would undo the finding.
    Convicting {
        until: Instant,
    },
}

impl Engine {
    #[inline]
    pub(super) fn must_run_alone(&self, ticket: Ticket) -> bool {
        let job = &self.jobs[ticket];
        self.partitions[job.slot].crash.must_run_alone(job.offset) || job.replay.is_some_and(|replay| replay.suspect)
    }

    /// Makes a suspect of a record that is counted as running in its lane.
    pub(super) fn suspect(&mut self, ticket: Ticket, now: Instant) {
        let job = &self.jobs[ticket];
        let (slot, lane) = (job.slot, job.lane);
        let step = if self.flight.records > self.flight.taken_over {
            self.put_back(ticket, None);
            self.ready.push_front((slot, lane));
            Step::Waiting
        } else {
            self.partitions[slot].crash.running = Some(job.offset);
            self.commit_first(slot, now);
            Step::Naming(ticket)
        };
        self.suspect = Some(Suspect { slot, step });
    }

    /// Starts the suspect once it is named, and lets others start once it is over.
    pub(super) fn advance_suspect(&mut self, now: Instant) -> Option<Ticket> {
        let Suspect { slot, step } = self.suspect?;
        let stored = !self.partitions[slot].awaits_commit();
        match step {
            Step::Waiting if self.flight.records == self.flight.taken_over => self.suspect = None,
            Step::Naming(ticket) if stored => {
                self.suspect = Some(Suspect { slot, step: Step::Running(ticket) });
                self.start(ticket, None);
                return Some(ticket);
            }
            Step::Clearing if stored => self.suspect = None,
            Step::Convicting { until } if stored && (self.partitions[slot].unrecorded == 0 || now >= until) => {
                self.suspect = None
            }
            _ => {}
        }
        None
    }

    #[inline]
    pub(super) fn acquit(&mut self, ticket: Ticket, now: Instant) {
        if let Some(Suspect { slot, .. }) = self.suspect.filter(|suspect| suspect.step == Step::Running(ticket)) {
            self.partitions[slot].crash.survived(now);
            self.clear_suspect(slot, now);
        }
    }

    /// The killer is found, so no partition need look further. If there is another, the next start hunts again.
    pub(super) fn end_hunt(&mut self, slot: usize, now: Instant) {
        self.partitions.iter_mut().for_each(|(_, partition)| partition.crash.call_off_hunt());
        self.suspect = Some(Suspect { slot, step: Step::Convicting { until: now + LEDGER_WAIT } });
        self.commit_first(slot, now);
    }

    /// The partition is leaving, so a suspect of its that has not started never will.
    pub(super) fn withdraw_suspect(&mut self, slot: usize, now: Instant) {
        if let Some(Suspect { step: Step::Naming(ticket), .. }) = self.suspect.filter(|suspect| suspect.slot == slot) {
            self.partitions[slot].crash.running = None;
            self.put_back(ticket, None);
            self.clear_suspect(slot, now);
        }
    }

    /// The partition has gone.
    pub(super) fn forget_suspect(&mut self, slot: usize) {
        self.suspect.take_if(|suspect| suspect.slot == slot);
    }

    fn clear_suspect(&mut self, slot: usize, now: Instant) {
        self.suspect = Some(Suspect { slot, step: Step::Clearing });
        self.commit_first(slot, now);
    }
}
