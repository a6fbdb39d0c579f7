//! Moves a consumer group past a record, after saving all that the move passes over.

mod live;
mod vault;

use std::ops::{Range, RangeInclusive};
use std::time::Duration;
use std::{slice, thread};

use siding_core::engine::note::Note;
use siding_core::health::groups::Wanted;
use siding_core::health::suspect::Found;
use siding_core::letter::ledger::Signature;
use siding_core::letter::{CauseId, LetterSet, is_topic_name};
use siding_core::{Offset, TopicPartition};
use siding_kafka::admin::{Commit, GroupState};
use siding_kafka::{Admin, Connection, ErrorKind, Isolation};

use super::Error;
use super::search::Searcher;
use crate::letters::LetterTopic;
use vault::Vault;

/// A crash loop can leave a group empty for only a moment.
const TRY_EVERY: Duration = Duration::from_millis(250);

/// A request to move a group past one record.
#[derive(Clone, Debug)]
pub struct Skip {
    pub group: String,
    pub partition: TopicPartition,
    pub offset: Offset,
    pub to_topic: String,
}

/// Where the group stands, and so what a [`Skip`] would do now.
#[derive(Clone, Debug)]
pub struct SkipPlan {
    pub committed: Option<Offset>,
    /// The first offset that is saved. It lies beyond the record if the group has passed that already.
    pub first: Offset,
    /// `None` when the broker does not tell.
    pub members: Option<usize>,
    /// What is odd about the record, if anything is.
    pub diagnosis: Option<String>,
    pub creates_topic: bool,
    /// Set when the group is a Siding pipeline.
    pub note: Option<Note>,
    /// The offsets of the batch that holds the record, if that cannot be read. Only a running pipeline skips one.
    pub unreadable: Option<RangeInclusive<Offset>>,
    topic_id: Option<String>,
}

/// What a [`Skip`] did.
#[derive(Clone, Debug, Default)]
pub struct Skipped {
    /// The group's commit now.
    pub committed: Offset,
    /// False if the group got past the record by other means.
    pub moved: bool,
    /// The letters that hold what was passed over.
    pub letters: LetterSet,
    pub cause: Option<CauseId>,
    pub bystander_cause: Option<CauseId>,
    /// Why the ledger has no entry for a move that was made.
    pub unrecorded: Option<String>,
}

impl SkipPlan {
    /// Whether the group is a running Siding pipeline, which does the skip itself.
    pub fn is_live(&self) -> bool {
        self.note.is_some() && self.members.is_some_and(|members| members > 0)
    }

    /// Whether the record at `offset` still lacks an ending.
    pub fn waits(&self, offset: Offset) -> bool {
        let is_open = |note: &Note| offset >= note.frontier || note.open.iter().any(|open| open.offset == offset);
        offset >= self.first && self.note.as_ref().is_none_or(is_open)
    }

    /// A pipeline's note keeps what it says of later records, so that they are not delivered twice.
    fn commit_past(&self, skip: &Skip) -> Commit {
        let note = self.note.as_ref().map(|note| Note {
            frontier: note.frontier.max(skip.offset + 1),
            open: note.open.iter().filter(|open| open.offset > skip.offset).copied().collect(),
            ..Note::default()
        });
        Commit {
            partition: skip.partition.clone(),
            offset: note.as_ref().map_or(skip.offset + 1, Note::commit_offset),
            metadata: note.map(|note| note.encode(self.topic_id.as_deref()).into_bytes()).unwrap_or_default(),
        }
    }
}

impl Skip {
    /// Changes nothing, and fails if the skip could not be made.
    pub fn plan(&self, connection: &Connection) -> Result<SkipPlan, Error> {
        let Self { group, partition, offset, to_topic } = self;
        if !is_topic_name(to_topic) || **to_topic == *partition.topic {
            return Err(Error::Settings(format!(
                "the records cannot be saved in {to_topic:?}; choose another --to-topic"
            )));
        }
        let admin = Admin::new(connection)?;
        let (mut plan, held) = self.locate(&admin)?;
        if !plan.waits(*offset) && plan.committed.is_some_and(|committed| committed > *offset || plan.note.is_some()) {
            return Ok(plan);
        }
        let wanted = Wanted {
            uncommitted: false,
            partition: partition.clone(),
            from: *offset,
            start: held.start,
            end: offset.saturating_add(1),
        };
        if plan.is_live() && held.contains(offset) {
            plan.unreadable = live::unreadable_batch(connection, partition, *offset, held.end)?;
        }
        let found = held.contains(offset).then(|| Searcher::new(connection).find(&[wanted], Duration::ZERO));
        match found.and_then(|mut found| found.pop_first()) {
            _ if plan.unreadable.is_some() => plan.diagnosis = Some("its batch is damaged, and cannot be read".into()),
            Some((_, Found::Records { suspect, .. })) => plan.diagnosis = suspect.odd.then_some(suspect.diagnosis),
            Some((_, Found::Unreadable(why))) => return Err(Error::Failed(why)),
            Some((_, Found::Nothing { .. })) => {
                return Err(Error::Failed(format!(
                    "{partition}:{offset} holds no record: it is a transaction's marker, was aborted or compacted away, or \
                     lies in an open transaction. `siding stuck` names the record that {group} waits on"
                )));
            }
            None if held.is_empty() => return Err(Error::Failed(format!("{partition} holds no records"))),
            None => {
                let (first, last) = (held.start, held.end - 1);
                return Err(Error::Failed(format!("{partition} has no offset {offset}; it holds {first} to {last}")));
            }
        }
        match LetterTopic::describe(&admin, to_topic) {
            Ok(topic) if topic.is_compacted() => Err(Error::Failed(format!(
                "`{to_topic}` is compacted, so a saved record could erase another; run `siding audit {to_topic} --fix`, or \
                 choose another --to-topic"
            ))),
            Err(crate::letters::Error::Kafka(error)) if error.kind() == ErrorKind::UnknownTopic => {
                if plan.is_live() {
                    return Err(Error::Failed(format!(
                        "`{group}` is a running pipeline, which saves what it skips in its dead-letter topic, and \
                         `{to_topic}` does not exist; name that topic with --to-topic, or create it"
                    )));
                }
                Ok(SkipPlan { creates_topic: true, ..plan })
            }
            described => Ok(described.map(|_| plan)?),
        }
    }

    /// Reads the group's commit afresh, and the offsets that the partition holds.
    fn locate(&self, admin: &Admin) -> Result<(SkipPlan, Range<Offset>), Error> {
        let topic_id = admin.topic(&self.partition.topic)?.id_text();
        let held = admin.bounds(slice::from_ref(&self.partition), Isolation::Uncommitted)?.swap_remove(0)?;
        let described = admin.describe_group(&self.group).ok().filter(|group| group.state != GroupState::Dead);
        let commits = admin.commits_of(&self.group)?;
        if commits.is_empty() && described.is_none() {
            return Err(Error::Failed(format!(
                "cannot skip for group `{}`: {}",
                self.group,
                super::groups::NO_OFFSETS
            )));
        }
        let commit = commits.into_iter().find(|commit| commit.partition == self.partition);
        let plan = SkipPlan {
            committed: commit.as_ref().map(|commit| commit.offset),
            first: commit.as_ref().map_or(0, |commit| commit.offset).max(held.start),
            members: described.map(|group| group.members.len()),
            diagnosis: None,
            creates_topic: false,
            note: commit.and_then(|commit| Note::decode(&commit.metadata, commit.offset, topic_id.as_deref())),
            unreadable: None,
            topic_id,
        };
        Ok((plan, held))
    }

    /// Saves, and only then moves. While the group has members it calls `keep_waiting`, and fails once that says no.
    pub fn execute(
        &self,
        connection: &Connection,
        plan: &SkipPlan,
        signature: &Signature,
        mut keep_waiting: impl FnMut() -> bool,
    ) -> Result<Skipped, Error> {
        if plan.is_live() {
            return self.ask_pipeline(connection, plan, signature, keep_waiting);
        }
        let admin = Admin::new(connection)?;
        let mut vault: Option<Vault> = None;
        loop {
            let (now, _) = self.locate(&admin)?;
            if !now.waits(self.offset) {
                let skipped = vault.map(|vault| vault.saved).unwrap_or_default();
                return Ok(Skipped { committed: now.committed.unwrap_or(now.first), ..skipped });
            }
            // A group that is described as empty or dead may still have members, so only the commit can tell.
            if now.members.is_none_or(|members| members == 0) {
                let vault = match &mut vault {
                    Some(vault) => vault,
                    none => none.insert(Vault::open(connection, self).map_err(nothing_moved)?),
                };
                if vault.covers_from.is_none_or(|from| from > now.first) {
                    vault.save(self, &now, plan.diagnosis.as_deref()).map_err(nothing_moved)?;
                    // The group may have moved meanwhile.
                    continue;
                }
                let commit = now.commit_past(self);
                match admin.commit(&self.group, slice::from_ref(&commit)) {
                    Ok(()) => {
                        let unrecorded = vault.record(self, now.first, signature).err().map(|error| error.to_string());
                        return Ok(Skipped {
                            committed: commit.offset,
                            moved: true,
                            unrecorded,
                            ..vault.saved.clone()
                        });
                    }
                    Err(error) if error.kind() == ErrorKind::GroupNotEmpty => {}
                    Err(error) => {
                        return Err(Error::Failed(format!("{error}. The records are saved in `{}`", self.to_topic)));
                    }
                }
            }
            if !keep_waiting() {
                let saved = vault
                    .map(|_| format!(" The records are saved in `{}`, and a second try reuses them.", self.to_topic));
                return Err(Error::Failed(format!(
                    "group `{}` has members, so the brokers refuse to move it. Stop the application, and run this again \
                     with --wait: members that crashed count until their session ends.{}",
                    self.group,
                    saved.unwrap_or_default()
                )));
            }
            thread::sleep(TRY_EVERY);
        }
    }
}

fn nothing_moved(error: Error) -> Error {
    Error::Failed(format!("the group was not moved, because its records could not be saved: {error}"))
}
