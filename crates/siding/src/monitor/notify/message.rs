//! Alerts as Alertmanager, a webhook and Slack take them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};
use siding_core::health::{Alert, Alerts, Channel, Episode, Labels, Severity};

use crate::letters::now_ms;

/// Keeps a request under the 1 MB that gateways often allow.
const ALERTS_PER_REQUEST: usize = 500;
const ALERTS_IN_SLACK: usize = 10;

/// The JSON of each request. Alertmanager ends a firing alert unless it is told again within `valid_for`.
pub(super) fn bodies(channel: Channel, episodes: &[Episode], settings: &Alerts, valid_for: Duration) -> Vec<Value> {
    let expiry_ms = now_ms() + valid_for.as_millis() as i64;
    let chunks = episodes.chunks(ALERTS_PER_REQUEST);
    match channel {
        Channel::Slack => Vec::from_iter((!episodes.is_empty()).then(|| slack(episodes, settings))),
        Channel::Webhook => chunks.map(|chunk| webhook(chunk, settings)).collect(),
        Channel::Alertmanager => {
            chunks.map(|chunk| chunk.iter().map(|it| postable(it, Some(expiry_ms), settings)).collect()).collect()
        }
    }
}

/// The console's page for an alert.
fn link(alert: &Alert, public_url: &str) -> Option<Url> {
    let mut url = Url::parse(public_url).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(alert.console_path());
    Some(url)
}

fn page_of(alert: &Alert, settings: &Alerts) -> Option<String> {
    Some(link(alert, settings.public_url.as_deref()?)?.into())
}

fn postable(episode: &Episode, expiry_ms: Option<i64>, settings: &Alerts) -> Value {
    let alert = &episode.alert;
    let time = |ms| Timestamp::from_millisecond(ms).unwrap_or_default().to_string();
    let mut json = json!({
        "labels": alert.identity(),
        "annotations": {"summary": alert.summary, "description": alert.evidence, "command": alert.command},
        "startsAt": time(episode.started_ms),
        // Go's zero time is how Alertmanager writes that there is no end yet.
        "endsAt": episode.ended_ms.or(expiry_ms).map_or("0001-01-01T00:00:00Z".to_owned(), time),
    });
    if let Some(page) = page_of(alert, settings) {
        json["annotations"]["console"] = page.as_str().into();
        json["generatorURL"] = page.into();
    }
    json
}

fn webhook(episodes: &[Episode], settings: &Alerts) -> Value {
    let status = |firing| if firing { "firing" } else { "resolved" };
    let identities: Vec<_> = episodes.iter().map(|episode| episode.alert.identity()).collect();
    let mut common: Labels = identities.first().cloned().unwrap_or_default();
    common.retain(|name, value| identities.iter().all(|labels| labels.get(name) == Some(value)));
    let alerts = episodes.iter().zip(&identities).map(|(episode, identity)| {
        let mut json = postable(episode, None, settings);
        json["status"] = status(episode.ended_ms.is_none()).into();
        json["fingerprint"] = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(identity)).into();
        json
    });
    json!({
        "version": "4",
        "receiver": "siding",
        "status": status(episodes.iter().any(|episode| episode.ended_ms.is_none())),
        "groupKey": "{}:{}",
        "groupLabels": {},
        "commonLabels": common,
        "commonAnnotations": {},
        "externalURL": settings.public_url.as_deref().unwrap_or_default(),
        "truncatedAlerts": 0,
        "alerts": alerts.collect::<Value>(),
    })
}

fn slack(episodes: &[Episode], settings: &Alerts) -> Value {
    // These three are all that Slack reads as mentions and links.
    let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut ordered: Vec<_> = episodes.iter().collect();
    ordered.sort_by_key(|episode| (episode.ended_ms.is_some(), episode.alert.severity, -episode.started_ms));
    let paragraph = |Episode { alert, ended_ms, .. }: &&Episode| {
        let summary = escape(&alert.summary);
        if ended_ms.is_some() {
            return format!(":white_check_mark: *Resolved: {}* {summary}", alert.name);
        }
        let icon = if alert.severity == Severity::Page { ":rotating_light:" } else { ":ticket:" };
        let page = page_of(alert, settings).map(|url| format!(" <{}|Open>", escape(&url).replace('|', "%7C")));
        let (evidence, command) = (escape(&alert.evidence), escape(&alert.command));
        format!("{icon} *{}* {summary}{}\n{evidence}\n```{command}```", alert.name, page.unwrap_or_default())
    };
    let mut paragraphs: Vec<_> = ordered.iter().take(ALERTS_IN_SLACK).map(paragraph).collect();
    if episodes.len() > ALERTS_IN_SLACK {
        paragraphs.push(format!("And {} more; the log has them all.", episodes.len() - ALERTS_IN_SLACK));
    }
    json!({"text": paragraphs.join("\n\n")})
}

#[cfg(test)]
mod tests {
    use siding_core::health::AlertName;

    use super::*;

    #[test]
    fn a_group_name_stays_text_in_slack_and_in_a_link() {
        let group = "<!channel>/a b?";
        let alert =
            Alert::page(AlertName::PartitionStuck, group.into(), group.into(), group.into()).label("group", group);
        let settings = Alerts { public_url: Some("https://console.test/siding/".into()), ..Alerts::default() };
        assert_eq!(page_of(&alert, &settings).unwrap(), "https://console.test/siding/groups/%3C!channel%3E%2Fa%20b%3F");

        let message = slack(&vec![Episode { alert, started_ms: 0, ended_ms: None }; 12], &settings);
        let text = message["text"].as_str().unwrap();
        assert!(text.contains("&lt;!channel&gt;") && !text.contains("<!") && text.contains("And 2 more"), "{text}");
    }
}
