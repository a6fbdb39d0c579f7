//! What needs a person now.

use std::cmp::Reverse;

use maud::{Markup, html};
use siding::monitor::WatchedTopic;
use siding_core::health::{Episode, Severity};

use super::groups;
use crate::commands::summarize::short_name;
use crate::console::address::link;
use crate::console::chart::{self, Span};
use crate::console::layout::{BUSY, LIVE, Page};
use crate::console::{Visit, parts};
use crate::output::{count, counted, safe, shorten};

const ALERTS_SHOWN: usize = 6;
const MOST_ALERTS: usize = 200;
const TOPICS_SHOWN: usize = 50;
const GROUPS_SHOWN: usize = 5;

pub fn page(visit: &Visit) -> Page {
    let state = &visit.state;
    let mut topics: Vec<_> = state.letters.iter().collect();
    topics.sort_by_key(|(_, topic)| Reverse(topic.report.counts.unresolved));
    let (shown, pager) = parts::paged(visit, &topics, TOPICS_SHOWN);
    let is_scanning = topics.iter().any(|(_, topic)| topic.scanning.is_some() && topic.problem.is_none());
    let has_seen_all = state.groups_at_ms.and(state.letters_at_ms).is_some() && !is_scanning;
    let unresolved: u64 = topics.iter().map(|(_, topic)| topic.report.counts.unresolved).sum();
    let stuck = state.groups.iter().map(groups::stuck).sum::<u64>();
    let partitions = state.groups.iter().map(|group| group.partitions.len() as u64).sum();
    let paging = state.alerts.iter().filter(|it| it.alert.severity == Severity::Page).count() as u64;
    let soonest = topics.iter().filter_map(|(name, topic)| Some((topic.report.next_expiry?, *name))).min();
    let body = html! {
        h1 { "Overview" }
        dl.stats {
            (parts::stat(
                "Alerts firing",
                html! { span.bad[paging > 0] { (state.alerts.len()) } },
                format!("{}, {}", counted(paging, "page"), counted(state.alerts.len() as u64 - paging, "ticket")),
            ))
            (parts::stat(
                "Stuck partitions",
                html! {
                    @if state.groups_at_ms.is_some() { span.bad[stuck > 0] { (count(stuck)) } } @else { "unknown" }
                },
                format!("of {} in {}", count(partitions), counted(state.groups.len() as u64, "group")),
            ))
            (parts::stat(
                "Unresolved letters",
                html! {
                    @if state.letters_at_ms.is_some() || is_scanning {
                        (count(unresolved)) @if is_scanning { "+" }
                    } @else { "unknown" }
                },
                format!("in {}", counted(topics.len() as u64, "dead-letter topic")),
            ))
            @if let Some((_, name)) = soonest {
                (parts::stat("First loss to retention", parts::first_loss(visit, &state.letters[name]), name))
            } @else { (parts::stat("First loss to retention", "–", "no date is known")) }
        }
        (running(visit))
        @for unseen in state.unseen.iter().take(ALERTS_SHOWN) {
            (parts::notice("bad", html! { "Cannot see " (safe(&unseen.what)) ": " (safe(&unseen.why)) }))
        }
        h2 { "Alerts" }
        @if !state.alerts.is_empty() { (alerts(visit, state.alerts.iter())) }
        @else if has_seen_all && state.unseen.is_empty() { (parts::notice("good", "No alert is firing.")) }
        @else { (parts::notice("info", "No alert is firing so far, but not everything has been seen.")) }

        h2 { "Dead-letter topics" }
        @if topics.is_empty() {
            (parts::empty(
                "No dead-letter topic yet",
                "A topic appears here if it has dlq, dlt or dead-letter in its name, has a ledger, or is named under \
                 dead_letters in the watch file.",
            ))
        } @else {
            .card.flush { table {
                thead { tr {
                    th { "Topic and main cause" } th.number { "Unresolved" } th.optional { "Trend" }
                    th.optional { "Newest" } th { "First loss" }
                } }
                tbody { @for (name, topic) in shown { (topic_row(visit, name, topic)) } }
            } }
            (pager)
        }
        h2 { "Consumer groups" }
        (groups::table(&groups::worst_first(visit)[..state.groups.len().min(GROUPS_SHOWN)]))
        @if state.groups.len() > GROUPS_SHOWN { p { a href="./groups" { "All " (state.groups.len()) " groups" } } }
    };
    let refresh = if has_seen_all || !state.unseen.is_empty() { LIVE } else { BUSY };
    Page { title: "Overview".into(), body, command: Some(visit.command("summarize")), refresh, ..Page::default() }
}

fn running(visit: &Visit) -> Markup {
    html! {
        @for run in visit.console.runs.all().iter().filter(|run| run.outcome.get().is_none()) {
            (parts::notice("info", html! {
                a href=(link(&["runs", run.id()])) { (run.planned().kind().title()) " of " (run.planned().topic) }
                ", started by " (safe(&run.options.signature.by)) (parts::progress(run.control.progress()))
            }))
        }
    }
}

fn topic_row(visit: &Visit, name: &str, topic: &WatchedTopic) -> Markup {
    let counts = &topic.report.counts;
    let timeline = chart::merged(counts.causes.iter().map(|cause| &cause.timeline));
    html! {
        tr {
            td.main {
                a.row href=(link(&["topics", name])) { (name) }
                @if let Some(why) = &topic.problem { small.bad { (safe(&shorten(why, 200))) } }
                @else if let Some(scanning) = topic.scanning { (parts::progress(scanning)) }
                @else if let Some(cause) = counts.causes.first() {
                    small { (safe(&shorten(short_name(&cause.reason), 60))) ": " (parts::pattern(&cause.pattern, 90)) }
                } @else { small { @if counts.letters == 0 { "No letters" } @else { "All resolved" } } }
            }
            td.number {
                strong { (count(counts.unresolved)) }
                @if let Some(lost @ 1..) = topic.report.retention.lost { small.bad { (count(lost)) " lost" } }
            }
            td.optional { (chart::spark(&timeline, Span::until_now(&timeline, visit.now_ms), 0)) }
            td.optional { (parts::when(counts.newest, visit.now_ms)) }
            td { (parts::first_loss(visit, topic)) }
        }
    }
}

/// Pages before tickets, each with a link to where it is dealt with.
pub fn alerts<'a>(visit: &Visit, episodes: impl Iterator<Item = &'a Episode>) -> Markup {
    let mut episodes: Vec<_> = episodes.collect();
    episodes.sort_by_key(|it| (it.alert.severity, Reverse(it.started_ms)));
    let (first, rest) = episodes.split_at(episodes.len().min(ALERTS_SHOWN));
    let item = |Episode { alert, started_ms, .. }: &Episode| {
        html! {
            li.alert.(alert.severity) {
                span.tag { (alert.severity) }
                div {
                    a.row href=(link(&alert.console_path())) { (safe(&alert.summary)) }
                    small { (safe(&shorten(&alert.evidence, 600))) }
                }
                small.aside { (alert.name) br; (parts::when(Some(*started_ms), visit.now_ms)) }
            }
        }
    };
    html! {
        @if !first.is_empty() {
            .card.flush {
                ul.alerts { @for episode in first { (item(episode)) } }
                @if !rest.is_empty() {
                    details #more-alerts {
                        summary { (counted(rest.len() as u64, "more alert")) }
                        ul.alerts { @for episode in rest.iter().take(MOST_ALERTS) { (item(episode)) } }
                    }
                }
            }
        }
    }
}
