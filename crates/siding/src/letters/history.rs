//! Who did what about a topic's letters.

use std::collections::HashMap;

use serde::Serialize;
use siding_core::letter::ledger::{Action, Entry};
use siding_kafka::{ErrorKind, Reader};

use super::{Ledger, Result};

#[derive(Clone, Debug, Serialize)]
pub struct History {
    pub topic: String,
    /// Oldest first.
    pub entries: Vec<Deed>,
    /// How many of the ledger's records this version cannot read.
    pub unreadable: u64,
}

/// The entries of one kind that one run of a command wrote, as one.
#[derive(Clone, Debug, Serialize)]
pub struct Deed {
    #[serde(flatten)]
    pub entry: Entry,
    /// The time of the last of them.
    pub until: i64,
    /// False if it is about a topic of this name that has since been deleted.
    pub current: bool,
}

/// Reads a topic's ledger, which may have outlived the topic.
pub fn history(reader: &mut Reader, topic: &str) -> Result<History> {
    let mut ledger = Ledger::new(topic, None);
    let id = match reader.admin().topic(topic) {
        Err(error) if error.kind() == ErrorKind::UnknownTopic && reader.admin().topic(ledger.name()).is_ok() => None,
        info => Some(info?.id_text()),
    };
    let (mut entries, mut runs) = (Vec::<Deed>::new(), HashMap::<String, Vec<usize>>::new());
    ledger.read(reader, |_, entry| {
        if matches!(entry.action, Action::Started { .. } | Action::Copied) {
            return;
        }
        let of_run = runs.entry(entry.signature.run.clone()).or_default();
        if !of_run.iter().rev().take(16).any(|&at| entries[at].absorb(entry)) {
            of_run.push(entries.len());
            let current = id.as_ref().is_some_and(|id| entry.is_about(id.as_deref()));
            entries.push(Deed { entry: entry.clone(), until: entry.at, current });
        }
    })?;
    Ok(History { topic: topic.to_owned(), entries, unreadable: ledger.unreadable })
}

impl Deed {
    /// Adds an entry of the same run, unless it tells of something else.
    fn absorb(&mut self, entry: &Entry) -> bool {
        match (&mut self.entry.action, &entry.action) {
            _ if self.entry.signature != entry.signature || self.entry.topic_id != entry.topic_id => return false,
            (Action::Replayed { to, .. }, Action::Replayed { to: more, .. }) => {
                to.extend_from_slice(more);
                to.sort_unstable();
                to.dedup();
            }
            (Action::Requested { group, copies, .. }, Action::Requested { group: other, copies: more, .. })
                if group == other =>
            {
                copies.add(more);
            }
            (own, other) if own == other => {}
            _ => return false,
        }
        self.entry.count = self.entry.count.saturating_add(entry.count);
        self.entry.letters.add(&entry.letters);
        self.until = entry.at;
        true
    }
}
