//! What a pipeline would do with a record, found without Kafka or the sink.

use std::collections::BTreeMap;

use siding::sink::{Item, Stepped, Steps, StreamSink, Ticket};
use siding_core::{Failure, Fault, Reason, Record, TopicPartition};

use crate::file::{Decode, Sink};
use crate::sinks::bronze::{self, Bronze};
use crate::sinks::http::Requests;
use crate::steps::{Chain, Decoding};
use crate::{Definition, yaml};

pub enum Fate {
    /// It reaches the sink with this value, and in this request if the sink is HTTP.
    Sent {
        value: Vec<u8>,
        request: Option<ShownRequest>,
    },
    Filtered,
    DeadLettered {
        reason: Reason,
        detail: String,
    },
}

/// A request without its secrets.
#[derive(serde::Serialize)]
pub struct ShownRequest {
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Sampler {
    source: TopicPartition,
    steps: Chain,
    requests: Option<Requests>,
    /// Never opened, so it stores nothing.
    bronze: Option<Bronze>,
    /// Whether a bearer token is added when a request is sent.
    has_token: bool,
}

impl Sampler {
    /// Where the pipeline decodes with a registry, samples are the JSON that it would make.
    pub fn new(Definition { file, document, .. }: &Definition) -> Result<Self, yaml::Error> {
        let decoding = if let Decode::Raw = file.decode { Decoding::Raw } else { Decoding::Json };
        let http = if let Sink::Http(settings) = &file.sink { Some(settings) } else { None };
        let bronze = match &file.sink {
            Sink::File(sink) => sink.dir.as_ref().map(|dir| bronze::build(dir, sink, file.sends_json(), document)),
            _ => None,
        };
        Ok(Self {
            bronze: bronze.transpose()?,
            source: TopicPartition::new(&*file.source.topics[0], 0),
            steps: Chain::new(file, decoding, document)?,
            requests: http.map(|settings| Requests::new(settings, file.sends_json(), document)).transpose()?,
            has_token: http.is_some_and(|settings| settings.oauth2.is_some() || settings.token_file.is_some()),
        })
    }

    pub fn fate(&mut self, record: &Record) -> Fate {
        self.send(record).unwrap_or_else(|failure| Fate::DeadLettered {
            reason: if let Fault::Record(reason) = failure.fault() { reason } else { Reason::Undeliverable },
            detail: failure.to_string(),
        })
    }

    fn send(&mut self, record: &Record) -> Result<Fate, Failure> {
        let changed = match self.steps.apply(&self.source, record)? {
            Stepped::Filtered => return Ok(Fate::Filtered),
            Stepped::Changed(value) => Some(value),
            Stepped::Unchanged | Stepped::NotYet => None,
        };
        let item = Item { source: &self.source, record, changed };
        if let Some(bronze) = &mut self.bronze {
            bronze.write(Ticket(0), &item)?;
        }
        let value = item.value().unwrap_or(b"null").to_vec();
        let Some(requests) = &self.requests else { return Ok(Fate::Sent { value, request: None }) };

        let request = requests.build(&[item])?;
        let shown = |bytes: &[u8]| requests.secrets.conceal(&String::from_utf8_lossy(bytes));
        let headers = request.headers().iter().map(|(name, value)| (name.to_string(), shown(value.as_bytes())));
        let token = self.has_token.then(|| ("authorization".into(), "Bearer ***".into()));
        let origin = &requests.url.origin;
        let url = format!("{}://{}{}", if origin.secure { "https" } else { "http" }, origin.authority, request.uri());
        let request = ShownRequest {
            method: request.method().to_string(),
            url: shown(url.as_bytes()),
            headers: headers.chain(token).collect(),
            body: String::from_utf8_lossy(request.body()).into_owned(),
        };
        Ok(Fate::Sent { value, request: Some(request) })
    }
}
