//! `siding check`.

mod sample;

use std::io;
use std::path::PathBuf;

use serde_json::json;
use siding_core::health::Finding;
use siding_kafka::ErrorKind;
use siding_pipeline::check::{self, Needs, Role, State};

use crate::connection::ConnectionArgs;
use crate::exit::{Status, usage};
use crate::output::{self, JsonArg, Table, bold, counted, say};

const EXAMPLES: &str = "\
Examples:
  siding check repayments.yaml -b kafka:9092
  siding check repayments.yaml --offline --json
  siding check repayments.yaml --sample samples.jsonl";

/// Check a pipeline before it is merged: file, topics, permissions, and that alerts reach someone
///
/// Lists the topics, settings and ACLs that the pipeline needs, and changes nothing. Exits 2 if the file is wrong, 3 if
/// there are findings, and 1 if the cluster could not be asked.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Leave the cluster out
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    samples: sample::Args,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let definition = super::run::load(&args.file, &args.connection)?;
    if let Some(path) = &args.samples.sample {
        return sample::show(path, &args.samples, &definition, args.format.json);
    }
    let mut needs = Needs::of(&definition.file);
    let mut findings = check::findings_of_file(&definition.file);
    let compared = if args.offline { Ok(()) } else { needs.compare(&definition, &mut findings) };
    let cluster_checked = !args.offline && compared.is_ok();
    if args.format.json {
        output::json(&json!({
            "pipeline": definition.file.name,
            "cluster_checked": cluster_checked,
            "topics": needs.topics,
            "acls": needs.acls,
            "findings": findings,
        }))?;
    } else {
        print(&needs, &findings, cluster_checked)?;
    }
    match compared {
        Err(error) if error.kind() == ErrorKind::Config => Err(usage(error)),
        Err(error) => Err(error.into()),
        Ok(()) => Ok(if findings.is_empty() { Status::Fine } else { Status::Findings }),
    }
}

fn print(needs: &Needs, findings: &[Finding], cluster_checked: bool) -> io::Result<()> {
    let mut topics = Table::new(&["TOPIC", "ROLE", "STATE", "SETTINGS NEEDED"]);
    for topic in &needs.topics {
        let role = match topic.role {
            Role::Source => "source",
            Role::Output => "output",
            Role::DeadLetters => "dead letters",
            Role::Ledger => "ledger",
        };
        let state = match topic.state {
            Some(State::Exists) => counted(topic.partitions.unwrap_or(0) as u64, "partition"),
            Some(State::Missing) => "missing".into(),
            Some(State::CreatedAtStart) => "created at start".into(),
            None => "not checked".into(),
        };
        let settings: Vec<_> = topic.settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
        topics.row([&topic.name, role, &state, &settings.join(" ")]);
    }
    let mut acls = Table::new(&["ACL ON", "NAME", "OPERATIONS NEEDED"]);
    needs.acls.iter().for_each(|acl| acls.row([acl.resource, &acl.name, &acl.operations.join(", ")]));
    say!("{topics}\n\n{acls}\n")?;
    output::findings(findings)?;
    let verdict = match findings.len() {
        0 => "No findings.".into(),
        count => format!("\n{}.", counted(count as u64, "finding")),
    };
    say!("{}{}", bold(&verdict), if cluster_checked { "" } else { " The cluster was not checked." })
}
