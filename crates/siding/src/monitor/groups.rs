//! Follows consumer groups: for `watch` without pause, and for `stuck` over two samples.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use siding_core::health::groups::{self, GroupReport, Groups, Snapshot};
use siding_core::health::{Alerts, Unseen};
use siding_core::units::HumanDuration;
use siding_kafka::{Admin, Connection};

use super::board::{Board, Part};
use super::sample::{Detail, Sampled};
use super::scope::GroupFilter;
use super::search::{DecodeCheck, Searcher};
use super::{Error, REQUEST_TIMEOUT, retentions, sample};
use crate::letters::now_ms;

/// How long the search for suspects may hold up a page, and a report.
const SEARCH_BEFORE_PAGE: Duration = Duration::from_secs(5);
const SEARCH_BEFORE_REPORT: Duration = Duration::from_secs(30);
pub(super) const NO_OFFSETS: &str = "it has no members and no committed offsets; check the name, or grant \
                          Describe on its topics. A share group has no offsets to watch or skip";

/// What [`stuck`] found.
pub struct Stuck {
    /// Every group that was looked at, stuck or not.
    pub groups: Vec<GroupReport>,
    pub unseen: Vec<Unseen>,
}

/// Samples groups twice, `window` apart, and finds the suspect on each partition that stood still in between.
pub fn stuck(
    connection: &Connection,
    filter: GroupFilter,
    window: Duration,
    check: Option<DecodeCheck>,
) -> Result<Stuck, Error> {
    let settings = Alerts { stuck_after: HumanDuration(window), ..Alerts::default() };
    let mut follower = Follower::new(connection, filter, Duration::from_secs(15))?;
    follower.searcher.check = check;
    let (mut unseen, read_by) = follower.sample(&settings, Detail::Everyone)?;
    if follower.groups.names().next().is_some() {
        thread::sleep(window.saturating_sub(read_by.elapsed()));
        // What the first sample missed cannot be judged either.
        let (later, _) = follower.sample(&settings, Detail::StandingStill)?;
        unseen.retain(|earlier| later.iter().all(|it| it.what != earlier.what));
        unseen.extend(later);
    }
    Ok(Stuck { groups: follower.explain(&settings, SEARCH_BEFORE_REPORT), unseen })
}

pub(super) struct Follower {
    connection: Connection,
    admin: Admin,
    searcher: Searcher,
    filter: GroupFilter,
    groups: Groups,
}

impl Follower {
    pub fn new(connection: &Connection, filter: GroupFilter, timeout: Duration) -> Result<Self, Error> {
        let admin = Admin::new(connection)?.with_timeout(timeout);
        Ok(Self {
            connection: connection.clone(),
            admin,
            searcher: Searcher::new(connection),
            filter,
            groups: Groups::default(),
        })
    }

    pub fn run(&mut self, board: &Board) {
        let settings = &board.settings;
        board.every(settings.interval.0, || {
            let began = Instant::now();
            let sampled = self.sample(settings, Detail::Everyone).map(|(unseen, _)| unseen);
            if sampled.is_err() {
                self.groups.miss_sample(now_ms());
            }
            if !sampled.as_ref().is_ok_and(|_| began.elapsed() < REQUEST_TIMEOUT) {
                self.reconnect();
            }
            let reports = self.explain(settings, SEARCH_BEFORE_PAGE);

            let partitions = reports.iter().flat_map(|group| &group.partitions);
            let owing = partitions.filter(|it| it.stall.as_ref().is_some_and(|stall| stall.owed > 0));
            let owing: BTreeSet<_> = owing.map(|it| &it.partition.topic).collect();
            let retention = retentions(&self.admin, &Vec::from_iter(owing));
            let alerts = |group| groups::alerts(group, |topic| retention.get(topic).copied(), now_ms(), settings);
            let alerts = reports.iter().flat_map(alerts).collect();
            {
                let mut state = board.state();
                state.groups = Arc::new(reports);
                state.groups_at_ms = sampled.is_ok().then(now_ms).or(state.groups_at_ms);
            }
            board.post(Part::Groups, alerts, sampled.unwrap_or_else(|error| vec![Unseen::new("the cluster", error)]));
        });
    }

    /// A client can keep asking a broker that hangs, long after the cluster has given it up.
    fn reconnect(&mut self) {
        if let Ok(admin) = Admin::new(&self.connection) {
            self.admin = admin.with_timeout(REQUEST_TIMEOUT);
        }
    }

    /// Takes one sample, and returns what it could not see and when its offsets had been read.
    fn sample(&mut self, settings: &Alerts, detail: Detail) -> siding_kafka::Result<(Vec<Unseen>, Instant)> {
        let Sampled { snapshot, mut unseen, read_by } =
            sample::snapshot(&self.admin, &self.filter, &self.groups, detail)?;
        self.groups.observe(&snapshot, settings);
        unseen.extend(sample::unseen_in(&snapshot.topics).chain(self.unseen_groups(&snapshot)));
        Ok((unseen, read_by))
    }

    fn unseen_groups(&self, snapshot: &Snapshot) -> impl Iterator<Item = Unseen> {
        let named: BTreeSet<_> = self.filter.named().collect();
        let followed: BTreeSet<_> = self.groups.names().collect();
        snapshot.groups.iter().filter_map(move |group| {
            let name = &*group.name;
            let has_members = group.members.as_ref().is_some_and(|members| members.count > 0);
            match (&group.commits, named.contains(name)) {
                (Err(why), true) => Some(Unseen::named("group", name, why)),
                (Err(why), false) => Some(Unseen::new(format!("group {name}"), why)),
                (Ok(_), true) if !has_members && !followed.contains(name) => {
                    Some(Unseen::named("group", name, NO_OFFSETS))
                }
                (Ok(_), _) => None,
            }
        })
    }

    fn explain(&mut self, settings: &Alerts, budget: Duration) -> Vec<GroupReport> {
        let found = self.searcher.find(&self.groups.wanted(settings), budget);
        if !found.is_empty() {
            self.groups.learn(&found, settings);
        }
        self.groups.report(settings)
    }
}
