//! The functions that programs can call: jaq's, less those that reach outside the record, plus those on our values.

use jaq_core::load::parse::Def;
use jaq_core::native::{Fun, bome, run, unary, v};
use jaq_core::{Bind, Cv, Error, RunPtr, ValXs};
use jaq_std::ValT as _;

use super::access::{bounds, clip, not_indexable, place};
use super::budget::{self, Metered};
use super::json;
use super::need::Need;
use super::object::{Array, Object};
use super::value::{Outcome, Value, error};

/// These end the process, read the environment or other inputs, write payloads to logs, or loop outside the budget.
pub const WITHHELD: [&str; 11] =
    ["env", "halt", "halt_error", "input", "inputs", "debug", "debug_empty", "stderr", "stderr_empty", "jn", "yn"];

/// Ours differ from jaq's in following jq, or in paying from the budget.
const REPLACED: [&str; 9] = ["del", "delpaths", "getpath", "join", "type", "nan", "infinite", "path", "path_value"];

/// jaq's regular expressions, which are renamed so that [`GUARDS`] can come first.
const REGEX_FUNCTIONS: [(&str, &str); 3] =
    [("matches", "__matches"), ("split_matches", "__split_matches"), ("split_", "__split")];

/// Definitions that jaq's own build on.
const GUARDS: &str = "
    def getpath($path): reduce ($path | __check_path)[] as $step (.; .[$step]);
    def matches($re; $flags): __pay_for_regex($re) | __matches($re; $flags);
    def split_matches($re; $flags): __pay_for_regex($re) | __split_matches($re; $flags);
    def split_($re; $flags): __pay_for_regex($re) | __split($re; $flags);";

fn is_kept(name: &str) -> bool {
    !WITHHELD.contains(&name) && !REPLACED.contains(&name)
}

pub fn definitions() -> Vec<Def<&'static str>> {
    let parse = |code| jaq_core::load::parse(code, |parser| parser.defs()).expect("our definitions are valid jq");
    // `@sh` is written with jaq's own `join`, so that one stays and ours shadows it.
    let theirs = jaq_core::defs().chain(jaq_std::defs()).filter(|it| is_kept(it.name) || it.name == "join");
    parse(GUARDS).into_iter().chain(theirs).chain(parse(include_str!("library.jq"))).collect()
}

pub fn functions() -> impl Iterator<Item = Fun<Metered>> {
    let theirs = jaq_core::funs().chain(jaq_std::funs()).filter(|(name, ..)| is_kept(name));
    let theirs = theirs.map(|(name, arguments, function)| {
        (REGEX_FUNCTIONS.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new), arguments, function)
    });
    let filter = || [Bind::Fun(())].into();
    let ours: [(_, _, RunPtr<Metered>); 14] = [
        ("type", v(0), |cv| bome(Ok(Value::text(cv.1.type_name().as_bytes())))),
        ("nan", v(0), |_| bome(Ok(f64::NAN.into()))),
        ("infinite", v(0), |_| bome(Ok(f64::INFINITY.into()))),
        ("length", v(0), |cv| bome(length(cv.1))),
        ("tojson", v(0), |cv| bome(Ok(json::to_text(&cv.1)))),
        ("fromjson", v(0), |cv| bome(from_json(&cv.1))),
        ("has", v(1), |cv| unary(cv, |value, key| has(&value, &key))),
        ("contains", v(1), |cv| unary(cv, |whole, part| Ok(contains(&whole, &part).into()))),
        ("indices", v(1), |cv| unary(cv, |whole, part| indices(&whole, &part))),
        ("delpaths", v(1), |cv| unary(cv, delete_paths)),
        ("path", filter(), |cv| paths(cv, |path, _| path)),
        ("path_value", filter(), |cv| paths(cv, |path, value| [path, value].into_iter().collect())),
        ("__check_path", v(0), |cv| bome(Ok(check_path(cv.1)))),
        ("__pay_for_regex", v(1), |cv| unary(cv, pay_for_regex)),
    ];
    theirs.chain(ours.map(run::<Metered>))
}

fn length(value: Value) -> Outcome {
    match value {
        Value::Null => Ok(0usize.into()),
        Value::Bool(_) => Err(error("a boolean has no length")),
        Value::Number(_) if value < 0usize.into() => -value,
        Value::Number(_) => Ok(value),
        Value::Text(text) => Ok(text.char_starts().count().into()),
        Value::Array(array) => Ok(array.len().into()),
        Value::Object(object) => Ok(object.len().into()),
    }
}

fn from_json(value: &Value) -> Outcome {
    let text = value.try_as_bytes()?;
    json::read(text, &Need::Whole).map_err(|diagnosis| error(format_args!("fromjson: {diagnosis}")))
}

fn has(value: &Value, key: &Value) -> Outcome {
    match (value, key) {
        (Value::Object(object), Value::Text(key)) => Ok(object.field(key).is_some().into()),
        (Value::Array(array), Value::Number(_)) => Ok(place(key, 0).is_some_and(|at| at < array.len()).into()),
        (Value::Null, _) => Ok(false.into()),
        _ => Err(not_indexable(value, key)),
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    budget::spend(1);
    match (whole, part) {
        (Value::Text(whole), Value::Text(part)) => {
            budget::spend_bytes(whole.len() + part.len());
            memchr::memmem::find(whole, part).is_some()
        }
        (Value::Array(whole), Value::Array(part)) => {
            part.iter().all(|part| whole.iter().any(|whole| contains(whole, part)))
        }
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.field(key).is_some_and(|whole| contains(whole, part)))
        }
        _ => whole == part,
    }
}

fn indices(whole: &Value, part: &Value) -> Outcome {
    let runs = |whole: &[Value], part: &[Value]| -> Value {
        let found = whole.windows(part.len().max(1)).enumerate().filter(|(_, window)| *window == part);
        found.map(|(at, _)| at.into()).collect()
    };
    match (whole, part) {
        (Value::Null, _) => Ok(Value::Null),
        (Value::Array(whole), Value::Array(part)) => Ok(runs(whole, part)),
        (Value::Array(whole), item) => Ok(runs(whole, std::slice::from_ref(item))),
        (Value::Text(whole), Value::Text(part)) => {
            let found = whole.char_starts().enumerate().filter(|&(_, start)| {
                budget::spend_bytes(part.len());
                !part.is_empty() && whole[start..].starts_with(part)
            });
            Ok(found.map(|(at, _)| at.into()).collect())
        }
        _ => Err(error(format_args!("cannot look for {part} in {whole}"))),
    }
}

fn paths<'a>(mut cv: Cv<'a, Metered>, output: fn(Value, Value) -> Value) -> ValXs<'a, Value> {
    let (filter, context) = cv.0.pop_fun();
    let mut found = budget::tracing_path(|| filter.paths((context, (cv.1, Default::default()))));
    Box::new(std::iter::from_fn(move || {
        Some(budget::tracing_path(|| found.next())?.map(|(value, steps)| {
            let steps: Vec<_> = steps.iter().cloned().collect();
            output(steps.into_iter().rev().collect(), value)
        }))
    }))
}

fn check_path(path: Value) -> Value {
    if matches!(&path, Value::Array(steps) if steps.len() > budget::MAX_DEAD_ENDS) {
        budget::stop(budget::PATH_TOO_LONG);
    }
    path
}

fn delete_paths(value: Value, paths: Value) -> Outcome {
    let not_a_path = |other: &Value| error(format_args!("cannot use {other} as a path"));
    let Value::Array(paths) = &paths else { return Err(not_a_path(&paths)) };
    let steps =
        paths.iter().map(|path| if let Value::Array(steps) = path { Ok(&steps[..]) } else { Err(not_a_path(path)) });
    Ok(without(value, &steps.collect::<Result<Vec<_>, _>>()?)?.unwrap_or_default())
}

/// Deletes all paths at once, so that an index still means the element that it named. `None` deletes `value` itself.
fn without(mut value: Value, paths: &[&[Value]]) -> Result<Option<Value>, Error<Value>> {
    budget::spend(paths.len());
    if paths.iter().any(|path| path.is_empty()) {
        return Ok(None);
    }
    match &mut value {
        _ if paths.is_empty() => {}
        Value::Null => {}
        Value::Object(object) => {
            let mut rests = foldhash::HashMap::<&[u8], Vec<_>>::default();
            for path in paths {
                let key = path[0].as_bytes().ok_or_else(|| not_indexable(&Object::default().into(), &path[0]))?;
                rests.entry(key).or_default().push(&path[1..]);
            }
            let mut kept = Object::with_capacity(object.len());
            for (key, field) in Object::into_entries(std::mem::take(object)) {
                if let Some(field) = without(field, rests.get(&*key).map_or(&[], Vec::as_slice))? {
                    kept.insert(key, field);
                }
            }
            value = kept.into();
        }
        Value::Array(array) => {
            let len = array.len();
            let mut rests = vec![Vec::new(); len];
            for path in paths {
                let places = match &path[0] {
                    Value::Number(_) => place(&path[0], len).filter(|&at| at < len).map_or(0..0, |at| at..at + 1),
                    Value::Object(slice) if path.len() == 1 => clip(bounds(slice), len)?,
                    other => return Err(not_indexable(&Array::default().into(), other)),
                };
                budget::spend(places.len());
                rests[places].iter_mut().for_each(|rest| rest.push(&path[1..]));
            }
            let items = Array::into_items(std::mem::take(array)).into_iter().zip(rests);
            value = items.filter_map(|(item, rest)| without(item, &rest).transpose()).collect::<Result<_, _>>()?;
        }
        scalar => return Err(not_indexable(scalar, &paths[0][0])),
    }
    Ok(Some(value))
}

/// A match takes time in proportion to the text's length times the pattern's, with its counted repeats written out.
fn pay_for_regex(text: Value, pattern: Value) -> Outcome {
    let pattern = String::from_utf8_lossy(pattern.try_as_bytes()?);
    let mut states = pattern.len();
    for (at, _) in pattern.match_indices('{') {
        let counts = pattern[at + 1..].split(|c: char| !c.is_ascii_digit() && c != ',').next().unwrap_or_default();
        let times = counts.split(',').filter_map(|count| count.parse().ok()).max().unwrap_or(1usize).max(1);
        let repeats_a_group = pattern[..at].ends_with([')', '}', '?', '*', '+']);
        states = if repeats_a_group { states.saturating_mul(times) } else { states.saturating_add(times) };
    }
    budget::spend(16);
    budget::spend(states.saturating_mul(32 + text.try_as_bytes()?.len()) / 32);
    Ok(text)
}
