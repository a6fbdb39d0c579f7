//! Gathers the settings of dead-letter, ledger and changelog topics for the audit rules, and repairs them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use siding_core::TopicPartition;
use siding_core::envelope::ledger_topic;
use siding_core::health::audit::{self as rules, Change};
use siding_core::health::groups::Groups;
use siding_core::health::{Alerts, Finding, TopicSettings, Unseen};
use siding_core::letter::{Parser, dead_letter_topics, is_dead_letter_name};
use siding_kafka::admin::Commit;
use siding_kafka::{Admin, Connection, ErrorKind, Isolation, Reader};

use super::sample::{Detail, Sampled};
use super::scope::{DeadLetterTopic, GroupFilter};
use super::tail::Tail;
use super::{Error, sample, settings_of};
use crate::letters::{self, Store};

/// How many of each partition's latest letters are asked for their source.
const LATEST: i64 = 200;

/// What [`audit`] found.
#[derive(Default)]
pub struct Audit {
    pub findings: Vec<Finding>,
    /// The topics whose settings were judged.
    pub audited: Vec<String>,
    /// Dead-letter topics with no known source, whose retention and size limit could be compared with nothing.
    pub without_source: Vec<String>,
    pub unseen: Vec<Unseen>,
}

impl Audit {
    /// By topic, each setting that a fix would change, with its new value.
    pub fn fixes(&self) -> BTreeMap<&str, Vec<&Change>> {
        let mut fixes: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
        for finding in self.findings.iter().filter(|finding| !finding.fix.is_empty()) {
            let changes = fixes.entry(&finding.subject).or_default();
            let new: Vec<_> = finding.fix.iter().filter(|change| !changes.contains(change)).collect();
            changes.extend(new);
        }
        fixes
    }
}

/// Changes these settings of a topic, and no others.
pub fn fix(admin: &Admin, topic: &str, changes: &[&Change]) -> Result<(), Error> {
    let settings: Vec<_> = changes.iter().map(|change| (change.setting, &*change.value)).collect();
    Ok(admin.set_topic_config(topic, &settings)?)
}

/// A dead-letter topic, which may be missing.
pub struct Subject {
    pub name: String,
    /// As far as they are known.
    pub sources: Vec<String>,
    lost: u64,
    /// Whether its records carry a failure's headers.
    holds_letters: bool,
}

impl Subject {
    fn new(name: &str, sources: Vec<String>) -> Self {
        Self { name: name.to_owned(), sources, lost: 0, holds_letters: false }
    }

    pub(super) fn named(topic: &DeadLetterTopic) -> Self {
        Self::new(&topic.topic, Vec::from_iter(topic.hints.assume_source.clone()))
    }

    pub(super) fn watched(tail: &Tail) -> Self {
        let lost = tail.view.report.retention.lost.filter(|_| tail.view.report.ledger_problem.is_none()).unwrap_or(0);
        Self { lost, ..Self::new(&tail.watched.topic, tail.view.sources.clone()) }
    }

    /// What cannot be read stays unknown, and is added to `unseen`.
    pub(super) fn read(reader: &mut Reader, name: &str, all_topics: &[String], unseen: &mut Vec<Unseen>) -> Self {
        let mut subject = Self::new(name, Vec::new());
        match subject.read_letters(reader) {
            Err(letters::Error::Kafka(error)) if error.kind() == ErrorKind::UnknownTopic => {}
            read => unseen.extend(read.err().map(|error| Unseen::new(format!("the letters of {name}"), error))),
        }
        subject.sources.retain(|source| source != name && all_topics.contains(source));
        if subject.sources.is_empty() {
            subject.sources = match rules::source_by_name(name, all_topics) {
                Some(source) => vec![source.to_owned()],
                None => rules::stems(name).find_map(|group| reads(reader.admin(), &group)).unwrap_or_default(),
            };
        }
        subject
    }

    fn read_letters(&mut self, reader: &mut Reader) -> letters::Result<()> {
        let Store { topic, ledger, ledger_problem, .. } = Store::topic(reader, &self.name)?;
        let latest = topic.extents.iter().map(|(&number, extent)| {
            (TopicPartition::new(&*self.name, number), extent.start.max(extent.end - LATEST)..extent.end)
        });
        let (mut parser, mut sources) = (Parser::default(), BTreeSet::new());
        reader.scan(&latest.collect::<Vec<_>>(), |at, record| {
            let letter = parser.read(at.partition, &record);
            self.holds_letters |= letter.writer.is_some();
            sources.extend(letter.source.topic.map(str::to_owned));
            ControlFlow::Continue(())
        })?;
        self.sources.extend(sources);
        let retention = ledger.resolutions.retention(None, &topic.extents);
        match ledger_problem {
            Some(problem) if retention.deleted > Some(0) => return Err(letters::Error::Refused(problem)),
            _ => self.lost = retention.lost.unwrap_or(0),
        }
        Ok(())
    }
}

fn reads(admin: &Admin, group: &str) -> Option<Vec<String>> {
    Some(topics_of(&admin.commits_of(group).ok()?)).filter(|topics| !topics.is_empty())
}

/// The topics that a group reads, without those that Kafka Streams only passes records through.
pub(super) fn topics_of(commits: &[Commit]) -> Vec<String> {
    let topics: BTreeSet<&str> = commits.iter().map(|commit| &*commit.partition.topic).collect();
    topics.into_iter().filter(|name| !name.ends_with("-repartition")).map(str::to_owned).collect()
}

/// Audits the topics named, or with none every one that it can find and every group.
///
/// Naming a source audits its dead-letter topics. `sources` are further sources of the dead-letter topics named.
pub fn audit(connection: &Connection, named: &[String], sources: &[String]) -> Result<Audit, Error> {
    let mut reader = Reader::new(connection, Isolation::Committed)?;
    let all = reader.admin().topic_names()?;
    for source in sources {
        reader.admin().topic(source)?;
    }
    let mut discovered = dead_letter_topics(all.iter().map(String::as_str));
    let orphans = all.iter().filter_map(|name| name.strip_suffix(&ledger_topic("")));
    discovered.extend(orphans.filter(|&of| is_dead_letter_name(of) && !all.iter().any(|name| name == of)));

    let (mut unseen, mut subjects, mut others, mut plain) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for name in named.iter().collect::<BTreeSet<_>>() {
        let is_ledger = discovered.iter().any(|&of| ledger_topic(of) == *name);
        if is_ledger || rules::is_changelog(name) {
            reader.admin().topic(name)?;
            others.push(name.clone());
            continue;
        }
        let mut subject = Subject::read(&mut reader, name, &all, &mut unseen);
        if subject.holds_letters || discovered.contains(&&**name) || !all.contains(name) || !sources.is_empty() {
            subject.sources.extend_from_slice(sources);
            subjects.push(subject);
        } else {
            plain.push(name.clone());
        }
    }
    subjects.iter_mut().filter(|it| it.sources.is_empty()).for_each(|it| it.sources.clone_from(&plain));
    let is_taken = |subjects: &[Subject], source: &String| subjects.iter().any(|it| it.sources.contains(source));
    if named.is_empty() || plain.iter().any(|source| !is_taken(&subjects, source)) {
        let rest = discovered.iter().filter(|&name| !named.iter().any(|it| it == name));
        let rest = rest.map(|name| Subject::read(&mut reader, name, &all, &mut unseen));
        subjects.extend(rest.filter(|it| named.is_empty() || it.sources.iter().any(|source| plain.contains(source))));
    }
    if named.is_empty() {
        others.extend(all.iter().filter(|name| rules::is_changelog(name)).cloned());
    }

    let admin = reader.admin();
    let mut audit = judge(admin, &subjects, &others)?;
    audit.findings.extend(plain.iter().filter(|it| !is_taken(&subjects, it)).map(|it| rules::no_dead_letter_topic(it)));
    audit.unseen.append(&mut unseen);
    if named.is_empty() || !plain.is_empty() {
        let judged = judge_groups(admin, &all, &plain, &mut audit);
        audit.unseen.extend(judged.err().map(|error| Unseen::new("consumer groups", error)));
    }
    Ok(audit)
}

/// Judges dead-letter topics with their ledgers, and the changelogs and ledgers among `others`.
pub(super) fn judge(admin: &Admin, subjects: &[Subject], others: &[String]) -> siding_kafka::Result<Audit> {
    let is_ledger = |name: &str| name.strip_suffix(&ledger_topic("")).is_some_and(is_dead_letter_name);
    let mut ledgers: BTreeSet<_> = subjects.iter().map(|it| ledger_topic(&it.name)).collect();
    ledgers.extend(others.iter().filter(|name| is_ledger(name)).cloned());
    let changelogs: Vec<_> = others.iter().filter(|name| rules::is_changelog(name)).collect();
    let names = subjects.iter().flat_map(|it| it.sources.iter().chain([&it.name]));
    let names = Vec::from_iter(names.chain(&ledgers).chain(changelogs.iter().copied()).collect::<BTreeSet<_>>());

    let mut audit = Audit::default();
    let (mut known, mut absent) = (BTreeMap::<&String, TopicSettings>::new(), BTreeSet::new());
    for (&name, settings) in names.iter().zip(settings_of(admin, &names)?) {
        let why = match settings {
            Ok(Some(settings)) => {
                known.insert(name, settings);
                continue;
            }
            Err(error) if matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::Config) => {
                absent.insert(name);
                continue;
            }
            Ok(None) => "the broker does not tell them".to_owned(),
            Err(error) => error.to_string(),
        };
        audit.unseen.push(Unseen::new(format!("the settings of {name}"), why));
    }
    for subject in subjects {
        let sources: Vec<_> = subject.sources.iter().filter_map(|source| known.get(source).cloned()).collect();
        if let Some(topic) = known.get(&subject.name) {
            audit.findings.extend(rules::dead_letter_topic(topic, &sources));
            audit.audited.push(subject.name.clone());
            audit.without_source.extend(sources.is_empty().then(|| subject.name.clone()));
        } else if absent.contains(&subject.name) {
            audit.findings.push(rules::missing_dead_letter_topic(&subject.name, &sources));
        }
        audit.findings.extend(rules::lost_letters(&subject.name, subject.lost));
    }
    for topic in ledgers.iter().chain(changelogs).filter_map(|name| known.get(name)) {
        let rule = if ledgers.contains(&topic.name) { rules::ledger_topic } else { rules::changelog_topic };
        audit.findings.extend(rule(topic));
        audit.audited.push(topic.name.clone());
    }
    Ok(audit)
}

/// Adds what groups have lost, and the dead-letter topics that pipelines lack. With `only`, on those topics alone.
fn judge_groups(admin: &Admin, all_topics: &[String], only: &[String], audit: &mut Audit) -> siding_kafka::Result<()> {
    let (mut groups, settings) = (Groups::default(), Alerts::default());
    // The first sample finds the topics, whose offsets must be read before the commits on them.
    groups.observe(&sample::snapshot(admin, &GroupFilter::default(), &groups, Detail::Nobody)?.snapshot, &settings);
    let Sampled { snapshot, unseen, .. } = sample::snapshot(admin, &GroupFilter::default(), &groups, Detail::Everyone)?;
    groups.observe(&snapshot, &settings);
    audit.unseen.extend(unseen);
    let concerns = |partition: &TopicPartition| only.is_empty() || only.iter().any(|name| **name == *partition.topic);
    for mut group in groups.report(&settings) {
        group.partitions.retain(|it| concerns(&it.partition));
        audit.findings.extend(rules::lost_records(&group));
        audit.unseen.extend(group.unseen.map(|why| Unseen::new(format!("group {}", group.name), why)));
    }
    for group in &snapshot.groups {
        let commits = group.commits.iter().flatten().filter(|commit| concerns(&commit.partition));
        let owed = commits.filter_map(|commit| commit.note.as_ref()).map(|note| note.owed().count() as u64).sum();
        let usual = format!("{}.dlq", group.name);
        if owed > 0 && !all_topics.contains(&usual) {
            audit.findings.push(rules::owed_with_no_topic(&group.name, &usual, owed));
        }
    }
    Ok(())
}

/// What a starter watch file lists.
pub struct Discovered {
    pub groups: Vec<String>,
    pub dead_letters: Vec<Subject>,
}

/// The cluster's groups, and its dead-letter topics with their sources.
pub fn discover(connection: &Connection) -> Result<Discovered, Error> {
    let mut reader = Reader::new(connection, Isolation::Committed)?;
    let all = reader.admin().topic_names()?;
    let groups = reader.admin().list_groups()?.into_iter().map(|group| group.name);
    let found = dead_letter_topics(all.iter().map(String::as_str)).into_iter();
    Ok(Discovered {
        groups: groups.filter(|name| GroupFilter::default().admits(name)).collect(),
        dead_letters: found.map(|name| Subject::read(&mut reader, name, &all, &mut Vec::new())).collect(),
    })
}
