//! One letter in full.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use maud::html;
use siding::letters;
use siding_core::letter::{Parser, Payload, Place};
use siding_core::{Record, TopicPartition};

use super::records;
use crate::commands::show::source_of;
use crate::commands::summarize::short_name;
use crate::console::address::{Params, cause_link, letter_link};
use crate::console::layout::{Page, Problem};
use crate::console::selection::Selection;
use crate::console::{Visit, parts, value};
use crate::letters::inline;
use crate::output::{ago, safe, safe_bytes, shorten, time};

const SHOWN_TRACE_BYTES: usize = 64 << 10;

fn read(visit: &Visit, topic: &str, partition: &str, offset: &str) -> Result<(Place, Record), Problem> {
    let missing = || {
        Problem::not_found(format!(
            "There is no letter at {topic}:{partition}:{offset}. Retention may have deleted it, or it was never written."
        ))
    };
    let place = partition.parse().ok().zip(offset.parse().ok()).map(|(partition, offset)| Place { partition, offset });
    let place = place.ok_or_else(missing)?;
    let partition = TopicPartition::new(topic, place.partition);
    let record = visit.console.read(|reader| Ok(reader.read(&partition, &[place.offset])?))?.pop().flatten();
    Ok((place, record.ok_or_else(missing)?))
}

pub fn page(visit: &Visit, name: &str, partition: &str, offset: &str) -> Result<Page, Problem> {
    let topic = visit.readable(name)?;
    let (place, record) = read(visit, name, partition, offset)?;
    let mut parser = Parser::new(topic.hints.clone());
    let letter = parser.read(place.partition, &record);
    let deeds = visit.console.read(|reader| letters::history(reader, name)).map(|mut history| {
        history.entries.retain(|deed| deed.current && deed.entry.letters.contains(place));
        history.entries
    });
    let resolved = deeds.as_ref().ok().map(|deeds| deeds.iter().any(|deed| deed.entry.action.resolves()));
    let alone = Params::default().with("partition", place.partition).with("offsets", place.offset);
    let selection = Selection::new(name, topic, &if resolved == Some(true) { alone.with("all", 1) } else { alone });
    let cause = letter.cause(&mut String::new());
    let body = html! {
        .heading {
            h1 {
                "Letter " (place) " "
                @match resolved {
                    Some(true) => span #state .tag.good { "resolved" },
                    Some(false) => span #state .tag.warn { "unresolved" },
                    None => {}
                }
            }
            .actions {
                @if resolved == Some(true) {
                    a.button #replay href=(selection.link("replay")) { "Plan another replay" }
                }
                @else {
                    a.button.primary #replay href=(selection.link("replay")) { "Plan a replay" }
                    a.button #discard href=(selection.link("discard")) { "Plan a discard" }
                }
            }
        }
        .card { dl.facts {
            dt { "Reason" }
            dd {
                strong { (safe(&shorten(&letter.reason, 300))) }
                " · " a href=(cause_link(name, cause)) { "cause " (cause) }
            }
            @if !letter.detail.is_empty() {
                dt { "Detail" } dd.mono.lines { (parts::lines(&shorten(&letter.detail, 4000))) }
            }
            @if let Some(at) = record.timestamp { dt { "Written" } dd { (time(at)) " (" (ago(at, visit.now_ms)) ")" } }
            dt { "Source" } dd { (source_of(&letter)) }
            dt { "Key" } dd.mono { (inline(letter.key(), false)) }
        } }
        .columns {
            .card {
                .heading {
                    h3 { "Value" }
                    @if letter.value().is_some() { a href={ (letter_link(name, place)) "/value" } { "Download" } }
                }
                @if letter.payload == Payload::Missing {
                    (parts::notice(
                        "warn",
                        "The letter lacks its record's key or value. A replay takes them from the source.",
                    ))
                }
                (value::section(&letter.original(), &visit.console.payloads))
            }
            .card { h3 { "Headers " small { "in order" } } (value::headers(record.headers())) }
        }
        @if let Some(trace) = letter.trace {
            @let lines = trace[..trace.len().min(SHOWN_TRACE_BYTES)].split(|&byte| byte == b'\n');
            details.card #trace {
                summary { "Stack trace" }
                pre { @for line in lines { (safe_bytes(line.trim_ascii_end()).replace(r"\t", "    ")) "\n" } }
            }
        }
        h2 { "History" }
        @match deeds {
            Ok(deeds) if deeds.is_empty() => p.muted { "Nobody has replayed or discarded this letter." },
            Ok(deeds) => (records::deeds(visit, &deeds)),
            Err(error) => (Problem::from(error).notice()),
        }
    };
    let mut above = parts::within_topic(name);
    above.push((shorten(short_name(&letter.reason), 60).into_owned(), cause_link(name, cause)));
    let command = visit.command(format_args!("show {name}:{place} --full"));
    Ok(Page { title: format!("{name}:{place}"), above, body, command: Some(command), ..Page::default() })
}

/// The value's bytes, as a file that no browser opens as a page.
pub fn value(visit: &Visit, name: &str, partition: &str, offset: &str) -> Result<Response, Problem> {
    let mut parser = Parser::new(visit.readable(name)?.hints.clone());
    let (place, record) = read(visit, name, partition, offset)?;
    let value = parser.read(place.partition, &record).value().unwrap_or_default().to_vec();
    let file = format!("attachment; filename=\"{name}-{}-{}.bin\"", place.partition, place.offset);
    Ok(([(header::CONTENT_DISPOSITION, file)], value).into_response())
}
