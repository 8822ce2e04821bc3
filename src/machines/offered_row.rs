//! The row that is offered for a machine which the inventory lacks.

use super::Machine;
use crate::document::text::printable;
use crate::fleet::{Inventory, NewRow};
use crate::resource::{HostKind, is_plain_name};

pub fn offered_row(machine: &Machine, inventory: &Inventory) -> Option<NewRow> {
    let former_name = Some(&*machine.record_name).filter(|name| is_plain_name(name) && inventory.named(name).is_none());
    let known = |variable: &str| match variable {
        "name" => former_name.map(str::to_owned),
        "pool" => machine.pool.as_deref().map(str::to_owned),
        "mac" => Some(machine.macs.join(" ")).filter(|macs| !macs.is_empty()),
        "uuid" => identity(machine, HostKind::Uuid),
        "serial" => identity(machine, HostKind::Serial),
        _ => None,
    };
    (!machine.is_listed).then(|| inventory.new_row(known))
}

/// A spreadsheet would run a cell that begins like a formula, and one that had to be escaped would match no machine.
fn identity(machine: &Machine, kind: HostKind) -> Option<String> {
    let value = &machine.identities.iter().find(|identity| identity.kind == kind)?.value;
    Some(printable(value)).filter(|text| *text == **value && !text.starts_with(['=', '+', '-', '@']))
}
