//! Sending dead letters back: a plan that fixes which and in what order, then its execution.

mod batches;
mod courier;
mod lookout;
mod originals;
mod pen;
mod pipeline;
mod planning;
mod report;
mod sending;
mod sorter;
mod sources;
mod targets;

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Serialize;
use siding_core::letter::LetterSet;
use siding_core::letter::ledger::Signature;
use siding_core::letter::plan::{Keys, Lineup};
use siding_kafka::{Admin, Connection};

pub use self::report::{Endings, Failed, Failures, Outcome, Plan, Repair, Target};
use self::sources::Sources;
use self::targets::Targets;
use super::{Control, Error, Ledger, Program, Query, Result};

/// Which letters to send, and where.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Request {
    /// The dead-letter topic. An archive knows its own.
    pub topic: Option<String>,
    pub archive: Option<PathBuf>,
    pub query: Query,
    /// By default the pipeline that failed, if a Siding pipeline wrote the letters, and otherwise their source.
    pub destination: Option<Destination>,
    /// Makes a new value for each record but a tombstone.
    pub repair: Option<Program<Vec<u8>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Pipeline,
    Source,
    Topic(String),
}

/// What to do with a letter that could overwrite something newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Superseded {
    Skip,
    Send,
}

/// How a plan is carried out.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub signature: Signature,
    /// Needed if the plan has superseded letters.
    pub superseded: Option<Superseded>,
    /// Letters a second.
    pub rate: Option<NonZeroU32>,
    /// Does without transactions, so that a kill can repeat a batch.
    pub at_least_once: bool,
    /// Goes on although most of what is sent comes back.
    pub despite_returns: bool,
}

/// A replay that is planned and has changed nothing yet. It holds no connection, so it can wait for a person.
pub struct Replay {
    plan: Plan,
    connection: Connection,
    request: Request,
    /// As it was read for the plan. Whatever a later entry resolves is not sent.
    ledger: Ledger,
    lineup: Lineup,
    gaps: LetterSet,
    keys: Keys,
    sources: Sources,
    targets: Targets,
    /// The size of the largest record that has to come from the source.
    largest_fetched: usize,
}

impl Replay {
    /// Only reads.
    pub fn prepare(connection: &Connection, request: Request, control: &Control) -> Result<Self> {
        planning::plan(connection, request, control)
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// An error means that nothing was sent. Whatever stops it later is in the outcome.
    pub fn execute(self, options: &Options, control: &Control) -> Result<Outcome> {
        if self.plan.superseded > 0 && options.superseded.is_none() {
            return Err(Error::Refused(format!(
                "nothing was sent, since {} of the letters could overwrite a newer record; add `--superseded skip` to \
                 leave those unresolved, or `--superseded send`",
                self.plan.superseded
            )));
        }
        if self.lineup.is_empty() && self.lineup.already_sent.is_empty() {
            return Ok(Outcome::default());
        }
        match self.plan.destination {
            Destination::Source | Destination::Topic(_) => sending::through_kafka(self, options, control),
            Destination::Pipeline => pipeline::through_ledger(self, options, control),
        }
    }
}

/// A plan's offsets mean nothing in a later topic of the same name.
fn check_same_topic(admin: &Admin, topic: &str, planned: &Ledger) -> Result<()> {
    if admin.topic(topic)?.id_text().as_deref() != planned.topic_id() {
        return Err(Error::Refused(format!("`{topic}` was made anew after the plan; plan again")));
    }
    Ok(())
}
