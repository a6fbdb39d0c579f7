//! A handler that does nothing, in key order: what the runtime itself costs.
//!
//! `noop BROKERS TOPIC GROUP` reads the topic to its present end.

use siding::{Order, Pipeline};

// librdkafka allocates each record on one thread and frees it on another, which the system allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, brokers, topic, group] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: noop BROKERS TOPIC GROUP".into());
    };
    let report = Pipeline::builder(group)
        .brokers(brokers)
        .topics([topic])
        .order(Order::Key)
        .handle_raw((), async |(), _| Ok(()))
        .run_until_idle(siding::shutdown_signal())
        .await?;
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
