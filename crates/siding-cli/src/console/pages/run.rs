//! A replay or a discard while it runs, and what came of it.

use std::sync::Arc;

use axum::http::StatusCode;
use maud::{Markup, html};
use siding::letters::{self, Options, Outcome, Superseded};

use super::plan;
use crate::commands::replay::{outcome_lines, parse_rate};
use crate::console::actions::{Details, Kind, Run};
use crate::console::address::{Params, link};
use crate::console::layout::{BUSY, Page, Problem};
use crate::console::selection::{Selection, option};
use crate::console::{Visit, parts};
use crate::output::{count, counted, safe};

fn may_act(visit: &Visit) -> Result<(), Problem> {
    let refusal = || Problem::forbidden("This console is read-only. Start siding watch with --allow-actions.");
    visit.console.access.allows_actions.then_some(()).ok_or_else(refusal)
}

/// Returns the address of the run.
pub fn start(visit: &Visit, form: &Params) -> Result<String, Problem> {
    may_act(visit)?;
    let (console, id) = (&visit.console, form.get("plan").unwrap_or_default());
    if console.runs.find(id).is_some() {
        return Ok(link(&["runs", id]));
    }
    let expired =
        || Problem::new(StatusCode::GONE, "This plan is no longer kept. Go back, reload it, and check it again.");
    let job = console.plans.find(id).ok_or_else(expired)?;
    let planned = job.result().and_then(|result| result.as_ref().ok()).ok_or_else(expired)?;
    let mut signature = letters::signature(form.get("why").map(str::to_owned));
    signature.by = visit.user.clone().unwrap_or_else(|| format!("{} (console)", signature.by));
    let superseded = match form.get("superseded") {
        Some("skip") => Some(Superseded::Skip),
        Some("send") => Some(Superseded::Send),
        _ => None,
    };
    let rate = form.get("rate").map(parse_rate).transpose().map_err(Problem::bad_request)?;
    console.runs.start(console, &job, planned, Options { signature, superseded, rate, ..Options::default() })?;
    console.plans.outdate();
    Ok(link(&["runs", id]))
}

pub fn cancel(visit: &Visit, id: &str) -> Result<String, Problem> {
    may_act(visit)?;
    find(visit, id)?.control.cancel();
    Ok(link(&["runs", id]))
}

fn find(visit: &Visit, id: &str) -> Result<Arc<Run>, Problem> {
    let missing = || Problem::not_found("This process knows no such run. The topic's history has all that was done.");
    visit.console.runs.find(id).ok_or_else(missing)
}

pub fn page(visit: &Visit, id: &str) -> Result<Page, Problem> {
    let run = find(visit, id)?;
    let (planned, options, outcome) = (run.planned(), &run.options, run.outcome.get());
    let (name, kind) = (&planned.topic, planned.kind());
    let title = format!("{} of {}", kind.title(), counted(planned.selected, "letter"));
    let selection = Selection::new(name, visit.topic(name)?, &planned.params);
    let all = planned.params.without(&["limit"]).with("all", 1);
    let is_trial = planned.params.get("limit").is_some();
    let is_done = matches!(outcome, Some(Ok(outcome)) if outcome.is_complete());
    let body = html! {
        h1 { (title) }
        p.lead { "Started " (parts::when(Some(run.began_ms), visit.now_ms)) " by " (safe(&options.signature.by)) "." }
        @match outcome {
            None => form.card.empty method="post" action={ (link(&["runs", id])) "/cancel" } {
                (parts::progress(run.control.progress()))
                @if run.control.check().is_err() { p { "Stopping at the next safe point." } }
                @else if kind == Kind::Replay { button #cancel { "Cancel" } }
            },
            Some(Ok(outcome)) => (ending(&run, outcome)),
            Some(Err(problem)) => (problem.notice()),
        }
        @if outcome.is_some() {
            .actions {
                @if is_trial || !is_done {
                    a.button.primary #rest
                        href={ (link(&["topics", name, kind.verb()])) (planned.params.without(&["limit"])) } {
                        "Plan the rest"
                    }
                }
                a.button #letters href=(Selection::new(name, visit.topic(name)?, &all).link("letters")) {
                    "See the letters"
                }
                a.button href=(link(&["topics", name, "history"])) { "History" }
            }
        }
    };
    let chosen = [
        options.superseded.map(|it| option("superseded", if it == Superseded::Skip { "skip" } else { "send" })),
        options.rate.map(|rate| option("rate", &rate.to_string())),
        options.signature.why.as_ref().map(|why| option("why", why)),
    ];
    let words = plan::words(&selection, kind, &planned.params) + &chosen.into_iter().flatten().collect::<String>();
    let command = Some(visit.command(words + " --execute"));
    let refresh = if outcome.is_none() || run.returns().1 { BUSY } else { None };
    Ok(Page { title, above: parts::within_topic(name), body, command, refresh, ..Page::default() })
}

fn ending(run: &Run, outcome: &Outcome) -> Markup {
    let Details::Replay { plan, .. } = &run.planned().details else {
        let letters = counted(run.planned().selected, "letter");
        return parts::notice(
            "good",
            html! {
                span #outcome { "Discarded " (letters) "." } " They stay in the topic until retention deletes them."
            },
        );
    };
    let (came_back, is_counting) = run.returns();
    let came_back = outcome.endings.map_or(came_back.max(outcome.came_back), |endings| endings.failed_again);
    let resolved = outcome.endings.map_or(outcome.sent, |endings| endings.delivered);
    let unsent = plan.selected.saturating_sub(outcome.sent + outcome.taken);
    let lines = outcome_lines(plan, &Outcome { came_back: 0, ..outcome.clone() });
    html! {
        (parts::notice(if outcome.is_complete() && came_back == 0 { "good" } else { "warn" }, html! {
            span #outcome { "Sent " (count(outcome.sent)) " of " (count(plan.selected)) "." }
            @if let Some(why) = &outcome.stopped { " It stopped: " (safe(why)) }
            @else if came_back > 0 { " Some came back, so their cause is not fixed." }
        }))
        dl.stats {
            (parts::stat(if outcome.endings.is_some() { "Delivered" } else { "Sent" }, count(resolved), "and resolved"))
            (parts::stat(
                "Came back",
                html! { span #came-back .bad[came_back > 0] { (count(came_back)) } },
                if is_counting { "so far; still watching" } else { "as dead letters" },
            ))
            (parts::stat(
                "Not sent",
                html! { span.bad[outcome.failed.count > 0] { (count(unsent)) } },
                "and still unresolved",
            ))
        }
        @if !lines.is_empty() { .card { (plan::facts(&lines)) } }
    }
}
