//! The extractor that reads what a request asks for from its path, query and headers.

use std::borrow::Cow;
use std::convert::Infallible;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use axum::RequestPartsExt;
use axum::extract::{FromRef, FromRequestParts, RawPathParams};
use hyper::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HOST, HeaderName, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method};
use parking_lot::Mutex;

use super::negotiate;
use crate::auth::token::Claims;
use crate::document::Text;
use crate::fleet::Fleet;
use crate::ignition::Spec;
use crate::machines::credential::Serial;
use crate::machines::{Channel, MachineIdentity, identify};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};
use crate::runtime::net::Peer;
use crate::server::Server;
use crate::server::event::BootAnswer;
use crate::server::fleet_state::UsedAddress;
use crate::server::snapshot::Snapshot;

/// This is more than any machine has names, and few enough that a request cannot order a large merge.
const MAX_HOST_PARAMETERS: usize = 32;

/// An operator who looks uses one of these, and no firmware or Ignition does.
const AGENTS_OF_PEOPLE: [&str; 4] = ["curl/", "Wget/", "HTTPie/", "Mozilla/"];

/// A request is read once, by the first layer that extracts it. The other layers and the handler share the result.
#[derive(Clone)]
pub struct NodeRequest(Arc<Parsed>);

/// It has no `Debug`, since it holds the token.
pub struct Parsed {
    /// The snapshot is taken once, so that every step of the request sees the same one.
    pub snapshot: Option<Arc<Snapshot>>,
    /// The route's `{pool}`, if it has one.
    pub pool: Option<String>,
    /// A fault here or in a host parameter is answered only once the token has passed.
    pub spec: Result<Option<Spec>, Refusal>,
    pub hosts: Vec<HostId>,
    pub malformed_host: Option<Refusal>,
    pub token: Option<String>,
    pub compression: Compression,
    pub from_ignition: bool,
    /// This is a HEAD, or is marked as `pointer check` and `doctor` mark their requests. It must change nothing.
    pub is_check: bool,
    /// This is a check, or comes from an operator's tool. A machine's reports are sent with curl, and are no looks.
    pub is_a_look: bool,
    pub used_address: UsedAddress,
    pub user_agent: String,
    channel: Channel,
    /// A token or a credential names this machine, which outweighs the parameters.
    proven_host: OnceLock<HostId>,
    identity: OnceLock<MachineIdentity>,
    notes: Mutex<Notes>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    /// The response has `Content-Encoding: gzip`.
    InTransit,
    /// The body is a gzip file.
    File,
}

/// Notes are what the layers and the handler learn on the way. They go into the request's `Event`.
#[derive(Default)]
pub struct Notes {
    pub would_refuse: Option<Reason>,
    pub host_configs: Vec<Text>,
    /// The request named a host that neither a HostConfig nor the inventory has.
    pub unknown_host: bool,
    pub lacks_required_host: bool,
    /// This is the event's `detail` when the request is not refused.
    pub remark: Option<Text>,
    pub spec: Option<Spec>,
    pub config: Option<Text>,
    /// The config has a check-in, whose credential has this serial.
    pub check_in: Option<Serial>,
    /// This is what a boot script told the machine. `remark` says why it boots no image.
    pub boot: Option<BootAnswer>,
}

impl<S: Send + Sync> FromRequestParts<S> for NodeRequest
where
    Arc<Server>: FromRef<S>,
{
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Infallible> {
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let pool = match parts.extract::<RawPathParams>().await {
            Ok(parameters) => parameters.iter().find(|(name, _)| *name == "pool").map(|(_, pool)| pool.to_owned()),
            // The name is not UTF-8, so no pool has it.
            Err(_) => Some(char::REPLACEMENT_CHARACTER.into()),
        };
        let snapshot = Arc::<Server>::from_ref(state).views.borrow().snapshot.clone();
        let request = Self(Arc::new(Parsed::new(snapshot, pool, parts)));
        parts.extensions.insert(request.clone());
        Ok(request)
    }
}

impl Deref for NodeRequest {
    type Target = Parsed;

    fn deref(&self) -> &Parsed {
        &self.0
    }
}

impl Parsed {
    pub fn note(&self, change: impl FnOnce(&mut Notes)) {
        change(&mut self.notes.lock());
    }

    pub fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.notes.lock())
    }

    /// Returns the spec that was asked for, or the fault of a parameter.
    pub fn well_formed(&self) -> Result<Option<Spec>, Refusal> {
        match &self.malformed_host {
            Some(refusal) => Err(refusal.clone()),
            None => self.spec.clone(),
        }
    }

    /// A route's guard calls this, before anything asks which machine this is.
    pub fn prove_host(&self, host: HostId) {
        _ = self.proven_host.set(host);
    }

    pub fn proven_host(&self) -> Option<&HostId> {
        self.proven_host.get()
    }

    /// Returns the host that the request has proved to be, or else those in its parameters.
    pub fn named_hosts(&self) -> &[HostId] {
        self.proven_host().map_or(&self.hosts, std::slice::from_ref)
    }

    /// Returns which machine of the fleet is asking. There is none unless a fleet is served.
    pub fn identity(&self) -> Option<&MachineIdentity> {
        let fleet = self.snapshot.as_ref()?.fleet()?;
        Some(self.identity.get_or_init(|| identify(&fleet.inventory, self.named_hosts(), self.channel)))
    }

    pub fn in_fleet(&self) -> Result<(&Arc<Fleet>, &MachineIdentity), Refusal> {
        let found = self.synced()?.fleet().zip(self.identity());
        found.ok_or_else(|| Reason::NotSynced.because("the directory is no fleet"))
    }

    pub fn synced(&self) -> Result<&Arc<Snapshot>, Refusal> {
        let detail = "the server has not read its source yet; /readyz on the admin address says what is missing";
        self.snapshot.as_ref().ok_or_else(|| Reason::NotSynced.because(detail))
    }

    fn new(snapshot: Option<Arc<Snapshot>>, pool: Option<String>, parts: &Parts) -> Self {
        let accept = joined(&parts.headers, &ACCEPT);
        let gzip = negotiate::accepts_gzip(&joined(&parts.headers, &ACCEPT_ENCODING));
        let user_agent = joined(&parts.headers, &USER_AGENT).into_owned();
        let is_check = parts.method == Method::HEAD || parts.headers.contains_key("x-mcs-check");
        let mut parsed = Self {
            snapshot,
            pool,
            spec: Ok(None),
            hosts: Vec::new(),
            malformed_host: None,
            token: bearer(&parts.headers).map(str::to_owned),
            compression: if gzip { Compression::InTransit } else { Compression::None },
            from_ignition: negotiate::is_from_ignition(&accept),
            is_check,
            is_a_look: is_check || AGENTS_OF_PEOPLE.iter().any(|agent| user_agent.starts_with(agent)),
            used_address: UsedAddress {
                authority: parts.headers.get(HOST).and_then(|host| host.to_str().ok()).map(str::to_owned),
                is_secure: parts.extensions.get::<Peer>().is_some_and(|peer| peer.endpoint.identity.is_some()),
            },
            user_agent,
            channel: parts.extensions.get().copied().unwrap_or(Channel::Config),
            proven_host: OnceLock::new(),
            identity: OnceLock::new(),
            notes: Mutex::default(),
        };
        let mut version = None;
        for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            let kind = HostKind::from_parameter(&name);
            // iPXE leaves a variable empty when the firmware has no value, but a machine always has a MAC.
            if value.trim().is_empty() && kind != Some(HostKind::Mac) {
                continue;
            }
            match (&*name, kind) {
                (_, Some(kind)) => parsed.add_host(kind, &value),
                ("version", _) if version.is_none() => version = Some(value),
                // A header that holds no token of ours may be meant for a gateway on the way.
                ("token", _) if parsed.token.as_deref().and_then(Claims::unverified).is_none() => {
                    parsed.token = Some(value.into_owned());
                }
                ("compress", _) if value.eq_ignore_ascii_case("gzip") => parsed.compression = Compression::File,
                _ => {}
            }
        }
        parsed.spec = negotiate::spec(version.as_deref(), &accept, &parsed.user_agent);
        parsed
    }

    fn add_host(&mut self, kind: HostKind, text: &str) {
        let malformed = |cause: &dyn std::fmt::Display| {
            Some(Reason::MalformedHost.because(format!("`{}`: {cause}", kind.as_str())))
        };
        match HostId::new(kind, text) {
            _ if self.hosts.len() >= MAX_HOST_PARAMETERS => {
                self.malformed_host = malformed(&"too many hosts are named")
            }
            Ok(host) => self.hosts.push(host),
            Err(cause) => self.malformed_host = malformed(&cause),
        }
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
