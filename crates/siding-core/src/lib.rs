//! Siding's decisions. Nothing here does I/O or reads a clock: time is an argument, so a seeded simulation can drive
//! all of it.
//!
//! - [`record`] and [`failure`] are the words that every other part uses.
//! - [`engine`] decides what happens to each record of a running pipeline.
//! - [`envelope`] is the dead letter that Siding writes; [`letter`] reads anyone's.
//! - [`health`] turns facts about a cluster into findings and alerts.
//! - [`diagnosis`] says what is wrong with a payload's bytes.

pub mod diagnosis;
pub mod engine;
pub mod envelope;
pub mod failure;
pub mod health;
pub mod letter;
pub mod record;
pub mod units;

pub use failure::{Failure, Fault, Reason};
pub use record::{Header, Offset, Record, TopicPartition};
