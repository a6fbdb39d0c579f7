//! JSON Schema, checked on the record's own bytes.

use std::path::{Path, PathBuf};

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::json::JsonText;
use jsonschema::paths::LocationSegment;
use jsonschema::{JsonType, PatternOptions, Retrieve, Uri, ValidationError, Validator};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use siding_core::diagnosis;
use siding_core::{Failure, Reason};

use crate::yaml::{self, Document};

/// Only a pattern with look-around or back-references backtracks. One that passes this fails the record.
const BACKTRACK_STEPS: usize = 100_000;
const MAX_SHOWN_CHARS: usize = 40;

pub struct Validate(Validator<JsonText>);

impl Validate {
    /// `schema` is the schema itself, or the path of its file.
    pub fn new(schema: &Value, document: &Document) -> Result<Self, String> {
        let (schema, location) = load(schema, document)?;
        Self::compile(&schema, &file_uri(&location), LocalFiles)
    }

    /// `references` supplies the schemas that `$ref` names, relative to `base_uri`.
    pub fn compile(schema: &Value, base_uri: &str, references: impl Retrieve + 'static) -> Result<Self, String> {
        let options = jsonschema::options_for::<JsonText>()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_STEPS))
            .with_base_uri(base_uri)
            .with_retriever(references);
        options.build(schema).map(Self).map_err(|error| match error.instance_path().as_str() {
            "" => format!("the schema is not valid: {error}"),
            place => format!("the schema is not valid at {place}: {error}"),
        })
    }

    /// Checks that `json` is JSON, and that it fits the schema.
    pub fn check(&self, json: &[u8]) -> Result<(), Failure> {
        let invalid = |detail: String| Failure::because(Reason::ValidationError, detail);
        let Ok(document) = JsonText::parse(json) else {
            // The validator reads numbers as floats, so it alone refuses some.
            return Err(diagnosis::diagnose(json)
                .map_or_else(|| invalid("a number is too large to be validated".into()), super::not_json));
        };
        if self.0.is_valid(document.root()) {
            return Ok(());
        }
        self.0.validate(document.root()).map_err(|error| invalid(explain(&error)))
    }
}

/// The field, what was expected and what was found. Of the record it shows keys, types and sizes, but no value.
#[cold]
fn explain(error: &ValidationError<'_>) -> String {
    let mut path: String = error.instance_path().segments().map(|segment| jq_segment(&segment)).collect();
    if !path.starts_with('.') {
        path.insert(0, '.');
    }
    let field = |name: &str| format!("{}{}", path.trim_end_matches('.'), jq_segment(&name.into()));
    let found = || kind_of(JsonType::from(&**error.instance()));
    let size = || match &**error.instance() {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        other => other.as_object().map_or(0, |fields| fields.len()),
    };
    let problem = match error.kind() {
        Kind::Required { property } => {
            return format!("{}: a required field is missing", field(property.as_str().unwrap_or_default()));
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let name = unexpected.first().map_or("", String::as_str);
            return format!("{}: the schema does not allow this field", field(name));
        }
        Kind::Type { kind: TypeKind::Single(kind) } => format!("expected {}, found {}", kind_of(*kind), found()),
        Kind::Type { kind: TypeKind::Multiple(kinds) } => {
            format!("expected {}, found {}", kinds.iter().map(kind_of).collect::<Vec<_>>().join(" or "), found())
        }
        Kind::Enum { options } => format!("expected one of {options}, found {} that is not listed", found()),
        Kind::Constant { expected_value } => format!("expected {expected_value}, found {} that differs", found()),
        Kind::Minimum { limit } => format!("expected at least {limit}, found less"),
        Kind::Maximum { limit } => format!("expected at most {limit}, found more"),
        Kind::ExclusiveMinimum { limit } => format!("expected more than {limit}, found that or less"),
        Kind::ExclusiveMaximum { limit } => format!("expected less than {limit}, found that or more"),
        Kind::MinLength { limit } => format!("expected at least {limit} characters, found {}", size()),
        Kind::MaxLength { limit } => format!("expected at most {limit} characters, found {}", size()),
        Kind::MinItems { limit } => format!("expected at least {limit} items, found {}", size()),
        Kind::MaxItems { limit } => format!("expected at most {limit} items, found {}", size()),
        Kind::Format { format } => format!("expected the format {format}, found {} in another form", found()),
        Kind::Pattern { pattern } => format!("expected a match for /{pattern}/, found a string that has none"),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            // The alternative that the value got furthest into is most likely the one that was meant.
            let nearest = context.iter().flatten().rev().max_by_key(|error| {
                (error.instance_path().segments().count(), !matches!(error.kind(), Kind::Type { .. }))
            });
            let nearest =
                nearest.map_or_else(String::new, |error| format!("; the nearest fails at {}", explain(error)));
            format!("found {} that fits none of the schema's alternatives{nearest}", found())
        }
        _ => error.masked_with(format!("found {} that", found())).to_string(),
    };
    format!("{}: {problem}", if path == "." { "the value" } else { &path })
}

pub fn jq_segment(segment: &LocationSegment<'_>) -> String {
    match segment {
        LocationSegment::Index(index) => format!("[{index}]"),
        LocationSegment::Property(name) => {
            let shown: String = name.chars().take(MAX_SHOWN_CHARS).collect();
            let is_plain = shown.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if is_plain && !shown.is_empty() { format!(".{shown}") } else { format!(".{}", Value::from(shown)) }
        }
    }
}

fn kind_of(kind: JsonType) -> &'static str {
    match kind {
        JsonType::Null => "null",
        JsonType::Boolean => "a boolean",
        JsonType::Integer => "an integer",
        JsonType::Number => "a number",
        JsonType::String => "a string",
        JsonType::Array => "an array",
        JsonType::Object => "an object",
    }
}

/// A schema that a file gives inline or by its path, and where it lies.
pub fn load(schema: &Value, document: &Document) -> Result<(Value, PathBuf), String> {
    match schema {
        Value::String(path) if !path.trim_start().starts_with('{') => {
            let path = document.resolve(path);
            Ok((read_schema(&path)?, path))
        }
        Value::String(text) => Ok((parse_schema(text, "the schema")?, document.resolve("inline"))),
        Value::Object(_) => Ok((schema.clone(), document.resolve("inline"))),
        _ => Err("expected a JSON Schema, or the path of its file".into()),
    }
}

fn read_schema(path: &Path) -> Result<Value, String> {
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml")) {
        return Document::read(path).and_then(|document| document.parse()).map_err(|error| error.to_string());
    }
    parse_schema(&yaml::read_text(path)?, &path.display().to_string())
}

fn parse_schema(text: &str, name: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("{name} is not JSON: {error}"))
}

fn file_uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    format!("file://{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
}

/// A pipeline must start the same way with or without a network, so nothing is downloaded.
struct LocalFiles;

impl Retrieve for LocalFiles {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        if uri.scheme().as_str() != "file" {
            return Err("schemas are never downloaded; save it beside this one and refer to it by its path".into());
        }
        Ok(read_schema(&PathBuf::from(&*percent_decode_str(uri.path().as_str()).decode_utf8()?))?)
    }
}
