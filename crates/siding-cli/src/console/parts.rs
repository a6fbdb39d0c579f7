//! Small pieces that several pages share.

use maud::{Markup, Render, html};
use siding::letters::{Progress, Unjudged};
use siding::monitor::WatchedTopic;
use siding_core::letter::cause::MASK;

use super::Visit;
use super::address::{Params, link};
use crate::output::{ago, count, counted, safe, shorten, time};

pub fn command(text: &str) -> Markup {
    html! { .command { code { (safe(text)) } button.small.copy type="button" { "Copy" } } }
}

/// `tone` is `good`, `warn`, `bad` or `info`.
pub fn notice(tone: &str, content: impl Render) -> Markup {
    html! { .notice.(tone) role="status" { (content) } }
}

pub fn empty(title: &str, text: impl Render) -> Markup {
    html! { .card.empty { h3 { (title) } p { (text) } } }
}

pub fn stat(name: &str, value: impl Render, note: impl Render) -> Markup {
    html! { .stat { dt { (name) } dd { strong { (value) } small { (note) } } } }
}

/// How long ago, with the exact time on hover.
pub fn when(epoch_ms: Option<i64>, now_ms: i64) -> Markup {
    html! { @if let Some(at) = epoch_ms { time title=(time(at)) { (ago(at, now_ms)) } } @else { "–" } }
}

/// Text from outside that keeps its line breaks.
pub fn lines(text: &str) -> String {
    text.lines().map(|line| safe(&line.replace('\t', "    ")).into_owned()).collect::<Vec<_>>().join("\n")
}

/// A cause's pattern, with its masked parts set off.
pub fn pattern(text: &str, width: usize) -> Markup {
    let text = shorten(text, width);
    html! {
        @for (index, part) in text.split(MASK).enumerate() {
            @if index > 0 { span.mask title="This part varies" { "∗" } }
            (safe(part))
        }
    }
}

pub fn progress(progress: Progress) -> Markup {
    let Progress { stage, done, total } = progress;
    html! {
        progress value=[(total > 0).then_some(done)] max=(total.max(1)) aria-label=(stage) {}
        small.stage { (stage) @if total > 0 { ": " (count(done)) " of " (count(total)) } }
    }
}

/// Carries parameters through a form that has no field for them.
pub fn hidden(params: &Params) -> Markup {
    html! { @for (name, value) in params.iter() { input type="hidden" name=(name) value=(value); } }
}

pub fn field(params: &Params, name: &str, label: &str, example: &str) -> Markup {
    html! {
        label.{ "field-" (name) } {
            (label) input name=(name) value=[params.get(name)] placeholder=(example) spellcheck="false"
            autocomplete="off";
        }
    }
}

pub fn unjudged(unjudged: &Unjudged) -> Markup {
    html! {
        @if let Some(example) = &unjudged.example {
            (notice("warn", html! {
                "The payload test failed on " (counted(unjudged.count, "letter"))
                ", and so left them out; for example " (safe(example))
            }))
        }
    }
}

/// One page of a list, and the links to its neighbours.
pub fn paged<'a, T>(visit: &Visit, items: &'a [T], size: usize) -> (&'a [T], Markup) {
    let last = items.len().saturating_sub(1) / size;
    let page = visit.params.page().min(last);
    let to = |page: usize| visit.with(&visit.params.with("page", page + 1));
    let links = pager((page > 0).then(|| to(page - 1)), (page < last).then(|| to(page + 1)));
    (items.chunks(size).nth(page).unwrap_or_default(), links)
}

pub fn pager(previous: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if previous.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(address) = previous { a.button rel="prev" href=(address) { "Previous" } }
                @if let Some(address) = next { a.button rel="next" href=(address) { "Next" } }
            }
        }
    }
}

pub fn above_topic() -> Vec<(String, String)> {
    vec![("Overview".into(), link(&[]))]
}

pub fn within_topic(name: &str) -> Vec<(String, String)> {
    [above_topic(), vec![(name.to_owned(), link(&["topics", name]))]].concat()
}

/// A topic's name and tabs. `current` is the last part of the tab's address.
pub fn topic_head(name: &str, topic: &WatchedTopic, current: &str) -> Markup {
    html! {
        h1 { (name) }
        nav.tabs aria-label="Topic" {
            @for (path, label) in [("", "Causes"), ("letters", "Letters"), ("history", "History")] {
                a href=(link(&["topics", name, path]).trim_end_matches('/'))
                    aria-current=[(path == current).then_some("page")] { (label) }
            }
        }
        (caveats(topic))
    }
}

/// Why a topic's figures may be short or old.
pub fn caveats(topic: &WatchedTopic) -> Markup {
    html! {
        @if let Some(why) = &topic.problem {
            (notice("bad", html! { "This topic cannot be read just now, so its figures may be old: " (safe(why)) }))
        } @else if let Some(scanning) = topic.scanning {
            (notice(
                "info",
                html! { "The first scan is under way, so the counts are not complete." (progress(scanning)) },
            ))
        }
        @if let Some(why) = &topic.report.ledger_problem {
            (notice("warn", html! { "Every letter counts as unresolved: " (safe(why)) }))
        }
    }
}

/// When retention may first delete an unresolved letter.
pub fn first_loss(visit: &Visit, topic: &WatchedTopic) -> Markup {
    let (report, rule) = (&topic.report, &visit.console.view.settings().expiring);
    let within = |at: i64, limit| at.saturating_sub(visit.now_ms) < siding_core::health::millis(limit);
    html! {
        @match report.next_expiry {
            Some(at) if at <= visit.now_ms => span.bad { "any moment" },
            Some(at) => span.bad[within(at, rule.page)].warn[within(at, rule.ticket)] {
                (when(Some(at), visit.now_ms))
            },
            None if report.counts.unresolved == 0 => "–",
            None if report.retention.ms.is_some_and(|ms| ms < 0) => "never by age",
            None => "unknown",
        }
    }
}
