//! Tokens from an OIDC provider, by the client credentials grant, or from a file that something else renews.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::{Certificate, Url};
use serde_json::Value;

use super::{Token, ask, escape, no_token, refusal, secret_in};
use crate::Result;
use crate::connection::properties::{Properties, Property};
use crate::connection::tls;

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
/// For a token that does not say.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);

pub(in crate::connection) struct Oidc {
    source: Source,
    extensions: Vec<(String, String)>,
}

enum Source {
    File(String),
    Endpoint(Box<Endpoint>),
}

struct Endpoint {
    url: Url,
    id: String,
    secret: String,
    form: Vec<(&'static str, String)>,
    roots: Vec<Certificate>,
}

impl Oidc {
    /// Takes librdkafka's and the Java client's `properties`, and the JAAS `options` of Kafka's and Strimzi's handlers.
    pub fn new(properties: &mut Properties, options: &mut Properties, mechanism: &Property) -> Result<Self> {
        let (roots, extensions) = (take_roots(properties, options)?, take_extensions(properties, options)?);
        if let Some(grant) =
            properties.take("sasl.oauthbearer.grant.type").filter(|grant| !grant.is("client_credentials"))
        {
            return Err(grant.refuse("only `client_credentials` is supported"));
        }
        let urlencode = properties.take("sasl.oauthbearer.header.urlencode").is_some_and(|flag| flag.is("true"));
        // Only the broker checks a token's claims.
        properties.discard(&[
            "sasl.oauthbearer.method",
            "sasl.oauthbearer.sub.claim.",
            "sasl.oauthbearer.scope.claim.",
        ]);
        options.discard(&["oauth.username.claim"]);

        let mut take = |names: &[&str], in_jaas: &[&str]| properties.take_any(names).or(options.take_any(in_jaas));
        let endpoint = take(&[ENDPOINT], &["oauth.token.endpoint.uri"]);
        let id = take(
            &["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"],
            &["clientId", "oauth.client.id"],
        );
        let secret = take(
            &["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"],
            &["clientSecret", "oauth.client.secret"],
        );
        let mut form = vec![("grant_type", "client_credentials".to_owned())];
        form.extend(take(&["sasl.oauthbearer.scope"], &["scope", "oauth.scope"]).map(|scope| ("scope", scope.value)));
        form.extend(take(&[], &["oauth.audience"]).map(|audience| ("audience", audience.value)));
        if let Some(location) = take(&[], &["oauth.access.token.location"]) {
            return Ok(Self { source: Source::File(location.value), extensions });
        }

        let endpoint = endpoint.ok_or_else(|| mechanism.refuse(format!("OAUTHBEARER needs `{ENDPOINT}`")))?;
        let url = Url::parse(&endpoint.value).ok().filter(|url| ["http", "https", "file"].contains(&url.scheme()));
        let url = url.ok_or_else(|| endpoint.refuse("it is not an http, https or file URL"))?;
        let source = if url.scheme() == "file" {
            let path = url.to_file_path().map_err(|()| endpoint.refuse("it is not written as file:/PATH"))?;
            Source::File(path.display().to_string())
        } else {
            let missing =
                || endpoint.refuse("it needs `sasl.oauthbearer.client.id` and `sasl.oauthbearer.client.secret`");
            let (id, secret) = id.zip(secret).ok_or_else(missing)?;
            let encode = |text: String| if urlencode { escape(&text) } else { text };
            Source::Endpoint(Box::new(Endpoint {
                url,
                id: encode(id.value),
                secret: encode(secret.value),
                form,
                roots,
            }))
        };
        Ok(Self { source, extensions })
    }

    pub fn token(&self) -> Result<Token> {
        let (value, life) = match &self.source {
            Source::File(path) => (secret_in(path)?, None),
            Source::Endpoint(endpoint) => endpoint.fetch()?,
        };
        let now = SystemTime::now();
        let expires = expiry_of(&value).unwrap_or(now + life.unwrap_or(ASSUMED_LIFE).min(LONGEST_LIFE));
        Ok(Token { value, expires: expires.min(now + LONGEST_LIFE), extensions: self.extensions.clone() })
    }
}

impl Endpoint {
    fn fetch(&self) -> Result<(String, Option<Duration>)> {
        let who = format!("the token endpoint at {}", self.url.origin().ascii_serialization());
        let (status, body) = ask(&who, &self.roots, |http| {
            let request = http.post(self.url.clone()).basic_auth(&self.id, Some(&self.secret));
            request.header("accept", "application/json").form(&self.form)
        })?;
        let body: Value = serde_json::from_str(&body).unwrap_or_default();
        if !status.is_success() {
            return Err(refusal(&who, status, body["error"].as_str()).advise("check the client id, secret and scope"));
        }
        let missing = || no_token(format!("{who} gave no `access_token`")).advise(format!("check `{ENDPOINT}`"));
        let token = body["access_token"].as_str().ok_or_else(missing)?;
        Ok((token.to_owned(), body["expires_in"].as_u64().map(Duration::from_secs)))
    }
}

/// A token need not be a JWT.
fn expiry_of(token: &str) -> Option<SystemTime> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

/// The certificates that the endpoint's own is checked against. With none, the system's are.
fn take_roots(properties: &mut Properties, options: &mut Properties) -> Result<Vec<Certificate>> {
    for part in ["location", "password", "type", "certificates"] {
        let name = format!("ssl.truststore.{part}");
        if let Some(strimzi) = options.take(&format!("oauth.{name}")) {
            options.insert(Property { name, ..strimzi });
        }
    }
    for (own, name) in
        [("https.ca.location", "ssl.truststore.location"), ("https.ca.pem", "ssl.truststore.certificates")]
    {
        if let Some(property) = properties.take(own).filter(|property| !property.is("probe")) {
            options.insert(Property { name: name.to_owned(), ..property });
        }
    }
    options.discard(&["ssl.protocol"]);
    let certificates = tls::take_trust_store(options)?.unwrap_or_default();
    Ok(certificates.iter().filter_map(|certificate| Certificate::from_der(&certificate.to_der().ok()?).ok()).collect())
}

fn take_extensions(properties: &mut Properties, options: &mut Properties) -> Result<Vec<(String, String)>> {
    const PREFIX: &str = "extension_";
    let in_jaas = |option: &Property| Some((option.name.strip_prefix(PREFIX)?.to_owned(), option.value.clone()));
    let mut extensions: Vec<_> = options.iter().filter_map(in_jaas).collect();
    options.discard(&[PREFIX]);
    if let Some(list) = properties.take("sasl.oauthbearer.extensions") {
        for pair in list.value.split(',') {
            let (name, value) = pair.split_once('=').ok_or_else(|| list.refuse("it is not a list of name=value"))?;
            extensions.push((name.trim().to_owned(), value.trim().to_owned()));
        }
    }
    Ok(extensions)
}
