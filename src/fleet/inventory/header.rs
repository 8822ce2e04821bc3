//! A sheet's headings, and the variable that each column is.

use std::collections::HashMap;

use crate::document::text::printable;
use crate::document::{Code, Severity, Text};
use crate::fleet::bmc::BmcColumns;
use crate::fleet::definition::{FleetVersion, SheetDefinition};
use crate::fleet::grouped_findings::RowFindings;
use crate::fleet::sheet::{Row, squashed};

/// Templates get these under exactly these names, so `vars` may have a `Name` of its own.
const EXACT_NAMES: [&str; 3] = ["name", "pool", "mac"];
const MAX_COLUMNS: usize = 1000;

#[derive(Default)]
pub(super) struct Header {
    pub file: String,
    /// A row that names no pool is in this one.
    pub pool: Option<Text>,
    pub separator: u8,
    pub offset: usize,
    /// These are as they were written, with an empty one for a column that has none.
    headings: Vec<Text>,
    columns: Vec<Column>,
    /// Each name that finds a column is here in lower case, with the column's place in `columns`.
    by_name: HashMap<String, usize>,
    /// A vendor's sheet may have a column for each port.
    pub mac_indexes: Vec<usize>,
    pub bmc_columns: BmcColumns,
}

pub(super) struct Column {
    pub variable: Text,
    /// This is the place of the column's cell in a row.
    pub index: usize,
    pub reaches_templates: bool,
}

impl Header {
    pub fn read(row: &Row, sheet: &SheetDefinition, version: FleetVersion, findings: &mut RowFindings<'_>) -> Self {
        let mut headings: Vec<Text> = row.cells().map(Text::from).collect();
        // A spreadsheet may save thousands of empty columns.
        headings.truncate(headings.iter().rposition(|heading| !heading.is_empty()).map_or(0, |last| last + 1));
        let mut header = Self {
            file: sheet.file.path.clone(),
            pool: sheet.pool.clone(),
            separator: row.separator,
            offset: row.offset,
            ..Self::default()
        };
        if headings.len() > MAX_COLUMNS {
            let message = format!("the header is past the limit of {MAX_COLUMNS} columns");
            findings.error(row.offset, message, "give each machine a row, and not a column");
            return header;
        }
        for (name, index) in names(&headings, sheet) {
            if variable_of(name) == "mac" && sheet.maps("mac") && !header.mac_indexes.is_empty() {
                header.mac_indexes.push(index);
            } else if let Err(message) = header.add(name, index, version) {
                findings.error(row.offset, message, "rename the column");
            }
        }
        header.headings = headings;
        header.warn_of_near_misses(findings);
        header
    }

    /// Finds a column by the name that a template uses. Like a heading, that may be in any case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        if let Some(place) = self.by_name.get(name) {
            return Some(&self.columns[*place]);
        }
        let column = &self.columns[*self.by_name.get(&name.to_lowercase())?];
        (!EXACT_NAMES.contains(&&*column.variable)).then_some(column)
    }

    /// Finds a column by its variable or its heading, whatever the case and spacing.
    pub fn column_like(&self, name: &str) -> Option<&Column> {
        let wanted = squashed(name);
        self.column(&variable_of(name))
            .or_else(|| self.columns().find(|column| squashed(&column.variable) == wanted))
            .or_else(|| self.columns().find(|column| squashed(self.heading(column.index)) == wanted))
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter()
    }

    /// Returns each name, in lower case, by which a template can read the column.
    pub fn names_of<'a>(&'a self, column: &'a Column) -> impl Iterator<Item = &'a str> {
        let own = self.by_name.iter().filter(|(_, place)| self.columns[**place].variable == column.variable);
        own.map(|(name, _)| name.as_str())
    }

    pub fn heading(&self, index: usize) -> &str {
        self.headings.get(index).map_or("", |heading| heading)
    }

    /// Returns each heading with its variable.
    pub fn headings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headings.iter().enumerate().map(|(index, heading)| {
            let column = self.columns().find(|column| column.index == index);
            (&**heading, column.map_or("", |column| &column.variable))
        })
    }

    /// Returns the variable of the leftmost column that has one.
    pub fn first_variable(&self) -> &str {
        self.columns().min_by_key(|column| column.index).map_or("", |column| &column.variable)
    }

    /// Returns how many cells a row needs to reach the last heading.
    pub fn width(&self) -> usize {
        self.headings.len()
    }

    fn add(&mut self, name: &str, index: usize, version: FleetVersion) -> Result<(), String> {
        let variable = variable_of(name);
        if matches!(&*variable, "hosts" | "secret") {
            return Err(format!("`{variable}` has a meaning of its own in templates"));
        }
        if variable == "mac" {
            self.mac_indexes.push(index);
        }
        if self.by_name.contains_key(&variable) {
            return Err(format!("two columns are named `{}`", printable(&variable)));
        }
        if let (Err(column), FleetVersion::V1beta1) = (self.bmc_columns.offer(&variable), version) {
            return Err(format!("two columns are named `{column}`"));
        }
        self.by_name.insert(variable.clone(), self.columns.len());
        self.by_name.insert(snake_case(name), self.columns.len());
        let reaches_templates = version == FleetVersion::V1alpha1 || !is_bmc(&variable);
        self.columns.push(Column { variable: variable.into(), index, reaches_templates });
        Ok(())
    }

    fn warn_of_near_misses(&self, findings: &mut RowFindings<'_>) {
        for (near, meant) in [("mac_address", "mac"), ("macs", "mac"), ("config", "configs")] {
            if self.column(near).is_some() && self.column(meant).is_none() {
                let message = format!("the column `{near}` is only a variable for templates");
                findings.add(
                    self.offset,
                    Severity::Warning,
                    Code::InventoryRow,
                    message,
                    &format!("did you mean `{meant}`?"),
                );
            }
        }
    }
}

/// Returns each name with the index of its column, those of `columns:` first and in its order. Any other column is
/// named by its heading, unless `columns:` has given that name away.
fn names<'a>(headings: &'a [Text], sheet: &'a SheetDefinition) -> Vec<(&'a str, usize)> {
    let mut names = Vec::new();
    for (name, heading) in &sheet.columns {
        let indexes = (0..headings.len()).filter(|index| squashed(&headings[*index]) == squashed(heading));
        names.extend(indexes.map(|index| (&**name, index)));
    }
    for (index, heading) in headings.iter().enumerate() {
        let is_mapped = names.iter().any(|(_, mapped)| *mapped == index);
        if !heading.is_empty() && !is_mapped && !sheet.maps(&variable_of(heading)) {
            names.push((heading, index));
        }
    }
    names
}

/// Returns the name that a heading has in templates and in listings.
pub(in crate::fleet) fn variable_of(heading: &str) -> String {
    match &*squashed(heading) {
        own @ ("name" | "pool" | "mac" | "uuid" | "serial" | "configs" | "ip" | "image") => own.to_owned(),
        "installdisk" => "install_disk".to_owned(),
        "kernelarguments" => "kernel_arguments".to_owned(),
        _ => snake_case(heading),
    }
}

fn snake_case(heading: &str) -> String {
    heading.to_lowercase().split_whitespace().collect::<Vec<_>>().join("_")
}

pub(super) fn is_bmc(variable: &str) -> bool {
    variable.starts_with("bmc")
}

/// Vendors' sheets carry each BMC's first password, under headings of their own.
pub(in crate::fleet) fn is_password(variable: &str) -> bool {
    let has_part = ["passw", "passphrase", "pwd", "secret", "token"].iter().any(|part| variable.contains(part));
    has_part || variable.ends_with("pass") || variable.ends_with("pw")
}
