//! Changes that are gathered in memory, and then swapped into a store as one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Change, Changes, Store, StoreError, Version};
use crate::machines::identity::overlap;
use crate::machines::record::{Record, key_of};
use crate::resource::HostId;

/// A transaction reads its own changes. Dropping it changes nothing.
pub struct Transaction<'a> {
    pub store: &'a dyn Store,
    /// A database takes changes quickest in the order of their keys.
    entries: BTreeMap<String, Entry>,
    /// The store's own index does not know the changed records yet.
    changed_keys: HashMap<HostId, BTreeSet<String>>,
    notes: HashMap<String, Option<String>>,
    notes_read: HashMap<String, Option<String>>,
}

struct Entry {
    read: Option<Version>,
    record: Option<Box<Record>>,
    is_changed: bool,
}

impl<'a> Transaction<'a> {
    pub fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            entries: BTreeMap::new(),
            changed_keys: HashMap::new(),
            notes: HashMap::new(),
            notes_read: HashMap::new(),
        }
    }

    pub fn get(&mut self, name: &str) -> Result<Option<Record>, StoreError> {
        Ok(self.entry(name)?.record.as_deref().cloned())
    }

    /// Returns the records that have any of these among their identities and aliases, in the order of their keys.
    pub fn with_any(&mut self, identities: &[HostId]) -> Result<Vec<Record>, StoreError> {
        let mut keys = BTreeSet::new();
        for identity in identities {
            keys.extend(self.store.keys_with(identity)?);
            keys.extend(self.changed_keys.get(&identity.folded()).into_iter().flatten().cloned());
        }
        let mut records = Vec::new();
        for key in keys {
            records.extend(self.get(&key)?.filter(|record| overlap(&record.all_identities(), identities)));
        }
        Ok(records)
    }

    pub fn put(&mut self, mut record: Record) -> Result<(), StoreError> {
        for identity in record.identities.iter().chain(&record.aliases) {
            self.changed_keys.entry(identity.folded()).or_default().insert(key_of(&record.name));
        }
        record.revision = record.revision.saturating_add(1);
        let entry = self.entry(&record.name)?;
        entry.record = Some(record.into());
        entry.is_changed = true;
        Ok(())
    }

    /// Returns whether there was such a record.
    pub fn remove(&mut self, name: &str) -> Result<bool, StoreError> {
        let entry = self.entry(name)?;
        let existed = entry.record.take().is_some();
        entry.is_changed |= existed;
        Ok(existed)
    }

    pub fn note(&self, name: &str) -> Result<Option<String>, StoreError> {
        match self.notes.get(name).or_else(|| self.notes_read.get(name)) {
            Some(known) => Ok(known.clone()),
            None => self.store.note(name),
        }
    }

    /// As `note`, and the transaction then holds only if the stored note stays as it is.
    pub fn note_to_change(&mut self, name: &str) -> Result<Option<String>, StoreError> {
        if !self.notes_read.contains_key(name) {
            self.notes_read.insert(name.into(), self.store.note(name)?);
        }
        self.note(name)
    }

    pub fn set_note(&mut self, name: String, text: Option<String>) {
        self.notes.insert(name, text);
    }

    pub fn into_changes(self) -> Changes {
        let changed = self.entries.into_iter().filter(|(_, entry)| entry.is_changed);
        let records = changed.map(|(key, Entry { read, record, .. })| Change { key, read, record }).collect();
        Changes { records, notes: self.notes.into_iter().collect(), notes_read: self.notes_read.into_iter().collect() }
    }

    fn entry(&mut self, name: &str) -> Result<&mut Entry, StoreError> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        match self.entries.entry(key_of(name)) {
            Occupied(known) => Ok(known.into_mut()),
            Vacant(place) => {
                let (record, read) = self.store.get(place.key())?.unzip();
                let record = record.map(|record| record.upgraded().into());
                Ok(place.insert(Entry { read, record, is_changed: false }))
            }
        }
    }
}
