//! `siding run`.

use std::path::{Path, PathBuf};

use siding::Report;
use siding_pipeline::Definition;

use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};

const EXAMPLES: &str = "\
Examples:
  siding run repayments.yaml
  siding run backfill.yaml --until-idle -b kafka-1:9092";

/// Run a pipeline until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Stop once all that was there at the start has ended or is owed; exit with 3 if any is owed or dropped
    #[arg(long)]
    until_idle: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let pipeline = load(&args.file, &args.connection)?.into_pipeline();
    let ran = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let stop = siding::shutdown_signal();
        if args.until_idle { pipeline.run_until_idle(stop).await } else { pipeline.run_until(stop).await }
    });
    match ran {
        Ok(Report { owed, dropped, lost, .. }) if args.until_idle && owed + dropped + lost > 0 => Ok(Status::Findings),
        Ok(_) => Ok(Status::Fine),
        Err(error @ siding::Error::Settings(_)) => Err(usage(error)),
        Err(error) => Err(error.into()),
    }
}

/// Reads a pipeline file, and lets the command line override its connection.
pub(super) fn load(file: &Path, connection: &ConnectionArgs) -> anyhow::Result<Definition> {
    let mut definition = Definition::read(file).map_err(usage)?;
    connection.apply_to(&mut definition.connection)?;
    Ok(definition)
}
