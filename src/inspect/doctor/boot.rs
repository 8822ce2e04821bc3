//! One pointer's boot, step by step, without a connection.

use std::sync::Arc;

use super::Status;
use super::checkup::Verdict;
use super::pools::{Pools, refused};
use crate::auth::AuthMode;
use crate::auth::token::{Claims, Keys};
use crate::document::Findings;
use crate::ignition::{Config, Spec, TranslateOptions};
use crate::pki::certificate::Certificate;
use crate::pointer::check::{self, FetchError};
use crate::pointer::edit::{self, Pointer, ServerEntry};
use crate::pointer::sync::{HandsOff, UserDataSecret};
use crate::render::NodeConfig;
use crate::resource::HostConfig;

const OWN_SECRET: &str = "point the MachineSet at a copy of your own that has a token";

/// The server as machines would meet it.
pub struct Server<'a> {
    /// The serving certificate and its chain, or why they cannot be had.
    pub chain: Result<Vec<Certificate>, String>,
    pub auth: AuthMode,
    pub keys: Option<Arc<Keys>>,
    pub pools: &'a Pools,
}

pub struct Boot<'a> {
    pub server: &'a Server<'a>,
    pub secret: &'a UserDataSecret,
    pub pointer: &'a Pointer,
    pub entry: ServerEntry<'a>,
}

impl Boot<'_> {
    pub fn trust(&self) -> Verdict {
        let authorities = match check::inline_authorities(self.pointer, self.pointer.spec()) {
            Ok(authorities) => authorities,
            Err(fault) => return failed(&fault),
        };
        if !self.entry.url.has_scheme("https") {
            return Status::Warning.because("it uses plain HTTP, which deploy/openshift does not serve");
        }
        let chain = match &self.server.chain {
            Ok(chain) => chain,
            Err(cause) => return Status::Unchecked.because(cause),
        };
        let has_remote_authority = self.pointer.authorities().iter().any(|entry| !entry.is_inline());
        match check::verify_chain(chain, &authorities) {
            Ok(()) => Status::Ok.because("it trusts the serving certificate"),
            Err(fault) if has_remote_authority && fault.reason == "UnknownIssuer" => {
                Status::Unchecked.because("it fetches a CA from elsewhere; try it with `pointer check`")
            }
            Err(fault) => failed(&fault),
        }
    }

    pub fn name(&self) -> Verdict {
        let host = self.entry.url.split_host().0;
        match self.server.chain.as_deref() {
            _ if !self.entry.url.has_scheme("https") => Status::Note.because("plain HTTP checks no name"),
            Ok([leaf, ..]) => match check::verify_name(leaf, host) {
                Ok(()) => Status::Ok.because(format!("the certificate covers {host}")),
                Err(fault) => failed(&fault),
            },
            Ok([]) => Status::Unchecked.because("there is no serving certificate"),
            Err(cause) => Status::Unchecked.because(cause),
        }
    }

    pub fn token(&self) -> Verdict {
        let is_enforced = self.server.auth == AuthMode::Enforce;
        let would_be_refused = |cause: &str| {
            let status = if is_enforced { Status::Failed } else { Status::Warning };
            status.because(format!("--auth enforce refuses its machines: {cause}"))
        };
        let Some(token) = self.entry.token() else {
            return match self.secret.hands_off {
                Some(HandsOff::OperatorManaged) => would_be_refused(&format!(
                    "OpenShift's operator rewrites this Secret, so it cannot hold a token; {OWN_SECRET}"
                )),
                Some(HandsOff::Immutable) => {
                    would_be_refused(&format!("the Secret is immutable, so it cannot hold a token; {OWN_SECRET}"))
                }
                _ if self.server.auth == AuthMode::Off => Status::Ok.because("it can hold a token, and needs none yet"),
                _ => would_be_refused("it has no token; add one with `pointer update --token`"),
            };
        };
        if self.secret.hands_off == Some(HandsOff::OperatorManaged) {
            return would_be_refused(&format!("OpenShift's operator will remove its token; {OWN_SECRET}"));
        }
        let now = jiff::Timestamp::now().as_second();
        let claims = match &self.server.keys {
            Some(keys) => keys.verify(&token, now).map_err(|refusal| refusal.to_string()),
            None => Claims::unverified(&token).ok_or_else(|| "its token is not one of this server's".to_owned()),
        };
        match claims {
            Err(cause) => would_be_refused(&cause),
            Ok(claims) if claims.exp <= now => would_be_refused("its token has expired"),
            Ok(claims) if claims.pool.as_deref() != Some(self.entry.pool) => {
                would_be_refused("its token is for another pool")
            }
            Ok(Claims { host: Some(own), .. }) if self.entry.hosts().iter().any(|named| *named != own) => {
                would_be_refused("its token is for another host")
            }
            Ok(_) if self.server.keys.is_none() => {
                Status::Unchecked.because("it has a token; pass --token-key-file to check the signature")
            }
            Ok(_) if self.secret.hands_off.is_some() => {
                Status::Warning.because("its token is valid, but `pointer sync` may not renew it")
            }
            Ok(_) => Status::Ok.because("its token is valid"),
        }
    }

    /// Either side of the result is the verdict.
    pub fn served(&self) -> Result<Verdict, Verdict> {
        let (pools, pool) = (self.server.pools, self.entry.pool);
        let config = pools.config(pool)?;
        let token_host = self.entry.token().and_then(|token| Claims::unverified(&token)?.host);
        let named = token_host.clone().map_or_else(|| self.entry.hosts(), |host| vec![host]);
        if !named.is_empty() && pools.hosts_are_forbidden {
            return Err(Status::Unchecked.because("it names a host, and HostConfigs may not be listed"));
        }
        let overlays = pools.hosts.matching(pool, &named, None);
        if token_host.is_none() && overlays.iter().any(|overlay| overlay.host_token_only) {
            return Err(Status::Failed.because("it would get 403: its host is served only to that host's own token"));
        }
        let spec = self.pointer.spec();
        let served =
            config.model(Some(spec), &overlays).map_err(|refusal| match newer_spec(config, spec, &overlays) {
                Some(newer) => {
                    Status::Warning.because(format!("it needs a boot image that reads spec {newer}: {refusal}"))
                }
                None => refused(&refusal),
            })?;
        if let Some(fault) = self.clash_with(served) {
            return Err(
                Status::Failed.because(format!("the pointer and the served config do not fit together: {fault}"))
            );
        }
        Ok(Status::Ok.because(format!("pool {pool} can be served in spec {}", spec.short())))
    }

    /// Spec 2 clients concatenate configs, so only later ones can find a clash.
    fn clash_with(&self, served: Config) -> Option<String> {
        if served.spec().is_v2() {
            return None;
        }
        let options = TranslateOptions::default();
        let served = served.into_v3(&options, &mut Findings::default())?;
        match edit::flatten(self.pointer, Some(&self.entry), served, &options) {
            Ok(flattened) => {
                let findings = Config::V3(flattened.config).validate();
                findings.errors().chain(&flattened.spoilt.0).next().map(ToString::to_string)
            }
            Err(cause) => Some(cause.to_string()),
        }
    }
}

/// A boot image may read a later minor spec than its pointer has, and then asks for that one.
fn newer_spec(config: &NodeConfig, spec: Spec, overlays: &[&HostConfig]) -> Option<Spec> {
    let mut later = Spec::served().iter().copied().filter(|later| *later > spec && later.is_v2() == spec.is_v2());
    later.find(|later| config.model(Some(*later), overlays).is_ok())
}

fn failed(fault: &FetchError) -> Verdict {
    Status::Failed.because(format!("{} ({})", fault.detail, fault.reason))
}
