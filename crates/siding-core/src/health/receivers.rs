//! Who is told of alerts.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Severity;

/// An HTTP or HTTPS URL that may hold a secret, as Slack's do. It prints as its host alone.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SecretUrl(String);

impl SecretUrl {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

pub(super) fn is_http(url: &str) -> bool {
    url.split_once("://").is_some_and(|(scheme, rest)| {
        !rest.is_empty() && ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    })
}

impl TryFrom<String> for SecretUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let url = url.trim();
        is_http(url).then(|| Self(url.to_owned())).ok_or("expected a URL that starts with http:// or https://")
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rest = self.0.split_once("://").map_or("", |(_, rest)| rest);
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        f.write_str(authority.rsplit('@').next().unwrap_or_default())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The format that a receiver of alerts takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Webhook,
    Alertmanager,
    Slack,
}

/// One receiver of alerts.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenNotify")]
#[schemars(!try_from, with = "WrittenNotify")]
pub struct Notify {
    pub channel: Channel,
    pub url: SecretUrl,
    pub headers: BTreeMap<String, String>,
    /// The only severity that it is told of.
    pub severity: Option<Severity>,
}

impl Notify {
    /// Gets Alertmanager's webhook JSON.
    pub fn webhook(url: impl Into<String>) -> Self {
        Self::new(Channel::Webhook, url.into())
    }

    /// `url` is the server's, such as `http://alertmanager:9093`.
    pub fn alertmanager(url: impl Into<String>) -> Self {
        Self::new(Channel::Alertmanager, url.into())
    }

    /// `url` is an incoming webhook's.
    pub fn slack(url: impl Into<String>) -> Self {
        Self::new(Channel::Slack, url.into())
    }

    fn new(channel: Channel, url: String) -> Self {
        Self { channel, url: SecretUrl(url), headers: BTreeMap::new(), severity: None }
    }

    pub fn takes(&self, severity: Severity) -> bool {
        self.severity.is_none_or(|only| only == severity)
    }
}

/// Leaves out the path and the headers, which hold secrets.
impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.channel, self.url)
    }
}

/// One receiver of alerts: set one of `webhook`, `alertmanager` and `slack`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenNotify {
    /// A URL that gets Alertmanager's webhook JSON.
    webhook: Option<SecretUrl>,
    /// An Alertmanager, such as http://alertmanager:9093.
    alertmanager: Option<SecretUrl>,
    /// The URL of a Slack incoming webhook.
    slack: Option<SecretUrl>,
    /// Sent with each request, such as Authorization.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Send only pages, or only tickets.
    severity: Option<Severity>,
}

impl TryFrom<WrittenNotify> for Notify {
    type Error = &'static str;

    fn try_from(written: WrittenNotify) -> Result<Self, Self::Error> {
        let (channel, url) = match (written.webhook, written.alertmanager, written.slack) {
            (Some(url), None, None) => (Channel::Webhook, url),
            (None, Some(url), None) => (Channel::Alertmanager, url),
            (None, None, Some(url)) => (Channel::Slack, url),
            _ => return Err("each entry of `notify` needs exactly one of `webhook`, `alertmanager` and `slack`"),
        };
        Ok(Self { channel, url, headers: written.headers, severity: written.severity })
    }
}
