//! Where a cluster is, and how to log in to it.

mod file;
mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use settings::Role;

use crate::Result;

const BROKERS: &str = "bootstrap.servers";
const DEFAULT_BROKERS: &str = "localhost:9092";

/// Client properties, in librdkafka's or the Java client's spelling. A later setting replaces an earlier one.
#[derive(Clone, Default)]
pub struct Connection {
    properties: BTreeMap<String, Property>,
}

#[derive(Clone)]
struct Property {
    value: String,
    /// A file is shared with other tools, so what it says beyond security is taken only where it makes sense here.
    file: Option<Arc<Path>>,
}

impl Connection {
    pub fn new(brokers: &str) -> Self {
        let mut connection = Self::default();
        connection.set(BROKERS, brokers);
        connection
    }

    /// Sets one client property, as `-X` does. It is checked when a client is made.
    pub fn set(&mut self, name: &str, value: &str) {
        self.insert(name, Property { value: value.to_owned(), file: None });
    }

    /// Sets every property in a Java `client.properties` or a kcat file, as `-F` does.
    pub fn load_file(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path: Arc<Path> = path.as_ref().into();
        for (name, value) in file::read(&path)? {
            self.insert(&name, Property { value, file: Some(path.clone()) });
        }
        Ok(())
    }

    /// The bootstrap servers: `localhost:9092` unless set.
    pub fn brokers(&self) -> &str {
        self.get(BROKERS).unwrap_or(DEFAULT_BROKERS)
    }

    /// Whether producers are told to compress.
    pub fn compresses(&self) -> bool {
        self.get("compression.type").is_some_and(|codec| codec != "none")
    }

    pub fn has_brokers(&self) -> bool {
        self.get(BROKERS).is_some()
    }

    fn insert(&mut self, name: &str, property: Property) {
        self.properties.insert(settings::canonical(name.trim()).to_owned(), property);
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(|property| property.value.as_str())
    }
}

/// Shows the brokers and the names of the other properties, since any value may be a secret.
impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("brokers", &self.brokers()).field("set", &self.properties.keys()).finish()
    }
}
