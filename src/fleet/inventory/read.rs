//! From the inventory's files to its hosts.

use super::header::Header;
use super::row::{Fault, RowReader};
use super::{Inventory, junk};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source};
use crate::fleet::definition::{Definition, SheetDefinition};
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::sheet::{self, MAX_ROWS, Row, Sheet, squashed};

const IDENTITY_COLUMNS: [&str; 3] = ["mac", "uuid", "serial"];

impl Inventory {
    /// The inventory is whole only if no error is added to `diagnostics`.
    pub(in crate::fleet) fn read(
        files: &[(Source, &SheetDefinition)],
        definition: &Definition,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut inventory = Self::default();
        let mut findings: Vec<_> = files.iter().map(|(source, _)| RowFindings::new(source)).collect();
        for ((source, settings), findings) in files.iter().zip(&mut findings) {
            let room = MAX_ROWS - inventory.hosts.len();
            match sheet::read(source, room, |row| what_it_lacks(row, settings)) {
                Ok(sheet) => inventory.add_sheet(sheet, source, settings, definition, findings),
                Err(fault) => {
                    diagnostics.push(*fault);
                    inventory.headers.push(Header::default());
                }
            }
        }
        let sources: Vec<_> = files.iter().map(|(source, _)| source).collect();
        inventory.index_identities(&sources, &mut findings);
        inventory.warn_of_shared_addresses(&sources, &mut findings);
        inventory.check_bmcs(definition, &mut findings);
        diagnostics.extend(findings.into_iter().flat_map(RowFindings::finish));
        inventory
    }

    fn add_sheet(
        &mut self,
        sheet: Sheet<impl Iterator<Item = Row>>,
        source: &Source,
        settings: &SheetDefinition,
        definition: &Definition,
        findings: &mut RowFindings<'_>,
    ) {
        let header = Header::read(&sheet.header, settings, definition.version, findings);
        if findings.has_errors() {
            return self.headers.push(header);
        }
        // Growing step by step would leave holes in the heap that are as large as the inventory.
        self.hosts.reserve_exact(sheet.most_rows);
        self.cells.reserve(sheet.most_rows * header.width(), source.text.len());
        let most_cells = sheet.header.cells().count();
        for row in sheet.rows {
            let cells: Vec<_> = row.cells().collect();
            if is_comment(&cells, &header, row.offset, findings) {
                continue;
            }
            let host = if cells.iter().skip(most_cells).any(|cell| !cell.is_empty()) {
                Err(Fault::new(
                    "the row has more cells than the header",
                    "put quotes around a value that holds the separator",
                ))
            } else {
                let reader =
                    RowReader { definition, settings, header: &header, cells: &cells, offset: row.offset, findings };
                reader.host(self.headers.len(), self.hosts.len(), &mut self.cells)
            };
            match host {
                Ok(host) => self.hosts.push(host),
                Err(fault) => findings.add(row.offset, Severity::Error, fault.code, fault.message, &fault.hint),
            }
        }
        self.headers.push(header);
    }
}

/// A `#` starts a comment only in a first column whose values cannot start with one.
fn is_comment(cells: &[&str], header: &Header, offset: usize, findings: &mut RowFindings<'_>) -> bool {
    let Some(first) = cells.iter().find(|cell| !cell.is_empty()).filter(|cell| cell.starts_with('#')) else {
        return false;
    };
    let variable = header.first_variable();
    if !matches!(variable, "name" | "mac" | "pool") {
        if IDENTITY_COLUMNS.contains(&variable) && !junk::is_error(first) {
            let message = "this row is no comment, since its first column is not `name`, `mac` or `pool`";
            findings.add(offset, Severity::Warning, Code::InventoryRow, message.into(), "remove the row, or the `#`");
        }
        return false;
    }
    if junk::is_error(first) {
        let message = format!(
            "the row starts with the spreadsheet's error {}, so it is left out like a comment",
            printable(first)
        );
        findings.add(offset, Severity::Warning, Code::InventoryJunkCell, message, junk::Junk::Error.cure());
    }
    true
}

/// Returns each reason why the row cannot be the header.
fn what_it_lacks(row: &Row, settings: &SheetDefinition) -> Vec<String> {
    let is_absent = |heading: &str| row.cells().all(|cell| squashed(cell) != squashed(heading));
    let lacks = |variable: &str| !settings.maps(variable) && is_absent(variable);
    let mut faults = Vec::new();
    for (_, heading) in settings.columns.iter().filter(|(_, heading)| is_absent(heading)) {
        faults.push(format!("no column is `{}`, which `columns:` names", printable(heading)));
    }
    if lacks("name") {
        faults.push("no column is `name`".into());
    }
    if settings.pool.is_none() && lacks("pool") {
        faults.push("no column is `pool`".into());
    }
    if IDENTITY_COLUMNS.into_iter().all(lacks) {
        faults.push("no column tells the machines apart, as `mac`, `uuid` or `serial` would".into());
    }
    faults
}
