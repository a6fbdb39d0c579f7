//! Where partitions stand, by the group's commits. These calls block.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use siding_core::TopicPartition;
use siding_core::engine::note::Note;
use siding_kafka::{Admin, Isolation, Result};

pub(super) struct Position {
    pub partition: TopicPartition,
    pub topic_id: Option<String>,
    /// `None` if the group has never committed there.
    pub note: Option<Note>,
}

/// A commit without a note of ours reads as a note that has nothing open.
pub(super) fn committed(admin: &Admin, group: &str, partitions: &[TopicPartition]) -> Result<Vec<Position>> {
    let names = Vec::from_iter(partitions.iter().map(|it| &it.topic).collect::<BTreeSet<_>>());
    // A topic that has gone must not keep the group from settling the others.
    let topics = admin.topics(&names)?.into_iter().flatten();
    let ids: HashMap<Arc<str>, _> = topics.map(|topic| (topic.name.clone(), topic.id_text())).collect();
    let commits: HashMap<_, _> = admin.commits_of(group)?.into_iter().map(|it| (it.partition.clone(), it)).collect();
    let position = |partition: &TopicPartition| {
        let topic_id = ids.get(&partition.topic).cloned().flatten();
        let note = commits.get(partition).map(|commit| {
            Note::decode(&commit.metadata, commit.offset, topic_id.as_deref()).unwrap_or_else(|| at(commit.offset))
        });
        Position { partition: partition.clone(), topic_id, note }
    };
    Ok(partitions.iter().map(position).collect())
}

/// Gives each position that has no note one at the start of its partition, or at the end where `at_end` says so.
pub(super) fn begin_new(
    admin: &Admin,
    positions: &mut [Position],
    at_end: impl Fn(&TopicPartition) -> bool,
) -> Result<()> {
    let mut new: Vec<_> = positions.iter_mut().filter(|position| position.note.is_none()).collect();
    if new.is_empty() {
        return Ok(());
    }
    let partitions: Vec<_> = new.iter().map(|position| position.partition.clone()).collect();
    for (position, bounds) in new.iter_mut().zip(admin.bounds(&partitions, Isolation::Committed)?) {
        position.note = bounds.ok().map(|it| at(if at_end(&position.partition) { it.end } else { it.start }));
    }
    Ok(())
}

pub(super) fn at(offset: siding_core::Offset) -> Note {
    Note { frontier: offset, ..Note::default() }
}
