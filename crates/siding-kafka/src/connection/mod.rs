//! Where a cluster is, and how to log in to it.

mod address;
mod file;
mod jaas;
mod properties;
mod providers;
mod sasl;
mod security;
mod settings;
mod store;
mod tls;
mod token;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use properties::{Properties, Property};
pub(crate) use settings::Role;
use token::SharedToken;
pub(crate) use token::Token;

use crate::Result;

const BROKERS: &str = "bootstrap.servers";
const DEFAULT_BROKERS: &str = "localhost:9092";

/// Client properties, in librdkafka's or the Java client's spelling. A later setting replaces an earlier one.
#[derive(Clone, Default)]
pub struct Connection {
    properties: Properties,
    token: SharedToken,
}

impl Connection {
    pub fn new(brokers: &str) -> Self {
        let mut connection = Self::default();
        connection.set(BROKERS, brokers);
        connection
    }

    /// Sets one client property, as `-X` does. It is checked when a client is made.
    pub fn set(&mut self, name: &str, value: &str) {
        self.insert(name, value, None);
    }

    /// Sets a property unless it is set already.
    pub fn prefer(&mut self, name: &str, value: impl ToString) {
        if self.properties.get(settings::canonical(name)).is_none() {
            self.set(name, &value.to_string());
        }
    }

    /// Sets every property in a Java `client.properties` or a kcat file, as `-F` does.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path: Arc<Path> = path.as_ref().into();
        let properties = file::read(&path)?;
        if properties.is_empty() {
            tracing::warn!("{} sets no property", path.display());
        }
        for (name, value) in properties {
            self.insert(&name, &value, Some(path.clone()));
        }
        Ok(())
    }

    /// The bootstrap servers: `localhost:9092` unless set.
    pub fn brokers(&self) -> &str {
        self.properties.get(BROKERS).map_or(DEFAULT_BROKERS, |brokers| &brokers.value)
    }

    /// Whether producers are told to compress.
    pub fn compresses(&self) -> bool {
        self.properties.get("compression.type").is_some_and(|codec| !codec.is("none"))
    }

    pub fn has_brokers(&self) -> bool {
        self.properties.get(BROKERS).is_some()
    }

    fn insert(&mut self, name: &str, value: &str, file: Option<Arc<Path>>) {
        let name = settings::canonical(name.trim());
        if security::is_security(name) {
            // This is no longer the login that its clones share.
            self.token = SharedToken::default();
        }
        self.properties.insert(Property { file, ..Property::new(name, value) });
    }
}

/// Shows the brokers alone, since anything else may be a secret.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("brokers", &self.brokers()).finish_non_exhaustive()
    }
}
