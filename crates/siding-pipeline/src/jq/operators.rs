//! Arithmetic and comparison.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;

use jaq_json::Num;

use super::budget;
use super::object::{Array, Object};
use super::text::Text;
use super::value::{Outcome, Value, error, spend_on};

fn compute(left: Num, right: Num, operation: fn(Num, Num) -> Num) -> Outcome {
    spend_on(&left);
    spend_on(&right);
    Ok(Value::Number(operation(left, right)))
}

impl Add for Value {
    type Output = Outcome;

    fn add(self, other: Self) -> Outcome {
        budget::spend(1);
        match (self, other) {
            (Self::Null, value) | (value, Self::Null) => Ok(value),
            (Self::Number(left), Self::Number(right)) => compute(left, right, Num::add),
            (Self::Text(left), Self::Text(right)) => Ok(Self::Text(left.append(&right))),
            (Self::Array(mut left), Self::Array(right)) => {
                let array = Array::edit(&mut left);
                right.iter().for_each(|item| array.push(item.clone()));
                Ok(Self::Array(left))
            }
            (Self::Object(mut left), Self::Object(right)) => {
                let object = Object::edit(&mut left);
                right.iter().for_each(|(key, value)| object.insert(key.clone(), value.clone()));
                Ok(Self::Object(left))
            }
            (left, right) => Err(error(format_args!("cannot add {left} and {right}"))),
        }
    }
}

impl Sub for Value {
    type Output = Outcome;

    fn sub(self, other: Self) -> Outcome {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => compute(left, right, Num::sub),
            (Self::Array(left), Self::Array(right)) => {
                let mut unwanted = Array::into_items(right);
                unwanted.sort();
                Ok(Array::into_items(left).into_iter().filter(|item| unwanted.binary_search(item).is_err()).collect())
            }
            (left, right) => Err(error(format_args!("cannot subtract {right} from {left}"))),
        }
    }
}

impl Mul for Value {
    type Output = Outcome;

    fn mul(self, other: Self) -> Outcome {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => compute(left, right, Num::mul),
            (Self::Text(text), Self::Number(Num::Int(times))) | (Self::Number(Num::Int(times)), Self::Text(text)) => {
                let Ok(times @ 1..) = usize::try_from(times) else { return Ok(Self::Null) };
                budget::spend_bytes(text.len().saturating_mul(times));
                Ok(Self::Text(text.repeat(times).into()))
            }
            (Self::Object(left), Self::Object(right)) => Ok(merge(left, &right)),
            (left, right) => Err(error(format_args!("cannot multiply {left} by {right}"))),
        }
    }
}

fn merge(mut left: Rc<Object>, right: &Object) -> Value {
    let object = Object::edit(&mut left);
    for (key, value) in right.iter() {
        let merged = match (object.take(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            _ => value.clone(),
        };
        object.insert(key.clone(), merged);
    }
    Value::Object(left)
}

impl Div for Value {
    type Output = Outcome;

    fn div(self, other: Self) -> Outcome {
        match (self, other) {
            (Self::Number(_), Self::Number(Num::Int(0))) => Err(error("cannot divide by zero")),
            (Self::Number(left), Self::Number(right)) => compute(left, right, Num::div),
            (Self::Text(text), Self::Text(separator)) => Ok(split(&text, &separator)),
            (left, right) => Err(error(format_args!("cannot divide {left} by {right}"))),
        }
    }
}

fn split(text: &Text, separator: &[u8]) -> Value {
    if text.is_empty() {
        return Array::default().into();
    }
    budget::spend_bytes(text.len() + separator.len());
    let cuts: Box<dyn Iterator<Item = usize>> = match separator {
        [] => Box::new(text.char_starts().skip(1)),
        _ => Box::new(memchr::memmem::find_iter(text, separator)),
    };
    let mut start = 0;
    let part = |end: usize| Value::Text(text.slice(std::mem::replace(&mut start, end + separator.len())..end));
    cuts.chain([text.len()]).map(part).collect()
}

impl Rem for Value {
    type Output = Outcome;

    fn rem(self, other: Self) -> Outcome {
        match (self, other) {
            (Self::Number(_), Self::Number(right)) if Num::Int(0).eq(&right) => Err(error("cannot divide by zero")),
            (Self::Number(left), Self::Number(right)) => compute(left, right, Num::rem),
            (left, right) => Err(error(format_args!("cannot divide {left} by {right}"))),
        }
    }
}

impl Neg for Value {
    type Output = Outcome;

    fn neg(self) -> Outcome {
        match self {
            Self::Number(number) => {
                spend_on(&number);
                Ok(Self::Number(-number))
            }
            other => Err(error(format_args!("cannot negate {other}"))),
        }
    }
}

impl Value {
    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(value) => 1 + u8::from(*value),
            Self::Number(_) => 3,
            Self::Text(_) => 4,
            Self::Array(_) => 5,
            Self::Object(_) => 6,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        budget::spend(1);
        match (self, other) {
            (Self::Number(Num::Int(left)), Self::Number(Num::Int(right))) => left.cmp(right),
            (Self::Number(left), Self::Number(right)) => {
                spend_on(left);
                spend_on(right);
                left.cmp(right)
            }
            (Self::Text(left), Self::Text(right)) => compare_text(left, right),
            (Self::Array(left), Self::Array(right)) => left.iter().cmp(right.iter()),
            (Self::Object(left), Self::Object(right)) if left.is_empty() || right.is_empty() => {
                left.len().cmp(&right.len())
            }
            (Self::Object(left), Self::Object(right)) => {
                let (left, right) = (sorted(left), sorted(right));
                let pairs = || left.iter().zip(&right);
                let keys = pairs().map(|(left, right)| compare_text(&left.0, &right.0));
                let values = pairs().map(|(left, right)| left.1.cmp(&right.1));
                let mut in_turn = keys.chain([left.len().cmp(&right.len())]).chain(values);
                in_turn.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

fn compare_text(left: &[u8], right: &[u8]) -> Ordering {
    budget::spend(left.len().min(right.len()) / 256);
    left.cmp(right)
}

fn sorted(object: &Object) -> Vec<&(Text, Value)> {
    budget::spend(2 * object.len());
    let mut entries: Vec<_> = object.iter().collect();
    entries.sort_unstable_by(|left, right| compare_text(&left.0, &right.0));
    entries
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}
