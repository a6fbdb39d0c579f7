//! Reading and updating the parts of a value: `.a`, `.[]`, `.[1:2]` and their `|=` forms.

use std::ops;

use jaq_core::box_iter::{BoxIter, box_once};
use jaq_core::path::Opt;
use jaq_core::val::Range;
use jaq_core::{Error, ValR, ValT, ValX};
use jaq_std::ValT as _;
use siding_core::diagnosis::is_json;

use super::object::{Array, Object};
use super::value::{Outcome, Value, error};
use super::{budget, json};

impl ValT for Value {
    fn from_num(digits: &str) -> Outcome {
        if is_json(digits.as_bytes()) {
            Ok(Self::number(digits))
        } else {
            digits.parse::<f64>().map(Self::from).map_err(error)
        }
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Outcome {
        let mut object = Object::default();
        for (key, value) in entries {
            let Self::Text(key) = key else { return Err(error(format_args!("cannot use {key} as an object's key"))) };
            object.insert(key, value);
        }
        Ok(object.into())
    }

    fn key_values(self) -> BoxIter<'static, ValR<(Self, Self), Self>> {
        match self {
            Self::Array(array) => each(array.len(), move |at| (at.into(), array[at].clone())),
            Self::Object(object) => {
                each(object.len(), move |at| (Self::Text(object[at].0.clone()), object[at].1.clone()))
            }
            other => box_once(Err(not_iterable(&other))),
        }
    }

    fn values(self) -> BoxIter<'static, Outcome> {
        match self {
            Self::Array(array) => each(array.len(), move |at| array[at].clone()),
            Self::Object(object) => each(object.len(), move |at| object[at].1.clone()),
            other => box_once(Err(not_iterable(&other))),
        }
    }

    fn index(self, index: &Self) -> Outcome {
        match (&self, index) {
            (Self::Object(object), Self::Text(key)) => Ok(object.field(key).cloned().unwrap_or_default()),
            (Self::Array(array), Self::Number(_)) => {
                Ok(place(index, array.len()).and_then(|at| array.get(at)).cloned().unwrap_or_default())
            }
            (Self::Null, _) => {
                budget::dead_end();
                Ok(Self::Null)
            }
            (Self::Array(_) | Self::Text(_), Self::Object(slice)) => self.range(bounds(slice)),
            _ => Err(not_indexable(&self, index)),
        }
    }

    fn range(self, range: Range<&Self>) -> Outcome {
        budget::dead_end();
        match &self {
            Self::Null => Ok(Self::Null),
            Self::Array(array) => Ok(array[clip(range, array.len())?].iter().cloned().collect()),
            Self::Text(text) => {
                let chars = clip(range, text.char_starts().count())?;
                let byte = |char| text.char_starts().nth(char).unwrap_or(text.len());
                Ok(Self::Text(text.slice(byte(chars.start)..byte(chars.end))))
            }
            other => Err(error(format_args!("cannot slice {other}"))),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(self, opt: Opt, f: impl Fn(Self) -> I) -> ValX<'a, Self> {
        match self {
            Self::Array(array) => Array::into_items(array).into_iter().filter_map(|item| f(item).next()).collect(),
            Self::Object(object) => {
                let update = |(key, value)| f(value).next().map(|value| value.map(|value| (key, value)));
                Object::into_entries(object)
                    .into_iter()
                    .filter_map(update)
                    .collect::<Result<Object, _>>()
                    .map(Self::from)
            }
            other => opt.fail(other, |other| not_iterable(&other).into()),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        mut self,
        index: &Self,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        match (&mut self, index) {
            (Self::Object(object), Self::Text(key)) => {
                let object = Object::edit(object);
                match f(object.take(key).unwrap_or_default()).next().transpose()? {
                    Some(value) => object.insert(key.clone(), value),
                    None => object.remove(key),
                }
            }
            (Self::Array(array), Self::Number(_)) => {
                let at = place(index, array.len()).ok_or_else(|| error("an index lies before the array's start"))?;
                let array = Array::edit(array);
                let exists = at < array.len();
                match f(if exists { array.take(at) } else { Self::Null }).next().transpose()? {
                    Some(item) => array.set(at, item),
                    None if exists => array.remove(at),
                    None => {}
                }
            }
            (Self::Null, Self::Text(_)) => return Self::from(Object::default()).map_index(index, opt, f),
            (Self::Null, Self::Number(_)) => return Self::from(Array::default()).map_index(index, opt, f),
            (Self::Array(_), Self::Object(slice)) => return self.map_range(bounds(slice), opt, f),
            _ => return opt.fail(self, |value| not_indexable(&value, index).into()),
        }
        Ok(self)
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: Range<&Self>,
        opt: Opt,
        f: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let Self::Array(array) = self else {
            return opt.fail(self, |value| error(format_args!("cannot update a slice of {value}")).into());
        };
        let range = clip(range, array.len())?;
        let replacement = match f(array[range.clone()].iter().cloned().collect()).next().transpose()? {
            Some(Self::Array(items)) => items,
            Some(other) => return Err(error(format_args!("cannot replace a slice of an array with {other}")).into()),
            None => Default::default(),
        };
        Ok(array[..range.start].iter().chain(replacement.iter()).chain(&array[range.end..]).cloned().collect())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Self::Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        if let Self::Text(_) = self { self } else { json::to_text(&self) }
    }
}

fn each<T>(len: usize, element: impl Fn(usize) -> T + 'static) -> BoxIter<'static, ValR<T, Value>> {
    Box::new((0..len).map(move |at| {
        budget::next_branch();
        Ok(element(at))
    }))
}

/// An index counted from the start, unless it lies before that.
pub fn place(index: &Value, len: usize) -> Option<usize> {
    let index = index.as_isize().or_else(|| index.as_f64().map(|index| index.floor() as isize))?;
    if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) }
}

pub fn bounds(slice: &Object) -> Range<&Value> {
    slice.field(b"start")..slice.field(b"end")
}

pub fn clip(range: Range<&Value>, len: usize) -> Result<ops::Range<usize>, Error<Value>> {
    let bound = |bound: Option<&Value>, default| match bound {
        None | Some(Value::Null) => Ok(default),
        Some(number @ Value::Number(_)) => Ok(place(number, len).unwrap_or(0).min(len)),
        Some(other) => Err(error(format_args!("cannot use {other} as the bound of a slice"))),
    };
    let start = bound(range.start, 0)?;
    Ok(start..bound(range.end, len)?.max(start))
}

fn not_iterable(value: &Value) -> Error<Value> {
    error(format_args!("cannot iterate over {value}"))
}

pub fn not_indexable(value: &Value, index: &Value) -> Error<Value> {
    match index {
        Value::Text(key) if key.len() <= 64 => {
            error(format_args!("cannot index {value} with {:?}", String::from_utf8_lossy(key)))
        }
        _ => error(format_args!("cannot index {value} with {index}")),
    }
}
