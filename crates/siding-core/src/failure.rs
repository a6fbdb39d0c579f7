//! Why a try at a record failed, sorted by what happens next.

use std::fmt;
use std::time::Duration;

/// The `dlq.reason` of a letter that Siding wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Reason {
    DeserializationError,
    ValidationError,
    TransformError,
    Rejected,
    Undeliverable,
    Panic,
    Crash,
    HeldBehind,
    Skipped,
}

impl Reason {
    /// Commit notes store a reason as its place in this list, so it only ever grows at the end.
    pub const ALL: [Self; 9] = [
        Self::DeserializationError,
        Self::ValidationError,
        Self::TransformError,
        Self::Rejected,
        Self::Undeliverable,
        Self::Panic,
        Self::Crash,
        Self::HeldBehind,
        Self::Skipped,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::DeserializationError => "DeserializationError",
            Self::ValidationError => "ValidationError",
            Self::TransformError => "TransformError",
            Self::Rejected => "Rejected",
            Self::Undeliverable => "Undeliverable",
            Self::Panic => "Panic",
            Self::Crash => "Crash",
            Self::HeldBehind => "HeldBehind",
            Self::Skipped => "Skipped",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whose fault a failure is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The record's: it becomes a dead letter at once.
    Record(Reason),
    /// Nobody knows yet: it is tried again, and how other records fare decides.
    Unclear,
    /// The sink says that it is down. The record is blamed only if it alone keeps hearing that for `blame_after`.
    Outage,
    /// The record never reached whatever could judge it, so it is never blamed.
    Unreachable,
    /// One of the records that were written together is bad. Each goes again, and one that fails alone is blamed.
    Shared(Reason),
}

/// A failed try at a record.
///
/// Any error converts to an unclear failure, so a handler can use `?`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(Box<Parts>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts {
    fault: Fault,
    detail: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
}

impl Failure {
    /// The detail becomes `dlq.detail`, and that of a sink's trouble also reaches logs and alerts: keep secrets out.
    pub fn new(fault: Fault, detail: impl Into<String>) -> Self {
        Self(Box::new(Parts { fault, detail: detail.into(), status: None, retry_after: None }))
    }

    /// The record can never succeed: it is dead-lettered at once as `Rejected`.
    pub fn bad_record(detail: impl Into<String>) -> Self {
        Self::because(Reason::Rejected, detail)
    }

    /// Like [`bad_record`](Self::bad_record), under another reason.
    pub fn because(reason: Reason, detail: impl Into<String>) -> Self {
        Self::new(Fault::Record(reason), detail)
    }

    /// The record is tried again, and dead-lettered only if it keeps failing while others succeed.
    pub fn unclear(detail: impl Into<String>) -> Self {
        Self::new(Fault::Unclear, detail)
    }

    /// Something that the record needs is down: it is waited for.
    pub fn outage(detail: impl Into<String>) -> Self {
        Self::new(Fault::Outage, detail)
    }

    /// An outage that cannot be the record's doing, such as a refused connection: it is waited for without limit.
    pub fn unreachable(detail: impl Into<String>) -> Self {
        Self::new(Fault::Unreachable, detail)
    }

    /// The sink's status code. Unlike the detail, it survives a restart while the record is owed.
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// The least time to wait before the next try.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    pub fn fault(&self) -> Fault {
        self.0.fault
    }

    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::unclear(describe(&*error.into()))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.detail())
    }
}

/// An error and its causes on one line, leaving out a cause that its wrapper already quotes.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
