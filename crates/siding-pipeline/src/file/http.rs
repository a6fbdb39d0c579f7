//! The `sink.http` block.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use siding_core::units::{ByteSize, HumanDuration};

use crate::sinks::http::{Statuses, Template};
use crate::tls::Tls;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpSink {
    /// `{{ jq }}` in the path or query is run on the steps' result, and percent-encoded.
    #[schemars(with = "String")]
    pub url: Template,
    /// POST unless set.
    pub method: Option<String>,
    /// Values may hold `{{ jq }}` too.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub headers: BTreeMap<String, Template>,
    /// Statuses that mean delivered; [2xx] unless set. A status that is listed here leaves the other lists' defaults.
    pub accept: Option<Vec<Statuses>>,
    /// Statuses that make a dead letter at once; [400, 409, 410, 413, 414, 415, 422, 431] unless set.
    pub reject: Option<Vec<Statuses>>,
    /// Statuses that are waited out; [401, 403, 429, 502, 503, 504] unless set.
    pub outage: Option<Vec<Statuses>>,
    /// The bound on one request; 30s unless set.
    pub timeout: Option<HumanDuration>,
    /// Requests in flight, as far as `source.order` allows; 256 unless set.
    pub concurrency: Option<NonZeroUsize>,
    /// At most this many requests a second, or so many in a time, such as 600/1m.
    pub rate: Option<Rate>,
    /// A larger body is not sent, and its record is a dead letter.
    pub max_body: Option<ByteSize>,
    /// Sends several records in one request.
    pub batch: Option<Batch>,
    pub tls: Option<Tls>,
    pub oauth2: Option<OAuth2>,
    /// A file that holds a bearer token. It is read again when it changes.
    pub token_file: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Batch {
    /// The most records in one request; 100 unless set.
    pub records: Option<NonZeroUsize>,
    /// About the most bytes in one request; 512KiB unless set.
    pub bytes: Option<ByteSize>,
    pub format: BatchFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BatchFormat {
    /// One JSON array.
    #[default]
    Array,
    /// One value on each line.
    Jsonl,
}

/// OAuth 2 client credentials.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: String,
    #[serde(default)]
    pub scopes: Vec<String>,
    /// More fields for the token request, such as `audience`.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    #[serde(default)]
    pub client_auth: ClientAuth,
}

/// How the token request carries the client's id and secret.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

/// Requests a second.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["number", "string"]))]
pub struct Rate(pub f64);

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (count, time) = text.split_once('/').unwrap_or((&text, "s"));
        let time = time.parse().or_else(|_| format!("1{}", time.trim()).parse::<HumanDuration>());
        let rate = count.trim().parse::<f64>().ok().zip(time.ok()).map(|(count, time)| count / time.0.as_secs_f64());
        let rate = rate.filter(|rate| (1e-5..=1e9).contains(rate));
        rate.map(Self).ok_or("expected a rate above 0, such as 50 (a second), 50/s or 600/1m")
    }
}
