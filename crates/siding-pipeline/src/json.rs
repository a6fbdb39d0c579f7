//! Writing JSON text.

use siding_core::{Failure, diagnosis};

/// Appends `text` as a JSON string. Bytes beyond ASCII are copied as they are.
#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    let needs_escape = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    out.reserve(text.len() + 2);
    out.push(b'"');
    // No early exit, so that the usual case is checked with vector instructions.
    if !text.iter().fold(false, |found, &byte| found | needs_escape(byte)) {
        out.extend_from_slice(text);
    } else {
        for &byte in text {
            match byte {
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                b'\t' => out.extend_from_slice(b"\\t"),
                ..b' ' => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
                _ => out.push(byte),
            }
        }
    }
    out.push(b'"');
}

/// Appends a value without a line break in it, and `null` for a tombstone. Only JSON can lose its line breaks.
#[inline]
pub fn write_on_one_line(out: &mut Vec<u8>, value: Option<&[u8]>) -> Result<(), Failure> {
    let value = value.unwrap_or(b"null");
    if memchr::memchr2(b'\n', b'\r', value).is_none() {
        out.extend_from_slice(value);
    } else if diagnosis::is_json(value) {
        // A string cannot hold a raw line break, so the spaces around one are indentation.
        value.split(|&byte| byte == b'\n' || byte == b'\r').for_each(|line| out.extend_from_slice(line.trim_ascii()));
    } else {
        return Err(Failure::bad_record("the value is not JSON and has a line break, so it cannot be one line"));
    }
    Ok(())
}
