//! A record's key, headers and value. JSON is laid out and never parsed, so numbers keep their digits.

use std::collections::HashSet;

use maud::{Markup, html};
use siding_core::diagnosis::{self, Format};
use siding_core::{Header, Record};

use super::parts;
use crate::letters::{Payloads, describe_value, inline};
use crate::output::{count, counted, safe, safe_bytes, shorten};

const SHOWN_BYTES: usize = 32 << 10;
const SHOWN_LINES: usize = 1500;
const SHOWN_HEADERS: usize = 200;
const SHOWN_HEADER_BYTES: usize = 1024;

/// The value as it decodes, and as it lies in Kafka.
pub fn section(record: &Record, payloads: &Payloads) -> Markup {
    let Some(value) = record.value() else {
        return html! { p.muted { "The value is null: a tombstone." } };
    };
    let decoded = payloads.decode(record);
    let json = decoded.as_ref().ok().and_then(Option::as_deref).and_then(lay_out);
    let format = Format::of(value);
    let flaw = diagnosis::check_json(value).err().filter(|_| format == Format::Json);
    html! {
        @if let Err(why) = &decoded { (parts::notice("bad", safe(why.detail()))) }
        @if let Some(flaw) = flaw { (parts::notice("bad", html! { span.sentence { (flaw) } })) }
        @if let Some(lines) = &json {
            pre.json { @for line in lines { (line.render(false)) } }
        } @else if decoded.is_ok() && matches!(format, Format::Confluent { .. }) {
            (parts::notice("info", "To decode it, start siding watch with --registry."))
        }
        details #raw open[json.is_none()] {
            summary { "Raw: " (format) ", " (counted(value.len() as u64, "byte")) }
            @if matches!(format, Format::Json | Format::Text | Format::Empty) {
                (text(value, flaw.map(|flaw| flaw.position)))
            } @else {
                pre.hex { (describe_value(Some(&value[..value.len().min(4096)]), true)[1..].join("\n")) }
                @if value.len() > 4096 { p.muted { "These are the first 4,096 bytes." } }
            }
        }
    }
}

/// As much as fits around the bad byte, with that marked.
fn text(value: &[u8], flaw: Option<usize>) -> Markup {
    let at = flaw.unwrap_or(0).min(value.len());
    let start = if value.len() > SHOWN_BYTES { at.saturating_sub(600) } else { 0 };
    let end = value.len().min(start + SHOWN_BYTES);
    let first = value[at..end].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    let after = end.min(at + first.map_or(1, char::len_utf8));
    html! {
        pre {
            @if start > 0 { span.muted { "(" (counted(start as u64, "byte")) ") … " } }
            (safe_bytes(&value[start..at]))
            @if flaw.is_some() {
                mark title={ "Byte " (at) } { (safe_bytes(&value[at..after])) @if at == after { "cut off" } }
            } @else { (safe_bytes(&value[at..after])) }
            (safe_bytes(&value[after..end]))
            @if end < value.len() { span.muted { " … (" (counted((value.len() - end) as u64, "more byte")) ")" } }
        }
    }
}

pub fn headers<'a>(headers: impl Iterator<Item = Header<'a>>) -> Markup {
    let headers: Vec<_> = headers.collect();
    html! {
        @if headers.is_empty() { p.muted { "None." } }
        dl.headers.mono {
            @for header in headers.iter().take(SHOWN_HEADERS) {
                dt { (inline(Some(header.name), false)) }
                dd { (inline(header.value, header.value.is_some_and(|it| it.len() <= SHOWN_HEADER_BYTES))) }
            }
        }
        @if headers.len() > SHOWN_HEADERS {
            p.muted { "And " (count((headers.len() - SHOWN_HEADERS) as u64)) " more." }
        }
    }
}

/// Two values side by side, with the lines marked that only one has.
pub fn compared(before: &[u8], after: &[u8]) -> Markup {
    let lines = |bytes: &[u8]| {
        let text = || safe_bytes(&bytes[..bytes.len().min(SHOWN_BYTES)]);
        lay_out(bytes).unwrap_or_else(|| vec![Line { value: text(), ..Line::default() }])
    };
    let (before, after) = (lines(before), lines(after));
    html! {
        .compared {
            @for (name, class, own, other) in
                [("Before", "before", &before, &after), ("After", "after", &after, &before)] {
                @let kept = other.iter().map(Line::content).collect::<HashSet<_>>();
                div {
                    h3 { (name) }
                    pre.json.(class) { @for line in own { (line.render(!kept.contains(&line.content()))) } }
                }
            }
        }
    }
}

/// The names of an object's own fields that hold one value each, as JSON strings.
pub fn plain_fields(json: &[u8]) -> Vec<String> {
    let lines = lay_out(json).unwrap_or_default().into_iter();
    lines.filter(|line| line.depth == 1 && !line.value.starts_with(['{', '['])).filter_map(|line| line.name).collect()
}

#[derive(Default)]
struct Line {
    depth: usize,
    name: Option<String>,
    value: String,
    has_comma: bool,
}

impl Line {
    fn content(&self) -> (usize, Option<&str>, &str) {
        (self.depth, self.name.as_deref(), &self.value)
    }

    fn render(&self, is_changed: bool) -> Markup {
        let is_literal = self.value.starts_with(|first: char| first == '-' || first.is_ascii_alphanumeric());
        html! {
            span.line.changed[is_changed] {
                ("  ".repeat(self.depth))
                @if let Some(name) = &self.name { span.name { (safe(name)) } ": " }
                span.string[self.value.starts_with('"')].literal[is_literal] { (safe(&self.value)) }
                @if self.has_comma { "," }
            }
        }
    }
}

/// `None` unless it is well-formed.
fn lay_out(json: &[u8]) -> Option<Vec<Line>> {
    let mut rest = str::from_utf8(json).ok().filter(|_| diagnosis::is_json(json))?.trim_ascii();
    let (mut lines, mut depth, mut name, mut room) = (Vec::<Line>::new(), 0, None, SHOWN_BYTES * 4);
    while !rest.is_empty() {
        if lines.len() >= SHOWN_LINES || room == 0 {
            lines.push(Line {
                depth,
                value: format!("… ({})", counted(rest.len() as u64, "more byte")),
                ..Line::default()
            });
            break;
        }
        let (token, after) = rest.split_at(token_length(rest));
        rest = after.trim_ascii_start();
        match (token, lines.last_mut()) {
            (":", _) => name = lines.pop().map(|line| line.value),
            (",", Some(line)) => line.has_comma = true,
            ("}" | "]", Some(line)) if matches!(&*line.value, "{" | "[") => {
                depth -= 1;
                line.value.push_str(token);
            }
            _ => {
                depth -= usize::from(matches!(token, "}" | "]"));
                let value = shorten(token, SHOWN_BYTES / 4).into_owned();
                room = room.saturating_sub(value.len());
                lines.push(Line { depth, name: name.take(), value, has_comma: false });
                depth += usize::from(matches!(token, "{" | "["));
            }
        }
    }
    Some(lines)
}

fn token_length(json: &str) -> usize {
    let mut escaped = false;
    let ends_string = |byte: u8| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    };
    match json.as_bytes()[0] {
        b'"' => json.bytes().skip(1).position(ends_string).map_or(json.len(), |at| at + 2),
        b'{' | b'}' | b'[' | b']' | b':' | b',' => 1,
        _ => json.find([',', '}', ']', ' ', '\n', '\r', '\t']).unwrap_or(json.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_laid_out_with_its_tokens_untouched() {
        let lines = lay_out(br#" {"id":12345678901234567890123, "a\"{":[1.10,{},"x\\"],"b" : [ ]} "#).unwrap();
        let contents: Vec<_> = lines.iter().map(Line::content).collect();
        let wanted = [
            (0, None, "{"),
            (1, Some(r#""id""#), "12345678901234567890123"),
            (1, Some(r#""a\"{""#), "["),
            (2, None, "1.10"),
            (2, None, "{}"),
            (2, None, r#""x\\""#),
            (1, None, "]"),
            (1, Some(r#""b""#), "[]"),
            (0, None, "}"),
        ];
        assert_eq!(contents, wanted);
    }

    #[test]
    fn the_mark_is_on_the_bad_byte_however_far_in() {
        let value = format!("[\"{}\"]é", "x".repeat(100_000));
        let page = text(value.as_bytes(), Some(100_004)).into_string();
        assert!(page.ends_with("]<mark title=\"Byte 100004\">é</mark></pre>") && page.len() < 1000, "{page}");
    }
}
