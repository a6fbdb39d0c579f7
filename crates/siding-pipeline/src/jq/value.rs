//! The values that programs work on.

use std::fmt;
use std::rc::Rc;

use jaq_core::val::Range;
use jaq_json::Num;

use super::budget;
use super::object::{Array, Object};
use super::text::Text;

/// Longer integers are kept as text and computed with as floats, since exact arithmetic on them is not linear.
const MAX_EXACT_DIGITS: usize = 300;

pub type Outcome = jaq_core::ValR<Value>;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Num),
    Text(Text),
    Array(Rc<Array>),
    Object(Rc<Object>),
}

impl Value {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(bytes.into())
    }

    /// A number that is written back with exactly these characters, which must be a JSON number.
    #[inline]
    pub fn number(digits: &str) -> Self {
        let is_exact = || digits.len() <= MAX_EXACT_DIGITS && !digits.contains(['.', 'e', 'E']);
        let integer = match digits.parse() {
            Ok(0) if digits != "0" => None,
            Ok(integer) => Some(Num::Int(integer)),
            Err(_) if is_exact() => Num::from_str_radix(digits, 10),
            Err(_) => None,
        };
        Self::Number(integer.unwrap_or_else(|| Num::Dec(digits.to_owned().into())))
    }

    /// How many arrays and objects lie within each other here, at most.
    #[inline]
    pub fn depth(&self) -> u8 {
        match self {
            Self::Array(array) => array.depth + 1,
            Self::Object(object) => object.depth + 1,
            _ => 0,
        }
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// As jq's `type` has it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "boolean",
            Self::Number(_) => "number",
            Self::Text(_) => "string",
            Self::Array(_) => "array",
            Self::Object(_) => "object",
        }
    }
}

pub fn error(message: impl fmt::Display) -> jaq_core::Error<Value> {
    jaq_core::Error::str(message)
}

/// jaq puts this into error messages, so it names the type and leaves the payload out.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let article = match self {
            Self::Null => "",
            Self::Array(_) | Self::Object(_) => "an ",
            _ => "a ",
        };
        write!(f, "{article}{}", self.type_name())
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<isize> for Value {
    fn from(value: isize) -> Self {
        Self::Number(Num::Int(value))
    }
}

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::Number(Num::from_integral(value))
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Self {
        Self::Number(Num::Float(value))
    }
}

impl From<String> for Value {
    fn from(value: String) -> Self {
        Self::Text(value.into_bytes().into())
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Array(Rc::new(array))
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Object(Rc::new(object))
    }
}

/// A slice as a step of a path.
impl From<Range<Self>> for Value {
    fn from(range: Range<Self>) -> Self {
        let bounds = [("start", range.start), ("end", range.end)].into_iter();
        bounds.map(|(name, bound)| (name.as_bytes().into(), bound.unwrap_or_default())).collect::<Object>().into()
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        let mut array = Array::default();
        items.into_iter().for_each(|item| array.push(item));
        array.into()
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        match self {
            Self::Array(array) => Ok(Array::into_items(array).into_iter().collect()),
            other => Err(other),
        }
    }

    fn is_int(&self) -> bool {
        matches!(self, Self::Number(Num::Int(_) | Num::BigInt(_)))
    }

    fn as_isize(&self) -> Option<isize> {
        if let Self::Number(number) = self { number.as_isize() } else { None }
    }

    fn as_f64(&self) -> Option<f64> {
        let Self::Number(number) = self else { return None };
        spend_on(number);
        jaq_json::Val::Num(number.clone()).as_f64()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Self::Text(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        let text = self.as_text()?;
        budget::spend_bytes(text.len());
        Some(text)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        self.as_text().map_or_else(|| Self::text(part), |text| Self::Text(text.share(part)))
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::text(bytes.as_ref())
    }
}

/// Pays for reading a number, which for one that is kept as text means parsing it.
#[inline]
pub fn spend_on(number: &Num) {
    match number {
        Num::Dec(digits) => budget::spend_bytes(digits.len()),
        Num::BigInt(integer) if integer.bits() > 4096 => budget::stop("the program was stopped: a number is too large"),
        Num::BigInt(integer) => budget::spend(1 + integer.bits() as usize / 64),
        Num::Int(_) | Num::Float(_) => budget::spend(1),
    }
}
