//! The SQLite file: opening it, its format version, and its transactions.
//!
//! It keeps SQLite's rollback journal. With a write-ahead log the state would be three files, and deleting or
//! replacing just one of them could bring an old arming back.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::table::Table;
use crate::fs::{self, PUBLIC_MODE, SECRET_MODE, shown};

const FILE: &str = "machines.db";
/// These are the letters `MCSm`.
const APPLICATION_ID: i32 = 0x4d43_536d;

/// Each step leads from the format of its position to the next. A step that has been released never changes.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE machines (
        key TEXT PRIMARY KEY NOT NULL,
        unlisted_seen INTEGER,
        record TEXT NOT NULL,
        history TEXT NOT NULL
    ) STRICT;
    CREATE INDEX unlisted ON machines (unlisted_seen) WHERE unlisted_seen IS NOT NULL;
"];
const FORMAT: i64 = MIGRATIONS.len() as i64;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", shown(.path))]
pub struct StoreError {
    path: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has format {0}, from a newer release, and this one reads up to format {FORMAT}; use that release")]
    Newer(i64),
    #[error("it is another program's database; choose another --state-dir")]
    Foreign,
    #[error("it is damaged; move it away to start afresh, which arms nothing")]
    Damaged,
    #[error("another program keeps it locked")]
    Locked,
    #[error("the disk is full")]
    Full,
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            Some(ErrorCode::DiskFull) => Self::Full,
            _ => Self::Sqlite(error),
        }
    }
}

impl From<serde_json::Error> for Cause {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged
    }
}

pub struct Database {
    connection: Connection,
    path: PathBuf,
    /// These are the file's device and inode.
    file: (u64, u64),
}

impl Database {
    /// Makes the directory and the database if they are missing. A lock is waited for up to `patience`.
    pub fn create(state_dir: &Path, patience: Duration) -> Result<Self, StoreError> {
        let path = state_dir.join(FILE);
        let opened = create_file(state_dir, &path).map_err(Cause::Io).and_then(|()| Self::connect(&path, patience));
        opened.map_err(|cause| StoreError { path, cause })
    }

    /// There is none if nothing has been recorded there yet.
    pub fn open(state_dir: &Path, patience: Duration) -> Result<Option<Self>, StoreError> {
        let path = state_dir.join(FILE);
        match Self::connect(&path, patience) {
            Err(Cause::Io(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(|cause| StoreError { path, cause }),
        }
    }

    /// Only its owner may enter the directory, and git ignores what is in it.
    pub fn create_directory(state_dir: &Path) -> io::Result<()> {
        if !state_dir.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(state_dir)?;
            _ = fs::create(&state_dir.join(".gitignore"), b"*\n", PUBLIC_MODE);
        }
        Ok(())
    }

    /// An open file outlives its deletion, and what it says must then count no more.
    pub fn is_in_place(&self) -> bool {
        identity(&self.path).is_ok_and(|file| file == self.file)
    }

    pub fn read<T>(&mut self, work: impl FnOnce(&Table<'_>) -> Result<T, Cause>) -> Result<T, StoreError> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    /// The changes are on the disk when this returns.
    pub fn write<T>(&mut self, work: impl FnOnce(&Table<'_>) -> Result<T, Cause>) -> Result<T, StoreError> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    /// Writes a page without changing it, to learn whether writing works.
    pub(super) fn probe(&mut self) -> Result<(), StoreError> {
        self.write(|table| Ok(table.connection.pragma_update(None, "user_version", FORMAT)?))
    }

    fn transact<T>(
        &mut self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Table<'_>) -> Result<T, Cause>,
    ) -> Result<T, StoreError> {
        let attempt = || {
            let transaction = self.connection.transaction_with_behavior(behavior)?;
            // A newer release's command may have migrated it since it was opened.
            format_of(&transaction)?;
            let result = work(&Table::new(&transaction)?)?;
            transaction.commit()?;
            Ok(result)
        };
        attempt().map_err(|cause| StoreError { path: self.path.clone(), cause })
    }

    fn connect(path: &Path, patience: Duration) -> Result<Self, Cause> {
        let file = identity(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // SQLite would take a relative path that begins with `file:` for a URI.
        let mut connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
        connection.busy_timeout(patience)?;
        let format = format_of(&*connection.transaction()?)?;
        if connection.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))? != "ok" {
            return Err(Cause::Damaged);
        }
        connection.pragma_update(None, "synchronous", "EXTRA")?;
        if format < MIGRATIONS.len() {
            migrate(&mut connection)?;
        }
        Ok(Self { connection, path: path.into(), file })
    }
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn create_file(state_dir: &Path, path: &Path) -> io::Result<()> {
    Database::create_directory(state_dir)?;
    match File::options().write(true).create_new(true).mode(SECRET_MODE).open(path) {
        Ok(file) => {
            // A command that root runs must not make a file that the server cannot open.
            let directory = state_dir.metadata()?;
            _ = fchown(file, Some(directory.uid()), Some(directory.gid()));
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// An empty file has format 0.
fn format_of(connection: &Connection) -> Result<usize, Cause> {
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let (application, format) = (number("application_id")?, number("user_version")?);
    if format > FORMAT {
        return Err(Cause::Newer(format));
    }
    if application != i64::from(APPLICATION_ID) && (format != 0 || number("schema_version")? != 0) {
        return Err(Cause::Foreign);
    }
    usize::try_from(format).or(Err(Cause::Damaged))
}

fn migrate(connection: &mut Connection) -> Result<(), Cause> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have been quicker.
    for step in &MIGRATIONS[format_of(&transaction)?..] {
        transaction.execute_batch(step)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}
