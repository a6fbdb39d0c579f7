//! Facts about a cluster in, findings and alerts out.

mod alert;
pub mod audit;
mod settings;

pub use alert::{Alert, AlertName, Labels, Severity, shell_word};
pub use audit::{Finding, TopicSettings};
pub use settings::{Alerts, Channel, ExpiringRule, Notify, RateRule, SecretUrl, ShareRule, VolumeRule, check_labels};

/// Such as `1 letter` or `3 letters`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
