//! Copying a whole state from one place to another.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::credential::{KEY_FILE, KEY_NOTE};
use super::record::key_of;
use super::service::{FILES_NOTE, SERVER_NOTE};
use super::store::{Change, Changes, Wanted, create_file};
use super::{ServerPresence, StatePlace, Store, StoreError};
use crate::fs;

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Copied {
    pub records: usize,
    pub armed: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Key(#[from] io::Error),
    #[error("there is no state in {0}, so nothing is copied")]
    NoState(String),
    #[error("a server is running on the state in {0}, so nothing is copied; stop it first")]
    InUse(String),
    #[error("{0} has records already, so nothing is copied; --replace drops them")]
    NotEmpty(String),
    #[error("{0} was changed meanwhile, so nothing is copied; try again")]
    Changed(String),
}

/// The records and the notes arrive in one transaction. The source is only read.
pub fn copy_state(from: &StatePlace, to: &StatePlace, may_replace: bool) -> Result<Copied, CopyError> {
    let source = unused(from, from.if_there(LOCK_PATIENCE))?;
    if !source.exists() {
        return Err(CopyError::NoState(from.to_string()));
    }
    let mut target = unused(to, to.creating(LOCK_PATIENCE))?;

    let mut records = BTreeMap::new();
    for Change { key, read, .. } in all_records(&*target)? {
        records.insert(key.clone(), Change { key, read, record: None });
    }
    if !records.is_empty() && !may_replace {
        return Err(CopyError::NotEmpty(to.to_string()));
    }
    let mut copied = Copied { records: 0, armed: 0 };
    for Change { key, record, .. } in all_records(&*source)? {
        copied.records += 1;
        copied.armed += usize::from(record.as_ref().is_some_and(|record| record.arming.is_some()));
        let read = records.remove(&key).and_then(|replaced| replaced.read);
        records.insert(key.clone(), Change { key, read, record });
    }

    let mut notes: BTreeMap<_, _> = target.note_names()?.into_iter().map(|name| (name, None)).collect();
    notes.extend(lasting_notes(&*source)?);
    let key = match from {
        StatePlace::Directory(directory) => key_in(&directory.join(KEY_FILE))?,
        StatePlace::Database(_) => source.note(KEY_NOTE)?,
    };
    if matches!(to, StatePlace::Database(_)) {
        notes.insert(KEY_NOTE.into(), key.clone());
    }
    let changes =
        Changes { records: records.into_values().collect(), notes: notes.into_iter().collect(), ..Changes::default() };
    if !target.swap(&changes)? {
        return Err(CopyError::Changed(to.to_string()));
    }
    if let (StatePlace::Directory(directory), Some(key)) = (to, key) {
        let path = directory.join(KEY_FILE);
        create_file(directory, &path)?;
        fs::write_secret(&path, (key + "\n").as_bytes())?;
    }
    Ok(copied)
}

fn unused(place: &StatePlace, mut store: Box<dyn Store>) -> Result<Box<dyn Store>, CopyError> {
    store.connect()?;
    if store.server() == ServerPresence::Running { Err(CopyError::InUse(place.to_string())) } else { Ok(store) }
}

/// Returns each record whole, as a change that would write it back.
fn all_records(store: &dyn Store) -> Result<Vec<Change>, StoreError> {
    let mut all = Vec::new();
    let mut after = String::new();
    loop {
        let keys: Vec<_> = store.page_after(&after)?.iter().map(|record| key_of(&record.name)).collect();
        let Some(last) = keys.last() else { return Ok(all) };
        after.clone_from(last);
        store.read_ahead(&|| Wanted { keys: keys.clone(), ..Wanted::default() })?;
        for key in keys {
            let (record, read) = store.get(&key)?.unzip();
            all.extend(record.map(|record| Change { key, read, record: Some(record.into()) }));
        }
        store.read_afresh();
    }
}

/// Leaves out what is true only of the servers that used the store.
fn lasting_notes(store: &dyn Store) -> Result<Vec<(String, Option<String>)>, StoreError> {
    let mut names = store.note_names()?;
    names.retain(|name| ![SERVER_NOTE, FILES_NOTE, KEY_NOTE].contains(&name.as_str()));
    store.read_ahead(&|| Wanted { notes: names.clone(), ..Wanted::default() })?;
    names.into_iter().map(|name| store.note(&name).map(|text| (name, text))).collect()
}

/// A state that no server has used has no key.
fn key_in(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Ok(text) => super::credential::secret_in(&text, path).map(|secret| Some(hex::encode(secret))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
