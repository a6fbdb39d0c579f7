//! The alerts of the pipeline that this process runs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use siding_core::TopicPartition;
use siding_core::engine::PipelineStatus;
use siding_core::health::pipeline::OwnPipeline;
use siding_core::health::{Alert, AlertName, Alerts, Unseen};
use siding_kafka::{Admin, Connection};

use super::board::{Board, Part, lock};
use super::metrics::Metrics;
use super::scope::DeadLetterTopic;
use super::topics::{Follower, Guarded};
use super::{Error, Monitor, REQUEST_TIMEOUT, retentions};
use crate::letters::now_ms;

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
    let mut monitor = Monitor::new(pipeline.alerts.clone(), false)?;
    let own = Some((pipeline.group.clone(), pipeline.status.clone()));
    registry.register_collector(Box::new(Metrics { board: monitor.board.clone(), pipeline: own }));
    let pipeline = Arc::new(pipeline);
    // What only the log would hear of is not worth a second reading of every letter.
    if pipeline.serves_metrics || !pipeline.alerts.notify.is_empty() {
        let (mut follower, pipeline) = (pipeline.follower()?, pipeline.clone());
        monitor.observers.spawn("topics", &monitor.board, move |board| pipeline.follow(&mut follower, board))?;
    }
    monitor.observers.spawn("alerts", &monitor.board, move |board| pipeline.run(board))?;
    Ok(monitor)
}

impl PipelineWatch {
    fn follower(&self) -> Result<Follower, Error> {
        let guarded = Guarded { name: self.group.clone(), reads: Some(self.topics.clone()), is_looked_up: false };
        Follower::new(&self.connection, Some(vec![DeadLetterTopic::new(&self.dead_letter_topic)]), vec![guarded])
    }

    /// One process speaks for the whole dead-letter topic and the volume: the owner of the first partition.
    fn follow(&self, follower: &mut Follower, board: &Board) {
        let first = self.topics.iter().min().map(|topic| TopicPartition::new(topic.as_str(), 0));
        let mut spoke = false;
        board.every(board.settings.interval.0, || {
            let status = lock(&self.status).clone();
            let owns_first = status.partitions.iter().any(|it| Some(&it.partition) == first.as_ref());
            let (alerts, mut unseen) = match owns_first {
                true => follower.round(board),
                false => match follower.ping(&self.topics) {
                    // Losing the cluster also loses the partitions, and that resolves nothing.
                    Err(_) if spoke => follower.round(board),
                    Err(error) => (Vec::new(), vec![Unseen::new("the cluster", error)]),
                    Ok(()) => {
                        follower.forget(board);
                        Default::default()
                    }
                },
            };
            spoke = owns_first || (spoke && !unseen.is_empty());
            unseen.retain(|unseen| status.dead_letters.is_none() || unseen.named.is_none());
            board.post(Part::Topics, alerts.into_iter().map(|it| it.label("group", &self.group)).collect(), unseen);
        });
    }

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
