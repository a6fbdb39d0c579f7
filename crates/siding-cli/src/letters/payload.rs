//! Payloads as JSON, for `show`, `--where` and `--map`.

use std::borrow::Cow;

use siding::letters::{Payload, Program};
use siding_core::{Failure, Record};
use siding_pipeline::Registry;
use siding_pipeline::jq::{self, Variables};

use crate::exit::usage;

/// The options that say how payloads are decoded.
#[derive(clap::Args, Default)]
pub struct PayloadArgs {
    /// Read Avro, Protobuf and JSON Schema values with this schema registry, or with the one that a pipeline file names
    #[arg(long, value_name = "URL|FILE", env = "SIDING_REGISTRY", hide_env_values = true)]
    registry: Option<String>,
}

impl PayloadArgs {
    pub fn payloads(&self) -> anyhow::Result<Payloads> {
        Ok(Payloads { registry: self.registry()? })
    }

    pub fn registry(&self) -> anyhow::Result<Option<Registry>> {
        self.registry.as_deref().filter(|given| !given.is_empty()).map(Registry::open).transpose().map_err(usage)
    }
}

/// The one place where a payload becomes JSON, and where repaired JSON becomes a payload.
#[derive(Clone, Default)]
pub struct Payloads {
    registry: Option<Registry>,
}

impl Payloads {
    /// What a person or a program is to see of a record's value. It need not be well-formed.
    pub fn decode<'a>(&self, record: &'a Record) -> Result<Option<Cow<'a, [u8]>>, Failure> {
        let decoded = self.registry.as_ref().map(|registry| registry.to_json(record)).transpose()?.flatten();
        Ok(decoded.map(|json| Cow::Owned(json.into())).or(record.value().map(Cow::Borrowed)))
    }

    pub fn condition(&self, program: jq::Program) -> Program<bool> {
        let payloads = self.clone();
        Program::new(program.code().to_owned(), move |payload| {
            let json = payloads.decode(payload.record)?;
            program.matches(json.as_deref().unwrap_or(b"null"), &variables(payload)).map_err(bad_record)
        })
    }

    pub fn repair(&self, program: jq::Program) -> Program<Vec<u8>> {
        let payloads = self.clone();
        Program::new(program.code().to_owned(), move |payload| {
            let json = payloads.decode(payload.record)?;
            match program.map(json.as_deref().unwrap_or(b"null"), &variables(payload)).map_err(bad_record)? {
                None => Err(Failure::bad_record("the program gave no result")),
                Some(json) if json == b"null" => {
                    Err(Failure::bad_record("the program gave null, as a mistyped path does"))
                }
                Some(repaired) => match (&payloads.registry, json) {
                    // Only what the registry decoded is owned.
                    (Some(registry), Some(Cow::Owned(_))) => registry.to_original_format(payload.record, &repaired),
                    _ => Ok(repaired),
                },
            }
        })
    }
}

fn variables<'a>(payload: &Payload<'a>) -> Variables<'a> {
    Variables { topic: payload.topic, partition: payload.partition, record: payload.record }
}

fn bad_record(error: jq::Error) -> Failure {
    Failure::bad_record(error.to_string())
}
