//! The demo's ending: the console, open on what the incidents have left.

use std::time::Duration;

use siding::monitor::{self, Alerts, Scope};
use siding::serve::Registry;
use siding_core::units::HumanDuration;

use super::background;
use super::stage::Stage;
use crate::console::{Access, Console};
use crate::letters::Payloads;

pub fn open(stage: &Stage) -> anyhow::Result<()> {
    stage.pause()?;
    stage.heading("The console")?;
    let connection = stage.broker.connection();
    let soon = |seconds| HumanDuration(Duration::from_secs(seconds));
    let alerts = Alerts { interval: soon(1), stuck_after: soon(3), ..Alerts::default() };
    let monitor = monitor::watch(&connection, Scope::default(), alerts, &mut Registry::default())?;
    let options = format!(" -b {}", stage.broker.address());
    let console = Console::new(monitor.view(), connection, options, Payloads::default(), Access::unrestricted());
    let (url, server) = background::serve(console.routes())?;
    stage.say("`siding watch --listen` serves a web console. It is open on the demo's data until you press Enter:")?;
    stage.quote(&url)?;
    stage.pause()?;
    drop(server);
    console.stop();
    monitor.stop();
    Ok(())
}
