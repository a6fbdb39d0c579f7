//! A registered schema of any kind, ready to read and write values.

use std::collections::HashMap;

use bytes::Bytes;
use jsonschema::{Retrieve, Uri};
use serde_json::Value;
use siding_core::{Failure, Reason, diagnosis};

use super::avro::Avro;
use super::frame::Frame;
#[cfg(feature = "protobuf")]
use super::protobuf::Protobuf;
use crate::steps::validate::Validate;

/// A schema as the registry holds it.
pub struct Source {
    /// The registry's `schemaType`.
    pub kind: String,
    pub text: String,
    /// Name and text of all that it refers to, each after its own references.
    pub references: Vec<(String, String)>,
}

impl Source {
    pub fn bytes(&self) -> usize {
        self.text.len() + self.references.iter().map(|(_, text)| text.len()).sum::<usize>()
    }
}

pub enum Schema {
    Avro(Avro),
    #[cfg(feature = "protobuf")]
    Protobuf(Protobuf),
    /// Without a validator if the settings turn that off.
    Json(Option<Box<Validate>>),
}

impl Schema {
    pub fn compile(source: &Source, validate_json: bool) -> Result<Self, String> {
        match source.kind.as_str() {
            "AVRO" => Avro::parse(&source.text, source.references.iter().map(|(_, text)| &**text)).map(Self::Avro),
            #[cfg(feature = "protobuf")]
            "PROTOBUF" => Protobuf::compile(source).map(Self::Protobuf),
            "JSON" if validate_json => Ok(Self::Json(Some(Box::new(validator(source)?)))),
            "JSON" => Ok(Self::Json(None)),
            other => Err(format!("this build of Siding cannot read the schema type {other:?}")),
        }
    }

    /// The framed `value` as JSON text.
    pub fn to_json(&self, frame: &Frame<'_>) -> Result<Bytes, Failure> {
        let (format, json) = match self {
            Self::Avro(avro) => ("Avro", avro.to_json(frame.body())),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => ("Protobuf", protobuf.to_json(frame)),
            Self::Json(_) => {
                let checked = diagnosis::check_json(frame.body()).map_err(|flaw| flaw.to_string());
                ("JSON", checked.map(|()| frame.body().to_vec()))
            }
        };
        json.map(Bytes::from).map_err(|problem| {
            Failure::because(Reason::DeserializationError, format!("{format} with {}: {problem}", frame.id))
        })
    }

    /// Avro and Protobuf cannot be read unless they fit their schema. JSON can, so it is checked apart.
    pub fn validate(&self, json: &[u8]) -> Result<(), Failure> {
        if let Self::Json(Some(validator)) = self { validator.check(json) } else { Ok(()) }
    }

    /// `value` with `json` in place of its body. `json` is well-formed.
    pub fn replace_body(&self, frame: &Frame<'_>, value: &[u8], json: &str) -> Result<Vec<u8>, String> {
        let (body, replaced) = match self {
            Self::Avro(avro) => (avro.encode(json)?, frame.body().len()),
            #[cfg(feature = "protobuf")]
            Self::Protobuf(protobuf) => protobuf.encode(frame, json.as_bytes())?,
            Self::Json(_) => {
                self.validate(json.as_bytes()).map_err(|failure| failure.to_string())?;
                (json.as_bytes().to_vec(), frame.body().len())
            }
        };
        Ok([&value[..value.len() - replaced], &body].concat())
    }
}

fn validator(source: &Source) -> Result<Validate, String> {
    let parse = |text: &str| serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"));
    let references = source.references.iter().map(|(name, text)| Ok((name.clone(), parse(text)?)));
    let references = References(references.collect::<Result<_, String>>()?);
    Validate::compile(&parse(&source.text)?, "registry:///", references)
}

/// Only what the registry lists as references: a `$ref` never causes a download.
struct References(HashMap<String, Value>);

impl Retrieve for References {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        // A reference is named as `$ref` spells it, while the address here has been resolved against some `$id`.
        let address = percent_encoding::percent_decode_str(uri.as_str()).decode_utf8_lossy();
        let names_it = |name: &str| {
            let before = address.strip_suffix(name.trim_start_matches(['.', '/']));
            before.is_some_and(|before| before.is_empty() || before.ends_with('/'))
        };
        let found = self.0.iter().filter(|(name, _)| names_it(name)).max_by_key(|(name, _)| name.len());
        Ok(found.ok_or("it is not among the schema's references")?.1.clone())
    }
}
