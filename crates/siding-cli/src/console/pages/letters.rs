//! One cause, or all of a topic's letters: when they came, what they have in common, and a page of them.

use std::collections::HashMap;
use std::ops::ControlFlow;

use maud::{Markup, html};
use siding::monitor::WatchedTopic;
use siding_core::letter::{CauseId, Letter, Parser, Place};
use siding_core::{Record, TopicPartition};

use super::breakdown;
use crate::commands::summarize::short_name;
use crate::console::address::letter_link;
use crate::console::chart::{self, Span};
use crate::console::layout::{BUSY, LIVE, Page, Problem};
use crate::console::search::{self, Facet, Found, MOST_LISTED, Rank};
use crate::console::selection::Selection;
use crate::console::{Visit, parts, value};
use crate::letters::inline;
use crate::output::{count, percent, safe, shorten, time};

const LETTERS_SHOWN: usize = 20;
const FIELDS: [(&str, &str, &str); 4] = [
    ("since", "From", "2h, 2025-11-01"),
    ("until", "Before", "now"),
    ("key", "Key", "any"),
    ("where", "Payload test (jq)", ".amount > 1000"),
];

struct Listing<'a> {
    visit: &'a Visit,
    topic: &'a WatchedTopic,
    cause: Option<CauseId>,
    selection: Selection,
    /// The reason and pattern of the cause.
    heading: Option<(String, String)>,
    page: Page,
}

pub fn page(visit: &Visit, name: &str, cause: Option<CauseId>) -> Result<Page, Problem> {
    let topic = visit.topic(name)?;
    let params = cause.map_or(visit.params.clone(), |id| visit.params.with("cause", id));
    let counted = cause.and_then(|id| topic.report.counts.causes.iter().find(|it| it.id == Some(id)));
    let heading = counted.map(|it| (it.reason.clone(), it.pattern.clone()));
    let selection = Selection::new(name, topic, &params);
    let mut listing = Listing { visit, topic, cause, selection, heading, page: Page::default() };
    let results = listing.search().unwrap_or_else(|problem| {
        (listing.page.status, listing.page.refresh) = (problem.status, problem.refresh());
        problem.notice()
    });
    let Listing { selection, heading, page, .. } = listing;
    let title = match (&heading, cause) {
        (Some((reason, _)), _) => shorten(short_name(reason), 100).into_owned(),
        (None, Some(id)) => format!("Cause {id}"),
        (None, None) => format!("Letters of {name}"),
    };
    let body = html! {
        @if let Some(id) = cause {
            h1 { (safe(&title)) " " small.mono { (id) } }
            @if let Some((_, pattern)) = &heading { p.lead.mono { (parts::pattern(pattern, 1000)) } }
            (parts::caveats(topic))
        } @else { (parts::topic_head(name, topic, "letters")) }
        (filters(visit))
        (results)
    };
    let above = if cause.is_some() { parts::within_topic(name) } else { parts::above_topic() };
    Ok(Page { title, above, body, command: Some(visit.command(selection.words("show"))), ..page })
}

fn filters(visit: &Visit) -> Markup {
    let params = visit.params.without(&["page", "before"]);
    let others = params.without(&FIELDS.map(|(name, ..)| name)).without(&["all"]);
    html! {
        form.filters action=(visit.with(&Default::default())) role="search" {
            (parts::hidden(&others))
            @for (name, label, example) in FIELDS { (parts::field(&params, name, label, example)) }
            label.check {
                input type="checkbox" name="all" value="1" checked[params.get("all").is_some()]; "Resolved too"
            }
            button { "Filter" }
        }
        @for (name, value) in others.without(&["by"]).iter() {
            a.chip href=(visit.with(&params.without(&[name]))) title="Remove this filter" {
                (safe(name)) ": " (safe(value)) " ×"
            }
        }
    }
}

impl Listing<'_> {
    fn search(&mut self) -> Result<Markup, Problem> {
        let (visit, params) = (self.visit, &self.visit.params);
        let query = self.selection.query(visit)?;
        let facet = params.get("by").map(Facet::parse).transpose().map_err(Problem::bad_request)?;
        let before = params.get("before").and_then(parse_rank);
        if self.topic.problem.is_some() {
            self.page.refresh = LIVE;
            return Ok(parts::empty("Waiting for Kafka", "The letters are listed as soon as they can be read."));
        }
        if self.topic.scanning.is_some() {
            self.page.refresh = BUSY;
            return Ok(parts::empty("Not read yet", "The letters are listed as soon as the first scan has ended."));
        }
        if let Some(found) = facet.is_none().then(|| search::in_index(self.topic, &query, self.cause, before)).flatten()
        {
            self.page.refresh = LIVE;
            return self.results(&found, None);
        }
        let key = format!("{}{}", self.selection.link("letters"), params.only(&["by", "before"]));
        let (console, name) = (visit.console.clone(), self.selection.topic.clone());
        let job = visit
            .console
            .searches
            .obtain(key, move |control| search::in_topic(&console, &name, &query, facet.as_ref(), before, control))?;
        match job.result() {
            Some(Ok(found)) => self.results(found, params.get("by").and_then(|text| Facet::parse(text).ok())),
            Some(Err(problem)) => Err(Problem::new(problem.status, &problem.text)),
            None => {
                self.page.refresh = BUSY;
                Ok(html! {
                    .card.empty { h3 { "Looking through the topic" } (parts::progress(job.control.progress())) }
                })
            }
        }
    }

    fn results(&mut self, found: &Found, facet: Option<Facet>) -> Result<Markup, Problem> {
        let (visit, listed) = (self.visit, found.listed());
        let page = visit.params.page();
        let shown = listed.chunks(LETTERS_SHOWN).nth(page).unwrap_or_default();
        let (rows, fields) = self.rows(shown)?;
        let to = |page: usize| format!("{}#letters", visit.with(&visit.params.with("page", page + 1)));
        let onwards =
            |&(rank, _): &(Rank, bool)| visit.with(&visit.params.without(&["page"]).with("before", rank_text(rank)));
        let next = match (page + 1) * LETTERS_SHOWN < listed.len() {
            true => Some(to(page + 1)),
            false => listed.get(MOST_LISTED - 1).map(onwards),
        };
        let (timeline, all) = (&found.timeline, self.topic.report.counts.unresolved);
        let exactly = |at: Option<i64>| at.map(time).unwrap_or_default();
        let has_all = visit.params.get("all").is_some();
        Ok(html! {
            (parts::unjudged(&found.unjudged))
            @if found.count == 0 && has_all {
                (parts::empty("No letter matches", "Loosen the filters. Retention may also have deleted them."))
            } @else if found.count == 0 {
                (parts::empty("No unresolved letter matches", html! {
                    a href=(visit.with(&visit.params.with("all", 1))) { "Look among the resolved ones too" }
                }))
            } @else {
                dl.stats {
                    (parts::stat("Unresolved", count(found.unresolved), match has_all {
                        true => format!("and {} resolved", count(found.count - found.unresolved)),
                        false => format!("{} of the topic's", percent(found.unresolved, all.max(found.unresolved))),
                    }))
                    (parts::stat("First seen", parts::when(timeline.first(), visit.now_ms), exactly(timeline.first())))
                    (parts::stat("Last seen", parts::when(timeline.last(), visit.now_ms), exactly(timeline.last())))
                    .stat.actions {
                        a.button.primary #replay href=(self.selection.link("replay")) { "Plan a replay" }
                        a.button #discard href=(self.selection.link("discard")) { "Plan a discard" }
                    }
                }
                .columns {
                    .card {
                        h3 { "Letters over time" }
                        (chart::over_time(&[timeline], Span::until_now(timeline, visit.now_ms)))
                    }
                    (breakdown::card(visit, self.topic, self.cause, found, facet.as_ref(), &fields))
                }
                h2 #letters { "Letters " small { "newest first" } }
                .card.flush { table.letters {
                    thead {
                        tr { th { "Letter" } th.optional { "Written" } th.optional { "Key" } th { "Detail and value" } }
                    }
                    tbody { (rows) }
                } }
                (parts::pager((page > 0).then(|| to(page - 1)), next))
            }
        })
    }

    /// Also gives the fields of the first payload that has some, as things to break down by.
    fn rows(&mut self, shown: &[(Rank, bool)]) -> Result<(Markup, Vec<String>), Problem> {
        let (visit, name) = (self.visit, &self.selection.topic);
        let resolved: HashMap<_, _> = shown.iter().map(|&((_, place), resolved)| (place, resolved)).collect();
        let range = |place: &Place| (TopicPartition::new(&**name, place.partition), place.offset..place.offset + 1);
        let ranges: Vec<_> = resolved.keys().map(range).collect();
        let (mut parser, mut rows, mut fields) = (Parser::new(self.topic.hints.clone()), HashMap::new(), Vec::new());
        let each = |at: &TopicPartition, record: Record| {
            let letter = parser.read(at.partition, &record);
            let original = letter.original();
            let decoded = visit.console.payloads.decode(&original).unwrap_or_default();
            let value = decoded.as_deref().or(letter.value());
            if fields.is_empty() {
                fields = value.map(value::plain_fields).unwrap_or_default();
            }
            if self.cause.is_some() && self.heading.is_none() {
                let mut pattern = String::new();
                letter.cause(&mut pattern);
                self.heading = Some((letter.reason.to_string(), pattern));
            }
            let is_resolved = resolved.get(&letter.place()) == Some(&true);
            rows.insert(letter.place(), row(visit, name, &letter, value, is_resolved, self.cause.is_none()));
            ControlFlow::Continue(())
        };
        visit.console.read(|reader| Ok(reader.scan(&ranges, each)?))?;
        Ok((html! { @for ((_, place), _) in shown { @if let Some(row) = rows.get(place) { (row) } } }, fields))
    }
}

fn row(
    visit: &Visit,
    topic: &str,
    letter: &Letter<'_>,
    value: Option<&[u8]>,
    resolved: bool,
    with_reason: bool,
) -> Markup {
    html! {
        tr {
            td {
                a.row.mono href=(letter_link(topic, letter.place())) { (letter.place()) }
                @if resolved { small.good { "resolved" } }
            }
            td.optional { (parts::when(letter.record.timestamp, visit.now_ms)) }
            td.optional.mono { (shorten(&inline(letter.key(), false), 24)) }
            td.main.clipped {
                div {
                    @if with_reason { strong { (safe(&shorten(short_name(&letter.reason), 60))) } " " }
                    (safe(&shorten(&letter.detail, 200)))
                }
                small.mono { (inline(value, false)) }
            }
        }
    }
}

fn rank_text((time, place): Rank) -> String {
    format!("{}_{}_{}", time.map(|time| time.to_string()).unwrap_or_default(), place.partition, place.offset)
}

fn parse_rank(text: &str) -> Option<Rank> {
    let [time, partition, offset] = text.split('_').collect::<Vec<_>>()[..] else { return None };
    Some((time.parse().ok(), Place { partition: partition.parse().ok()?, offset: offset.parse().ok()? }))
}
