//! Rows for the inventory, from what machines have reported.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Hardware, Machine};
use crate::document::text::printable;
use crate::fleet::{Definition, Inventory};
use crate::resource::{HostId, HostKind};

/// A sheet has the inventory's own columns first.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Sheet {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The inventory's file has this between its cells.
    pub separator: String,
}

/// Each machine's `hardware` must be filled in. With `adds_columns`, an identity gets a column if the inventory has none.
pub fn export(machines: &[Machine], definition: &Definition, inventory: &Inventory, adds_columns: bool) -> Sheet {
    let machines = without_other_ports(machines);
    let (mut columns, separator) = inventory.headings();
    for kind in [HostKind::Mac, HostKind::Serial, HostKind::Uuid].into_iter().filter(|_| adds_columns) {
        let is_there = columns.iter().any(|(_, variable)| *variable == kind.as_str());
        if !is_there && machines.iter().any(|machine| identity(machine, kind).is_some()) {
            columns.push((kind.as_str(), kind.as_str()));
        }
    }
    let row = |machine: &&Machine| {
        columns.iter().map(|(_, variable)| cell(machine, variable, definition, inventory).unwrap_or_default()).collect()
    };
    let rows = machines.iter().map(row).collect();
    Sheet {
        headings: columns.iter().map(|(heading, _)| (*heading).to_owned()).collect(),
        rows,
        separator: char::from(separator).into(),
    }
}

/// Each port that a stranger boots from is discovered as a machine of its own.
fn without_other_ports(machines: &[Machine]) -> Vec<&Machine> {
    let mut reported = HashSet::new();
    let mut kept = Vec::new();
    for machine in machines {
        if machine.is_listed || !machine.macs.iter().any(|mac| reported.contains(&**mac)) {
            let ports = machine.hardware.iter().flat_map(|hardware| &hardware.interfaces);
            reported.extend(ports.map(|port| &*port.mac));
            kept.push(machine);
        }
    }
    kept
}

/// A row's own cell always wins.
fn cell(machine: &Machine, variable: &str, definition: &Definition, inventory: &Inventory) -> Option<String> {
    let host = inventory.named(&machine.name).filter(|_| machine.is_listed);
    if let Some((_, own)) = host.and_then(|host| inventory.cells_of(host).find(|(column, _)| *column == variable)) {
        return Some(own.to_owned());
    }
    match (variable, host) {
        ("name", Some(host)) => Some(host.name.to_string()),
        ("name", None) => Some(name_for(machine)),
        ("pool", _) => pool_for(machine, definition),
        ("install_disk", None) => only_disk(machine.hardware.as_ref()?),
        _ => identity(machine, HostKind::from_parameter(variable)?),
    }
}

fn name_for(machine: &Machine) -> String {
    if !machine.record_name.contains('=') {
        return machine.name.to_string();
    }
    let plain: String = machine.name.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
    format!("node-{}", plain.to_ascii_lowercase())
}

fn pool_for(machine: &Machine, definition: &Definition) -> Option<String> {
    let only_pool = definition.pools.keys().next().filter(|_| definition.pools.len() == 1);
    machine.pool.as_ref().or(only_pool).map(ToString::to_string)
}

/// What the firmware sent comes first, since that is what a row will be matched against.
fn identity(machine: &Machine, kind: HostKind) -> Option<String> {
    let reported = machine.hardware.as_ref().and_then(|hardware| match kind {
        HostKind::Serial => hardware.serial.as_deref(),
        HostKind::Uuid => hardware.uuid.as_deref(),
        HostKind::Mac => hardware.interfaces.iter().find(|port| port.has_link).map(|port| &*port.mac),
        HostKind::Hostname => None,
    });
    let sent = machine.identities.iter().find(|identity| identity.kind == kind).cloned();
    let identity = sent.or_else(|| HostId::new(kind, reported?).ok()).filter(|identity| !identity.is_placeholder())?;
    // A spreadsheet would run a cell that begins like a formula.
    (!identity.value.starts_with(['=', '+', '-', '@'])).then(|| printable(&identity.value))
}

/// Among several disks, the choice is the operator's.
fn only_disk(hardware: &Hardware) -> Option<String> {
    let fixed: Vec<_> = hardware.disks.iter().filter(|disk| !disk.removable).collect();
    let [disk] = fixed[..] else { return None };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " -_.".contains(letter);
    let serial = disk.serial.as_ref().filter(|serial| serial.chars().all(is_plain))?;
    Some(format!("serial={}", serial.replace(' ', "_")))
}
