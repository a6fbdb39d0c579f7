//! Protobuf to JSON and back, in the standard mapping but with the schema's own field names and plain numbers.

mod imports;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions, Value};
use serde_json::ser::{CompactFormatter, Formatter};
use siding_core::diagnosis::MAX_DEPTH;

use super::frame::Frame;
use super::limits;
use super::schema::Source;

/// A zero amount is written out, since a missing one reads as unknown.
const AS_JSON: SerializeOptions =
    SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);

pub struct Protobuf(FileDescriptor);

impl Protobuf {
    pub fn compile(source: &Source) -> Result<Self, String> {
        imports::compile(source).map(Self)
    }

    pub fn to_json(&self, frame: &Frame<'_>) -> Result<Vec<u8>, String> {
        let (descriptor, body) = self.locate(frame)?;
        let message = DynamicMessage::decode(descriptor, body).map_err(|error| error.to_string())?;
        write_json(&message, limits::json_bytes(body.len()))
    }

    /// `json` as the same type of message as the frame's. Also returns the length of the body that it replaces.
    pub fn encode(&self, frame: &Frame<'_>, json: &[u8]) -> Result<(Vec<u8>, usize), String> {
        let (descriptor, body) = self.locate(frame)?;
        let original = DynamicMessage::decode(descriptor.clone(), body).map_err(|error| error.to_string())?;
        if has_unknown_fields(&original) {
            return Err("the record has fields that its schema lacks, and a repair would drop them".to_owned());
        }
        Ok((read_json(descriptor, json)?.encode_to_vec(), body.len()))
    }

    fn locate<'a>(&self, frame: &Frame<'a>) -> Result<(MessageDescriptor, &'a [u8]), String> {
        let (path, body) = frame.message_path().ok_or("the message indexes after the schema id are malformed")?;
        let top = self.0.messages().nth(path[0]);
        let found = path[1..].iter().fold(top, |outer, &index| nested(&outer?, index));
        Ok((found.ok_or("the message indexes after the schema id name no message of the schema")?, body))
    }
}

/// Java's serializer counts the messages that the schema spells out; Python's also counts a map's hidden entry type.
fn nested(outer: &MessageDescriptor, index: usize) -> Option<MessageDescriptor> {
    let spelled_out = outer.child_messages().filter(|child| !child.is_map_entry()).nth(index);
    spelled_out.or_else(|| outer.child_messages().nth(index).filter(|child| !child.is_map_entry()))
}

fn has_unknown_fields(message: &DynamicMessage) -> bool {
    fn within(value: &Value) -> bool {
        match value {
            Value::Message(message) => has_unknown_fields(message),
            Value::List(items) => items.iter().any(within),
            Value::Map(entries) => entries.values().any(within),
            _ => false,
        }
    }
    message.unknown_fields().next().is_some() || message.fields().any(|(_, value)| within(value))
}

fn read_json(descriptor: MessageDescriptor, json: &[u8]) -> Result<DynamicMessage, String> {
    DynamicMessage::deserialize(descriptor, &mut serde_json::Deserializer::from_slice(json))
        .map_err(|error| error.to_string())
}

fn write_json(message: &DynamicMessage, limit: usize) -> Result<Vec<u8>, String> {
    let mut out = Bounded { json: Vec::with_capacity(512), limit };
    let mut serializer = serde_json::Serializer::with_formatter(&mut out, Shallow(0));
    message.serialize_with_options(&mut serializer, &AS_JSON).map_err(|error| error.to_string())?;
    Ok(out.json)
}

struct Bounded {
    json: Vec<u8>,
    limit: usize,
}

impl Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.json.len() + bytes.len() > self.limit {
            return Err(io::Error::other(limits::too_large(self.limit)));
        }
        self.json.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Counts depth while writing. The decoder's own limit starts afresh inside each `Any`, so it cannot guard the stack.
struct Shallow(usize);

impl Shallow {
    fn descend(&mut self) -> io::Result<()> {
        self.0 += 1;
        if self.0 <= MAX_DEPTH { Ok(()) } else { Err(io::Error::other(limits::too_deep())) }
    }
}

impl Formatter for Shallow {
    fn begin_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| CompactFormatter.begin_array(writer))
    }

    fn end_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 -= 1;
        CompactFormatter.end_array(writer)
    }

    fn begin_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.descend().and_then(|()| CompactFormatter.begin_object(writer))
    }

    fn end_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.0 -= 1;
        CompactFormatter.end_object(writer)
    }
}
