//! Where in a record the values that a program names are, found in the one pass that also checks it.

use jiter::{Jiter, JiterError, Peek};
use siding_core::diagnosis;

/// The paths that a program follows, as a tree.
#[derive(Default)]
pub struct Wanted {
    fields: Vec<(String, Wanted)>,
    items: Option<Box<Wanted>>,
}

#[derive(Clone, Copy)]
pub enum Step {
    /// A key, by its place in [`Wanted::fields`].
    Field(usize),
    Index(usize),
    Each,
}

impl Wanted {
    pub fn field(&mut self, key: &str) -> (Step, &mut Self) {
        let at = self.fields.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.fields.push((key.to_owned(), Self::default()));
            self.fields.len() - 1
        });
        (Step::Field(at), &mut self.fields[at].1)
    }

    pub fn items(&mut self) -> &mut Self {
        self.items.get_or_insert_default()
    }
}

/// The wanted values in the order of the text, each followed by its own wanted parts.
pub struct Tape<'a> {
    json: &'a [u8],
    entries: Vec<Entry>,
}

/// Kafka's lengths fit 32 bits.
#[derive(Clone, Copy)]
struct Entry {
    /// As in [`Step::Field`].
    field: u32,
    start: u32,
    end: u32,
    /// The first entry that is not a part of this one.
    next: u32,
}

impl<'a> Tape<'a> {
    pub fn read(json: &'a [u8], wanted: &Wanted) -> Option<Self> {
        let (mut tape, mut parser) = (Self { json, entries: Vec::with_capacity(32) }, Jiter::new(json));
        let is_safe = u32::try_from(json.len()).is_ok() && diagnosis::is_safe_to_parse(json);
        (is_safe && tape.value(&mut parser, 0, wanted).is_ok() && parser.finish().is_ok()).then_some(tape)
    }

    fn value(&mut self, parser: &mut Jiter<'_>, field: usize, wanted: &Wanted) -> Result<(), JiterError> {
        let (kind, at) = (parser.peek()?, self.entries.len());
        self.entries.push(Entry { field: field as u32, start: parser.current_index() as u32, end: 0, next: 0 });
        match (kind, &wanted.items) {
            (Peek::Object, _) if !wanted.fields.is_empty() => {
                let place = |key: &str| wanted.fields.iter().position(|(known, _)| known == key);
                let mut next = parser.known_object()?.map(place);
                while let Some(field) = next {
                    match field {
                        Some(field) => self.value(parser, field, &wanted.fields[field].1)?,
                        None => parser.next_skip()?,
                    }
                    next = parser.next_key()?.map(place);
                }
            }
            (Peek::Array, Some(items)) => {
                let mut next = parser.known_array()?;
                while next.is_some() {
                    self.value(parser, 0, items)?;
                    next = parser.array_step()?;
                }
            }
            _ => parser.known_skip(kind)?,
        }
        (self.entries[at].end, self.entries[at].next) = (parser.current_index() as u32, self.entries.len() as u32);
        Ok(())
    }

    /// The text at the end of a path that has no [`Step::Each`].
    #[inline]
    pub fn one(&self, path: &[Step]) -> Option<&'a [u8]> {
        let mut found = None;
        self.visit(path, &mut |json| found = Some(json))?;
        found
    }

    /// Gives `take` the text of each value that `path` leads to.
    pub fn visit(&self, path: &[Step], take: &mut impl FnMut(&'a [u8])) -> Option<()> {
        self.follow(Some(0), path, take)
    }

    /// `at` is `None` for a value that is missing, which jq reads as null.
    fn follow(&self, at: Option<usize>, path: &[Step], take: &mut impl FnMut(&'a [u8])) -> Option<()> {
        let json =
            at.map_or(&b"null"[..], |at| &self.json[self.entries[at].start as usize..self.entries[at].end as usize]);
        let Some((step, rest)) = path.split_first() else {
            take(json);
            return Some(());
        };
        let (mut next, end) = at.map_or((0, 0), |at| (at + 1, self.entries[at].next as usize));
        let mut parts = std::iter::from_fn(|| {
            let part = (next < end).then_some(next)?;
            next = self.entries[part].next as usize;
            Some(part)
        });
        match (json[0], *step) {
            // Of a repeated key, the last counts.
            (b'{' | b'n', Step::Field(field)) => {
                self.follow(parts.filter(|&part| self.entries[part].field == field as u32).last(), rest, take)
            }
            (b'[' | b'n', Step::Index(index)) => self.follow(parts.nth(index), rest, take),
            (b'[', Step::Each) => parts.try_for_each(|part| self.follow(Some(part), rest, take)),
            _ => None,
        }
    }
}
