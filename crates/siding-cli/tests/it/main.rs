//! End-to-end tests, on real servers that they start on loopback.

mod clients;
mod console;
mod formats;
mod letters;
mod monitor;
mod pipeline;
mod runtime;
mod support;
