//! The store in PostgreSQL, which several servers may share.

mod connection;
mod password;
mod reads;
mod schema;
mod swap;
mod tls;
mod url;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use self::connection::{Connection, Parameters};
use self::reads::{Reads, Table};
pub use self::url::DatabaseUrl;
use super::{Attendance, Cause, Changes, Company, Replicas, ServerPresence, Store, StoreError, Version, Wanted};
use crate::machines::credential::{KEY_NOTE, Serial};
use crate::machines::history::History;
use crate::machines::record::Record;
use crate::resource::HostId;

const RECORDS_A_PAGE: i64 = 512;
/// No call waits longer for a database that hangs.
const PATIENCE: Duration = Duration::from_secs(5);
/// A failure to connect stands this long, so that what waits in a queue does not wait for it again in turn.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

pub struct Postgres {
    url: DatabaseUrl,
    creates_tables: bool,
    connection: Option<Connection>,
    has_tables: bool,
    failure: Option<(Instant, String)>,
    reads: RefCell<Reads>,
}

impl Postgres {
    /// Makes nothing. While the database has no tables, there are no records.
    pub fn if_there(url: &DatabaseUrl) -> Self {
        Self {
            url: url.clone(),
            creates_tables: false,
            connection: None,
            has_tables: false,
            failure: None,
            reads: RefCell::default(),
        }
    }

    /// Makes the tables if they are missing.
    pub fn creating(url: &DatabaseUrl) -> Self {
        Self { creates_tables: true, ..Self::if_there(url) }
    }

    fn open(&mut self) -> Result<(), Cause> {
        let connection = Connection::open(&self.url)?;
        self.has_tables = schema::check(&connection, PATIENCE)?;
        if self.creates_tables && !self.has_tables {
            schema::create(&connection, PATIENCE)?;
            self.has_tables = true;
        }
        self.connection = Some(connection);
        Ok(())
    }

    fn connection(&self) -> Result<&Connection, Cause> {
        self.connection.as_ref().ok_or_else(|| Cause::Other("it is not connected".into()))
    }

    fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Cause> {
        let connection = self.connection()?;
        if self.has_tables { connection.query(statement, parameters, PATIENCE) } else { Ok(Vec::new()) }
    }

    fn texts(&self, statement: &str) -> Result<Vec<String>, StoreError> {
        self.with(|| self.query(statement, &[])?.iter().map(|row| Ok(row.try_get(0)?)).collect())
    }

    fn with<T>(&self, work: impl FnOnce() -> Result<T, Cause>) -> Result<T, StoreError> {
        work().map_err(|cause| self.fault(cause))
    }

    fn fault(&self, cause: Cause) -> StoreError {
        StoreError { place: self.url.to_string(), cause }
    }
}

impl Store for Postgres {
    fn connect(&mut self) -> Result<bool, StoreError> {
        self.read_afresh();
        if self.has_tables && self.connection.as_ref().is_some_and(Connection::is_open) {
            return Ok(false);
        }
        self.connection = None;
        if let Some((_, why)) = self.failure.as_ref().filter(|(time, _)| time.elapsed() < PAUSE_AFTER_FAILURE) {
            return Err(self.fault(Cause::Other(why.clone())));
        }
        let outcome = self.open();
        self.failure = outcome.as_ref().err().map(|cause| (Instant::now(), cause.to_string()));
        outcome.map(|()| true).map_err(|cause| self.fault(cause))
    }

    fn exists(&self) -> bool {
        self.has_tables
    }

    fn read_ahead(&self, wanted: &dyn Fn() -> Wanted) -> Result<(), StoreError> {
        let Wanted { mut keys, identities, notes } = wanted();
        self.with(|| {
            let texts: Vec<_> = identities.iter().map(index_text).collect();
            self.fetch(Table::Identities, texts.clone())?;
            for text in texts {
                keys.extend(self.find(Table::Identities, &text, second_column)?);
            }
            keys.sort_unstable();
            keys.dedup();
            self.fetch(Table::Machines, keys)?;
            self.fetch(Table::Notes, notes)
        })
    }

    fn read_afresh(&self) {
        self.reads.take();
    }

    fn get(&self, key: &str) -> Result<Option<(Record, Version)>, StoreError> {
        let whole = |row: &Row| {
            let record = Record { history: History(row.try_get(3)?), ..serde_json::from_str(row.try_get(2)?)? };
            Ok((record, Version::Count(row.try_get(1)?)))
        };
        self.with(|| Ok(self.find(Table::Machines, key, whole)?.pop()))
    }

    fn keys_with(&self, identity: &HostId) -> Result<Vec<String>, StoreError> {
        self.with(|| self.find(Table::Identities, &index_text(identity), second_column))
    }

    fn armed_keys(&self) -> Result<Vec<String>, StoreError> {
        self.texts("SELECT key FROM mcs_machines WHERE armed ORDER BY key")
    }

    fn page_after(&self, key: &str) -> Result<Vec<Record>, StoreError> {
        let query = "SELECT record FROM mcs_machines WHERE key > $1 ORDER BY key LIMIT $2";
        self.with(|| {
            let rows = self.query(query, &[(&key, Type::TEXT), (&RECORDS_A_PAGE, Type::INT8)])?;
            rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(0)?)?)).collect()
        })
    }

    /// PostgreSQL's functions for JSON refuse a text with `\u0000`, which a record may have.
    fn newest_serial(&self) -> Result<Serial, StoreError> {
        let query =
            r#"SELECT coalesce(max(substring(record FROM '"oldestCheckIn":([0-9]+)')::bigint), 0) FROM mcs_machines"#;
        self.with(|| self.query(query, &[])?.first().map_or(Ok(0), |row| Ok(row.try_get(0)?)))
    }

    fn note(&self, name: &str) -> Result<Option<String>, StoreError> {
        self.with(|| Ok(self.find(Table::Notes, name, second_column)?.pop()))
    }

    fn note_names(&self) -> Result<Vec<String>, StoreError> {
        self.texts("SELECT name FROM mcs_notes")
    }

    fn swap(&mut self, changes: &Changes) -> Result<bool, StoreError> {
        self.read_afresh();
        let outcome = self.connection().and_then(|connection| swap::swap(connection, changes, PATIENCE));
        // A newer release has migrated it since it was opened, so it must not be read either.
        if matches!(outcome, Err(Cause::Newer(..))) {
            self.connection = None;
        }
        outcome.map_err(|cause| self.fault(cause))
    }

    fn claim_for_server(&mut self) -> Result<bool, StoreError> {
        Ok(true)
    }

    /// Only a server makes the key of the credentials.
    fn server(&self) -> ServerPresence {
        match (self.files_served().is_ok_and(|files| !files.is_empty()), self.note(KEY_NOTE)) {
            (true, _) => ServerPresence::Running,
            (false, Ok(None)) => ServerPresence::Never,
            (false, _) => ServerPresence::Stopped,
        }
    }

    fn replicas(&self) -> Option<&dyn Replicas> {
        Some(self)
    }
}

impl Replicas for Postgres {
    fn attend(&self, own: &Attendance<'_>) -> Result<Company, StoreError> {
        let parameters: Parameters<'_> =
            &[(&own.id, Type::TEXT), (&own.files, Type::TEXT), (&own.may_lead, Type::BOOL), (&own.clock, Type::INT8)];
        self.with(|| {
            let row =
                self.query("SELECT * FROM mcs_attend($1, $2, $3, $4)", parameters)?.pop().ok_or(Cause::Damaged)?;
            Ok(Company {
                leads: row.try_get("leads")?,
                clock: row.try_get("clock")?,
                files_of_others: row.try_get("files_of_others")?,
            })
        })
    }

    fn files_served(&self) -> Result<Vec<String>, StoreError> {
        self.texts("SELECT files FROM mcs_running_replicas")
    }
}

/// Every spelling of one piece of hardware has the same text.
fn index_text(identity: &HostId) -> String {
    identity.folded().to_string()
}

fn second_column(row: &Row) -> Result<String, Cause> {
    Ok(row.try_get(1)?)
}
