//! Finding, archiving and replaying the letters of any dead-letter topic.
//!
//! - A [`Store`] is a topic or an archive, and a [`Query`] selects letters from it.
//! - [`summarize`] counts them once, and a [`Survey`] keeps counting as more arrive.
//! - A [`Replay`] or a [`Discard`] is planned, shown and then executed.
//! - The [`Ledger`] records what was done, and [`history()`] tells it.
//!
//! Every call blocks. A [`Control`] lets another thread follow it and cancel it.

mod archive;
mod control;
mod discard;
mod export;
mod history;
mod ledger;
mod query;
mod replay;
mod store;
mod summary;
mod topic;

pub use control::{Control, Progress, Stage};
pub use discard::Discard;
pub use export::{export, export_file};
pub use history::{Deed, History, history};
pub(crate) use ledger::when_there_is_room;
pub use ledger::{Ledger, signature};
pub use query::{Payload, Program, Query, Unjudged};
pub use replay::{
    Destination, Endings, Failed, Failures, Options, Outcome, Plan, Repair, Replay, Request, Superseded, Target,
};
pub use store::Store;
pub use summary::{Report, Survey, summarize};
pub use topic::{LetterTopic, discover};
pub(crate) use topic::{letter_producer, read_letters, scan_letters};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command stopped. Each message names the way out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Kafka(#[from] siding_kafka::Error),
    /// The request, or a file that it names, is wrong.
    #[error("{0}")]
    Usage(String),
    /// Going on would be unsafe, or something is in the way.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("interrupted")]
    Cancelled,
}

/// Milliseconds since the epoch.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
