//! Every machine at once, for the `machines` commands.

use std::collections::BTreeMap;

use super::roll_call::hosts_in_order;
use super::{Cause, Machine, Millis, RollCall, State, Table};
use crate::fleet::Inventory;

pub struct Listing(pub Vec<Machine>);

impl Listing {
    pub fn new(inventory: &Inventory, table: &Table<'_>, now: Millis) -> Result<Self, Cause> {
        RollCall::new(inventory, table, now)?.machines().collect::<Result<_, _>>().map(Self)
    }

    pub fn without_records(inventory: &Inventory, now: Millis) -> Self {
        Self(hosts_in_order(inventory).into_iter().map(|host| Machine::listed(host, None, now)).collect())
    }

    /// Lists the armed machines as their records have them, whatever the inventory says now.
    pub fn of_armed(table: &Table<'_>) -> Result<Self, Cause> {
        let mut machines = Vec::new();
        table.each(|record| {
            if record.arming.is_some() {
                machines.push(Machine { armed: true, ..Machine::of(record) });
            }
        })?;
        Ok(Self(machines))
    }

    /// Finds a machine by its name, or by its MAC, UUID or serial number in any spelling.
    pub fn find(&self, name: &str) -> Option<&Machine> {
        let by_name = self.0.iter().find(|machine| machine.is_named(name));
        by_name.or_else(|| self.0.iter().find(|machine| machine.has_identity(name)))
    }

    /// Counts the machines in each state. A state with none is left out.
    pub fn count<'a>(machines: impl IntoIterator<Item = &'a Machine>) -> BTreeMap<State, usize> {
        let mut counts = BTreeMap::new();
        for machine in machines {
            *counts.entry(machine.state).or_default() += 1;
        }
        counts
    }
}
