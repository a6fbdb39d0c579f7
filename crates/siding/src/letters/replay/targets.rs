//! The topics that a replay writes to, and who reads them.

use std::collections::{BTreeMap, BTreeSet};

use siding_core::envelope;
use siding_kafka::{Admin, ErrorKind};

use crate::letters::{Error, LetterTopic, Result};

/// Kafka's default for `max.message.bytes`.
const USUAL_MAX_BYTES: usize = 1_048_588;

/// What a topic takes.
pub(super) struct Limits {
    pub partitions: i32,
    pub max_bytes: usize,
    pub needs_keys: bool,
}

/// By name, each topic's limits or why nothing can be sent to it.
#[derive(Default)]
pub(super) struct Targets(BTreeMap<String, Result<Limits, String>>);

impl Targets {
    pub fn look_up(&mut self, admin: &Admin, name: &str, dead_letter_topic: &str) -> Result<()> {
        let limits = match LetterTopic::describe(admin, name) {
            _ if name == envelope::ledger_topic(dead_letter_topic) => Err(format!("`{name}` is the letters' ledger")),
            _ if name == dead_letter_topic => Err(format!("`{name}` is the dead-letter topic itself")),
            Ok(topic) => Ok(Limits {
                partitions: topic.extents.len() as i32,
                max_bytes: topic.config.number("max.message.bytes").map_or(USUAL_MAX_BYTES, |bytes| bytes as usize),
                needs_keys: topic.is_compacted(),
            }),
            Err(Error::Kafka(error)) if matches!(error.kind(), ErrorKind::UnknownTopic | ErrorKind::Denied) => {
                Err(error.to_string())
            }
            Err(error) => return Err(error),
        };
        self.0.insert(name.to_owned(), limits);
        Ok(())
    }

    /// A topic's name as this holds it, and its limits.
    #[inline]
    pub fn get(&self, name: Option<&str>) -> Result<(&str, &Limits), &str> {
        let unknown = "the letter does not name its source; add --assume-source TOPIC, or send it with --to-topic NAME";
        let (name, limits) = name.and_then(|name| self.0.get_key_value(name)).ok_or(unknown)?;
        Ok((name, limits.as_ref().map_err(String::as_str)?))
    }

    /// The most bytes that every topic takes in one write.
    pub fn max_bytes(&self) -> usize {
        self.0.values().flatten().map(|limits| limits.max_bytes).fold(USUAL_MAX_BYTES, usize::min)
    }
}

/// The groups that have a commit on each topic or a member assigned to it. `None` if the cluster does not say.
pub(super) fn readers(admin: &Admin) -> Option<BTreeMap<String, BTreeSet<String>>> {
    let groups: Vec<_> = admin.list_groups().ok()?.into_iter().map(|group| group.name).collect();
    let (commits, described) = (admin.commits(&groups).ok()?, admin.describe_groups(&groups).ok()?);
    let mut readers = BTreeMap::<String, BTreeSet<String>>::new();
    for ((group, commits), described) in groups.iter().zip(commits).zip(described) {
        let committed = commits.into_iter().flatten().map(|commit| commit.partition);
        let assigned = described.into_iter().flat_map(|it| it.members).flat_map(|member| member.assignment);
        for partition in committed.chain(assigned) {
            readers.entry(partition.topic.to_string()).or_default().insert(group.clone());
        }
    }
    Some(readers)
}
