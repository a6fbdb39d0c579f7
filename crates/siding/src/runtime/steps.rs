//! Runs a pipeline's steps, and turns the panics of users' code into failures.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use siding_core::engine::Verdict;
use siding_core::{Failure, Reason, Record, TopicPartition};

use crate::sink::{Item, Stepped, Steps};

pub(crate) struct Stepper(pub Option<Box<dyn Steps>>);

impl Stepper {
    /// What goes to the sink, or the verdict on a record that does not get there.
    #[inline]
    pub fn apply<'a>(&mut self, source: &'a TopicPartition, record: &'a Record) -> Result<Item<'a>, Verdict> {
        Ok(Item { source, record, changed: self.changed(source, record)? })
    }

    #[inline]
    fn changed(&mut self, source: &TopicPartition, record: &Record) -> Result<Option<Bytes>, Verdict> {
        let Some(steps) = &mut self.0 else { return Ok(None) };
        match contain(|| steps.apply(source, record)) {
            Ok(Ok(Stepped::Unchanged)) => Ok(None),
            Ok(Ok(Stepped::Changed(value))) => Ok(Some(value)),
            Ok(Ok(Stepped::Filtered)) => Err(Verdict::Filtered),
            Ok(Ok(Stepped::NotYet)) => Err(Verdict::NotYet),
            Ok(Err(failure)) | Err(failure) => Err(Verdict::Unfit(failure)),
        }
    }
}

#[inline]
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| panicked(&*panic))
}

#[cold]
pub(crate) fn panicked(panic: &(dyn Any + Send)) -> Failure {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Failure::because(Reason::Panic, format!("panicked: {}", message.unwrap_or("with no message")))
}
