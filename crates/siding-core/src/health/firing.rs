//! Which alerts fire, since when, and what changed.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Alert, AlertName, Alerts, Labels, lasted};

/// An alert from when it starts until just after it ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Episode {
    #[serde(flatten)]
    pub alert: Alert,
    pub started_ms: i64,
    pub ended_ms: Option<i64>,
}

/// Something that should be watched and cannot be seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unseen {
    /// The `topic` or `group` label of something that the user named. All else shares one alert.
    #[serde(skip)]
    pub named: Option<(&'static str, String)>,
    pub what: String,
    pub why: String,
}

impl Unseen {
    pub fn new(what: impl Into<String>, why: impl ToString) -> Self {
        Self { named: None, what: what.into(), why: why.to_string() }
    }

    pub fn named(label: &'static str, name: &str, why: impl ToString) -> Self {
        Self { named: Some((label, name.to_owned())), ..Self::new(format!("{label} {name}"), why) }
    }
}

#[derive(Default)]
pub struct Firing {
    episodes: BTreeMap<Labels, Episode>,
    unseen_since_ms: BTreeMap<Option<(&'static str, String)>, i64>,
}

impl Firing {
    pub fn episodes(&self) -> impl Iterator<Item = &Episode> {
        self.episodes.values()
    }

    /// Takes all that is wrong now, and returns the episodes that start or end with it.
    pub fn update<'a>(
        &mut self,
        alerts: impl Iterator<Item = Alert>,
        unseen: impl Iterator<Item = &'a Unseen>,
        now_ms: i64,
        settings: &Alerts,
    ) -> Vec<Episode> {
        let blind = self.blind(unseen, now_ms, settings);
        let mut before = std::mem::take(&mut self.episodes);
        let mut changed = Vec::new();
        for alert in alerts.chain(blind).filter(|alert| !settings.disable.contains(&alert.name)) {
            let alert = alert.labelled(&settings.labels);
            let identity = alert.identity();
            if let Some(episode) = before.remove(&identity) {
                self.episodes.insert(identity, Episode { alert, ..episode });
            } else if !alert.covered && !self.episodes.contains_key(&identity) {
                let episode = Episode { alert, started_ms: now_ms, ended_ms: None };
                changed.push(episode.clone());
                self.episodes.insert(identity, episode);
            }
        }
        changed.extend(before.into_values().map(|episode| Episode { ended_ms: Some(now_ms), ..episode }));
        changed
    }

    fn blind<'a>(&mut self, unseen: impl Iterator<Item = &'a Unseen>, now_ms: i64, settings: &Alerts) -> Vec<Alert> {
        let mut subjects: BTreeMap<_, BTreeMap<&str, &str>> = BTreeMap::new();
        for it in unseen {
            subjects.entry(&it.named).or_default().insert(&it.what, &it.why);
        }
        self.unseen_since_ms.retain(|named, _| subjects.contains_key(named));
        subjects.retain(|&named, _| {
            lasted(*self.unseen_since_ms.entry(named.clone()).or_insert(now_ms), now_ms, settings.blind_after())
        });
        let alert = |(named, things): (&Option<(&str, String)>, BTreeMap<&str, &str>)| {
            let first = things.keys().next().copied().unwrap_or_default();
            let more = if things.len() > 1 { format!(" and {} more", things.len() - 1) } else { String::new() };
            let reasons = things.iter().take(5).map(|(what, why)| format!("{what}: {}. ", why.trim_end_matches('.')));
            let evidence = reasons.collect::<String>() + "Trouble there raises no alert until it can be seen again.";
            let summary = format!("Siding cannot see {first}{more}");
            let alert = Alert::page(AlertName::MonitorBlind, summary, evidence, "siding stuck".to_owned());
            named.iter().fold(alert, |alert, (label, name)| alert.label(label, name))
        };
        subjects.into_iter().map(alert).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_starts_once_ends_once_and_does_not_start_while_covered() {
        let (mut firing, settings) = (Firing::default(), Alerts::default());
        let mut update = |now_ms, covered: Option<bool>| {
            let alert = Alert::page(AlertName::PartitionStuck, format!("at {now_ms}"), String::new(), String::new());
            let alerts = covered.map(|covered| Alert { covered, ..alert });
            let changed = firing.update(alerts.into_iter(), [].iter(), now_ms, &settings);
            changed.into_iter().map(|episode| (episode.started_ms, episode.ended_ms)).collect::<Vec<_>>()
        };
        assert_eq!(update(1, Some(true)), []);
        assert_eq!(update(2, Some(false)), [(2, None)]);
        assert_eq!(update(3, Some(true)), []);
        assert_eq!(update(4, None), [(2, Some(4))]);
        assert_eq!(update(5, None), []);
    }

    #[test]
    fn much_that_stays_unseen_is_one_page_and_a_blink_is_none() {
        let (mut firing, settings) = (Firing::default(), Alerts::default());
        let unseen: Vec<_> = (0..100).map(|n| Unseen::new(format!("in:{n}"), "no leader")).collect();
        let mut update =
            |now_ms, unseen: &[Unseen]| firing.update([].into_iter(), unseen.iter(), now_ms, &settings).len();
        assert_eq!([update(0, &unseen), update(10_000, &[]), update(60_000, &unseen)], [0; 3]);
        assert_eq!(update(120_000, &unseen), 1);
    }
}
