//! The database's tables, and their format version.

use std::time::Duration;

use super::connection::Connection;
use crate::machines::store::Cause;

pub(super) const FORMAT: i64 = 1;
const TABLES: &str = include_str!("format-1.sql");
/// Any number will do that no other program locks. These are the letters `MCSm`.
const CREATION_LOCK: i64 = 0x4d43_536d;

/// Returns whether the database has its tables. One without them is no fault.
pub(super) fn check(connection: &Connection, limit: Duration) -> Result<bool, Cause> {
    let query = "SELECT to_regclass('mcs_state') IS NOT NULL, current_setting('server_encoding')";
    let row = connection.query(query, &[], limit)?.pop().ok_or(Cause::Damaged)?;
    // One letter that the encoding lacks would fail a whole batch, again and again.
    if !matches!(row.try_get(1)?, "UTF8" | "SQL_ASCII") {
        return Err(Cause::Other("its encoding cannot hold every text; create it with ENCODING 'UTF8'".into()));
    }
    if !row.try_get::<_, bool>(0)? {
        return Ok(false);
    }
    let row = connection.query("SELECT format FROM mcs_state", &[], limit)?.pop().ok_or(Cause::Damaged)?;
    check_format(row.try_get(0)?).map(|()| true)
}

pub(super) fn check_format(format: i64) -> Result<(), Cause> {
    match format {
        FORMAT => Ok(()),
        ..FORMAT => Err(Cause::Damaged),
        _ => Err(Cause::Newer(format, FORMAT)),
    }
}

/// Replicas may start together, so they take turns, and all but the first find the tables there.
pub(super) fn create(connection: &Connection, limit: Duration) -> Result<(), Cause> {
    let statements = format!(
        "SELECT pg_advisory_xact_lock({CREATION_LOCK});
        DO $all$ BEGIN EXECUTE $tables$ {TABLES} $tables$;
        EXCEPTION WHEN duplicate_table THEN IF to_regclass('mcs_state') IS NULL THEN RAISE; END IF; END $all$"
    );
    connection.run(&statements, limit)?;
    check(connection, limit).map(drop)
}
