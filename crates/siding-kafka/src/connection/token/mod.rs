//! Bearer tokens, and keeping a client supplied with them.

mod aws;
mod msk;
mod oidc;
mod signing;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

pub(super) use msk::Msk;
pub(super) use oidc::Oidc;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Client as Http, RequestBuilder};
use reqwest::{Certificate, StatusCode, redirect};

use super::file;
use crate::ffi::WeakClient;
use crate::observer::lock;
use crate::{Error, ErrorKind, Result};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
const SHORTEST_WAIT: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(3);

pub(super) enum Issuer {
    Oidc(Oidc),
    Msk(Msk),
}

#[derive(Clone)]
pub(crate) struct Token {
    pub value: String,
    pub expires: SystemTime,
    pub extensions: Vec<(String, String)>,
}

/// The latest token of all the clients that were made from one connection, and when to replace it.
#[derive(Clone, Default)]
pub(super) struct SharedToken(Arc<Mutex<Option<(Token, SystemTime)>>>);

impl SharedToken {
    /// Runs until the client is gone, which closes `gone`.
    pub fn supply(&self, issuer: &Issuer, client: &WeakClient, gone: &Receiver<()>) {
        let mut failed = false;
        loop {
            let current = self.current(issuer);
            let Some(client) = client.upgrade() else { return };
            if std::mem::take(&mut failed) && current.is_ok() {
                client.observer().set_trouble(None);
            }
            let renew_at = current.and_then(|(token, renew_at)| client.set_token(&token).map(|()| renew_at));
            let wait = renew_at.map(time_until).unwrap_or_else(|error| {
                failed = true;
                client.fail_token(error);
                RETRY_AFTER
            });
            drop(client);
            if gone.recv_timeout(wait.max(SHORTEST_WAIT)) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    fn current(&self, issuer: &Issuer) -> Result<(Token, SystemTime)> {
        let mut latest = lock(&self.0);
        if let Some(fresh) = latest.as_ref().filter(|(_, renew_at)| SystemTime::now() < *renew_at) {
            return Ok(fresh.clone());
        }
        let token = match issuer {
            Issuer::Oidc(oidc) => oidc.token(),
            Issuer::Msk(msk) => msk.token(),
        }?;
        let life = time_until(token.expires);
        if life.is_zero() {
            return Err(no_token("the token or its credentials have expired").advise("renew them, and check the clock"));
        }
        // The other half of its life is left for retries, should the issuer be down.
        Ok(latest.insert((token, SystemTime::now() + life / 2)).clone())
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

fn no_token(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, cause)
}

fn secret_in(path: &str) -> Result<String> {
    let text = file::text_of(path).map_err(|cause| no_token(format!("token file {path}: {cause}")))?;
    Ok(text.trim().to_owned())
}

fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// One HTTP exchange with `who`. Errors leave out the URL, which can hold secrets.
fn ask(
    who: &str,
    roots: &[Certificate],
    request: impl FnOnce(&Http) -> RequestBuilder,
) -> Result<(StatusCode, String)> {
    let exchange = || {
        let http = Http::builder().timeout(REQUEST_TIMEOUT).redirect(redirect::Policy::none());
        let http = if roots.is_empty() { http } else { http.tls_certs_only(roots.to_vec()) };
        let response = request(&http.build()?).send()?;
        Ok((response.status(), response.text()?))
    };
    exchange().map_err(|error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Error::new(ErrorKind::Unreachable, format!("{who} cannot be reached ({cause})"))
            .advise("check its address and its certificate")
    })
}

/// A refusal's code, such as `invalid_client`. A server's own prose is left out, as it may repeat what it was sent.
fn refusal(who: &str, status: StatusCode, code: Option<&str>) -> Error {
    let is_code = |code: &&str| code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    let code = code.filter(is_code).map(|code| format!(" ({code})")).unwrap_or_default();
    let is_outage = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let kind = if is_outage { ErrorKind::Unreachable } else { ErrorKind::Authentication };
    Error::new(kind, format!("{who} answered {}{code}", status.as_u16()))
}
