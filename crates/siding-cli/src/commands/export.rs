//! `siding export`.

use crate::exit::Status;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<Status> {
    anyhow::bail!("not built yet")
}
