//! From a request to its page.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use siding::letters::now_ms;

use super::access::Entry;
use super::actions::Kind;
use super::address::Params;
use super::layout::{self, Problem};
use super::pages::{self, groups, letter, letters, overview, plan, records, run, topic};
use super::{Console, Visit};

const MOST_FORM_BYTES: usize = 64 << 10;
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cache-control", "no-store"),
];
const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub async fn answer(State(console): State<Arc<Console>>, request: Request) -> Response {
    let (request, body) = request.into_parts();
    let mut response = match to_bytes(body, MOST_FORM_BYTES).await {
        Err(_) => (StatusCode::PAYLOAD_TOO_LARGE, "the console takes forms of 64 KB at most\n").into_response(),
        Ok(form) => tokio::task::spawn_blocking(move || respond(console, &request, &Params::parse(&form)))
            .await
            .unwrap_or_else(|_| (StatusCode::INTERNAL_SERVER_ERROR, "this page failed; see the log\n").into_response()),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn respond(console: Arc<Console>, request: &Parts, form: &Params) -> Response {
    if let Some(&(_, kind, text)) = ASSETS.iter().find(|(path, ..)| *path == request.uri.path()) {
        return ([(header::CONTENT_TYPE, kind)], text).into_response();
    }
    let mut visit = Visit {
        state: console.view.state(),
        console: console.clone(),
        user: None,
        path: request.uri.path().strip_prefix('/').unwrap_or_default().to_owned(),
        params: Params::parse(request.uri.query().unwrap_or_default().as_bytes()),
        now_ms: now_ms(),
    };
    match console.access.check_origin(request).and_then(|()| console.access.admit(request)) {
        Err(problem) => layout::outside(&visit, problem.into()),
        Ok(Entry::NeedsToken) => sign_in(&visit, request, form),
        Ok(Entry::As(user)) => {
            visit.user = user;
            route(&visit, request, form).unwrap_or_else(|problem| layout::inside(&visit, problem.into()))
        }
    }
}

fn sign_in(visit: &Visit, request: &Parts, form: &Params) -> Response {
    let tried = request.method == Method::POST && visit.path == "sign-in";
    let here = visit.with(&visit.params);
    let next = form.get("next").filter(|next| next.starts_with("./") && next.bytes().all(|it| it.is_ascii_graphic()));
    let given = form.get("name").zip(form.get("token")).filter(|_| tried);
    match given.and_then(|(name, token)| visit.console.access.sign_in(request, name, token)) {
        Some(cookie) => ([(header::SET_COOKIE, cookie)], Redirect::to(next.unwrap_or("./"))).into_response(),
        None => layout::outside(visit, pages::sign_in(next.unwrap_or(&here), form.get("name"), tried)),
    }
}

fn route(visit: &Visit, request: &Parts, form: &Params) -> Result<Response, Problem> {
    let no_page = || Problem::not_found("The console has no page at this address.");
    let segments = visit.path.split_terminator('/').map(|segment| percent_decode_str(segment).decode_utf8());
    let segments = segments.collect::<Result<Vec<_>, _>>().map_err(|_| no_page())?;
    let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
    if !matches!(request.method, Method::GET | Method::HEAD) {
        let next = match segments[..] {
            _ if request.method != Method::POST => return Err(no_page()),
            ["runs"] => run::start(visit, form)?,
            ["runs", id, "cancel"] => run::cancel(visit, id)?,
            ["sign-out"] => {
                visit.console.access.sign_out(request);
                "./".to_owned()
            }
            _ => return Err(no_page()),
        };
        return Ok(Redirect::to(&format!("{}{next}", layout::root(visit))).into_response());
    }
    let page = match segments[..] {
        [] | ["sign-in"] => overview::page(visit),
        ["audit"] => records::audit(visit),
        ["groups"] => groups::all(visit),
        ["groups", group] => groups::one(visit, group)?,
        ["groups", group, topic, partition] => groups::partition(visit, group, topic, partition)?,
        ["topics", name] => topic::page(visit, name)?,
        ["topics", name, "causes", id] => letters::page(visit, name, Some(id.parse().map_err(Problem::not_found)?))?,
        ["topics", name, "letters"] => letters::page(visit, name, None)?,
        ["topics", name, "letters", partition, offset] => letter::page(visit, name, partition, offset)?,
        ["topics", name, "letters", partition, offset, "value"] => {
            return letter::value(visit, name, partition, offset);
        }
        ["topics", name, "history"] => records::history(visit, name)?,
        ["topics", name, "replay"] => plan::page(visit, name, Kind::Replay)?,
        ["topics", name, "discard"] => plan::page(visit, name, Kind::Discard)?,
        ["runs", id] => run::page(visit, id)?,
        _ => return Err(no_page()),
    };
    Ok(layout::inside(visit, page))
}
