//! The store in a state directory.
//!
//! It keeps SQLite's rollback journal. With a write-ahead log the state would be three files, and deleting or
//! replacing just one of them could bring an old arming back.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, TransactionBehavior};

use super::directory::{self, ServerLock, file_id};
use super::{Cause, Change, Changes, MOST_UNLISTED, ServerPresence, Store, StoreError, Version, schema};
use crate::fs::shown;
use crate::machines::credential::Serial;
use crate::machines::history::History;
use crate::machines::record::Record;
use crate::resource::HostId;

const FILE: &str = "machines.db";
const RECORDS_A_PAGE: i64 = 256;

pub struct Sqlite {
    directory: PathBuf,
    path: PathBuf,
    opening: Opening,
    /// A lock is waited for this long.
    patience: Duration,
    open: Option<Open>,
    server_lock: Option<ServerLock>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    /// A missing file reads as one without records.
    IfThere,
    Create,
    /// Checking every page takes too long for a command.
    CreateAndCheck,
}

struct Open {
    connection: Connection,
    /// There is none for the stand-in of a missing file.
    file: Option<(u64, u64)>,
}

impl Sqlite {
    /// Makes nothing. While there is no database, there are no records.
    pub fn if_there(directory: &Path, patience: Duration) -> Self {
        Self::new(directory, directory.join(FILE), Opening::IfThere, patience)
    }

    /// Makes the directory and the database if they are missing.
    pub fn creating(directory: &Path, patience: Duration) -> Self {
        Self::new(directory, directory.join(FILE), Opening::Create, patience)
    }

    pub fn for_server(directory: &Path, patience: Duration) -> Self {
        Self::new(directory, directory.join(FILE), Opening::CreateAndCheck, patience)
    }

    /// Opens a database that lies outside a state directory, as a backup does.
    pub fn in_file(path: &Path) -> Self {
        Self::new(path.parent().unwrap_or(path), path.into(), Opening::IfThere, Duration::ZERO)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_in_use_by_a_server(&self) -> bool {
        self.path.ends_with(FILE) && self.server() == ServerPresence::Running
    }

    fn new(directory: &Path, path: PathBuf, opening: Opening, patience: Duration) -> Self {
        Self { directory: directory.into(), path, opening, patience, open: None, server_lock: None }
    }

    fn open(&self) -> Result<Open, Cause> {
        if self.opening != Opening::IfThere {
            directory::create_file(&self.directory, &self.path)?;
        }
        let file = self.file()?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = match file {
            // SQLite would take a relative path that begins with `file:` for a URI.
            Some(_) => Connection::open_with_flags(std::path::absolute(&self.path)?, flags)?,
            None if self.opening == Opening::IfThere => Connection::open_in_memory()?,
            None => return Err(io::Error::from(ErrorKind::NotFound).into()),
        };
        connection.busy_timeout(self.patience)?;
        connection.pragma_update(None, "synchronous", "EXTRA")?;
        schema::complete(&mut connection)?;
        if self.opening == Opening::CreateAndCheck {
            schema::check_pages(&connection)?;
        }
        Ok(Open { connection, file })
    }

    fn file(&self) -> io::Result<Option<(u64, u64)>> {
        match file_id(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Cause>) -> Result<T, StoreError> {
        let open = self.open.as_ref().ok_or_else(|| Cause::Other("it is not open".into()));
        open.and_then(|open| work(&open.connection)).map_err(|cause| self.fault(cause))
    }

    fn texts(&self, query: &str, parameters: impl Params) -> Result<Vec<String>, StoreError> {
        self.with(|connection| {
            Ok(connection.prepare_cached(query)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    fn fault(&self, cause: Cause) -> StoreError {
        StoreError { place: shown(&self.path), cause }
    }
}

impl Store for Sqlite {
    /// An open file outlives its deletion, and what it says must then count no more.
    fn connect(&mut self) -> Result<bool, StoreError> {
        self.read_afresh();
        if self.open.as_ref().is_some_and(|open| self.file().is_ok_and(|file| file == open.file)) {
            return Ok(false);
        }
        self.open = None;
        self.open = Some(self.open().map_err(|cause| self.fault(cause))?);
        Ok(true)
    }

    fn read_together(&self) -> Result<(), StoreError> {
        self.with(|connection| Ok(connection.execute_batch("BEGIN")?))
    }

    fn read_afresh(&self) {
        if let Some(open) = self.open.as_ref().filter(|open| !open.connection.is_autocommit()) {
            // Nothing was written, so ending the transaction cannot fail.
            _ = open.connection.execute_batch("ROLLBACK");
        }
    }

    fn exists(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.file.is_some())
    }

    fn get(&self, key: &str) -> Result<Option<(Record, Version)>, StoreError> {
        self.with(|connection| {
            let mut select = connection.prepare_cached("SELECT record, history FROM machines WHERE key = ?1")?;
            let both = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get(1)?));
            let Some((text, history)) = select.query_row([key], both).optional()? else { return Ok(None) };
            Ok(Some((Record { history: History(history), ..serde_json::from_str(&text)? }, Version::Text(text))))
        })
    }

    fn keys_with(&self, identity: &HostId) -> Result<Vec<String>, StoreError> {
        let mut keys = Vec::new();
        for text in schema::index_texts(identity) {
            keys.extend(self.texts("SELECT key FROM identities WHERE identity = ?1", [text])?);
        }
        Ok(keys)
    }

    fn armed_keys(&self) -> Result<Vec<String>, StoreError> {
        self.texts("SELECT key FROM machines WHERE json_type(record, '$.arming') = 'object'", [])
    }

    fn page_after(&self, key: &str) -> Result<Vec<Record>, StoreError> {
        let texts =
            self.texts("SELECT record FROM machines WHERE key > ?1 ORDER BY key LIMIT ?2", (key, RECORDS_A_PAGE))?;
        texts.iter().map(|text| serde_json::from_str(text).map_err(|error| self.fault(error.into()))).collect()
    }

    fn newest_serial(&self) -> Result<Serial, StoreError> {
        let query = "SELECT coalesce(max(json_extract(record, '$.oldestCheckIn')), 0) FROM machines";
        self.with(|connection| Ok(connection.query_row(query, [], |row| row.get(0))?))
    }

    fn note(&self, name: &str) -> Result<Option<String>, StoreError> {
        self.with(|connection| note(connection, name))
    }

    fn note_names(&self) -> Result<Vec<String>, StoreError> {
        self.texts("SELECT name FROM notes", [])
    }

    fn swap(&mut self, changes: &Changes) -> Result<bool, StoreError> {
        self.with(|connection| {
            let transaction = rusqlite::Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            // A newer release's command may have migrated it since it was opened.
            schema::check_format(&transaction)?;
            for (name, text) in &changes.notes_read {
                if note(&transaction, name)? != *text {
                    return Ok(false);
                }
            }
            for change in &changes.records {
                if !swap_record(&transaction, change)? {
                    return Ok(false);
                }
            }
            let mut records = changes.records.iter().flat_map(|change| &change.record);
            if records.any(|record| record.evictable_since().is_some()) {
                evict_unlisted(&transaction)?;
            }
            for (name, text) in &changes.notes {
                match text {
                    Some(text) => execute(&transaction, "REPLACE INTO notes VALUES (?1, ?2)", [name, text])?,
                    None => execute(&transaction, "DELETE FROM notes WHERE name = ?1", [name])?,
                };
            }
            transaction.commit()?;
            Ok(true)
        })
    }

    fn claim_for_server(&mut self) -> Result<bool, StoreError> {
        if !self.server_lock.as_ref().is_some_and(|lock| lock.is_on(&self.directory)) {
            self.server_lock = ServerLock::take(&self.directory).map_err(|error| self.fault(error.into()))?;
        }
        Ok(self.server_lock.is_some())
    }

    fn server(&self) -> ServerPresence {
        directory::server_of(&self.directory)
    }
}

fn note(connection: &Connection, name: &str) -> Result<Option<String>, Cause> {
    let mut select = connection.prepare_cached("SELECT text FROM notes WHERE name = ?1")?;
    Ok(select.query_row([name], |row| row.get(0)).optional()?)
}

/// The record's own text is its version.
fn swap_record(connection: &Connection, Change { key, read, record }: &Change) -> Result<bool, Cause> {
    let read = match read {
        Some(Version::Text(old)) => Some(old),
        Some(Version::Count(_)) => return Ok(false),
        None => None,
    };
    let Some(record) = record else {
        let Some(old) = read else { return Ok(true) };
        return execute(connection, "DELETE FROM machines WHERE key = ?1 AND record = ?2", [key, old]);
    };
    let text = serde_json::to_string(record)?;
    let history = &record.history.0;
    match read {
        Some(old) => execute(
            connection,
            "UPDATE machines SET unlisted_seen = ?2, record = ?3, history = ?4 WHERE key = ?1 AND record = ?5",
            (key, record.evictable_since(), text, history, old),
        ),
        None => execute(
            connection,
            "INSERT INTO machines (key, unlisted_seen, record, history) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING",
            (key, record.evictable_since(), text, history),
        ),
    }
}

fn evict_unlisted(connection: &Connection) -> Result<bool, Cause> {
    let oldest = "DELETE FROM machines WHERE rowid IN (
        SELECT rowid FROM machines WHERE unlisted_seen IS NOT NULL ORDER BY unlisted_seen DESC LIMIT -1 OFFSET ?1)";
    execute(connection, oldest, [MOST_UNLISTED])
}

/// Returns whether any row was changed.
fn execute(connection: &Connection, statement: &str, parameters: impl Params) -> Result<bool, Cause> {
    Ok(connection.prepare_cached(statement)?.execute(parameters)? > 0)
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            Some(ErrorCode::DiskFull) => Self::Full,
            _ => Self::Other(error.to_string()),
        }
    }
}
