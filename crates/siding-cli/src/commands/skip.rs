//! `siding skip`.

use std::io;
use std::time::{Duration, Instant};

use serde_json::json;
use siding::letters::signature;
use siding::monitor::{Skip, SkipPlan, Skipped};
use siding_core::TopicPartition;
use siding_core::letter::Place;

use super::show::split_address;
use super::stuck::failure;
use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};
use crate::output::{self, ExecuteArgs, JsonArg, counted, safe, say};

const REMIND_EVERY: Duration = Duration::from_secs(30);

/// Save a record as a dead letter, then move a consumer group past it
///
/// Every record from the group's commit through the given one is saved, and if that fails nothing moves. Brokers refuse
/// the move while the group has members, so stop the application. A running Siding pipeline does the skip itself.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding skip pricing prices:3:48211\n  \
                        siding skip pricing prices:3:48211 --why 'two objects in one record' --execute --wait")]
pub struct Args {
    /// The consumer group
    group: String,
    /// The record to skip, as `siding stuck` names it
    #[arg(value_name = "TOPIC:PARTITION:OFFSET")]
    record: String,
    /// Where to save the records. It is created if it is missing [default: <GROUP>.dlq]
    #[arg(long, value_name = "TOPIC")]
    to_topic: Option<String>,
    /// Keep trying until the application has stopped and the brokers take the move
    #[arg(long)]
    wait: bool,
    /// The reason, for `siding history`
    #[arg(long, value_name = "TEXT")]
    why: Option<String>,
    #[command(flatten)]
    mode: ExecuteArgs,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let (topic, Some(Place { partition, offset })) = split_address(&args.record)? else {
        return Err(usage("name the record as TOPIC:PARTITION:OFFSET, such as prices:3:48211"));
    };
    let partition = TopicPartition::new(topic, partition);
    let to_topic = args.to_topic.unwrap_or_else(|| format!("{}.dlq", args.group));
    let skip = Skip { group: args.group, partition, offset, to_topic };
    let connection = args.connection.connection()?;
    let plan = skip.plan(&connection).map_err(failure)?;
    if !args.format.json {
        print_plan(&skip, &plan)?;
    }

    let mut reminded: Option<Instant> = None;
    let keep_waiting = || {
        if args.wait && reminded.is_none_or(|at| at.elapsed() >= REMIND_EVERY) {
            let event =
                if plan.is_live() { "take up the request" } else { "have no members: stop the application now" };
            tracing::info!("waiting for {} to {event}", safe(&skip.group));
            reminded = Some(Instant::now());
        }
        args.wait
    };
    let is_needed = plan.waits(offset);
    let done =
        (args.mode.execute && is_needed).then(|| skip.execute(&connection, &plan, &signature(args.why), keep_waiting));
    let done = done.transpose().map_err(failure)?;

    if args.format.json {
        output::json(&json!({
            "group": skip.group,
            "topic": *skip.partition.topic,
            "partition": skip.partition.partition,
            "offset": offset,
            "to_topic": skip.to_topic,
            "diagnosis": plan.diagnosis,
            "members": plan.members,
            "first": is_needed.then_some(plan.first),
            "committed": done.as_ref().map(|done| done.committed).or(plan.committed),
            "moved": done.as_ref().is_some_and(|done| done.moved),
            "unreadable": plan.unreadable.as_ref().map(|batch| [batch.start(), batch.end()]),
            "saved": done.as_ref().map_or(0, |done| done.letters.len()),
            "cause": done.as_ref().and_then(|done| done.cause),
            "bystander_cause": done.as_ref().and_then(|done| done.bystander_cause),
        }))?;
    } else if let Some(done) = &done {
        print_outcome(&skip, &plan, done)?;
    } else if is_needed {
        say!("Nothing was changed. Add --execute to do it.")?;
    }
    if let Some(why) = done.and_then(|done| done.unrecorded) {
        tracing::error!("the group was moved, but `siding history` will not show it: {why}");
        return Ok(Status::Failed);
    }
    Ok(Status::Fine)
}

fn print_plan(skip: &Skip, plan: &SkipPlan) -> io::Result<()> {
    let (group, Skip { partition, offset, to_topic, .. }) = (safe(&skip.group), skip);
    if !plan.waits(*offset) {
        return say!("{group} is already past {partition}:{offset}, so there is nothing to do.");
    }
    say!("Skip {partition}:{offset} for {group}")?;
    say!("  record  {}", plan.diagnosis.as_deref().map_or("nothing about it looks odd".into(), safe))?;
    if let Some(batch) = &plan.unreadable {
        say!(
            "  lose    offsets {} to {}: that batch cannot be saved, and the ledger records them",
            batch.start(),
            batch.end()
        )?;
        return say!("  by      the running pipeline, on a request in its ledger\n");
    }
    let new = if plan.creates_topic { ", which will be created" } else { "" };
    match offset - plan.first {
        0 => say!("  save    it to {to_topic}{new}")?,
        before => say!(
            "  save    it and up to {} before it, from {}, to {to_topic}{new}",
            counted(before as u64, "record"),
            plan.first
        )?,
    }
    let from = plan.committed.map_or("none".to_owned(), |offset| offset.to_string());
    say!("  move    the commit from {from} to {}", offset + 1)?;
    if plan.is_live() {
        say!("  by      the running pipeline, on a request in its ledger")?;
    } else if let Some(members @ 1..) = plan.members {
        say!(
            "  first   stop the application: the group has {}; --wait waits for that",
            counted(members as u64, "member")
        )?;
    }
    say!()
}

fn print_outcome(skip: &Skip, plan: &SkipPlan, done: &Skipped) -> io::Result<()> {
    let (group, Skip { partition, to_topic, .. }) = (safe(&skip.group), skip);
    if !done.letters.is_empty() {
        say!("Saved {} to {to_topic}.", counted(done.letters.len(), "record"))?;
    }
    if !done.moved {
        return say!(
            "{group} got past the record by itself, and is now at {partition}:{}. It was not moved.",
            done.committed
        );
    }
    let restart = if plan.is_live() { "" } else { " Start the application again." };
    say!("Moved {group} to {partition}:{}.{restart}", done.committed)?;
    let destination = if plan.note.is_some() { "" } else { " --to-source" };
    if let Some(cause) = done.bystander_cause {
        say!("\nTo send back the records before it, which the application may have processed already:")?;
        say!("  siding replay {to_topic} --cause {cause}{destination}")?;
    }
    if let Some(cause) = done.cause {
        say!("\nTo send back the skipped record, once the application can take it:")?;
        say!("  siding replay {to_topic} --cause {cause}{destination}")?;
    }
    Ok(())
}
