//! Finds a host by its name, MAC, UUID or serial, without holding a second copy of any of them.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use super::inventory::Host;
use crate::resource::{HostId, HostKind};

#[derive(Default)]
pub(super) struct IdentityIndex {
    hasher: RandomState,
    /// By the hash of an identity's folded form, this has the position of the first host that was added with it.
    first: HashMap<u64, usize>,
    /// Each has such a hash, and the position of a later host. Most inventories have none.
    later: BTreeSet<(u64, usize)>,
}

impl IdentityIndex {
    pub fn add(&mut self, identity: &HostId, host: &Host) {
        let hash = self.hasher.hash_one(identity.folded());
        if *self.first.entry(hash).or_insert(host.position) != host.position {
            self.later.insert((hash, host.position));
        }
    }

    /// Returns each of `hosts` that has the identity in any spelling. A host's name counts as its hostname.
    pub fn holders<'a>(&self, identity: &HostId, hosts: &'a [Host]) -> impl Iterator<Item = &'a Host> {
        let hash = self.hasher.hash_one(identity.folded());
        let later = self.later.range((hash, 0)..=(hash, usize::MAX)).map(|(_, position)| position);
        let candidates = self.first.get(&hash).into_iter().chain(later).map(|position| &hosts[*position]);
        candidates.filter(|host| match identity.kind {
            HostKind::Hostname => host.name.eq_ignore_ascii_case(&identity.value),
            _ => host.identities.iter().any(|own| own.is_same_hardware(identity)),
        })
    }

    /// Where two rows have the identity in different spellings, only the very same spelling finds either.
    pub fn find<'a>(&self, identity: &HostId, hosts: &'a [Host]) -> Option<&'a Host> {
        let mut holders = self.holders(identity, hosts).peekable();
        let first = holders.next()?;
        if holders.peek().is_none() {
            return Some(first);
        }
        [first].into_iter().chain(holders).find(|host| host.identities.contains(identity))
    }
}
