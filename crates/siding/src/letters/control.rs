//! Following and cancelling long work from another thread.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Reading,
    CheckingSource,
    Sending,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reading => "reading letters",
            Self::CheckingSource => "looking for newer records",
            Self::Sending => "sending",
        })
    }
}

/// While reading, `total` counts offsets, so the work can end before `done` reaches it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Progress {
    pub stage: Stage,
    pub done: u64,
    pub total: u64,
}

/// Clones share one piece of work.
#[derive(Clone, Debug, Default)]
pub struct Control {
    progress: Arc<Mutex<Progress>>,
    cancelled: Arc<AtomicBool>,
}

impl Control {
    pub fn progress(&self) -> Progress {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The work stops at its next safe point, with no transaction left open.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Fails once the work has been cancelled.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn report(&self, progress: Progress) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner) = progress;
    }

    /// Starts a stage that is counted a record at a time.
    pub(crate) fn counter(&self, stage: Stage, total: u64) -> impl FnMut() -> Result<()> {
        let mut progress = Progress { stage, done: 0, total };
        self.report(progress);
        move || {
            progress.done += 1;
            if progress.done.is_multiple_of(256) {
                self.report(progress);
            }
            self.check()
        }
    }
}
