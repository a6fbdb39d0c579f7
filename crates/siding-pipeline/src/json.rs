//! Writing JSON text.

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
