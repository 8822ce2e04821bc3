//! The SQLite file's tables, and its format version.

use rusqlite::{Connection, TransactionBehavior};

use super::Cause;
use crate::resource::{HostId, HostKind};

/// These are the letters `MCSm`.
const APPLICATION_ID: i64 = 0x4d43_536d;
const FORMAT: i64 = 1;

const MACHINES: &str = "
    CREATE TABLE machines (
        key TEXT PRIMARY KEY NOT NULL,
        unlisted_seen INTEGER,
        record TEXT NOT NULL,
        history TEXT NOT NULL
    ) STRICT;
    CREATE INDEX unlisted ON machines (unlisted_seen) WHERE unlisted_seen IS NOT NULL;
";

/// The first release ignores these, and SQLite keeps them true whoever writes, so they are no new format.
const ADDITIONS: &str = "
    CREATE TABLE notes (name TEXT PRIMARY KEY NOT NULL, text TEXT NOT NULL) STRICT, WITHOUT ROWID;
    CREATE INDEX armed ON machines (key) WHERE json_type(record, '$.arming') = 'object';

    CREATE TABLE identities (identity TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (identity, key)) STRICT, WITHOUT ROWID;
    CREATE INDEX by_key ON identities (key);
    CREATE VIEW identities_in_records (identity, key) AS
        SELECT lower(replace(json_extract(item.value, '$.value'), '-', '')), machines.key
        FROM machines, json_each(json_extract(record, '$.identities', '$.aliases')) AS list, json_each(list.value) AS item;
    INSERT INTO identities SELECT DISTINCT * FROM identities_in_records;
    CREATE TRIGGER added AFTER INSERT ON machines BEGIN
        INSERT INTO identities SELECT DISTINCT * FROM identities_in_records WHERE key = new.key;
    END;
    CREATE TRIGGER changed AFTER UPDATE ON machines
    WHEN json_extract(old.record, '$.identities', '$.aliases') IS NOT json_extract(new.record, '$.identities', '$.aliases')
    BEGIN
        DELETE FROM identities WHERE key = old.key;
        INSERT INTO identities SELECT DISTINCT * FROM identities_in_records WHERE key = new.key;
    END;
    CREATE TRIGGER removed AFTER DELETE ON machines BEGIN
        DELETE FROM identities WHERE key = old.key;
    END;
";

/// Returns the texts under which the table `identities` may have this hardware.
pub(super) fn index_texts(identity: &HostId) -> Vec<String> {
    let text = identity.value.replace('-', "").to_ascii_lowercase();
    let mut texts = vec![text.clone()];
    if identity.kind == HostKind::Uuid
        && let Ok(mut bytes) = <[u8; 16] as hex::FromHex>::from_hex(&text)
    {
        for field in [0..4, 4..6, 6..8] {
            bytes[field].reverse();
        }
        texts.push(hex::encode(bytes));
    }
    texts
}

/// Returns whether the file has its tables. An empty one has none, and is no fault.
pub(super) fn check_format(connection: &Connection) -> Result<bool, Cause> {
    let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let format = number("user_version")?;
    if format > FORMAT {
        return Err(Cause::Newer(format, FORMAT));
    }
    if number("application_id")? != APPLICATION_ID && (format != 0 || number("schema_version")? != 0) {
        return Err(Cause::Foreign);
    }
    if format < 0 { Err(Cause::Damaged) } else { Ok(format == FORMAT) }
}

/// This reads the whole file.
pub(super) fn check_pages(connection: &Connection) -> Result<(), Cause> {
    let verdict = connection.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Cause::Damaged) }
}

/// Adds what the file lacks.
pub(super) fn complete(connection: &mut Connection) -> Result<(), Cause> {
    let has_additions = |connection: &Connection| connection.table_exists(None, "identities");
    if check_format(&*connection.transaction()?)? && has_additions(connection)? {
        return Ok(());
    }
    check_pages(connection)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have been quicker.
    if !check_format(&transaction)? {
        transaction.execute_batch(MACHINES)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
    }
    if !has_additions(&transaction)? {
        transaction.execute_batch(ADDITIONS)?;
    }
    Ok(transaction.commit()?)
}
