//! Incident 1: a body that is too large, and a dead-letter topic that was never created.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path};
use axum::routing::put;
use bytes::Bytes;
use serde_json::json;
use siding::Report;
use siding_core::Record;
use siding_core::units::HumanDuration;

use super::background::{self, Background};
use super::pager::Pager;
use super::stage::Stage;

const PIPELINE: &str = include_str!("repayments.yaml");
const SCHEMA: &str = include_str!("repayment.schema.json");
const FIX: &str = "- remove:";
/// The name in the pipeline file.
pub const GROUP: &str = "repayments";
const SOURCE: &str = "repayment-event";
const LETTERS: &str = "repayments.dlq";

const PARTITIONS: usize = 30;
const LOANS: usize = 600;
/// Early in their partitions, so that nearly all of those partitions' records lie behind them.
const TOO_LARGE: [usize; 2] = [37, 52];
const JOINED: usize = 104;
const WRONG_TYPE: usize = 226;
const BAD: usize = TOO_LARGE.len() + 2;

pub fn play(stage: &Stage) -> anyhow::Result<()> {
    stage.say(
        "A pipeline PUTs repayments to an API, in strict partition order. Two bodies are over the gateway's 1 MB limit, \
         because of a field that nobody reads. The dead-letter topic was never created. A usual consumer retries that \
         write for ever: two of 30 partitions stand still, while total lag looks normal.",
    )?;
    let (api, pager) = (Api::start()?, Pager::start()?);
    stage.write("repayment.schema.json", SCHEMA)?;
    stage.broker.create_topic(SOURCE, PARTITIONS as i32)?;
    stage.produce(SOURCE, (0..LOANS).map(|loan| ((loan % PARTITIONS) as i32, repayment(loan))))?;
    stage.say(&format!(
        "Siding gets the same day: {LOANS} repayments, of which two are too large and two more are malformed, and no \
         right to create topics."
    ))?;
    let unfixed: Vec<_> = PIPELINE.lines().filter(|line| !line.contains(FIX)).collect();
    let pipeline = start(stage, &unfixed.join("\n"), &api, &pager)?;
    let loans = api.wait_for(stage, LOANS - BAD)?;
    let whole = (0..PARTITIONS).filter(|partition| loans.contains(&(LOANS - PARTITIONS + partition))).count();
    stage.say(&format!(
        "The API has {} repayments, and {whole} of {PARTITIONS} partitions have reached their end. The bad records are \
         owed: the commit stays at each, so none can be lost. And someone has been paged:",
        loans.len()
    ))?;
    pager.show(stage, "DeadLetterUnavailable")?;

    stage.pause()?;
    stage
        .say("They create the topic. With no restart, the owed records become dead letters that say what is wrong:")?;
    stage.broker.create_topic(LETTERS, 1)?;
    stage.broker.create_topic(&format!("{LETTERS}.ledger"), 1)?;
    stage.wait_for_records(LETTERS, BAD)?;
    pipeline.stop()?;
    stage.siding(&["summarize", LETTERS])?;

    stage.pause()?;
    stage.say("The fix is one step in the pipeline file, which strips the field:")?;
    stage.quote(PIPELINE.lines().find(|line| line.contains(FIX)).unwrap_or_default().trim())?;
    let pipeline = start(stage, PIPELINE, &api, &pager)?;
    stage.siding(&["replay", LETTERS, "--reason", "Rejected", "--execute"])?;
    let loans = api.wait_for(stage, LOANS - BAD + TOO_LARGE.len())?;
    pipeline.stop()?;
    stage.say(&format!(
        "The API now has {} repayments. The two malformed ones wait for their producer's fix.",
        loans.len()
    ))?;
    Ok(())
}

fn start(stage: &Stage, yaml: &str, api: &Api, pager: &Pager) -> anyhow::Result<Background<Report>> {
    let mut definition = stage.pipeline(yaml, &[("CASES_URL", &api.url), ("ALERT_WEBHOOK", &pager.url)])?;
    definition.file.dead_letter.create = Some(false);
    definition.file.alerts.interval = HumanDuration(Duration::from_millis(250));
    Ok(background::run(definition.into_pipeline()))
}

fn repayment(loan: usize) -> Record {
    let instalments = if TOO_LARGE.contains(&loan) { 36_000 } else { 2 };
    let cents = if loan == WRONG_TYPE { json!("125.00") } else { json!(5000 + 25 * loan) };
    let forward = vec![json!({"cents": 12500, "due": "2031-01-01"}); instalments];
    let value = json!({"loan_id": loan, "status": "paid", "bills": [{"cents": cents, "forwardRepayments": forward}]});
    let value = value.to_string().repeat(if loan == JOINED { 2 } else { 1 });
    Record::new(0, None, Some(format!("loan-{loan}").as_bytes()), Some(value.as_bytes()), &[])
}

/// The service behind its gateway, which answers 413 to a body over 1 MB.
struct Api {
    url: String,
    loans: Arc<Mutex<BTreeSet<usize>>>,
    _server: Background<()>,
}

impl Api {
    fn start() -> anyhow::Result<Self> {
        let loans = Arc::new(Mutex::new(BTreeSet::new()));
        let received = loans.clone();
        let store = async move |Path(loan): Path<usize>, _body: Bytes| {
            received.lock().unwrap_or_else(PoisonError::into_inner).insert(loan);
        };
        let routes = Router::new().route("/loans/{loan}", put(store)).layer(DefaultBodyLimit::max(1 << 20));
        let (url, server) = background::serve(routes)?;
        Ok(Self { url, loans, _server: server })
    }

    fn wait_for(&self, stage: &Stage, count: usize) -> anyhow::Result<BTreeSet<usize>> {
        stage.wait_for(&format!("{count} repayments at the API"), || {
            let loans = self.loans.lock().unwrap_or_else(PoisonError::into_inner);
            Ok((loans.len() >= count).then(|| loans.clone()))
        })
    }
}
