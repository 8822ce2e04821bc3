//! A SQLite file that stands in for a store with replicas, so that the model needs no database server.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::*;

/// A replica is in the register from its first attendance until its store is dropped.
#[derive(Default)]
pub struct Register {
    files: Mutex<BTreeMap<String, String>>,
    leader: Mutex<Option<String>>,
    clock: Mutex<Serial>,
}

struct SharedFile {
    file: Sqlite,
    register: Arc<Register>,
    id: RefCell<String>,
}

pub fn shared_if(register: Option<&Arc<Register>>, file: Sqlite) -> Box<dyn Store> {
    match register {
        Some(register) => Box::new(SharedFile { file, register: register.clone(), id: RefCell::default() }),
        None => Box::new(file),
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        self.register.files.lock().remove(self.id.get_mut());
    }
}

impl Replicas for SharedFile {
    fn attend(&self, own: &Attendance<'_>) -> Result<Company, StoreError> {
        self.id.replace(own.id.into());
        let mut files = self.register.files.lock();
        files.remove(own.id);
        let mut leader = self.register.leader.lock();
        if !leader.as_ref().is_some_and(|id| files.contains_key(id)) {
            *leader = own.may_lead.then(|| own.id.into());
        }
        let mut clock = self.register.clock.lock();
        *clock = own.clock.max(*clock);
        let files_of_others = files.values().cloned().collect();
        files.insert(own.id.into(), own.files.into());
        Ok(Company { leads: leader.as_deref() == Some(own.id), clock: *clock, files_of_others })
    }

    fn files_served(&self) -> Result<Vec<String>, StoreError> {
        Ok(self.register.files.lock().values().cloned().collect())
    }
}

impl Store for SharedFile {
    fn connect(&mut self) -> Result<bool, StoreError> {
        self.file.connect()
    }

    fn exists(&self) -> bool {
        self.file.exists()
    }

    fn get(&self, key: &str) -> Result<Option<(Record, Version)>, StoreError> {
        self.file.get(key)
    }

    fn keys_with(&self, identity: &HostId) -> Result<Vec<String>, StoreError> {
        self.file.keys_with(identity)
    }

    fn armed_keys(&self) -> Result<Vec<String>, StoreError> {
        self.file.armed_keys()
    }

    fn page_after(&self, key: &str) -> Result<Vec<Record>, StoreError> {
        self.file.page_after(key)
    }

    fn newest_serial(&self) -> Result<Serial, StoreError> {
        self.file.newest_serial()
    }

    fn note(&self, name: &str) -> Result<Option<String>, StoreError> {
        self.file.note(name)
    }

    fn note_names(&self) -> Result<Vec<String>, StoreError> {
        self.file.note_names()
    }

    fn swap(&mut self, changes: &Changes) -> Result<bool, StoreError> {
        self.file.swap(changes)
    }

    fn claim_for_server(&mut self) -> Result<bool, StoreError> {
        Ok(true)
    }

    fn server(&self) -> ServerPresence {
        self.file.server()
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}
