//! Finds the HostConfigs of a request without looking at the others.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use crate::resource::{HostConfig, HostId};

#[derive(Debug, Default)]
pub struct HostIndex {
    /// In name order.
    hosts: Vec<Arc<HostConfig>>,
    by_identity: HashMap<HostId, Vec<usize>>,
    by_network: HashMap<IpNet, Vec<usize>>,
    prefix_lengths: BTreeSet<u8>,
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
        }
        Self { hosts, ..index }
    }

    pub fn all(&self) -> &[Arc<HostConfig>] {
        &self.hosts
    }

    /// In name order, which is the order they are merged in.
    pub fn matching(&self, pool: &str, identities: &[HostId], peer: Option<IpAddr>) -> Vec<&HostConfig> {
        let networks = self.prefix_lengths.iter().filter_map(|length| IpNet::new(peer?.to_canonical(), *length).ok());
        let by_network = networks.filter_map(|network| self.by_network.get(&network.trunc()));
        let by_identity = identities.iter().filter_map(|identity| self.by_identity.get(identity));
        let positions: BTreeSet<_> = by_identity.chain(by_network).flatten().collect();
        positions.into_iter().map(|position| &*self.hosts[*position]).filter(|host| host.applies_to(pool)).collect()
    }

    /// Returns the HostConfigs that name one of `identities`, whichever pools they are for, in name order.
    pub fn of_any_pool(&self, identities: &[HostId]) -> Vec<&HostConfig> {
        let positions: BTreeSet<_> =
            identities.iter().filter_map(|identity| self.by_identity.get(identity)).flatten().collect();
        positions.into_iter().map(|position| &*self.hosts[*position]).collect()
    }
}

/// A warning for each named host that none of `overlays` is for.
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
