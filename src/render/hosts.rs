//! Finds the HostConfigs of a request without looking at the others.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use crate::resource::{HostConfig, HostId};

#[derive(Debug, Default)]
pub struct HostIndex {
    /// These are in name order, and the other fields hold positions among them.
    hosts: Vec<Arc<HostConfig>>,
    by_identity: HashMap<HostId, Vec<usize>>,
    by_network: HashMap<IpNet, Vec<usize>>,
    prefix_lengths: BTreeSet<u8>,
    with_unreadable_match: Vec<usize>,
}

impl HostIndex {
    pub fn new(mut hosts: Vec<Arc<HostConfig>>) -> Self {
        hosts.sort_by(|one, other| one.name.cmp(&other.name));
        let mut index = Self::default();
        for (position, host) in hosts.iter().enumerate() {
            for identity in &host.identities {
                index.by_identity.entry(identity.clone()).or_default().push(position);
            }
            for network in &host.networks {
                index.by_network.entry(*network).or_default().push(position);
                index.prefix_lengths.insert(network.prefix_len());
            }
            if !host.unreadable.is_empty() {
                index.with_unreadable_match.push(position);
            }
        }
        Self { hosts, ..index }
    }

    pub fn all(&self) -> &[Arc<HostConfig>] {
        &self.hosts
    }

    /// Returns a request's HostConfigs in name order, which is the order they are merged in. An invalid one that might
    /// be meant for the host is among them, so that the host is refused.
    pub fn matching(&self, pool: &str, identities: &[HostId], peer: Option<IpAddr>) -> Vec<&HostConfig> {
        let mut positions = BTreeSet::new();
        let mut has_its_own = false;
        let mut add = |found: Option<&Vec<usize>>, is_for_one_host: bool| {
            for &position in found.into_iter().flatten() {
                if self.hosts[position].applies_to(pool) {
                    positions.insert(position);
                    has_its_own |= is_for_one_host;
                }
            }
        };
        for identity in identities {
            add(self.by_identity.get(identity), true);
        }
        for length in &self.prefix_lengths {
            if let Some(peer) = peer
                && let Ok(network) = IpNet::new(peer.to_canonical(), *length)
            {
                add(self.by_network.get(&network.trunc()), *length == network.max_prefix_len());
            }
        }
        for &position in &self.with_unreadable_match {
            let host = &self.hosts[position];
            if host.applies_to(pool) && host.might_be_meant_for(identities, has_its_own) {
                positions.insert(position);
            }
        }
        positions.into_iter().map(|position| &*self.hosts[position]).collect()
    }

    pub fn with_unreadable_match(&self) -> impl Iterator<Item = &HostConfig> {
        self.with_unreadable_match.iter().map(|position| &*self.hosts[*position])
    }

    /// Returns the HostConfigs that name one of `identities`, whichever pools they are for, in name order.
    pub fn of_any_pool(&self, identities: &[HostId]) -> Vec<&HostConfig> {
        let positions: BTreeSet<_> =
            identities.iter().filter_map(|identity| self.by_identity.get(identity)).flatten().collect();
        positions.into_iter().map(|position| &*self.hosts[*position]).collect()
    }
}

/// Returns a warning for each named host that none of `overlays` is for.
pub fn unmatched_hosts(named: &[HostId], overlays: &[&HostConfig]) -> Vec<String> {
    let unmatched = named.iter().filter(|host| !overlays.iter().any(|overlay| overlay.identities.contains(host)));
    unmatched.map(|host| format!("no HostConfig matches {host}")).collect()
}

impl PartialEq for HostIndex {
    fn eq(&self, other: &Self) -> bool {
        let same = |(one, other): (&Arc<HostConfig>, _)| Arc::ptr_eq(one, other) || one == other;
        self.hosts.len() == other.hosts.len() && self.hosts.iter().zip(&other.hosts).all(same)
    }
}
