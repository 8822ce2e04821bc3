//! Which store a server or a command uses.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{DatabaseUrl, Postgres, Sqlite, Store};
use crate::fs::shown;

/// `patience` is how long SQLite's lock is waited for.
#[derive(Clone)]
pub enum StatePlace {
    Directory(PathBuf),
    Database(Box<DatabaseUrl>),
}

impl StatePlace {
    /// Makes nothing. While there is no state, there are no records.
    pub fn if_there(&self, patience: Duration) -> Box<dyn Store> {
        match self {
            Self::Directory(directory) => Box::new(Sqlite::if_there(directory, patience)),
            Self::Database(url) => Box::new(Postgres::if_there(url)),
        }
    }

    /// Makes the state if it is missing.
    pub fn creating(&self, patience: Duration) -> Box<dyn Store> {
        match self {
            Self::Directory(directory) => Box::new(Sqlite::creating(directory, patience)),
            Self::Database(url) => Box::new(Postgres::creating(url)),
        }
    }

    pub fn for_server(&self, patience: Duration) -> Box<dyn Store> {
        match self {
            Self::Directory(directory) => Box::new(Sqlite::for_server(directory, patience)),
            Self::Database(_) => self.creating(patience),
        }
    }

    /// Returns the flag that names such a place.
    pub fn flag(&self) -> &'static str {
        match self {
            Self::Directory(_) => "--state-dir",
            Self::Database(_) => "--state-url",
        }
    }
}

/// A path is absolute, since the default one depends on where the command is run.
impl fmt::Display for StatePlace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => out.write_str(&shown(&std::path::absolute(path).unwrap_or_else(|_| path.clone()))),
            Self::Database(url) => url.fmt(out),
        }
    }
}
