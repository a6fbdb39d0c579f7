//! Each round over the dead-letter topics, and over the volume of their sources.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use siding_core::envelope::ledger_topic;
use siding_core::health::volume::{self, Counts};
use siding_core::health::{Alert, Alerts, Unseen, audit as rules, letters, millis};
use siding_core::letter::dead_letter_topics;
use siding_kafka::{Connection, ErrorKind, Isolation, Reader, Result};

use super::audit::{self, Subject};
use super::board::{Board, Part};
use super::sample::{self, Topics};
use super::scope::DeadLetterTopic;
use super::tail::{Standing, Tail};
use super::traffic::Traffic;
use super::{Error, settings_of};
use crate::letters::now_ms;

/// How long one topic is read before the others get their turn.
const SLICE: Duration = Duration::from_secs(1);

/// A topic or group whose volume must not drop.
pub(super) struct Guarded {
    pub name: String,
    /// The topics that it reads, if it is a group.
    pub reads: Option<Vec<String>>,
    /// Whether the cluster must be asked what it is.
    pub is_looked_up: bool,
}

pub(super) struct Follower {
    connection: Connection,
    reader: Reader,
    /// `None` to discover them.
    named: Option<Vec<DeadLetterTopic>>,
    guarded: Vec<Guarded>,
    tails: BTreeMap<String, Tail>,
    traffic: Traffic,
    /// By topic, how many unresolved letters were deleted, and when the last was.
    losses: BTreeMap<String, (u64, i64)>,
    alerts: Vec<Alert>,
}

impl Follower {
    pub fn new(
        connection: &Connection,
        named: Option<Vec<DeadLetterTopic>>,
        guarded: Vec<Guarded>,
    ) -> Result<Self, Error> {
        let (tails, traffic, losses, alerts) = Default::default();
        Ok(Self {
            connection: connection.clone(),
            reader: Reader::frugal(connection, Isolation::Committed)?,
            named,
            guarded,
            tails,
            traffic,
            losses,
            alerts,
        })
    }

    pub fn run(&mut self, board: &Board) {
        board.every_or_on_request(board.settings.interval.0, || {
            let (alerts, unseen) = self.round(board);
            board.post(Part::Topics, alerts, unseen);
        });
    }

    /// While the cluster cannot be seen, the alerts stay as they were.
    pub fn round(&mut self, board: &Board) -> (Vec<Alert>, Vec<Unseen>) {
        let mut unseen = Vec::new();
        match self.look(board, &mut unseen) {
            Ok(alerts) => self.alerts = alerts,
            Err(error) => {
                self.tails.values_mut().for_each(|tail| tail.view.problem = Some(error.to_string()));
                self.reconnect_after(&error);
                unseen = vec![Unseen::new("the cluster", error)];
            }
        }
        self.publish(board);
        (self.alerts.clone(), unseen)
    }

    /// Whether the cluster answers, as a round would find.
    pub fn ping(&mut self, topics: &[String]) -> Result<()> {
        let answers = self.reader.admin().topics(topics);
        let failure = answers
            .and_then(|all| all.into_iter().filter_map(Result::err).find(|it| it.is_transient()).map_or(Ok(()), Err));
        failure.inspect_err(|error| self.reconnect_after(error))
    }

    /// A client can keep asking a broker that hangs, long after the cluster has given it up.
    fn reconnect_after(&mut self, error: &siding_kafka::Error) {
        if error.is_transient()
            && let Ok(reader) = Reader::frugal(&self.connection, Isolation::Committed)
        {
            self.reader = reader;
        }
    }

    /// Drops all that it knows, when another process takes over.
    pub fn forget(&mut self, board: &Board) {
        (self.tails, self.traffic, self.losses, self.alerts) = Default::default();
        self.publish(board);
    }

    fn publish(&self, board: &Board) {
        board.state().letters =
            Arc::new(self.tails.iter().map(|(name, tail)| (name.clone(), tail.view.clone())).collect());
    }

    fn look(&mut self, board: &Board, unseen: &mut Vec<Unseen>) -> Result<Vec<Alert>> {
        let settings = &board.settings;
        let deadline = Instant::now() + settings.interval.0;
        // A pipeline names all that it cares about, and there may be thousands of processes.
        let all_topics = if board.watches_cluster { self.reader.admin().topic_names()? } else { Vec::new() };
        let wanted = self.named.clone().unwrap_or_else(|| {
            dead_letter_topics(all_topics.iter().map(String::as_str)).into_iter().map(DeadLetterTopic::new).collect()
        });
        let began_ms = now_ms();
        let standings = self.standings(&wanted, &all_topics, unseen)?;
        self.tails.values_mut().for_each(|tail| tail.arrivals.advance(began_ms, settings));
        self.read_letters(&standings, deadline, board);
        for (name, tail) in &mut self.tails {
            if standings.get(name).is_some_and(|standing| !tail.is_behind(standing)) {
                tail.view.seen_ms = Some(began_ms);
            }
            let problem = tail.view.problem.as_ref().or(tail.view.report.ledger_problem.as_ref());
            unseen.extend(problem.map(|why| hidden_topic(name, self.named.is_some(), why)));
        }
        self.measure(settings, unseen)?;

        let missing = || wanted.iter().filter(|it| !self.tails.contains_key(&it.topic));
        if board.watches_cluster {
            let subjects = self.tails.values().map(Subject::watched).chain(missing().map(Subject::named));
            let mut findings = audit::judge(self.reader.admin(), &subjects.collect::<Vec<_>>(), &all_topics)?.findings;
            let groups = board.state().groups.clone();
            findings.extend(groups.iter().flat_map(rules::lost_records));
            board.state().findings = Arc::new(findings);
        }
        board.state().letters_at_ms = Some(began_ms);

        let mut alerts: Vec<_> = missing()
            .filter(|_| self.named.is_some())
            .map(|it| letters::missing(&it.topic).labelled(&it.labels))
            .collect();
        self.losses.retain(|_, (_, at_ms)| began_ms - *at_ms < millis(settings.lost_for));
        for (topic, &(lost, _)) in &self.losses {
            let labels = wanted.iter().filter(|it| it.topic == *topic).map(|it| &it.labels);
            alerts.push(labels.fold(letters::lost(topic, lost), Alert::labelled));
        }
        self.tails.values_mut().for_each(|tail| alerts.extend_from_slice(tail.alerts(&self.traffic.counts, settings)));
        alerts.extend(self.guarded.iter().filter_map(|guarded| self.volume_dropped(guarded, settings)));
        Ok(alerts)
    }

    /// Starts and ends tails as topics come and go, and says where those that can be seen stand.
    fn standings(
        &mut self,
        wanted: &[DeadLetterTopic],
        all_topics: &[String],
        unseen: &mut Vec<Unseen>,
    ) -> Result<BTreeMap<String, Standing>> {
        let admin = self.reader.admin();
        let names: Vec<_> = wanted.iter().map(|it| it.topic.clone()).collect();
        let ledgers: Vec<_> = names.iter().map(|name| ledger_topic(name)).collect();
        let sampled = sample::topics(admin, &[&names[..], &ledgers].concat())?;
        let all_settings = settings_of(admin, &names)?;
        let (mut before, mut standings) = (std::mem::take(&mut self.tails), BTreeMap::new());
        for ((watched, ledger), settings) in wanted.iter().zip(&ledgers).zip(all_settings) {
            let name = &watched.topic;
            let Some(sample) = sampled.get(&**name) else { continue };
            let id = sample.as_ref().ok().and_then(|topic| topic.id.clone());
            let is_same = |tail: &Tail| id.is_none() || tail.topic_id == id;
            let known = before.get(name).is_some_and(is_same).then(|| before.remove(name)).flatten();
            let mut tail = known.unwrap_or_else(|| Tail::new(watched.clone(), id));
            tail.likely_source = rules::source_by_name(name, all_topics).map(str::to_owned);
            let whole =
                sample.as_ref().and_then(|it| it.partitions.iter().try_fold(it, |it, part| part.as_ref().map(|_| it)));
            tail.view.problem = whole.err().cloned();
            if let Ok(topic) = whole {
                unseen.extend(settings.as_ref().err().map(|why| hidden_topic(name, self.named.is_some(), why)));
                let (ledger, settings) = (sampled.get(&**ledger).cloned(), settings.ok().flatten());
                standings.insert(name.clone(), Standing { topic: topic.clone(), ledger, settings });
            }
            self.tails.insert(name.clone(), tail);
        }
        for (name, tail) in before {
            // A topic that was discovered by its ledger may have lost only that.
            if names.contains(&name) || !all_topics.contains(&name) {
                self.lose(&name, tail.view.report.counts.unresolved);
            }
        }
        Ok(standings)
    }

    fn read_letters(&mut self, standings: &BTreeMap<String, Standing>, deadline: Instant, board: &Board) {
        let mut behind: Vec<_> = standings.iter().filter(|(name, it)| self.tails[*name].is_behind(it)).collect();
        while !behind.is_empty() {
            behind.retain(|(name, standing)| {
                let Some(tail) = self.tails.get_mut(*name) else { return false };
                let lost = tail.read(&mut self.reader, standing, Instant::now() + SLICE);
                let goes_on = tail.view.problem.is_none() && tail.is_behind(standing);
                tail.failure.take().inspect(|error| self.reconnect_after(error));
                self.lose(name, lost);
                goes_on
            });
            self.publish(board);
            if Instant::now() >= deadline || !board.sleep(Duration::ZERO) {
                return;
            }
        }
    }

    fn lose(&mut self, topic: &str, letters: u64) {
        if letters > 0 {
            let loss = self.losses.entry(topic.to_owned()).or_default();
            *loss = (loss.0 + letters, now_ms());
        }
    }

    /// Counts the records of the letters' sources, and of what is guarded.
    fn measure(&mut self, settings: &Alerts, unseen: &mut Vec<Unseen>) -> Result<()> {
        let admin = self.reader.admin();
        for guarded in self.guarded.iter_mut().filter(|it| it.is_looked_up) {
            let reads = match admin.topic(&guarded.name) {
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => admin.commits_of(&guarded.name).and_then(|commits| match commits.is_empty() {
                    true if guarded.reads.is_none() => Err(error),
                    true => Ok(guarded.reads.clone()),
                    false => Ok(Some(audit::topics_of(&commits))),
                }),
                Ok(_) => Ok(None),
            };
            match reads {
                Ok(reads) => guarded.reads = reads,
                Err(error) if error.kind() == ErrorKind::UnknownTopic => {
                    unseen.push(Unseen::named(
                        "topic",
                        &guarded.name,
                        "there is no such topic, nor a group with offsets",
                    ));
                }
                Err(error) => unseen.push(Unseen::named("topic", &guarded.name, error)),
            }
        }
        let told = self.tails.values().filter_map(|tail| tail.watched.hints.assume_source.as_deref());
        let sources = self.tails.values().flat_map(|tail| tail.arrivals.sources()).chain(told.clone());
        let guarded = self.guarded.iter().flat_map(Guarded::topics).map(|name| (name.clone(), true));
        let mut wanted: BTreeMap<_, _> = sources.map(|name| (name.to_owned(), false)).collect();
        wanted.extend(guarded);
        let topics: Topics = sample::topics(admin, &Vec::from_iter(wanted.keys()))?;
        let absent = told.filter(|&name| !topics.contains_key(name));
        unseen.extend(absent.map(|name| Unseen::named("topic", name, "the source topic does not exist")));
        unseen.extend(sample::unseen_in(&topics));
        let counted = self.traffic.update(admin, &wanted, &topics, settings);
        unseen.extend(counted.err().map(|error| Unseen::new("the volume of a topic", error)));
        Ok(())
    }

    fn volume_dropped(&self, guarded: &Guarded, settings: &Alerts) -> Option<Alert> {
        let counts = guarded.topics().iter().map(|topic| self.traffic.counts.get(topic).copied().unwrap_or_default());
        let counts = counts.reduce(Counts::plus)?;
        let Some(reads) = &guarded.reads else {
            return volume::dropped("topic", &guarded.name, counts, [0, 0], settings);
        };
        // Part of a topic's letters would pass for a change in their number.
        let scanned = self.tails.values().filter(|tail| tail.view.scanning.is_none());
        let letters = scanned
            .flat_map(|tail| {
                reads.iter().map(|source| tail.arrivals.of_group(&guarded.name, source, now_ms(), settings))
            })
            .fold([0, 0], |sum, letters| [sum[0] + letters[0], sum[1] + letters[1]]);
        volume::dropped("group", &guarded.name, counts, letters, settings)
    }
}

impl Guarded {
    fn topics(&self) -> &[String] {
        self.reads.as_deref().unwrap_or(std::slice::from_ref(&self.name))
    }
}

fn hidden_topic(name: &str, is_named: bool, why: impl ToString) -> Unseen {
    if is_named { Unseen::named("topic", name, why) } else { Unseen::new(format!("topic {name}"), why) }
}
