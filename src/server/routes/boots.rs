//! The record of one config request, for the log, the metrics and the status page.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::Method;
use jiff::Timestamp;
use serde::Serialize;

use super::decide::{Notes, Served};
use crate::document::text::printable;
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::server::routes::request::{Asked, harmless};

const KEPT: usize = 200;

/// Every field that a client chose is cut short and free of control characters and tokens.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Boot {
    #[serde(serialize_with = "crate::pki::certificate::as_text")]
    pub time: Timestamp,
    pub peer: IpAddr,
    pub method: &'static str,
    pub pool: String,
    pub host: Option<String>,
    pub user_agent: String,
    pub spec: Option<Spec>,
    pub code: u16,
    pub bytes: usize,
    pub config: Option<String>,
    pub host_configs: Option<String>,
    pub unknown_host: bool,
    pub reason: Option<Reason>,
    pub detail: Option<Arc<str>>,
    /// What `--auth enforce` would have refused it for.
    pub would_refuse: Option<Reason>,
}

impl Boot {
    pub fn new(
        peer: IpAddr,
        method: &Method,
        asked: &Asked<'_>,
        notes: &Notes<'_>,
        outcome: &Result<Served<'_>, Refusal>,
    ) -> Self {
        let (served, refusal) = (outcome.as_ref().ok(), outcome.as_ref().err());
        let named = notes.grant.host.as_ref().map_or(&asked.hosts[..], std::slice::from_ref);
        Self {
            time: Timestamp::now(),
            peer,
            method: if method == Method::HEAD { "HEAD" } else { "GET" },
            pool: harmless(&asked.pool),
            host: list(named.iter().map(|host| format!("{}={}", host.kind.as_str(), harmless(&host.value)))),
            user_agent: harmless(&asked.user_agent),
            spec: served.map(|served| served.spec).or(asked.spec.as_ref().ok().copied().flatten()),
            code: refusal.map_or(200, |refusal| refusal.reason.code()),
            bytes: served.filter(|_| method != Method::HEAD).map_or(0, |served| served.body.length),
            config: served.map(|served| served.built.name.clone()),
            host_configs: list(notes.overlays.iter().map(|overlay| overlay.name.to_string())),
            unknown_host: notes.unknown_host,
            reason: refusal.map(|refusal| refusal.reason),
            detail: refusal.map(|refusal| refusal.detail.clone()),
            would_refuse: notes.grant.audited.as_ref().map(|refusal| refusal.reason),
        }
    }

    pub fn log(&self) {
        macro_rules! line {
            ($level:ident, $message:literal) => {
                tracing::$level!(
                    peer = %self.peer,
                    method = self.method,
                    pool = self.pool,
                    host = self.host,
                    spec = self.spec.map(Spec::as_str),
                    code = self.code,
                    bytes = self.bytes,
                    config = self.config,
                    host_configs = self.host_configs,
                    user_agent = self.user_agent,
                    would_refuse = self.would_refuse.map(Reason::as_str),
                    reason = self.reason.map(Reason::as_str),
                    detail = self.detail.as_deref(),
                    $message
                )
            };
        }
        match (self.reason, self.would_refuse) {
            (Some(_), _) => line!(warn, "config refused"),
            _ if self.unknown_host => line!(warn, "config served, but no HostConfig matches the named host"),
            (_, Some(_)) => line!(warn, "config served, but --auth enforce would refuse it"),
            _ => line!(info, "config served"),
        }
    }
}

#[derive(Default)]
pub struct RecentBoots(Mutex<VecDeque<Boot>>);

impl RecentBoots {
    pub fn add(&self, boot: Boot) {
        let mut boots = self.lock();
        boots.truncate(KEPT - 1);
        boots.push_front(boot);
    }

    pub fn newest_first(&self) -> Vec<Boot> {
        self.lock().iter().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Boot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|all, next| all + " " + &next).map(|all| printable(&all))
}
