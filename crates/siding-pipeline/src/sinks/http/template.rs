//! Text with `{{ jq }}` in it.

use serde::Deserialize;
use siding_core::Failure;

use crate::jq::{Program, Variables};
use crate::steps::jq_failure;

/// A program may hold `}}` itself, so this many places are tried as its end.
const MAX_ENDS_TRIED: usize = 8;

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    /// The text before the first program.
    pub(super) start: String,
    /// Each program, with the text after it.
    pub(super) holes: Vec<(Program, String)>,
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (start, mut rest) = until_hole(text.trim());
        let mut holes = Vec::new();
        while let Some(inside) = rest {
            let ends = (0..inside.len()).filter(|&at| inside.as_bytes()[at..].starts_with(b"}}"));
            let mut tries =
                ends.take(MAX_ENDS_TRIED).map(|end| Program::compile(inside[..end].trim()).map(|it| (it, end)));
            let first = tries.next().ok_or("a `{{` is never closed")?;
            let (program, end) =
                first.or_else(|error| tries.flatten().next().ok_or(format!("in {{{{ }}}}: {error}")))?;
            let after;
            (after, rest) = until_hole(&inside[end + 2..]);
            holes.push((program, after.to_owned()));
        }
        Ok(Self { start: start.to_owned(), holes })
    }
}

fn until_hole(text: &str) -> (&str, Option<&str>) {
    text.split_once("{{").map_or((text, None), |(before, rest)| (before, Some(rest)))
}

impl Template {
    /// `write` appends a program's result, or says why it cannot stand there. `place` names the template in errors.
    pub(super) fn render(
        &self,
        place: &str,
        json: &[u8],
        variables: &Variables<'_>,
        write: impl Fn(&mut Vec<u8>, &[u8]) -> Result<(), &'static str>,
    ) -> Result<Vec<u8>, Failure> {
        let mut out = Vec::with_capacity(self.start.len() + 64);
        out.extend_from_slice(self.start.as_bytes());
        for (program, after) in &self.holes {
            let written = program.text(json, variables, |text| write(&mut out, text));
            written.map_err(|error| {
                jq_failure(error, format_args!("{{{{ {} }}}} in {place}", without_strings(program)))
            })?;
            out.extend_from_slice(after.as_bytes());
        }
        Ok(out)
    }
}

/// A program as far as its first string, where a variable may have put a secret.
#[cold]
fn without_strings(program: &Program) -> String {
    program.code().split_once('"').map_or_else(|| program.code().to_owned(), |(start, _)| format!("{start}..."))
}
