//! `siding history`.

use std::io;

use siding::letters::{self, Deed, History};
use siding_core::letter::ledger::{Action, SkipRequest};

use crate::connection::ConnectionArgs;
use crate::exit::Status;
use crate::letters::{failure, open_reader};
use crate::output::{self, JsonArg, Table, count, counted, say, shell_word, time};

/// List who replayed, discarded or skipped what, and why
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding history orders.DLT\n  siding history orders.DLT --json")]
pub struct Args {
    /// The dead-letter topic
    topic: String,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let history = letters::history(&mut open_reader(&args.connection)?, &args.topic).map_err(failure)?;
    if history.unreadable > 0 {
        tracing::warn!("this version cannot read {} of the ledger", counted(history.unreadable, "record"));
    }
    if args.format.json { output::json(&history) } else { print(&history) }?;
    Ok(Status::Fine)
}

pub(super) fn print(history: &History) -> io::Result<()> {
    if history.entries.is_empty() {
        return say!("No letter of {} has been replayed, discarded or skipped.", history.topic);
    }
    let mut table = Table::new(&["WHEN", "WHO", ">LETTERS", "WHAT"]);
    for deed in &history.entries {
        table.row([time(deed.entry.at), deed.entry.signature.by.clone(), count(deed.entry.count), describe(deed)]);
    }
    say!("{table}")
}

pub fn describe(Deed { entry, current, .. }: &Deed) -> String {
    let what = match &entry.action {
        Action::Replayed { to, map: None } => format!("replayed to {}", to.join(", ")),
        Action::Replayed { to, map: Some(map) } => {
            format!("replayed to {} with --map {}", to.join(", "), shell_word(map))
        }
        Action::Duplicate => "resolved as duplicates of replayed letters".into(),
        Action::Discarded => "discarded".into(),
        Action::Skipped { group, topic, partition, first, last, unreadable } => {
            let unread =
                unreadable.map(|(first, last)| format!(", of which {first}-{last} could not be read or saved"));
            format!("skipped {topic}:{partition}:{first}-{last} for group {group}{}", unread.unwrap_or_default())
        }
        Action::SkipRequested(SkipRequest { group, topic, partition, last, .. }) => {
            format!("asked pipeline {group} to skip {topic}:{partition}:{last}")
        }
        Action::Requested { group, map: None, .. } => format!("asked pipeline {group} to replay"),
        Action::Requested { group, map: Some(map), .. } => {
            format!("asked pipeline {group} to replay with --map {}", shell_word(map))
        }
        Action::Copied => "wrote repaired copies".into(),
        Action::Withdrawn => "withdrew what was left of the request".into(),
        Action::Started { group } => format!("started in pipeline {group}"),
        Action::Delivered { group } => format!("replayed and delivered by pipeline {group}"),
        Action::Filtered { group, .. } => format!("replayed and filtered by pipeline {group}"),
        Action::FailedAgain { group, reason, .. } => format!("failed again in pipeline {group}, as {reason}"),
        Action::StillHeld { group } => format!("still held by pipeline {group}, behind an earlier letter"),
        Action::Unknown => "something that a later version of Siding did".into(),
    };
    let why = entry.signature.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
    format!("{what}{why}{}", if *current { "" } else { " (in a topic of this name that has been deleted)" })
}
