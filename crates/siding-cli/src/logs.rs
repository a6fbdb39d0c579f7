//! Logs on stderr, for people or as JSON.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs", about = None, long_about = None)]
#[group(id = "logs")]
pub struct Args {
    /// How logs are written
    #[arg(long, global = true, env = "SIDING_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
    /// The least level that is logged: error, warn, info or debug [default: info, and off for the demo]
    #[arg(long, global = true, env = "SIDING_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn init(&self, quiet: bool) {
        let level = self.log_level.unwrap_or(if quiet { LevelFilter::OFF } else { LevelFilter::INFO });
        // Other crates' logs can quote URLs and bodies, so only our own are written.
        let logs = tracing_subscriber::registry().with(Targets::new().with_target("siding", level));
        let layer = fmt::layer().with_writer(io::stderr).with_target(false);
        match self.log_format {
            Format::Text => logs.with(layer.with_ansi(io::stderr().is_terminal())).init(),
            Format::Json => logs.with(layer.json().flatten_event(true)).init(),
        }
    }
}
