//! `siding demo`. Each scene is a file, and plays on the [`Stage`].

mod background;
mod console;
mod pager;
mod poison;
mod stage;
mod unread;
mod wedge;

use self::stage::Stage;
use crate::exit::Status;

type Scene = fn(&Stage) -> anyhow::Result<()>;

const SCENES: &[(&str, Scene)] =
    &[("The wedge", wedge::play), ("The unread queue", unread::play), ("The poison pill", poison::play)];

/// Play real incidents on an embedded broker, with no set-up
///
/// The broker runs inside this process and is gone when it ends. Everything else is what runs in production. On a
/// terminal, the demo waits for Enter between its steps, and ends with the web console open on its data.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding demo\n  siding demo --incident 1 --no-pause")]
pub struct Args {
    /// Play only this incident
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..=SCENES.len() as u64))]
    incident: Option<u64>,
    /// Do not wait for Enter
    #[arg(long)]
    no_pause: bool,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let stage = Stage::new(!args.no_pause)?;
    stage.say(
        "This demo runs Siding against a Kafka broker inside this process. It needs no set-up and leaves nothing.",
    )?;
    for (number, (title, play)) in (1..).zip(SCENES).filter(|&(number, _)| args.incident.is_none_or(|it| it == number))
    {
        stage.pause()?;
        stage.heading(&format!("Incident {number}: {title}"))?;
        play(&stage)?;
    }
    if stage.attended {
        console::open(&stage)?;
    }
    stage.say("That is the demo. `siding --help` lists the commands, and examples/ has a pipeline to start from.")?;
    Ok(Status::Fine)
}
