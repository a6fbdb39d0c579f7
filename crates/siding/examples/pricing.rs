//! A pricing service that a poison pill cannot stop.
//!
//! `pricing BROKERS TOPIC` prints each price as it is applied. Two JSON objects joined in one record, or a negative
//! price, become dead letters in `TOPIC-pricing.dlq`, and the prices behind them go on. After a fix, `siding replay`
//! runs them through this same handler.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use siding::{Blame, Failure, Message, Order, Pipeline};
use tokio::sync::Mutex;

#[derive(serde::Deserialize)]
struct Price {
    sku: String,
    cents: i64,
}

type Prices = Arc<Mutex<HashMap<String, i64>>>;

async fn apply(prices: Prices, price: Message<Price>) -> Result<(), Failure> {
    if price.cents < 0 {
        return Err(Failure::bad_record("negative price"));
    }
    let mut prices = prices.lock().await;
    let before = prices.get(&price.sku).map_or("new".to_owned(), |cents| format!("was {cents}"));
    // A full disk is not this record's fault, so it is waited out.
    writeln!(std::io::stdout(), "{} {} ({before})", price.sku.escape_debug(), price.cents).or_outage()?;
    prices.insert(price.sku.clone(), price.cents);
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let [_, brokers, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: pricing BROKERS TOPIC".into());
    };
    Pipeline::builder(format!("{topic}-pricing"))
        .brokers(brokers)
        .topics([topic])
        .order(Order::Key)
        .handle(Prices::default(), apply)
        .run_until(siding::shutdown_signal())
        .await?;
    Ok(())
}
