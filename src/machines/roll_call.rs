//! The inventory and the records joined, one machine at a time, so that a large fleet is never in memory whole.

use std::collections::HashSet;

use super::database::Cause;
use super::record::Record;
use super::{Machine, Millis, Subject, Table};
use crate::document::Text;
use crate::fleet::{Host, Inventory};

/// The inventory's machines come first and the discovered ones after them, each in the order of their names.
pub struct RollCall<'a, 'table> {
    table: &'a Table<'table>,
    now: Millis,
    entries: Vec<Entry<'a>>,
    /// These are the names of the records that no row is named for.
    strangers: HashSet<Text>,
}

enum Entry<'a> {
    Listed(&'a Host),
    /// This is the name of its record.
    Discovered(Text),
}

impl<'a, 'table> RollCall<'a, 'table> {
    pub fn new(inventory: &'a Inventory, table: &'a Table<'table>, now: Millis) -> Result<Self, Cause> {
        let mut strangers = HashSet::new();
        table.each_key(|key| {
            if inventory.named(key).is_none() {
                strangers.insert(Text::from(key));
            }
        })?;
        let mut discovered = Vec::new();
        for key in &strangers {
            if let Some(record) = table.brief(key)?
                && record.last_seen.is_some()
                && matches!(inventory.find(&record.identities), Ok(None))
            {
                discovered.push((in_natural_order(&Machine::discovered(record).name), key.clone()));
            }
        }
        discovered.sort();
        let listed = hosts_in_order(inventory).into_iter().map(Entry::Listed);
        let entries = listed.chain(discovered.into_iter().map(|(_, key)| Entry::Discovered(key))).collect();
        Ok(Self { table, now, entries, strangers })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn machines(&self) -> impl Iterator<Item = Result<Machine, Cause>> {
        (0..self.entries.len()).map(|position| self.machine(position))
    }

    /// `position` is one among `machines`.
    pub fn machine(&self, position: usize) -> Result<Machine, Cause> {
        Ok(match &self.entries[position] {
            Entry::Listed(host) => Machine::listed(host, self.record_of(host)?, self.now),
            Entry::Discovered(key) => Machine::discovered(self.table.brief(key)?.unwrap_or_default()),
        })
    }

    /// Finds a machine by its name, or else by its MAC, UUID or serial number in any spelling.
    pub fn find(&self, name: &str) -> Result<Option<Machine>, Cause> {
        let mut by_identity = None;
        for machine in self.machines() {
            let machine = machine?;
            if machine.is_named(name) {
                return Ok(Some(machine));
            }
            if by_identity.is_none() && machine.has_identity(name) {
                by_identity = Some(machine);
            }
        }
        Ok(by_identity)
    }

    fn record_of(&self, host: &Host) -> Result<Option<Record>, Cause> {
        let subject = Subject::of_host(host);
        if let Some(own) = self.table.brief(&host.name)?.filter(|own| subject.is_machine(&own.identities)) {
            return Ok(Some(own));
        }
        match subject.earlier_names().find(|name| self.strangers.contains(&**name)) {
            Some(name) => Ok(self.table.brief(&name)?.map(Record::adopted)),
            None => Ok(None),
        }
    }
}

pub(super) fn hosts_in_order(inventory: &Inventory) -> Vec<&Host> {
    let mut hosts: Vec<_> = inventory.hosts.iter().collect();
    hosts.sort_by_cached_key(|host| in_natural_order(&host.name));
    hosts
}

/// Pads each number, so that `w2` sorts before `w10`.
fn in_natural_order(name: &str) -> Vec<u8> {
    const WIDTH: usize = 12;
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + WIDTH.saturating_sub(run.len()), b'0');
        }
        key.extend(run.to_ascii_lowercase());
    }
    key
}
