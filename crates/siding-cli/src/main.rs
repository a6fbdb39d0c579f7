//! The `siding` command: arguments and rendering only.

mod commands;
mod connection;
mod console;
mod exit;
mod letters;
mod logs;
mod memory;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// Kafka consumers that one bad record cannot stop, and dead letters that cannot go unnoticed.
#[derive(Parser)]
#[command(name = "siding", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    logs: logs::Args,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // The demo tells its story itself, and its pipelines' logs would cut into it.
    cli.logs.init(matches!(cli.command, commands::Command::Demo(_)));
    exit::code(cli.command.run())
}
