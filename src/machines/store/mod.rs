//! Where the records are kept. A store only reads, and compares and swaps, so it holds no rule about machines.

mod directory;
mod place;
mod postgres;
mod replicas;
mod schema;
#[cfg(test)]
pub(super) mod shared_file;
mod sqlite;
mod transaction;

use std::io;

pub(super) use self::directory::create_file;
pub use self::directory::create_state_directory;
pub use self::place::StatePlace;
pub use self::postgres::DatabaseUrl;
use self::postgres::Postgres;
pub use self::replicas::{Attendance, Company, LEASE, Replicas};
pub use self::sqlite::Sqlite;
pub(super) use self::transaction::Transaction;
use super::credential::Serial;
use super::record::Record;
use crate::resource::HostId;

/// Anyone can make up a MAC, so only this many machines that the inventory lacks are remembered.
const MOST_UNLISTED: i64 = 1000;

/// Each call is short and stands alone, so that no reader can keep a writer out.
pub trait Store: Send {
    /// Makes sure that the calls which follow reach today's database. Returns whether that took a new connection.
    fn connect(&mut self) -> Result<bool, StoreError>;

    /// Whether the last `connect` found a state, or made one.
    fn exists(&self) -> bool;

    /// A store across a network fetches these together. It may then answer from what it has read, until `connect`,
    /// `swap` or `read_afresh`.
    fn read_ahead(&self, _wanted: &dyn Fn() -> Wanted) -> Result<(), StoreError> {
        Ok(())
    }

    /// A store in a file takes its lock once for the reads until `read_afresh`. That keeps writers out, so be quick.
    fn read_together(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn read_afresh(&self) {}

    fn get(&self, key: &str) -> Result<Option<(Record, Version)>, StoreError>;

    /// Returns the keys of the records that may have this among their identities and aliases.
    fn keys_with(&self, identity: &HostId) -> Result<Vec<String>, StoreError>;

    fn armed_keys(&self) -> Result<Vec<String>, StoreError>;

    /// Returns the next few records after a key, in the order of their keys and without their histories.
    fn page_after(&self, key: &str) -> Result<Vec<Record>, StoreError>;

    fn newest_serial(&self) -> Result<Serial, StoreError>;

    /// A note is a text that belongs to no one machine.
    fn note(&self, name: &str) -> Result<Option<String>, StoreError>;

    fn note_names(&self) -> Result<Vec<String>, StoreError>;

    /// Makes all the changes durable, or returns false and makes none if a record or a note is no longer as it was
    /// read. It also evicts the records that are past the limit on machines without a row.
    fn swap(&mut self, changes: &Changes) -> Result<bool, StoreError>;

    /// Returns whether this server may install machines, which it may not beside another that is no replica of it.
    fn claim_for_server(&mut self) -> Result<bool, StoreError>;

    fn server(&self) -> ServerPresence;

    /// There are none if the store serves only one server.
    fn replicas(&self) -> Option<&dyn Replicas> {
        None
    }
}

/// A version is opaque, and differs after each write of a record.
pub enum Version {
    Text(String),
    Count(i64),
}

#[derive(Default)]
pub struct Wanted {
    pub keys: Vec<String>,
    /// The records that have these are wanted too.
    pub identities: Vec<HostId>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Changes {
    pub records: Vec<Change>,
    /// A note without a text is removed.
    pub notes: Vec<(String, Option<String>)>,
    /// The changes hold only if each of these notes still has this text, or is still absent.
    pub notes_read: Vec<(String, Option<String>)>,
}

pub struct Change {
    pub key: String,
    /// There is none if the key had no record.
    pub read: Option<Version>,
    /// Without one, the record is removed.
    pub record: Option<Box<Record>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerPresence {
    /// No server has ever used this store.
    Never,
    Stopped,
    Running,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {place}: {cause}")]
pub struct StoreError {
    place: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it has format {0}, from a newer release, and this one reads up to format {1}; use that release")]
    Newer(i64, i64),
    #[error("it is another program's database; choose another --state-dir")]
    Foreign,
    #[error("it is damaged; move it away to start afresh, which arms nothing")]
    Damaged,
    #[error("another program keeps it locked")]
    Locked,
    #[error("other programs keep changing the same records; try again")]
    Contended,
    #[error("the disk is full")]
    Full,
    #[error("{0}")]
    Other(String),
}

impl StoreError {
    pub(super) fn damaged() -> Self {
        Self { place: "the machines' records".into(), cause: Cause::Damaged }
    }

    pub(super) fn contended() -> Self {
        Self { place: "the machines' records".into(), cause: Cause::Contended }
    }
}

impl From<serde_json::Error> for Cause {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged
    }
}
