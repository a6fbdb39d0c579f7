//! Asking a schema registry, and telling an id that it does not know from a registry that does not work.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response, StatusCode};
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use serde_json::Value;
use siding_core::{Failure, Fault};

use super::frame::SchemaId;
use super::schema::Source;
use super::unreadable;
use crate::sinks::http::{self as web, IN_A_VALUE, Tokens, status_line};

/// For a schema together with its references.
pub const MAX_SCHEMA_BYTES: usize = 8 << 20;
const MAX_REFERENCES: usize = 200;
/// The registry's own codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: std::ops::RangeInclusive<i64> = 40401..=40403;

pub struct Client {
    servers: Vec<Server>,
    /// The one that answered last.
    preferred: AtomicUsize,
    tokens: Option<Tokens>,
}

pub struct Server {
    pub client: web::Client,
    pub base_path: String,
    pub headers: HeaderMap,
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

impl Client {
    pub fn new(servers: Vec<Server>, tokens: Option<Tokens>) -> Self {
        Self { servers, preferred: AtomicUsize::new(0), tokens }
    }

    pub async fn source(&self, id: SchemaId) -> Result<Source, Failure> {
        let path = match id {
            SchemaId::Number(number) => format!("/schemas/ids/{number}"),
            SchemaId::Guid(guid) => format!("/schemas/guids/{guid}"),
        };
        let root = self.get(&path, &id.to_string()).await?;
        let kind = root.kind.clone().unwrap_or_else(|| "AVRO".to_owned());
        let (mut references, mut seen, mut bytes) = (Vec::new(), HashSet::new(), root.schema.len());
        // Depth first, so that each schema is listed after all that it needs.
        let mut unfinished = vec![(String::new(), root)];
        loop {
            let (name, mut current) = unfinished.pop().expect("the root is the last to finish");
            let next = current.references.as_mut().and_then(Vec::pop);
            let Some(reference) = next else {
                if unfinished.is_empty() {
                    return Ok(Source { kind, text: current.schema, references });
                }
                references.push((name, current.schema));
                continue;
            };
            unfinished.push((name, current));
            if !seen.insert(reference.clone()) {
                continue;
            }
            let Reference { name, subject, version } = reference;
            // Old records still need a version that has since been deleted.
            let path =
                format!("/subjects/{}/versions/{version}?deleted=true", utf8_percent_encode(&subject, IN_A_VALUE));
            let found = self.get(&path, &format!("version {version} of {subject:?}, which {id} refers to")).await?;
            bytes += found.schema.len();
            if seen.len() > MAX_REFERENCES || bytes > MAX_SCHEMA_BYTES {
                return Err(too_large(&id.to_string()));
            }
            unfinished.push((name, found));
        }
    }

    /// From the first server that works.
    async fn get(&self, path: &str, what: &str) -> Result<Registered, Failure> {
        let first = self.preferred.load(Ordering::Relaxed);
        let mut problems = Vec::new();
        for index in (first..self.servers.len()).chain(0..first) {
            match self.get_from(&self.servers[index], path, what).await {
                Err(failure) if matches!(failure.fault(), Fault::Unreachable | Fault::Unclear) => {
                    problems.push(failure.to_string());
                }
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(Failure::unreachable(format!("the schema registry is unavailable: {}", problems.join("; "))))
    }

    async fn get_from(&self, server: &Server, path: &str, what: &str) -> Result<Registered, Failure> {
        let response = self.send(server, path).await?;
        let (status, body, name) = (response.status(), response.body(), server.client.server());
        if status.is_success() {
            if body.len() > MAX_SCHEMA_BYTES {
                return Err(too_large(what));
            }
            let not_a_schema = |_| Failure::unreachable(format!("{name} answered with no schema; check the URL"));
            return serde_json::from_slice(body).map_err(not_a_schema);
        }
        let unknown = || unreadable(format!("the schema registry does not have {what}"));
        let code = serde_json::from_slice::<Value>(body).ok().and_then(|error| error["error_code"].as_i64());
        if status == StatusCode::NOT_FOUND && code.is_some_and(|code| NOT_FOUND.contains(&code)) {
            return Err(unknown());
        }
        let remedy = match status.as_u16() {
            401 | 403 => "; check the credentials and their rights",
            300..=499 if status != StatusCode::TOO_MANY_REQUESTS => "; check the URL",
            _ => "",
        };
        let refusal = format!("{name} answered {} for {what}{remedy}", status_line(status));
        // A bare 404 comes from a wrong URL, which must not dead-letter a topic, but also from a registry too old for
        // GUIDs, where one stray record must not stop a partition. Whether it answers something else tells them apart.
        Err(match status.as_u16() {
            400 | 404 | 422 if self.is_working(server).await => unknown(),
            403 if self.is_working(server).await => Failure::outage(format!("the schema registry {refusal}")),
            _ => Failure::unreachable(refusal),
        })
    }

    async fn is_working(&self, server: &Server) -> bool {
        let response = self.send(server, "/schemas/types").await;
        response.is_ok_and(|it| it.status().is_success() && serde_json::from_slice::<Vec<String>>(it.body()).is_ok())
    }

    async fn send(&self, server: &Server, path: &str) -> Result<Response<Vec<u8>>, Failure> {
        let mut request = Request::get(format!("{}{path}", server.base_path)).body(Bytes::new())?;
        *request.headers_mut() = server.headers.clone();
        let Some(tokens) = &self.tokens else { return server.client.send(request).await };
        let token = tokens.header().await?;
        request.headers_mut().insert(AUTHORIZATION, token.clone());
        let response = server.client.send(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            tokens.refused(&token).await;
        }
        Ok(response)
    }
}

fn too_large(what: &str) -> Failure {
    unreadable(format!("{what} has over {} MiB of text or {MAX_REFERENCES} references", MAX_SCHEMA_BYTES >> 20))
}
