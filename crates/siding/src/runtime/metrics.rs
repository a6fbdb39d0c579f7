//! What the driver publishes for `/metrics`, the probes and the alerts.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use siding_core::Reason;
use siding_core::engine::{PipelineStatus, Tally};

use crate::Builder;
use crate::monitor::lock;
use crate::serve::{self, counter};

/// No turn of the driver takes this long unless something has blocked its thread.
const HUNG_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Vitals {
    group: String,
    pub status: Arc<Mutex<PipelineStatus>>,
    latest: Mutex<Latest>,
}

#[derive(Debug)]
struct Latest {
    at: Instant,
    readiness: Result<(), &'static str>,
    tallies: Vec<(Arc<str>, Tally)>,
}

impl Vitals {
    pub fn new(settings: &Builder) -> Self {
        // Every series exists from the start, or a rate would miss its first step.
        let tallies = settings.topics.iter().map(|topic| (topic.as_str().into(), Tally::default())).collect();
        let latest = Latest { at: Instant::now(), readiness: Err("starting"), tallies };
        Self { group: settings.group.clone(), status: Arc::default(), latest: Mutex::new(latest) }
    }

    pub fn publish(
        &self,
        status: PipelineStatus,
        tallies: &[(Arc<str>, Tally)],
        readiness: Result<(), &'static str>,
        now: Instant,
    ) {
        *lock(&self.status) = status;
        let mut latest = lock(&self.latest);
        (latest.at, latest.readiness) = (now, readiness);
        for (topic, published) in &mut latest.tallies {
            tallies.iter().filter(|(other, _)| other == topic).for_each(|(_, tally)| published.clone_from(tally));
        }
    }

    /// A sink or a cluster that is down fails neither probe: a restart would not help, and alerts tell of it.
    pub fn router(self: &Arc<Self>, registry: Registry) -> axum::Router {
        let (alive, ready) = (self.clone(), self.clone());
        let alive = move || match lock(&alive.latest).at.elapsed() {
            silent if silent > HUNG_AFTER => Err(format!("the pipeline's thread has hung for {} s", silent.as_secs())),
            _ => Ok(()),
        };
        let ready = move || lock(&ready.latest).readiness.map_err(str::to_owned);
        serve::operations(Arc::new(registry), Arc::new(alive), Arc::new(ready))
    }
}

impl Collector for Vitals {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (encoder, group, tallies) = (&mut encoder, &*self.group, lock(&self.latest).tallies.clone());
        let endings = tallies.iter().flat_map(|(topic, tally)| {
            let Tally { delivered, filtered, dead_lettered, dropped } = *tally;
            let lettered = dead_lettered.iter().sum();
            [("delivered", delivered), ("filtered", filtered), ("dead_lettered", lettered), ("dropped", dropped)]
                .map(|(ending, count)| ([("group", group), ("topic", &**topic), ("ending", ending)], count))
        });
        counter(encoder, ("siding_records", "Source records, by how they ended."), endings)?;

        let letters = tallies.iter().flat_map(|(topic, tally)| {
            Reason::ALL.map(|it| ([("topic", &**topic), ("reason", it.name())], tally.dead_lettered[it as usize]))
        });
        counter(encoder, ("siding_dead_letters", "Dead letters written, by source topic."), letters)?;

        let dropped = tallies.iter().map(|(topic, tally)| ([("group", group), ("topic", &**topic)], tally.dropped));
        counter(encoder, ("siding_dead_letter_dropped", "Bad records lost under if_unavailable: drop."), dropped)?;

        let owed: u64 = lock(&self.status).partitions.iter().map(|partition| partition.owed).sum();
        let help = "Bad records whose dead letter could not be written yet.";
        let mut family = encoder.encode_descriptor("siding_dead_letters_owed", help, None, MetricType::Gauge)?;
        family.encode_family(&[("group", group)])?.encode_gauge(&(owed as i64))
    }
}
