//! Hears what librdkafka's threads have to say.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, trouble};

const SYSLOG_WARNING: i32 = 4;
const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(60);
/// For this long a refusal is not displaced by a failure to connect, such as to a host's other address.
const REFUSAL_STANDS: Duration = Duration::from_secs(10);
/// Kinds of log line whose news also comes as an error or an event, or is none.
const REPORTED_OTHERWISE: &[&str] =
    &["ADDPARTS", "CONFWARN", "ERROR", "FAIL", "FATAL", "SSLCERTVRFY", "TERMINATE", "TXNERR"];

#[derive(Default)]
pub(crate) struct Observer {
    /// Whether librdkafka's warnings deserve the log. A client whose calls return their errors has no need.
    warns: bool,
    waker: Mutex<Option<Waker>>,
    trouble: Mutex<Option<(Error, Instant)>>,
    certificate_fault: Mutex<Option<&'static str>>,
    warned: Mutex<HashMap<String, Instant>>,
}

impl Observer {
    pub fn new(warns: bool) -> Self {
        Self { warns, ..Self::default() }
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
        lock(&self.trouble).as_ref().map(|(error, _)| error.clone())
    }

    pub fn set_trouble(&self, trouble: Option<Error>) {
        let is_refusal = |error: &Error| error.kind() == ErrorKind::Authentication;
        let mut latest = lock(&self.trouble);
        let stands =
            latest.as_ref().is_some_and(|(error, since)| is_refusal(error) && since.elapsed() < REFUSAL_STANDS);
        if !stands || trouble.as_ref().is_none_or(is_refusal) {
            *latest = trouble.map(|error| (error, Instant::now()));
        }
    }

    pub fn note_certificate_fault(&self, fault: &'static str) {
        *lock(&self.certificate_fault) = Some(fault);
    }

    pub fn diagnose(&self, line: &str) -> Option<Error> {
        trouble::diagnose(line, *lock(&self.certificate_fault))
    }

    pub fn log(&self, level: i32, facility: &str, line: &str) {
        if facility == "FAIL"
            && let Some(trouble) = self.diagnose(line)
        {
            self.set_trouble(Some(trouble));
        }
        // Fencing always waits for the transaction that it aborts.
        let is_usual = REPORTED_OTHERWISE.contains(&facility) || line.contains("another concurrent operation");
        if self.warns && level <= SYSLOG_WARNING && !is_usual && self.is_news(facility) {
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
