//! JSON to Avro. Whatever the schema has no exact place for is an error, never dropped or rounded.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use num_bigint::{BigInt, Sign};
use serde::Deserialize;
use serde_json::value::RawValue;
use siding_core::diagnosis::MAX_DEPTH;
use uuid::Uuid;

use super::{Avro, Field, JsonType, Outcome, Size, Type, TypeId, Union, problem};
use crate::decimal;
use crate::decode::{limits, varint};

impl Avro {
    /// `json` is one well-formed value.
    pub fn encode(&self, json: &str) -> Result<Vec<u8>, String> {
        let mut writer = Writer { types: &self.types, out: Vec::new(), in_default: false };
        writer.value(self.root, json.trim_ascii(), 0).map_err(|problem| problem.sentence())?;
        Ok(writer.out)
    }
}

struct Writer<'a> {
    types: &'a [Type],
    out: Vec<u8>,
    /// A schema spells its defaults in Avro's own way: bytes as Latin-1, and unions with no label.
    in_default: bool,
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Writer<'_> {
    fn value(&mut self, of: TypeId, json: &str, depth: usize) -> Outcome {
        // Defaults can refer to each other without end.
        if depth > MAX_DEPTH {
            return Err(problem(limits::too_deep()));
        }
        if self.out.len() > limits::MAX_BYTES {
            return Err(problem(limits::too_large(limits::MAX_BYTES)));
        }
        match &self.types[of] {
            Type::Null => parse::<()>(json, "null")?,
            Type::Boolean => self.out.push(parse::<bool>(json, "true or false")?.into()),
            Type::Int => self.integer(decimal::integer(json), true, "an integer of 32 bits")?,
            Type::Long => self.integer(decimal::integer(json), false, "an integer of 64 bits")?,
            Type::Float => self.out.extend(float(json, f32::is_finite)?.to_le_bytes()),
            Type::Double => self.out.extend(float(json, f64::is_finite)?.to_le_bytes()),
            Type::String => self.bytes(Size::Prefixed, parse::<String>(json, "a string")?.as_bytes())?,
            Type::Bytes(size) | Type::Decimal { size, .. } if self.in_default => self.latin1(*size, json)?,
            Type::Uuid if self.in_default => self.latin1(Size::Fixed(16), json)?,
            Type::Bytes(size) => {
                let bytes = BASE64_STANDARD.decode(parse::<String>(json, "base64 text")?);
                self.bytes(*size, &bytes.map_err(|_| expected("base64 text"))?)?;
            }
            Type::Decimal { size, precision, scale } => self.decimal(json, *size, *precision, *scale)?,
            Type::Uuid => {
                let uuid = Uuid::try_parse(&parse::<String>(json, "a UUID")?).map_err(|_| expected("a UUID"))?;
                self.out.extend(uuid.as_bytes());
            }
            Type::Time(time) => {
                let count = decimal::integer(json).or_else(|| time.parse(&serde_json::from_str::<String>(json).ok()?));
                self.integer(count, time.is_narrow(), "a date or time in ISO 8601, no finer than the schema's unit")?;
            }
            Type::Enum(symbols) => {
                let symbol = parse::<String>(json, "a string")?;
                let index = symbols.iter().position(|known| *known == symbol);
                self.count(index.ok_or_else(|| expected(&format!("one of {}", symbols.join(", "))))?);
            }
            Type::Array(of) => {
                let items = parse::<Vec<&RawValue>>(json, "an array")?;
                self.block(items.into_iter(), |writer, item| writer.value(*of, item.get(), depth + 1))?;
            }
            Type::Map(of) => self.block(parse::<Members>(json, "an object")?.into_iter(), |writer, (key, value)| {
                writer.bytes(Size::Prefixed, key.as_bytes())?;
                writer.value(*of, value.get(), depth + 1)
            })?,
            Type::Record(fields) => self.record(fields, parse(json, "an object")?, depth)?,
            Type::Union(union) => self.union(union, json, depth)?,
        }
        Ok(())
    }

    fn record(&mut self, fields: &[Field], mut members: Members<'_>, depth: usize) -> Outcome {
        for field in fields {
            let written = match (members.remove(&field.name), &field.default) {
                (Some(value), _) => self.value(field.of, value.get(), depth + 1),
                (None, Some(default)) => {
                    let outer = std::mem::replace(&mut self.in_default, true);
                    let written = self.value(field.of, default, depth + 1);
                    self.in_default = outer;
                    written
                }
                (None, None) => Err(problem("the field is missing, and has no default")),
            };
            written.map_err(|problem| problem.within(field))?;
        }
        members.keys().next().map_or(Ok(()), |name| Err(problem(format!("the schema has no field {name:?}"))))
    }

    fn union(&mut self, union: &Union, json: &str, depth: usize) -> Outcome {
        let types = self.types;
        let mut branches = union.branches.iter().enumerate();
        let names = || union.branches.iter().map(|branch| &*branch.name).collect::<Vec<_>>().join(", ");
        if union.labelled && !self.in_default && json != "null" {
            let labelled = serde_json::from_str::<Members>(json).ok().filter(|members| members.len() == 1);
            let (index, branch, value) = labelled
                .and_then(|members| branches.find_map(|(at, it)| Some((at, it, *members.get(&it.name)?))))
                .ok_or_else(|| expected(&format!("an object whose one key is one of {}", names())))?;
            self.count(index);
            return self.value(branch.of, value.get(), depth + 1);
        }
        let given = json_type(json);
        // Second spellings: NaN, a quoted decimal, and a time that no calendar reaches.
        let also_takes = |of: &Type| match of {
            Type::Float | Type::Double | Type::Decimal { .. } => given == JsonType::String,
            Type::Time(_) => given == JsonType::Number,
            _ => false,
        };
        let (index, branch) = (branches.clone().find(|(_, branch)| types[branch.of].json_type() == given))
            .or_else(|| branches.find(|(_, branch)| also_takes(&types[branch.of])))
            .ok_or_else(|| expected(&format!("one of {}", names())))?;
        self.count(index);
        self.value(branch.of, json, depth)
    }

    fn block<T>(&mut self, items: impl ExactSizeIterator<Item = T>, item: impl Fn(&mut Self, T) -> Outcome) -> Outcome {
        if items.len() > 0 {
            self.count(items.len());
        }
        for next in items {
            item(self, next)?;
        }
        self.count(0);
        Ok(())
    }

    fn decimal(&mut self, json: &str, size: Size, precision: usize, scale: usize) -> Outcome {
        let misfit = || expected(&format!("a number of at most {precision} digits, {scale} of them after the point"));
        let digits = decimal::unscaled(json.trim_matches('"'), scale);
        let digits = digits.filter(|digits| digits.trim_start_matches('-').len() <= precision);
        let number: BigInt = digits.and_then(|digits| digits.parse().ok()).ok_or_else(misfit)?;
        let mut bytes = number.to_signed_bytes_be();
        if let Size::Fixed(length @ ..=limits::MAX_BYTES) = size {
            let fill = if number.sign() == Sign::Minus { 0xff } else { 0 };
            bytes.splice(..0, std::iter::repeat_n(fill, length.saturating_sub(bytes.len())));
        }
        self.bytes(size, &bytes)
    }

    fn latin1(&mut self, size: Size, json: &str) -> Outcome {
        let bytes: Result<Vec<u8>, _> = parse::<String>(json, "a string")?.chars().map(u8::try_from).collect();
        self.bytes(size, &bytes.map_err(|_| expected("a default in Latin-1"))?)
    }

    fn bytes(&mut self, size: Size, bytes: &[u8]) -> Outcome {
        match size {
            Size::Prefixed => self.count(bytes.len()),
            Size::Fixed(length) if length == bytes.len() => {}
            Size::Fixed(length) => return Err(expected(&format!("{length} bytes"))),
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn integer(&mut self, number: Option<i64>, narrow: bool, what: &str) -> Outcome {
        let number = number.filter(|&number| !narrow || i32::try_from(number).is_ok());
        varint::write(&mut self.out, number.ok_or_else(|| expected(what))?);
        Ok(())
    }

    fn count(&mut self, count: usize) {
        varint::write(&mut self.out, count as i64);
    }
}

fn expected(what: &str) -> Box<super::Problem> {
    problem(format!("expected {what}"))
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str, what: &str) -> Outcome<T> {
    serde_json::from_str(json).map_err(|_| expected(what))
}

fn float<F: std::str::FromStr + Copy>(json: &str, is_finite: fn(F) -> bool) -> Outcome<F> {
    let number = match json {
        "\"NaN\"" | "\"Infinity\"" | "\"-Infinity\"" => json.trim_matches('"').parse().ok(),
        _ => json.parse().ok().filter(|&number| is_finite(number)),
    };
    number.ok_or_else(|| expected("a number within the range of a float"))
}

fn json_type(json: &str) -> JsonType {
    match json.as_bytes().first() {
        Some(b'n') => JsonType::Null,
        Some(b't' | b'f') => JsonType::Boolean,
        Some(b'"') => JsonType::String,
        Some(b'[') => JsonType::Array,
        Some(b'{') => JsonType::Object,
        _ => JsonType::Number,
    }
}
