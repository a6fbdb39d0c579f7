//! `siding replay`.

use std::io;
use std::num::NonZeroU32;

use serde_json::{Value, json};
use siding::letters::{self, Destination, Failures, Options, Outcome, Plan, Replay, Request, Superseded};
use siding_pipeline::jq;

use crate::exit::Status;
use crate::letters::{FilterArgs, PayloadArgs, StoreArgs, interruptible, warn_of, with_progress};
use crate::output::{self, ExecuteArgs, JsonArg, bold, count, counted, safe, say, shorten};

const FAILURES_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 10;

/// Send dead letters back, in their source's order and once each
///
/// Prints its plan, and changes nothing without --execute. After a kill, run it again: it goes on where it stopped.
/// Exits 1 if it refuses or a letter fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding replay orders.DLT --cause 3fa9c1d2e0\n  \
                        siding replay orders.DLT --since 2025-11-01 --map '.location |= .city' --rate 500 --execute\n  \
                        siding replay --archive october.jsonl --to-topic orders.retry --execute")]
pub struct Args {
    /// The dead-letter topic
    #[arg(required_unless_present = "archive")]
    topic: Option<String>,
    /// Produce each record to the topic and partition that it came from [default, but for a Siding pipeline's letters]
    #[arg(long, conflicts_with = "to_topic")]
    to_source: bool,
    /// Produce the records to this topic, partitioned by key
    #[arg(long, value_name = "NAME")]
    to_topic: Option<String>,
    /// Repair each value on the way, with this jq program
    #[arg(long, value_name = "JQ")]
    map: Option<jq::Program>,
    /// What to do with letters that could overwrite a newer record of their key
    #[arg(long, value_name = "CHOICE")]
    superseded: Option<Choice>,
    /// Send at most this many letters a second
    #[arg(long, value_name = "N", value_parser = parse_rate)]
    rate: Option<NonZeroU32>,
    /// A note for the history
    #[arg(long, value_name = "TEXT")]
    why: Option<String>,
    /// Do without transactions. A kill can then repeat one batch, and nothing stops a second replay
    #[arg(long)]
    at_least_once: bool,
    /// Go on even if most of what is sent comes straight back
    #[arg(long)]
    despite_returns: bool,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// Leave them unresolved
    Skip,
    /// Send them too
    Send,
}

pub fn parse_rate(text: &str) -> Result<NonZeroU32, &'static str> {
    text.trim_end_matches("/s").parse().map_err(|_| "write a whole number of letters a second, such as 500")
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (payloads, connection) = (args.payloads.payloads()?, args.store.connection.connection()?);
    let request = Request {
        topic: args.topic,
        archive: args.store.archive,
        query: args.filter.query(&payloads)?,
        destination: args.to_topic.map(Destination::Topic).or(args.to_source.then_some(Destination::Source)),
        repair: args.map.map(|program| payloads.repair(program)),
    };
    let options = Options {
        signature: letters::signature(args.why),
        superseded: args
            .superseded
            .map(|it| if matches!(it, Choice::Skip) { Superseded::Skip } else { Superseded::Send }),
        rate: args.rate,
        at_least_once: args.at_least_once,
        despite_returns: args.despite_returns,
    };
    let replay = with_progress(|control| Replay::prepare(&connection, request.clone(), control))?;
    crate::memory::release();
    let plan = replay.plan().clone();
    warn_of(&plan.unjudged);
    if !args.format.json {
        print_plan(&plan, &request, &options)?;
    }
    if !args.mode.execute {
        if args.format.json { output::json(&to_json(&plan, None)?) } else { print_next(&plan, &options) }?;
        return Ok(Status::Fine);
    }
    let outcome = match interruptible(|control| replay.execute(&options, control)) {
        Ok(outcome) => outcome,
        Err(error) if args.format.json => Outcome { stopped: Some(error.to_string()), ..Outcome::default() },
        Err(error) => return Err(error),
    };
    let printed = match args.format.json {
        true => output::json(&to_json(&plan, Some(&outcome))?),
        false => print_outcome(&plan, &outcome),
    };
    match &outcome.stopped {
        Some(why) => anyhow::bail!("{why}"),
        None if !outcome.is_complete() => Ok(Status::Failed),
        None => Ok(printed.map(|()| Status::Fine)?),
    }
}

fn to_json(plan: &Plan, outcome: Option<&Outcome>) -> serde_json::Result<Value> {
    let done = outcome.cloned().unwrap_or_default();
    let mode = json!({"executed": outcome.is_some(), "superseded": plan.superseded.max(done.skipped)});
    let parts = [serde_json::to_value(plan)?, serde_json::to_value(done)?, mode];
    Ok(parts.iter().filter_map(Value::as_object).flatten().map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// A row of a report, which the console shows too: a name, and text that is safe to print.
pub type Line = (&'static str, String);

fn print_lines(lines: &[Line]) -> io::Result<()> {
    lines.iter().try_for_each(|(name, text)| say!("  {name:10}  {text}"))
}

/// A line for each number that is not 0.
fn counts<const N: usize>(rows: [(u64, &'static str, &str); N]) -> Vec<Line> {
    let rows = rows.into_iter().filter(|(number, ..)| *number > 0);
    rows.map(|(number, name, text)| (name, format!("{} {text}", count(number)))).collect()
}

pub(super) fn print_plan(plan: &Plan, request: &Request, options: &Options) -> io::Result<()> {
    say!("{}", bold(&format!("Replay {} of {}", counted(plan.selected, "letter"), plan.topic)))?;
    let mut lines = plan_lines(plan, request);
    if let Some(repair) = &plan.repair {
        let cut = |text| safe(&shorten(text, 300)).into_owned();
        lines.push(("repair", format!("letter {} was {}", repair.example, cut(&repair.before))));
        lines.push(("", format!("and becomes {}", cut(&repair.after))));
    }
    lines.extend(options.rate.map(|rate| ("rate", format!("{} a second", count(rate.get().into())))));
    print_lines(&lines)
}

pub fn plan_lines(plan: &Plan, request: &Request) -> Vec<Line> {
    [
        vec![("selected", FilterArgs::describe(&request.query))],
        counts([
            (plan.resolved, "left out", "resolved already; --all selects them too"),
            (plan.duplicates, "duplicates", "more for the same failures: resolved with them, and not sent"),
        ]),
        destination_lines(plan),
        counts([
            (plan.fetched, "fetched", "from the source, since the letters do not hold the whole record"),
            (plan.tombstones, "tombstones", "with a null value, which deletes the key in a compacted topic"),
            (plan.superseded - plan.cannot_tell, "superseded", "by a newer record with the same key in the source"),
            (plan.cannot_tell, "superseded", "perhaps: the source does not reach back far enough to tell"),
            (plan.unchecked, "unchecked", "for newer records, for lack of a key or a known source"),
            (plan.unsendable.count, "unsendable", "that will stay unresolved"),
        ]),
        failure_lines(&plan.topic, &plan.unsendable),
        plan.warnings.iter().map(|warning| ("warning", safe(warning).into_owned())).collect(),
    ]
    .concat()
}

fn destination_lines(plan: &Plan) -> Vec<Line> {
    let listed = |groups: Vec<&str>| match groups.split_at_checked(GROUPS_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", safe(&shown.join(", ")), rest.len()),
        _ => safe(&groups.join(", ")).into_owned(),
    };
    let how = match plan.destination {
        Destination::Pipeline => {
            let groups = listed(plan.failed_groups.iter().map(String::as_str).collect());
            return vec![("to", format!("the pipeline that failed ({groups}); no other group sees them"))];
        }
        Destination::Source => "each to its own partition",
        Destination::Topic(_) => "partitioned by key",
    };
    let lines = plan.targets.iter().flat_map(|target| {
        let readers = match target.groups.as_deref() {
            None => "every group that reads it; the cluster does not list them".into(),
            Some([]) => "no consumer group that the cluster lists".into(),
            Some(groups) => listed(groups.iter().map(String::as_str).collect()),
        };
        [("to", format!("{}: {}, {how}", target.topic, counted(target.letters, "record"))), ("seen by", readers)]
    });
    lines.collect()
}

fn failure_lines(topic: &str, failures: &Failures) -> Vec<Line> {
    let shown = failures.examples.iter().take(FAILURES_SHOWN);
    shown.map(|failed| ("", format!("{topic}:{}: {}", failed.place, safe(&failed.why)))).collect()
}

fn print_next(plan: &Plan, options: &Options) -> io::Result<()> {
    match plan.superseded_example.filter(|_| options.superseded.is_none()) {
        _ if plan.selected + plan.duplicates == 0 => say!("\nThere is nothing to send."),
        None => say!("\nNothing was changed. To carry this out, add --execute."),
        Some(example) => say!(
            "\nNothing was changed. Letters such as {}:{example} could overwrite something newer, so choose:\n  \
             --execute --superseded skip   leaves those unresolved\n  --execute --superseded send   sends them too",
            plan.topic
        ),
    }
}

pub(super) fn print_outcome(plan: &Plan, outcome: &Outcome) -> io::Result<()> {
    say!("\n{}", bold(&format!("Sent {} of {}.", count(outcome.sent), count(plan.selected))))?;
    if let Some(endings) = outcome.endings {
        let [delivered, filtered, failed] = [endings.delivered, endings.filtered, endings.failed_again].map(count);
        say!("  {delivered} delivered, {filtered} filtered, {failed} failed again")?;
    }
    print_lines(&outcome_lines(plan, outcome))
}

pub fn outcome_lines(plan: &Plan, outcome: &Outcome) -> Vec<Line> {
    let endings = outcome.endings.unwrap_or_default();
    let see_causes = format!("again, each as one letter with its new cause: siding summarize {}", plan.topic);
    let lines = [
        (endings.filtered, "filtered", "by a step, and still unresolved; discard them if that is right"),
        (endings.failed_again, "failed", &see_causes),
        (endings.still_held, "held", "behind an earlier letter of their key; replay or discard that one"),
        (outcome.skipped, "skipped", "superseded, and still unresolved"),
        (outcome.taken, "left out", "that someone else resolved meanwhile"),
        (outcome.came_back, "came back", "as new dead letters"),
        (
            plan.selected.saturating_sub(outcome.handled()),
            "remaining",
            "that the same command takes up, if still unresolved",
        ),
        (outcome.failed.count, "failed", "and still unresolved"),
    ];
    [counts(lines), failure_lines(&plan.topic, &outcome.failed)].concat()
}
