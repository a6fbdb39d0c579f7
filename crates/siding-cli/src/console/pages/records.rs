//! What is on record: a topic's history, and the audit's findings.

use maud::{Markup, html};
use siding::letters::{self, Deed};

use crate::commands::history::describe;
use crate::console::address::link;
use crate::console::layout::{LIVE, Page, Problem};
use crate::console::{Visit, parts};
use crate::output::{ago, count, counted, safe, time};

const ROWS_SHOWN: usize = 100;

pub fn history(visit: &Visit, name: &str) -> Result<Page, Problem> {
    let topic = visit.readable(name)?;
    let mut history = visit.console.read(|reader| letters::history(reader, name))?;
    history.entries.reverse();
    let (shown, pager) = parts::paged(visit, &history.entries, ROWS_SHOWN);
    let body = html! {
        (parts::topic_head(name, topic, "history"))
        @if history.unreadable > 0 {
            (parts::notice(
                "warn",
                format!("This version cannot read {} of the ledger.", counted(history.unreadable, "record")),
            ))
        }
        @if shown.is_empty() {
            (parts::empty(
                "Nothing has been done yet",
                "Each replay, discard and skip is listed here, with who did it and why.",
            ))
        } @else { (deeds(visit, shown)) (pager) }
    };
    let (title, command) = (format!("History of {name}"), visit.command(format_args!("history {name}")));
    Ok(Page { title, above: parts::above_topic(), body, command: Some(command), ..Page::default() })
}

pub fn deeds(visit: &Visit, deeds: &[Deed]) -> Markup {
    html! {
        .card.flush { table {
            thead { tr { th { "What and who" } th.number { "Letters" } th { "When" } } }
            tbody { @for deed in deeds { tr {
                td.main { .sentence { (safe(&describe(deed))) } small { (safe(&deed.entry.signature.by)) } }
                td.number { (count(deed.entry.count)) }
                td { (ago(deed.entry.at, visit.now_ms)) small.optional { (time(deed.entry.at)) } }
            } } }
        } }
    }
}

pub fn audit(visit: &Visit) -> Page {
    let state = &visit.state;
    let (shown, pager) = parts::paged(visit, &state.findings, ROWS_SHOWN);
    let body = html! {
        h1 { "Audit" }
        p.lead {
            "Retention, size limits and compaction of the watched dead-letter topics, and records that groups have lost."
        }
        @if state.letters_at_ms.is_none() {
            (parts::empty("Not audited yet", "The findings appear once the cluster has been seen."))
        }
        @else if !state.unseen.is_empty() {
            (parts::notice("warn", "Part of the cluster cannot be seen, so findings may be missing."))
        }
        @else if shown.is_empty() {
            (parts::empty("Nothing is wrong", "The settings are checked again in every round."))
        }
        @for findings in shown.chunk_by(|a, b| a.subject == b.subject) {
            @let subject = &findings[0].subject;
            .card {
                h3 {
                    @if state.letters.contains_key(subject) { a.row href=(link(&["topics", subject])) { (subject) } }
                    @else { (safe(subject)) }
                }
                @for finding in findings {
                    dl.facts.finding {
                        dt { "Problem" } dd.sentence { (safe(&finding.problem)) }
                        dt { "Remedy" } dd {
                            @match finding.remedy.split_once(": siding ") {
                                Some((advice, words)) => {
                                    .sentence { (safe(advice)) } (parts::command(&visit.command(words)))
                                }
                                None => .sentence { (safe(&finding.remedy)) },
                            }
                        }
                    }
                }
            }
        }
        (pager)
    };
    Page { title: "Audit".into(), body, command: Some(visit.command("audit")), refresh: LIVE, ..Page::default() }
}
