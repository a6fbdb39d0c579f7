//! From JSON to values and back.

use std::io::Write;

use jaq_json::Num;
use jiter::{Jiter, JiterError, Peek};
use siding_core::diagnosis::{self, Diagnosis, MAX_DEPTH};

use super::budget;
use super::need::Need;
use super::object::{Array, Object};
use super::text::Text;
use super::value::{Value, spend_on};

/// Checks all of `json` strictly, and builds the parts of it that are needed.
pub fn read(json: &[u8], need: &Need) -> Result<Value, Diagnosis> {
    if let Need::Nothing = need {
        return Ok(Value::Null);
    }
    diagnosis::parse_strictly(json, || {
        let source = Text::from(json);
        let mut reader = Reader { parser: Jiter::new(&source), source: &source };
        let value = reader.parser.peek().and_then(|next| reader.value(next, need)).ok()?;
        reader.parser.finish().ok().map(|()| value)
    })
}

struct Reader<'a> {
    parser: Jiter<'a>,
    source: &'a Text,
}

impl Reader<'_> {
    fn value(&mut self, next: Peek, need: &Need) -> Result<Value, JiterError> {
        Ok(match next {
            Peek::String => Value::Text(self.source.share(self.parser.known_str()?.as_bytes())),
            Peek::Object => self.object(need)?.into(),
            Peek::Array => {
                let mut array = Array::default();
                if let Need::Whole = need {
                    let mut next = self.parser.known_array()?;
                    while let Some(item) = next {
                        array.push(self.value(item, need)?);
                        next = self.parser.array_step()?;
                    }
                } else {
                    self.parser.known_skip(next)?;
                }
                array.into()
            }
            Peek::Null => self.parser.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False => Value::Bool(self.parser.known_bool(next)?),
            _ => Value::number(str::from_utf8(self.parser.known_number_bytes(next)?).unwrap_or_default()),
        })
    }

    fn object(&mut self, need: &Need) -> Result<Object, JiterError> {
        let mut object = Object::with_capacity(4);
        let source = self.source;
        let wanted = |key: &str| need.of_field(key.as_bytes()).map(|need| (source.share(key.as_bytes()), need));
        let mut next = self.parser.known_object()?.map(wanted);
        while let Some(field) = next {
            match field {
                Some((key, need)) => {
                    let next = self.parser.peek()?;
                    object.insert(key, self.value(next, need)?);
                }
                None => self.parser.next_skip()?,
            }
            next = self.parser.next_key()?.map(wanted);
        }
        Ok(object)
    }
}

/// Compact JSON that passes [`diagnosis::check_json`], or why the value cannot be written as that.
pub fn write_strict(value: &Value, capacity: usize) -> Result<Vec<u8>, &'static str> {
    let mut writer = Writer { out: Vec::with_capacity(capacity), finite: true };
    writer.value(value);
    if !writer.finite {
        Err("the result holds NaN or an infinite number, which JSON cannot express")
    } else if simdutf8::basic::from_utf8(&writer.out).is_err() {
        Err("the result holds a string that is not UTF-8; pass a binary key or header through @base64")
    } else if usize::from(value.depth()) > MAX_DEPTH && !diagnosis::is_safe_to_parse(&writer.out) {
        Err("the result is nested too deeply")
    } else {
        Ok(writer.out)
    }
}

/// jq's `tojson`, which writes NaN as null.
pub fn to_text(value: &Value) -> Value {
    let mut writer = Writer { out: Vec::new(), finite: true };
    writer.value(value);
    Value::Text(writer.out.into())
}

struct Writer {
    out: Vec<u8>,
    finite: bool,
}

impl Writer {
    fn value(&mut self, value: &Value) {
        budget::spend(1);
        match value {
            Value::Null => self.out.extend_from_slice(b"null"),
            Value::Bool(true) => self.out.extend_from_slice(b"true"),
            Value::Bool(false) => self.out.extend_from_slice(b"false"),
            Value::Number(number) => self.number(number),
            Value::Text(text) => self.text(text),
            Value::Array(array) => self.list(b"[]", array, Self::value),
            Value::Object(object) => self.list(b"{}", object, |writer, (key, value)| {
                writer.text(key);
                writer.out.push(b':');
                writer.value(value);
            }),
        }
    }

    fn list<T>(&mut self, brackets: &[u8; 2], items: &[T], write: impl Fn(&mut Self, &T)) {
        self.out.push(brackets[0]);
        for (at, item) in items.iter().enumerate() {
            if at > 0 {
                self.out.push(b',');
            }
            write(self, item);
        }
        self.out.push(brackets[1]);
    }

    fn text(&mut self, text: &[u8]) {
        budget::spend(text.len() / 16);
        crate::json::write_string(&mut self.out, text);
    }

    fn number(&mut self, number: &Num) {
        const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;
        spend_on(number);
        match *number {
            Num::Int(integer) => self.out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
            Num::Dec(ref digits) => self.out.extend_from_slice(digits.as_bytes()),
            Num::Float(float) if !float.is_finite() => {
                self.finite = false;
                self.out.extend_from_slice(b"null");
            }
            Num::Float(float) if float.fract() == 0.0 && float.abs() <= EXACT_INTEGERS => {
                self.number(&Num::Int(float as isize));
            }
            Num::Float(_) | Num::BigInt(_) => write!(self.out, "{number}").expect("a vector takes every write"),
        }
    }
}
