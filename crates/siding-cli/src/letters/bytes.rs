//! Keys, headers and values as lines for a terminal.

use siding_core::diagnosis::{self, Format};
use unicode_width::UnicodeWidthStr;

use crate::output::{counted, safe_bytes, shorten};

const SHOWN_TEXT_BYTES: usize = 2000;
const SHOWN_BINARY_BYTES: usize = 128;
/// How much is shown on each side of a bad byte.
const BEFORE_FLAW: usize = 48;
const AFTER_FLAW: usize = 24;

/// A key or a header's value, on one line.
pub fn inline(bytes: Option<&[u8]>, full: bool) -> String {
    match bytes {
        None => "(null)".into(),
        Some([]) => "(empty)".into(),
        Some(bytes) if full => safe_bytes(bytes),
        Some(bytes) => shorten(&safe_bytes(&bytes[..bytes.len().min(1000)]), 200).into_owned(),
    }
}

/// What a value is, then the value, then a mark at its first bad byte if it is broken JSON.
pub fn describe_value(value: Option<&[u8]>, full: bool) -> Vec<String> {
    let Some(value) = value else { return vec!["(null)".into()] };
    let format = Format::of(value);
    let is_text = matches!(format, Format::Json | Format::Text | Format::Empty);
    let most = if is_text { SHOWN_TEXT_BYTES } else { SHOWN_BINARY_BYTES };
    let shown = &value[..if full { value.len() } else { value.len().min(most) }];
    let flaw = diagnosis::check_json(value).err().filter(|_| format == Format::Json);

    let size = counted(value.len() as u64, "byte");
    let mut lines = vec![flaw.map_or_else(|| format!("{format}, {size}"), |flaw| format!("{size}; {flaw}"))];
    if matches!(format, Format::Confluent { .. }) {
        lines[0] += "; `siding show --registry URL` decodes it";
    }
    let excerpt = flaw.map(|flaw| Excerpt::around(value, flaw.position));
    if !is_text {
        lines.extend(shown.chunks(16).enumerate().map(|(row, bytes)| hex_row(row * 16, bytes)));
    } else if !value.is_empty() && !excerpt.as_ref().is_some_and(|excerpt| excerpt.is_whole) {
        lines.extend(shown.split(|&byte| byte == b'\n').map(safe_bytes));
    }
    if shown.len() < value.len() {
        lines.push(format!("… and {} more; --full shows all", counted((value.len() - shown.len()) as u64, "byte")));
    }
    lines.extend(excerpt.into_iter().flat_map(|excerpt| excerpt.lines));
    lines
}

struct Excerpt {
    /// The bytes, and the mark beneath them.
    lines: [String; 2],
    is_whole: bool,
}

impl Excerpt {
    fn around(value: &[u8], at: usize) -> Self {
        let at = at.min(value.len());
        let starts_a_character = |&at: &usize| value.get(at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let start = (at.saturating_sub(BEFORE_FLAW)..at).find(starts_a_character).unwrap_or(at);
        let end = value.len().min(at + AFTER_FLAW);
        let end = (end..end + 4).find(starts_a_character).unwrap_or(end);
        let dots = |is_cut| if is_cut { "…" } else { "" };
        let before = format!("{}{}", dots(start > 0), safe_bytes(&value[start..at]));
        let text = format!("{before}{}{}", safe_bytes(&value[at..end]), dots(end < value.len()));
        let mark = format!("{}^ byte {at}", " ".repeat(before.width()));
        Self { lines: [text, mark], is_whole: start == 0 && end == value.len() }
    }
}

fn hex_row(offset: usize, bytes: &[u8]) -> String {
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
    let text: String = bytes.iter().map(|&byte| if byte.is_ascii_graphic() { byte as char } else { '.' }).collect();
    format!("{offset:06x}  {hex:48} {text}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_stands_under_the_bad_byte_whatever_comes_before_it() {
        let lines = describe_value(Some("{\"大\u{9b}\":1}{}".as_bytes()), false);
        assert_eq!(lines[1..], [r#"{"大\u{9b}":1}{}"#, "              ^ byte 11"]);
    }

    #[test]
    fn binary_is_shown_as_hex() {
        let lines = describe_value(Some(b"\x1b[2J\xff"), false);
        assert_eq!(lines, ["binary data, 5 bytes", &format!("000000  {:48} .[2J.", "1b 5b 32 4a ff")]);
    }
}
