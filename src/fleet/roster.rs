//! `fleet.yaml` and the inventory, read together.

use std::sync::Arc;

use super::config_cache::in_fleet_terms;
use super::definition::Definition;
use super::files::FleetFiles;
use super::inventory::Inventory;
use crate::document::{Diagnostic, Severity, Source};

/// A roster is a fleet without its configs, which is enough to know its machines and images.
pub struct Roster {
    pub definition: Definition,
    pub inventory: Arc<Inventory>,
    /// Findings about rows are placed in this.
    pub(super) sheet: Option<Source>,
}

impl Roster {
    /// `source` is `fleet.yaml`. A roster comes back unless that file has an error; the inventory's are only added.
    pub fn read(source: Source, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) -> Option<Self> {
        let definition = Definition::read(source, findings)?;
        let (mut inventory, mut sheet) = (Inventory::default(), None);
        if let Some(reference) = &definition.inventory {
            match files.read(&reference.path).map(|bytes| sheet_source(&files.shown(&reference.path), bytes)) {
                Ok(Ok(source)) => inventory = Inventory::read(sheet.insert(source), &definition, findings),
                Ok(Err(fault)) => findings.push(*fault),
                Err(cause) => {
                    let message = format!("cannot use the inventory: {}", in_fleet_terms(&cause));
                    findings.push(definition.finding_at(reference.offset, Severity::Error, &message));
                }
            }
        }
        Some(Self { definition, inventory: inventory.into(), sheet })
    }
}

/// Excel for the Mac ends a line with CR alone, and findings count only LF.
fn sheet_source(name: &str, bytes: Vec<u8>) -> Result<Source, Box<Diagnostic>> {
    let mut source = Source::new(name, &bytes)?;
    drop(bytes);
    for line_end in ["\r\n", "\r"] {
        if source.text.contains(line_end) {
            source.text = source.text.replace(line_end, "\n");
        }
    }
    Ok(source)
}
