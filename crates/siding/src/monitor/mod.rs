//! Watching consumer groups and dead-letter topics, and telling people.

/// The `alerts` block of a pipeline or watch file.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
pub struct Alerts {}
