//! What the commands about dead letters share.

mod bytes;
mod filter;
mod payload;
mod work;

use std::path::PathBuf;

use siding::letters::{Error, Store, Unjudged};
use siding_kafka::{Isolation, Reader};

pub use self::bytes::{describe_value, inline};
pub use self::filter::FilterArgs;
pub use self::payload::{PayloadArgs, Payloads};
pub use self::work::{interruptible, with_progress};
use crate::connection::ConnectionArgs;
use crate::exit::usage;
use crate::output::{counted, safe, shell_word};

/// The error with its exit status.
pub fn failure(error: Error) -> anyhow::Error {
    match error {
        Error::Usage(_) => usage(error),
        Error::Kafka(error) if error.kind() == siding_kafka::ErrorKind::Config => usage(error),
        Error::Io(error) => error.into(),
        error => error.into(),
    }
}

/// Where the letters are.
#[derive(clap::Args)]
pub struct StoreArgs {
    /// Read the letters from a file that `siding export` wrote
    #[arg(long, value_name = "FILE")]
    pub archive: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionArgs,
}

impl StoreArgs {
    /// Opens the archive, or else the topic. Only a topic needs `reader` to be filled.
    pub fn open<'a>(&self, topic: Option<&str>, reader: &'a mut Option<Reader>) -> anyhow::Result<Store<'a>> {
        let store = match (&self.archive, topic) {
            (Some(path), _) => Store::archive(path, topic),
            (None, Some(topic)) => match reader {
                Some(reader) => Store::topic(reader, topic),
                None => Store::topic(reader.insert(open_reader(&self.connection)?), topic),
            },
            (None, None) => return Err(usage("name a topic, or an archive with --archive")),
        };
        let store = store.map_err(failure)?;
        if let Some(problem) = &store.ledger_problem {
            tracing::warn!("every letter counts as unresolved: {problem}");
        }
        Ok(store)
    }

    /// These options again, for a command that is suggested.
    pub fn as_typed(&self) -> String {
        let archive = self.archive.as_ref().map(|path| format!(" --archive {}", shell_word(&path.to_string_lossy())));
        archive.unwrap_or_default() + &self.connection.as_typed()
    }
}

pub fn open_reader(connection: &ConnectionArgs) -> anyhow::Result<Reader> {
    Reader::new(&connection.connection()?, Isolation::Committed).map_err(|error| failure(error.into()))
}

pub fn warn_of(unjudged: &Unjudged) {
    if let Some(example) = &unjudged.example {
        let letters = counted(unjudged.count, "letter");
        tracing::warn!("--where failed on {letters}, and so left them out; for example {}", safe(example));
    }
}
