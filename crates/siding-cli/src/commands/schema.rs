//! `siding schema`.

use siding_pipeline::schema;

use crate::exit::Status;
use crate::output;

/// Print the JSON Schema of pipeline files or of watch files, for an editor
#[derive(clap::Args)]
#[command(after_help = "Example:\n  siding schema pipeline > pipeline.schema.json")]
pub struct Args {
    /// The kind of file
    file: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    Pipeline,
    Watch,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    output::json(&match args.file {
        Kind::Pipeline => schema::pipeline_file(),
        Kind::Watch => schema::watch_file(),
    })?;
    Ok(Status::Fine)
}
