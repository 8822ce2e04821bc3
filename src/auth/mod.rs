//! Who may have a config: by address, and by token.

pub mod key_file;
pub mod key_follower;
mod leaks;
pub mod token;

use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::watch;

pub use self::leaks::{OPERATOR_TOKEN_PREFIX, harmless};
use self::token::{Claims, Keys};
use crate::fleet::Fleet;
use crate::refusal::{Reason, Refusal};
use crate::resource::{AddressRange, HostConfig, HostId, Provisioning};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    /// Serve everyone
    Off,
    /// Serve everyone, and count what `enforce` would refuse
    Audit,
    /// Serve only requests with a valid token
    Enforce,
}

pub struct Access {
    pub mode: AuthMode,
    pub keys: watch::Sender<Arc<Keys>>,
    /// An empty list allows every address.
    pub allowed: Vec<AddressRange>,
    /// The name of the Provisioning object to follow.
    pub provisioning: Option<String>,
    pub require_host: bool,
}

/// A scope is what a request asks for, and so what its token must open.
pub struct Scope<'a> {
    pub pool: Option<&'a str>,
    pub hosts: &'a [HostId],
    pub fleet: Option<&'a Fleet>,
}

/// A grant is what a request's token came to.
#[derive(Clone, Default)]
pub struct Grant {
    /// The host that a valid token names.
    pub host: Option<HostId>,
    /// A valid token from the boot port is for the boot with this serial.
    pub boot: Option<i64>,
    /// `--auth enforce` would have answered with this.
    pub audited: Option<Refusal>,
}

impl Access {
    /// `interface` is the one that the connection's listener was bound to.
    pub fn admit(&self, peer: IpAddr, interface: Option<&str>, network: Option<&Provisioning>) -> Result<(), Refusal> {
        let mut provisioned = None;
        if let Some(name) = &self.provisioning {
            let unusable = |cause| Reason::ProvisioningUnavailable.because(format!("Provisioning {name} {cause}"));
            let network = network.ok_or_else(|| unusable("has not been read yet; check that it exists"))?;
            if !network.admits_everyone() {
                provisioned = Some(network.range.ok_or_else(|| unusable("names no usable range; see /readyz"))?);
            }
            if network.interface.is_some() && network.interface.as_deref() != interface {
                return Err(unusable("names another interface than this connection used; connect again"));
            }
        }
        let mut ranges = self.allowed.iter().chain(&provisioned).peekable();
        if ranges.peek().is_none() || ranges.any(|range| range.contains(peer)) {
            return Ok(());
        }
        let detail =
            format!("{peer} is outside --allow-from and the provisioning network; boot from an allowed address");
        Err(Reason::AddressNotAllowed.because(detail))
    }

    pub fn authorize(&self, token: Option<&str>, scope: &Scope<'_>) -> Result<Grant, Refusal> {
        let missing = || Reason::TokenMissing.because("a token is required; add one with `pointer update --token`");
        let claims = match token {
            None if self.mode == AuthMode::Off => return Ok(Grant::default()),
            None => Err(missing()),
            Some(token) => self.keys.borrow().verify(token, jiff::Timestamp::now().as_second()),
        };
        let grant = |claims: Claims| Ok(Grant { boot: claims.boot, host: scope.opened_by(claims)?, audited: None });
        claims.and_then(grant).or_else(|refusal| self.without_token(refusal))
    }

    /// Returns what a request comes to whose token does not count.
    pub fn without_token(&self, refusal: Refusal) -> Result<Grant, Refusal> {
        match self.mode {
            AuthMode::Enforce => Err(refusal),
            AuthMode::Audit => Ok(Grant { audited: Some(refusal), ..Grant::default() }),
            AuthMode::Off => Ok(Grant::default()),
        }
    }
}

impl Grant {
    /// `hostTokenOnly` holds in every mode: it is the object's own demand, and not the server's.
    pub fn covers(&self, config: &HostConfig) -> Result<(), Refusal> {
        if !config.host_token_only || self.host.as_ref().is_some_and(|host| config.identities.contains(host)) {
            return Ok(());
        }
        Err(Reason::HostTokenRequired.because("this host is served only to its own token; make one with `token new`"))
    }
}

impl Scope<'_> {
    /// Returns the token's own host.
    fn opened_by(&self, claims: Claims) -> Result<Option<HostId>, Refusal> {
        if !self.pool_is_opened_by(&claims) {
            let detail = "the token is for another pool; make one with `token new --pool`";
            return Err(Reason::TokenForOtherPool.because(detail));
        }
        if claims.host.as_ref().is_some_and(|own| self.hosts.iter().any(|host| !self.are_one_machine(own, host))) {
            let detail = "the token names its own host; drop the other host parameters";
            return Err(Reason::TokenForOtherHost.because(detail));
        }
        Ok(claims.host)
    }

    /// Only an inventory knows that a MAC and a hostname belong together.
    fn are_one_machine(&self, one: &HostId, other: &HostId) -> bool {
        let name_of = |identity| Some(&self.fleet?.inventory.find(std::slice::from_ref(identity)).ok()??.name);
        one == other || name_of(one).is_some_and(|name| name_of(other) == Some(name))
    }

    fn pool_is_opened_by(&self, claims: &Claims) -> bool {
        let named = claims.host.as_ref().map_or(self.hosts, std::slice::from_ref);
        match (&claims.pool, self.pool) {
            (Some(own), Some(asked)) => own == asked,
            // A machine that has no pool is refused later, with the reason that helps.
            (Some(own), None) => self.fleet.and_then(|fleet| fleet.pool_of(named)).is_none_or(|pool| **pool == **own),
            // A fleet serves a host no other pool than its own.
            (None, asked) => claims.host.is_some() && (self.fleet.is_some() || asked.is_none()),
        }
    }
}
