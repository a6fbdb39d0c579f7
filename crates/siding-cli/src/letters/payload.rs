//! Payloads as JSON, for `show`, `--where` and `--map`.

use std::borrow::Cow;

use siding::letters::{Payload, Program};
use siding_core::{Failure, Record};
use siding_pipeline::jq::{self, Variables};

/// The options that say how payloads are decoded.
#[derive(clap::Args, Default)]
pub struct PayloadArgs {}

impl PayloadArgs {
    pub fn payloads(&self) -> anyhow::Result<Payloads> {
        Ok(Payloads {})
    }
}

/// The one place where a payload becomes JSON, and where repaired JSON becomes a payload.
#[derive(Clone, Default)]
pub struct Payloads {}

impl Payloads {
    /// What a person or a program is to see of a record's value. It need not be well-formed.
    pub fn decode<'a>(&self, record: &'a Record) -> Result<Option<Cow<'a, [u8]>>, Failure> {
        Ok(record.value().map(Cow::Borrowed))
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
                Some(json) => Ok(json),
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
