//! A URL: a fixed server, and a path that a record can fill in but never leave.

use base64::prelude::*;
use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use siding_core::{Failure, Reason};

use super::template::Template;
use crate::jq::Variables;

/// All but what RFC 3986 calls unreserved.
pub const IN_A_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_THE_FILE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}');

/// Which server, and how to reach it.
#[derive(Clone)]
pub struct Origin {
    pub secure: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// The `Host` header, and the server's name in messages. It holds no secret, as the rest of a URL may.
    pub authority: String,
}

pub struct Url {
    pub origin: Origin,
    /// The `Authorization` header, for a URL with `user:password@`.
    pub login: Option<String>,
    path: Template,
    /// The path, when no record changes it.
    fixed: Option<Uri>,
}

impl Url {
    pub fn new(mut template: Template) -> Result<Self, &'static str> {
        let (secure, rest) = match template.start.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
            _ => return Err("a URL starts with http:// or https://"),
        };
        let (server, path) = match rest.find(['/', '?', '#']) {
            Some(end) => rest.split_at(end),
            None if template.holes.is_empty() => (rest, ""),
            None => return Err("a record cannot choose the server; {{ }} may stand only in the path or the query"),
        };
        let (user, authority) = server.rsplit_once('@').map_or((None, server), |(user, rest)| (Some(user), rest));
        let login = user.map(|user| {
            let colon = if user.contains(':') { "" } else { ":" };
            basic(percent_decode_str(&format!("{user}{colon}")).collect::<Vec<_>>())
        });
        let origin = Origin::new(secure, authority).ok_or("expected a host, and a port from 1 to 65535 if any")?;

        template.start = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
        let mut outline = String::new();
        for text in [&mut template.start].into_iter().chain(template.holes.iter_mut().map(|(_, after)| after)) {
            *text = percent_encode(text.as_bytes(), IN_THE_FILE).to_string();
            outline += text;
        }
        if outline.contains('#') {
            return Err("what follows a `#` would never be sent; write %23 for the character itself");
        }
        let outline = Uri::try_from(outline).map_err(|_| "the path or the query is not valid in a URL")?;
        Ok(Self { origin, login, fixed: template.holes.is_empty().then_some(outline), path: template })
    }

    /// One that no record fills in.
    pub fn plain(text: &str) -> Result<Self, &'static str> {
        Self::new(Template { start: text.trim().to_owned(), holes: Vec::new() })
    }

    /// The path and query, if they are the same for every record.
    pub fn fixed(&self) -> Option<&Uri> {
        self.fixed.as_ref()
    }

    /// The text that every path and query starts with.
    pub fn start(&self) -> &str {
        &self.path.start
    }

    pub fn path(&self, json: &[u8], variables: &Variables<'_>) -> Result<Uri, Failure> {
        if let Some(fixed) = &self.fixed {
            return Ok(fixed.clone());
        }
        let path = self.path.render("the URL", json, variables, |out, text| {
            // Servers resolve these even when they are percent-encoded, so the request would go to another resource.
            let leaves = || text.is_empty() || text.split(|&byte| byte == b'/').any(|it| it == b"." || it == b"..");
            if leaves() && !out.contains(&b'?') {
                return Err("the result is empty, `.` or `..`, which would name another resource");
            }
            percent_encode(text, IN_A_VALUE).for_each(|part| out.extend_from_slice(part.as_bytes()));
            Ok(())
        })?;
        let length = path.len();
        Uri::from_maybe_shared(bytes::Bytes::from(path)).map_err(|_| {
            Failure::because(Reason::TransformError, format!("the URL would have {length} bytes, which is too long"))
        })
    }
}

impl Origin {
    fn new(secure: bool, authority: &str) -> Option<Self> {
        let parsed: http::uri::Authority = authority.parse().ok()?;
        let port = match &authority[parsed.host().len()..] {
            "" if secure => 443,
            "" => 80,
            _ => parsed.port_u16().filter(|&port| port > 0)?,
        };
        let host = parsed.host().trim_matches(['[', ']']).to_owned();
        (!host.is_empty()).then(|| Self { secure, host, port, authority: authority.to_owned() })
    }
}

pub fn basic(user_and_password: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(user_and_password))
}
