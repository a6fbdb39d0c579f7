//! A YAML document as a tree that remembers where each part stood.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, Span};

use super::Problem;
use super::variables::{Variables, disguise, reveal};

const MAX_DEPTH: usize = 64;
/// Aliases can multiply a small file, so their copies count too.
const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    /// From 1.
    pub line: usize,
    /// In characters, from 0.
    pub column: usize,
}

impl From<&Marker> for Position {
    fn from(marker: &Marker) -> Self {
        Self { line: marker.line(), column: marker.col() }
    }
}

#[derive(Clone)]
pub(super) struct Node {
    pub at: Position,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Default)]
pub(super) struct Scalar {
    pub text: String,
    /// Whether quotes or a tag say that it is a string.
    pub quoted: bool,
    pub null: bool,
    /// The variable that supplied part of it, if one did.
    pub variable: Option<String>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key: String,
    pub at: Position,
    pub value: Node,
}

pub(super) fn parse(text: &str, variables: &mut Variables<'_>) -> Result<Node, Problem> {
    let disguised = disguise(text);
    let mut events = Vec::new();
    for event in Parser::new_from_str(&disguised) {
        let (event, span) = event.map_err(|error| {
            let hint = match text.lines().position(|line| line.contains('\u{a0}')) {
                Some(at) => &format!("line {} has a no-break space, which is not a space to YAML", at + 1),
                None => "check the indentation, and put quotes around a value that holds `: `, `#`, `{` or `[`",
            };
            Problem::at(error.marker().into(), format!("invalid YAML: {}; {hint}", error.info()))
        })?;
        if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
            events.push((event, span));
        }
    }
    let mut builder = Builder { events: events.into_iter(), variables, anchors: HashMap::new(), bytes: 0 };
    let root = builder.node(0)?.ok_or(Problem { message: "the file is empty".into(), at: None })?;
    match builder.node(0)? {
        Some(second) if !second.is_null() => Err(Problem::at(second.at, "a second YAML document starts here")),
        _ => Ok(root),
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar(scalar) if scalar.null)
    }

    fn depth(&self) -> usize {
        match &self.content {
            Content::Scalar(_) => 0,
            Content::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Content::Map(entries) => 1 + entries.iter().map(|entry| entry.value.depth()).max().unwrap_or(0),
        }
    }
}

struct Builder<'a, 'v> {
    events: std::vec::IntoIter<(Event<'a>, Span)>,
    variables: &'a mut Variables<'v>,
    /// Each anchored node, with the bytes that it took.
    anchors: HashMap<usize, (Node, usize)>,
    bytes: usize,
}

impl Builder<'_, '_> {
    /// The next node, or `None` at the end of its container.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Problem> {
        let Some((event, span)) = self.events.next() else { return Ok(None) };
        let (at, bytes_before) = (Position::from(&span.start), self.bytes);
        let too_deep = || Problem::at(at, format!("this is nested more than {MAX_DEPTH} levels deep"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if event.tag().is_some_and(|tag| tag.is_custom()) {
            return Err(Problem::at(at, "YAML reads a leading `!` as a tag; put quotes around the value"));
        }
        let content = match &event {
            Event::Scalar { value, style, tag, .. } => {
                let quoted = !matches!(style, ScalarStyle::Plain { .. })
                    || tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                Content::Scalar(self.scalar(value, quoted).map_err(|message| Problem::at(at, message))?)
            }
            Event::SequenceStart { .. } => {
                Content::List(std::iter::from_fn(|| self.node(depth + 1).transpose()).collect::<Result<_, _>>()?)
            }
            Event::MappingStart { .. } => Content::Map(self.entries(depth + 1)?),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
            _ => {
                let anchored = event.alias_id().and_then(|id| self.anchors.get(&id));
                let (node, bytes) =
                    anchored.ok_or_else(|| Problem::at(at, "this alias has no finished anchor before it"))?;
                if depth + node.depth() > MAX_DEPTH {
                    return Err(too_deep());
                }
                self.bytes += bytes;
                node.content.clone()
            }
        };
        self.bytes += size_of::<Entry>();
        if self.bytes > MAX_BYTES {
            return Err(Problem::at(at, "the file is too large once its aliases are written out"));
        }
        let node = Node { at, content };
        if let Some(id) = event.anchor_id().filter(|_| !event.is_alias()) {
            self.anchors.insert(id, (node.clone(), self.bytes - bytes_before));
        }
        Ok(Some(node))
    }

    fn scalar(&mut self, written: &str, quoted: bool) -> Result<Scalar, String> {
        let used = self.variables.used.len();
        let text = self.variables.expand(&reveal(written))?;
        self.bytes += text.len();
        let null = !quoted && matches!(written, "" | "~" | "null" | "Null" | "NULL");
        Ok(Scalar { text, quoted, null, variable: self.variables.used.get(used).map(|(name, _)| name.clone()) })
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Problem> {
        let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some((event, span)) = self.events.next() {
            let at = Position::from(&span.start);
            let key = match event {
                Event::Scalar { value, .. } => reveal(&value),
                Event::MappingEnd { .. } => break,
                _ => {
                    return Err(Problem::at(
                        at,
                        "a key must be plain text; put quotes around a value that starts with `{`",
                    ));
                }
            };
            let Some(mut value) = self.node(depth)? else { break };
            if !seen.insert(key.clone()) {
                return Err(Problem::at(at, format!("`{key}` is given twice")));
            }
            match value.content {
                Content::Map(inherited) if key == "<<" => merged = inherited,
                _ => {
                    // The parser places a missing value on the line after its key.
                    if value.is_null() {
                        value.at = at;
                    }
                    entries.push(Entry { key, at, value });
                }
            }
        }
        entries.extend(merged.into_iter().filter(|entry| !seen.contains(&entry.key)));
        Ok(entries)
    }
}
