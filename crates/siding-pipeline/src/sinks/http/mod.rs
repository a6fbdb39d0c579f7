//! The HTTP sink. The runtime decides what is sent when; this makes one request and says what its answer means.

mod answer;
mod client;
mod request;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod token;
mod url;

use std::future::ready;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, StatusCode};
use siding::sink::{Call, CallLimits, CallSink, Item};
use siding_core::Failure;

use self::answer::Answer;
pub use self::answer::status_line;
pub use self::client::Client;
pub use self::request::{AGENT, Requests};
pub use self::status::Statuses;
use self::status::{Meaning, Meanings};
pub use self::template::Template;
pub use self::token::{Source, Tokens};
pub use self::url::{IN_A_VALUE, Url, basic};
use crate::file::{self, HttpSink};
use crate::secrets::Secrets;
use crate::yaml::{Document, Error};

const BLOCK: [&str; 2] = ["sink", "http"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_BATCH_RECORDS: usize = 100;
/// Well under the 1 MB that gateways commonly allow.
const DEFAULT_BATCH_BYTES: u64 = 512 << 10;
const MAX_COUNT: usize = 50_000;

pub struct Http {
    requests: Requests,
    limits: CallLimits,
    service: Arc<Service>,
}

/// What calls share.
struct Service {
    client: Client,
    meanings: Meanings,
    tokens: Option<Tokens>,
    secrets: Secrets,
}

fn refuse(document: &Document, key: &str, problem: &str) -> Error {
    document.error(&[BLOCK[0], BLOCK[1], key], problem)
}

impl Http {
    pub fn new(settings: &HttpSink, decoded: bool, document: &Document) -> Result<Self, Error> {
        let requests = Requests::new(settings, decoded, document)?;
        file::check_duration(document, &[BLOCK[0], BLOCK[1], "timeout"], settings.timeout)?;
        let timeout = settings.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        let client_for = |url: &Url| {
            let connector =
                || settings.tls.clone().unwrap_or_default().connector(document, &[BLOCK[0], BLOCK[1], "tls"]);
            Ok(Client::new(url.origin.clone(), url.origin.secure.then(connector).transpose()?, timeout))
        };
        let mut uses_tls = requests.url.origin.secure;
        let source = match &settings.oauth2 {
            Some(oauth2) => {
                let url = Url::plain(&oauth2.token_url);
                let url = url.map_err(|why| document.error(&[BLOCK[0], BLOCK[1], "oauth2", "token_url"], why))?;
                uses_tls |= url.origin.secure;
                Some(Source::server(oauth2, &url, client_for(&url)?))
            }
            None => settings.token_file.as_ref().map(|path| Source::File(document.resolve(path))),
        };
        if settings.tls.is_some() && !uses_tls {
            return Err(refuse(document, "url", "`tls` is set, but this URL does not start with https://"));
        }
        let service = Service {
            client: client_for(&requests.url)?,
            meanings: Meanings::new(settings, document)?,
            tokens: source.map(Tokens::new),
            secrets: requests.secrets.clone(),
        };
        Ok(Self { requests, limits: limits(settings, document)?, service: service.into() })
    }
}

fn limits(settings: &HttpSink, document: &Document) -> Result<CallLimits, Error> {
    let count = |key, set: Option<NonZeroUsize>, default| match set.map_or(default, NonZeroUsize::get) {
        count @ ..=MAX_COUNT => Ok(count),
        _ => Err(refuse(document, key, &format!("expected a count of at most {MAX_COUNT}"))),
    };
    let mut limits = CallLimits { rate: settings.rate.map(|rate| rate.0), ..CallLimits::default() };
    limits.concurrency = count("concurrency", settings.concurrency, limits.concurrency)?;
    if settings.max_body.is_some_and(|size| size.0 == 0) {
        return Err(refuse(document, "max_body", "0 would refuse every record; leave `max_body` out for no limit"));
    }
    if let Some(batch) = &settings.batch {
        let bytes = batch.bytes.map_or(DEFAULT_BATCH_BYTES, |size| size.0);
        let bytes = bytes.min(settings.max_body.map_or(u64::MAX, |size| size.0));
        limits.batch_records = count("batch", batch.records, DEFAULT_BATCH_RECORDS)?;
        limits.batch_bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
    }
    Ok(limits)
}

impl CallSink for Http {
    fn limits(&self) -> CallLimits {
        self.limits
    }

    fn call(&self, items: &[Item<'_>]) -> Call {
        match self.requests.build(items) {
            Ok(request) => Box::pin(self.service.clone().deliver(request)),
            Err(failure) => Box::pin(ready(Err(failure))),
        }
    }
}

impl Service {
    async fn deliver(self: Arc<Self>, mut request: Request<Bytes>) -> Result<(), Failure> {
        let mut token = None;
        if let Some(tokens) = &self.tokens {
            let header = tokens.header().await?;
            request.headers_mut().insert(AUTHORIZATION, header.clone());
            token = Some((tokens, header));
        }
        let sent_bytes = request.body().len();
        let response = self.client.send(request).await?;
        let meaning = self.meanings.of(response.status());
        if meaning == Meaning::Accept {
            return Ok(());
        }
        let mut secrets = self.secrets.clone();
        if let Some((tokens, header)) = token {
            secrets.add_if_secret(AUTHORIZATION.as_str(), &String::from_utf8_lossy(header.as_bytes()));
            if response.status() == StatusCode::UNAUTHORIZED {
                tokens.refused(&header).await;
            }
        }
        Err(Answer { server: self.client.server(), sent_bytes, response: &response }.failure(meaning, &secrets))
    }
}
