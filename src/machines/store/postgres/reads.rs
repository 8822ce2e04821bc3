//! Reading many records, identities or notes in one round trip each.

use std::collections::HashMap;

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::Postgres;
use crate::machines::store::Cause;

/// This is what one piece of work has read. An entry without rows says that the database has none.
#[derive(Default)]
pub(super) struct Reads(HashMap<Table, HashMap<String, Vec<Row>>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Machines,
    Identities,
    Notes,
}

impl Table {
    /// The first column is the one that is searched.
    fn query(self) -> &'static str {
        match self {
            Self::Machines => "SELECT key, version, record, history FROM mcs_machines WHERE key = ANY ($1)",
            Self::Identities => "SELECT identity, key FROM mcs_identities WHERE identity = ANY ($1)",
            Self::Notes => "SELECT name, text FROM mcs_notes WHERE name = ANY ($1)",
        }
    }
}

impl Postgres {
    /// Reads the rows for those of the names that have not been read yet.
    pub(super) fn fetch(&self, table: Table, mut names: Vec<String>) -> Result<(), Cause> {
        let mut reads = self.reads.borrow_mut();
        let known = reads.0.entry(table).or_default();
        // PostgreSQL refuses a zero byte, so nothing is stored under such a name.
        names.retain(|name| !known.contains_key(name) && !name.contains('\0'));
        if names.is_empty() {
            return Ok(());
        }
        let rows = self.query(table.query(), &[(&names, Type::TEXT_ARRAY)])?;
        known.extend(names.into_iter().map(|name| (name, Vec::new())));
        for row in rows {
            if let Some(found) = known.get_mut(row.try_get::<_, &str>(0)?) {
                found.push(row);
            }
        }
        Ok(())
    }

    pub(super) fn find<T>(
        &self,
        table: Table,
        name: &str,
        convert: impl Fn(&Row) -> Result<T, Cause>,
    ) -> Result<Vec<T>, Cause> {
        self.fetch(table, vec![name.into()])?;
        let reads = self.reads.borrow();
        reads.0.get(&table).and_then(|known| known.get(name)).into_iter().flatten().map(convert).collect()
    }
}
