//! From an answer that is not a success to a failure.

use std::time::{Duration, SystemTime};

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use siding_core::Failure;

use super::status::Meaning;
use crate::secrets::Secrets;

/// A mistaken `Retry-After` must not put a lane to sleep for days.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MAX_QUOTED_CHARS: usize = 300;

/// How nginx, Apache and Go say that the connection is at fault. They use 400, which would dead-letter every record.
const TLS_COMPLAINTS: [(&str, &str); 5] = [
    ("No required SSL certificate was sent", "it wants a client certificate; set `tls.cert_file`"),
    ("The SSL certificate error", "it does not trust the client certificate; check `tls.cert_file`"),
    ("The plain HTTP request was sent to HTTPS port", "the URL must start with https://"),
    ("speaking plain HTTP to an SSL-enabled server port", "the URL must start with https://"),
    ("Client sent an HTTP request to an HTTPS server", "the URL must start with https://"),
];

pub struct Answer<'a> {
    pub server: &'a str,
    pub sent_bytes: usize,
    pub response: &'a Response<Vec<u8>>,
}

impl Answer<'_> {
    #[cold]
    pub fn failure(&self, meaning: Meaning, secrets: &Secrets) -> Failure {
        let status = self.response.status();
        let mut detail = format!("{} answered {}", self.server, status_line(status));
        if status == StatusCode::PAYLOAD_TOO_LARGE {
            detail += &format!(" to a body of {} bytes", self.sent_bytes);
        } else if status.is_redirection() {
            detail += "; redirects are not followed, so give the final URL";
        }
        let body = String::from_utf8_lossy(self.response.body());
        let complaint =
            TLS_COMPLAINTS.iter().find(|(words, _)| status == StatusCode::BAD_REQUEST && body.contains(words));
        let failure = match (meaning, complaint) {
            (_, Some((_, remedy))) if !self.is_json() => Failure::outage(format!("{detail}: {remedy}")),
            // Only a rejection quotes the body. It may echo the record, and other details reach logs and alerts.
            (Meaning::Reject, _) => Failure::bad_record(detail + &quote(&body, secrets)),
            (Meaning::Outage, _) => Failure::outage(detail),
            _ => Failure::unclear(detail),
        };
        let failure = failure.with_status(status.as_u16());
        match self.retry_after(SystemTime::now()) {
            Some(wait) => failure.with_retry_after(wait),
            None => failure,
        }
    }

    fn is_json(&self) -> bool {
        self.response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("json"))
    }

    fn retry_after(&self, now: SystemTime) -> Option<Duration> {
        let text = self.response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
        let wait = match text.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT),
            _ => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
        };
        Some(wait.min(LONGEST_WAIT))
    }
}

/// Such as `413 Payload Too Large`.
pub fn status_line(status: StatusCode) -> String {
    status
        .canonical_reason()
        .map_or_else(|| status.as_str().to_owned(), |reason| format!("{} {reason}", status.as_str()))
}

/// The start of a body on one line, after a colon. An HTML page or binary data says nothing worth keeping.
fn quote(body: &str, secrets: &Secrets) -> String {
    let text = secrets.conceal(body);
    let words = text.split_whitespace().flat_map(|word| [" ", word]);
    let line: String = words.flat_map(str::chars).take(MAX_QUOTED_CHARS).collect();
    let is_page = || ["<html", "<!doctype"].iter().any(|tag| line.to_ascii_lowercase().contains(tag));
    if line.is_empty() || is_page() || line.contains(char::is_control) { String::new() } else { format!(":{line}") }
}
