//! `siding audit`.

use std::collections::BTreeMap;
use std::io;

use serde_json::json;
use siding::monitor::{self, Audit};
use siding_core::health::Finding;
use siding_kafka::{Admin, check_topic_name};

use super::stuck::{conclude, failure};
use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};
use crate::output::{self, ExecuteArgs, JsonArg, counted, say};

/// Check the retention, size limits and compaction of dead-letter, source and changelog topics
///
/// With no topic, it audits every dead-letter topic, ledger and changelog that it can find, and looks for records that
/// groups have lost. Exits 3 if anything is wrong.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  siding audit -b kafka:9092\n  siding audit orders.dlq --source orders --fix --execute"
)]
pub struct Args {
    /// Dead-letter or changelog topics, or sources whose dead-letter topics are to be audited
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,
    /// A source of the dead-letter topics named, if their letters and names do not tell
    #[arg(long, visible_alias = "assume-source", value_name = "TOPIC", requires = "topics")]
    source: Vec<String>,
    /// Plan to change the settings that are wrong, and no others. It never shortens retention
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    mode: ExecuteArgs,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    if args.mode.execute && !args.fix {
        return Err(usage("--execute carries out the plan of --fix; give both"));
    }
    args.topics.iter().chain(&args.source).try_for_each(|name| check_topic_name(name)).map_err(usage)?;
    let connection = args.connection.connection()?;
    let audit = monitor::audit(&connection, &args.topics, &args.source).map_err(failure)?;
    let fixes = if args.fix { audit.fixes() } else { BTreeMap::new() };

    let mut outcomes = BTreeMap::new();
    if args.mode.execute {
        let admin = Admin::new(&connection)?;
        outcomes.extend(fixes.iter().map(|(&topic, changes)| (topic, monitor::fix(&admin, topic, changes))));
    }
    let is_fixed = |it: &Finding| !it.fix.is_empty() && outcomes.get(&*it.subject).is_some_and(Result::is_ok);
    let (fixed, left): (Vec<_>, Vec<_>) = audit.findings.iter().partition(|finding| is_fixed(finding));

    if args.format.json {
        output::json(&json!({
            "findings": left,
            "fixed": fixed,
            "plan": fixes,
            "audited": audit.audited,
            "without_source": audit.without_source,
            "unseen": audit.unseen,
        }))?;
    } else {
        print_findings(&audit)?;
        for (topic, changes) in &fixes {
            let settings: Vec<_> =
                changes.iter().map(|change| format!("{}={}", change.setting, change.value)).collect();
            let verb =
                outcomes.get(topic).map_or("Would set", |done| if done.is_ok() { "Set" } else { "Could not set" });
            say!("{verb} {} on {topic}", settings.join(" "))?;
        }
        if !fixes.is_empty() && !args.mode.execute {
            say!("Nothing was changed. Add --execute to do it.")?;
        }
    }
    let status = conclude(!left.is_empty(), &audit.unseen);
    let failures: Vec<_> = outcomes.values().filter_map(|outcome| outcome.as_ref().err()).collect();
    failures.iter().for_each(|error| tracing::error!("{error}"));
    Ok(if failures.is_empty() { status } else { Status::Failed })
}

fn print_findings(audit: &Audit) -> io::Result<()> {
    output::findings(&audit.findings)?;
    for topic in &audit.without_source {
        say!("The source of {topic} is unknown. To compare their limits: siding audit {topic} --source TOPIC")?;
    }
    let topics = counted(audit.audited.len() as u64, "topic");
    match audit.findings.len() {
        0 if audit.audited.is_empty() => say!("No dead-letter topic or changelog was found to audit."),
        0 => say!("Audited {topics}: nothing is wrong."),
        findings => say!("Audited {topics}: {}.", counted(findings as u64, "finding")),
    }
}
