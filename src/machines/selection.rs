//! Which machines a command means.

use super::{Machine, State};
use crate::document::Text;
use crate::fleet::Inventory;

/// A machine must meet every condition. Without any, all machines are meant.
#[derive(Default, Clone)]
pub struct Selection {
    /// Each is a name, a MAC, a UUID or a serial number.
    pub names: Vec<String>,
    pub pool: Option<String>,
    /// It is in one of these.
    pub states: Vec<State>,
    /// Each is a column's variable, and the value in the machine's row. An empty value means an empty cell.
    pub cells: Vec<(Text, String)>,
    pub outdated: bool,
    pub armed: bool,
}

#[derive(Default)]
pub struct Selected {
    pub machines: Vec<Machine>,
    pub unknown_names: Vec<String>,
}

impl Selection {
    /// Applies every condition but the names.
    pub(super) fn allows(&self, machine: &Machine, inventory: &Inventory) -> bool {
        let has_cell = |(column, value): &(Text, String)| {
            let host = inventory.named(&machine.name).filter(|_| machine.is_listed);
            host.is_some_and(|host| inventory.cell(host, column).unwrap_or_default() == value)
        };
        self.pool.as_deref().is_none_or(|pool| machine.pool.as_deref() == Some(pool))
            && (self.states.is_empty() || self.states.contains(&machine.state))
            && (machine.outdated || !self.outdated)
            && (machine.armed || !self.armed)
            && self.cells.iter().all(has_cell)
    }

    /// Applies every condition to a machine as its record has it. A record has no cells.
    pub(super) fn includes(&self, machine: &Machine) -> bool {
        let is_named = self.names.is_empty() || self.names.iter().any(|name| machine.answers_to(name));
        is_named && self.allows(machine, &Inventory::default())
    }
}
