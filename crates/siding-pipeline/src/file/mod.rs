//! The pipeline file, as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// Where the cluster is, and how to log in to it. The command line's `-b`, `-X` and `-F` override it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    /// Comma-separated `host:port` pairs.
    pub brokers: Option<String>,
    /// Kafka client properties, as `-X` takes them.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub properties: BTreeMap<String, String>,
    /// A file of client properties, as `-F` takes it, relative to this file.
    pub config_file: Option<PathBuf>,
}
