//! The demo's ending: the console, open on what the incidents have left.

use std::time::Duration;

use siding::monitor::{self, Alerts, DeadLetterTopic, GroupFilter, Scope};
use siding::serve::Registry;
use siding_core::units::HumanDuration;
use siding_kafka::{Admin, Connection};

use super::stage::Stage;
use super::{background, poison, unread, wedge};
use crate::console::{Access, Console};
use crate::letters::Payloads;

pub fn open(stage: &Stage) -> anyhow::Result<()> {
    stage.pause()?;
    stage.heading("The console")?;
    let connection = stage.broker.connection();
    let soon = |seconds| HumanDuration(Duration::from_secs(seconds));
    let alerts = Alerts { interval: soon(1), stuck_after: soon(3), ..Alerts::default() };
    let monitor = monitor::watch(&connection, scope(&connection)?, alerts, &mut Registry::default())?;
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

/// The embedded broker cannot list groups, and the unread queue's letters do not name their source.
fn scope(connection: &Connection) -> anyhow::Result<Scope> {
    let admin = Admin::new(connection)?;
    let has_run = |group: &&str| admin.commits_of(group).is_ok_and(|commits| !commits.is_empty());
    let groups = [wedge::GROUP, poison::GROUP].into_iter().filter(has_run).map(str::to_owned).collect();
    let watched = |name: String| {
        let mut topic = DeadLetterTopic::new(&name);
        topic.hints.assume_source = (name == unread::LETTERS).then(|| unread::SOURCE.to_owned());
        topic
    };
    let dead_letters = Some(siding::letters::discover(&admin)?.into_iter().map(watched).collect());
    Ok(Scope { groups: GroupFilter::only(groups), dead_letters, ..Scope::default() })
}
