//! `siding completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::exit::Status;

/// Print a shell's completions for these commands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  siding completions bash > ~/.local/share/bash-completion/completions/siding")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "siding", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Status::Fine)
}
