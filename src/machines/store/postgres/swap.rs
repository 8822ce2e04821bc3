//! A set of changes as one statement, in which each column is an array.

use std::time::Duration;

use tokio_postgres::types::Type;

use super::connection::{Connection, Parameters};
use super::{index_text, schema};
use crate::machines::store::{Cause, Change, Changes, MOST_UNLISTED, Version};

const STATEMENT: &str = "SELECT * FROM mcs_swap($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)";
/// A whole state may come as one swap.
const TIME_FOR_EACH: Duration = Duration::from_millis(1);

pub(super) fn swap(connection: &Connection, changes: &Changes, patience: Duration) -> Result<bool, Cause> {
    let mut keys = Vec::new();
    let mut versions = Vec::new();
    let mut armings = Vec::new();
    let mut sightings = Vec::new();
    let mut records = Vec::new();
    let mut histories = Vec::new();
    let mut identities = Vec::new();
    let mut identity_keys = Vec::new();
    for Change { key, read, record } in &changes.records {
        let version = match read {
            Some(Version::Count(count)) => Some(*count),
            Some(Version::Text(_)) => return Ok(false),
            None if record.is_none() => continue,
            None => None,
        };
        let record = record.as_ref();
        keys.push(key);
        versions.push(version);
        armings.push(record.is_some_and(|record| record.arming.is_some()));
        sightings.push(record.and_then(|record| record.evictable_since()));
        records.push(record.map(serde_json::to_string).transpose()?);
        histories.push(record.map(|record| &record.history.0));
        for identity in record.iter().flat_map(|record| record.identities.iter().chain(&record.aliases)) {
            identities.push(index_text(identity));
            identity_keys.push(key);
        }
    }
    let (read_names, read_texts) = columns(&changes.notes_read);
    let (names, texts) = columns(&changes.notes);
    let parameters: Parameters<'_> = &[
        (&schema::FORMAT, Type::INT8),
        (&MOST_UNLISTED, Type::INT8),
        (&keys, Type::TEXT_ARRAY),
        (&versions, Type::INT8_ARRAY),
        (&armings, Type::BOOL_ARRAY),
        (&sightings, Type::INT8_ARRAY),
        (&records, Type::TEXT_ARRAY),
        (&histories, Type::TEXT_ARRAY),
        (&identities, Type::TEXT_ARRAY),
        (&identity_keys, Type::TEXT_ARRAY),
        (&read_names, Type::TEXT_ARRAY),
        (&read_texts, Type::TEXT_ARRAY),
        (&names, Type::TEXT_ARRAY),
        (&texts, Type::TEXT_ARRAY),
    ];
    let size = (keys.len() + names.len()).try_into().unwrap_or(u32::MAX);
    let row = match connection.query(STATEMENT, parameters, patience + TIME_FOR_EACH * size) {
        // A database whose transactions are serializable by default says in this way that another came first.
        Err(Cause::Contended) => return Ok(false),
        outcome => outcome?.pop().ok_or(Cause::Damaged)?,
    };
    schema::check_format(row.try_get("stored_format")?)?;
    Ok(row.try_get("is_swapped")?)
}

fn columns(notes: &[(String, Option<String>)]) -> (Vec<&str>, Vec<Option<&str>>) {
    notes.iter().map(|(name, text)| (name.as_str(), text.as_deref())).unzip()
}
