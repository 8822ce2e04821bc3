//! Which machine a record is about.

use crate::document::Text;
use crate::fleet::{Fleet, Host};
use crate::resource::{HostId, HostKind};

/// A machine that the inventory lacks is known by the first of these that it names.
const KINDS_BY_TRUST: [HostKind; 4] = [HostKind::Mac, HostKind::Uuid, HostKind::Serial, HostKind::Hostname];

#[derive(Debug, Clone)]
pub struct Subject {
    /// This is the inventory's name, or else an identity such as `mac=52:54:00:00:00:01`, which no row can be named.
    pub name: Text,
    pub listed: bool,
    pub pool: Option<Text>,
    /// There is at least one.
    pub identities: Vec<HostId>,
}

impl Subject {
    pub fn of_host(host: &Host) -> Self {
        let (name, pool) = (host.name.clone(), Some(host.pool.clone()));
        Self { name, listed: true, pool, identities: host.identities.to_vec() }
    }

    /// There is none if the request names no machine, or more than one.
    pub fn named(fleet: &Fleet, named: &[HostId]) -> Option<Self> {
        if let Some(host) = fleet.inventory.find(named).ok()? {
            return Some(Self::of_host(host));
        }
        let first_of = |kind: &HostKind| named.iter().find(|identity| identity.kind == *kind).cloned();
        let identities: Vec<_> = KINDS_BY_TRUST.iter().filter_map(first_of).collect();
        let name = identities.first()?.to_string().into();
        Some(Self { name, listed: false, pool: fleet.definition.default_pool.clone(), identities })
    }

    /// Returns the identity that the machine's credential is for. One that it has just used is known to be right.
    pub fn identity_among<'a>(&'a self, named: &[HostId]) -> &'a HostId {
        self.identities.iter().find(|identity| named.contains(identity)).unwrap_or(&self.identities[0])
    }

    /// Whether a record with these identities is this machine's, and not that of an earlier one of the same name.
    pub(super) fn is_machine(&self, identities: &[HostId]) -> bool {
        self.identities.iter().any(|identity| identities.contains(identity))
    }

    /// Returns the names that the machine may have been discovered under, before it had a row.
    pub(super) fn earlier_names(&self) -> impl Iterator<Item = String> {
        let hostname = HostId::new(HostKind::Hostname, &self.name).ok();
        self.identities.iter().cloned().chain(hostname).map(|identity| identity.to_string())
    }
}

/// A row's name is a hostname, so its case does not matter. That of a serial number does.
pub(super) fn key_of(name: &str) -> String {
    if name.contains('=') { name.to_owned() } else { name.to_ascii_lowercase() }
}
