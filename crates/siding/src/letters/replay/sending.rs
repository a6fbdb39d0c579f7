//! Carrying out a replay through Kafka. One thread packs batches while another checks and sends them.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use siding_core::letter::plan::{Keys, Returns};
use siding_kafka::{Isolation, Reader};

use super::batches::{Batch, LARGEST_BATCH, Packer, Parcel};
use super::courier::{Books, Courier, Post};
use super::lookout::Lookout;
use super::pen::Pen;
use super::{Destination, Options, Outcome, Plan, Replay, Sources, Superseded, Targets};
use crate::letters::{Control, Error, Progress, Result, Stage};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_millis(50);
/// Once this many are sent to a topic that someone reads, the replay waits to see whether they come back.
const TRIAL_LETTERS: u64 = 100;
const TRIAL: Duration = Duration::from_secs(2);
/// More than Kafka's framing and the replay's own headers take.
const RECORD_OVERHEAD: usize = 200;

pub(super) fn through_kafka(replay: Replay, options: &Options, control: &Control) -> Result<Outcome> {
    let Replay { plan, connection, request, mut ledger, lineup, gaps, keys, sources, targets, largest_fetched } =
        replay;
    ledger.resolutions = Default::default();
    let reader = Reader::new(&connection, Isolation::Committed)?;
    if request.archive.is_none() && reader.admin().topic(&plan.topic)?.id_text().as_deref() != ledger.topic_id() {
        return Err(Error::Refused(format!("`{}` was made anew after the plan; plan again", plan.topic)));
    }
    ledger.create(reader.admin())?;
    let pen = Pen::take(&connection, &plan.topic, targets.batch_bytes(), options.at_least_once)?;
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
    let (plan, targets, outcome) = (&plan, &targets, Outcome::default());
    let mut sender =
        Sender { plan, options, control, targets, keys, sources, source_reader, courier, lookout, outcome };
    let ended = thread::scope(|scope| {
        let (packed, batches) = sync_channel(0);
        let packing = scope.spawn(|| packer.run(packed));
        let sent = sender.run(batches);
        sent.and(packing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });

    let mut outcome = Outcome { came_back: sender.lookout.returns.came_back, ..sender.outcome };
    outcome.stopped = match ended {
        Err(error) => Some(error.to_string()),
        Ok(()) if outcome.skipped > 0 && options.superseded.is_none() => {
            Some("newer records arrived for some keys meanwhile, so their letters were left".into())
        }
        Ok(()) => None,
    };
    Ok(outcome)
}

struct Sender<'a> {
    plan: &'a Plan,
    options: &'a Options,
    control: &'a Control,
    targets: &'a Targets,
    keys: Keys,
    sources: Sources,
    source_reader: Option<Reader>,
    courier: Courier<'a>,
    lookout: Lookout<'a>,
    outcome: Outcome,
}

impl<'a> Sender<'a> {
    fn run(&mut self, batches: Receiver<Batch>) -> Result<()> {
        let is_read = self.plan.targets.iter().any(|it| it.groups.as_ref().is_some_and(|groups| !groups.is_empty()));
        let (mut awaits_trial, mut due) = (is_read && !self.options.despite_returns, Instant::now());
        self.report();
        for Batch { parcels, failed } in batches {
            self.outcome.failed.merge(failed);
            if awaits_trial && self.outcome.sent >= TRIAL_LETTERS && !parcels.is_empty() {
                (awaits_trial, due) = (false, due.max(Instant::now() + TRIAL));
            }
            self.wait_until(due)?;
            let (started, written) = (Instant::now(), std::mem::take(&mut self.courier.written));
            if let Some(reader) = &mut self.source_reader {
                self.sources.catch_up(reader, &written, &mut self.keys)?;
            }
            let posts: Vec<_> = parcels.into_iter().filter_map(|parcel| self.address(parcel)).collect();
            self.courier.deliver(&posts, &mut self.outcome)?;
            self.lookout.returns.sent(posts.iter().map(|post| {
                Returns::fingerprint(post.parcel.record.key(), post.parcel.record.value(), post.first_offset())
            }));
            due = started
                + self.options.rate.map_or(Duration::ZERO, |rate| Duration::from_secs(posts.len() as u64) / rate.get());
            self.report();
        }
        Ok(())
    }

    fn report(&self) {
        self.control.report(Progress {
            stage: Stage::Sending,
            done: self.outcome.handled(),
            total: self.plan.selected,
        });
    }

    /// Keeps watch until it is time for the next batch. No transaction is open meanwhile.
    fn wait_until(&mut self, due: Instant) -> Result<()> {
        // With nothing to fence another replay, only the ledger keeps two from sending the same letters.
        let mut recently = if self.options.at_least_once { Duration::ZERO } else { LOOK_EVERY };
        while Instant::now() < due {
            self.control.check()?;
            thread::sleep(NAP.min(due.saturating_duration_since(Instant::now())));
            recently = Duration::ZERO;
        }
        self.lookout.look(recently)?;
        if self.lookout.returns.most_come_back() && !self.options.despite_returns {
            let topic = &self.plan.topic;
            return Err(Error::Refused(format!(
                "most of what was sent came straight back as dead letters; `siding summarize {topic} --since 10m` \
                 says why, and --despite-returns goes on regardless"
            )));
        }
        self.control.check()
    }

    /// Decides where a parcel goes, or counts why it does not.
    #[inline]
    fn address(&mut self, parcel: Parcel) -> Option<Post<'a>> {
        let (source, key) = (parcel.source_topic.as_deref(), parcel.record.key());
        if self.lookout.taken.contains(parcel.place) {
            self.outcome.taken += 1;
            return None;
        }
        let (name, partition) = match &self.plan.destination {
            Destination::Topic(name) => (Some(name.as_str()), None),
            _ => (source, parcel.source_partition.or_else(|| self.keys.partition_of(source?, key?))),
        };
        let target = self.targets.get(name).and_then(|(topic, limits)| match limits.needs_keys && key.is_none() {
            true => Err("the record has no key, and a compacted topic takes none without"),
            false => Ok((topic, limits)),
        });
        let (topic, limits) = target.map_err(|why| self.outcome.failed.add(parcel.place, why)).ok()?;
        let standing = || self.keys.standing(source, parcel.source_partition, key, parcel.rank);
        if self.options.superseded != Some(Superseded::Send) && standing().needs_a_decision() {
            self.outcome.skipped += 1;
            return None;
        }
        let goes_alone = parcel.record.size() + RECORD_OVERHEAD > limits.max_bytes;
        Some(Post { parcel, topic, partition: partition.filter(|&it| it < limits.partitions), goes_alone })
    }
}
