//! The plan of a replay or a discard, and the form that carries it out.

use maud::{Markup, html};
use siding::letters::{Destination, Request};
use siding_pipeline::jq;

use super::topic::cause_cells;
use crate::commands::replay::{Line, plan_lines};
use crate::console::actions::{Details, Kind, Planned};
use crate::console::address::{Params, letter_link};
use crate::console::layout::{BUSY, Page, Problem};
use crate::console::selection::{Selection, option};
use crate::console::{Visit, parts, value};
use crate::letters::FilterArgs;
use crate::output::counted;

/// The parameters that change a replay's plan, besides the filters.
const CHOICES: &[&str] = &["map", "to-topic", "to-source"];
const TRIAL: u64 = 10;
const CAUSES_SHOWN: usize = 10;

pub fn page(visit: &Visit, name: &str, kind: Kind) -> Result<Page, Problem> {
    let selection = Selection::new(name, visit.topic(name)?, &visit.params);
    let mut page = Page::default();
    let plan = obtain(visit, &selection, kind, &mut page).unwrap_or_else(|problem| {
        (page.status, page.refresh) = (problem.status, problem.refresh());
        problem.notice()
    });
    let title = format!("{} letters of {name}", kind.title());
    let body = html! {
        h1 { (title) }
        p.lead {
            "This is a plan. Nothing changes until it is carried out. " a href=(selection.link("letters")) {
                "See the letters."
            }
        }
        @if kind == Kind::Replay { (choices(visit)) }
        (plan)
    };
    let command =
        visit.command(words(&selection, kind, &visit.params) + if kind == Kind::Discard { " --why TEXT" } else { "" });
    Ok(Page { title, above: parts::within_topic(name), body, command: Some(command), ..page })
}

/// The command that makes the same plan.
pub fn words(selection: &Selection, kind: Kind, params: &Params) -> String {
    let typed = |name| params.get(name).map(|value| option(name, value));
    let destination = typed("to-topic").or(params.get("to-source").map(|_| " --to-source".to_owned()));
    let choices = typed("map").into_iter().chain(destination).filter(|_| kind == Kind::Replay);
    selection.words(kind.verb()) + &choices.collect::<String>()
}

fn choices(visit: &Visit) -> Markup {
    let params = &visit.params;
    html! {
        form.filters #choices action=(visit.with(&Params::default())) {
            (parts::hidden(&params.without(CHOICES)))
            (parts::field(params, "map", "Repair each value (jq)", ".location |= .city"))
            (parts::field(params, "to-topic", "Send to another topic", "where they failed"))
            label.check title="Through Kafka, even if a Siding pipeline wrote the letters" {
                input type="checkbox" name="to-source" value="1" checked[params.get("to-source").is_some()];
                "To the source topic"
            }
            button { "Plan again" }
        }
    }
}

fn obtain(visit: &Visit, selection: &Selection, kind: Kind, page: &mut Page) -> Result<Markup, Problem> {
    let (console, params) = (visit.console.clone(), visit.params.clone());
    let map = params.get("map").map(jq::Program::compile).transpose().map_err(Problem::bad_request)?;
    let to_topic = params.get("to-topic").map(|name| Destination::Topic(name.trim().to_owned()));
    let request = Request {
        topic: Some(selection.topic.clone()),
        archive: None,
        query: selection.query(visit)?,
        destination: to_topic.or(params.get("to-source").map(|_| Destination::Source)),
        repair: map.map(|program| console.payloads.repair(program)),
    };
    let described = FilterArgs::describe(&request.query);
    let key = format!("{}{}", selection.link(kind.verb()), params.only(CHOICES));
    let job = visit.console.plans.obtain(key, move |control| Planned::new(&console, kind, request, params, control))?;
    match job.result() {
        Some(Ok(planned)) => Ok(html! { (details(planned, described)) (decision(visit, &job.id, planned)) }),
        Some(Err(problem)) => Err(Problem::new(problem.status, &problem.text)),
        None => {
            page.refresh = BUSY;
            Ok(html! { .card.empty { h3 { "Making the plan" } (parts::progress(job.control.progress())) } })
        }
    }
}

/// The lines that the command line prints.
pub fn facts(lines: &[Line]) -> Markup {
    html! { dl.facts { @for (name, text) in lines { dt.sentence { (name) } dd { (text) } } } }
}

fn details(planned: &Planned, described: String) -> Markup {
    let heading = html! { h3 { (planned.kind().title()) " " (counted(planned.selected, "letter")) } };
    html! {
        @match &planned.details {
            Details::Replay { plan, request, repaired } => {
                .card { (heading) (facts(&plan_lines(plan, request))) }
                (parts::unjudged(&plan.unjudged))
                @if let Some((place, before, after)) = repaired {
                    .card {
                        p.muted {
                            "What the repair makes of letter " a href=(letter_link(&planned.topic, *place)) { (place) }
                        }
                        (value::compared(before, after))
                    }
                }
            }
            Details::Discard { causes, unjudged } => {
                (parts::unjudged(unjudged))
                .card {
                    (heading)
                    (facts(&[
                        ("selected", described),
                        ("effect", "they count as resolved, and stay in the topic until retention deletes them".into()),
                    ]))
                }
                @if !causes.is_empty() {
                    .card.flush { table {
                        thead { tr { th { "Cause" } th.number { "Letters" } } }
                        tbody { @for (rank, cause) in causes.iter().take(CAUSES_SHOWN).enumerate() {
                            tr { (cause_cells(&planned.topic, cause, rank, planned.selected)) }
                        } }
                    } }
                    @if causes.len() > CAUSES_SHOWN {
                        p.muted { "And " (counted((causes.len() - CAUSES_SHOWN) as u64, "more cause")) "." }
                    }
                }
            }
        }
    }
}

fn decision(visit: &Visit, id: &str, planned: &Planned) -> Markup {
    let plan = if let Details::Replay { plan, .. } = &planned.details { Some(plan) } else { None };
    let kind = planned.kind();
    if planned.selected + plan.map_or(0, |plan| plan.duplicates) == 0 {
        return parts::notice("info", format!("There is nothing to {}.", kind.verb()));
    }
    if !visit.console.access.allows_actions {
        let text = "This console is read-only. To carry out the plan, run the command below with --execute, or start \
                    siding watch with --allow-actions.";
        return parts::notice("info", text);
    }
    html! {
        form.card.decision method="post" action="./runs" {
            input type="hidden" name="plan" value=(id);
            @if let Some(plan) = plan.filter(|plan| plan.superseded > 0) {
                fieldset {
                    legend {
                        (counted(plan.superseded, "letter")) " could overwrite a newer record of the same key"
                        @if let Some(place) = plan.superseded_example {
                            ", such as " a href=(letter_link(&planned.topic, place)) { (place) }
                        }
                    }
                    label.check { input type="radio" name="superseded" value="skip" required; "Leave those unresolved" }
                    label.check { input type="radio" name="superseded" value="send"; "Send them too" }
                }
            }
            .filters {
                label.field-why { "Why, for the history" input name="why" maxlength="1000" required[plan.is_none()]; }
                @if plan.is_some() {
                    label { "Letters a second" input name="rate" type="number" min="1" placeholder="no limit"; }
                }
            }
            .actions {
                button.primary.danger[plan.is_none()] #execute {
                    (kind.title()) " " (counted(planned.selected, "letter"))
                }
                @if plan.is_some() && planned.selected > TRIAL {
                    a.button #trial href=(visit.with(&visit.params.with("limit", TRIAL))) { "Try ten first" }
                }
            }
        }
    }
}
