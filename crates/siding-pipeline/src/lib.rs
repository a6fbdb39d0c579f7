//! Siding's pipeline files: decoders, steps and sinks.

pub mod file;
pub mod jq;
mod json;
mod suggest;
#[cfg(test)]
mod testing;
pub mod yaml;
