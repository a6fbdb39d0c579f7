//! What a cause's letters have in common.

use maud::{Markup, html};
use siding::monitor::WatchedTopic;
use siding_core::letter::CauseId;

use crate::commands::summarize::origin;
use crate::console::address::Params;
use crate::console::search::{Facet, Found};
use crate::console::{Visit, parts};
use crate::output::{count, counted, percent, safe, shorten};

const VALUES_SHOWN: usize = 6;
const FIELDS_OFFERED: usize = 6;

pub fn card(
    visit: &Visit,
    topic: &WatchedTopic,
    cause: Option<CauseId>,
    found: &Found,
    facet: Option<&Facet>,
    fields: &[String],
) -> Markup {
    let params = visit.params.without(&["page", "before"]);
    let paths = fields.iter().take(FIELDS_OFFERED).map(|name| match name.trim_matches('"') {
        plain
            if plain.starts_with(char::is_alphabetic)
                && plain.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
        {
            format!(".{plain}")
        }
        _ => format!(".[{name}]"),
    });
    let offered = ["source", "partition"].map(String::from).into_iter().chain(paths);
    // With no filter, the watcher has counted the sources already.
    let known = topic.report.counts.causes.iter().find(|it| cause.is_some() && it.id == cause);
    let known = known.filter(|_| params.iter().next().is_none());
    let chosen = params.get("by").or(known.map(|_| "source"));
    html! {
        .card {
            h3 { "Breakdown" }
            .chips {
                @for by in offered {
                    a.chip href=(visit.with(&params.with("by", &by)))
                        aria-current=[(chosen == Some(&*by)).then_some("true")] {
                        (safe(&shorten(&by, 30)))
                    }
                }
            }
            @if let Some(facet) = facet { (values(visit, &params, found, facet)) }
            @else if let Some(cause) = known {
                @for source in cause.sources.iter().take(VALUES_SHOWN) {
                    (bar(&origin(source), None, source.count, cause.count))
                }
            } @else { p.muted { "Choose what to count these letters by, to see what they have in common." } }
            form.inline action=(visit.with(&Params::default())) {
                (parts::hidden(&params.without(&["by"])))
                input name="by" aria-label="A payload field, as jq" placeholder="Any field, such as .address.city"
                    spellcheck="false" autocomplete="off" required;
                button { "Count" }
            }
        }
    }
}

fn values(visit: &Visit, params: &Params, found: &Found, facet: &Facet) -> Markup {
    let breakdown = &found.breakdown;
    let narrowed = |value: &str| match facet {
        Facet::Source => Some(params.with("source-topic", value)),
        Facet::Partition => value.parse::<i32>().ok().map(|partition| params.with("partition", partition)),
        Facet::Field(program) => {
            let code = program.code();
            let is_path = code.chars().all(|c| c.is_alphanumeric() || "._$".contains(c));
            let test = if is_path { format!("{code} == {value}") } else { format!("({code}) == {value}") };
            Some(params.with("where", params.get("where").map_or(test.clone(), |own| format!("({own}) and {test}"))))
        }
    };
    let (shown, rest) = breakdown.values.split_at(breakdown.values.len().min(VALUES_SHOWN));
    let others = rest.iter().map(|(_, count)| count).sum::<u64>() + breakdown.uncounted;
    let other_values = match breakdown.uncounted {
        0 => counted(rest.len() as u64, "other value"),
        _ => "too many or too long to count".to_owned(),
    };
    html! {
        @for (value, letters) in shown {
            @let is_number = matches!(facet, Facet::Partition) && !value.contains(':');
            @let name = if is_number { format!("partition {value} of this topic") } else { value.clone() };
            (bar(&name, narrowed(value).map(|params| visit.with(&params)), *letters, found.count))
        }
        @if others > 0 { (bar(&format!("({other_values})"), None, others, found.count)) }
        @if breakdown.without > 0 { (bar("(unknown or unreadable)", None, breakdown.without, found.count)) }
    }
}

fn bar(name: &str, address: Option<String>, letters: u64, whole: u64) -> Markup {
    html! {
        .share {
            @if let Some(address) = address { a href=(address) title="Only these letters" { (safe(name)) } }
            @else { span { (safe(&shorten(name, 200))) } }
            span.number { (count(letters)) " " small { (percent(letters, whole)) } }
            progress value=(letters) max=(whole) aria-hidden="true" {}
        }
    }
}
