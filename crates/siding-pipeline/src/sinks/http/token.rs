//! Bearer tokens, from a file or from an OAuth 2 server.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderValue, Request};
use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use siding_core::Failure;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::answer::status_line;
use super::client::Client;
use super::request::AGENT;
use super::url::{IN_A_VALUE, Url, basic};
use crate::file::{ClientAuth, OAuth2};
use crate::yaml;

/// How often a file is read, and the most often that a server is asked.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const UNSTATED_LIFE: Duration = Duration::from_secs(3600);

pub enum Source {
    File(PathBuf),
    Server(Box<(Client, Request<Bytes>)>),
}

pub struct Tokens {
    source: Source,
    /// Held while a token is fetched, so that all calls wait for the same one.
    state: Mutex<State>,
}

struct State {
    /// The header, and when it stops being valid.
    token: Option<(HeaderValue, Instant)>,
    asked: Instant,
    ask_again: Instant,
    /// Why the latest try gave no token.
    problem: String,
}

impl Tokens {
    pub fn new(source: Source) -> Self {
        let now = Instant::now();
        Self { source, state: Mutex::new(State { token: None, asked: now, ask_again: now, problem: String::new() }) }
    }

    /// The `Authorization` header. While a new token cannot be had, the old one serves until it expires.
    pub async fn header(&self) -> Result<HeaderValue, Failure> {
        let mut state = self.state.lock().await;
        let now = Instant::now();
        if now >= state.ask_again {
            let fetched = Box::pin(self.source.fetch()).await;
            state.asked = Instant::now();
            state.ask_again = state.asked + PAUSE;
            match fetched {
                Ok((header, life)) => {
                    state.token = Some((header, state.asked + life.unwrap_or(LONGEST_LIFE).max(PAUSE)));
                    state.ask_again = state.ask_again.max(now + life.unwrap_or_default().mul_f32(0.8));
                }
                Err(problem) => state.problem = problem,
            }
        }
        match &state.token {
            Some((header, expires)) if now < *expires => Ok(header.clone()),
            _ => Err(Failure::unreachable(&state.problem)),
        }
    }

    /// The sink answered 401 to this header.
    pub async fn refused(&self, header: &HeaderValue) {
        let mut state = self.state.lock().await;
        if state.token.as_ref().is_some_and(|(current, _)| current == header) {
            state.ask_again = state.asked + if let Source::File(_) = self.source { Duration::ZERO } else { PAUSE };
        }
    }
}

impl Source {
    pub fn server(settings: &OAuth2, url: &Url, client: Client) -> Self {
        let encode = |text: &str| utf8_percent_encode(text, IN_A_VALUE).to_string();
        let scope = settings.scopes.join(" ");
        let mut fields = vec![("grant_type", "client_credentials")];
        fields.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        fields.extend(settings.params.iter().map(|(name, value)| (&**name, &**value)));
        let mut request = Request::post(url.fixed().cloned().unwrap_or_default())
            .header(HOST, &url.origin.authority)
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let (id, secret) = (&*settings.client_id, &*settings.client_secret);
        match settings.client_auth {
            ClientAuth::Basic => request = request.header(AUTHORIZATION, basic([id, secret].map(encode).join(":"))),
            ClientAuth::Body => fields.extend([("client_id", id), ("client_secret", secret)]),
        }
        let form: Vec<_> = fields.into_iter().map(|(name, value)| [name, value].map(encode).join("=")).collect();
        Self::Server(Box::new((client, request.body(form.join("&").into()).expect("every part is visible ASCII"))))
    }

    /// A header, and how long a server's token lasts.
    async fn fetch(&self) -> Result<(HeaderValue, Option<Duration>), String> {
        match self {
            Self::File(path) => {
                let owned = path.clone();
                let text = tokio::task::spawn_blocking(move || yaml::read_text(&owned)).await;
                let text = text.map_err(|error| error.to_string())?.map_err(|why| format!("`token_file`: {why}"))?;
                let header = bearer(&text).ok_or_else(|| format!("{} must hold one token on one line", path.display()));
                Ok((header?, None))
            }
            Self::Server(server) => {
                let (client, request) = &**server;
                ask(client, request.clone()).await.map_err(|why| format!("cannot get an OAuth 2 token: {why}"))
            }
        }
    }
}

async fn ask(client: &Client, request: Request<Bytes>) -> Result<(HeaderValue, Option<Duration>), String> {
    let response = client.send(request).await.map_err(|failure| failure.to_string())?;
    let fields: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let answered = || format!("{} answered {}", client.server(), status_line(response.status()));
    if !response.status().is_success() {
        // The standard's codes are plain words. The rest of the answer may echo the secret.
        let is_code =
            |code: &&str| code.len() < 40 && ["invalid_", "un", "access_"].iter().any(|it| code.starts_with(it));
        let code = fields["error"].as_str().filter(is_code).map(|code| format!(" ({})", code.escape_debug()));
        return Err(format!("{}{}; check the `oauth2` block", answered(), code.unwrap_or_default()));
    }
    let header = fields["access_token"].as_str().and_then(bearer);
    let header = header.ok_or_else(|| format!("{} with no `access_token`; check `token_url`", answered()))?;
    // Some servers write the number as a string.
    let seconds = fields["expires_in"].as_f64().or_else(|| fields["expires_in"].as_str()?.parse().ok());
    let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(UNSTATED_LIFE);
    Ok((header, Some(life.min(LONGEST_LIFE))))
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let token = token.trim();
    let header = format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token));
    HeaderValue::try_from(header).ok().filter(|_| !token.is_empty())
}
