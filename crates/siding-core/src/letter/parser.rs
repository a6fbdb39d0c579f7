//! Reading a record as a dead letter.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashMap;

use super::dialect::{FIELDS, Field, JAVA_BYTES, Quirk, SPRING_KEY_TYPE, SPRING_VALUE_TYPE};
use super::layout::{HeaderName, Layout};
use super::trace::{self, text};
use super::{Letter, Payload, Source, UNKNOWN_REASON, is_topic_name, mask};
use crate::Record;
use crate::diagnosis::{self, Format};

/// The layouts are forgotten once they describe this many headers, as when every letter has names of its own.
const MOST_REMEMBERED_HEADERS: usize = 100_000;
const MAX_REASON_BYTES: usize = 200;

/// What the user knows of letters that do not say it themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// The source of letters that name none.
    pub assume_source: Option<String>,
    pub headers: Vec<HeaderName>,
}

/// Reads letters of any dialect. No record is refused: what it does not say is unknown.
#[derive(Default)]
pub struct Parser {
    hints: Hints,
    /// By a hash of the header names.
    layouts: HashMap<u64, Layout>,
    remembered_headers: usize,
}

impl Parser {
    pub fn new(hints: Hints) -> Self {
        Self { hints, ..Self::default() }
    }

    pub fn read<'a>(&'a mut self, partition: i32, record: &'a Record) -> Letter<'a> {
        if self.remembered_headers > MOST_REMEMBERED_HEADERS {
            self.layouts.clear();
            self.remembered_headers = 0;
        }
        let mut names = self.layouts.hasher().build_hasher();
        for header in record.headers() {
            names.write_usize(header.name.len());
            names.write(header.name);
        }
        let layout = &*self.layouts.entry(names.finish()).or_insert_with(|| {
            let names: Vec<_> = record.headers().map(|header| header.name).collect();
            self.remembered_headers += names.len() + 10;
            Layout::of(&names, &self.hints.headers)
        });
        let mut fields = Fields { values: [None; FIELDS], layout };
        for (header, role) in record.headers().zip(&layout.roles) {
            if let Some(field) = role {
                fields.values[*field as usize] = header.value;
            }
        }

        let source = fields.source(self.hints.assume_source.as_deref());
        let (key, value, payload) = fields.payload(record, source);
        let (reason, detail) = fields.failure(value.as_deref());
        Letter {
            partition,
            record,
            writer: layout.writer,
            reason,
            detail,
            trace: fields.get(Field::Trace),
            source,
            group: fields.name(Field::Group),
            attempts: fields.attempts(),
            payload,
            key,
            value,
            layout,
        }
    }
}

struct Fields<'a> {
    values: [Option<&'a [u8]>; FIELDS],
    layout: &'a Layout,
}

type Bytes<'a> = Option<Cow<'a, [u8]>>;

impl<'a> Fields<'a> {
    #[inline]
    fn get(&self, field: Field) -> Option<&'a [u8]> {
        self.values[field as usize].filter(|value| !value.is_empty())
    }

    #[inline]
    fn name(&self, field: Field) -> Option<&'a str> {
        str::from_utf8(self.get(field)?).ok().filter(|name| name.len() <= 255)
    }

    /// Writers put -1 for what they do not know.
    #[inline]
    fn number(&self, field: Field) -> Option<i64> {
        let bytes = self.get(field)?;
        if self.layout.has(Quirk::BinaryNumbers) {
            return big_endian(bytes);
        }
        // The text `1234` is also four bytes, so hand-rolled headers are binary only when they cannot be text.
        let is_binary = matches!(bytes, [0, _, _, _] | [0, _, _, _, _, _, _, _]);
        if is_binary { big_endian(bytes) } else { decimal(bytes.trim_ascii()) }
    }

    fn source(&self, assumed: Option<&'a str>) -> Source<'a> {
        let offset = self.number(Field::Offset);
        let partition = self.number(Field::Partition);
        let partition = partition.filter(|_| !(self.layout.has(Quirk::OffsetAsPartition) && partition == offset));
        Source {
            topic: self.name(Field::Topic).filter(|name| is_topic_name(name)).or(assumed),
            partition: partition.and_then(|partition| partition.try_into().ok()),
            offset,
            timestamp: self.number(Field::Timestamp),
        }
    }

    fn attempts(&self) -> Option<i64> {
        let count = self.number(Field::Attempts)?;
        let [more, fewer] = [Quirk::CountsRetries, Quirk::CountsNextAttempt].map(|quirk| self.layout.has(quirk) as i64);
        Some(count.saturating_add(more - fewer))
    }

    /// SmallRye leaves these headers on a record, so they count only when they are about this hop's source.
    fn failed_to_decode(&self) -> Option<&'a [u8]> {
        self.get(Field::DecodeReason).filter(|_| self.get(Field::DecodeTopic) == self.get(Field::Topic))
    }

    fn payload(&self, record: &'a Record, source: Source<'a>) -> (Bytes<'a>, Bytes<'a>, Payload) {
        let (mut key, mut value) = (record.key().map(Cow::Borrowed), record.value().map(Cow::Borrowed));
        let mut missing = value.is_none() && self.layout.has(Quirk::NullMeansMissing);
        if self.layout.typed {
            for (bytes, type_header) in [(&mut key, SPRING_KEY_TYPE), (&mut value, SPRING_VALUE_TYPE)] {
                if record.header(type_header) == Some(JAVA_BYTES)
                    && let Some(raw) = bytes.as_deref().and_then(unquote_base64)
                {
                    *bytes = Some(raw.into());
                }
            }
        }
        if self.failed_to_decode().is_some() {
            match self.values[Field::DecodeValue as usize] {
                Some(raw) => value = Some(raw.into()),
                // When only the key failed, its bytes took the value's place.
                None => missing |= value.is_none() || self.get(Field::DecodeFailedOnKey).is_some(),
            }
        }
        if self.layout.has(Quirk::ReplacesKey) && key.as_deref().and_then(decimal) == source.partition.map(i64::from) {
            missing |= key.is_some() && self.values[Field::Key as usize].is_none();
            key = self.get(Field::Key).map(Cow::Borrowed);
        }
        let present = if self.layout.has(Quirk::DropsHeaders) { Payload::WithoutHeaders } else { Payload::Whole };
        (key, value, if missing { Payload::Missing } else { present })
    }

    /// The reason and the detail, from as near the root as the letter goes.
    fn failure(&self, value: Option<&[u8]>) -> (Cow<'a, str>, Cow<'a, str>) {
        if let Some(reason) = self.failed_to_decode() {
            let (class, message) = trace::split_class(reason).unwrap_or(("RecordDeserializationException", reason));
            return (class.into(), text(self.get(Field::DecodeCause).unwrap_or(message)));
        }
        let class = self.get(Field::CauseClass).or(self.get(Field::Class));
        let message = self.get(Field::CauseMessage).or(self.get(Field::Message));
        // Hand-rolled writers often put a whole trace where a message belongs.
        let trace = self.get(Field::Trace).or(message.filter(|_| class.is_none()));
        if let Some((class, message)) = trace.and_then(trace::root) {
            return (cut(class.into()), message);
        }
        let Some(class) = class else {
            return (UNKNOWN_REASON.into(), message.map_or_else(|| describe_bytes(value), text));
        };
        if memchr::memchr(b' ', class).is_none() {
            return (cut(text(class)), message.map(text).unwrap_or_default());
        }
        if let Some((class, its_message)) = trace::root(class) {
            return (cut(class.into()), message.map_or(its_message, text));
        }
        // A sentence in the reason's place can hold ids too.
        let mut reason = String::new();
        mask::mask(&text(class), &mut reason);
        let sentence = Some(class).filter(|_| reason.as_bytes() != class);
        (cut(reason.into()), message.or(sentence).map(text).unwrap_or_default())
    }
}

#[inline]
fn cut(reason: Cow<'_, str>) -> Cow<'_, str> {
    match reason.len() > MAX_REASON_BYTES {
        true => reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned().into(),
        false => reason,
    }
}

/// Stands in for the detail of a letter that says nothing of its failure.
fn describe_bytes(value: Option<&[u8]>) -> Cow<'static, str> {
    let Some(value) = value else { return "the value is null".into() };
    match (diagnosis::check_json(value), Format::of(value)) {
        (Ok(()), _) => "the value is well-formed JSON".into(),
        (Err(diagnosis), Format::Json) => diagnosis.to_string().into(),
        (Err(_), format @ Format::Confluent { .. }) => format!("the value is in {format}").into(),
        (Err(_), format) => format!("the value is {format}").into(),
    }
}

#[inline]
fn decimal(digits: &[u8]) -> Option<i64> {
    let fits = (1..=18).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    fits.then(|| digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
}

fn big_endian(bytes: &[u8]) -> Option<i64> {
    (bytes.len() <= 8 && bytes[0] < 0x80).then(|| bytes.iter().fold(0, |number, &byte| number << 8 | i64::from(byte)))
}

fn unquote_base64(json: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(json.strip_prefix(b"\"")?.strip_suffix(b"\"")?).ok()
}

#[cfg(test)]
mod tests;
