//! The `alerts` block of a pipeline or watch file.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::receivers::{Notify, SecretUrl, is_http};
use super::{AlertName, Finding, Severity};
use crate::units::HumanDuration;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

const fn seconds(count: u64) -> HumanDuration {
    HumanDuration(Duration::from_secs(count))
}

/// When alerts fire, and who is told.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// How often the rules are evaluated.
    pub interval: HumanDuration,
    /// How long a partition may make no progress while a record waits.
    pub stuck_after: HumanDuration,
    /// A group that shows no sign of life, and whose first waiting record is this old, gets a ticket and no page.
    pub abandoned_after: HumanDuration,
    /// How long calls to the sink may fail with no success.
    pub sink_unavailable_after: HumanDuration,
    /// How long something may be out of sight. The same as `stuck_after` unless set.
    pub blind_after: Option<HumanDuration>,
    /// How long a cause's letters may stay unresolved.
    pub unresolved_after: HumanDuration,
    /// How long an alert about lost or dropped records fires after the last of them.
    pub lost_for: HumanDuration,
    /// The span over which dead letters and volume are counted.
    pub window: HumanDuration,
    pub rate: RateRule,
    pub share: ShareRule,
    pub volume: VolumeRule,
    pub expiring: ExpiringRule,
    /// Alerts that never fire.
    pub disable: Vec<AlertName>,
    /// Added to every alert, for routing.
    pub labels: BTreeMap<String, String>,
    /// Who is told.
    pub notify: Vec<Notify>,
    /// How often a webhook or Slack is reminded of a page that still fires.
    pub repeat_after: HumanDuration,
    /// A dead man's switch: this URL is called for as long as alerts are being evaluated and delivered.
    pub heartbeat: Option<SecretUrl>,
    pub heartbeat_every: HumanDuration,
    /// Where people reach the console of `siding watch`. Alerts then link to their page.
    pub public_url: Option<String>,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            interval: seconds(10),
            stuck_after: seconds(MINUTE),
            abandoned_after: seconds(DAY),
            sink_unavailable_after: seconds(MINUTE),
            blind_after: None,
            unresolved_after: seconds(DAY),
            lost_for: seconds(HOUR),
            window: seconds(15 * MINUTE),
            rate: RateRule::default(),
            share: ShareRule::default(),
            volume: VolumeRule::default(),
            expiring: ExpiringRule::default(),
            disable: Vec::new(),
            labels: BTreeMap::new(),
            notify: Vec::new(),
            repeat_after: seconds(4 * HOUR),
            heartbeat: None,
            heartbeat_every: seconds(MINUTE),
            public_url: None,
        }
    }
}

impl Alerts {
    /// Adds someone to tell.
    pub fn notifying(mut self, target: Notify) -> Self {
        self.notify.push(target);
        self
    }

    /// Whether a page can reach a person: by a notification, or through `siding_alert` if metrics are served.
    pub fn reach_anyone(&self, serves_metrics: bool) -> bool {
        serves_metrics || self.notify.iter().any(|target| target.takes(Severity::Page))
    }

    /// The finding for a pipeline whose alerts reach nobody.
    pub fn unheard(&self, serves_metrics: bool) -> Option<Finding> {
        (!self.reach_anyone(serves_metrics)).then(|| {
            Finding::new(
                "alerts",
                "alerts reach nobody, so a stuck partition or a flood of dead letters would go unnoticed",
                "add a webhook, alertmanager or slack entry to `alerts.notify`, or set `listen` and have Prometheus \
                 alert on `siding_alert`",
            )
        })
    }

    pub fn blind_after(&self) -> HumanDuration {
        self.blind_after.unwrap_or(self.stuck_after)
    }

    /// Says which setting is out of range, if any is.
    pub fn validate(&self) -> Result<(), String> {
        let within = |value: HumanDuration, least: Duration, most: u64| (least..=seconds(most).0).contains(&value.0);
        let brief = Duration::from_millis(100);
        let checks = [
            (within(self.interval, brief, HOUR), "interval` must be from 100ms to 1h"),
            (within(self.heartbeat_every, brief, DAY), "heartbeat_every` must be from 100ms to 1d"),
            (self.repeat_after >= seconds(1), "repeat_after` must be at least 1s"),
            (within(self.window, seconds(MINUTE).0, 6 * HOUR), "window` must be from 1m to 6h"),
            (self.rate.lasting <= seconds(6 * HOUR), "rate.for` must be at most 6h"),
            (self.rate.factor >= 1.0, "rate.factor` must be at least 1"),
            ((0.0..100.0).contains(&self.share.percent), "share.percent` must be from 0 to below 100"),
            ((0.0..100.0).contains(&self.volume.drop_percent), "volume.drop_percent` must be from 0 to below 100"),
            (self.expiring.page <= self.expiring.ticket, "expiring.page` must not be longer than `expiring.ticket`"),
            (self.public_url.as_deref().is_none_or(is_http), "public_url` must start with http:// or https://"),
        ];
        match checks.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(format!("`alerts.{rule}")),
            None => check_labels(&self.labels),
        }
    }
}

/// Refuses names that Prometheus would, and those that alerts set themselves.
pub fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), String> {
    const OWN: [&str; 8] = ["alertname", "severity", "group", "topic", "partition", "source", "reason", "cause"];
    for name in labels.keys() {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(format!("label {name:?} must start with a letter and hold only letters, digits and `_`"));
        }
        if OWN.contains(&name.as_str()) {
            return Err(format!("label {name:?} is set by the alerts themselves; choose another name"));
        }
    }
    Ok(())
}

/// `DeadLetterRateElevated`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateRule {
    /// How many times the letters of a day before a window must exceed.
    pub factor: f64,
    /// For how long that must hold.
    #[serde(rename = "for")]
    pub lasting: HumanDuration,
    /// This many letters in a window, or fewer, never fire.
    pub trickle: u64,
}

impl Default for RateRule {
    fn default() -> Self {
        Self { factor: 3.0, lasting: seconds(30 * MINUTE), trickle: 10 }
    }
}

/// `DeadLetterShareHigh`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ShareRule {
    /// The share of the source's volume that dead letters must exceed.
    pub percent: f64,
    /// This many letters in a window, or fewer, never fire.
    pub trickle: u64,
}

impl Default for ShareRule {
    fn default() -> Self {
        Self { percent: 1.0, trickle: 10 }
    }
}

/// `VolumeDropped`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VolumeRule {
    /// How far below the same time a day before volume must be.
    pub drop_percent: f64,
}

impl Default for VolumeRule {
    fn default() -> Self {
        Self { drop_percent: 25.0 }
    }
}

/// `DeadLettersExpiring`: how long before retention deletes something a ticket, and then a page, is raised.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpiringRule {
    pub ticket: HumanDuration,
    pub page: HumanDuration,
}

impl Default for ExpiringRule {
    fn default() -> Self {
        Self { ticket: seconds(3 * DAY), page: seconds(DAY) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<Alerts, String> {
        let alerts: Alerts = serde_json::from_str(json).map_err(|error| error.to_string())?;
        alerts.validate().map(|()| alerts)
    }

    #[test]
    fn only_a_receiver_of_pages_or_served_metrics_reach_anyone() {
        assert!(read("{}").unwrap().unheard(false).is_some());
        assert!(read("{}").unwrap().reach_anyone(true));
        assert!(read(r#"{"notify": [{"slack": "https://h/x"}]}"#).unwrap().reach_anyone(false));
        assert!(!read(r#"{"notify": [{"slack": "https://h/x", "severity": "ticket"}]}"#).unwrap().reach_anyone(false));
    }

    #[test]
    fn a_wrong_setting_is_named() {
        for (json, named) in [
            (r#"{"interval": "0s"}"#, "alerts.interval"),
            (r#"{"stuck_afer": "1m"}"#, "stuck_afer"),
            (r#"{"labels": {"my-team": "x"}}"#, "my-team"),
            (r#"{"labels": {"severity": "x"}}"#, "severity"),
            (r#"{"notify": [{}]}"#, "exactly one"),
            (r#"{"notify": [{"webhook": "pager:80"}]}"#, "http://"),
        ] {
            assert!(read(json).unwrap_err().contains(named), "{json}");
        }
    }

    #[test]
    fn a_receiver_prints_without_its_secrets() {
        let alerts = read(r#"{"notify": [{"slack": "https://me:s3cret@h:1/s3cret", "headers": {"a": "s3cret"}}]}"#);
        assert_eq!(format!("{:?}", alerts.unwrap().notify), "[Slack at h:1]");
    }
}
