//! What is done to a record before the sink: decoding, then each step in turn.

mod path;
mod remove;
#[cfg(test)]
mod tests;
pub(crate) mod validate;

use bytes::Bytes;
use siding::sink::{Stepped, Steps};
use siding_core::diagnosis::{self, Diagnosis};
use siding_core::{Failure, Reason, Record, TopicPartition};

pub use self::path::Path;
use self::remove::Remove;
use self::validate::Validate;
use crate::file::{self, PipelineFile, Tombstones};
use crate::jq::{self, Program, Variables};
use crate::yaml::{self, Document};

pub enum Decoding {
    Json,
    Raw,
    /// Gets every record but tombstones, and makes valid JSON of it.
    By(Box<dyn Steps>),
}

enum Step {
    Validate(Box<Validate>),
    Filter(Program),
    Remove(Remove),
    Map(Program),
}

pub struct Chain {
    tombstones: Tombstones,
    decoding: Decoding,
    steps: Vec<Step>,
}

impl Chain {
    pub fn new(file: &PipelineFile, decoding: Decoding, document: &Document) -> Result<Self, yaml::Error> {
        let compile = |(at, step): (usize, &file::Step)| {
            let refuse = |name, problem: &str| document.error(&["steps", &at.to_string(), name], problem);
            Ok(match step {
                file::Step::Validate(schema) => {
                    Step::Validate(Validate::new(schema, document).map_err(|why| refuse("validate", &why))?.into())
                }
                file::Step::Filter(program) => Step::Filter(program.clone()),
                file::Step::Remove(paths) if paths.is_empty() => {
                    return Err(refuse("remove", "list at least one path"));
                }
                file::Step::Remove(paths) => Step::Remove(Remove::new(paths)),
                file::Step::Map(program) => Step::Map(program.clone()),
            })
        };
        let steps = file.steps.iter().enumerate().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { tombstones: file.source.tombstones, decoding, steps })
    }
}

impl Steps for Chain {
    fn apply(&mut self, source: &TopicPartition, record: &Record) -> Result<Stepped, Failure> {
        let Some(original) = record.value() else {
            return Ok(if self.tombstones == Tombstones::Pass { Stepped::Unchanged } else { Stepped::Filtered });
        };
        let mut changed: Option<Bytes> = None;
        match &mut self.decoding {
            // A step that reads the value checks it as strictly, so it is parsed only once.
            Decoding::Json if self.steps.first().is_some_and(Step::reads_value) => {}
            Decoding::Json => diagnosis::check_json(original).map_err(not_json)?,
            Decoding::Raw => {}
            Decoding::By(decoder) => match decoder.apply(source, record)? {
                Stepped::Unchanged => {}
                Stepped::Changed(json) => changed = Some(json),
                other => return Ok(other),
            },
        }
        let variables = Variables { topic: &source.topic, partition: source.partition, record };
        for (at, step) in self.steps.iter().enumerate() {
            let value = changed.as_deref().unwrap_or(original);
            let failed = |name: &str, error| jq_failure(error, format_args!("step {} ({name})", at + 1));
            match step {
                Step::Validate(schema) => schema.check(value)?,
                Step::Filter(program) => {
                    if !program.matches(value, &variables).map_err(|error| failed("filter", error))? {
                        return Ok(Stepped::Filtered);
                    }
                }
                Step::Remove(paths) => {
                    if let Some(shorter) = paths.strip(value).map_err(not_json)? {
                        changed = Some(shorter.into());
                    }
                }
                Step::Map(program) => match program.map(value, &variables).map_err(|error| failed("map", error))? {
                    Some(result) => changed = Some(result.into()),
                    None => return Ok(Stepped::Filtered),
                },
            }
        }
        Ok(changed.map_or(Stepped::Unchanged, Stepped::Changed))
    }
}

impl Step {
    fn reads_value(&self) -> bool {
        match self {
            Self::Validate(_) | Self::Remove(_) => true,
            Self::Filter(program) | Self::Map(program) => program.reads_input(),
        }
    }
}

#[cold]
pub fn not_json(diagnosis: Diagnosis) -> Failure {
    Failure::because(Reason::DeserializationError, diagnosis.to_string())
}

/// `place` says where in the file the program is.
#[cold]
pub fn jq_failure(error: jq::Error, place: impl std::fmt::Display) -> Failure {
    match error {
        jq::Error::NotJson(diagnosis) => not_json(diagnosis),
        jq::Error::Failed(why) => Failure::because(Reason::TransformError, format!("{place}: {why}")),
    }
}
