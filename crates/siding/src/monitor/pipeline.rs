//! The alerts of the pipeline that this process runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use siding_core::engine::PipelineStatus;
use siding_core::health::pipeline::OwnPipeline;
use siding_core::health::{Alert, AlertName, Alerts};
use siding_kafka::{Admin, Connection};

use super::board::{Board, Part, lock};
use super::metrics::Metrics;
use super::{Error, Monitor, REQUEST_TIMEOUT, now_ms, retentions};

/// Reading the status costs nothing, and a dead letter that cannot be written must page at once.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RETENTION_LASTS: Duration = Duration::from_secs(60);

/// A running pipeline.
pub struct PipelineWatch {
    pub connection: Connection,
    pub group: String,
    pub topics: Vec<String>,
    pub dead_letter_topic: String,
    pub alerts: Alerts,
    /// The runtime keeps this up to date.
    pub status: Arc<Mutex<PipelineStatus>>,
    pub serves_metrics: bool,
}

/// Raises a pipeline's own alerts on threads of its own, and adds their metrics to `registry`.
pub fn watch_pipeline(pipeline: PipelineWatch, registry: &mut Registry) -> Result<Monitor, Error> {
    let mut monitor = Monitor::new(pipeline.alerts.clone())?;
    let own = Some((pipeline.group.clone(), pipeline.status.clone()));
    registry.register_collector(Box::new(Metrics { board: monitor.board.clone(), pipeline: own }));
    monitor.observers.spawn("alerts", &monitor.board, move |board| pipeline.run(board))?;
    Ok(monitor)
}

impl PipelineWatch {
    fn run(&self, board: &Board) {
        let mut own = OwnPipeline::new(&self.group, &self.dead_letter_topic);
        let mut evaluate = |retention: &BTreeMap<String, i64>| {
            let status = lock(&self.status).clone();
            own.alerts(&status, |topic| retention.get(topic).copied(), now_ms(), &board.settings)
        };
        let (mut retention, mut asked) = (BTreeMap::new(), None::<Instant>);
        let mut stuck: Vec<Alert> = Vec::new();
        board.every(board.settings.interval.0.min(LOOK_EVERY), || {
            let alerts = evaluate(&retention);
            stuck = alerts.iter().filter(|alert| alert.name == AlertName::PartitionStuck).cloned().collect();
            board.post(Part::Pipeline, alerts, Vec::new());

            let owes = lock(&self.status).dead_letters.as_ref().is_some_and(|trouble| trouble.lasted >= LOOK_EVERY);
            if owes && asked.is_none_or(|at| at.elapsed() >= RETENTION_LASTS) {
                let admin = Admin::new(&self.connection).map(|admin| admin.with_timeout(REQUEST_TIMEOUT));
                retention.extend(admin.iter().flat_map(|admin| retentions(admin, &self.topics)));
                asked = Some(Instant::now());
            }
        });
        // A short run may end between two looks. Giving up a stuck partition does not resolve it.
        board.post(Part::Pipeline, [evaluate(&retention), stuck].concat(), Vec::new());
    }
}
