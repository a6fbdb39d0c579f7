//! One file for each command.

mod audit;
mod check;
mod completions;
mod demo;
mod discard;
mod export;
pub mod history;
pub mod replay;
mod run;
mod schema;
pub mod show;
mod skip;
mod stuck;
pub mod summarize;
mod watch;

use crate::exit::Status;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(Box<demo::Args>),
    Run(Box<run::Args>),
    Check(Box<check::Args>),
    Summarize(Box<summarize::Args>),
    Show(Box<show::Args>),
    Export(Box<export::Args>),
    Replay(Box<replay::Args>),
    Discard(Box<discard::Args>),
    History(Box<history::Args>),
    Stuck(Box<stuck::Args>),
    Skip(Box<skip::Args>),
    Audit(Box<audit::Args>),
    Watch(Box<watch::Args>),
    Schema(schema::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        match self {
            Self::Demo(args) => demo::run(*args),
            Self::Run(args) => run::run(*args),
            Self::Check(args) => check::run(*args),
            Self::Summarize(args) => summarize::run(*args),
            Self::Show(args) => show::run(*args),
            Self::Export(args) => export::run(*args),
            Self::Replay(args) => replay::run(*args),
            Self::Discard(args) => discard::run(*args),
            Self::History(args) => history::run(*args),
            Self::Stuck(args) => stuck::run(*args),
            Self::Skip(args) => skip::run(*args),
            Self::Audit(args) => audit::run(*args),
            Self::Watch(args) => watch::run(*args),
            Self::Schema(args) => schema::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}
