//! `siding stuck`.

use std::io;
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use siding::monitor::{self, DecodeCheck, GroupFilter, Stuck};
use siding_core::Fault;
use siding_core::health::Unseen;
use siding_core::health::groups::{GroupReport, PartitionReport, Stall};
use siding_core::units::HumanDuration;
use siding_pipeline::Registry;

use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};
use crate::letters::PayloadArgs;
use crate::output::{self, JsonArg, bold, count, counted, safe, say};

/// A group that has stopped is stuck on every partition, for one reason.
const PLAIN_STALLS_SHOWN: usize = 3;

/// Find the frozen partitions of any consumer group, and the record behind each
///
/// Samples the groups twice, and names each partition that made no progress while a record waited. It reads on from the
/// commit for a record that is unlike its neighbours. Exits 3 if a partition is stuck.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding stuck -b kafka:9092\n  siding stuck pricing --window 40s --json")]
pub struct Args {
    /// Groups to look at, with * for any text [default: every group]
    #[arg(value_name = "GROUP")]
    groups: Vec<String>,
    /// The time between the two samples. A consumer that commits less often looks stuck
    #[arg(long, default_value = "10s", value_name = "DURATION")]
    window: HumanDuration,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    payloads: PayloadArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    if args.window.0.is_zero() {
        return Err(usage("--window must be longer than the time between a consumer's commits, such as 10s"));
    }
    let filter = if args.groups.is_empty() { GroupFilter::default() } else { GroupFilter::only(args.groups) };
    let connection = args.connection.connection()?;
    let outage = Arc::new(OnceLock::new());
    let check = args.payloads.registry()?.map(|registry| decode_check(registry, outage.clone()));
    tracing::info!("sampling consumer groups twice, {} apart", args.window);
    let mut found = monitor::stuck(&connection, filter, args.window.0, check).map_err(failure)?;
    found.unseen.extend(outage.get().map(|why| Unseen::new("whether the records can be decoded", why)));
    if args.format.json {
        output::json(&to_json(&found))?;
    } else {
        print(&found, args.window)?;
    }
    Ok(conclude(found.groups.iter().flat_map(stalls).next().is_some(), &found.unseen))
}

/// A registry that fails once is not asked again, so that it cannot hold up the report.
fn decode_check(registry: Registry, outage: Arc<OnceLock<String>>) -> DecodeCheck {
    Box::new(move |record| {
        let failure = outage.get().is_none().then(|| registry.to_json(record))?.err()?;
        if matches!(failure.fault(), Fault::Record(_)) {
            return Some(format!("it cannot be decoded: {failure}"));
        }
        outage.get_or_init(|| failure.to_string());
        None
    })
}

/// Logs what could not be seen, which is never reported as healthy.
pub(super) fn conclude(has_findings: bool, unseen: &[Unseen]) -> Status {
    unseen.iter().for_each(|it| tracing::error!("cannot see {}: {}", safe(&it.what), safe(&it.why)));
    match (has_findings, unseen) {
        (true, _) => Status::Findings,
        (false, []) => Status::Fine,
        (false, _) => Status::Failed,
    }
}

/// The error with its exit status.
pub(super) fn failure(error: siding::Error) -> anyhow::Error {
    if matches!(error, siding::Error::Settings(_)) { usage(error) } else { error.into() }
}

fn stalls(group: &GroupReport) -> impl Iterator<Item = (&PartitionReport, &Stall)> {
    group.partitions.iter().filter_map(|partition| Some((partition, partition.stall.as_deref()?)))
}

fn partitions_seen(found: &Stuck) -> u64 {
    found.groups.iter().flat_map(|group| &group.partitions).filter(|it| it.stalled.is_some()).count() as u64
}

fn to_json(found: &Stuck) -> Value {
    let stuck = found.groups.iter().flat_map(|group| {
        stalls(group).map(|(report, stall)| {
            json!({
                "group": group.name,
                "topic": *report.partition.topic,
                "partition": report.partition.partition,
                "committed": report.committed,
                "end": report.end,
                "lag": report.lag(),
                "kind": stall.kind,
                "explanation": stall.explain(report),
                "suspect": stall.suspect,
                "unreadable": stall.unreadable,
                "members": group.members,
                "owner": stall.owner.as_deref(),
                "owed": stall.owed,
                "abandoned": stall.abandoned,
                "command": stall.next_step(&group.name, &report.partition).1,
            })
        })
    });
    json!({
        "stuck": stuck.collect::<Value>(),
        "groups": found.groups.len(),
        "partitions": partitions_seen(found),
        "unseen": found.unseen,
    })
}

fn print(found: &Stuck, window: HumanDuration) -> io::Result<()> {
    let mut stuck = 0;
    for group in &found.groups {
        let (mut plain, mut left_out) = (0, Vec::new());
        for (report, stall) in stalls(group) {
            stuck += 1;
            let stands_out = stall.suspect.as_ref().is_some_and(|suspect| suspect.odd) || group.members != Some(0);
            plain += usize::from(!stands_out);
            if stands_out || plain <= PLAIN_STALLS_SHOWN {
                print_stall(&group.name, report, stall)?;
            } else {
                left_out.push(report.partition.to_string());
            }
        }
        if !left_out.is_empty() {
            say!("{} has no members, and also waits on {}\n", bold(&safe(&group.name)), left_out.join(" "))?;
        }
    }
    let looked_at =
        format!("{} in {}", counted(partitions_seen(found), "partition"), counted(found.groups.len() as u64, "group"));
    match stuck {
        0 if found.groups.is_empty() && !found.unseen.is_empty() => Ok(()),
        0 if found.groups.is_empty() => {
            say!("No consumer group with committed offsets or assigned partitions was found.")
        }
        0 => say!("Nothing is stuck: {looked_at} moved within {window}, or had nothing waiting."),
        _ => say!("Stuck for {window}: {} of {looked_at}.", count(stuck)),
    }
}

fn print_stall(group: &str, report: &PartitionReport, stall: &Stall) -> io::Result<()> {
    let partition = &report.partition;
    let committed = report.committed.map_or("no commit".to_owned(), |offset| format!("committed {offset}"));
    let heading = bold(&format!("{} is stuck on {partition}", safe(group)));
    say!("{heading} ({committed}, lag {})", count(report.lag().unwrap_or_default()))?;
    say!("  kind     {}: {}", stall.kind.name(), safe(&stall.explain(report)))?;
    if let Some(suspect) = &stall.suspect {
        say!("  suspect  {partition}:{}: {}", suspect.offset, safe(&suspect.diagnosis))?;
    } else if let Some(why) = &stall.unreadable {
        say!("  suspect  unknown: {}", safe(why))?;
    }
    let (advice, command) = stall.next_step(group, partition);
    say!("  next     {advice}:\n           {}\n", safe(&command))
}
