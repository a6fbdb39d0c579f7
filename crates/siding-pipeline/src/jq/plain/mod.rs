//! The commonest programs, run on the record's own bytes without the interpreter: paths, objects and arrays of paths,
//! and comparisons with a constant.
//!
//! Anything unusual about a record, every error included, yields `None`, and the interpreter then decides.

mod compile;
mod tape;

use std::cmp::Ordering;

use jaq_core::ops::Cmp;
use siding_core::diagnosis;

use self::tape::{Step, Tape, Wanted};

pub struct Plain {
    expression: Expression,
    wanted: Wanted,
}

/// Each has exactly one result.
enum Expression {
    /// JSON text.
    Constant(Vec<u8>),
    Path(Vec<Step>),
    /// `[path]`, where the path may have several results.
    Collect(Vec<Step>),
    /// Each key is written with its quotes and colon.
    Object(Vec<(Vec<u8>, Expression)>),
    Condition(Condition),
}

enum Condition {
    /// A path, and a constant as JSON text.
    Compare(Vec<Step>, Cmp, Vec<u8>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
}

impl Plain {
    /// The result as compact JSON.
    pub fn map(&self, json: &[u8]) -> Option<Vec<u8>> {
        let tape = Tape::read(json, &self.wanted)?;
        let mut out = Vec::with_capacity(json.len().min(4096));
        self.expression.write(&tape, &mut out)?;
        // Wrapping a value can take it past the limit on nesting.
        diagnosis::is_safe_to_parse(&out).then_some(out)
    }

    pub fn matches(&self, json: &[u8]) -> Option<bool> {
        match &self.expression {
            Expression::Condition(condition) => condition.holds(&Tape::read(json, &self.wanted)?),
            Expression::Path(path) => Some(!matches!(Tape::read(json, &self.wanted)?.one(path)?, b"null" | b"false")),
            _ => None,
        }
    }

    /// The result, if it is a number or a string without escapes.
    pub fn text<'a>(&self, json: &'a [u8]) -> Option<&'a [u8]> {
        let Expression::Path(path) = &self.expression else { return None };
        match Tape::read(json, &self.wanted)?.one(path)? {
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(text),
            number @ [b'-' | b'0'..=b'9', ..] => Some(number),
            _ => None,
        }
    }
}

impl Expression {
    fn write(&self, tape: &Tape<'_>, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Constant(json) => out.extend_from_slice(json),
            Self::Path(path) => write_compactly(out, tape.one(path)?),
            Self::Collect(path) => {
                out.push(b'[');
                tape.visit(path, &mut |item| {
                    write_compactly(out, item);
                    out.push(b',');
                })?;
                close(out, b']');
            }
            Self::Object(fields) => {
                out.push(b'{');
                for (key, value) in fields {
                    out.extend_from_slice(key);
                    value.write(tape, out)?;
                    out.push(b',');
                }
                close(out, b'}');
            }
            Self::Condition(it) => out.extend_from_slice(if it.holds(tape)? { b"true" } else { b"false" }),
        }
        Some(())
    }
}

impl Condition {
    fn holds(&self, tape: &Tape<'_>) -> Option<bool> {
        let (found, operator, constant) = match self {
            Self::And(both) => return Some(both[0].holds(tape)? && both[1].holds(tape)?),
            Self::Or(either) => return Some(either[0].holds(tape)? || either[1].holds(tape)?),
            Self::Compare(path, operator, constant) => (tape.one(path)?, operator, &constant[..]),
        };
        let integer = |json: &[u8]| str::from_utf8(json).ok()?.parse::<i64>().ok();
        let order = match (found, constant) {
            (_, [b'-' | b'0'..=b'9', ..]) => integer(found)?.cmp(&integer(constant)?),
            ([b'"', ..], _) if found.contains(&b'\\') => return None,
            ([b'"', found @ .., b'"'], [b'"', constant @ .., b'"']) => found.cmp(constant),
            _ if matches!(operator, Cmp::Eq | Cmp::Ne) => found.cmp(constant),
            _ => return None,
        };
        Some(operator.run(&order, &Ordering::Equal))
    }
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// Appends a valid value without the white space between its parts.
#[inline]
fn write_compactly(out: &mut Vec<u8>, json: &[u8]) {
    if !matches!(json[0], b'{' | b'[') || !json.iter().fold(false, |spaced, &byte| spaced | (byte <= b' ')) {
        return out.extend_from_slice(json);
    }
    let (mut in_string, mut escaped) = (false, false);
    out.extend(json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || byte > b' '
    }));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;
    use siding_core::Record;

    use crate::jq::{Program, Variables};
    use crate::testing::{any_json, seeded};

    const PLAIN: [&str; 12] = [
        ".",
        ".a",
        ".a.b?",
        ".[1].a",
        "[.[].a]",
        "[.a[][]?]",
        r#"{a, "x y": .b[0], c: {n: 1, t: "t", z: null, all: [.c[].a], a: .a.a}}"#,
        r#".a == "a""#,
        r#".a >= "a" or .b != null"#,
        ".a < 1 and .b == 0",
        ".a == true or . <= false",
        "{yes: (.a.b != 2)}",
    ];

    thread_local! {
        /// Each program, and the same one in a form that only the interpreter runs.
        static PAIRS: [[Program; 2]; PLAIN.len()] =
            PLAIN.map(|code| [code.parse().unwrap(), format!(". | {code}").parse().unwrap()]);
    }

    #[test]
    fn the_usual_programs_need_no_interpreter() {
        PAIRS.with(|pairs| {
            assert!(pairs.iter().all(|[plain, other]| plain.0.plain.is_some() && other.0.plain.is_none()))
        });
        let program: Program = "{a, n: [.b[].n]}".parse().unwrap();
        let json = br#"{"a": 0, "b": [{"n": 1.10}, {}], "\u0061": {"s": "\\\" x", "t": [1, 2]}}"#;
        let result = program.0.plain.as_ref().unwrap().map(json).unwrap();
        assert_eq!(str::from_utf8(&result), Ok(r#"{"a":{"s":"\\\" x","t":[1,2]},"n":[1.10,null]}"#));
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn the_result_is_the_interpreters(value in any_json(), pretty: bool, damage in prop::option::weighted(0.2, any::<(prop::sample::Index, u8)>())) {
            let mut json = if pretty { format!("{value:#}") } else { value.to_string() }.into_bytes();
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut json) = byte;
            }
            let record = Record::new(0, None, None, None, &[]);
            let variables = Variables { topic: "t", partition: 0, record: &record };
            let results = |program: &Program| {
                let mut text = Vec::new();
                let texted = program.text(&json, &variables, |it| {it.clone_into(&mut text); Ok(())}).map(|()| text);
                let mapped = program.map(&json, &variables);
                let mapped = mapped.map(|it| it.map(|json| serde_json::from_slice::<Value>(&json).unwrap()));
                (mapped, program.matches(&json, &variables), texted)
            };
            PAIRS.with(|pairs| pairs.iter().for_each(|[plain, other]| assert_eq!(results(plain), results(other), "{}", plain.code())));
        }
    }
}
