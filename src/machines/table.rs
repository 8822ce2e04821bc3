//! The records, as one transaction reads and writes them.

use std::cell::RefCell;

use rusqlite::{Connection, OptionalExtension, Statement};

use super::database::Cause;
use super::history::{History, HistoryEntry};
use super::record::Record;
use super::subject::key_of;
use super::{Millis, Subject, now};
use crate::fleet::Fleet;

/// Anyone can make up a MAC, so only this many machines that the inventory lacks are remembered.
const MOST_UNLISTED: i64 = 1000;

pub struct Table<'a> {
    pub(super) connection: &'a Connection,
    /// These run for every machine, so each is compiled once for the transaction.
    select: RefCell<Statement<'a>>,
    select_brief: RefCell<Statement<'a>>,
    upsert: RefCell<Statement<'a>>,
}

impl<'a> Table<'a> {
    pub(super) fn new(connection: &'a Connection) -> Result<Self, Cause> {
        let select = connection.prepare("SELECT record, history FROM machines WHERE key = ?1")?;
        let select_brief = connection.prepare("SELECT record FROM machines WHERE key = ?1")?;
        let upsert = connection.prepare(
            "INSERT INTO machines (key, unlisted_seen, record, history) VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (key) DO UPDATE SET unlisted_seen = ?2, record = ?3, history = ?4",
        )?;
        Ok(Self { connection, select: select.into(), select_brief: select_brief.into(), upsert: upsert.into() })
    }

    /// Returns the record under this name, whichever machine it is about.
    pub fn get(&self, name: &str) -> Result<Option<Record>, Cause> {
        let both = |row: &rusqlite::Row<'_>| Ok((row.get::<_, String>(0)?, row.get(1)?));
        let Some((record, history)) = self.select.borrow_mut().query_row([key_of(name)], both).optional()? else {
            return Ok(None);
        };
        Ok(Some(Record { history: History(history), ..serde_json::from_str(&record)? }))
    }

    pub fn history(&self, name: &str) -> Result<Vec<HistoryEntry>, Cause> {
        Ok(self.get(name)?.unwrap_or_default().history.entries())
    }

    /// As `get`, without the history.
    pub(super) fn brief(&self, name: &str) -> Result<Option<Record>, Cause> {
        let text =
            self.select_brief.borrow_mut().query_row([key_of(name)], |row| row.get::<_, String>(0)).optional()?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
    }

    /// Visits every record, without its history.
    pub(super) fn each(&self, mut visit: impl FnMut(Record)) -> Result<(), Cause> {
        let mut statement = self.connection.prepare("SELECT record FROM machines")?;
        for text in statement.query_map([], |row| row.get::<_, String>(0))? {
            visit(serde_json::from_str(&text?)?);
        }
        Ok(())
    }

    /// Visits a name by which each record can be had.
    pub(super) fn each_key(&self, mut visit: impl FnMut(&str)) -> Result<(), Cause> {
        let mut statement = self.connection.prepare("SELECT key FROM machines")?;
        for key in statement.query_map([], |row| row.get::<_, String>(0))? {
            visit(&key?);
        }
        Ok(())
    }

    pub fn put(&self, record: &Record) -> Result<(), Cause> {
        let unlisted_seen = record.last_seen.filter(|_| record.name.contains('='));
        let row = (key_of(&record.name), unlisted_seen, serde_json::to_string(record)?, &record.history.0);
        self.upsert.borrow_mut().execute(row)?;
        Ok(())
    }

    /// Returns whether there was such a record.
    pub fn remove(&self, name: &str) -> Result<bool, Cause> {
        Ok(self.connection.execute("DELETE FROM machines WHERE key = ?1", [key_of(name)])? > 0)
    }

    /// Returns the machine's record, which is a new one if it has none. The caller must `put` it.
    pub fn take_up(&self, subject: &Subject) -> Result<Record, Cause> {
        let record = match self.get(&subject.name)? {
            Some(own) if subject.is_machine(&own.identities) => own,
            _ if !subject.listed => Record::default(),
            namesake => {
                let mut record = self.adopt(subject)?.unwrap_or_default();
                if namesake.is_some() {
                    record.remember(now(), None, "this name belonged to another machine before".into());
                }
                record
            }
        };
        let Subject { name, pool, mut identities, listed } = subject.clone();
        if !listed {
            // A request for a config names fewer identities than one for a boot script.
            let is_news =
                |known: &&crate::resource::HostId| subject.identities.iter().all(|new| new.kind != known.kind);
            identities.extend(record.identities.iter().filter(is_news).cloned());
        }
        Ok(Record { name, pool, identities, ..record })
    }

    fn adopt(&self, subject: &Subject) -> Result<Option<Record>, Cause> {
        for name in subject.earlier_names() {
            if let Some(discovered) = self.get(&name)? {
                self.remove(&name)?;
                return Ok(Some(discovered.adopted()));
            }
        }
        Ok(None)
    }

    /// Forgets the unlisted machines that were seen longest ago.
    pub(super) fn trim_unlisted(&self) -> Result<(), Cause> {
        let oldest = "DELETE FROM machines WHERE rowid IN (
            SELECT rowid FROM machines WHERE unlisted_seen IS NOT NULL ORDER BY unlisted_seen DESC LIMIT -1 OFFSET ?1)";
        self.connection.execute(oldest, [MOST_UNLISTED])?;
        Ok(())
    }

    /// Brings the records in line with a fleet that was read at `read_at`. An arming made since may be for a newer one.
    pub(super) fn review(&self, fleet: &Fleet, read_at: Millis) -> Result<(), Cause> {
        let is_void = |record: &Record| {
            let host = fleet.inventory.named(&record.name);
            let arming = record.arming.as_ref();
            arming.is_some_and(|arming| arming.time < read_at && !host.is_some_and(|host| arming.holds_for(host)))
        };
        let (mut changed, mut with_a_row_now) = (Vec::new(), Vec::new());
        self.each(|record| {
            if record.name.contains('=') && matches!(fleet.inventory.find(&record.identities), Ok(Some(_))) {
                with_a_row_now.extend(Subject::named(fleet, &record.identities));
            }
            if is_void(&record) || is_outdated(&record, fleet) != record.outdated {
                changed.push(record.name);
            }
        })?;
        for name in changed {
            let Some(mut record) = self.get(&name)? else { continue };
            if is_void(&record) {
                record.disarm("its row has changed", now());
            }
            record.outdated = is_outdated(&record, fleet);
            self.put(&record)?;
        }
        // Such a record must be safe from the limit on unlisted machines, even if its machine never asks again.
        for subject in with_a_row_now {
            self.put(&self.take_up(&subject)?)?;
        }
        Ok(())
    }
}

pub(super) fn is_outdated(record: &Record, fleet: &Fleet) -> bool {
    let Some(config) = &record.config else { return false };
    fleet.config_name_of(&record.identities).is_some_and(|name| name != *config)
}
