//! Where a cluster is, and how to log in to it.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Connection {
    properties: BTreeMap<String, String>,
}

impl Connection {
    pub fn new(brokers: &str) -> Self {
        let mut connection = Self::default();
        connection.set("bootstrap.servers", brokers);
        connection
    }

    /// Sets one client property, as `-X` does. It is checked when a client is made.
    pub fn set(&mut self, name: &str, value: &str) {
        self.properties.insert(name.to_owned(), value.to_owned());
    }
}
