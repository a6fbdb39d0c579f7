//! From a program's text to something that runs.

use jaq_core::compile::Undefined;
use jaq_core::load::lex::{self, StrPart};
use jaq_core::load::parse::{self, BinaryOp, Def, Pattern, Term};
use jaq_core::load::{Arena, File, Lexer, Loader, Parser};
use jaq_core::path::Part;
use jaq_core::{Compiler, Filter};

use super::budget::Metered;
use super::need::{self, Need};
use super::plain::Plain;
use super::{VARIABLES, Variable, library};
use crate::suggest::did_you_mean;

const MAIN: &str = "__main";

pub struct Compiled {
    pub code: String,
    pub filter: Filter<Metered>,
    pub need: Need,
    pub plain: Option<Plain>,
    /// Only those that the program mentions are built for a record.
    pub variables: Vec<Variable>,
}

/// Why a text is not a jq program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid jq {place}: {problem}")]
pub struct CompileError {
    place: String,
    problem: String,
}

impl CompileError {
    /// `part` is the slice of `code` that is wrong; anything else means its end.
    fn new(code: &str, part: &str, problem: String) -> Self {
        let before = part.as_ptr().addr().checked_sub(code.as_ptr().addr()).and_then(|start| code.get(..start));
        let place = match before {
            Some(before) if before.len() < code.len() => format!("at character {}", before.chars().count() + 1),
            _ => "at its end".to_owned(),
        };
        Self { place, problem }
    }
}

pub fn compile(code: &str) -> Result<Compiled, CompileError> {
    let mut term = parse(code)?;
    let need = need::of(&term, &Need::Whole);
    // A program that does not look at its input must run on any bytes.
    let plain = Plain::compile(&term).filter(|_| need != Need::Nothing);
    keep_closures_on_the_stack(&mut term);
    let (names, variables): (Vec<_>, _) = VARIABLES.into_iter().filter(|(name, _)| code.contains(name)).unzip();

    // jaq takes a parsed term only as a definition.
    let mut definitions: Vec<Def<&str>> = library::definitions();
    definitions.push(Def { name: MAIN, args: Vec::new(), body: term });
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: MAIN, path: () });
    let modules = modules.expect("a name is a valid program");
    let compiler = Compiler::default().with_funs(library::functions()).with_global_vars(names);
    let filter = compiler.compile(modules).map_err(|errors| {
        let (name, what) = &errors[0].1[0];
        CompileError::new(code, name, undefined(name, what))
    })?;
    Ok(Compiled { code: code.to_owned(), filter, need, plain, variables })
}

fn parse(code: &str) -> Result<Term<&str>, CompileError> {
    let tokens = Lexer::new(code).lex().map_err(|errors| {
        let problem = match &errors[0] {
            (_, rest) if rest.starts_with('\'') => "strings are written in double quotes".to_owned(),
            (_, rest) if rest.starts_with('&') => "write `and`, not `&&`".to_owned(),
            (lex::Expect::Token, _) => "this character does not belong here".to_owned(),
            (expected, _) => format!("expected a {}", expected.as_str()),
        };
        CompileError::new(code, errors[0].1, problem)
    })?;
    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        let (expected, found) = &errors[0];
        let problem = match expected {
            parse::Expect::Nothing => "expected an operator or the end of the program".to_owned(),
            parse::Expect::Term => "expected a value or a path".to_owned(),
            parse::Expect::Just(word) => format!("expected `{word}`"),
            other => format!("expected {}", other.as_str()),
        };
        CompileError::new(code, found.map_or("", |token| token.0), problem)
    })
}

fn undefined(name: &str, what: &Undefined) -> String {
    match what {
        Undefined::Var => {
            format!("there is no variable {name}; a record has {}", VARIABLES.map(|(name, _)| name).join(", "))
        }
        Undefined::Filter(_) if library::WITHHELD.contains(&name) => format!("`{name}` is not available in Siding"),
        Undefined::Filter(arity) => {
            let definitions = library::definitions().into_iter().map(|definition| definition.name);
            let known: Vec<_> = definitions.chain(library::functions().map(|(name, ..)| name)).collect();
            if known.contains(&name) {
                return format!("`{name}` does not take {arity} arguments");
            }
            let hint = did_you_mean(name, known).unwrap_or_else(|| format!("a field is written `.{name}`"));
            format!("there is no function `{name}`; {hint}")
        }
        other => format!("there is no {} `{name}`", other.as_str()),
    }
}

/// Turns off tail calls for definitions that take a filter. Each such call adds to a chain of closures that jaq drops
/// recursively, so it has to meet the bound on the stack while the chain is still short.
fn keep_closures_on_the_stack(term: &mut Term<&str>) {
    if let Term::Def(definitions, _) = term {
        for definition in definitions.iter_mut().filter(|it| it.args.iter().any(|name| !name.starts_with('$'))) {
            let body = Box::new(std::mem::take(&mut definition.body));
            definition.body = Term::BinOp(body, BinaryOp::Pipe(None), Box::new(Term::Id));
        }
    }
    children(term).into_iter().for_each(keep_closures_on_the_stack);
}

fn children<'t, 's>(term: &'t mut Term<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) | Term::Arr(None) => Vec::new(),
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => vec![inner],
        Term::Str(_, parts) => parts
            .iter_mut()
            .filter_map(|part| if let StrPart::Term(inner) = part { Some(inner) } else { None })
            .collect(),
        Term::Obj(entries) => entries.iter_mut().flat_map(|(key, value)| value.iter_mut().chain([key])).collect(),
        Term::BinOp(left, BinaryOp::Pipe(Some(pattern)), right) => {
            keys(pattern).into_iter().chain([&mut **left, right]).collect()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, source, pattern, rest) => keys(pattern).into_iter().chain(rest).chain([&mut **source]).collect(),
        Term::TryCatch(body, handler) => handler.as_deref_mut().into_iter().chain([&mut **body]).collect(),
        Term::IfThenElse(branches, otherwise) => branches
            .iter_mut()
            .flat_map(|(condition, then)| [condition, then])
            .chain(otherwise.as_deref_mut())
            .collect(),
        Term::Def(definitions, rest) => definitions.iter_mut().map(|it| &mut it.body).chain([&mut **rest]).collect(),
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(head, path) => {
            let indices = path.0.iter_mut().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            indices.flatten().chain([&mut **head]).collect()
        }
    }
}

fn keys<'t, 's>(pattern: &'t mut Pattern<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match pattern {
        Pattern::Var(_) => Vec::new(),
        Pattern::Arr(items) => items.iter_mut().flat_map(keys).collect(),
        Pattern::Obj(entries) => {
            entries.iter_mut().flat_map(|(key, inner)| keys(inner).into_iter().chain([key])).collect()
        }
    }
}
