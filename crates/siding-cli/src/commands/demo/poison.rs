//! Incident 3: two JSON objects in one record crash someone else's consumer at every start.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::json;
use siding::monitor::{self, Alerts, GroupFilter, Notify, Scope};
use siding::serve::Registry;
use siding_core::units::HumanDuration;
use siding_core::{Offset, Record, TopicPartition};
use siding_kafka::admin::Commit;
use siding_kafka::{Isolation, Reader};

use super::pager::Pager;
use super::stage::Stage;

pub const GROUP: &str = "pricing";
const SOURCE: &str = "prices";
const LETTERS: &str = "pricing.dlq";

const PRICES: usize = 200;
/// This record also holds the price that follows it.
const JOINED: usize = 137;
const BATCH: usize = 50;

pub fn play(stage: &Stage) -> anyhow::Result<()> {
    stage.say(
        "A pricing application, which is not built on Siding, commits every 50 records. A producer joins two JSON objects \
         in one record. The application crashes there, restarts from its commit, and crashes again:",
    )?;
    for topic in [SOURCE, LETTERS, &format!("{LETTERS}.ledger")] {
        stage.broker.create_topic(topic, 1)?;
    }
    stage.produce(SOURCE, (0..PRICES).filter(|&sku| sku != JOINED + 1).map(|sku| (0, price(sku))))?;
    let mut application = Application::new(stage)?;
    let crashes =
        (1..=3).map(|start| Ok(format!("start {start}: {}", application.run()?.context("it did not crash")?)));
    stage.quote(&crashes.collect::<anyhow::Result<Vec<_>>>()?.join("\n"))?;

    stage
        .say("`siding watch` needs no change to the application. Its patience is one second here, and not a minute:")?;
    page(stage)?;
    stage.pause()?;
    stage
        .say("The commit is well before the bad record, so Siding reads on from it for one that is unlike the rest:")?;
    stage.siding(&["stuck", GROUP, "--window", "500ms"])?;

    stage.pause()?;
    stage.say(
        "One command saves that record and those before it, and only then moves the group. On a real cluster, --wait \
         holds on until you have stopped the application.",
    )?;
    stage.siding(&[
        "skip",
        GROUP,
        &format!("{SOURCE}:0:{JOINED}"),
        "--why",
        "two objects in one record",
        "--execute",
    ])?;
    ensure!(application.run()?.is_none(), "the application still crashes");
    stage.say(&format!("The application runs to the end, and has {} of {PRICES} prices.", application.priced.len()))?;

    stage.pause()?;
    stage.say("The next day it learns to read joined objects, and what was set aside goes back:")?;
    application.reads_joined = true;
    stage.siding(&["replay", LETTERS, "--to-source", "--execute"])?;
    ensure!(application.run()?.is_none(), "the application still crashes");
    stage.say(&format!(
        "It now has {} of {PRICES} prices, and the ledger says who did what:",
        application.priced.len()
    ))?;
    stage.siding(&["history", LETTERS])?;
    Ok(())
}

fn page(stage: &Stage) -> anyhow::Result<()> {
    let pager = Pager::start()?;
    let [interval, stuck_after] = [250, 1000].map(|ms| HumanDuration(Duration::from_millis(ms)));
    let alerts = Alerts { interval, stuck_after, ..Alerts::default() }.notifying(Notify::webhook(&pager.url));
    let groups = GroupFilter::only(vec![GROUP.to_owned()]);
    let scope = Scope { groups, dead_letters: Some(Vec::new()), ..Scope::default() };
    let watch = monitor::watch(&stage.broker.connection(), scope, alerts, &mut Registry::default())?;
    let shown = pager.show(stage, "PartitionStuck");
    watch.stop();
    shown
}

fn price(sku: usize) -> Record {
    let skus = sku..=sku + usize::from(sku == JOINED);
    let value: String = skus.map(|sku| json!({"sku": sku, "cents": 999 + 10 * sku}).to_string()).collect();
    Record::new(0, None, Some(format!("sku-{sku}").as_bytes()), Some(value.as_bytes()), &[])
}

#[derive(Deserialize)]
struct Price {
    sku: usize,
}

/// A plain consumer. It never joins its group, because the embedded broker would then refuse every outside commit.
struct Application {
    reader: Reader,
    reads_joined: bool,
    /// What it has stored, which it does a batch at a time.
    priced: BTreeSet<usize>,
}

impl Application {
    fn new(stage: &Stage) -> anyhow::Result<Self> {
        let reader = Reader::new(&stage.broker.connection(), Isolation::Committed)?;
        Ok(Self { reader, reads_joined: false, priced: BTreeSet::new() })
    }

    /// Runs from its commit to the end of the topic, or says why it crashed.
    fn run(&mut self) -> anyhow::Result<Option<String>> {
        let partition = TopicPartition::new(SOURCE, 0);
        let from = self.reader.admin().commits_of(GROUP)?.first().map_or(0, |commit| commit.offset);
        let mut records = Vec::new();
        self.reader.scan(&[(partition.clone(), from..Offset::MAX)], |_, record| {
            records.push(record);
            ControlFlow::Continue(())
        })?;
        for batch in records.chunks(BATCH) {
            let parsed = batch.iter().map(|record| self.parse(record.value().unwrap_or_default()));
            match parsed.collect::<Result<Vec<_>, _>>() {
                Ok(prices) => self.priced.extend(prices.iter().flatten().map(|price| price.sku)),
                Err(error) => return Ok(Some(format!("resumed at offset {from}, crashed: {error}"))),
            }
            let offset = batch.last().map_or(from, |last| last.offset + 1);
            self.reader
                .admin()
                .commit(GROUP, &[Commit { partition: partition.clone(), offset, metadata: Vec::new() }])?;
        }
        Ok(None)
    }

    fn parse(&self, value: &[u8]) -> serde_json::Result<Vec<Price>> {
        match self.reads_joined {
            true => serde_json::Deserializer::from_slice(value).into_iter().collect(),
            false => Ok(vec![serde_json::from_slice(value)?]),
        }
    }
}
