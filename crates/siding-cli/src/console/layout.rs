//! The frame around every page.

use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use siding::letters;
use siding_core::health::Severity;
use siding_kafka::ErrorKind;

use super::{Visit, parts};
use crate::output::{ago, safe};

/// How often a page that shows the watcher's view is loaded again, and one that shows work under way.
pub const LIVE: Option<Duration> = Some(Duration::from_secs(5));
pub const BUSY: Option<Duration> = Some(Duration::from_millis(500));

#[derive(Default)]
pub struct Page {
    pub status: StatusCode,
    pub title: String,
    /// The name and address of each page above it.
    pub above: Vec<(String, String)>,
    pub body: Markup,
    /// What gives the same on the command line.
    pub command: Option<String>,
    pub refresh: Option<Duration>,
}

/// Why a page cannot be shown, and the way out.
#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub text: String,
}

impl Problem {
    pub fn new(status: StatusCode, text: impl ToString) -> Self {
        Self { status, text: text.to_string() }
    }

    pub fn not_found(text: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, text)
    }

    pub fn forbidden(text: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, text)
    }

    pub fn bad_request(text: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, text)
    }

    pub fn not_yet() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The cluster has not been seen yet. This page loads once it has.")
    }

    /// Only what passes by itself is worth loading again.
    pub fn refresh(&self) -> Option<Duration> {
        (self.status == StatusCode::SERVICE_UNAVAILABLE).then_some(Duration::from_secs(2))
    }

    /// For a page that can show the rest of itself.
    pub fn notice(&self) -> Markup {
        parts::notice("bad", html! { span.lines { (parts::lines(&self.text)) } })
    }
}

impl From<letters::Error> for Problem {
    fn from(error: letters::Error) -> Self {
        let status = match &error {
            letters::Error::Usage(_) => StatusCode::BAD_REQUEST,
            letters::Error::Kafka(error) if error.kind() == ErrorKind::UnknownTopic => StatusCode::NOT_FOUND,
            letters::Error::Kafka(_) => StatusCode::BAD_GATEWAY,
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl From<Problem> for Page {
    fn from(problem: Problem) -> Self {
        let title = match problem.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::BAD_GATEWAY => "Kafka could not be read",
            StatusCode::SERVICE_UNAVAILABLE => "Not available just now",
            _ => "That did not work",
        };
        let body = html! {
            .card.empty { h1 { (title) } p { (safe(&problem.text)) } a.button href="./" { "Go to the overview" } }
        };
        Self { status: problem.status, title: title.into(), body, refresh: problem.refresh(), ..Self::default() }
    }
}

/// The way from this page to the console's root.
pub fn root(visit: &Visit) -> String {
    format!("./{}", "../".repeat(visit.path.matches('/').count()))
}

/// A page for someone who has not been let in. It tells nothing of the cluster.
pub fn outside(visit: &Visit, page: Page) -> Response {
    document(visit, &page, html! { header.top { .wide { (brand()) } } main #main .wide { (page.body) } })
}

pub fn inside(visit: &Visit, page: Page) -> Response {
    let (state, access) = (&visit.state, &visit.console.access);
    let section = visit.path.split('/').next().filter(|it| matches!(*it, "groups" | "audit")).unwrap_or_default();
    let paging = state.alerts.iter().filter(|episode| episode.alert.severity == Severity::Page).count();
    let tabs = [("", "Overview", paging), ("groups", "Groups", 0), ("audit", "Audit", state.findings.len())];
    let content = html! {
        a.skip href={ (visit.with(&visit.params)) "#main" } { "Skip to the content" }
        header.top { .wide {
            (brand())
            nav aria-label="Sections" {
                @for (path, name, number) in tabs {
                    a href={ "./" (path) } aria-current=[(path == section).then_some("page")] {
                        (name) @if number > 0 { " " span.count.bad[path.is_empty()] { (number) } }
                    }
                }
            }
            .status {
                (freshness(visit))
                @if !access.allows_actions { span.tag title="Started without --allow-actions" { "Read-only" } }
                @if let Some(user) = &visit.user {
                    span { (safe(user)) }
                    @if access.has_token() { form method="post" action="./sign-out" { button.small { "Sign out" } } }
                }
            }
        } }
        main #main .wide {
            @if !page.above.is_empty() {
                nav.crumbs aria-label="Path" {
                    @for (name, address) in &page.above { a href=(address) { (safe(name)) } }
                }
            }
            (page.body)
            @if let Some(command) = &page.command {
                section.equivalent { h2 { "On the command line" } (parts::command(command)) }
            }
        }
        footer.wide {
            span {
                "Siding " (env!("CARGO_PKG_VERSION")) " · " (safe(visit.console.connection.brokers()))
                " · times are UTC"
            }
            span.keys {
                kbd { "j" }
                kbd { "k" } " next, previous " kbd { "u" } " up " kbd { "/" } " filter " kbd { "o" } " overview"
            }
        }
    };
    document(visit, &page, content)
}

fn brand() -> Markup {
    html! { a.brand href="./" { img src="./icon.svg" alt="" width="24" height="24"; "Siding" } }
}

/// Data that has stopped coming must not look healthy.
fn freshness(visit: &Visit) -> Markup {
    let seen_ms = visit.state.groups_at_ms.zip(visit.state.letters_at_ms).map(|(a, b)| a.min(b));
    let patience_ms = visit.console.view.settings().interval.0.as_millis() as i64 * 3 + 10_000;
    html! {
        @match seen_ms {
            Some(at) if visit.now_ms - at < patience_ms => span #fresh .good { "Seen " (ago(at, visit.now_ms)) },
            Some(at) => span #fresh .bad { "Stale: last seen " (ago(at, visit.now_ms)) },
            None => span #fresh .warn { "Not all seen yet" },
        }
    }
}

fn document(visit: &Visit, page: &Page, content: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                base href=(root(visit));
                title { (safe(&page.title)) " · Siding" }
                link rel="icon" href="./icon.svg";
                link rel="stylesheet" href="./console.css";
                script src="./console.js" defer {}
                @if page.refresh == BUSY { noscript { meta http-equiv="refresh" content="2"; } }
            }
            body data-refresh=[page.refresh.map(|every| every.as_millis())] { (content) }
        }
    };
    (page.status, Html(document.into_string())).into_response()
}
