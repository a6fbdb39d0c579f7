//! Which parts of its input a program can observe, so that the rest is checked but never built.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::path::Part;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// The value's type, the value itself if it is a scalar, and these fields if it is an object.
    Fields(Vec<(String, Need)>),
    Whole,
}

/// Enough to tell true from false.
const OUTLINE: Need = Need::Fields(Vec::new());

impl Need {
    #[inline]
    pub fn of_field(&self, key: &[u8]) -> Option<&Self> {
        match self {
            Self::Nothing => None,
            Self::Fields(fields) => fields.iter().find(|(name, _)| name.as_bytes() == key).map(|(_, need)| need),
            Self::Whole => Some(self),
        }
    }

    fn field(name: &str, need: Self) -> Self {
        Self::Fields(vec![(name.to_owned(), need.and(OUTLINE))])
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, need) | (need, Self::Nothing) => need,
            (Self::Fields(mut fields), Self::Fields(more)) => {
                for (name, need) in more {
                    match fields.iter_mut().find(|(known, _)| *known == name) {
                        Some((_, known)) => *known = need.and(known.clone()),
                        None => fields.push((name, need)),
                    }
                }
                Self::Fields(fields)
            }
            _ => Self::Whole,
        }
    }
}

/// What `term` needs of its input when `result` is needed of its outputs. Anything not understood needs all of it.
pub fn of(term: &Term<&str>, result: &Need) -> Need {
    let whole = |term| of(term, &Need::Whole);
    match term {
        Term::Id => result.clone(),
        Term::Num(_) | Term::Var(_) | Term::Arr(None) => Need::Nothing,
        Term::Arr(Some(inner)) | Term::Neg(inner) => whole(inner),
        Term::Str(_, parts) => all(parts.iter().map(|part| match part {
            StrPart::Term(inner) => whole(inner),
            _ => Need::Nothing,
        })),
        Term::Obj(entries) => all(entries.iter().map(|(key, value)| match (key, value) {
            (key, Some(value)) => whole(key).and(whole(value)),
            (Term::Var(_), None) => Need::Nothing,
            (key, None) => literal(key).map_or(Need::Whole, |name| Need::field(name, Need::Whole)),
        })),
        Term::BinOp(left, operator, right) => match operator {
            BinaryOp::Pipe(None) => of(left, &of(right, result)),
            BinaryOp::Pipe(Some(Pattern::Var(_))) => whole(left).and(of(right, result)),
            BinaryOp::Comma => of(left, result).and(of(right, result)),
            BinaryOp::Alt => of(left, &result.clone().and(OUTLINE)).and(of(right, result)),
            BinaryOp::And | BinaryOp::Or => of(left, &OUTLINE).and(of(right, &OUTLINE)),
            BinaryOp::Math(_) | BinaryOp::Cmp(_) => whole(left).and(whole(right)),
            _ => Need::Whole,
        },
        // A handler's input is the error, and whatever can put a value into one needs all of that value.
        Term::TryCatch(body, _) => of(body, result),
        Term::IfThenElse(branches, otherwise) => {
            let branches = branches.iter().map(|(condition, then)| of(condition, &OUTLINE).and(of(then, result)));
            all(branches).and(otherwise.as_ref().map_or_else(|| result.clone(), |otherwise| of(otherwise, result)))
        }
        Term::Path(head, path) => {
            let mut of_indices = Need::Nothing;
            let of_head = path.0.iter().rev().fold(result.clone(), |need, (part, _)| {
                let indices = match part {
                    Part::Index(index) => match literal(index) {
                        Some(name) => return Need::field(name, need),
                        None => [Some(index), None],
                    },
                    Part::Range(from, to) => [from.as_ref(), to.as_ref()],
                };
                of_indices = all(indices.into_iter().flatten().map(whole)).and(of_indices.clone());
                Need::Whole
            });
            of(head, &of_head).and(of_indices)
        }
        // No definition can have replaced these: a term that holds one is not looked into.
        Term::Call(name, arguments) => match (*name, arguments.as_slice()) {
            ("true" | "false" | "null" | "empty" | "now", []) => Need::Nothing,
            ("not" | "type", []) => OUTLINE,
            ("select", [condition]) => of(condition, &OUTLINE).and(result.clone()),
            ("has", [key]) => literal(key).map_or(Need::Whole, |name| Need::field(name, OUTLINE)),
            _ => Need::Whole,
        },
        _ => Need::Whole,
    }
}

fn all(needs: impl Iterator<Item = Need>) -> Need {
    needs.fold(Need::Nothing, Need::and)
}

/// The text of a string that has no escapes and nothing filled in.
pub fn literal<'a>(term: &Term<&'a str>) -> Option<&'a str> {
    match term {
        Term::Str(None, parts) => match parts.as_slice() {
            [StrPart::Str(text)] => Some(text),
            _ => None,
        },
        _ => None,
    }
}
