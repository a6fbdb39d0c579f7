//! Avro, Protobuf and JSON Schema values in Confluent's framing, to JSON text and back.

mod avro;
mod cache;
mod client;
mod frame;
mod limits;
#[cfg(feature = "protobuf")]
mod protobuf;
mod schema;
mod settings;
mod varint;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use siding::sink::{Stepped, Steps};
use siding_core::{Failure, Reason, Record, TopicPartition, diagnosis};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::cache::{Answer, Cache, Lookup};
use self::client::Client;
use self::frame::{Frame, SchemaId};
use self::schema::{Schema, Source};
pub use self::settings::Settings;
use crate::file::{Decode, PipelineFile};
use crate::yaml::Document;

/// A schema registry and what it has said so far. Clones share both.
///
/// Requests run on a thread of its own, which ends with the last clone. Nothing is asked until a record needs it.
#[derive(Clone)]
pub struct Registry {
    shared: Arc<Shared>,
    requests: UnboundedSender<SchemaId>,
}

#[derive(Default)]
struct Shared {
    cache: Mutex<Cache>,
    filled: Condvar,
}

impl Registry {
    /// As a command line names it: by its URL, or by a pipeline file whose `decode.registry` says how to log in.
    pub fn open(url_or_file: &str) -> Result<Self, String> {
        if url_or_file.contains("://") {
            let document = Document::new("--registry", "{}").map_err(|error| error.to_string())?;
            let settings = Settings { url: url_or_file.to_owned(), ..Settings::default() };
            // There is no line of a file to point at.
            let plain = |error: String| error.lines().take(1).collect::<String>().replacen(":1:1:", ":", 1);
            return Self::new(&settings, &document).map_err(|error| plain(error.to_string()));
        }
        if !Path::new(url_or_file).is_file() {
            return Err("--registry takes a URL that starts with http:// or https://, or a pipeline file".to_owned());
        }
        let document = Document::read(url_or_file.as_ref()).map_err(|error| error.to_string())?;
        match document.parse::<PipelineFile>().map_err(|error| error.to_string())?.decode {
            Decode::Registry(settings) => Self::new(&settings, &document).map_err(|error| error.to_string()),
            _ => Err(format!("{url_or_file} has no `decode: {{registry: ...}}`")),
        }
    }

    pub(crate) fn new(settings: &Settings, document: &Document) -> Result<Self, crate::yaml::Error> {
        let client = settings.client(document)?;
        let (requests, queue) = unbounded_channel();
        let registry = Self { shared: Arc::default(), requests };
        let fetcher = Fetcher { client, shared: registry.shared.clone(), validate: settings.validate.unwrap_or(true) };
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
            std::thread::Builder::new().name("registry".into()).spawn(move || runtime.block_on(fetcher.serve(queue)))
        });
        started
            .map(|_| registry)
            .map_err(|error| document.error(&["decode"], format!("cannot start a thread: {error}")))
    }

    /// The record's value as JSON, or `None` if it names no schema. It waits for the registry.
    ///
    /// The failure's [`fault`](Failure::fault) tells a record that cannot be read from a registry that cannot be asked.
    pub fn to_json(&self, record: &Record) -> Result<Option<Bytes>, Failure> {
        let Some(Ok(frame)) = record.value().map(|value| Frame::of(record, value)) else { return Ok(None) };
        self.wait_for(frame.id)?.to_json(&frame).map(Some)
    }

    /// `json` in the format, and with the schema id, of the record's own value. It waits for the registry.
    pub fn to_original_format(&self, record: &Record, json: &[u8]) -> Result<Vec<u8>, Failure> {
        let value = record.value().unwrap_or_default();
        let frame = Frame::of(record, value).map_err(unreadable)?;
        let schema = self.wait_for(frame.id)?;
        let json = diagnosis::check_json(json).map(|()| String::from_utf8_lossy(json));
        json.map_err(|flaw| flaw.to_string()).and_then(|json| schema.replace_body(&frame, value, &json)).map_err(
            |why| Failure::because(Reason::TransformError, format!("the result does not fit {}: {why}", frame.id)),
        )
    }

    fn wait_for(&self, id: SchemaId) -> Answer {
        let mut cache = self.shared.cache();
        loop {
            if let Some(answer) = self.look_up(&mut cache, id) {
                return answer;
            }
            cache = self.shared.filled.wait(cache).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// `None` while the registry is being asked.
    fn look_up(&self, cache: &mut Cache, id: SchemaId) -> Option<Answer> {
        match cache.look_up(id, Instant::now) {
            Lookup::Known(answer) => Some(answer),
            Lookup::Ask => {
                self.requests.send(id).err().map(|_| Err(Failure::unreachable("the registry's thread died")))
            }
            Lookup::Wait => None,
        }
    }
}

impl Steps for Registry {
    fn apply(&mut self, _: &TopicPartition, record: &Record) -> Result<Stepped, Failure> {
        let frame = Frame::of(record, record.value().unwrap_or_default()).map_err(unreadable)?;
        let answer = self.look_up(&mut self.shared.cache(), frame.id);
        let Some(schema) = answer.transpose()? else { return Ok(Stepped::NotYet) };
        let json = schema.to_json(&frame)?;
        schema.validate(&json)?;
        Ok(Stepped::Changed(json))
    }
}

impl Shared {
    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Fetcher {
    client: Client,
    shared: Arc<Shared>,
    validate: bool,
}

impl Fetcher {
    async fn serve(self, mut queue: UnboundedReceiver<SchemaId>) {
        let fetcher = Arc::new(self);
        while let Some(id) = queue.recv().await {
            tokio::spawn(fetcher.clone().fetch(id));
        }
    }

    async fn fetch(self: Arc<Self>, id: SchemaId) {
        let source = self.client.source(id).await;
        let text_bytes = source.as_ref().map_or(0, Source::bytes);
        let answer = source.and_then(|source| {
            // A parser that panics must not leave the record waiting for ever.
            let compiled = catch_unwind(AssertUnwindSafe(|| Schema::compile(&source, self.validate)));
            let compiled = compiled.unwrap_or_else(|_| Err("its parser failed".to_owned()));
            compiled.map(Arc::new).map_err(|why| unreadable(format!("{id} cannot be used: {why}")))
        });
        self.shared.cache().fill(id, answer, text_bytes);
        self.shared.filled.notify_all();
    }
}

fn unreadable(detail: impl Into<String>) -> Failure {
    Failure::because(Reason::DeserializationError, detail)
}
