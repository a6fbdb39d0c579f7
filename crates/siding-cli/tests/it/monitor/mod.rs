//! `stuck`, `skip`, `audit` and `watch`, and the alerts of a running pipeline.

mod audit;
mod fixtures;
mod letters;
mod notifications;
mod pages;
mod skip;
mod streams;
mod stuck;
