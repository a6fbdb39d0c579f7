//! End-to-end tests, on real servers that they start on loopback.

mod clients;
mod connecting;
mod console;
mod formats;
mod hostile;
mod install;
mod letters;
mod monitor;
mod pipeline;
mod runtime;
#[allow(dead_code, unused_imports, reason = "a toolbox, of which each test takes a part")]
mod support;
