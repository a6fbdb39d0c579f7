//! Carrying out a replay through Kafka. One thread packs batches while another checks and sends them.

use std::num::NonZeroU32;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use siding_kafka::{Isolation, Reader};

use super::batches::{Batch, LARGEST_BATCH, Packer};
use super::courier::{Books, Courier};
use super::lookout::Lookout;
use super::pen::Pen;
use super::sorter::Sorter;
use super::{Options, Outcome, Replay, Sources, Superseded};
use crate::letters::{Control, Error, Progress, Result, Stage};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_millis(50);
/// Once this many are sent to a topic that someone reads, the replay waits to see whether they come back.
const TRIAL_LETTERS: u64 = 100;
const TRIAL: Duration = Duration::from_secs(2);
/// The producer's queue holds several writes of this size, so it can fill one while others are on their way.
const WRITE_BYTES: usize = 400_000;
/// Enough for the packer to work on while a transaction ends.
const BATCHES_AHEAD: usize = 8;
/// A transaction takes in no more batches once it is this large or this old, or when none is ready this soon.
const TRANSACTION_LETTERS: u64 = 50_000;
const TRANSACTION_TIME: Duration = Duration::from_millis(500);
const READY: Duration = Duration::from_millis(20);

pub(super) fn through_kafka(replay: Replay, options: &Options, control: &Control) -> Result<Outcome> {
    let Replay { plan, connection, request, mut ledger, lineup, gaps, keys, sources, targets, largest_fetched } =
        replay;
    ledger.resolutions = Default::default();
    let reader = Reader::new(&connection, Isolation::Committed)?;
    if request.archive.is_none() {
        super::check_same_topic(reader.admin(), &plan.topic, &ledger)?;
    }
    ledger.create(reader.admin())?;
    let pen =
        Pen::take(&connection, &plan.topic, (targets.max_bytes() * 9 / 10).min(WRITE_BYTES), options.at_least_once)?;
    let hints = request.query.hints.clone();
    let lookout = Lookout::start(reader, &plan.topic, ledger, &options.signature.run, hints, control)?;
    let repair = request.repair.as_ref().map(|program| program.text.as_str());
    let books = Books { ledger: lookout.ledger.clone(), lineup: &lineup, gaps: &gaps, repair };
    let mut courier = Courier::new(pen, books, options, control);
    courier.settle(&lineup.already_sent)?;

    let checks_source = options.superseded != Some(Superseded::Send) && !sources.is_empty();
    let source_reader = checks_source.then(|| Reader::new(&connection, Isolation::Uncommitted)).transpose()?;
    let most_letters = options.rate.map_or(LARGEST_BATCH, |rate| (rate.get() as usize / 4).clamp(1, LARGEST_BATCH));
    let (connection, request, topic, lineup) = (&connection, &request, &*plan.topic, &lineup);
    let packer = Packer { connection, request, topic, lineup, largest_fetched, most_letters, control };
    let sorter = Sorter { plan: &plan, options, targets: &targets, keys, lookout, outcome: Outcome::default() };
    let awaits_trial = plan.targets.iter().any(|it| it.groups.as_ref().is_some_and(|groups| !groups.is_empty()));
    let mut sender = Sender {
        control,
        sorter,
        courier,
        sources,
        source_reader,
        turn: 0,
        careful_until: if options.at_least_once || options.rate.is_some() { u32::MAX } else { 0 },
        awaits_trial: awaits_trial && !options.despite_returns,
        due: Instant::now(),
    };
    let ended = loop {
        let (sent, packed) = packer.feed(sender.turn, BATCHES_AHEAD, |batches| sender.run(batches));
        match sent {
            Ok(Flow::PackAgain) => {}
            sent => break sent.and(packed),
        }
    };

    let outcome = Outcome { came_back: sender.sorter.lookout.returns.came_back, ..sender.sorter.outcome };
    Ok(outcome.ended(ended, options))
}

enum Flow {
    GoOn,
    /// A transaction was refused, and its batches were not kept.
    PackAgain,
}

struct Sender<'a> {
    control: &'a Control,
    sorter: Sorter<'a>,
    courier: Courier<'a>,
    sources: Sources,
    source_reader: Option<Reader>,
    /// The turns of the lineup before this are over.
    turn: u32,
    /// Before this turn, each batch goes by itself and is kept until it is sent.
    careful_until: u32,
    awaits_trial: bool,
    due: Instant,
}

impl Sender<'_> {
    fn run(&mut self, batches: Receiver<Batch>) -> Result<Flow> {
        let mut next = None;
        while let Some(batch) = next.take().or_else(|| batches.recv().ok()) {
            let (done, total) = (self.sorter.outcome.handled(), self.sorter.plan.selected);
            self.control.report(Progress { stage: Stage::Sending, done, total });
            if self.awaits_trial && self.sorter.outcome.sent >= TRIAL_LETTERS && !batch.parcels.is_empty() {
                (self.awaits_trial, self.due) = (false, self.due.max(Instant::now() + TRIAL));
            }
            self.wait_until_due()?;
            let (started, written) = (Instant::now(), std::mem::take(&mut self.courier.written));
            if let Some(reader) = &mut self.source_reader {
                self.sources.catch_up(reader, &written, &mut self.sorter.keys)?;
            }
            if self.turn < self.careful_until || !self.sorter.surely_fits(&batch) {
                self.turn += batch.turns;
                let posts = self.sorter.sort(batch, true);
                self.courier.deliver(&posts, &mut self.sorter.outcome)?;
                let pause = |rate: NonZeroU32| Duration::from_secs(posts.len() as u64) / rate.get();
                self.due = started + self.sorter.options.rate.map(pause).unwrap_or_default();
            } else if let Flow::PackAgain = self.stream(batch, &batches, &mut next)? {
                return Ok(Flow::PackAgain);
            }
        }
        Ok(Flow::GoOn)
    }

    /// Sends a batch in one transaction with those that are ready behind it. One that must go alone is left in `next`.
    fn stream(&mut self, first: Batch, batches: &Receiver<Batch>, next: &mut Option<Batch>) -> Result<Flow> {
        let (before, started, mut turns) = (self.sorter.outcome.clone(), Instant::now(), first.turns);
        let first = self.sorter.sort(first, true);
        // A transaction is no larger than all that went before it.
        let most = before.sent.min(TRANSACTION_LETTERS);
        let more = std::iter::from_fn(|| {
            let has_room = u64::from(turns) < most && started.elapsed() < TRANSACTION_TIME;
            *next = (has_room && self.control.check().is_ok()).then(|| batches.recv_timeout(READY).ok())?;
            let batch = next.take_if(|batch| self.sorter.surely_fits(batch))?;
            turns += batch.turns;
            Some(self.sorter.sort(batch, false))
        });
        Ok(match self.courier.stream(std::iter::once(first).chain(more))? {
            Ok(sent) => {
                self.turn += turns;
                self.sorter.outcome.sent += sent;
                Flow::GoOn
            }
            Err(_) => {
                (self.sorter.outcome, self.careful_until) = (before, self.turn + turns);
                Flow::PackAgain
            }
        })
    }

    /// Keeps watch until it is time for the next batch. No transaction is open meanwhile.
    fn wait_until_due(&mut self) -> Result<()> {
        let Sorter { plan, options, lookout, .. } = &mut self.sorter;
        // With nothing to fence another replay, only the ledger keeps two from sending the same letters.
        let mut recently = if options.at_least_once { Duration::ZERO } else { LOOK_EVERY };
        while Instant::now() < self.due {
            self.control.check()?;
            thread::sleep(NAP.min(self.due.saturating_duration_since(Instant::now())));
            recently = Duration::ZERO;
        }
        lookout.look(recently)?;
        if lookout.returns.most_come_back() && !options.despite_returns {
            let topic = &plan.topic;
            return Err(Error::Refused(format!(
                "most of what was sent came straight back as dead letters; `siding summarize {topic} --since 10m` \
                 says why, and --despite-returns goes on regardless"
            )));
        }
        self.control.check()
    }
}
