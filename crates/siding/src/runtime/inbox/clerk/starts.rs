//! Choosing the letters that are due, noting their start, and giving them to the engine.

use std::collections::HashMap;
use std::time::Instant;

use siding_core::engine::{Assignment, LetterId, Replay};
use siding_core::envelope;
use siding_core::letter::LetterSet;
use siding_core::letter::docket::{Agenda, Room, SourceId};
use siding_core::letter::ledger::Action;

use super::{Books, Clerk, Deeds, Order, STAY_ALERT};
use crate::letters::Result;

/// What may be running at once.
const ROOM: Room = Room { letters: 5000, bytes: 8 << 20 };

impl Clerk {
    pub(super) fn start_letters(&mut self) -> Result<()> {
        let agendas = self.agendas();
        if agendas.is_empty() {
            return Ok(());
        }
        self.alert_until = Instant::now() + STAY_ALERT;
        let started = self.start(&agendas);
        if started.is_err() {
            agendas.iter().flat_map(|(_, agenda)| &agenda.run).for_each(|&place| self.books.docket.ended(place));
        }
        started
    }

    /// Partitions share the room evenly, so that one whose letters hang leaves some for the others.
    fn agendas(&mut self) -> Vec<(Assignment, Agenda)> {
        let Books { docket, requests, .. } = &mut self.books;
        let mut running = HashMap::<SourceId, (usize, usize)>::new();
        for (_, slip) in docket.running() {
            let (letters, bytes) = running.entry(slip.source).or_default();
            (*letters, *bytes) = (*letters + 1, *bytes + slip.bytes as usize);
        }
        let sharers = self.owned.keys().filter(|it| docket.is_stirred(**it) || running.contains_key(it)).count().max(1);
        let mut unused_bytes = (2 * ROOM.bytes).saturating_sub(running.values().map(|(_, bytes)| bytes).sum());
        let mut agendas = Vec::new();
        for (&source, owned) in &self.owned {
            let (letters, bytes) = running.get(&source).copied().unwrap_or_default();
            let room = Room {
                letters: ROOM.letters.div_ceil(sharers).saturating_sub(letters),
                bytes: (ROOM.bytes / sharers).saturating_sub(bytes).min(unused_bytes),
            };
            let mut agenda = docket.agenda(source, room, |place| requests.of(place).is_some());
            let taken = agenda.run.iter().filter_map(|&place| docket.running_slip(place));
            unused_bytes = unused_bytes.saturating_sub(taken.map(|slip| slip.bytes as usize).sum());
            if !agenda.free.is_empty() {
                self.alert_until = Instant::now() + STAY_ALERT;
                (self.send)(Order::Free(owned.assignment, std::mem::take(&mut agenda.free)));
            }
            if agenda != Agenda::default() {
                agendas.push((owned.assignment, agenda));
            }
        }
        agendas
    }

    fn start(&mut self, agendas: &[(Assignment, Agenda)]) -> Result<()> {
        let (group, requests) = (&self.books.group, &self.books.requests);
        let signature = |place| requests.of(place).map_or(&self.own_signature, |request| &request.signature);
        let (mut deeds, mut signatures, mut bodies) = (Deeds::default(), Vec::new(), HashMap::new());
        for (_, agenda) in agendas {
            agenda.twins.iter().for_each(|&place| deeds.add(Action::Duplicate, signature(place), place));
            for &place in &agenda.still_held {
                deeds.add(Action::StillHeld { group: group.clone() }, signature(place), place);
            }
            for &place in &agenda.run {
                deeds.add(Action::Started { group: group.clone() }, signature(place), place);
                signatures.push((place, signature(place).clone()));
                // A letter that was to be repaired never runs as it is.
                let body = match requests.of(place).filter(|request| !request.copies.is_empty()) {
                    Some(request) => request.repairs.as_ref().and_then(|repairs| repairs.get(&place)).copied(),
                    None => Some(place),
                };
                bodies.extend(body.map(|body| (place, body)));
            }
        }
        let entries = deeds.entries(&self.books);
        let mut letters = self.books.fetch(bodies.values().copied())?;
        self.books.append(&entries)?;
        self.signatures.extend(signatures);

        let mut gone = LetterSet::default();
        for (assignment, agenda) in agendas {
            let mut replays = Vec::new();
            for &place in &agenda.run {
                let Some(letter) = bodies.get(&place).and_then(|body| letters.remove(body)) else {
                    gone.insert(place);
                    continue;
                };
                let (record, suspect) = (envelope::unseal(&letter), self.books.requests.starts(place) >= 2);
                replays.push(Replay {
                    letter: LetterId { partition: place.partition, offset: place.offset },
                    record,
                    suspect,
                });
            }
            (self.send)(Order::Run(*assignment, replays));
        }
        self.books.docket.remove(&gone);
        for place in gone.places() {
            self.books.docket.ended(place);
            self.signatures.remove(&place);
        }
        Ok(())
    }
}
