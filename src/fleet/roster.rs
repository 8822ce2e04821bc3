//! `fleet.yaml` and the inventory, read together.

use std::sync::Arc;

use super::config_cache::in_fleet_terms;
use super::declarations::Scope;
use super::definition::{Definition, Reference};
use super::files::FleetFiles;
use super::grouped_findings::RowFindings;
use super::host_vars;
use super::image::lock;
use super::inventory::Inventory;
use super::sheet;
use crate::document::{Diagnostic, MAX_BYTES, Severity, Source};

/// A roster is a fleet without its configs, which is enough to know its machines and images.
pub struct Roster {
    pub definition: Definition,
    pub inventory: Arc<Inventory>,
    /// Findings about rows are placed in these. `Host::sheet` says in which.
    pub(super) sheets: Vec<Source>,
    /// These tell where the files of `hostVars` set each variable.
    pub(super) host_vars_scopes: Vec<Scope>,
}

impl Roster {
    /// `source` is `fleet.yaml`. A roster comes back unless that file has an error; the inventory's are only added.
    pub fn read(source: Source, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) -> Option<Self> {
        let definition = read_definition(source, files, findings)?;
        let (inventory, sheets) = read_inventory(&definition, files, findings);
        Some(Self { definition, inventory: inventory.into(), sheets, host_vars_scopes: Vec::new() })
    }

    /// Reads `hostVars` too, which only templates need and which may be thousands of files.
    pub(super) fn read_with_host_vars(
        source: Source,
        files: &mut dyn FleetFiles,
        findings: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let definition = read_definition(source, files, findings)?;
        let (mut inventory, sheets) = read_inventory(&definition, files, findings);
        let (host_vars, host_vars_scopes) = host_vars::read(&definition, &inventory, files, findings);
        inventory.host_vars = host_vars;
        Some(Self { definition, inventory: inventory.into(), sheets, host_vars_scopes })
    }

    /// Returns one collector for each file of the inventory, to be indexed by `Host::sheet`.
    pub(super) fn row_findings(&self) -> Vec<RowFindings<'_>> {
        self.sheets.iter().map(RowFindings::new).collect()
    }
}

fn read_definition(source: Source, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) -> Option<Definition> {
    let mut definition = Definition::read(source, findings)?;
    lock::apply(&mut definition.images, files, findings);
    Some(definition)
}

fn read_inventory(
    definition: &Definition,
    files: &mut dyn FleetFiles,
    findings: &mut Vec<Diagnostic>,
) -> (Inventory, Vec<Source>) {
    let mut sheets = Vec::new();
    let mut room = MAX_BYTES;
    for sheet in &definition.inventory {
        match read_file(definition, &sheet.file, room, files) {
            Ok(source) => {
                room = room.saturating_sub(source.text.len());
                sheets.push((source, sheet));
            }
            Err(fault) => findings.push(*fault),
        }
    }
    let inventory = Inventory::read(&sheets, definition, findings);
    (inventory, sheets.into_iter().map(|(source, _)| source).collect())
}

fn read_file(
    definition: &Definition,
    file: &Reference,
    room: usize,
    files: &mut dyn FleetFiles,
) -> Result<Source, Box<Diagnostic>> {
    let cause = match files.read(&file.path) {
        Ok(bytes) if bytes.len() <= room => return sheet::decode(&files.shown(&file.path), bytes),
        Ok(_) => format!("its files are past the size limit of {} MiB in all", MAX_BYTES >> 20),
        Err(cause) => in_fleet_terms(&cause),
    };
    Err(definition.finding_at(file.offset, Severity::Error, &format!("cannot use the inventory: {cause}")).into())
}
