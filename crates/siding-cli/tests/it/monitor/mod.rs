//! `stuck`, `skip`, `audit` and `watch`, and the alerts of a running pipeline.

mod audit;
pub mod fixtures;
mod letters;
mod notifications;
mod own;
mod pages;
mod rights;
mod skip;
mod streams;
mod stuck;
