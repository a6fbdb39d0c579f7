//! Watching consumer groups and dead-letter topics, and telling people.

pub use siding_core::health::{Alerts, Notify};
