//! Carrying out a replay in the pipeline that failed: a request in the ledger for each batch, and a wait for its outcomes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use siding_core::envelope;
use siding_core::letter::ledger::{Action, Entry};
use siding_core::letter::plan::{Keys, Lineup};
use siding_core::letter::{Extents, LetterSet, Parser, Place};
use siding_core::{Offset, Record};
use siding_kafka::admin::GroupState;
use siding_kafka::{Admin, Isolation, Outgoing, Producer, Reader};

use super::batches::{Batch, Packer, Parcel};
use super::{Endings, Options, Outcome, Plan, Replay, Sources, Superseded};
use crate::letters::topic::{self, GO_ON};
use crate::letters::{
    Control, Error, Ledger, LetterTopic, Progress, Result, Stage, letter_producer, now_ms, read_letters,
    when_there_is_room,
};

/// Small enough that the check for newer records is still fresh when its last letter runs.
const LARGEST_BATCH: usize = 5000;
const NAP: Duration = Duration::from_millis(20);
const CHECK_EVERY: Duration = Duration::from_secs(3);
/// How long a pipeline may be without members, as in a restart, or leave a request untouched.
const PATIENCE: Duration = Duration::from_secs(45);
/// Fewer outcomes than this say little of the rest.
const TRIAL_LETTERS: u64 = 100;

/// Why a group cannot take a request, if the cluster says that it has no member.
pub(super) fn without_owner(admin: &Admin, groups: &BTreeSet<String>) -> Option<String> {
    let described = admin.describe_groups(&Vec::from_iter(groups)).ok()?.into_iter().flatten();
    let mut stopped = described.filter(|it| it.members.is_empty() && it.state != GroupState::Rebalancing);
    let name = stopped.next()?.name;
    Some(format!(
        "the pipeline `{name}` is not running; start it, or add --to-source to send the letters to every group"
    ))
}

pub(super) fn through_ledger(replay: Replay, options: &Options, control: &Control) -> Result<Outcome> {
    let Replay { plan, connection, request, ledger, lineup, keys, sources, largest_fetched, .. } = replay;
    let reader = Reader::new(&connection, Isolation::Committed)?;
    super::check_same_topic(reader.admin(), &plan.topic, &ledger)?;
    if let Some(why) = without_owner(reader.admin(), &plan.failed_groups) {
        return Err(Error::Refused(format!("nothing was sent, since {why}")));
    }
    ledger.create(reader.admin())?;
    let checks_source = options.superseded != Some(Superseded::Send) && !sources.is_empty();
    let mut requester = Requester {
        plan: &plan,
        options,
        control,
        lineup: &lineup,
        repair: request.repair.as_ref().map(|program| program.text.clone()),
        keys,
        sources,
        source_reader: checks_source.then(|| Reader::new(&connection, Isolation::Uncommitted)).transpose()?,
        unread: plan.within.iter().map(|(&partition, read)| (partition, read.end..Offset::MAX)).collect(),
        reader,
        producer: letter_producer(&connection)?,
        ledger,
        awaited: Vec::new(),
        is_taken_up: false,
        settled: BTreeMap::new(),
        outcome: Outcome { endings: Some(Endings::default()), ..Outcome::default() },
    };
    requester.append(&Action::Duplicate, &lineup.already_sent)?;

    let most_letters = options.rate.map_or(LARGEST_BATCH, |rate| (rate.get() as usize / 4).clamp(1, LARGEST_BATCH));
    let (connection, request, topic, lineup) = (&connection, &request, &*plan.topic, &lineup);
    let packer = Packer { connection, request, topic, lineup, largest_fetched, most_letters, control };
    let (sent, packed) = packer.feed(0, 0, |batches| requester.run(batches));
    if !requester.awaited.is_empty()
        && let Err(error) = requester.append(&Action::Withdrawn, &requester.awaited.iter().copied().collect())
    {
        tracing::warn!("the request stays open, and the pipeline may yet run it: {error}");
    }
    Ok(requester.outcome.ended(sent.and(packed), options))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Delivered,
    Filtered,
    FailedAgain,
    StillHeld,
    /// Resolved at someone else's request.
    Taken,
}

struct Requester<'a> {
    plan: &'a Plan,
    options: &'a Options,
    control: &'a Control,
    lineup: &'a Lineup,
    repair: Option<String>,
    keys: Keys,
    sources: Sources,
    source_reader: Option<Reader>,
    /// Letters written since the plan, among which are the records that wait behind ours.
    unread: Extents,
    reader: Reader,
    producer: Producer,
    ledger: Ledger,
    awaited: Vec<Place>,
    /// Whether a pipeline has started any of those.
    is_taken_up: bool,
    /// Letters that were resolved since the plan. A pipeline runs held ones without being asked.
    settled: BTreeMap<Fate, LetterSet>,
    outcome: Outcome,
}

impl Requester<'_> {
    fn run(&mut self, batches: Receiver<Batch>) -> Result<()> {
        let mut due = Instant::now();
        for Batch { mut parcels, failed, .. } in batches {
            self.outcome.failed.merge(failed);
            self.wait(due)?;
            if !parcels.is_empty() {
                self.check_returns()?;
                self.check_source()?;
            }
            parcels.retain(|parcel| self.is_wanted(parcel));
            let pause = self.options.rate.map(|rate| Duration::from_secs(parcels.len() as u64) / rate.get());
            due = Instant::now() + pause.unwrap_or_default();
            self.request(parcels)?;
        }
        self.wait(Instant::now())
    }

    fn check_returns(&self) -> Result<()> {
        let (sent, topic) = (self.outcome.sent, &self.plan.topic);
        let failed = self.outcome.endings.map_or(0, |endings| endings.failed_again);
        if sent >= TRIAL_LETTERS && 2 * failed > sent && !self.options.despite_returns {
            return Err(Error::Refused(format!(
                "most of what was sent failed again; `siding summarize {topic} --since 10m` says why, and \
                 --despite-returns goes on regardless"
            )));
        }
        Ok(())
    }

    fn check_source(&mut self) -> Result<()> {
        let Some(source_reader) = &mut self.source_reader else { return Ok(()) };
        let mut parser = Parser::default();
        let ends = topic::scan(&mut self.reader, &topic::ranges(&self.plan.topic, &self.unread), |at, record| {
            Some(parser.read(at.partition, &record))
                .filter(|it| it.is_held_behind())
                .inspect(|it| self.keys.note_held(it));
            GO_ON
        })?;
        self.unread.values_mut().zip(ends).for_each(|(unread, end)| unread.start = end);
        self.sources.catch_up(source_reader, &[], &mut self.keys)
    }

    /// Counts why a letter is not requested, if it is not.
    fn is_wanted(&mut self, parcel: &Parcel) -> bool {
        let (source, key) = (parcel.source_topic.as_deref(), parcel.record.key());
        let standing = || self.keys.standing(source, parcel.source_partition, key, parcel.rank);
        if let Some((&fate, _)) = self.settled.iter().find(|(_, letters)| letters.contains(parcel.place)) {
            count(&mut self.outcome, fate);
        } else if self.options.superseded != Some(Superseded::Send) && standing().needs_a_decision() {
            self.outcome.skipped += 1;
        } else {
            return true;
        }
        false
    }

    fn request(&mut self, parcels: Vec<Parcel>) -> Result<()> {
        let letters = read_letters(&mut self.reader, &self.plan.topic, parcels.iter().map(|parcel| parcel.place))?;
        let mut by_group = BTreeMap::<&str, Vec<(Parcel, &Record)>>::new();
        for parcel in parcels {
            let letter = letters.get(&parcel.place);
            match letter.and_then(|letter| Some((str::from_utf8(letter.header(envelope::GROUP)?).ok()?, letter))) {
                Some((group, letter)) => by_group.entry(group).or_default().push((parcel, letter)),
                None => self.outcome.failed.add(parcel.place, "the letter names no pipeline, or has been deleted"),
            }
        }
        for (group, parcels) in by_group {
            let (places, copies) = match self.repair {
                Some(_) => self.write_copies(&parcels)?,
                None => (parcels.iter().map(|(parcel, _)| parcel.place).collect(), LetterSet::default()),
            };
            // The letter itself stays unresolved until its record is delivered, so its doubles can go at once.
            let doubles = places.iter().flat_map(|&place| self.lineup.duplicates_of(place)).collect();
            self.append(&Action::Duplicate, &doubles)?;
            self.append(&Action::Copied, &copies)?;
            self.awaited.extend(&places);
            self.is_taken_up = false;
            self.append(
                &Action::Requested { group: group.to_owned(), map: self.repair.clone(), copies },
                &places.into_iter().collect(),
            )?;
        }
        Ok(())
    }

    /// A pipeline need not know jq, so it is given each repaired record as a copy of its letter. Returns the letters
    /// that have one, and where the copies lie.
    fn write_copies(&mut self, parcels: &[(Parcel, &Record)]) -> Result<(Vec<Place>, LetterSet)> {
        let mut reports = Vec::new();
        for (index, (Parcel { place, record, .. }, letter)) in parcels.iter().enumerate() {
            let copy = envelope::repaired_copy(letter, *place, record.value(), now_ms());
            let outgoing = Outgoing { partition: Some(place.partition), ..Outgoing::copy_of(&copy, &self.plan.topic) };
            when_there_is_room(&mut self.producer, &mut reports, |it| it.send(outgoing, copy.headers(), index as u64))?;
        }
        self.producer.flush(&mut reports)?;
        let (mut places, mut copies) = (Vec::new(), Vec::new());
        for report in reports {
            let place = parcels[report.token as usize].0.place;
            match report.result {
                Ok(written) if written.offset >= 0 => {
                    places.push(place);
                    copies.push(Place { partition: written.partition, offset: written.offset });
                }
                Ok(_) => self.outcome.failed.add(place, "Kafka did not say where its repaired copy lies"),
                Err(error) => {
                    self.outcome.failed.add(place, format_args!("its repaired copy was not written: {error}"))
                }
            }
        }
        Ok((places, copies.into_iter().collect()))
    }

    fn append(&mut self, action: &Action, letters: &LetterSet) -> Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        self.ledger.append(&mut self.producer, &self.ledger.entries(action, letters, &self.options.signature))
    }

    /// Waits for the outcome of every letter that was requested, and until `due`.
    fn wait(&mut self, due: Instant) -> Result<()> {
        let (began, mut checked, mut alive) = (Instant::now(), Instant::now(), Instant::now());
        loop {
            self.read_outcomes()?;
            let (done, total) = (self.outcome.handled(), self.plan.selected);
            self.control.report(Progress { stage: Stage::Sending, done, total });
            self.control.check()?;
            if self.awaited.is_empty() && Instant::now() >= due {
                return Ok(());
            }
            if checked.elapsed() >= CHECK_EVERY {
                checked = Instant::now();
                self.give_up_on_deleted()?;
                match without_owner(self.reader.admin(), &self.plan.failed_groups) {
                    Some(why) if alive.elapsed() > PATIENCE => return Err(Error::Refused(why)),
                    Some(_) => {}
                    None if !self.is_taken_up && began.elapsed() > PATIENCE => return Err(self.unheard()),
                    None => alive = checked,
                }
            }
            thread::sleep(NAP.max(began.elapsed() / 20).min(10 * NAP));
        }
    }

    fn unheard(&self) -> Error {
        let (topic, ledger) = (&self.plan.topic, self.ledger.name());
        Error::Refused(format!(
            "no pipeline took up the request. Check that it still reads the letters' source and writes to `{topic}`, \
             and that it may read that topic and read and write `{ledger}`"
        ))
    }

    fn give_up_on_deleted(&mut self) -> Result<()> {
        let extents = LetterTopic::describe(self.reader.admin(), &self.plan.topic)?.extents;
        let is_deleted = |place: &mut Place| extents.get(&place.partition).is_none_or(|it| !it.contains(&place.offset));
        for place in self.awaited.extract_if(.., is_deleted) {
            self.outcome.failed.add(place, "Kafka deleted the letter before the pipeline had run it");
        }
        Ok(())
    }

    fn read_outcomes(&mut self) -> Result<()> {
        let Self { ledger, reader, awaited, settled, outcome, is_taken_up, options, .. } = self;
        ledger.read(reader, |_, entry| {
            let is_awaited = |place: &Place| entry.letters.contains(*place);
            *is_taken_up |= matches!(entry.action, Action::Started { .. } | Action::StillHeld { .. })
                && awaited.iter().any(is_awaited);
            let Some(fate) = fate(entry, &options.signature.run) else { return };
            awaited.extract_if(.., |place| is_awaited(place)).for_each(|_| count(outcome, fate));
            if entry.action.resolves() {
                settled.entry(fate).or_default().add(&entry.letters);
            }
        })?;
        ledger.resolutions = Default::default();
        Ok(())
    }
}

fn fate(entry: &Entry, run: &str) -> Option<Fate> {
    let is_ours = entry.signature.run == run || entry.signature.is_release();
    Some(match entry.action {
        Action::Delivered { .. } if is_ours => Fate::Delivered,
        Action::Filtered { .. } => Fate::Filtered,
        Action::FailedAgain { .. } => Fate::FailedAgain,
        Action::StillHeld { .. } => Fate::StillHeld,
        _ if entry.action.resolves() => Fate::Taken,
        _ => return None,
    })
}

fn count(outcome: &mut Outcome, fate: Fate) {
    let endings = outcome.endings.get_or_insert_default();
    *match fate {
        Fate::Delivered => &mut endings.delivered,
        Fate::Filtered => &mut endings.filtered,
        Fate::FailedAgain => &mut endings.failed_again,
        Fate::StillHeld => &mut endings.still_held,
        Fate::Taken => &mut outcome.taken,
    } += 1;
    outcome.sent = endings.delivered + endings.filtered + endings.failed_again;
}
