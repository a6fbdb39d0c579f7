//! Confluent's framing: which schema a value was written with, and where its body starts.

use std::fmt;

use siding_core::Record;
use siding_core::diagnosis::{Format, SCHEMA_HEADER};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(i32),
    Guid(Uuid),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(f, "schema id {id}"),
            Self::Guid(guid) => write!(f, "schema {guid}"),
        }
    }
}

pub struct Frame<'a> {
    pub id: SchemaId,
    /// What follows the id, in the value or in the header.
    rest: &'a [u8],
    /// The whole value, if the id is in the header.
    bare: Option<&'a [u8]>,
}

impl<'a> Frame<'a> {
    /// The frame of `value`, which belongs to `record`.
    pub fn of(record: &'a Record, value: &'a [u8]) -> Result<Self, String> {
        match record.header(SCHEMA_HEADER) {
            Some(header) => split_id(header)
                .map(|(id, rest)| Self { id, rest, bare: Some(value) })
                .ok_or_else(|| format!("the header {SCHEMA_HEADER} holds no schema id")),
            None => split_id(value).map(|(id, rest)| Self { id, rest, bare: None }).ok_or_else(|| {
                let found = match Format::of(value) {
                    Format::Confluent { .. } => Format::Binary,
                    format => format,
                };
                format!("the value does not start with a schema id: it is {found}")
            }),
        }
    }

    pub fn body(&self) -> &'a [u8] {
        self.bare.unwrap_or(self.rest)
    }

    /// Protobuf's frame goes on with the path to a message type within the schema. Returns that and the body.
    #[cfg(feature = "protobuf")]
    pub fn message_path(&self) -> Option<(Vec<usize>, &'a [u8])> {
        let mut rest = self.rest;
        let mut next = || usize::try_from(super::varint::read(&mut rest)?).ok();
        let path = match next()? {
            0 => vec![0],
            count @ ..=siding_core::diagnosis::MAX_DEPTH => (0..count).map(|_| next()).collect::<Option<_>>()?,
            _ => return None,
        };
        Some((path, self.bare.unwrap_or(rest)))
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            let id = i32::from_be_bytes(*id);
            (id >= 0).then_some((SchemaId::Number(id), rest))
        }
        (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (SchemaId::Guid(Uuid::from_bytes(*guid)), rest)),
        _ => None,
    }
}
