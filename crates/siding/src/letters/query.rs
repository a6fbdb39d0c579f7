//! Which letters a command is about.

use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use siding_core::letter::{Extents, Filter, Hints, Letter, Matcher};
use siding_core::{Failure, Fault, Record};

use super::{Error, Result};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Query {
    pub filter: Filter,
    /// A test of the payload, which letters must pass as well.
    pub condition: Option<Program<bool>>,
    #[serde(skip)]
    pub hints: Hints,
    /// Leaves out what lies beyond these offsets. A plan gives its own, so that planning again adds no letter.
    pub within: Option<Extents>,
}

/// The record that failed, as a [`Program`] sees it.
pub struct Payload<'a> {
    /// Empty when unknown.
    pub topic: &'a str,
    /// -1 when unknown.
    pub partition: i32,
    pub record: &'a Record,
}

type Run<T> = dyn Fn(&Payload<'_>) -> Result<T, Failure> + Send + Sync;

/// A function of a payload, and the text that describes it in plans and in the ledger.
///
/// A failure that is the record's fault concerns that letter alone. Any other stops the command.
#[derive(Clone)]
pub struct Program<T> {
    pub text: String,
    run: Arc<Run<T>>,
}

impl<T> Program<T> {
    pub fn new(text: String, run: impl Fn(&Payload<'_>) -> Result<T, Failure> + Send + Sync + 'static) -> Self {
        Self { text, run: Arc::new(run) }
    }

    /// Runs it on a letter's original record. The inner error says why that record has no result.
    pub fn run(&self, topic: Option<&str>, partition: Option<i32>, record: &Record) -> Result<Result<T, String>> {
        match (self.run)(&Payload { topic: topic.unwrap_or_default(), partition: partition.unwrap_or(-1), record }) {
            Ok(result) => Ok(Ok(result)),
            Err(failure) if matches!(failure.fault(), Fault::Record(_)) => Ok(Err(failure.detail().to_owned())),
            Err(failure) => Err(Error::Refused(failure.detail().to_owned())),
        }
    }
}

impl<T> fmt::Debug for Program<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}

impl<T> Serialize for Program<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// The letters that were left out because the condition failed on them, as it does on broken JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Unjudged {
    pub count: u64,
    /// Why it failed on the first.
    pub example: Option<String>,
}

/// Applies a query to letters, but for its `limit` and `all`.
pub(super) struct Judge {
    matcher: Matcher,
    condition: Option<Program<bool>>,
    pub unjudged: Unjudged,
}

impl Judge {
    pub fn new(query: &Query) -> Self {
        let matcher = Matcher::new(query.filter.clone());
        Self { matcher, condition: query.condition.clone(), unjudged: Unjudged::default() }
    }

    #[inline]
    pub fn matches(&mut self, letter: &Letter<'_>) -> Result<bool> {
        if !self.matcher.matches(letter) {
            return Ok(false);
        }
        let Some(condition) = &self.condition else { return Ok(true) };
        let verdict = condition.run(letter.source.topic, letter.source.partition, &letter.original())?;
        Ok(verdict.unwrap_or_else(|why| {
            self.unjudged.count += 1;
            self.unjudged.example.get_or_insert_with(|| format!("letter {}: {why}", letter.place()));
            false
        }))
    }
}
