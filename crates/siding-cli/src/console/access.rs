//! Who may use the console. Payloads hold personal data, so nobody may by default, except on loopback.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs};

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, Method, Uri, header};
use ipnet::IpNet;

use super::layout::Problem;
use super::{lock, random_id};
use crate::exit::usage;
use crate::output::shorten;

const TOKEN_VARIABLE: &str = "SIDING_CONSOLE_TOKEN";
const SHORTEST_TOKEN: usize = 16;
const COOKIE: &str = "siding_session";
const SESSION_LASTS: Duration = Duration::from_secs(12 * 3600);
const MOST_SESSIONS: usize = 1000;
const CLOSED: &str = "the console is closed, since it shows payloads and this address is not loopback; open it with \
                      --token-file or --user-header";

#[derive(clap::Args)]
#[command(next_help_heading = "Console")]
pub struct AccessArgs {
    /// Let the console replay and discard letters; without this, it only reads
    #[arg(long, requires = "listen")]
    allow_actions: bool,
    /// Ask for the token in this file, of 16 characters or more [default: $SIDING_CONSOLE_TOKEN]
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,
    /// Take the user's name from this header, which a proxy that signs people in has set
    #[arg(long, value_name = "NAME", requires = "listen")]
    user_header: Option<HeaderName>,
    /// Believe --user-header only from these addresses [default: loopback]
    #[arg(long, value_name = "IP[/BITS]", requires = "user_header", value_delimiter = ',', value_parser = network)]
    trusted_proxy: Vec<IpNet>,
    /// A host name of the console, besides localhost, IP addresses and the one in `alerts.public_url`
    #[arg(long, value_name = "NAME", requires = "listen", value_delimiter = ',')]
    allow_host: Vec<Authority>,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let single = |_| text.parse::<IpAddr>().map(IpNet::from);
    text.parse().or_else(single).map_err(|_| "write an address or a network, such as 10.0.0.7 or 10.0.0.0/24")
}

impl AccessArgs {
    pub fn access(self, address: SocketAddr, public_url: Option<&str>) -> anyhow::Result<Access> {
        let read = |path: &PathBuf| fs::read_to_string(path).map_err(|why| usage(format!("{}: {why}", path.display())));
        let from_variable = || env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        let token = self.token_file.as_ref().map(read).transpose()?.or_else(from_variable);
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        if token.as_ref().is_some_and(|token| token.len() < SHORTEST_TOKEN) {
            return Err(usage(format!(
                "the console's token is under {SHORTEST_TOKEN} characters; make one with `openssl rand -hex 24`"
            )));
        }
        let has_gate = token.is_some() || self.user_header.is_some();
        let is_loopback = address.ip().to_canonical().is_loopback();
        match (has_gate || is_loopback, self.allow_actions) {
            (false, true) => return Err(usage(CLOSED)),
            (false, false) => tracing::warn!("{CLOSED}"),
            (true, _) => {}
        }
        let public = public_url.and_then(|url| url.parse::<Uri>().ok()?.authority().cloned());
        Ok(Access {
            allows_actions: self.allow_actions,
            is_open: is_loopback && !has_gate,
            token,
            user_header: self.user_header,
            proxies: self.trusted_proxy,
            hosts: self.allow_host.into_iter().chain(public).collect(),
            sessions: Mutex::default(),
        })
    }
}

#[derive(Default)]
pub struct Access {
    pub(super) allows_actions: bool,
    /// Whether nobody has to sign in.
    is_open: bool,
    token: Option<String>,
    user_header: Option<HeaderName>,
    proxies: Vec<IpNet>,
    hosts: Vec<Authority>,
    sessions: Mutex<VecDeque<Session>>,
}

struct Session {
    id: String,
    user: String,
    began: Instant,
}

pub(super) enum Entry {
    As(Option<String>),
    NeedsToken,
}

impl Access {
    /// For a console on loopback whose data is made up.
    pub fn unrestricted() -> Self {
        Self { allows_actions: true, is_open: true, ..Self::default() }
    }

    /// Refuses what another site has made a browser send.
    pub(super) fn check_origin(&self, request: &Parts) -> Result<(), Problem> {
        let host = text(request, "host").unwrap_or_default();
        if !host.parse::<Authority>().is_ok_and(|host| self.knows(host.host())) {
            return Err(Problem::forbidden(format!(
                "The console does not know the host name {}. If that name is right, add it with --allow-host.",
                shorten(host, 100)
            )));
        }
        let is_ours = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(host));
        let is_own = match text(request, "sec-fetch-site") {
            Some(site) => matches!(site, "same-origin" | "none"),
            // Over plain HTTP browsers send only this, and other clients send neither.
            None => text(request, "origin").is_none_or(is_ours),
        };
        // Links in alerts lead here from other sites.
        let follows_link = request.method == Method::GET && text(request, "sec-fetch-dest") == Some("document");
        match is_own || follows_link {
            true => Ok(()),
            false => Err(Problem::forbidden("The request came from another site. Open the console and try there.")),
        }
    }

    /// Another site can point its own name at this machine, but it cannot be an address.
    fn knows(&self, name: &str) -> bool {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.hosts.iter().any(|host| host.host().eq_ignore_ascii_case(name))
    }

    pub(super) fn admit(&self, request: &Parts) -> Result<Entry, Problem> {
        let user = self.user_of_proxy(request).or_else(|| self.user_of_token(request));
        match (&self.token, &self.user_header) {
            _ if user.is_some() || self.is_open => Ok(Entry::As(user)),
            (Some(_), _) => Ok(Entry::NeedsToken),
            (None, Some(name)) => Err(Problem::forbidden(format!(
                "Open the console through its proxy. It needs one {name} header, from an address in --trusted-proxy."
            ))),
            (None, None) => Err(Problem::forbidden(format!("Only /metrics is served here: {CLOSED}."))),
        }
    }

    fn user_of_proxy(&self, request: &Parts) -> Option<String> {
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>()?.ip().to_canonical();
        let is_trusted = match &self.proxies[..] {
            [] => peer.is_loopback(),
            proxies => proxies.iter().any(|network| network.contains(&peer)),
        };
        // Of two values, one came from the client.
        let values: Vec<_> = request.headers.get_all(self.user_header.as_ref()?).iter().collect();
        let [value] = values[..] else { return None };
        Some(str::from_utf8(value.as_bytes()).ok()?.to_owned()).filter(|user| is_trusted && !user.is_empty())
    }

    fn user_of_token(&self, request: &Parts) -> Option<String> {
        let bearer = text(request, "authorization").and_then(|value| value.strip_prefix("Bearer "));
        if bearer.is_some_and(|token| self.is_token(token)) {
            return Some("console token".into());
        }
        let id = session_id(request)?;
        let sessions = lock(&self.sessions);
        let session = sessions.iter().find(|it| is_same(&it.id, id) && it.began.elapsed() < SESSION_LASTS)?;
        Some(session.user.clone())
    }

    fn is_token(&self, given: &str) -> bool {
        self.token.as_ref().is_some_and(|token| is_same(token, given))
    }

    /// The cookie to set, if the token is right. The name is the user's own word, and is marked as that.
    pub(super) fn sign_in(&self, request: &Parts, name: &str, token: &str) -> Option<String> {
        self.is_token(token.trim()).then(|| {
            let (id, mut sessions) = (random_id(), lock(&self.sessions));
            let user = format!("{} (console token)", shorten(name.trim(), 100));
            sessions.truncate(MOST_SESSIONS - 1);
            sessions.push_front(Session { id: id.clone(), user, began: Instant::now() });
            let is_https = text(request, "origin").is_some_and(|origin| origin.starts_with("https:"));
            format!("{COOKIE}={id}; HttpOnly; SameSite=Lax{}", if is_https { "; Secure" } else { "" })
        })
    }

    pub(super) fn sign_out(&self, request: &Parts) {
        lock(&self.sessions).retain(|session| Some(&*session.id) != session_id(request));
    }

    pub(super) fn has_token(&self) -> bool {
        self.token.is_some()
    }
}

fn text<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn session_id(request: &Parts) -> Option<&str> {
    let headers = request.headers.get_all(header::COOKIE).iter();
    let cookies = headers.flat_map(|value| value.as_bytes().split(|&byte| byte == b';'));
    cookies.filter_map(|it| str::from_utf8(it).ok()).find_map(|it| it.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

fn is_same(secret: &str, given: &str) -> bool {
    subtle::ConstantTimeEq::ct_eq(secret.as_bytes(), given.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn on_every_address(options: &[&str]) -> anyhow::Result<Access> {
        let command = clap::Command::new("watch").no_binary_name(true).arg(clap::arg!(--listen));
        let matches = AccessArgs::augment_args(command).try_get_matches_from([&["--listen"], options].concat())?;
        AccessArgs::from_arg_matches(&matches)?.access(([0, 0, 0, 0], 9464).into(), None)
    }

    fn admits(access: &Access, peer: &str) -> bool {
        let peer = ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 1));
        let request = axum::http::Request::builder().header("x-user", "ada").extension(peer).body(()).unwrap();
        matches!(access.admit(&request.into_parts().0), Ok(Entry::As(_)))
    }

    #[test]
    fn off_loopback_it_is_closed_without_a_token_or_a_proxy() {
        assert!(!admits(&on_every_address(&[]).unwrap(), "127.0.0.1"));
        assert!(on_every_address(&["--allow-actions"]).is_err_and(|why| why.to_string() == CLOSED));
    }

    #[test]
    fn the_user_header_counts_only_from_a_trusted_proxy() {
        let peers = ["127.0.0.1", "192.0.2.7", "::ffff:192.0.2.7", "198.51.100.7"];
        let access = on_every_address(&["--user-header", "X-User"]).unwrap();
        assert_eq!(peers.map(|peer| admits(&access, peer)), [true, false, false, false]);
        let access = on_every_address(&["--user-header", "X-User", "--trusted-proxy", "192.0.2.0/24"]).unwrap();
        assert_eq!(peers.map(|peer| admits(&access, peer)), [false, true, true, false]);
    }
}
