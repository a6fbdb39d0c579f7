//! Waiting for a condition instead of sleeping.

use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it is generous enough for a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// What a condition returns: `bool`, `Option`, or a `Result` whose last error is shown at the deadline.
pub trait Attempt {
    type Value;
    fn outcome(self) -> Result<Self::Value, String>;
}

impl Attempt for bool {
    type Value = ();
    fn outcome(self) -> Result<(), String> {
        self.then_some(()).outcome()
    }
}

impl<T> Attempt for Option<T> {
    type Value = T;
    fn outcome(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: std::fmt::Display> Attempt for Result<T, E> {
    type Value = T;
    fn outcome(self) -> Result<T, String> {
        self.map_err(|error| format!(": {error}"))
    }
}

/// Polls until `condition` holds, and returns what it found.
#[track_caller]
pub fn eventually<A: Attempt>(what: &str, condition: impl FnMut() -> A) -> A::Value {
    eventually_within(DEADLINE, what, condition)
}

#[track_caller]
pub fn eventually_within<A: Attempt>(limit: Duration, what: &str, mut condition: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    loop {
        match condition().outcome() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < limit, "waited {limit:?} in vain for {what}{last}"),
        }
        // A short wait ends promptly, and a long one leaves the CPU to whatever it waits for.
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(500)));
    }
}

pub(super) fn is_listening(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

#[track_caller]
pub fn wait_for_port(port: u16) {
    eventually(&format!("a listener on port {port}"), || is_listening(port));
}
