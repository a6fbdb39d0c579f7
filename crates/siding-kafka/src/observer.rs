//! Hears what librdkafka's threads have to say, and works out why a connection failed.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind};

const SYSLOG_WARNING: i32 = 4;
const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Observer {
    /// Whether librdkafka's warnings deserve the log. A client whose calls return their errors has no need.
    warns: bool,
    waker: Mutex<Option<Waker>>,
    trouble: Mutex<Option<Error>>,
    warned: Mutex<HashMap<String, Instant>>,
}

impl Observer {
    pub fn new(warns: bool) -> Self {
        Self { warns, waker: Mutex::default(), trouble: Mutex::default(), warned: Mutex::default() }
    }

    pub fn set_waker(&self, waker: Waker) {
        // Whatever was queued before this call would wake nobody.
        lock(&self.waker).insert(waker).wake_by_ref();
    }

    pub fn waker(&self) -> Option<Waker> {
        lock(&self.waker).clone()
    }

    pub fn wake(&self) {
        if let Some(waker) = &*lock(&self.waker) {
            waker.wake_by_ref();
        }
    }

    /// The latest failure to connect, unless a broker has answered since.
    pub fn trouble(&self) -> Option<Error> {
        lock(&self.trouble).clone()
    }

    pub fn set_trouble(&self, trouble: Option<Error>) {
        *lock(&self.trouble) = trouble;
    }

    pub fn log(&self, level: i32, facility: &str, line: &str) {
        if let ("FAIL", Some(trouble)) = (facility, diagnose(line)) {
            self.set_trouble(Some(trouble));
        }
        let reported_otherwise = matches!(facility, "FAIL" | "CONFWARN" | "FATAL" | "ERROR" | "TERMINATE");
        if self.warns && level <= SYSLOG_WARNING && !reported_otherwise && self.is_news(facility) {
            tracing::warn!(facility, "{line}");
        } else {
            tracing::debug!(facility, "{line}");
        }
    }

    fn is_news(&self, facility: &str) -> bool {
        let mut warned = lock(&self.warned);
        let news = warned.get(facility).is_none_or(|at| at.elapsed() >= REPEAT_WARNING_AFTER);
        if news {
            warned.insert(facility.to_owned(), Instant::now());
        }
        news
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Explains a line such as "ssl://host:9093/bootstrap: SSL handshake failed: ... (after 3ms in state SSL_HANDSHAKE)".
/// librdkafka gives one error code to most of these, so its words are all there is. `None` for a routine disconnection.
pub(crate) fn diagnose(line: &str) -> Option<Error> {
    use ErrorKind::{Authentication, Unreachable};

    let (broker, rest) = line.split_once(": ")?;
    let address = broker.rsplit("://").next()?.split('/').next()?;
    let (detail, state) = rest.rsplit_once(" (after ").unwrap_or((rest, ""));
    let says = |words: &str| detail.contains(words);
    let last_words = detail.rsplit(": ").next().unwrap_or(detail);
    let (kind, cause, remedy) = if says("Failed to resolve") {
        (Unreachable, format!("the host name of broker {address} does not resolve"), "check the address")
    } else if says("Connect to") || says("Failed to connect") {
        let cause = format!("broker {address} cannot be reached ({})", last_words.to_lowercase());
        (Unreachable, cause, "check the address, and that the broker is running")
    } else if says("Connection setup timed out") {
        (Unreachable, format!("broker {address} does not answer"), "check the address, the network and any firewall")
    } else if state.contains("state UP") && !says("SASL") && !says("alert") {
        return None;
    } else if says("SASL") || says("SSL") {
        (Authentication, format!("broker {address} refused the connection: {detail}"), "check the security settings")
    } else {
        (Unreachable, format!("the connection to broker {address} failed: {detail}"), "check the address")
    };
    Some(Error::new(kind, cause).advise(remedy))
}
