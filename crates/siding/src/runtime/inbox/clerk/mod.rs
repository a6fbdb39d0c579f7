//! Finds the letters that are due in this process's partitions, notes their start, and records how each ended.

mod endings;
mod starts;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use siding_core::TopicPartition;
use siding_core::engine::{Assignment, LetterId, ReplayOutcome, Skip};
use siding_core::envelope;
use siding_core::letter::Place;
use siding_core::letter::docket::SourceId;
use siding_core::letter::ledger::{Action, Entry, Signature};
use siding_kafka::ErrorKind;

use super::books::Books;
use super::{News, Order};
use crate::Builder;
use crate::letters::{Error, Result, now_ms};

const LOOK_EVERY: Duration = Duration::from_millis(750);
/// For a while after any work, since more usually follows.
const LOOK_SOON: Duration = Duration::from_millis(25);
const STAY_ALERT: Duration = Duration::from_secs(3);
/// Lets outcomes gather into one entry.
const GATHER: Duration = Duration::from_millis(5);
const HOLDS_PER_ORDER: usize = 10_000;

struct Owned {
    assignment: Assignment,
    partition: TopicPartition,
    knows_holds: bool,
    /// The runs whose skips the engine has been given.
    skips: HashSet<String>,
}

/// How a letter ended, until the ledger has that.
struct Ending {
    assignment: Assignment,
    partition: TopicPartition,
    place: Place,
    outcome: ReplayOutcome,
    /// For a failure: whether a letter with its new cause has been written, once that has been tried.
    renewed: Option<bool>,
}

pub(super) struct Clerk {
    books: Books,
    hold_key: bool,
    send: Box<dyn Fn(Order) + Send>,
    owned: BTreeMap<SourceId, Owned>,
    /// Who asked for each running letter.
    signatures: HashMap<Place, Signature>,
    own_signature: Signature,
    endings: Vec<Ending>,
    /// Their letters may run again once the endings before them are recorded.
    released: Vec<SourceId>,
    heard: u64,
    alert_until: Instant,
    problem: Option<String>,
}

impl Clerk {
    pub fn new(settings: &Builder, send: Box<dyn Fn(Order) + Send>) -> siding_kafka::Result<Self> {
        Ok(Self {
            books: Books::new(settings)?,
            hold_key: settings.dead_letters.hold_key,
            send,
            owned: BTreeMap::new(),
            signatures: HashMap::new(),
            own_signature: Signature::of_release(&settings.group, fastrand::u64(..)),
            endings: Vec::new(),
            released: Vec::new(),
            heard: 0,
            alert_until: Instant::now(),
            problem: None,
        })
    }

    pub fn run(mut self, news: &Receiver<News>) {
        let mut was_idle = None;
        loop {
            let eager = Instant::now() < self.alert_until;
            match news.recv_timeout(if eager { LOOK_SOON } else { LOOK_EVERY }) {
                Ok(first) => {
                    thread::sleep(GATHER);
                    [first].into_iter().chain(news.try_iter()).for_each(|news| self.hear(news));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let result = self.work();
            // Without the books there is nothing to run, and that holds up nobody unless keys are held.
            let has_none_due = match result {
                Ok(()) => !self.owned.keys().any(|&source| self.books.docket.is_stirred(source)),
                Err(_) => !self.hold_key,
            };
            let idle = (has_none_due && self.signatures.is_empty()).then_some(self.heard);
            if was_idle.replace(idle) != Some(idle) {
                (self.send)(Order::Idle(idle));
            }
            if matches!(&result, Err(Error::Kafka(error)) if error.kind() == ErrorKind::Timeout) {
                self.books.reconnect();
            }
            self.complain(result.err());
        }
    }

    fn complain(&mut self, error: Option<Error>) {
        // The letter writer tells of a topic that is missing, and the group of a cluster that is down.
        let is_known = |error: &Error| matches!(error, Error::Kafka(it) if it.kind() == ErrorKind::UnknownTopic || it.is_transient());
        let problem = error.filter(|error| !is_known(error)).map(|error| error.to_string());
        if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
            let effect = if self.hold_key { "held keys and replays wait" } else { "replays and skips wait" };
            tracing::warn!("{effect}: {problem}");
        }
        self.problem = problem;
    }

    fn hear(&mut self, news: News) {
        self.heard += 1;
        match news {
            News::Assigned(assignment, partition) => {
                let Some(source) = self.books.source_id(&partition.topic, partition.partition) else { return };
                let owned = Owned { assignment, partition, knows_holds: !self.hold_key, skips: HashSet::new() };
                self.released.extend(self.owned.insert(source, owned).map(|_| source));
                self.alert_until = if self.hold_key { Instant::now() + STAY_ALERT } else { self.alert_until };
            }
            News::Released(assignment) => {
                self.released.extend(self.owned.extract_if(.., |_, it| it.assignment == assignment).map(|it| it.0));
            }
            News::Ended(assignment, LetterId { partition, offset }, outcome) => {
                let place = Place { partition, offset };
                let owner = self.books.docket.running_slip(place).and_then(|slip| self.owned.get(&slip.source));
                let Some(Owned { partition, .. }) = owner else { return (self.send)(Order::Recorded(assignment, 1)) };
                self.endings.push(Ending { assignment, partition: partition.clone(), place, outcome, renewed: None });
            }
        }
    }

    fn work(&mut self) -> Result<()> {
        self.record_endings()?;
        for source in self.released.drain(..) {
            self.books.docket.forget_running(source);
            self.signatures.retain(|&place, _| self.books.docket.running_slip(place).is_some());
        }
        self.books.catch_up()?;
        self.hand_over_holds();
        self.hand_over_skips();
        self.start_letters()
    }

    fn hand_over_holds(&mut self) {
        for (&source, owned) in self.owned.iter_mut().filter(|(_, owned)| !owned.knows_holds) {
            let mut holds = self.books.docket.holds(source).peekable();
            while holds.peek().is_some() {
                (self.send)(Order::Hold(owned.assignment, holds.by_ref().take(HOLDS_PER_ORDER).collect()));
            }
            (self.send)(Order::HoldsKnown(owned.assignment));
            owned.knows_holds = true;
        }
        self.books.docket.forget_emptied(|source| !self.owned.contains_key(&source));
    }

    fn hand_over_skips(&mut self) {
        for (signature, asked) in self.books.requests.skips(now_ms()) {
            let partition = TopicPartition::new(&*asked.topic, asked.partition);
            let Some(owned) = self.owned.values_mut().find(|owned| owned.partition == partition) else { continue };
            if owned.skips.insert(signature.run.clone()) {
                tracing::warn!(by = ?signature.by, "skipping {partition} through offset {}", asked.last);
                let skip = Skip {
                    through: asked.last,
                    unreadable_from: asked.unreadable_from,
                    detail: asked.detail.clone(),
                    bystander_detail: envelope::BYSTANDER_DETAIL.to_owned(),
                };
                (self.send)(Order::Skip(owned.assignment, skip));
            }
        }
    }
}

/// Letters by what became of them and for whom. There are few of each.
#[derive(Default)]
struct Deeds(Vec<(Action, Signature, Vec<Place>)>);

impl Deeds {
    fn add(&mut self, action: Action, signature: &Signature, place: Place) {
        match self.0.iter_mut().find(|(other, by, _)| *other == action && by.run == signature.run) {
            Some((.., places)) => places.push(place),
            None => self.0.push((action, signature.clone(), vec![place])),
        }
    }

    fn entries(self, books: &Books) -> Vec<Entry> {
        let entries =
            |(action, by, places): (_, _, Vec<_>)| books.ledger.entries(&action, &places.into_iter().collect(), &by);
        self.0.into_iter().flat_map(entries).collect()
    }
}
