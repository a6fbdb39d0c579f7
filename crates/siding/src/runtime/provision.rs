//! The topics that a pipeline writes to: what they take, and creating those for dead letters. These calls block.

use siding_core::envelope;
use siding_kafka::admin::{NewTopic, Operation, TopicInfo};
use siding_kafka::{Admin, ErrorKind};

use crate::Builder;
use crate::letters::Ledger;

/// Kafka's own defaults, for a topic whose settings cannot be read.
const USUAL_MAX_BYTES: i64 = 1_048_588;
const USUAL_RETENTION_MS: i64 = 7 * 24 * 3600 * 1000;
/// More than a batch and its record add to key, value and headers.
const FRAMING_BYTES: usize = 128;
/// Larger batches cost more CPU, as they outgrow its cache.
const LARGEST_BATCH_BYTES: usize = 300_000;
/// Enough for a flood, and few enough that a report on the topic stays quick.
const MOST_PARTITIONS: i32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Limits {
    pub max_bytes: Option<usize>,
    pub compacted: bool,
    /// Negative for no limit.
    retention_ms: i64,
}

impl Limits {
    /// Kafka's defaults stand in only where the broker will never tell.
    pub fn of(admin: &Admin, topic: &str) -> siding_kafka::Result<Self> {
        let config = match admin.topic_config(topic) {
            Err(error) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Unsupported) => Default::default(),
            config => config?,
        };
        let policy = config.get("cleanup.policy").unwrap_or("delete");
        let retention_ms = config.number("retention.ms").unwrap_or(USUAL_RETENTION_MS);
        Ok(Self {
            max_bytes: config.number("max.message.bytes").map(|bytes| bytes as usize),
            compacted: policy.contains("compact"),
            retention_ms: if policy.contains("delete") { retention_ms } else { -1 },
        })
    }

    /// Whether a record of this size cannot fit without compression.
    #[inline]
    pub fn is_exceeded_by(&self, size: usize) -> bool {
        self.max_bytes.is_some_and(|limit| size > limit)
    }

    /// Whether a record of this size might not fit without compression.
    pub fn is_strained_by(&self, size: usize) -> bool {
        size + FRAMING_BYTES > self.likely_max_bytes()
    }

    pub fn batch_bytes(&self) -> usize {
        (self.likely_max_bytes() / 10 * 9).min(LARGEST_BATCH_BYTES)
    }

    /// Brokers expire records by their timestamps, so one this old would not stay for long.
    #[inline]
    pub fn is_too_old(&self, timestamp_ms: i64, now_ms: i64) -> bool {
        self.retention_ms >= 0 && now_ms.saturating_sub(timestamp_ms) > self.retention_ms / 2
    }

    fn likely_max_bytes(&self) -> usize {
        self.max_bytes.unwrap_or(USUAL_MAX_BYTES as usize)
    }
}

/// The dead-letter topic as it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub id: Option<u128>,
    pub partitions: i32,
    pub limits: Limits,
}

pub(super) struct Absent {
    pub problem: String,
    /// Kafka did not answer, so the topic may well be there.
    pub unsure: bool,
}

impl From<siding_kafka::Error> for Absent {
    fn from(error: siding_kafka::Error) -> Self {
        Self { problem: error.to_string(), unsure: error.is_transient() }
    }
}

pub(super) struct Provision {
    pub topic: String,
    sources: Vec<String>,
    create: bool,
    known: Option<Found>,
}

impl Provision {
    pub fn new(settings: &Builder) -> Self {
        let (topic, sources) = (settings.dead_letter_topic(), settings.topics.clone());
        Self { topic, sources, create: settings.dead_letters.create, known: None }
    }

    /// Looks for the dead-letter topic, and creates it if it is missing and that is allowed.
    pub fn find(&mut self, admin: &Admin) -> Result<Found, Absent> {
        let name = &self.topic;
        let absent = |problem: String| Absent { problem, unsure: false };
        let topic = match admin.topic(name) {
            Err(error) if error.kind() == ErrorKind::UnknownTopic => self.create_topic(admin).map_err(|why| {
                absent(format!(
                    "the dead-letter topic `{name}` does not exist, and {why}. Owed records follow once it does"
                ))
            })?,
            topic => topic?,
        };
        if topic.allows(Operation::Write) == Some(false) {
            return Err(absent(format!("not authorized for the dead-letter topic `{name}`; grant Write on it")));
        }
        let found = Found { id: topic.id, partitions: topic.partitions.max(1), limits: Limits::of(admin, name)? };
        if self.known.replace(found).is_none_or(|known| known.id != found.id) {
            self.greet(admin, &topic, found.limits);
        }
        Ok(found)
    }

    fn greet(&self, admin: &Admin, topic: &TopicInfo, limits: Limits) {
        let name = &self.topic;
        if limits.compacted {
            tracing::error!(
                "`{name}` is compacted, so a letter erases the earlier ones of its key; see `siding audit {name}`"
            );
        }
        if self.create
            && let Err(error) = Ledger::new(name, topic.id_text()).create(admin)
        {
            tracing::warn!("{error}. Letters are written all the same, but a replay needs the ledger");
        }
    }

    fn create_topic(&self, admin: &Admin) -> Result<TopicInfo, String> {
        if !self.create {
            return Err("`dead_letter.create` is false; create it".into());
        }
        let created = create_dead_letter_topic(admin, &self.topic, &self.sources);
        created.and_then(|()| admin.topic(&self.topic)).map_err(|error| format!("Siding {error}"))
    }
}

/// Creates a topic that keeps the letters of `sources` for long enough, and has room for their largest records.
pub(crate) fn create_dead_letter_topic(
    admin: &Admin,
    name: &str,
    sources: &[impl AsRef<str>],
) -> siding_kafka::Result<()> {
    let limits = sources.iter().map(|source| Limits::of(admin, source.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let retentions = limits.iter().map(|source| envelope::retention_ms_for(source.retention_ms));
    let retention_ms = retentions.max_by_key(|&ms| ms.cast_unsigned()).unwrap_or(envelope::MIN_RETENTION_MS);
    let max_bytes = limits.iter().map(|source| source.likely_max_bytes() as i64).max().unwrap_or(USUAL_MAX_BYTES);
    let sources: Vec<_> = admin.topics(sources)?.into_iter().flatten().collect();
    let partitions = sources.iter().map(|source| source.partitions).max().unwrap_or(1).min(MOST_PARTITIONS);
    let mut topic = NewTopic::new(name, partitions)
        .set("cleanup.policy", "delete")
        .set("retention.ms", retention_ms)
        .set("retention.bytes", -1)
        .set("max.message.bytes", envelope::max_message_bytes_for(max_bytes));
    // Brokers default to one replica, which would keep letters less safely than their records were.
    topic.replicas = sources.iter().map(|source| source.replicas).max().filter(|&replicas| replicas > 1);
    let created = admin.create_topic(&topic).or_else(|error| match topic.replicas.take() {
        Some(_) if error.kind() != ErrorKind::TopicExists => admin.create_topic(&topic),
        _ => Err(error),
    });
    match created {
        Ok(()) => tracing::info!("created the dead-letter topic `{name}`"),
        Err(error) if error.kind() == ErrorKind::TopicExists => {}
        Err(error) => return Err(error),
    }
    Ok(())
}
