//! The `sink` block.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::sinks::bronze::{Compression, Roll, S3};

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
    pub path: Option<PathBuf>,
    /// In place of `path`: a folder or s3://BUCKET/PREFIX, which gets whole files in a folder for each day.
    pub dir: Option<String>,
    #[serde(default)]
    pub format: FileFormat,
    /// With `dir`. Unless set, zstd for Parquet and none for JSON Lines.
    pub compression: Option<Compression>,
    /// With Parquet: a JSON Schema for the value's columns, inline or as a path relative to this file.
    pub schema: Option<serde_json::Value>,
    pub roll: Option<Roll>,
    pub s3: Option<S3>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    /// Each value alone on one line, and `null` for a tombstone.
    #[default]
    Jsonl,
    /// Only with `dir`.
    Parquet,
}
