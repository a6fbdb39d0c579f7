//! Splitting one JSON value into columns, in one pass over its text.

use jiff::civil::Date;
use jiter::{Jiter, JiterError, Peek};
use jsonschema::paths::LocationSegment;

use super::column::{Column, Levels};
use super::layout::{DECIMAL_DIGITS, Leaf, Node, Shape, Struct};
use crate::steps::validate::jq_segment;
use crate::time::{EPOCH, nanos_since_1970};
use crate::{decimal, json};

pub struct Shredder<'a> {
    parser: Jiter<'a>,
    columns: &'a mut [Column],
    /// For each object being read, which of its fields have come.
    seen: &'a mut Vec<bool>,
    /// The fields that the schema does not name, as a JSON object that is not yet closed.
    extra: Vec<u8>,
    /// How many more nulls the value may cause: each `{}` in a list costs one for every column below it.
    nulls_left: usize,
}

/// The way from the value to a place in it, innermost first.
#[derive(Clone, Copy)]
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

/// Where a node's values go.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Those of a null here.
    levels: Levels,
    lists: u8,
    path: &'a Path<'a>,
}

struct Misfit(String);

impl From<JiterError> for Misfit {
    fn from(error: JiterError) -> Self {
        Self(error.error_type.to_string())
    }
}

type Outcome = Result<(), Misfit>;

impl<'a> Shredder<'a> {
    /// Adds well-formed `json`, or a tombstone, to the node's columns. Returns the fields that have no column.
    pub fn run(
        node: &Node,
        json: Option<&'a [u8]>,
        columns: &'a mut [Column],
        seen: &'a mut Vec<bool>,
    ) -> Result<Option<Vec<u8>>, String> {
        let text = json.unwrap_or_default();
        seen.clear();
        let nulls_left = 1_000_000 + 20 * text.len();
        let mut shredder = Self { parser: Jiter::new(text), columns, seen, extra: Vec::new(), nulls_left };
        let place = Place { levels: Levels::default(), lists: 0, path: &Path::Root };
        let outcome = match json {
            Some(_) => shredder.next(node, place),
            None => shredder.nulls(node, place.levels),
        };
        outcome.map_err(|Misfit(problem)| problem)?;
        Ok((!shredder.extra.is_empty()).then(|| [&shredder.extra[..], b"}"].concat()))
    }

    #[inline]
    fn next(&mut self, node: &Node, place: Place<'_>) -> Outcome {
        let peek = self.parser.peek()?;
        self.value(node, peek, place)
    }

    fn value(&mut self, node: &Node, peek: Peek, place: Place<'_>) -> Outcome {
        match (&node.shape, peek) {
            (_, Peek::Null) if node.nullable => {
                self.parser.known_null()?;
                self.nulls(node, place.levels)
            }
            (Shape::Leaf(leaf), _) => match self.leaf(*leaf, node.columns.start, peek, place.levels.defined())? {
                Some(()) => Ok(()),
                None => Err(misfit(node, peek, place.path)),
            },
            (Shape::List(item), Peek::Array) => self.list(item, place),
            (Shape::Struct(object), Peek::Object) => self.object(object, place),
            _ => Err(misfit(node, peek, place.path)),
        }
    }

    /// `None` if the value does not fit.
    #[inline]
    fn leaf(&mut self, leaf: Leaf, column: usize, peek: Peek, levels: Levels) -> Result<Option<()>, JiterError> {
        let (column, parser) = (&mut self.columns[column], &mut self.parser);
        let is_number = peek == Peek::Minus || peek.into_inner().is_ascii_digit();
        Ok(match (leaf, peek) {
            (Leaf::String, Peek::String) => {
                column.push_text(levels, parser.known_bytes()?);
                Some(())
            }
            (Leaf::Boolean, Peek::True | Peek::False) => {
                column.push(levels, &[parser.known_bool(peek)?.into()]);
                Some(())
            }
            (Leaf::Integer, _) if is_number => {
                decimal::integer(number(parser, peek)?).map(|integer| column.push(levels, &integer.to_le_bytes()))
            }
            (Leaf::Double, _) if is_number => {
                let double = number(parser, peek)?.parse::<f64>().ok().filter(|double| double.is_finite());
                double.map(|double| column.push(levels, &double.to_le_bytes()))
            }
            (Leaf::Decimal { scale }, _) if is_number => decimal::unscaled(number(parser, peek)?, scale)
                .filter(|digits| digits.trim_start_matches('-').len() <= DECIMAL_DIGITS)
                .and_then(|digits| digits.parse::<i128>().ok())
                .map(|unscaled| column.push(levels, &unscaled.to_be_bytes())),
            (Leaf::Timestamp, Peek::String) => nanos_since_1970(parser.known_str()?)
                .map(|nanos| column.push(levels, &(nanos.div_euclid(1000) as i64).to_le_bytes())),
            (Leaf::Date, Peek::String) => {
                let date = Some(parser.known_str()?).filter(|text| text.len() == "2027-01-31".len());
                let since = date.and_then(|text| text.parse::<Date>().ok()).map(|it| it.duration_since(EPOCH.date()));
                since.map(|since| column.push(levels, &((since.as_hours() / 24) as i32).to_le_bytes()))
            }
            (Leaf::Json, _) => {
                column.push_text(levels, raw(parser, peek)?);
                Some(())
            }
            _ => None,
        })
    }

    fn list(&mut self, item: &Node, place: Place<'_>) -> Outcome {
        let mut next = self.parser.known_array()?;
        if next.is_none() {
            return self.nulls(item, place.levels.defined());
        }
        let (mut levels, lists) = (place.levels.defined().defined(), place.lists + 1);
        let mut index = 0;
        while let Some(peek) = next {
            self.value(item, peek, Place { levels, lists, path: &Path::Item(place.path, index) })?;
            (levels.repetition, index) = (lists, index + 1);
            next = self.parser.array_step()?;
        }
        Ok(())
    }

    fn object(&mut self, object: &Struct, place: Place<'_>) -> Outcome {
        let (levels, first) = (place.levels.defined(), self.seen.len());
        self.seen.resize(first + object.fields.len(), false);
        let find =
            |key: &[u8]| object.by_name.get(key).copied().ok_or_else(|| String::from_utf8_lossy(key).into_owned());
        let mut next = self.parser.next_object_bytes()?.map(find);
        while let Some(found) = next {
            match found {
                Ok(index) => {
                    let field = &object.fields[index];
                    let path = &Path::Field(place.path, &field.name);
                    if std::mem::replace(&mut self.seen[first + index], true) {
                        return Err(path.misfit("the field appears twice"));
                    }
                    self.next(&field.node, Place { levels, lists: place.lists, path })?;
                }
                Err(name) if object.closed => {
                    return Err(Path::Field(place.path, &name).misfit("the schema does not allow this field"));
                }
                Err(name) => self.keep_extra(&Path::Field(place.path, &name))?,
            }
            next = self.parser.next_key_bytes()?.map(find);
        }
        for (index, field) in object.fields.iter().enumerate() {
            match (self.seen[first + index], field.required) {
                (true, _) => {}
                (false, true) => return Err(Path::Field(place.path, &field.name).misfit("a required field is missing")),
                (false, false) => self.nulls(&field.node, levels)?,
            }
        }
        self.seen.truncate(first);
        Ok(())
    }

    fn nulls(&mut self, node: &Node, levels: Levels) -> Outcome {
        let left = self.nulls_left.checked_sub(node.columns.len());
        self.nulls_left = left.ok_or_else(|| Misfit("the value leaves over a million cells empty".to_owned()))?;
        self.columns[node.columns.clone()].iter_mut().for_each(|column| column.push_null(levels));
        Ok(())
    }

    fn keep_extra(&mut self, path: &Path<'_>) -> Outcome {
        self.extra.push(if self.extra.is_empty() { b'{' } else { b',' });
        json::write_string(&mut self.extra, path.pointer().as_bytes());
        self.extra.push(b':');
        let peek = self.parser.peek()?;
        self.extra.extend_from_slice(raw(&mut self.parser, peek)?);
        Ok(())
    }
}

#[inline]
fn raw<'a>(parser: &mut Jiter<'a>, peek: Peek) -> Result<&'a [u8], JiterError> {
    let start = parser.current_index();
    parser.known_skip(peek)?;
    Ok(parser.slice_to_current(start))
}

#[inline]
fn number<'a>(parser: &mut Jiter<'a>, peek: Peek) -> Result<&'a str, JiterError> {
    Ok(str::from_utf8(raw(parser, peek)?).unwrap_or_default())
}

#[cold]
fn misfit(node: &Node, peek: Peek, path: &Path<'_>) -> Misfit {
    let expected = match node.shape {
        Shape::List(_) => "an array",
        Shape::Struct(_) => "an object",
        Shape::Leaf(Leaf::Boolean) => "a boolean",
        Shape::Leaf(Leaf::Integer) => "an integer of 64 bits",
        Shape::Leaf(Leaf::Double) => "a number within the range of a double",
        Shape::Leaf(Leaf::Decimal { scale }) => &format!("a number with at most {scale} decimal places"),
        Shape::Leaf(Leaf::String | Leaf::Json) => "a string",
        Shape::Leaf(Leaf::Date) => "a date as YYYY-MM-DD",
        Shape::Leaf(Leaf::Timestamp) => "a date and time with an offset, as in RFC 3339",
    };
    let found = match peek {
        Peek::Null => "null",
        Peek::True | Peek::False => "a boolean",
        Peek::String if matches!(node.shape, Shape::Leaf(Leaf::Date | Leaf::Timestamp)) => "another string",
        Peek::String => "a string",
        Peek::Array => "an array",
        Peek::Object => "an object",
        _ if matches!(node.shape, Shape::Leaf(Leaf::Integer | Leaf::Double | Leaf::Decimal { .. })) => "another number",
        _ => "a number",
    };
    path.misfit(&format!("expected {expected}, found {found}"))
}

impl Path<'_> {
    #[cold]
    fn misfit(&self, problem: &str) -> Misfit {
        let path = self.jq();
        Misfit(format!("{}: {problem}", if path.is_empty() { "the value" } else { &path }))
    }

    fn jq(&self) -> String {
        match *self {
            Self::Root => String::new(),
            Self::Field(outer, name) => outer.jq() + &jq_segment(&name.into()),
            Self::Item(outer, index) => outer.jq() + &jq_segment(&LocationSegment::Index(index)),
        }
    }

    /// As RFC 6901 writes it.
    fn pointer(&self) -> String {
        match *self {
            Self::Root => String::new(),
            Self::Field(outer, name) => format!("{}/{}", outer.pointer(), name.replace('~', "~0").replace('/', "~1")),
            Self::Item(outer, index) => format!("{}/{index}", outer.pointer()),
        }
    }
}
