//! Replays and discards. What is carried out is the very plan that was shown.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use siding::letters::{
    self, Control, Destination, Discard, Ledger, LetterTopic, Options, Outcome, Plan, Replay, Request, Store, Unjudged,
    now_ms,
};
use siding_core::letter::{CauseCount, Parser, Place};
use siding_core::{Offset, Record, TopicPartition};

use super::address::Params;
use super::jobs::{self, Job};
use super::layout::Problem;
use super::{Console, lock};

const RUNS_KEPT: usize = 50;
/// A consumer fails on a record after the replay that sent it has ended, so returns are counted for a while longer.
const RETURNS_COUNTED_FOR: Duration = Duration::from_secs(120);
const STOP_WAITS: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Replay,
    Discard,
}

impl Kind {
    pub fn verb(self) -> &'static str {
        if self == Self::Replay { "replay" } else { "discard" }
    }

    pub fn title(self) -> &'static str {
        if self == Self::Replay { "Replay" } else { "Discard" }
    }
}

pub struct Planned {
    pub topic: String,
    /// The parameters of the page that shows it.
    pub params: Params,
    pub selected: u64,
    pub details: Details,
    work: Mutex<Option<Work>>,
}

pub enum Details {
    Replay { plan: Box<Plan>, request: Box<Request>, repaired: Option<(Place, Vec<u8>, Vec<u8>)> },
    Discard { causes: Vec<CauseCount>, unjudged: Unjudged },
}

enum Work {
    Replay(Box<Replay>),
    Discard(Box<Discard>),
}

impl Planned {
    pub fn new(
        console: &Console,
        kind: Kind,
        request: Request,
        params: Params,
        control: &Control,
    ) -> letters::Result<Self> {
        let topic = request.topic.clone().unwrap_or_default();
        let (selected, details, work) = match kind {
            Kind::Discard => {
                let mut reader = console.new_reader()?;
                let discard = Discard::prepare(&mut Store::topic(&mut reader, &topic)?, &request.query, control)?;
                (
                    discard.selected,
                    Details::Discard { causes: discard.causes.clone(), unjudged: discard.unjudged.clone() },
                    Work::Discard(discard.into()),
                )
            }
            Kind::Replay => {
                let replay = Replay::prepare(&console.connection, request.clone(), control)?;
                let plan = replay.plan().clone();
                let repaired = plan.repair.as_ref().map(|repair| {
                    let cut = || (repair.before.clone().into_bytes(), repair.after.clone().into_bytes());
                    let (before, after) =
                        repaired_in_full(console, &topic, repair.example, &request).unwrap_or_else(cut);
                    (repair.example, before, after)
                });
                let details = Details::Replay { plan: plan.into(), request: request.into(), repaired };
                (replay.plan().selected, details, Work::Replay(replay.into()))
            }
        };
        Ok(Self { topic, params, selected, details, work: Mutex::new(Some(work)) })
    }

    pub fn kind(&self) -> Kind {
        if matches!(self.details, Details::Replay { .. }) { Kind::Replay } else { Kind::Discard }
    }
}

/// A plan keeps only the start of its example, and that undecoded.
fn repaired_in_full(console: &Console, topic: &str, place: Place, request: &Request) -> Option<(Vec<u8>, Vec<u8>)> {
    let partition = TopicPartition::new(topic, place.partition);
    let record = console.read(|reader| Ok(reader.read(&partition, &[place.offset])?)).ok()?.pop()??;
    let mut parser = Parser::new(request.query.hints.clone());
    let letter = parser.read(place.partition, &record);
    let before = Some(letter.original()).filter(|_| letter.payload != siding_core::letter::Payload::Missing)?;
    let after = request.repair.as_ref()?.run(letter.source.topic, letter.source.partition, &before).ok()?.ok()?;
    let decoded = |record: &Record| Some(console.payloads.decode(record).ok()??.into_owned());
    decoded(&before).zip(decoded(&Record::new(0, None, None, Some(&after), &[])))
}

/// A plan that is being carried out, or has been.
pub struct Run {
    job: Arc<Job<Planned>>,
    pub options: Options,
    pub began_ms: i64,
    pub control: Control,
    pub outcome: OnceLock<Result<Outcome, Problem>>,
    came_back: AtomicU64,
    is_counting: AtomicBool,
}

impl Run {
    pub fn id(&self) -> &str {
        &self.job.id
    }

    pub fn planned(&self) -> &Planned {
        self.job.result().and_then(|result| result.as_ref().ok()).expect("only a finished plan is run")
    }

    /// How many replayed records have become letters again, and whether more may yet be counted.
    pub fn returns(&self) -> (u64, bool) {
        (self.came_back.load(Ordering::Relaxed), self.is_counting.load(Ordering::Relaxed))
    }

    fn execute(&self, work: Work, console: &Console) -> letters::Result<Outcome> {
        match work {
            Work::Replay(replay) => replay.execute(&self.options, &self.control),
            Work::Discard(discard) => {
                discard.execute(&console.connection, &self.options.signature).map(|()| Outcome::default())
            }
        }
    }

    fn count_returns(&self, console: &Console, before: LetterTopic, request: &Request) -> letters::Result<()> {
        let from_end = |(&partition, extent): (&i32, &std::ops::Range<Offset>)| {
            (TopicPartition::new(&*before.name, partition), extent.end..Offset::MAX)
        };
        let mut ranges: Vec<_> = before.extents.iter().map(from_end).collect();
        let (mut parser, began) = (Parser::new(request.query.hints.clone()), Instant::now());
        let (mut reader, goes_on) = (console.new_reader()?, || console.runs.is_latest(self));
        while began.elapsed() < RETURNS_COUNTED_FOR && goes_on() {
            let scanned = reader.scan(&ranges, |at, record| {
                self.came_back.fetch_add(u64::from(parser.read(at.partition, &record).trips() > 0), Ordering::Relaxed);
                ControlFlow::Continue(())
            })?;
            ranges.iter_mut().zip(scanned).for_each(|((_, range), scanned)| range.start = scanned.next);
            thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }

    fn carry_out(&self, work: Work, console: &Console) {
        let planned = self.planned();
        let before = console.read(|reader| LetterTopic::describe(reader.admin(), &planned.topic));
        let outcome = jobs::guarded(|| self.execute(work, console));
        // A commit returns before readers can see it, and the pages that follow must not be behind this one.
        let mut ledger = Ledger::new(&planned.topic, None);
        let _ = console.read(|reader| ledger.read_to_end(reader, &Control::default(), |_, _| {}));
        console.view.refresh();
        console.searches.outdate();
        console.plans.outdate();
        let has_sent = outcome.as_ref().is_ok_and(|outcome| outcome.sent > 0);
        let counted = match (&planned.details, before) {
            (Details::Replay { plan, request, .. }, Ok(before))
                if has_sent && plan.destination != Destination::Pipeline =>
            {
                Some((before, request))
            }
            _ => None,
        };
        self.is_counting.store(counted.is_some(), Ordering::Relaxed);
        self.outcome.get_or_init(|| outcome);
        if let Some(Err(error)) = counted.map(|(before, request)| self.count_returns(console, before, request)) {
            tracing::warn!("cannot count the letters that come back to {}: {error}", planned.topic);
        }
        self.is_counting.store(false, Ordering::Relaxed);
    }
}

/// Newest first.
#[derive(Default)]
pub struct Runs(Mutex<VecDeque<Arc<Run>>>);

impl Runs {
    pub fn all(&self) -> Vec<Arc<Run>> {
        lock(&self.0).iter().cloned().collect()
    }

    pub fn find(&self, id: &str) -> Option<Arc<Run>> {
        self.all().into_iter().find(|run| run.id() == id)
    }

    /// What comes back after a later replay has begun may be that one's.
    fn is_latest(&self, run: &Run) -> bool {
        let is_rival = |it: &Arc<Run>| it.planned().topic == run.planned().topic && it.planned().kind() == Kind::Replay;
        self.all().into_iter().find(is_rival).is_some_and(|latest| latest.id() == run.id())
    }

    /// A plan runs once, however often its form is sent.
    pub fn start(
        &self,
        console: &Arc<Console>,
        job: &Arc<Job<Planned>>,
        planned: &Planned,
        options: Options,
    ) -> Result<(), Problem> {
        let mut runs = lock(&self.0);
        let is_in_the_way =
            |run: &Arc<Run>| run.id() != job.id && run.outcome.get().is_none() && run.planned().topic == planned.topic;
        if runs.iter().any(is_in_the_way) {
            let text = format!("A replay or discard of {} is running. The overview shows it.", planned.topic);
            return Err(Problem::new(StatusCode::CONFLICT, text));
        }
        let Some(work) = lock(&planned.work).take() else { return Ok(()) };
        let (control, outcome, came_back, is_counting) = Default::default();
        let run =
            Arc::new(Run { job: job.clone(), options, began_ms: now_ms(), control, outcome, came_back, is_counting });
        let (console, shared) = (console.clone(), run.clone());
        jobs::spawn(move || shared.carry_out(work, &console))?;
        if let Some(oldest) =
            runs.iter().rposition(|run| run.outcome.get().is_some()).filter(|_| runs.len() >= RUNS_KEPT)
        {
            runs.remove(oldest);
        }
        runs.push_front(run);
        Ok(())
    }

    pub fn stop(&self) {
        let (runs, began) = (self.all(), Instant::now());
        runs.iter().for_each(|run| run.control.cancel());
        while runs.iter().any(|run| run.outcome.get().is_none()) && began.elapsed() < STOP_WAITS {
            thread::sleep(Duration::from_millis(20));
        }
    }
}
