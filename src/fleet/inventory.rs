//! The inventory: one row for each machine.

mod duplicates;
mod header;
mod identities;
mod junk;
mod new_row;
mod read;
mod row;
mod unread;

use self::header::Header;
pub(super) use self::header::{is_password, variable_of};
pub use self::new_row::NewRow;
pub(super) use self::unread::Readers;
use super::bmc::BmcColumns;
use super::cells::{Cells, CellsOfRow};
use super::host_vars::HostVars;
use super::identity_index::IdentityIndex;
use crate::document::Text;
use crate::refusal::{Reason, Refusal};
use crate::resource::{HostId, HostKind};

#[derive(Default)]
pub struct Inventory {
    pub hosts: Vec<Host>,
    pub(super) host_vars: HostVars,
    /// There is one for each file.
    headers: Vec<Header>,
    cells: Cells,
    by_identity: IdentityIndex,
}

pub struct Host {
    pub name: Text,
    pub pool: Text,
    /// The MACs come first, and then the UUID and the serial. None is a placeholder.
    pub identities: Box<[HostId]>,
    /// This is the row's own disk, or else its pool's.
    pub install_disk: Option<Text>,
    /// This takes the place of the pool's image.
    pub(super) image: Option<Text>,
    /// These take the place of the pool's arguments.
    pub(super) kernel_arguments: Option<Text>,
    /// These are merged after the pool's.
    pub(super) configs: Box<[String]>,
    /// This is the host's place among the rows of all the files.
    pub(super) position: usize,
    /// This is the place of the row's file among the inventory's.
    pub(super) sheet: usize,
    /// This is where the row starts in that file.
    pub(super) offset: usize,
    cells: CellsOfRow,
}

impl Host {
    pub fn macs(&self) -> impl Iterator<Item = &str> {
        self.identities.iter().filter(|identity| identity.kind == HostKind::Mac).map(|identity| &*identity.value)
    }
}

impl Inventory {
    /// Finds the one host that any of the identities belongs to. No row has a placeholder, so that finds none.
    pub fn find(&self, named: &[HostId]) -> Result<Option<&Host>, Refusal> {
        let mut found = named.iter().filter_map(|identity| self.by_identity.find(identity, &self.hosts));
        let Some(first) = found.next() else { return Ok(None) };
        if let Some(other) = found.find(|other| other.position != first.position) {
            let names = format!("{} and {}", first.name, other.name);
            let detail = format!("the request names both {names}; correct their rows in the inventory");
            return Err(Reason::AmbiguousHost.because(detail));
        }
        Ok(Some(first))
    }

    pub fn named(&self, name: &str) -> Option<&Host> {
        self.by_identity.find(&HostId::new(HostKind::Hostname, name).ok()?, &self.hosts)
    }

    /// Returns the variable and the value of each filled cell, except for passwords.
    pub fn cells_of<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = (&'a str, &'a str)> {
        let shown = self.headers[host.sheet].columns().filter(|column| !is_password(&column.variable));
        shown.filter_map(|column| Some((&*column.variable, self.cells.get(&host.cells, column.index)?)))
    }

    /// Returns the variable of the column with this heading, whatever its case and spacing.
    pub fn column_named(&self, heading: &str) -> Option<&str> {
        self.headers.iter().find_map(|header| header.column_like(heading)).map(|column| &*column.variable)
    }

    /// Returns the cell as it was written, if it is filled.
    pub fn cell(&self, host: &Host, variable: &str) -> Option<&str> {
        self.cells.get(&host.cells, self.headers[host.sheet].column(variable)?.index)
    }

    /// Returns the first file's headings with their variables, and its separator. Either text may be empty.
    pub fn headings(&self) -> (Vec<(&str, &str)>, u8) {
        match self.headers.first() {
            Some(header) => (header.headings().collect(), header.separator),
            None => (["name", "mac", "pool"].map(|name| (name, name)).into(), b','),
        }
    }

    /// Returns what the row gives a template under this name.
    pub(super) fn variable(&self, position: usize, name: &str) -> Option<&str> {
        let host = &self.hosts[position];
        let column = self.headers[host.sheet].column(name).filter(|column| column.reaches_templates);
        match column.map_or(name, |column| &column.variable) {
            "mac" => host.macs().next(),
            "install_disk" => host.install_disk.as_deref(),
            _ => self.cells.get(&host.cells, column?.index),
        }
    }

    pub(super) fn bmc_columns(&self, host: &Host) -> &BmcColumns {
        &self.headers[host.sheet].bmc_columns
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.headers.iter().any(|header| header.column(name).is_some())
    }

    /// Returns the variable of each column that templates can read. Several files may repeat one.
    pub(super) fn variable_names(&self) -> impl Iterator<Item = Text> {
        let columns = self.headers.iter().flat_map(Header::columns);
        columns.filter(|column| column.reaches_templates).map(|column| column.variable.clone())
    }
}
