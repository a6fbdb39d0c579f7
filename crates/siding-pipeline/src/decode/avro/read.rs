//! Avro to JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use num_bigint::BigInt;
use siding_core::diagnosis::MAX_DEPTH;
use uuid::Uuid;

use super::{Avro, Field, Outcome, Size, Type, TypeId, Union, problem};
use crate::decode::{limits, varint};
use crate::{decimal, json};

/// Enough for [`decimal::MAX_DIGITS`]. Printing takes quadratic time, so there has to be a limit.
const MAX_DECIMAL_BYTES: usize = 128;

impl Avro {
    pub fn to_json(&self, body: &[u8]) -> Result<Vec<u8>, String> {
        let out = Vec::with_capacity(128 + body.len() * 3);
        let mut reader = Reader { types: &self.types, rest: body, out, limit: limits::json_bytes(body.len()) };
        reader.value(self.root, 0).and_then(|()| reader.check_size()).map_err(|problem| problem.sentence())?;
        match reader.rest.len() {
            0 => Ok(reader.out),
            left => Err(format!("{left} bytes follow the end of the value")),
        }
    }
}

struct Reader<'a> {
    types: &'a [Type],
    rest: &'a [u8],
    out: Vec<u8>,
    limit: usize,
}

impl<'a> Reader<'a> {
    /// `depth` counts the JSON arrays and objects around the value.
    fn value(&mut self, of: TypeId, depth: usize) -> Outcome {
        match &self.types[of] {
            Type::Null => self.put(b"null"),
            Type::Boolean => match self.take(1)? {
                [0] => self.put(b"false"),
                [1] => self.put(b"true"),
                _ => return Err(problem("a boolean is neither 0 nor 1")),
            },
            Type::Int => {
                let number = i32::try_from(self.long()?).map_err(|_| problem("an int has more than 32 bits"))?;
                self.put(itoa::Buffer::new().format(number).as_bytes());
            }
            Type::Long => {
                let number = self.long()?;
                self.put(itoa::Buffer::new().format(number).as_bytes());
            }
            Type::Float => {
                let number = f32::from_le_bytes(self.take_array()?);
                self.float(number.into(), &number);
            }
            Type::Double => {
                let number = f64::from_le_bytes(self.take_array()?);
                self.float(number, &number);
            }
            Type::String => self.string()?,
            Type::Bytes(size) => {
                let text = BASE64_STANDARD.encode(self.bytes(*size)?);
                json::write_string(&mut self.out, text.as_bytes());
            }
            Type::Decimal { size, scale, .. } => self.decimal(*size, *scale)?,
            Type::Uuid => {
                let uuid = Uuid::from_bytes(self.take_array()?);
                json::write_string(&mut self.out, uuid.to_string().as_bytes());
            }
            Type::Time(time) => {
                let count = self.long()?;
                time.write(&mut self.out, count);
            }
            Type::Enum(symbols) => {
                let symbol = self.choose(symbols, "an enum's index is not one of its symbols")?;
                json::write_string(&mut self.out, symbol.as_bytes());
            }
            Type::Array(items) => self.blocks(*b"[]", depth, |reader| reader.value(*items, depth + 1))?,
            Type::Map(values) => self.blocks(*b"{}", depth, |reader| {
                reader.string()?;
                reader.out.push(b':');
                reader.value(*values, depth + 1)
            })?,
            Type::Record(fields) => self.record(fields, depth)?,
            Type::Union(union) => self.union(union, depth)?,
        }
        Ok(())
    }

    fn record(&mut self, fields: &[Field], depth: usize) -> Outcome {
        self.open(b'{', depth)?;
        for field in fields {
            self.put(&field.json_key);
            self.value(field.of, depth + 1).map_err(|problem| problem.within(field))?;
            self.end_member()?;
        }
        self.close(b'}');
        Ok(())
    }

    fn union(&mut self, union: &Union, depth: usize) -> Outcome {
        let branch = self.choose(&union.branches, "a union's index is not one of its branches")?;
        if !union.labelled || matches!(self.types[branch.of], Type::Null) {
            return self.value(branch.of, depth);
        }
        self.open(b'{', depth)?;
        json::write_string(&mut self.out, branch.name.as_bytes());
        self.out.push(b':');
        self.value(branch.of, depth + 1)?;
        self.out.push(b'}');
        Ok(())
    }

    /// A count is never trusted: each item writes something, so the limit on the output ends a false one.
    fn blocks(&mut self, brackets: [u8; 2], depth: usize, mut item: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        self.open(brackets[0], depth)?;
        loop {
            let count = self.long()?;
            if count == 0 {
                self.close(brackets[1]);
                return Ok(());
            }
            if count < 0 {
                // The block's size in bytes, for readers that skip it.
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                item(self)?;
                self.end_member()?;
            }
        }
    }

    #[inline]
    fn open(&mut self, bracket: u8, depth: usize) -> Outcome {
        self.out.push(bracket);
        if depth < MAX_DEPTH { Ok(()) } else { Err(problem(limits::too_deep())) }
    }

    #[inline]
    fn end_member(&mut self) -> Outcome {
        self.out.push(b',');
        self.check_size()
    }

    #[inline]
    fn check_size(&self) -> Outcome {
        if self.out.len() <= self.limit { Ok(()) } else { Err(problem(limits::too_large(self.limit))) }
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }

    #[inline]
    fn string(&mut self) -> Outcome {
        let bytes = self.bytes(Size::Prefixed)?;
        if !bytes.is_ascii() && simdutf8::basic::from_utf8(bytes).is_err() {
            return Err(problem("a string is not UTF-8"));
        }
        json::write_string(&mut self.out, bytes);
        Ok(())
    }

    /// `number` is printed in its own width, which is the shortest that reads back the same.
    fn float(&mut self, wide: f64, number: &impl serde::Serialize) {
        match wide {
            f64::INFINITY => self.put(b"\"Infinity\""),
            f64::NEG_INFINITY => self.put(b"\"-Infinity\""),
            _ if wide.is_nan() => self.put(b"\"NaN\""),
            _ => drop(serde_json::to_writer(&mut self.out, number)),
        }
    }

    fn decimal(&mut self, size: Size, scale: usize) -> Outcome {
        let bytes = self.bytes(size)?;
        if bytes.len() <= size_of::<i128>() {
            let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
            let unscaled = bytes.iter().fold(sign, |high, &byte| high << 8 | i128::from(byte));
            decimal::write(&mut self.out, itoa::Buffer::new().format(unscaled), scale);
        } else if bytes.len() <= MAX_DECIMAL_BYTES {
            decimal::write(&mut self.out, &BigInt::from_signed_bytes_be(bytes).to_string(), scale);
        } else {
            return Err(problem(format!("a decimal is longer than {MAX_DECIMAL_BYTES} bytes")));
        }
        Ok(())
    }

    #[inline]
    fn choose<'t, T>(&mut self, among: &'t [T], otherwise: &str) -> Outcome<&'t T> {
        usize::try_from(self.long()?).ok().and_then(|index| among.get(index)).ok_or_else(|| problem(otherwise))
    }

    #[inline]
    fn bytes(&mut self, size: Size) -> Outcome<&'a [u8]> {
        let length = match size {
            Size::Fixed(length) => length,
            Size::Prefixed => usize::try_from(self.long()?).map_err(|_| problem("a length is negative"))?,
        };
        self.take(length)
    }

    #[inline]
    fn long(&mut self) -> Outcome<i64> {
        varint::read(&mut self.rest).ok_or_else(|| problem("a number is cut off or too long"))
    }

    #[inline]
    fn take(&mut self, length: usize) -> Outcome<&'a [u8]> {
        self.rest.split_off(..length).ok_or_else(|| problem("the value is cut off"))
    }

    fn take_array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    #[inline]
    fn put(&mut self, text: &[u8]) {
        self.out.extend_from_slice(text);
    }
}
