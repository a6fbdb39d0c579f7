//! The `decode.registry` block.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use siding_core::units::HumanDuration;

use super::client::{Client, MAX_SCHEMA_BYTES, Server};
use crate::file::{self, OAuth2};
use crate::sinks::http::{self as web, AGENT, Source, Tokens, Url, basic};
use crate::tls::Tls;
use crate::yaml::{Document, Error};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Avro, Protobuf or JSON Schema in Confluent's framing. Steps and the sink get the value as JSON.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Registry")]
pub struct Settings {
    /// Several, with commas between, are tried in turn.
    pub url: String,
    /// With `password`, for basic authentication. On Confluent Cloud they are an API key and its secret.
    pub username: Option<String>,
    pub password: Option<String>,
    /// A file that holds a bearer token. It is read again when it changes.
    pub token_file: Option<PathBuf>,
    pub oauth2: Option<OAuth2>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub tls: Tls,
    /// The bound on one request; 10s unless set.
    pub timeout: Option<HumanDuration>,
    /// Whether a JSON value must satisfy its registered JSON Schema; true unless set.
    pub validate: Option<bool>,
}

impl Settings {
    pub(super) fn client(&self, document: &Document) -> Result<Client, Error> {
        let refuse = |key: &str, problem: &str| document.error(&["decode", "registry", key], problem);
        file::check_duration(document, &["decode", "registry", "timeout"], self.timeout)?;
        let client_for = |url: &Url| {
            let tls = url.origin.secure.then(|| self.tls.connector(document, &["decode", "registry", "tls"]));
            Ok(web::Client::new(url.origin.clone(), tls.transpose()?, self.timeout.map_or(DEFAULT_TIMEOUT, |it| it.0)))
        };
        let login = match (&self.username, &self.password) {
            (Some(name), Some(password)) => Some(basic(format!("{name}:{password}"))),
            (None, None) => None,
            _ => return Err(refuse("username", "`username` and `password` go together")),
        };
        if [login.is_some(), self.token_file.is_some(), self.oauth2.is_some()].iter().filter(|&&set| set).count() > 1 {
            return Err(refuse("url", "set only one of `username`, `token_file` and `oauth2`"));
        }
        let tokens = match &self.oauth2 {
            Some(oauth2) => {
                let url = Url::plain(&oauth2.token_url).map_err(|why| refuse("oauth2", why))?;
                Some(Source::server(oauth2, &url, client_for(&url)?))
            }
            None => self.token_file.as_ref().map(|path| Source::File(document.resolve(path))),
        };
        let server = |text: &str| {
            let url = Url::plain(text).map_err(|why| refuse("url", why))?;
            if url.start().contains('?') {
                return Err(refuse("url", "a registry's URL has no query"));
            }
            let headers = self.headers_for(&url, login.as_deref());
            Ok(Server {
                headers: headers.ok_or_else(|| refuse("headers", "a name or a value is not valid in HTTP"))?,
                base_path: url.start().trim_end_matches('/').to_owned(),
                client: client_for(&url)?.keeping(MAX_SCHEMA_BYTES),
            })
        };
        Ok(Client::new(self.url.split(',').map(server).collect::<Result<_, _>>()?, tokens.map(Tokens::new)))
    }

    fn headers_for(&self, url: &Url, login: Option<&str>) -> Option<HeaderMap> {
        let accept = "application/vnd.schemaregistry.v1+json, application/json";
        let own = [(HOST, &*url.origin.authority), (USER_AGENT, AGENT), (ACCEPT, accept)];
        let mut headers = HeaderMap::new();
        for (name, value) in own.into_iter().chain(login.or(url.login.as_deref()).map(|it| (AUTHORIZATION, it))) {
            headers.insert(name, HeaderValue::from_str(value).ok()?);
        }
        for (name, value) in &self.headers {
            headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::from_str(value.trim()).ok()?);
        }
        Some(headers)
    }
}
