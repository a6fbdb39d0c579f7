//! The options that say which cluster to talk to.

use std::path::PathBuf;

use siding_kafka::Connection;

use crate::exit::usage;
use crate::output::shell_word;

const BROKERS_VARIABLE: &str = "SIDING_BROKERS";

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// Brokers to connect to, separated by commas [default: as a file says, else $SIDING_BROKERS, else localhost:9092]
    #[arg(short, long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// A client property, in librdkafka's or the Java client's spelling. It may be repeated, and overrides the file
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    properties: Vec<String>,

    /// A Java client.properties or a kcat file
    #[arg(short = 'F', long, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

impl ConnectionArgs {
    pub fn connection(&self) -> anyhow::Result<Connection> {
        let mut connection = Connection::default();
        self.apply_to(&mut connection)?;
        Ok(connection)
    }

    /// These options again, for a command that is suggested. `-X` is left out, since it may hold a password.
    pub fn as_typed(&self) -> String {
        let brokers = self.bootstrap_server.iter().map(|brokers| format!(" -b {}", shell_word(brokers)));
        let file = self.command_config.iter().map(|path| format!(" -F {}", shell_word(&path.to_string_lossy())));
        brokers.chain(file).collect()
    }

    /// Overrides a file's connection with what was given. `SIDING_BROKERS` counts only if nothing else names brokers.
    pub fn apply_to(&self, connection: &mut Connection) -> anyhow::Result<()> {
        if let Some(path) = &self.command_config {
            connection.load_file(path).map_err(usage)?;
        }
        for property in &self.properties {
            // Not left to clap, whose error would quote what may be a password.
            let (name, value) =
                property.split_once('=').ok_or_else(|| usage("-X takes KEY=VALUE, and one has no `=`"))?;
            connection.set(name, value);
        }
        let fallback =
            || std::env::var(BROKERS_VARIABLE).ok().filter(|set| !set.is_empty() && !connection.has_brokers());
        if let Some(brokers) = self.bootstrap_server.clone().or_else(fallback) {
            connection.set("bootstrap.servers", &brokers);
        }
        if self.bootstrap_server.is_some() || self.command_config.is_some() || !self.properties.is_empty() {
            connection.check().map_err(usage)?;
        }
        Ok(())
    }
}
