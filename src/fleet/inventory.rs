//! The inventory: one row for each machine.

use std::collections::HashMap;

use super::cells::{Cells, CellsOfRow};
use super::definition::{Definition, check_disk};
use super::files::within_directory;
use super::grouped_findings::RowFindings;
use super::identity_index::IdentityIndex;
use super::sheet::{self, Row, Sheet, squashed};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source, Text};
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind, is_plain_name};

#[derive(Default)]
pub struct Inventory {
    pub hosts: Vec<Host>,
    /// Each column's variable. A column without a heading has none.
    columns: Vec<Option<Text>>,
    separator: Option<u8>,
    cells: Cells,
    by_identity: IdentityIndex,
}

pub struct Host {
    pub name: Text,
    pub pool: Text,
    /// The MACs come first, and then the UUID and the serial.
    pub identities: Box<[HostId]>,
    /// This is the row's own disk, or else its pool's.
    pub install_disk: Option<Text>,
    /// These are merged after the pool's.
    pub(super) configs: Box<[String]>,
    /// This is the host's place among the rows.
    pub(super) position: usize,
    pub(super) offset: usize,
    cells: CellsOfRow,
}

impl Host {
    pub fn macs(&self) -> impl Iterator<Item = &str> {
        self.identities.iter().filter(|identity| identity.kind == HostKind::Mac).map(|identity| &*identity.value)
    }
}

impl Inventory {
    /// Finds the one host that any of the identities belongs to.
    pub fn find(&self, named: &[HostId]) -> Result<Option<&Host>, Refusal> {
        let mut found = named.iter().filter_map(|identity| self.by_identity.find(identity, &self.hosts));
        let Some(first) = found.next() else { return Ok(None) };
        if let Some(other) = found.find(|other| other.position != first.position) {
            let (one, other) = (&first.name, &other.name);
            let detail = format!("the request names both {one} and {other}; correct their rows in the inventory");
            return Err(Reason::AmbiguousHost.because(detail));
        }
        Ok(Some(first))
    }

    pub fn named(&self, name: &str) -> Option<&Host> {
        self.by_identity.find(&HostId::new(HostKind::Hostname, name).ok()?, &self.hosts)
    }

    /// Returns each column's variable, which is empty for one without a heading, and the sheet's separator.
    pub fn layout(&self) -> (Vec<&str>, u8) {
        match self.separator {
            Some(separator) => {
                (self.columns.iter().map(|name| name.as_deref().unwrap_or_default()).collect(), separator)
            }
            None => (vec!["name", "mac", "pool"], b','),
        }
    }

    pub(super) fn variable(&self, position: usize, name: &str) -> Option<&str> {
        let host = &self.hosts[position];
        match name {
            "mac" => host.macs().next(),
            "install_disk" => host.install_disk.as_deref(),
            _ => self.cells.get(&host.cells, self.column(name)?),
        }
    }

    pub(super) fn variable_names(&self) -> impl Iterator<Item = Text> {
        self.columns.iter().flatten().cloned()
    }

    /// The inventory is whole only if no error is added to `diagnostics`.
    pub(super) fn read(source: &Source, definition: &Definition, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let mut inventory = Self::default();
        if let Some(damage) = source.damage() {
            let finding = Diagnostic::of_file(
                Severity::Error,
                &source.name,
                "this is not UTF-8, and its encoding cannot be told",
            );
            let mut finding = finding.with_code(Code::Encoding).with_hint("save the sheet as \"CSV UTF-8\"");
            (finding.line, finding.column) = (damage.line, damage.column);
            diagnostics.push(finding);
            return inventory;
        }
        let Sheet { header, rows, most_rows } = match sheet::read(source) {
            Ok(sheet) => sheet,
            Err(fault) => {
                diagnostics.push(*fault);
                return inventory;
            }
        };
        let mut findings = RowFindings::new(source);
        inventory.read_header(&header, &mut findings);
        if !findings.has_errors() {
            // Growing step by step would leave holes in the heap that are as large as the inventory.
            inventory.hosts.reserve_exact(most_rows);
            inventory.cells = Cells::with_room_for(most_rows * inventory.columns.len(), source.text.len());
            for row in rows {
                inventory.add(&row, definition, &mut findings);
            }
            inventory.warn_of_shared_addresses(&mut findings);
        }
        diagnostics.extend(findings.finish());
        inventory
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.as_deref() == Some(name))
    }

    fn read_header(&mut self, header: &Row, findings: &mut RowFindings<'_>) {
        self.separator = Some(header.separator);
        for heading in header.cells() {
            let name = match &*squashed(heading) {
                own @ ("name" | "pool" | "mac" | "uuid" | "serial" | "configs" | "ip") => own.to_owned(),
                "installdisk" => "install_disk".to_owned(),
                _ => heading.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_"),
            };
            if matches!(&*name, "hosts" | "secret") {
                findings.error(
                    header.offset,
                    format!("`{name}` has a meaning of its own in templates"),
                    "rename the column",
                );
            } else if self.column(&name).is_some() {
                findings.error(
                    header.offset,
                    format!("two columns are named `{}`", printable(&name)),
                    "rename one of them",
                );
            }
            self.columns.push((!name.is_empty()).then(|| name.into()));
        }
        for (near, meant) in [("mac_address", "mac"), ("macs", "mac"), ("config", "configs")] {
            if self.column(near).is_some() && self.column(meant).is_none() {
                let message = format!("the column `{near}` is only a variable for templates");
                findings.add(
                    header.offset,
                    Severity::Warning,
                    Code::InventoryRow,
                    message,
                    &format!("did you mean `{meant}`?"),
                );
            }
        }
        if ["mac", "uuid", "serial"].iter().all(|name| self.column(name).is_none()) {
            let hint = "name a column exactly `mac`, `uuid` or `serial`";
            findings.error(header.offset, "no column tells the machines apart".into(), hint);
        }
    }

    fn add(&mut self, row: &Row, definition: &Definition, findings: &mut RowFindings<'_>) {
        let cells: Vec<_> = row.cells().collect();
        if cells.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
            let hint = "put quotes around a value that holds the separator";
            return findings.error(row.offset, "the row has more cells than the header".into(), hint);
        }
        if cells.iter().any(|cell| holds_a_row(cell, definition)) {
            let message = "a quote that opens in this row takes in the rows after it";
            return findings.error(row.offset, message.into(), "close it, or remove it");
        }
        if let Some(unnamed) =
            cells.iter().zip(&self.columns).position(|(cell, name)| !cell.is_empty() && name.is_none())
        {
            let message = format!("column {} has no heading, so its values are ignored", unnamed + 1);
            findings.add(row.offset, Severity::Warning, Code::InventoryRow, message, "give it a heading");
        }
        let cell = |name: &str| cells.get(self.column(name)?).copied().filter(|cell| !cell.is_empty());
        let mut fault = |message: String, hint: &str| findings.error(row.offset, message, hint);

        let Some(name) = cell("name") else {
            return fault("the row has no name".into(), "name the machine, or clear the row");
        };
        if !is_plain_name(name) {
            return fault(
                "a name may hold only letters, digits, `-`, `.` and `_`".into(),
                "use the machine's hostname",
            );
        }
        let asked = cell("pool").unwrap_or_default();
        let Some((pool, of_pool)) = definition.pools.get_key_value(asked) else {
            let message = if asked.is_empty() {
                "the row has no pool".into()
            } else {
                format!("there is no pool `{}`", printable(asked))
            };
            return findings.add(row.offset, Severity::Error, Code::UnknownPool, message, &definition.pool_hint(asked));
        };
        let identities = match identities(cell("mac"), cell("uuid"), cell("serial")) {
            Ok(identities) => identities,
            Err((message, hint)) => return fault(message, hint),
        };
        let install_disk = cell("install_disk").map(Text::from).or(of_pool.install_disk.clone());
        if let Some(Err(cause)) = install_disk.as_deref().map(check_disk) {
            return fault(cause.into(), "leave the cell empty for the pool's disk");
        }
        let configs = match cell("configs").unwrap_or_default().split_whitespace().map(within_directory).collect() {
            Ok(configs) => configs,
            Err(cause) => {
                return fault(format!("in `configs`, {cause}"), "keep the file beside fleet.yaml, or beneath it");
            }
        };
        let (position, offset) = (self.hosts.len(), row.offset);
        self.hosts.push(Host {
            name: name.into(),
            pool: pool.clone(),
            identities,
            install_disk,
            configs,
            position,
            offset,
            cells: self.cells.add_row(&cells),
        });
        self.index(position, findings);
    }

    fn index(&mut self, position: usize, findings: &mut RowFindings<'_>) {
        let host = &self.hosts[position];
        let hostname = HostId::new(HostKind::Hostname, &host.name);
        for identity in hostname.into_iter().chain(host.identities.iter().cloned()) {
            let Some(first) = self.by_identity.find(&identity, &self.hosts) else {
                self.by_identity.add(&identity, host);
                continue;
            };
            if first.position != position {
                let what = if identity.kind == HostKind::Hostname { "name" } else { identity.kind.as_str() };
                let value = printable(&identity.value);
                let message = format!(
                    "the {what} {value} is also that of {} on line {}",
                    first.name,
                    findings.line(first.offset)
                );
                findings.add(
                    host.offset,
                    Severity::Error,
                    Code::InventoryDuplicate,
                    message,
                    "each machine needs its own",
                );
            }
        }
    }

    fn warn_of_shared_addresses(&self, findings: &mut RowFindings<'_>) {
        let mut first_with = HashMap::new();
        for host in &self.hosts {
            let Some(address) = self.variable(host.position, "ip") else { continue };
            let first = *first_with.entry(address).or_insert(host);
            if first.position != host.position {
                let message = format!(
                    "the ip {} is also that of {} on line {}",
                    printable(address),
                    first.name,
                    findings.line(first.offset)
                );
                findings.add(
                    host.offset,
                    Severity::Warning,
                    Code::InventorySharedAddress,
                    message,
                    "give each machine its own",
                );
            }
        }
    }
}

/// Two stray quotes make one cell of all the rows between them, and those hosts would be lost.
fn holds_a_row(cell: &str, definition: &Definition) -> bool {
    cell.lines().skip(1).any(|line| {
        let fields: Vec<_> = line.split([',', ';', '\t']).collect();
        fields.len() > 2 && fields.iter().any(|field| definition.pools.contains_key(field.trim()))
    })
}

/// The error is a message and a hint.
fn identities(
    macs: Option<&str>,
    uuid: Option<&str>,
    serial: Option<&str>,
) -> Result<Box<[HostId]>, (String, &'static str)> {
    const AS_TEXT: &str = "format the column as text in the spreadsheet, and enter the value again";
    let macs = macs.iter().flat_map(|macs| macs.split_whitespace()).map(|mac| (HostKind::Mac, mac));
    let others = [(HostKind::Uuid, uuid), (HostKind::Serial, serial)];
    let mut all = Vec::new();
    for (kind, text) in macs.chain(others.into_iter().filter_map(|(kind, text)| Some((kind, text?)))) {
        if text.contains("E+") && text.replace(',', ".").parse::<f64>().is_ok() {
            return Err((format!("the {} has been rounded like a number", kind.as_str()), AS_TEXT));
        }
        let malformed =
            |cause| (format!("the {} is malformed: {cause}", kind.as_str()), "separate several MACs with spaces");
        all.push(HostId::new(kind, text).map_err(malformed)?);
    }
    if all.is_empty() {
        return Err((
            "the row has no mac, uuid or serial".into(),
            "fill in one, so that the machine can be recognised",
        ));
    }
    Ok(all.into())
}
