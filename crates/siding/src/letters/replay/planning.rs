//! Making a replay's plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use siding_core::engine::note::Note;
use siding_core::letter::plan::{Candidate, Candidates, MOST_LETTERS, Standing};
use siding_core::letter::{Letter, LetterSet, Payload, Place};
use siding_core::{Record, envelope};
use siding_kafka::{Admin, Connection, Isolation, Reader};

use super::originals::{NOT_IN_SOURCE, Originals, Wanted};
use super::targets::{self, Targets};
use super::{Destination, Failures, Plan, Repair, Replay, Request, Sources, Target};
use crate::letters::store::Pass;
use crate::letters::{Control, Error, Result, Store, topic};

/// Headers come from outside, so there is a limit to the topics and groups that they can bring in.
const MOST_NAMES: usize = 1000;
const MOST_WANTED_BYTES: usize = 2 << 20;
const MOST_REASONS_KEPT: usize = 1000;
const EXAMPLE_BYTES: usize = 400;

pub(super) fn plan(connection: &Connection, request: Request, control: &Control) -> Result<Replay> {
    let mut reader = Reader::new(connection, Isolation::Committed)?;
    let mut store = match (&request.archive, request.topic.as_deref()) {
        (Some(path), topic) => {
            let mut store = Store::archive(path, topic)?;
            store.ledger.read(&mut reader, |_, _| {})?;
            store
        }
        (None, Some(topic)) => Store::topic(&mut reader, topic)?,
        (None, None) => return Err(Error::Usage("name a topic, or an archive with --archive".into())),
    };
    let too_new = || format!("a later version of Siding has written to `{}`; upgrade", store.ledger.name());
    if let Some(problem) = store.ledger.has_later_version.then(too_new).or(store.ledger_problem.take()) {
        return Err(Error::Refused(format!("{problem}, or letters could be sent twice")));
    }
    let mut gathered = Gathered::new(connection, &request, topic::offsets_in(&store.topic.extents));
    let pass = gathered.read(&mut store, control)?;
    let Store { topic, ledger, .. } = store;
    // Its buffers would otherwise add to the memory that lining up takes.
    drop(reader);
    let lineup = gathered.candidates.line_up(request.query.filter.limit);

    let mut reader = Reader::new(connection, Isolation::Committed)?;
    let mut plan = Plan {
        destination: gathered.destination()?,
        topic: topic.name,
        within: request.query.within.clone().unwrap_or(topic.extents),
        selected: lineup.len().into(),
        superseded: 0,
        cannot_tell: 0,
        superseded_example: None,
        unchecked: 0,
        duplicates: lineup.duplicates(),
        resolved: gathered.resolved,
        tombstones: 0,
        fetched: 0,
        unsendable: Failures::default(),
        repair: gathered.repair.take(),
        targets: Vec::new(),
        failed_groups: std::mem::take(&mut gathered.groups),
        unjudged: pass.unjudged,
        warnings: Vec::new(),
    };
    if ledger.unreadable > 0 {
        plan.warnings.push(format!("{} of the records in `{}` are not entries", ledger.unreadable, ledger.name()));
    }
    let targets = gathered.look_up_targets(reader.admin(), &plan)?;
    if plan.destination == Destination::Pipeline {
        plan.warnings.extend(super::pipeline::without_owner(reader.admin(), &plan.failed_groups));
    }
    let mut sources = Sources::default();
    for (name, reach) in gathered.candidates.reaches() {
        plan.warnings.extend(sources.read(&mut reader, &name, &reach, &mut gathered.candidates.keys, control)?);
    }
    gathered.count(&mut plan, &targets, reader.admin());
    let (keys, largest_fetched) = (gathered.candidates.keys, gathered.largest_fetched);
    let (connection, gaps) = (connection.clone(), pass.gaps.unwrap_or_default());
    Ok(Replay { plan, connection, request, ledger, lineup, gaps, keys, sources, targets, largest_fetched })
}

/// What the pass over the letters has found.
struct Gathered<'a> {
    connection: &'a Connection,
    request: &'a Request,
    /// Whether each group of a skipped letter is a Siding pipeline.
    pipelines: HashMap<String, bool>,
    candidates: Candidates,
    originals: Originals<'a>,
    wanted: Vec<(Subject, Wanted)>,
    wanted_bytes: usize,
    largest_fetched: usize,
    resolved: u64,
    groups: BTreeSet<String>,
    repair: Option<Repair>,
    unrepairable: HashMap<Place, String>,
}

/// A letter whose record is yet to be repaired.
struct Subject {
    candidate: Candidate,
    place: Place,
    topic: Option<String>,
    partition: Option<i32>,
}

impl<'a> Gathered<'a> {
    fn new(connection: &'a Connection, request: &'a Request, most_letters: u64) -> Self {
        Self {
            connection,
            request,
            pipelines: HashMap::new(),
            candidates: Candidates::with_room_for(most_letters),
            originals: Originals::new(connection),
            wanted: Vec::new(),
            wanted_bytes: 0,
            largest_fetched: 0,
            resolved: 0,
            groups: BTreeSet::new(),
            repair: None,
            unrepairable: HashMap::new(),
        }
    }

    fn read(&mut self, store: &mut Store<'_>, control: &Control) -> Result<Pass> {
        // The limit counts in source order, which is known only once all letters are read.
        let mut query = self.request.query.clone();
        let in_turn = query.filter.limit.take().is_some();
        let mut pass = Pass { gaps: Some(LetterSet::default()), in_turn, ..Pass::default() };
        store.pass(&query, &mut pass, control, |met| {
            if self.candidates.is_full() {
                return Err(Error::Refused(format!("a replay takes {MOST_LETTERS} letters at most; use --offsets")));
            }
            if !met.resolved && met.letter.is_held_behind() {
                self.candidates.keys.note_held(met.letter);
            }
            if met.selected {
                return self.add(met.letter);
            }
            self.resolved += u64::from(met.matches);
            if met.resolved && met.resolutions.replayed.contains(met.letter.place()) {
                self.candidates.add_replayed(met.letter);
            }
            Ok(())
        })?;
        self.fetch()?;
        Ok(pass)
    }

    fn may_go_to_pipeline(&self) -> bool {
        self.request.archive.is_none() && matches!(self.request.destination, None | Some(Destination::Pipeline))
    }

    fn add(&mut self, letter: &Letter<'_>) -> Result<()> {
        // A replay that was killed can leave a repaired copy unresolved. Its letter is still there.
        if letter.is_sidings_own() && envelope::repair_of(letter.record).is_some() {
            return Ok(());
        }
        let is_for_pipeline =
            self.may_go_to_pipeline() && (letter.is_from_pipeline() || self.skipped_by_pipeline(letter)?);
        let candidate = self.candidates.add(letter, is_for_pipeline);
        if let Some(group) =
            letter.group.filter(|group| self.groups.len() < MOST_NAMES && !self.groups.contains(*group))
        {
            self.groups.insert(group.to_owned());
        }
        let (topic, partition) = (letter.source.topic, letter.source.partition);
        let subject = || Subject { candidate, place: letter.place(), topic: topic.map(str::to_owned), partition };
        if letter.payload == Payload::Missing {
            self.candidates.needs_source(candidate);
        } else if self.request.repair.is_some() {
            self.try_repair(&subject(), &letter.original())?;
        }
        let Some(wanted) = Wanted::by(letter) else { return Ok(()) };
        self.wanted_bytes += wanted.size();
        self.wanted.push((subject(), wanted));
        if self.wanted_bytes < MOST_WANTED_BYTES { Ok(()) } else { self.fetch() }
    }

    /// `siding skip` writes the same letters for anyone's consumer, so only the group's commits can tell.
    fn skipped_by_pipeline(&mut self, letter: &Letter<'_>) -> Result<bool> {
        let Some(group) = letter.group.filter(|_| letter.is_sidings_own()) else { return Ok(false) };
        if !self.pipelines.contains_key(group) && self.pipelines.len() < MOST_NAMES {
            let commits = Admin::new(self.connection)?.commits_of(group).unwrap_or_default();
            let has_notes = commits.iter().any(|commit| Note::decode(&commit.metadata, commit.offset, None).is_some());
            self.pipelines.insert(group.to_owned(), has_notes);
        }
        Ok(self.pipelines.get(group) == Some(&true))
    }

    fn fetch(&mut self) -> Result<()> {
        let wanted = std::mem::take(&mut self.wanted);
        let mut originals = self.originals.take();
        originals.fetch(&wanted, |subject, record| {
            self.candidates.found(subject.candidate, &record);
            self.largest_fetched = self.largest_fetched.max(record.size());
            self.try_repair(subject, &record)
        })?;
        (self.originals, self.wanted_bytes) = (originals, 0);
        Ok(())
    }

    fn try_repair(&mut self, subject: &Subject, record: &Record) -> Result<()> {
        let Some((program, before)) = self.request.repair.as_ref().zip(record.value()) else { return Ok(()) };
        match program.run(subject.topic.as_deref(), subject.partition, record)? {
            Ok(after) => {
                let cut = |bytes: &[u8]| String::from_utf8_lossy(&bytes[..bytes.len().min(EXAMPLE_BYTES)]).into_owned();
                let example = || Repair { example: subject.place, before: cut(before), after: cut(&after) };
                self.repair.get_or_insert_with(example);
            }
            Err(why) => {
                self.candidates.cannot_be_repaired(subject.candidate);
                if self.unrepairable.len() < MOST_REASONS_KEPT {
                    self.unrepairable.insert(subject.place, why);
                }
            }
        }
        Ok(())
    }

    fn destination(&self) -> Result<Destination> {
        if let Some(destination) = &self.request.destination {
            return Ok(destination.clone());
        }
        let has = |is_for_pipeline| self.candidates.chosen().any(|chosen| chosen.is_for_pipeline == is_for_pipeline);
        match has(true) {
            false => Ok(Destination::Source),
            true if !has(false) => Ok(Destination::Pipeline),
            true => Err(Error::Refused(
                "a Siding pipeline wrote only some of these letters; choose one kind with --group or --cause, or send \
                 them all with --to-source"
                    .into(),
            )),
        }
    }

    /// Fails if no letter has anywhere to go.
    fn look_up_targets(&self, admin: &Admin, plan: &Plan) -> Result<Targets> {
        let names: BTreeSet<Option<&str>> = match &plan.destination {
            Destination::Pipeline => BTreeSet::new(),
            Destination::Topic(name) => [Some(name.as_str())].into(),
            Destination::Source => self.candidates.chosen().fold(BTreeSet::new(), |mut names, chosen| {
                names.insert(chosen.source_topic);
                names
            }),
        };
        if names.len() > MOST_NAMES {
            return Err(Error::Refused(format!("the letters name over {MOST_NAMES} sources; use --source-topic")));
        }
        let mut targets = Targets::default();
        names.iter().flatten().try_for_each(|name| targets.look_up(admin, name, &plan.topic))?;
        let problems: Vec<_> = names.iter().filter_map(|name| targets.get(*name).err()).collect();
        match problems.first().filter(|_| problems.len() == names.len()) {
            Some(why) => Err(Error::Refused(format!("no letter can be sent: {why}"))),
            None => Ok(targets),
        }
    }

    fn count(&self, plan: &mut Plan, targets: &Targets, admin: &Admin) {
        let mut letters = BTreeMap::<&str, u64>::new();
        for chosen in self.candidates.chosen() {
            let target = match &plan.destination {
                Destination::Pipeline => Ok(None),
                Destination::Topic(name) => targets.get(Some(name)).map(Some),
                Destination::Source => targets.get(chosen.source_topic).map(Some),
            };
            match target {
                _ if chosen.is_unavailable => plan.unsendable.add(chosen.place, NOT_IN_SOURCE),
                _ if chosen.is_unrepairable => {
                    let why = self.unrepairable.get(&chosen.place).map_or("an error", String::as_str);
                    plan.unsendable.add(chosen.place, format_args!("--map failed: {why}"));
                }
                Err(why) => plan.unsendable.add(chosen.place, why),
                Ok(target) => {
                    target.into_iter().for_each(|(name, _)| *letters.entry(name).or_default() += 1);
                    if chosen.standing.needs_a_decision() {
                        plan.superseded += 1;
                        plan.superseded_example.get_or_insert(chosen.place);
                    }
                    plan.cannot_tell += u64::from(chosen.standing == Standing::CannotTell);
                    plan.unchecked += u64::from(chosen.standing == Standing::Unchecked);
                    plan.tombstones += u64::from(chosen.is_tombstone);
                    plan.fetched += u64::from(chosen.is_fetched);
                }
            }
        }
        let readers = if letters.is_empty() { None } else { targets::readers(admin) };
        plan.targets.extend(letters.into_iter().map(|(topic, letters)| {
            let groups = readers.as_ref().map(|readers| readers.get(topic).into_iter().flatten().cloned().collect());
            Target { topic: topic.to_owned(), letters, groups }
        }));
    }
}
