//! Writing reports to a terminal or a script. Data goes to stdout, and progress to stderr.

mod progress;
mod table;
mod text;

use std::io::{self, Write};

use serde::Serialize;

pub use progress::Progress;
pub use table::Table;
pub use text::{ago, bold, count, counted, percent, safe, safe_bytes, shell_word, shorten, sparkline, time};

/// Like `println!`, but returns the error when the reader has gone, where that would panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($argument)*)
    }};
}
pub(crate) use say;

/// The choice between a report for people and one for scripts.
#[derive(clap::Args)]
pub struct JsonArg {
    /// Write the report as JSON
    #[arg(long)]
    pub json: bool,
}

/// The choice between printing a plan and carrying it out.
#[derive(clap::Args)]
pub struct ExecuteArgs {
    /// Carry out the plan; without this, nothing is changed
    #[arg(long)]
    pub execute: bool,
    /// Only print the plan, which is also the default
    #[arg(long, conflicts_with = "execute")]
    pub dry_run: bool,
}

/// Writes each finding with its remedy, for people.
pub fn findings(findings: &[siding_core::health::Finding]) -> io::Result<()> {
    findings.iter().try_for_each(|finding| {
        say!("{}: {}\n  Remedy: {}", bold(&safe(&finding.subject)), safe(&finding.problem), safe(&finding.remedy))
    })
}

/// Writes one report to stdout as indented JSON.
pub fn json(report: &impl Serialize) -> io::Result<()> {
    write_json(&mut io::stdout(), &serde_json::to_string_pretty(report)?)
}

/// Writes one item of a stream as a line of JSON.
pub fn json_line(out: &mut impl Write, item: &impl Serialize) -> io::Result<()> {
    write_json(out, &serde_json::to_string(item)?)
}

/// JSON need only escape C0 controls, but terminals also obey C1 controls and direction marks.
fn write_json(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut rest = json;
    while let Some((at, c)) = rest.char_indices().find(|&(_, c)| c > '~' && text::drives_terminal(c)) {
        write!(out, "{}\\u{:04x}", &rest[..at], c as u32)?;
        rest = &rest[at + c.len_utf8()..];
    }
    writeln!(out, "{rest}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn json_escapes_what_a_terminal_would_obey_and_keeps_its_meaning() {
        let text = "é\u{1b}\u{9b}\u{202e}";
        let mut out = Vec::new();
        super::json_line(&mut out, &text).unwrap();
        assert_eq!(str::from_utf8(&out), Ok("\"é\\u001b\\u009b\\u202e\"\n"));
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
    }
}
