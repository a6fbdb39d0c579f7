//! What is wrong with the bytes of a payload.
//!
//! No sentence here quotes the payload, so all of them may go into logs and alerts. Positions count bytes from 0.

use std::fmt;

use jiter::{Jiter, JiterErrorType, JsonErrorType};

/// How deep arrays and objects may nest. It is `serde_json`'s limit, so every step and handler accepts the same.
pub const MAX_DEPTH: usize = 127;

/// Since Confluent Platform 8, a producer may name a value's schema in this header and leave the value bare.
pub const SCHEMA_HEADER: &str = "__value_schema_id";

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Why bytes are not one JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Empty,
    CutOff,
    SecondValue,
    InvalidUtf8,
    ByteOrderMark,
    TooDeep,
    /// Any other break of JSON's grammar, with what is wrong.
    Syntax(&'static str),
    Utf16,
    Gzip,
    Confluent {
        schema_id: u32,
    },
    Binary,
    Text,
}

/// What is wrong with a payload, and where. It displays as one sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub kind: Kind,
    /// The first byte that does not fit; the payload's length when it is cut off.
    pub position: usize,
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.position;
        match self.kind {
            Kind::Empty => write!(f, "the value is empty, where JSON was expected"),
            Kind::CutOff => write!(f, "the JSON is cut off after {at} bytes"),
            Kind::SecondValue => write!(f, "two JSON values are joined: a second value starts at byte {at}"),
            Kind::InvalidUtf8 => write!(f, "invalid UTF-8 at byte {at}; JSON must be written in UTF-8"),
            Kind::ByteOrderMark => write!(f, "the value starts with a byte-order mark, which JSON does not allow"),
            Kind::TooDeep => write!(f, "the JSON is nested more than {MAX_DEPTH} levels deep at byte {at}"),
            Kind::Syntax(problem) => write!(f, "invalid JSON at byte {at}: {problem}"),
            Kind::Utf16 => write!(f, "the value is UTF-16 text; JSON must be written in UTF-8"),
            Kind::Gzip => write!(f, "the value is gzip-compressed data, not JSON"),
            Kind::Confluent { schema_id } => {
                write!(f, "the value is in the Confluent Schema Registry's framing (schema id {schema_id}), not JSON")
            }
            Kind::Binary => write!(f, "the value is binary data, not JSON"),
            Kind::Text => write!(f, "the value is plain text, not JSON"),
        }
    }
}

impl std::error::Error for Diagnosis {}

/// What a payload looks like, for comparing a record with its neighbours. Broken JSON is still `Json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Format {
    Empty,
    Json,
    Utf16,
    Gzip,
    Confluent { schema_id: u32 },
    Binary,
    Text,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Self {
        let body = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start();
        let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        match *bytes {
            _ if body.is_empty() => Self::Empty,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Self::Utf16,
            [b'\t'..=b'~', 0, b'\t'..=b'~', 0, ..] | [0, b'\t'..=b'~', 0, b'\t'..=b'~', ..] => Self::Utf16,
            [0, a, b, c, d, ..] => Self::Confluent { schema_id: u32::from_be_bytes([a, b, c, d]) },
            _ if matches!(body[0], b'{' | b'[' | b'"') || is_json(body) => Self::Json,
            _ if body.iter().any(is_control) || str::from_utf8(body).is_err() => Self::Binary,
            _ => Self::Text,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("empty"),
            Self::Json => f.write_str("JSON"),
            Self::Utf16 => f.write_str("UTF-16 text"),
            Self::Gzip => f.write_str("gzip data"),
            Self::Confluent { schema_id } => write!(f, "Confluent framing with schema id {schema_id}"),
            Self::Binary => f.write_str("binary data"),
            Self::Text => f.write_str("plain text"),
        }
    }
}

/// Passes exactly one JSON value in UTF-8, nested no deeper than [`MAX_DEPTH`].
#[inline]
pub fn check_json(bytes: &[u8]) -> Result<(), Diagnosis> {
    if is_json(bytes) { Ok(()) } else { diagnose(bytes).map_or(Ok(()), Err) }
}

/// [`check_json`] without the diagnosis.
#[inline]
pub fn is_json(bytes: &[u8]) -> bool {
    let mut parser = Jiter::new(bytes);
    is_safe_to_parse(bytes) && parser.next_skip().is_ok() && parser.finish().is_ok()
}

/// The part of [`check_json`] that a parser does not do by itself: UTF-8 and depth.
#[inline]
pub fn is_safe_to_parse(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok() && too_deep_at(bytes).is_none()
}

/// Runs a parser that checks the grammar of all of `bytes`, and does the rest of [`check_json`] around it.
#[inline]
pub fn parse_strictly<T>(bytes: &[u8], parse: impl FnOnce() -> Option<T>) -> Result<T, Diagnosis> {
    let unexplained = Diagnosis { kind: Kind::Syntax("expected a value"), position: 0 };
    is_safe_to_parse(bytes).then(parse).flatten().ok_or_else(|| diagnose(bytes).unwrap_or(unexplained))
}

/// Why `bytes` fail [`check_json`], if they do.
#[cold]
pub fn diagnose(bytes: &[u8]) -> Option<Diagnosis> {
    let kind = match Format::of(bytes) {
        Format::Json if bytes.starts_with(BYTE_ORDER_MARK) => Kind::ByteOrderMark,
        Format::Json => return first_flaw(bytes),
        Format::Empty => Kind::Empty,
        Format::Utf16 => Kind::Utf16,
        Format::Gzip => Kind::Gzip,
        Format::Confluent { schema_id } => Kind::Confluent { schema_id },
        Format::Binary => Kind::Binary,
        Format::Text => Kind::Text,
    };
    Some(Diagnosis { kind, position: 0 })
}

fn first_flaw(bytes: &[u8]) -> Option<Diagnosis> {
    let at = |kind, position| Diagnosis { kind, position };
    // A character that the end of the payload cuts in two is left to the grammar, which calls that cut off.
    let encoding = str::from_utf8(bytes).err().filter(|error| error.error_len().is_some());
    let encoding = encoding.map(|error| at(Kind::InvalidUtf8, error.valid_up_to()));
    let depth = too_deep_at(bytes).map(|position| at(Kind::TooDeep, position));

    let mut parser = Jiter::new(bytes);
    let grammar = match parser.next_skip() {
        Err(error) => Some(match error.error_type {
            JiterErrorType::JsonError(problem) => match syntax_problem(&problem) {
                Some(problem) => at(Kind::Syntax(problem), error.index),
                None => at(Kind::CutOff, bytes.len()),
            },
            JiterErrorType::WrongType { .. } => at(Kind::Syntax("expected a value"), error.index),
        }),
        Ok(()) => parser.peek().ok().map(|next| match next.into_inner() {
            b'{' | b'[' | b'"' => at(Kind::SecondValue, parser.current_index()),
            _ => at(Kind::Syntax("other bytes follow the value"), parser.current_index()),
        }),
    };
    [encoding, depth, grammar].into_iter().flatten().min_by_key(|flaw| flaw.position)
}

/// `None` when the input merely ended.
fn syntax_problem(error: &JsonErrorType) -> Option<&'static str> {
    use JsonErrorType::*;
    Some(match error {
        EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue => return None,
        ExpectedColon => "expected a colon after the key",
        ExpectedListCommaOrEnd => "expected a comma or the end of the array",
        ExpectedObjectCommaOrEnd => "expected a comma or the end of the object",
        InvalidEscape => "a string has an unknown escape",
        InvalidNumber => "a number is malformed",
        NumberOutOfRange => "a number has too many digits",
        ControlCharacterWhileParsingString => "a string has an unescaped line break or control character",
        KeyMustBeAString => "a key must be in double quotes",
        InvalidUnicodeCodePoint | LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape => {
            "a string has half of a surrogate pair"
        }
        TrailingComma => "a comma has nothing after it",
        _ => "expected a value",
    })
}

/// The first bracket that opens a level beyond the limit.
#[inline]
fn too_deep_at(bytes: &[u8]) -> Option<usize> {
    // Most payloads have too few brackets to be too deep, and this count compiles to vector instructions.
    let in_chunk = |chunk: &[u8]| chunk.iter().fold(0u8, |sum, byte| sum.wrapping_add(u8::from(byte | 0x20 == b'{')));
    if bytes.chunks(224).map(|chunk| usize::from(in_chunk(chunk))).sum::<usize>() <= MAX_DEPTH {
        return None;
    }
    let (mut depth, mut at) = (0usize, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = closing_quote(bytes, at + 1)?,
            b'[' | b'{' if depth == MAX_DEPTH => return Some(at),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    None
}

fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn nested(depth: usize) -> Vec<u8> {
        ["[".repeat(depth), "]".repeat(depth)].concat().into_bytes()
    }

    #[test]
    fn each_flaw_has_its_kind_and_position() {
        let cases: [(&[u8], Kind, usize); 15] = [
            (b"", Kind::Empty, 0),
            (b" \r\n", Kind::Empty, 0),
            (br#"{"a":1}{"a":2}"#, Kind::SecondValue, 7),
            (b"{}\n{}", Kind::SecondValue, 3),
            (br#"{"a":"b"#, Kind::CutOff, 7),
            (b"{\"a\":\"\xc3", Kind::CutOff, 7),
            (b"{\"a\":\"S\xe3o\"}", Kind::InvalidUtf8, 7),
            (b"\xef\xbb\xbf{}", Kind::ByteOrderMark, 0),
            (&nested(100_000), Kind::TooDeep, MAX_DEPTH),
            (b"{'a':1}", Kind::Syntax("a key must be in double quotes"), 1),
            (b"{\0}\0", Kind::Utf16, 0),
            (b"\x1f\x8b\x08", Kind::Gzip, 0),
            (b"\0\0\0\x01\x02\x06abc", Kind::Confluent { schema_id: 258 }, 0),
            (b"\x08\x96\x01", Kind::Binary, 0),
            (b"null pointer", Kind::Text, 0),
        ];
        for (bytes, kind, position) in cases {
            assert_eq!(check_json(bytes), Err(Diagnosis { kind, position }));
        }
    }

    #[test]
    fn the_depth_limit_is_exact_and_ignores_strings() {
        assert!(is_json(&nested(MAX_DEPTH)) && !is_json(&nested(MAX_DEPTH + 1)));
        assert!(is_json(format!(r#"["\"{}"]"#, "[".repeat(500)).as_bytes()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_document_is_judged_as_serde_json_judges_it(at in 0..60usize, byte: u8, keep in 1..120usize) {
            let mut bytes = r#"{"a": [1, -2.50, true, null], "é\n": {"b": "\u00e9\ud83d\ude00"}} "#.as_bytes().to_vec();
            bytes[at] = byte;
            bytes.truncate(keep);
            let valid = serde_json::from_slice::<serde_json::Value>(&bytes).is_ok();
            prop_assert_eq!((is_json(&bytes), diagnose(&bytes).is_none()), (valid, valid));
        }
    }
}
