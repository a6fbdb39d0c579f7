//! `siding summarize`.

use std::io;

use serde_json::json;
use siding::letters::{self, Query, Report, now_ms};
use siding_core::letter::{CauseCount, Counts, Filter, Origin, Retention};
use siding_core::units::HumanDuration;

use crate::exit::Status;
use crate::letters::{FilterArgs, PayloadArgs, StoreArgs, failure, open_reader, warn_of, with_progress};
use crate::output::{self, JsonArg, Table, ago, bold, count, counted, percent, safe, say, shorten, sparkline, time};

const SPARKLINE_WIDTH: usize = 24;
const SOURCES_SHOWN: usize = 3;

/// Count dead letters by reason and cause, whichever framework wrote them
///
/// Says how far back they go, when the next unresolved one expires, and what retention has already deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding summarize -b kafka:9092\n  siding summarize orders.DLT --since 7d")]
pub struct Args {
    /// The dead-letter topic [default: every one that can be found]
    topic: Option<String>,
    /// How many causes to list; --json has all
    #[arg(long, default_value = "6", value_name = "N")]
    top: usize,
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
    let query = args.filter.query(&args.payloads.payloads()?)?;
    let options = args.store.as_typed() + &args.filter.hints_as_typed();
    if args.topic.is_none() && args.store.archive.is_none() {
        return overview(&args, &query, &options);
    }
    let mut reader = None;
    let mut store = args.store.open(args.topic.as_deref(), &mut reader)?;
    let report = with_progress(|control| letters::summarize(&mut store, &query, control))?;
    warn_of(&report.unjudged);
    if args.format.json {
        output::json(&report)?;
    } else {
        print(&report, &query, args.top)?;
        print_next(&report, &options)?;
    }
    Ok(Status::Fine)
}

fn overview(args: &Args, query: &Query, options: &str) -> anyhow::Result<Status> {
    let mut reader = open_reader(&args.store.connection)?;
    let topics = letters::discover(reader.admin()).map_err(failure)?;
    let (mut reports, mut unseen) = (Vec::new(), Vec::new());
    for topic in topics {
        let summarize =
            |control: &_| letters::summarize(&mut letters::Store::topic(&mut reader, &topic)?, query, control);
        match with_progress(summarize) {
            Ok(report) => reports.push(report),
            Err(error) => {
                tracing::error!("{}", safe(&error.to_string()));
                unseen.push(json!({"topic": topic, "why": error.to_string()}));
            }
        }
    }
    reports.sort_by_key(|report| std::cmp::Reverse(report.counts.selected));
    for report in &reports {
        warn_of(&report.unjudged);
        report.ledger_problem.iter().for_each(|problem| tracing::warn!("every letter counts as unresolved: {problem}"));
    }
    if args.format.json {
        output::json(&json!({"topics": reports, "unseen": unseen}))?;
    } else if let Some(worst) = reports.first() {
        say!("{}\n\nNext:\n  siding summarize {}{options}", overview_table(&reports), worst.topic)?;
    } else if unseen.is_empty() {
        say!("No topic has a ledger, or dlq, dlt or dead-letter in its name. Name one: siding summarize TOPIC")?;
    }
    Ok(if unseen.is_empty() { Status::Fine } else { Status::Failed })
}

fn overview_table(reports: &[Report]) -> Table {
    let (now, mut table) =
        (now_ms(), Table::new(&["TOPIC", ">LETTERS", ">UNRESOLVED", ">LOST", "NEWEST", "EXPIRY", "MAIN CAUSE"]));
    for Report { topic, counts, retention, next_expiry, .. } in reports {
        let cause = counts.causes.first().map(|cause| format!("{}: {}", short_name(&cause.reason), cause.pattern));
        table.row([
            topic.clone(),
            count(counts.letters),
            count(counts.unresolved),
            retention.lost.map_or("?".into(), count),
            counts.newest.map_or("-".into(), |newest| ago(newest, now)),
            next_expiry.map_or("-".into(), |at| if at <= now { "due".into() } else { ago(at, now) }),
            shorten(&cause.unwrap_or_default(), 80).into_owned(),
        ]);
    }
    table
}

pub(super) fn print(report: &Report, query: &Query, top: usize) -> io::Result<()> {
    let (counts, now) = (&report.counts, now_ms());
    let (letters, unresolved) = (counted(counts.letters, "letter"), count(counts.unresolved));
    say!("{}: {letters}, {unresolved} unresolved", bold(&report.topic))?;
    if query.filter != Filter::default() || query.condition.is_some() {
        say!("  selected   {}", FilterArgs::describe(query))?;
    }
    if let Some((oldest, newest)) = counts.oldest.zip(counts.newest) {
        say!("  written    {} ({}) to {} ({})", time(oldest), ago(oldest, now), time(newest), ago(newest, now))?;
    }
    print_retention(report, now)?;
    if counts.reasons.len() > 1 && counts.reasons.len() < counts.causes.len() {
        let reasons = counts.reasons.iter().take(5).map(|it| format!("{} {}", count(it.count), short_name(&it.reason)));
        let more = if counts.reasons.len() > 5 { ", …" } else { "" };
        say!("  reasons    {}{more}", safe(&reasons.collect::<Vec<_>>().join(", ")))?;
    }
    let (listed, rest) = counts.causes.split_at(top.min(counts.causes.len()));
    listed.iter().try_for_each(|cause| print_cause(&report.topic, cause, counts, now))?;
    if !rest.is_empty() {
        let letters = counted(rest.iter().map(|cause| cause.count).sum(), "letter");
        say!("\n{} with {letters}; --top lists them", counted(rest.len() as u64, "more cause"))?;
    }
    Ok(())
}

fn print_retention(report: &Report, now: i64) -> io::Result<()> {
    let Retention { ms, deleted, lost } = report.retention;
    let expiry = match report.next_expiry {
        Some(at) if at <= now => "; the oldest unresolved letters are past it, and can go at any moment".into(),
        Some(at) => format!("; the next unresolved letter expires {} ({})", ago(at, now), time(at)),
        None => String::new(),
    };
    match ms.map(u64::try_from) {
        Some(Ok(ms)) => say!("  retention  {}{expiry}", HumanDuration(std::time::Duration::from_millis(ms)))?,
        Some(Err(_)) => say!("  retention  no limit of time")?,
        None if deleted.is_some() => say!("  retention  unknown: the topic's settings cannot be read")?,
        None => {}
    }
    if report.compacted {
        say!("  compacted  a letter deletes the earlier ones with its key; `siding audit` has the remedy")?;
    }
    match deleted.zip(lost) {
        Some((0, _)) | None => Ok(()),
        Some((deleted, 0)) => say!("  deleted    {}, all resolved before", count(deleted)),
        Some((deleted, lost)) => {
            say!("  deleted    {}, of which {}", count(deleted), bold(&format!("{} lost unresolved", count(lost))))
        }
    }
}

fn print_cause(topic: &str, cause: &CauseCount, counts: &Counts, now: i64) -> io::Result<()> {
    let id = cause.id.map_or("(the rest)".into(), |id| id.to_string());
    let number = format!("{}{}", count(cause.count), if cause.at_least { "+" } else { "" });
    say!("\n{}  {number} ({})  {}", bold(&id), percent(cause.count, counts.selected), bold(&safe(&cause.reason)))?;
    if !cause.pattern.is_empty() {
        say!("  {}", safe(&shorten(&cause.pattern, 240)))?;
    }
    if let Some(((first, last), (oldest, newest))) =
        cause.first_seen.zip(cause.last_seen).zip(counts.oldest.zip(counts.newest))
    {
        let bars = sparkline(&cause.timeline.counts(oldest, newest, SPARKLINE_WIDTH));
        say!("  {bars}  first {}, last {}", ago(first, now), ago(last, now))?;
    }
    let mut sources: Vec<_> = cause.sources.iter().take(SOURCES_SHOWN).map(origin).collect();
    if cause.sources.len() > SOURCES_SHOWN {
        sources.push(format!("and {} more", cause.sources.len() - SOURCES_SHOWN));
    }
    say!("  from {}; example {topic}:{}", safe(&sources.join(", ")), cause.example)
}

pub fn origin(origin: &Origin) -> String {
    let topic = origin.topic.as_deref().unwrap_or("an unknown topic");
    origin.group.as_ref().map_or_else(|| topic.to_owned(), |group| format!("{topic} (group {group})"))
}

fn print_next(report: &Report, options: &str) -> io::Result<()> {
    let (topic, counts) = (&report.topic, &report.counts);
    let Some(cause) = counts.causes.first() else {
        return if counts.letters > 0 {
            say!("\nAll are resolved. By whom:\n  siding history {topic}")
        } else {
            Ok(())
        };
    };
    say!("\nNext, open an example; once its cause is fixed, plan the replay:")?;
    say!("  siding show {topic}:{}{options}", cause.example)?;
    let filter = cause.id.map(|id| format!(" --cause {id}")).unwrap_or_default();
    let is_unknown = cause.sources.iter().all(|source| source.topic.is_none());
    say!("  siding replay {topic}{filter}{options}{}", if is_unknown { " --assume-source TOPIC" } else { "" })
}

pub fn short_name(reason: &str) -> &str {
    if reason.contains(' ') { reason } else { reason.rsplit('.').next().unwrap_or(reason) }
}
