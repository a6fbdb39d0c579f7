//! Exit statuses.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

/// How a command that ran to its end went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    /// Failed or only partly done, and the report has said why.
    Failed = 1,
    Findings = 3,
}

/// An error in the arguments or in a file that they name.
#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An error that exits with status 2.
pub fn usage(message: impl fmt::Display) -> anyhow::Error {
    Usage(message.to_string()).into()
}

pub fn code(result: anyhow::Result<Status>) -> ExitCode {
    let error = match result {
        Ok(status) => return ExitCode::from(status as u8),
        Err(error) => error,
    };
    // Whoever read our output, such as `head`, has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message: String =
        siding_core::failure::describe(&*error).replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let _ = writeln!(io::stderr(), "error: {message}");
    ExitCode::from(if error.is::<Usage>() { 2 } else { Status::Failed as u8 })
}
