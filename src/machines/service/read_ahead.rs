//! Telling a store across a network what a piece of work will read, so that it takes few round trips.

use super::Service;
use super::ownership::with_hostname;
use crate::machines::identity::row_of;
use crate::machines::record::key_of;
use crate::machines::store::Wanted;
use crate::machines::{MachineIdentity, StoreError};
use crate::resource::HostId;

impl Service<'_> {
    pub(in crate::machines) fn read_ahead_for<'i>(
        &self,
        asking: impl Iterator<Item = &'i MachineIdentity> + Clone,
    ) -> Result<(), StoreError> {
        self.records.store.read_together()?;
        self.records.store.read_ahead(&|| {
            let mut wanted = Wanted::default();
            for identity in asking.clone() {
                wanted.identities.extend_from_slice(&identity.named);
                match row_of(self.context.inventory, &identity.named) {
                    Some(host) => self.want(&host.name, &mut wanted),
                    None => wanted.keys.extend(identity.storable().next().map(HostId::to_string)),
                }
            }
            wanted
        })
    }

    /// Makes `find` cheap for these names, in place of whatever was read before.
    pub fn prepare_to_find<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Result<(), StoreError> {
        self.records.store.read_afresh();
        self.read_ahead_of(names)
    }

    /// A name is that of a row, or of a record.
    pub(super) fn read_ahead_of<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> Result<(), StoreError> {
        self.records.store.read_ahead(&|| {
            let mut wanted = Wanted::default();
            for name in names.clone() {
                self.want(name, &mut wanted);
            }
            wanted
        })
    }

    pub(super) fn read_notes_ahead(&self, names: &[String]) -> Result<(), StoreError> {
        self.records.store.read_ahead(&|| Wanted { notes: names.to_vec(), ..Wanted::default() })
    }

    /// Returns the keys of the armed records, which are then at hand.
    pub(super) fn armed_keys(&self) -> Result<Vec<String>, StoreError> {
        let keys = self.records.store.armed_keys()?;
        self.read_ahead_of(keys.iter().map(String::as_str))?;
        Ok(keys)
    }

    fn want(&self, name: &str, wanted: &mut Wanted) {
        wanted.keys.push(key_of(name));
        wanted.identities.extend(self.context.inventory.named(name).into_iter().flat_map(with_hostname));
    }
}
