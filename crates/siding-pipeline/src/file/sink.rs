//! The `sink` block.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::HttpSink;

/// Where records end up.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sink {
    Http(Box<HttpSink>),
    /// A topic of the same cluster. Keys, headers and timestamps are kept.
    Kafka(KafkaSink),
    File(Box<FileSink>),
    /// Each value alone on one line, and `null` for a tombstone.
    Stdout,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaSink {
    pub topic: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSink {
    /// The file to append to, relative to this file.
    pub path: PathBuf,
    #[serde(default)]
    pub format: FileFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    /// Each value alone on one line, and `null` for a tombstone.
    #[default]
    Jsonl,
}
