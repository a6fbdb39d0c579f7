//! Facts about a cluster in, findings and alerts out. `run`, `watch`, `stuck`, `audit` and `check` all use these rules.
//!
//! - [`groups`] finds frozen partitions from samples of any consumer group, and [`suspect`] the record behind one.
//! - [`letters`] and [`volume`] judge a dead-letter topic and the traffic around it.
//! - [`pipeline`] judges a running pipeline from the inside.
//! - [`Firing`] turns what is wrong now into alerts that start and end.
//! - [`audit`] judges topic settings.

mod alert;
mod arrivals;
pub mod audit;
mod firing;
pub mod groups;
pub mod letters;
pub mod pipeline;
mod receivers;
mod settings;
pub mod suspect;
pub mod volume;

use std::time::Duration;

pub use alert::{Alert, AlertName, Labels, Severity, shell_word};
pub use audit::{Finding, TopicSettings};
pub use firing::{Episode, Firing, Unseen};
pub use receivers::{Channel, Notify, SecretUrl};
pub use settings::{Alerts, ExpiringRule, RateRule, ShareRule, VolumeRule, check_labels};

use crate::units::HumanDuration;

const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;

/// Such as `1 letter` or `3 letters`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// To the nearest second.
pub fn roughly(duration: Duration) -> HumanDuration {
    HumanDuration(Duration::from_secs(duration.as_secs_f64().round().max(1.0) as u64))
}

pub fn millis(duration: HumanDuration) -> i64 {
    duration.0.as_millis().min(1 << 60) as i64
}

/// Timers wake a little late, and that must not put an alert off by a whole interval.
fn lasted(since_ms: i64, now_ms: i64, duration: HumanDuration) -> bool {
    now_ms - since_ms >= millis(duration) - (millis(duration) / 20).min(250)
}
