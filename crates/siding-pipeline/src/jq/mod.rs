//! jq programs that are safe to run on any record.
//!
//! The language is jaq's. The values are our own, so that they can borrow from the record, keep its digits and key
//! order, and pay for what they do from a budget.

mod access;
mod budget;
mod compile;
mod json;
mod library;
mod need;
mod object;
mod operators;
mod plain;
#[cfg(test)]
mod tests;
mod text;
mod value;

use std::str::FromStr;
use std::sync::Arc;

pub use compile::CompileError;
use jaq_core::{Ctx, ValT, ValXs, Vars};
use siding_core::Record;
use siding_core::diagnosis::Diagnosis;

use self::budget::Metered;
use self::compile::Compiled;
use self::need::Need;
use self::object::Object;
use self::text::Text;
use self::value::Value;

const MAX_MESSAGE_BYTES: usize = 300;

/// A compiled jq program. Clones share it.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Program(Arc<Compiled>);

/// Where `$key`, `$headers`, `$topic`, `$partition`, `$offset` and `$timestamp` come from.
#[derive(Clone, Copy, Debug)]
pub struct Variables<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub record: &'a Record,
}

/// Why a program has no result for a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotJson(Diagnosis),
    #[error("{0}")]
    Failed(String),
}

impl Program {
    pub fn compile(code: &str) -> Result<Self, CompileError> {
        compile::compile(code).map(|compiled| Self(Arc::new(compiled)))
    }

    /// The program as it was written.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// Whether the program looks at its input. One that does not runs on any bytes; any other checks them strictly.
    pub fn reads_input(&self) -> bool {
        self.0.need != Need::Nothing
    }

    /// Whether any output is neither `false` nor `null`.
    pub fn matches(&self, json: &[u8], variables: &Variables<'_>) -> Result<bool, Error> {
        if let Some(matched) = self.0.plain.as_ref().and_then(|plain| plain.matches(json)) {
            return Ok(matched);
        }
        self.run(json, variables, |outputs| {
            for output in outputs {
                if output.map_err(failed)?.as_bool() {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// The program's output as compact JSON, if it has one. Several outputs are an error.
    pub fn map(&self, json: &[u8], variables: &Variables<'_>) -> Result<Option<Vec<u8>>, Error> {
        if let Some(result) = self.0.plain.as_ref().and_then(|plain| plain.map(json)) {
            return Ok(Some(result));
        }
        self.run(json, variables, |outputs| {
            let Some(output) = at_most_one(outputs)? else { return Ok(None) };
            json::write_strict(&output, json.len().min(4096)).map(Some).map_err(|why| Error::Failed(why.into()))
        })
    }

    /// Gives `take` the program's one output, which must be a string, a number or a boolean, as text.
    pub(crate) fn text(
        &self,
        json: &[u8],
        variables: &Variables<'_>,
        take: impl FnOnce(&[u8]) -> Result<(), &'static str>,
    ) -> Result<(), Error> {
        if let Some(text) = self.0.plain.as_ref().and_then(|plain| plain.text(json)) {
            return take(text).map_err(|why| Error::Failed(why.into()));
        }
        self.run(json, variables, |outputs| {
            let taken = match at_most_one(outputs)? {
                Some(Value::Text(text)) => take(&text),
                Some(scalar @ (Value::Number(_) | Value::Bool(_))) => {
                    json::write_strict(&scalar, 24).and_then(|it| take(&it))
                }
                Some(other) => {
                    return Err(Error::Failed(format!("the result is {other}; expected a string or a number")));
                }
                None => Err("the program gave no result"),
            };
            taken.map_err(|why| Error::Failed(why.into()))
        })
    }

    fn run<T>(
        &self,
        json: &[u8],
        variables: &Variables<'_>,
        take: impl FnOnce(ValXs<'_, Value>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Compiled { filter, need, variables: used, .. } = &*self.0;
        let result = budget::within(json.len().max(variables.record.size()), || {
            let input = json::read(json, need).map_err(Error::NotJson)?;
            let values = Vars::new(used.iter().map(|value_of| value_of(variables)));
            take(filter.id.run((Ctx::<Metered>::new(Metered::table(&filter.lut), values), input)))
        });
        result.unwrap_or_else(|why| Err(Error::Failed(why.into())))
    }
}

impl FromStr for Program {
    type Err = CompileError;

    fn from_str(code: &str) -> Result<Self, CompileError> {
        Self::compile(code)
    }
}

impl TryFrom<String> for Program {
    type Error = CompileError;

    fn try_from(code: String) -> Result<Self, CompileError> {
        Self::compile(&code)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}

type Variable = fn(&Variables<'_>) -> Value;

const VARIABLES: [(&str, Variable); 6] = [
    ("$key", |of| text_or_null(of.record.key())),
    ("$headers", |of| {
        let headers = of.record.headers().map(|header| (Text::from(header.name), text_or_null(header.value)));
        headers.collect::<Object>().into()
    }),
    ("$topic", |of| Value::text(of.topic.as_bytes())),
    ("$partition", |of| Value::from(of.partition as isize)),
    ("$offset", |of| Value::from(of.record.offset as isize)),
    ("$timestamp", |of| of.record.timestamp.map_or(Value::Null, |ms| Value::from(ms as isize))),
];

fn text_or_null(bytes: Option<&[u8]>) -> Value {
    bytes.map_or(Value::Null, Value::text)
}

fn at_most_one(mut outputs: ValXs<'_, Value>) -> Result<Option<Value>, Error> {
    let first = outputs.next().transpose().map_err(failed)?;
    if first.is_some() && outputs.next().transpose().map_err(failed)?.is_some() {
        return Err(Error::Failed("the program gave several results; wrap it in [ ] to make one array".into()));
    }
    Ok(first)
}

fn failed(exception: jaq_core::Exn<'_, Value>) -> Error {
    let Ok(error) = exception.get_err() else { return Error::Failed("the program stopped early".into()) };
    let message = error.into_val().into_string();
    let bytes = message.as_text().map_or(&[][..], |text| text);
    Error::Failed(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_MESSAGE_BYTES)]).into_owned())
}
