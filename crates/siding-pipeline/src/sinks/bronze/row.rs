//! What a file says of one record, whatever its format.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use siding::sink::Item;
use siding_core::diagnosis;

const DAY_MS: i64 = 86_400_000;
/// In the year 9999. A later timestamp is in the wrong unit, and many readers fail on it.
const LAST_MS: i64 = 253_402_000_000_000;

pub struct Row<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<Timestamp>,
    pub key: Cell<'a>,
    pub value: Cell<'a>,
}

pub enum Cell<'a> {
    Null,
    /// UTF-8 for a key, JSON for a value.
    Text(&'a [u8]),
    /// Any other bytes, which go in a column of their own.
    Base64(String),
}

impl<'a> Row<'a> {
    #[inline]
    pub fn of(item: &'a Item<'a>, value_is_json: bool) -> Self {
        let milliseconds = item.record.timestamp.filter(|ms| (0..LAST_MS).contains(ms));
        Self {
            topic: &item.source.topic,
            partition: item.source.partition,
            offset: item.record.offset,
            timestamp: milliseconds.and_then(|ms| Timestamp::from_millisecond(ms).ok()),
            key: Cell::of(item.record.key(), |key| key.is_ascii() || str::from_utf8(key).is_ok()),
            value: Cell::of(item.value(), |value| value_is_json || diagnosis::is_json(value)),
        }
    }

    /// Days since 1970 in UTC. A record with no usable timestamp is filed under today.
    #[inline]
    pub fn day(&self) -> i64 {
        self.timestamp.unwrap_or_else(Timestamp::now).as_millisecond() / DAY_MS
    }
}

pub fn date(day: i64) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_millisecond(day * DAY_MS).unwrap_or_default()).date()
}

impl<'a> Cell<'a> {
    #[inline]
    fn of(bytes: Option<&'a [u8]>, is_text: impl FnOnce(&[u8]) -> bool) -> Self {
        match bytes {
            None => Self::Null,
            Some(bytes) if is_text(bytes) => Self::Text(bytes),
            Some(bytes) => Self::Base64(BASE64_STANDARD.encode(bytes)),
        }
    }

    #[inline]
    pub fn text(&self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn base64(&self) -> Option<&[u8]> {
        if let Self::Base64(text) = self { Some(text.as_bytes()) } else { None }
    }
}
