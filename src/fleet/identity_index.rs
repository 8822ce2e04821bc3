//! Finds a host by its name, MAC, UUID or serial, without holding a second copy of any of them.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use super::inventory::Host;
use crate::resource::{HostId, HostKind};

#[derive(Default)]
pub(super) struct IdentityIndex {
    hasher: RandomState,
    /// Each has an identity's hash, and the position of its host.
    entries: BTreeSet<(u64, usize)>,
}

impl IdentityIndex {
    pub fn add(&mut self, identity: &HostId, host: &Host) {
        self.entries.insert((self.hasher.hash_one(identity), host.position));
    }

    /// Returns the first of `hosts` that has the identity. A host's name counts as its hostname.
    pub fn find<'a>(&self, identity: &HostId, hosts: &'a [Host]) -> Option<&'a Host> {
        let hash = self.hasher.hash_one(identity);
        let mut candidates = self.entries.range((hash, 0)..=(hash, usize::MAX)).map(|(_, position)| &hosts[*position]);
        candidates.find(|host| match identity.kind {
            HostKind::Hostname => host.name.eq_ignore_ascii_case(&identity.value),
            _ => host.identities.contains(identity),
        })
    }
}
