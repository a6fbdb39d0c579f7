//! Siding's pipeline files: decoders, steps and sinks.
//!
//! - [`file`](mod@file) is the file as it is written, and [`Definition`] is one that has been checked and can run.
//! - [`jq`] and [`yaml`] also serve the commands that take a program or a file of their own.

pub mod check;
mod decimal;
mod decode;
mod definition;
pub mod file;
pub mod jq;
mod json;
pub mod schema;
mod secrets;
mod sinks;
mod steps;
mod suggest;
#[cfg(test)]
mod testing;
mod time;
mod tls;
pub mod watch;
pub mod yaml;

pub use decode::Registry;
pub use definition::Definition;
