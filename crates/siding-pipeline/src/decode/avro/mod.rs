//! Avro's binary encoding to JSON text and back, with no tree of values in between.

mod read;
mod schema;
#[cfg(test)]
mod tests;
mod time;
mod write;

use self::time::Time;

/// A schema with its references. Types point at each other by their place in `types`, so that they can recurse.
pub struct Avro {
    types: Vec<Type>,
    root: TypeId,
}

type TypeId = usize;

enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    Bytes(Size),
    Decimal { size: Size, precision: usize, scale: usize },
    Uuid,
    Time(Time),
    Enum(Vec<String>),
    Array(TypeId),
    Map(TypeId),
    Record(Vec<Field>),
    Union(Union),
}

#[derive(Clone, Copy)]
enum Size {
    Prefixed,
    Fixed(usize),
}

struct Field {
    name: String,
    /// `"name":`
    json_key: Vec<u8>,
    of: TypeId,
    /// JSON text in Avro's own spelling.
    default: Option<String>,
}

struct Union {
    branches: Vec<Branch>,
    /// Two branches would look alike in JSON, so each value but null is written as `{"branch": value}`.
    labelled: bool,
}

struct Branch {
    name: String,
    of: TypeId,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum JsonType {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Type {
    fn json_type(&self) -> JsonType {
        match self {
            Self::Null => JsonType::Null,
            Self::Boolean => JsonType::Boolean,
            Self::Int | Self::Long | Self::Float | Self::Double | Self::Decimal { .. } => JsonType::Number,
            Self::String | Self::Bytes(_) | Self::Uuid | Self::Time(_) | Self::Enum(_) => JsonType::String,
            Self::Array(_) => JsonType::Array,
            Self::Map(_) | Self::Record(_) | Self::Union(_) => JsonType::Object,
        }
    }
}

/// What is wrong, and in which field. It never quotes a value.
struct Problem {
    what: String,
    /// Innermost first.
    fields: Vec<String>,
}

type Outcome<T = ()> = Result<T, Box<Problem>>;

#[cold]
fn problem(what: impl Into<String>) -> Box<Problem> {
    Box::new(Problem { what: what.into(), fields: Vec::new() })
}

impl Problem {
    #[cold]
    fn within(mut self: Box<Self>, field: &Field) -> Box<Self> {
        self.fields.push(field.name.clone());
        self
    }

    fn sentence(&self) -> String {
        let path: Vec<_> = self.fields.iter().rev().take(12).map(String::as_str).collect();
        if path.is_empty() { self.what.clone() } else { format!("{}: {}", path.join("."), self.what) }
    }
}
