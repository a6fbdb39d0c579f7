//! Consumer groups, their partitions, and the record behind a frozen one.

use std::cmp::Reverse;

use maud::{Markup, html};
use siding_core::health::groups::{GroupReport, PartitionReport};
use siding_core::health::{AlertName, roughly};

use super::overview;
use crate::console::address::link;
use crate::console::layout::{LIVE, Page, Problem};
use crate::console::{Visit, parts, value};
use crate::letters::inline;
use crate::output::{count, counted, safe, shell_word, time};

const GROUPS_SHOWN: usize = 100;
const STALLS_SHOWN: usize = 20;
const MARKS_SHOWN: usize = 60;

pub fn stuck(group: &GroupReport) -> u64 {
    group.partitions.iter().filter(|partition| partition.stall.is_some()).count() as u64
}

fn lag(group: &GroupReport) -> u64 {
    group.partitions.iter().filter_map(PartitionReport::lag).sum()
}

fn or_unknown(number: Option<u64>) -> String {
    number.map_or("unknown".into(), count)
}

pub fn worst_first(visit: &Visit) -> Vec<&GroupReport> {
    let mut groups: Vec<_> = visit.state.groups.iter().collect();
    groups.sort_by_cached_key(|group| Reverse((stuck(group), group.unseen.is_some(), lag(group))));
    groups
}

/// The class and the words for a partition's state.
fn standing(report: &PartitionReport) -> (&'static str, String) {
    match (&report.stall, report.stalled, report.lag()) {
        (Some(stall), ..) => ("stuck", format!("stuck {}", roughly(stall.lasted))),
        (None, None, _) | (None, _, None) => ("unseen", "not seen".into()),
        (None, _, Some(0)) => ("level", "no lag".into()),
        (None, _, Some(lag)) => ("behind", format!("lag {}", count(lag))),
    }
}

fn partition_link(group: &GroupReport, report: &PartitionReport) -> String {
    link(&["groups", &group.name, &report.partition.topic, &report.partition.partition.to_string()])
}

pub fn table(groups: &[&GroupReport]) -> Markup {
    if groups.is_empty() {
        return parts::empty("No consumer group yet", "A group appears here once it has members or committed offsets.");
    }
    html! {
        .card.flush { table {
            thead { tr {
                th { "Group" }
                th.optional { "Partitions" } th.number.optional { "Members" } th.number { "Lag" } th { "State" }
            } }
            tbody { @for group in groups { tr {
                td.main { a.row href=(link(&["groups", &group.name])) { (safe(&group.name)) } }
                td.optional { .marks aria-hidden="true" {
                    @for report in group.partitions.iter().take(MARKS_SHOWN) { i.(standing(report).0) {} }
                    @if group.partitions.len() > MARKS_SHOWN { "…" }
                } }
                td.number.optional { (or_unknown(group.members.map(|members| members as u64))) }
                td.number { (count(lag(group))) }
                td {
                    @if stuck(group) > 0 { span.tag.bad { (stuck(group)) " stuck" } }
                    @else if group.unseen.is_some() || group.partitions.iter().any(|it| it.stalled.is_none()) {
                        span.tag.warn { "not seen" }
                    } @else { span.tag.good { "not stuck" } }
                }
            } } }
        } }
    }
}

pub fn all(visit: &Visit) -> Page {
    let groups = worst_first(visit);
    let (shown, pager) = parts::paged(visit, &groups, GROUPS_SHOWN);
    let body = html! { h1 { "Consumer groups" } (table(shown)) (pager) };
    Page { title: "Groups".into(), body, command: Some(visit.command("stuck")), refresh: LIVE, ..Page::default() }
}

fn find<'a>(visit: &'a Visit, name: &str) -> Result<&'a GroupReport, Problem> {
    visit.state.groups.iter().find(|group| group.name == name).ok_or_else(|| match visit.state.groups_at_ms {
        None => Problem::not_yet(),
        Some(_) => Problem::not_found(format!(
            "No group named {name} is watched. It may have no offsets, or the watch file may leave it out."
        )),
    })
}

pub fn one(visit: &Visit, name: &str) -> Result<Page, Problem> {
    let group = find(visit, name)?;
    let stalls = group.partitions.iter().filter_map(|report| Some((report, report.stall.as_deref()?)));
    let alerts = visit.state.alerts.iter().filter(|it| it.alert.get("group") == Some(name));
    let body = html! {
        h1 { (safe(name)) }
        @if let Some(why) = &group.unseen {
            (parts::notice("bad", html! { "Its offsets cannot be read just now, so this may be old: " (safe(why)) }))
        }
        dl.stats {
            (parts::stat(
                "Stuck partitions",
                html! { span.bad[stuck(group) > 0] { (stuck(group)) } },
                format!("of {}", count(group.partitions.len() as u64)),
            ))
            (parts::stat("Total lag", count(lag(group)), "offsets"))
            (parts::stat("Members", or_unknown(group.members.map(|members| members as u64)), "consuming now"))
        }
        (overview::alerts(visit, alerts.filter(|it| it.alert.name != AlertName::PartitionStuck)))
        @for reports in group.partitions.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
            h2 { (&*reports[0].partition.topic) " " small { (counted(reports.len() as u64, "partition")) } }
            .grid { @for report in reports {
                @let (class, words) = standing(report);
                a.cell.(class) href=(partition_link(group, report)) { strong { (report.partition.partition) } (words) }
            } }
        }
        @if stuck(group) > 0 {
            h2 { "Why they are stuck" }
            .card.flush { ul.alerts { @for (report, stall) in stalls.take(STALLS_SHOWN) {
                li.alert.page {
                    span.tag { "stuck" }
                    div {
                        a.row href=(partition_link(group, report)) {
                            (report.partition) ": " (safe(&stall.explain(report)))
                        }
                        @if let Some(suspect) = &stall.suspect {
                            small { "Suspect at offset " (suspect.offset) ": " (safe(&suspect.diagnosis)) }
                        }
                    }
                    small.aside { "for " (roughly(stall.lasted)) }
                }
            } } }
        }
    };
    let (above, command) = (vec![("Groups".into(), link(&["groups"]))], format!("stuck {}", shell_word(name)));
    Ok(Page {
        title: name.into(),
        above,
        body,
        command: Some(visit.command(command)),
        refresh: LIVE,
        ..Page::default()
    })
}

/// Of a source topic the console shows only the suspect, never a record of the visitor's choice.
pub fn partition(visit: &Visit, name: &str, topic: &str, number: &str) -> Result<Page, Problem> {
    let group = find(visit, name)?;
    let is_it = |it: &&PartitionReport| *it.partition.topic == *topic && number.parse() == Ok(it.partition.partition);
    let report = group.partitions.iter().find(is_it);
    let report = report.ok_or_else(|| Problem::not_found(format!("{name} does not read {topic}:{number}.")))?;
    let (partition, suspect) = (&report.partition, report.stall.as_ref().and_then(|stall| stall.suspect.as_ref()));
    let record =
        suspect.map(|it| visit.console.read(|reader| Ok(reader.read(partition, &[it.offset])?.pop().flatten())));
    let offset = |offset: Option<i64>| offset.map_or("none".into(), |offset| offset.to_string());
    let body = html! {
        h1 { (partition) " " span.tag.bad[report.stall.is_some()] { (standing(report).1) } }
        dl.stats {
            (parts::stat("Committed", offset(report.committed), "where the group goes on"))
            (parts::stat("End", offset(report.end), format!("the partition starts at {}", offset(report.start))))
            (parts::stat("Lag", or_unknown(report.lag()), "offsets"))
        }
        @if let Some(stall) = &report.stall {
            @let (advice, command) = stall.next_step(name, partition);
            .card {
                h3.sentence { (safe(&stall.explain(report))) }
                p.sentence { (advice) ":" }
                (parts::command(&command.strip_prefix("siding ").map_or(command.clone(), |words| visit.command(words))))
                @if let Some(why) = &stall.unreadable {
                    (parts::notice("warn", html! { "The records that wait cannot be read: " (safe(why)) }))
                }
            }
        } @else if report.stalled.is_some() { (parts::notice("good", "This partition is not stuck.")) }
        @if let Some((suspect, record)) = suspect.zip(record) {
            h2 {
                @if suspect.odd { "The suspect" } @else { "The first record that waits" }
                " " small { "offset " (suspect.offset) }
            }
            .card {
                dl.facts {
                    dt { "Diagnosis" } dd.sentence { (safe(&suspect.diagnosis)) }
                    @if let Some(at) = suspect.timestamp { dt { "Written" } dd { (time(at)) } }
                    @if let Ok(Some(record)) = &record { dt { "Key" } dd.mono { (inline(record.key(), false)) } }
                }
                @match record {
                    Ok(Some(record)) => {
                        h3 { "Value" } (value::section(&record, &visit.console.payloads))
                        h3 { "Headers" } (value::headers(record.headers()))
                    }
                    Ok(None) => (parts::notice("warn", "Kafka no longer has this record.")),
                    Err(error) => (Problem::from(error).notice()),
                }
            }
        }
    };
    let words =
        suspect.map_or_else(|| format!("stuck {}", shell_word(name)), |it| format!("show {partition}:{}", it.offset));
    let above = vec![("Groups".into(), link(&["groups"])), (name.into(), link(&["groups", name]))];
    Ok(Page {
        title: partition.to_string(),
        above,
        body,
        command: Some(visit.command(words)),
        refresh: LIVE,
        ..Page::default()
    })
}
