//! Recognises a plain program.

use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::path::Part;

use super::tape::{Step, Wanted};
use super::{Condition, Expression, Plain};
use crate::jq::need::literal;
use crate::json::write_string;

impl Plain {
    pub fn compile(term: &Term<&str>) -> Option<Self> {
        let mut wanted = Wanted::default();
        Some(Self { expression: expression(term, &mut wanted)?, wanted })
    }
}

fn expression(term: &Term<&str>, wanted: &mut Wanted) -> Option<Expression> {
    Some(match term {
        Term::Id | Term::Path(..) => Expression::Path(single_path(term, wanted)?),
        Term::Arr(Some(inner)) => Expression::Collect(path(inner, wanted)?),
        Term::BinOp(..) => Expression::Condition(condition(term, wanted)?),
        Term::Obj(entries) => {
            let mut fields: Vec<(Vec<u8>, Expression)> = Vec::new();
            for (key, value) in entries {
                let (name, mut written) = (literal(key)?, Vec::new());
                write_string(&mut written, name.as_bytes());
                written.push(b':');
                if fields.iter().any(|(known, _)| *known == written) {
                    return None;
                }
                let value = match value {
                    Some(value) => expression(value, wanted)?,
                    None => Expression::Path(vec![wanted.field(name).0]),
                };
                fields.push((written, value));
            }
            Expression::Object(fields)
        }
        _ => Expression::Constant(constant(term)?),
    })
}

fn condition(term: &Term<&str>, wanted: &mut Wanted) -> Option<Condition> {
    let Term::BinOp(left, operator, right) = term else { return None };
    Some(match operator {
        BinaryOp::Cmp(operator) => Condition::Compare(single_path(left, wanted)?, *operator, constant(right)?),
        BinaryOp::And => Condition::And([condition(left, wanted)?, condition(right, wanted)?].into()),
        BinaryOp::Or => Condition::Or([condition(left, wanted)?, condition(right, wanted)?].into()),
        _ => return None,
    })
}

/// Only those with one spelling, so that equal values have equal text.
fn constant(term: &Term<&str>) -> Option<Vec<u8>> {
    match term {
        Term::Num(digits) => Some(digits.parse::<i64>().ok()?.to_string().into_bytes()),
        Term::Call(name @ ("null" | "true" | "false"), arguments) if arguments.is_empty() => {
            Some(name.as_bytes().into())
        }
        _ => {
            let mut json = Vec::new();
            write_string(&mut json, literal(term)?.as_bytes());
            (!json.contains(&b'\\')).then_some(json)
        }
    }
}

fn single_path(term: &Term<&str>, wanted: &mut Wanted) -> Option<Vec<Step>> {
    path(term, wanted).filter(|steps| !steps.iter().any(|step| matches!(step, Step::Each)))
}

fn path(term: &Term<&str>, mut wanted: &mut Wanted) -> Option<Vec<Step>> {
    let parts = match term {
        Term::Id => &[][..],
        Term::Path(head, path) if matches!(**head, Term::Id) => &path.0,
        _ => return None,
    };
    let mut steps = Vec::new();
    // A `?` matters only where a step fails, and those records go to the interpreter.
    for (part, _) in parts {
        let step;
        (step, wanted) = match part {
            Part::Index(Term::Num(digits)) => (Step::Index(digits.parse().ok()?), wanted.items()),
            Part::Index(key) => wanted.field(literal(key)?),
            Part::Range(None, None) => (Step::Each, wanted.items()),
            Part::Range(..) => return None,
        };
        steps.push(step);
    }
    Some(steps)
}
