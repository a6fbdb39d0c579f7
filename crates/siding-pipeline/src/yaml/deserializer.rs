//! Reads serde types from the tree, and words serde's complaints for someone who edits YAML.

use std::fmt;

use serde::de::{self, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};

use super::Problem;
use super::tree::{Content, Entry, Node, Scalar};
use crate::suggest::did_you_mean;

type Result<T> = std::result::Result<T, Problem>;

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), at: None }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}").to_string().replace("a nonzero usize", "at least 1"))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("`{name}` is not known here; {}", choices(name, known)))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("unknown key `{name}`; {}", choices(name, known)))
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("the key `{name}` is missing from this block"))
    }
}

fn choices(name: &str, known: &[&str]) -> String {
    did_you_mean(name, known.iter().copied()).unwrap_or_else(|| format!("write one of {}", known.join(", ")))
}

impl Node {
    /// Places a problem here unless a part of this node has claimed it, and takes a variable's content out of it.
    pub(super) fn claim(&self, problem: Problem) -> Problem {
        let Problem { mut message, at: None } = problem else { return problem };
        if let Content::Scalar(Scalar { text, variable: Some(name), .. }) = &self.content {
            let stand_in = format!("the value with ${{{name}}}");
            let quoted = [format!("{text:?}"), format!("`{text}`")].into_iter().find(|quoted| message.contains(quoted));
            let lower = message.to_lowercase();
            let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2);
            message = match quoted {
                Some(quoted) => message.replace(&quoted, &stand_in),
                None if words.any(|word| lower.contains(&word.to_lowercase())) => {
                    format!("{stand_in} is not valid here")
                }
                None => format!("{message} (in {stand_in})"),
            };
        }
        Problem::at(self.at, message)
    }

    fn seed<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|problem| self.claim(problem))
    }

    fn wrong(&self, expected: &str) -> Problem {
        de::Error::custom(match &self.content {
            _ if self.is_null() => format!("expected {expected}, but the value is missing"),
            Content::Scalar(_) => format!("expected {expected}"),
            Content::List(_) => format!("expected {expected}, not a list"),
            Content::Map(_) => format!("expected {expected}, not a block of keys"),
        })
    }

    fn text(&self, expected: &str) -> Result<&str> {
        match &self.content {
            Content::Scalar(scalar) if !scalar.null => Ok(&scalar.text),
            _ => Err(self.wrong(expected)),
        }
    }

    fn entries(&self) -> Result<&[Entry]> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.wrong("a block of `key: value` pairs")),
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    text.trim().to_ascii_lowercase().parse().ok()
}

macro_rules! numbers {
    ($($method:ident $visit:ident $expected:literal,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.text($expected)?.trim().parse().map_err(|_| self.wrong($expected))?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Problem;

    numbers! {
        deserialize_u8 visit_u8 "a whole number from 0 to 255",
        deserialize_u16 visit_u16 "a whole number from 0 to 65535",
        deserialize_u32 visit_u32 "a whole number, 0 or more",
        deserialize_u64 visit_u64 "a whole number, 0 or more",
        deserialize_i8 visit_i8 "a whole number",
        deserialize_i16 visit_i16 "a whole number",
        deserialize_i32 visit_i32 "a whole number",
        deserialize_i64 visit_i64 "a whole number",
        deserialize_f32 visit_f32 "a number",
        deserialize_f64 visit_f64 "a number",
    }

    serde::forward_to_deserialize_any!(unit unit_struct bytes byte_buf tuple tuple_struct ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = match &self.content {
            Content::List(_) => return self.deserialize_seq(visitor),
            Content::Map(_) => return self.deserialize_map(visitor),
            Content::Scalar(scalar) if scalar.null => return visitor.visit_unit(),
            Content::Scalar(scalar) if scalar.quoted => return visitor.visit_str(&scalar.text),
            Content::Scalar(scalar) => &scalar.text,
        };
        match (boolean(text), text.parse::<serde_json::Number>()) {
            (Some(value), _) => visitor.visit_bool(value),
            (_, Ok(number)) => match (number.as_u64(), number.as_i64(), number.as_f64()) {
                (Some(number), ..) => visitor.visit_u64(number),
                (_, Some(number), _) => visitor.visit_i64(number),
                (.., number) => visitor.visit_f64(number.unwrap_or(f64::NAN)),
            },
            _ => visitor.visit_str(text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(boolean(self.text("true or false")?).ok_or_else(|| self.wrong("true or false"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_bracketed = !matches!(self.content, Content::Scalar(_));
        visitor.visit_str(self.text(if is_bracketed {
            "text (in quotes, if it starts with `{` or `[`)"
        } else {
            "text"
        })?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            // `${NAME:}` leaves a setting out unless the variable is set.
            Content::Scalar(scalar) if scalar.null || (scalar.text.is_empty() && !scalar.quoted) => {
                visitor.visit_none()
            }
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match &self.content {
            Content::List(items) => visitor.visit_seq(Items(items.iter())),
            _ if self.is_null() => visitor.visit_seq(Items([].iter())),
            _ => Err(self.wrong("a list, written as [a, b] or as lines that start with `- `")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_map(Entries(self.entries()?))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, keys: &'static [&str], visitor: V) -> Result<V::Value> {
        match self.entries()?.iter().find(|entry| !keys.contains(&&*entry.key)) {
            Some(entry) => Err(Problem { at: Some(entry.at), ..de::Error::unknown_field(&entry.key, keys) }),
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &'static [&str], visitor: V) -> Result<V::Value> {
        let expected = || format!("one of {}", names.join(", "));
        match &self.content {
            Content::Map(entries) => match entries.as_slice() {
                [entry] => visitor.visit_enum(entry),
                [first, second, ..] => {
                    let (first, second, at) = (&first.key, &second.key, second.at);
                    let hint = format!("only {} goes here; check the indentation, or a missing `- `", expected());
                    Err(Problem::at(at, format!("`{second}` cannot stand beside `{first}`: {hint}")))
                }
                [] => Err(de::Error::custom(format_args!("expected {}", expected()))),
            },
            _ => {
                let nothing =
                    Node { at: self.at, content: Content::Scalar(Scalar { null: true, ..Scalar::default() }) };
                let key = self.text(&expected())?.to_owned();
                // The name may come from a variable, so an unknown one is left for this node to claim.
                if !names.contains(&&*key) {
                    return Err(de::Error::unknown_variant(&key, names));
                }
                visitor.visit_enum(&Entry { key, at: self.at, value: nothing })
            }
        }
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.next().map(|item| item.seed(seed)).transpose()
    }
}

impl Entry {
    fn key<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value> {
        let key = seed.deserialize(self.key.as_str().into_deserializer());
        key.map_err(|problem: Problem| Problem::at(self.at, problem.message))
    }

    /// A block's own problem, such as a missing key, is shown at the key that opens the block.
    fn value<T>(&self, read: impl FnOnce(&Node) -> Result<T>) -> Result<T> {
        read(&self.value).map_err(|problem| match self.value.content {
            Content::Map(_) => Problem { at: problem.at.or(Some(self.at)), ..problem },
            _ => self.value.claim(problem),
        })
    }
}

struct Entries<'a>(&'a [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.0.first().map(|entry| entry.key(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        self.0.split_off_first().expect("serde asks for a key first").value(|node| seed.deserialize(node))
    }
}

impl<'de> de::EnumAccess<'de> for &Entry {
    type Error = Problem;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((self.key(seed)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &Entry {
    type Error = Problem;

    fn unit_variant(self) -> Result<()> {
        match self.value.entries() {
            Ok([]) => Ok(()),
            _ => Err(Problem::at(self.at, format!("`{}` takes no settings", self.key))),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.value(|node| seed.deserialize(node))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.value(|node| de::Deserializer::deserialize_seq(node, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, keys: &'static [&'static str], visitor: V) -> Result<V::Value> {
        self.value(|node| de::Deserializer::deserialize_struct(node, "", keys, visitor))
    }
}
