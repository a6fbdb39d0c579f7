//! The causes of one dead-letter topic.

use std::time::Duration;

use maud::{Markup, html};
use siding_core::letter::CauseCount;
use siding_core::units::HumanDuration;

use super::overview;
use crate::commands::summarize::short_name;
use crate::console::address::{Params, cause_link, link};
use crate::console::chart::{self, Span};
use crate::console::layout::{BUSY, LIVE, Page, Problem};
use crate::console::selection::Selection;
use crate::console::{Visit, parts};
use crate::output::{count, counted, percent, safe, shorten};

const CAUSES_SHOWN: usize = 50;
/// The largest causes have a colour each, and the rest share one.
const COLOURS: usize = 5;

pub fn page(visit: &Visit, name: &str) -> Result<Page, Problem> {
    let topic = visit.topic(name)?;
    let (report, counts) = (&topic.report, &topic.report.counts);
    let (largest, rest) = counts.causes.split_at(counts.causes.len().min(COLOURS));
    let rest = chart::merged(rest.iter().map(|cause| &cause.timeline));
    let series: Vec<_> = largest.iter().map(|cause| &cause.timeline).chain([&rest]).collect();
    let span = Span::until_now(&chart::merged(series.iter().copied()), visit.now_ms);
    let causes: Vec<_> = counts.causes.iter().enumerate().collect();
    let (shown, pager) = parts::paged(visit, &causes, CAUSES_SHOWN);
    let alerts: Vec<_> = visit.state.alerts.iter().filter(|it| it.alert.get("topic") == Some(name)).collect();
    let retention = match report.retention.ms.map(u64::try_from) {
        Some(Ok(ms)) => format!("retention is {}", HumanDuration(Duration::from_millis(ms))),
        Some(Err(_)) => "retention has no limit of time".into(),
        None => "retention is unknown".into(),
    };
    let lost = report.retention.lost;
    let body = html! {
        (parts::topic_head(name, topic, ""))
        dl.stats {
            (parts::stat("Unresolved", count(counts.unresolved), format!("of {}", counted(counts.letters, "letter"))))
            (parts::stat(
                "Newest letter",
                parts::when(counts.newest, visit.now_ms),
                html! { "the oldest: " (parts::when(counts.oldest, visit.now_ms)) },
            ))
            (parts::stat("First loss", parts::first_loss(visit, topic), retention))
            (parts::stat(
                "Already lost",
                html! { span.bad[lost > Some(0)] { (lost.map_or("unknown".into(), count)) } },
                "deleted while unresolved",
            ))
        }
        @if report.compacted {
            (parts::notice("warn", html! {
                "This topic is compacted, so a letter deletes the earlier ones with its key. "
                a href="./audit" { "The audit has the remedy." }
            }))
        }
        @if !causes.is_empty() {
            .card { h3 { "Unresolved letters, by when they were written" } (chart::over_time(&series, span)) }
            .card.flush { table {
                thead { tr {
                    th { "Cause" } th.number { "Unresolved" } th.optional { "Trend" }
                    th.optional { "First seen" } th.optional { "Last seen" }
                } }
                tbody { @for &(rank, cause) in shown { tr {
                    (cause_cells(name, cause, rank, counts.unresolved))
                    td.optional { (chart::spark(&cause.timeline, span, rank.min(COLOURS))) }
                    td.optional { (parts::when(cause.first_seen, visit.now_ms)) }
                    td.optional { (parts::when(cause.last_seen, visit.now_ms)) }
                } } }
            } }
            (pager)
        } @else if topic.unresolved().is_some() && counts.letters > 0 {
            (parts::empty(
                "Every letter is resolved",
                html! { a href=(link(&["topics", name, "history"])) { "See by whom" } },
            ))
        } @else if topic.unresolved().is_some() {
            (parts::empty("No letters", "New ones appear here by themselves, grouped by cause."))
        }
        @if !alerts.is_empty() { h2 { "Alerts" } (overview::alerts(visit, alerts.into_iter())) }
    };
    let command = visit.command(Selection::new(name, topic, &Params::default()).words("summarize"));
    let refresh = if topic.scanning.is_some() { BUSY } else { LIVE };
    Ok(Page {
        title: name.into(),
        above: parts::above_topic(),
        body,
        command: Some(command),
        refresh,
        ..Page::default()
    })
}

/// What failed, and how often.
pub fn cause_cells(topic: &str, cause: &CauseCount, rank: usize, whole: u64) -> Markup {
    let of_reason =
        || format!("{}{}", link(&["topics", topic, "letters"]), Params::default().with("reason", &cause.reason));
    html! {
        td.main {
            i.swatch.{ "c" (rank.min(COLOURS)) } {}
            a.row href=(cause.id.map_or_else(of_reason, |id| cause_link(topic, id))) {
                (safe(&shorten(short_name(&cause.reason), 100)))
            }
            small.mono { (parts::pattern(&cause.pattern, 200)) }
        }
        td.number { strong { (count(cause.count)) @if cause.at_least { "+" } } small { (percent(cause.count, whole)) } }
    }
}
