//! From records to a request.

use std::hash::{Hash, Hasher};

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use siding::sink::Item;
use siding_core::{Failure, diagnosis};

use super::template::Template;
use super::url::Url;
use super::{BLOCK, refuse};
use crate::file::{BatchFormat, HttpSink};
use crate::jq::Variables;
use crate::json;
use crate::secrets::Secrets;
use crate::yaml::{Document, Error};

pub const AGENT: &str = concat!("siding/", env!("CARGO_PKG_VERSION"));
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const METHODS: [Method; 5] = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];

pub struct Requests {
    pub url: Url,
    /// What the file or the environment put into requests, and no report may show.
    pub secrets: Secrets,
    method: Method,
    fixed_headers: HeaderMap,
    /// Each with its name in errors.
    templated_headers: Vec<(HeaderName, String, Template)>,
    adds_idempotency_key: bool,
    batch: Option<BatchFormat>,
    max_body: u64,
    /// Whether values are known to be JSON.
    decoded: bool,
}

impl Requests {
    pub fn new(settings: &HttpSink, decoded: bool, document: &Document) -> Result<Self, Error> {
        let method = settings.method.as_deref().unwrap_or("POST").trim();
        let method = METHODS.into_iter().find(|known| known.as_str().eq_ignore_ascii_case(method));
        let mut requests = Self {
            url: Url::new(settings.url.clone()).map_err(|why| refuse(document, "url", why))?,
            secrets: document.secrets().clone(),
            method: method.ok_or_else(|| refuse(document, "method", "expected POST, PUT, PATCH, DELETE or GET"))?,
            fixed_headers: HeaderMap::new(),
            templated_headers: Vec::new(),
            adds_idempotency_key: true,
            batch: settings.batch.as_ref().map(|batch| batch.format),
            max_body: settings.max_body.map_or(u64::MAX, |size| size.0),
            decoded,
        };
        for (name, value) in &settings.headers {
            let added = requests.add_header(name, value);
            added.map_err(|why| document.error(&[BLOCK[0], BLOCK[1], "headers", name], why))?;
        }
        let logins = [
            ("headers", requests.has_header(&AUTHORIZATION)),
            ("url", requests.url.login.is_some()),
            ("oauth2", settings.oauth2.is_some()),
            ("token_file", settings.token_file.is_some()),
        ];
        if let [(first, _), (second, _), ..] = logins.into_iter().filter(|login| login.1).collect::<Vec<_>>()[..] {
            return Err(refuse(document, second, &format!("`{first}` already sets the Authorization header")));
        }
        if requests.batch.is_some() && (requests.url.fixed().is_none() || !requests.templated_headers.is_empty()) {
            let why = "the records of a batch share one URL and one set of headers, so neither can hold {{ }}";
            return Err(refuse(document, "batch", why));
        }
        requests.add_defaults();
        Ok(requests)
    }

    fn has_header(&self, name: &HeaderName) -> bool {
        self.fixed_headers.contains_key(name) || self.templated_headers.iter().any(|(known, ..)| known == name)
    }

    fn add_header(&mut self, written: &str, value: &Template) -> Result<(), &'static str> {
        let name = HeaderName::try_from(written).map_err(|_| "a header's name has letters, digits and dashes")?;
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            return Err("Siding sets this header itself");
        }
        if self.has_header(&name) {
            return Err("this header is given twice; letter case does not tell headers apart");
        }
        let texts = [&*value.start].into_iter().chain(value.holes.iter().map(|(_, after)| &**after));
        let text = HeaderValue::try_from(texts.collect::<String>()).map_err(|_| "a header cannot hold a line break")?;
        self.secrets.add_if_secret(written, &value.start);
        if value.holes.is_empty() {
            self.fixed_headers.try_insert(name, text).map_err(|_| "there are too many headers")?;
        } else {
            self.templated_headers.push((name, format!("the header {written}"), value.clone()));
        }
        Ok(())
    }

    fn add_defaults(&mut self) {
        let content_type = match self.batch {
            Some(BatchFormat::Jsonl) => "application/x-ndjson",
            None if !self.decoded => "application/octet-stream",
            _ => "application/json",
        };
        let defaults = [
            (HOST, Some(self.url.origin.authority.clone())),
            (USER_AGENT, Some(AGENT.into())),
            (CONTENT_TYPE, Some(content_type.into())),
            (AUTHORIZATION, self.url.login.clone()),
        ];
        for (name, value) in defaults {
            if let Some(value) = value.filter(|_| !self.has_header(&name)) {
                self.secrets.add_if_secret(name.as_str(), &value);
                self.fixed_headers.insert(name, value.try_into().expect("it is visible ASCII"));
            }
        }
        let query = self.url.start().split_once('?').map_or("", |(_, query)| query);
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            self.secrets.add_if_secret(name, value);
        }
        self.adds_idempotency_key = !self.has_header(&IDEMPOTENCY_KEY);
        // So that a clone has room for the headers that each request adds.
        self.fixed_headers.reserve(self.templated_headers.len() + 3);
    }

    /// `items` is not empty, and has one item unless batches are on.
    pub fn build(&self, items: &[Item<'_>]) -> Result<Request<Bytes>, Failure> {
        let first = &items[0];
        let body = match self.batch {
            None => first.shared_value().unwrap_or_default(),
            Some(format) => self.batch_body(format, items)?.into(),
        };
        if body.len() as u64 > self.max_body {
            let detail = format!("the body has {} bytes, and `max_body` allows {}", body.len(), self.max_body);
            return Err(Failure::bad_record(detail));
        }
        let json = first.value().unwrap_or(b"null");
        let variables =
            Variables { topic: &first.source.topic, partition: first.source.partition, record: first.record };
        let mut headers = self.fixed_headers.clone();
        for (name, place, template) in &self.templated_headers {
            let value = template.render(place, json, &variables, |out, text| {
                if text.iter().any(u8::is_ascii_control) {
                    return Err("the result holds a line break or another control character");
                }
                out.extend_from_slice(text);
                Ok(())
            })?;
            headers.insert(name, header_value(value));
        }
        if self.adds_idempotency_key {
            headers.insert(IDEMPOTENCY_KEY, idempotency_key(items));
        }
        if body.is_empty() {
            // hyper would leave it out, and some servers answer that with 411.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut request = Request::new(body);
        *request.uri_mut() = self.url.path(json, &variables)?;
        *request.method_mut() = self.method.clone();
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn batch_body(&self, format: BatchFormat, items: &[Item<'_>]) -> Result<Vec<u8>, Failure> {
        let values = || items.iter().map(|item| item.value().unwrap_or(b"null"));
        let mut body = Vec::with_capacity(values().map(|value| value.len() + 1).sum::<usize>() + 1);
        for value in values() {
            if format == BatchFormat::Jsonl {
                json::write_on_one_line(&mut body, Some(value))?;
                body.push(b'\n');
            } else {
                if !self.decoded {
                    diagnosis::check_json(value).map_err(crate::steps::not_json)?;
                }
                body.push(if body.is_empty() { b'[' } else { b',' });
                body.extend_from_slice(value);
            }
        }
        if format == BatchFormat::Array {
            body.push(b']');
        }
        Ok(body)
    }
}

/// `topic:partition:offset`. A batch adds a hash of all its records' places, so that only the same batch repeats a key.
fn idempotency_key(items: &[Item<'_>]) -> HeaderValue {
    let Item { source, record, .. } = &items[0];
    let mut key = Vec::with_capacity(source.topic.len() + 32);
    key.extend_from_slice(source.topic.as_bytes());
    for number in [source.partition.into(), record.offset] {
        key.push(b':');
        key.extend_from_slice(itoa::Buffer::new().format::<i64>(number).as_bytes());
    }
    if items.len() > 1 {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        items.iter().for_each(|item| (item.source, item.record.offset).hash(&mut hasher));
        key.extend_from_slice(format!(":{:016x}", hasher.finish()).as_bytes());
    }
    header_value(key)
}

fn header_value(bytes: Vec<u8>) -> HeaderValue {
    HeaderValue::from_maybe_shared(Bytes::from(bytes)).expect("it has no control character")
}
