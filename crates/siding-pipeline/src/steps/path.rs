//! The plain paths that `remove` takes.

use serde::Deserialize;

const EXPECTED: &str = "expected a plain path, such as .a.b, .a[].b, .a[0] or .\"odd key\"; \
                        for anything more, use `map: del(...)`";
/// Deeper than any real record, and shallow enough to walk by recursion.
const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    Index(usize),
    /// Every item of an array, or every value of an object.
    Each,
}

/// At least one segment, spelt as in jq.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub(super) Vec<Segment>);

impl TryFrom<String> for Path {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut rest = text.trim();
        if !rest.starts_with('.') {
            return Err("a path starts with a dot, such as .a.b");
        }
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let (next, after) = segment(rest).filter(|_| segments.len() < MAX_SEGMENTS).ok_or(EXPECTED)?;
            segments.push(next);
            // A path that leads nowhere is never an error here, so jq's `?` changes nothing.
            rest = after.strip_prefix('?').unwrap_or(after);
        }
        Ok(Self(segments))
    }
}

fn segment(text: &str) -> Option<(Segment, &str)> {
    if let Some(inside) = text.strip_prefix(".[").or_else(|| text.strip_prefix('[')) {
        let digits = inside.find(|c: char| !c.is_ascii_digit())?;
        let (segment, after) = match inside.as_bytes()[0] {
            b'"' => quoted(inside)?,
            b']' => (Segment::Each, inside),
            _ => (Segment::Index(inside[..digits].parse().ok()?), &inside[digits..]),
        };
        return Some((segment, after.strip_prefix(']')?));
    }
    let text = text.strip_prefix('.')?;
    if text.starts_with('"') {
        return quoted(text);
    }
    let (name, after) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    name.starts_with(|c: char| !c.is_ascii_digit()).then(|| (Segment::Key(name.to_owned()), after))
}

fn quoted(text: &str) -> Option<(Segment, &str)> {
    let mut parser = jiter::Jiter::new(text.as_bytes());
    let key = parser.next_str().ok()?.to_owned();
    Some((Segment::Key(key), &text[parser.current_index()..]))
}
