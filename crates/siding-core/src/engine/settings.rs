//! The choices that shape the engine's decisions.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

/// Which records must reach the sink in their source order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Those of one partition.
    #[default]
    Partition,
    /// Those of one key in one partition. Records with a null key have no order.
    Key,
    /// None.
    None,
}

/// What becomes of a bad record whose dead letter cannot be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfUnavailable {
    /// It stays owed, and its partition's commit stays at it, while the records behind it go on.
    #[default]
    Keep,
    /// It is logged, counted and lost.
    Drop,
}

/// How failures that are not plainly the record's fault are retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// The fewest strikes before an unclear failure is blamed on the record.
    pub attempts: u32,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
    /// How long a record fails before an outage answer, or an unclear one with no evidence, can be blamed on it.
    pub blame_after: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            initial_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(30),
            blame_after: Duration::from_secs(300),
        }
    }
}

/// How much a sink takes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    /// This many calls, and one at a time from each lane.
    Calls(usize),
    /// This many bytes of records. The sink keeps their order itself.
    Bytes(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub order: Order,
    pub capacity: Capacity,
    pub retry: Retry,
    pub if_unavailable: IfUnavailable,
    pub hold_key: bool,
    pub memory: Memory,
    /// For the jitter of backoffs.
    pub seed: u64,
}

impl Settings {
    /// Holding a key keeps its order, and takes a letter that someone can resolve.
    pub(super) fn reconciled(mut self) -> Self {
        if self.hold_key {
            self.order = if self.order == Order::None { Order::Key } else { self.order };
            self.if_unavailable = IfUnavailable::Keep;
        }
        self
    }
}

/// Bounds on the bytes of records that the engine keeps.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Fetched and not yet in a lane.
    pub backlog: usize,
    /// In lanes: in a call, waiting to retry, or behind one that is.
    pub lanes: usize,
    /// Owed to the dead-letter topic. Past this, only offsets are kept.
    pub owed: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self { backlog: 16 << 20, lanes: 16 << 20, owed: 8 << 20 }
    }
}
