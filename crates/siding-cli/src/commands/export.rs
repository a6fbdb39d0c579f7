//! `siding export`.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;
use siding::letters::{self, Store};

use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};
use crate::letters::{FilterArgs, PayloadArgs, failure, interruptible, open_reader, warn_of, with_progress};
use crate::output::{self, JsonArg, counted, say, shell_word};

/// Save dead letters to a file, with every byte, null and header
///
/// `summarize`, `show` and `replay` read the file with --archive. Exporting resolves no letter.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding export orders.DLT -o orders.jsonl\n  \
                        siding export orders.DLT --all --until 2025-11-01 -o october.jsonl.zst")]
pub struct Args {
    /// The dead-letter topic
    topic: String,
    /// The file to write, or - for stdout. A name that ends in .zst compresses it
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    payloads: PayloadArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let to_stdout = args.output == Path::new("-");
    if to_stdout && args.format.json {
        return Err(usage("the archive and the --json report cannot both go to stdout; name a file with -o"));
    }
    let query = args.filter.query(&args.payloads.payloads()?)?;
    let mut reader = open_reader(&args.connection)?;
    let store = &mut Store::topic(&mut reader, &args.topic).map_err(failure)?;
    let (exported, unjudged) = match to_stdout {
        true => with_progress(|control| letters::export(store, &query, control, io::stdout().lock())),
        false => interruptible(|control| letters::export_file(store, &query, control, &args.output, args.force)),
    }?;
    warn_of(&unjudged);
    let (file, letters) = (args.output.to_string_lossy(), counted(exported, "letter"));
    if args.format.json {
        output::json(&json!({"topic": args.topic, "file": file, "exported": exported, "unjudged": unjudged}))?;
    } else if to_stdout {
        tracing::info!("exported {letters}");
    } else {
        let (file, selection) = (shell_word(&file), FilterArgs::describe(&query));
        say!("Saved {letters} of {} ({selection}) in {file}.", args.topic)?;
        say!("To read them:\n  siding summarize --archive {file}{}", args.filter.hints_as_typed())?;
    }
    Ok(Status::Fine)
}
