//! What a request asks for, read from its path, query and headers.

use std::borrow::Cow;

use hyper::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HeaderName, USER_AGENT};
use hyper::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;

use super::negotiate;
use crate::auth::token::Claims;
use crate::document::text::printable;
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};

/// More than any machine has names, and few enough that a request cannot order a large merge.
const MAX_HOST_PARAMETERS: usize = 32;

/// It has no `Debug`, since it holds the token.
pub struct Asked<'a> {
    pub pool: Cow<'a, str>,
    /// A fault here is answered only once the token has passed.
    pub spec: Result<Option<Spec>, Refusal>,
    pub hosts: Vec<HostId>,
    pub malformed_host: Option<Refusal>,
    pub token: Option<Cow<'a, str>>,
    pub compression: Compression,
    pub from_ignition: bool,
    pub user_agent: Cow<'a, str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    /// `Content-Encoding: gzip`.
    InTransit,
    /// The body is a gzip file.
    File,
}

impl<'a> Asked<'a> {
    /// The pool is the path's last segment.
    pub fn read(uri: &'a Uri, headers: &'a HeaderMap) -> Self {
        let segment = uri.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let (accept, user_agent) = (joined(headers, &ACCEPT), joined(headers, &USER_AGENT));
        let gzip = negotiate::accepts_gzip(&joined(headers, &ACCEPT_ENCODING));
        let mut asked = Self {
            pool: percent_decode_str(segment).decode_utf8_lossy(),
            spec: Ok(None),
            hosts: Vec::new(),
            malformed_host: None,
            token: bearer(headers).map(Cow::from),
            compression: if gzip { Compression::InTransit } else { Compression::None },
            from_ignition: negotiate::is_from_ignition(&accept),
            user_agent,
        };
        let mut version = None;
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            match (&*name, HostKind::from_parameter(&name)) {
                // iPXE leaves a variable empty when the firmware has no value, but a machine always has a MAC.
                (_, kind) if value.trim().is_empty() && kind != Some(HostKind::Mac) => {}
                (_, Some(kind)) => asked.add_host(kind, &value),
                ("version", _) => version = version.or(Some(value)),
                // The header may be meant for a gateway on the way.
                ("token", _) => {
                    asked.token = asked.token.filter(|held| Claims::unverified(held).is_some()).or(Some(value))
                }
                ("compress", _) if value.eq_ignore_ascii_case("gzip") => asked.compression = Compression::File,
                _ => {}
            }
        }
        asked.spec = negotiate::spec(version.as_deref(), &accept, &asked.user_agent);
        asked
    }

    fn add_host(&mut self, kind: HostKind, text: &str) {
        let room = if self.hosts.len() < MAX_HOST_PARAMETERS { Ok(()) } else { Err("too many hosts are named") };
        match room.and_then(|()| HostId::new(kind, text)) {
            Ok(host) => self.hosts.push(host),
            Err(cause) => {
                self.malformed_host = Some(Reason::MalformedHost.because(format!("`{}`: {cause}", kind.as_str())));
            }
        }
    }
}

/// A client's text for a log or a page. A slip such as a second `?` can put a token in any field.
pub fn harmless(text: &str) -> String {
    match text.to_ascii_lowercase().find("eyj").filter(|start| text.len() - start > 24) {
        Some(start) => printable(&text[..start]) + "<token>",
        None => printable(text),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all(AUTHORIZATION).into_iter().filter_map(|value| value.to_str().ok()?.split_once(' '));
    values.into_iter().find(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim())
}

fn joined<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Cow<'a, str> {
    let values = headers.get_all(name).into_iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.reduce(|all, next| Cow::Owned(all.into_owned() + "," + &next)).unwrap_or_default()
}
