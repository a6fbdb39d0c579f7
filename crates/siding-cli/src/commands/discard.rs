//! `siding discard`.

use std::io;

use serde_json::json;
use siding::letters::{self, Discard, Query};

use crate::exit::{Status, usage};
use crate::letters::{FilterArgs, PayloadArgs, StoreArgs, failure, warn_of, with_progress};
use crate::output::{self, ExecuteArgs, JsonArg, Table, bold, count, counted, say, shorten};

const CAUSES_SHOWN: usize = 10;

/// Mark dead letters as dealt with, so that they no longer count as unresolved
///
/// It writes to the ledger and deletes nothing: --all still selects them. It changes nothing without --execute.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  siding discard orders.DLT --cause 3fa9c1d2e0 --why 'test orders' --execute")]
pub struct Args {
    /// The dead-letter topic
    #[arg(required_unless_present = "archive")]
    topic: Option<String>,
    /// Why they need no replay, for the history
    #[arg(long, value_name = "TEXT")]
    why: String,
    #[command(flatten)]
    mode: ExecuteArgs,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    payloads: PayloadArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    if args.why.trim().is_empty() {
        return Err(usage("--why is empty; say why the letters need no replay, for whoever reads the history"));
    }
    let (query, mut reader) = (args.filter.query(&args.payloads.payloads()?)?, None);
    let mut store = args.store.open(args.topic.as_deref(), &mut reader)?;
    let discard = with_progress(|control| Discard::prepare(&mut store, &query, control))?;
    warn_of(&discard.unjudged);
    if !args.format.json {
        print_plan(&discard, &query)?;
    }
    if args.mode.execute {
        let signature = letters::signature(Some(args.why));
        discard.execute(&args.store.connection.connection()?, &signature).map_err(failure)?;
    }
    if args.format.json {
        let mut report = serde_json::to_value(&discard)?;
        report["executed"] = json!(args.mode.execute);
        report["discarded"] = json!(if args.mode.execute { discard.selected } else { 0 });
        output::json(&report)?;
    } else if discard.selected == 0 {
        say!("\nThere is nothing to discard.")?;
    } else if args.mode.execute {
        say!(
            "\nDiscarded {}. They stay in the topic until retention deletes them.",
            counted(discard.selected, "letter")
        )?;
    } else {
        say!("\nNothing was changed. To carry this out, add --execute.")?;
    }
    Ok(Status::Fine)
}

fn print_plan(discard: &Discard, query: &Query) -> io::Result<()> {
    say!("{}", bold(&format!("Discard {} of {}", counted(discard.selected, "letter"), discard.topic)))?;
    say!("  selected    {}", FilterArgs::describe(query))?;
    let mut table = Table::new(&["CAUSE", ">LETTERS", "WHAT FAILED"]);
    for cause in discard.causes.iter().take(CAUSES_SHOWN) {
        let what = format!("{}: {}", cause.reason, shorten(&cause.pattern, 160));
        table.row([cause.id.map_or("(the rest)".into(), |id| id.to_string()), count(cause.count), what]);
    }
    match discard.causes.len() {
        0 => Ok(()),
        1..=CAUSES_SHOWN => say!("\n{table}"),
        causes => say!("\n{table}\nand {}", counted((causes - CAUSES_SHOWN) as u64, "more cause")),
    }
}
