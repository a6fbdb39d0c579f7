//! A Kafka record, byte for byte.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

/// A record's place in its partition.
pub type Offset = i64;

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub partition: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.topic, self.partition)
    }
}

/// One header. Names repeat, need not be UTF-8, and a null value is not an empty one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    pub fn text(name: &'a str, value: &'a str) -> Self {
        Self { name: name.as_bytes(), value: Some(value.as_bytes()) }
    }
}

/// Kafka's lengths are 31 bits, which leaves this one free to mean null.
const NULL: u32 = u32::MAX;
const HEADER_LENGTHS: usize = 8;

/// A record in one allocation of its own, so that one which waits pins no fetch buffer. Clones share it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    pub offset: Offset,
    /// Milliseconds since the epoch.
    pub timestamp: Option<i64>,
    /// The key, the value, then each header behind its two lengths.
    bytes: Bytes,
    key_len: u32,
    value_len: u32,
}

impl Record {
    pub fn new(
        offset: Offset,
        timestamp: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> Self {
        let header_bytes: usize =
            headers.iter().map(|header| HEADER_LENGTHS + header.name.len() + or_empty(header.value).len()).sum();
        let mut bytes = Vec::with_capacity(or_empty(key).len() + or_empty(value).len() + header_bytes);
        bytes.extend_from_slice(or_empty(key));
        bytes.extend_from_slice(or_empty(value));
        for header in headers {
            bytes.extend_from_slice(&stored_len(Some(header.name)).to_ne_bytes());
            bytes.extend_from_slice(&stored_len(header.value).to_ne_bytes());
            bytes.extend_from_slice(header.name);
            bytes.extend_from_slice(or_empty(header.value));
        }
        Self { offset, timestamp, bytes: bytes.into(), key_len: stored_len(key), value_len: stored_len(value) }
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        (self.key_len != NULL).then(|| &self.bytes[..self.value_start()])
    }

    /// `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        (self.value_len != NULL).then(|| &self.bytes[self.value_start()..self.headers_start()])
    }

    /// The value without a copy, for whatever must outlive this borrow.
    pub fn shared_value(&self) -> Option<Bytes> {
        (self.value_len != NULL).then(|| self.bytes.slice(self.value_start()..self.headers_start()))
    }

    /// The headers in wire order.
    #[inline]
    pub fn headers(&self) -> Headers<'_> {
        Headers(&self.bytes[self.headers_start()..])
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers().filter(|header| header.name == name.as_bytes()).last()?.value
    }

    /// The bytes of key, value and headers together.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn value_start(&self) -> usize {
        present_len(self.key_len)
    }

    #[inline]
    fn headers_start(&self) -> usize {
        self.value_start() + present_len(self.value_len)
    }
}

/// Leaves the payload out, so that it cannot reach a log.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("offset", &self.offset).field("size", &self.size()).finish_non_exhaustive()
    }
}

/// See [`Record::headers`].
#[derive(Clone)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = Header<'a>;

    #[inline]
    fn next(&mut self) -> Option<Header<'a>> {
        let (name_len, rest) = self.0.split_first_chunk()?;
        let (value_len, rest) = rest.split_first_chunk()?;
        let value_len = u32::from_ne_bytes(*value_len);
        let (name, rest) = rest.split_at(u32::from_ne_bytes(*name_len) as usize);
        let (value, rest) = rest.split_at(present_len(value_len));
        self.0 = rest;
        Some(Header { name, value: (value_len != NULL).then_some(value) })
    }
}

fn or_empty(bytes: Option<&[u8]>) -> &[u8] {
    bytes.unwrap_or_default()
}

fn stored_len(bytes: Option<&[u8]>) -> u32 {
    bytes.map_or(NULL, |bytes| bytes.len() as u32)
}

#[inline]
fn present_len(stored: u32) -> usize {
    if stored == NULL { 0 } else { stored as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nulls_empties_and_repeats_stay_apart() {
        let headers = [
            Header { name: b"a", value: None },
            Header { name: b"a", value: Some(b"") },
            Header { name: b"\xff", value: Some(b"\0") },
        ];
        let record = Record::new(1, None, None, Some(b""), &headers);
        assert_eq!((record.key(), record.value()), (None, Some(&b""[..])));
        assert_eq!(record.headers().collect::<Vec<_>>(), headers);

        let tombstone = Record::new(1, None, Some(b"k"), None, &[]);
        assert_eq!((tombstone.key(), tombstone.shared_value()), (Some(&b"k"[..]), None));
    }
}
