//! `spec.inventory`: the files that list the machines, and how to read each.

use std::collections::BTreeMap;

use super::read::Reader;
use super::{PoolDefinition, Reference, filled, names_hint};
use crate::document::{Code, Data, Element, Findings, Severity, Text};
use crate::fleet::inventory::variable_of;
use crate::fleet::variables::name_of;
use crate::resource::Fields;

const FORMS: &str = "write `hosts.csv`, or `{file: vendor.csv, pool: worker, columns: {name: Hostname}}`";

pub struct SheetDefinition {
    pub file: Reference,
    /// A row that names no pool is in this one.
    pub pool: Option<Text>,
    /// Each variable is here with the heading that holds it. Only `mac` may be here more than once.
    pub columns: Vec<(Text, Text)>,
}

impl SheetDefinition {
    /// Whether `columns` says which heading holds the variable.
    pub fn maps(&self, variable: &str) -> bool {
        self.columns.iter().any(|(name, _)| variable_of(name) == variable)
    }
}

impl Reader<'_> {
    pub fn sheets(&mut self, listed: &Element, pools: &BTreeMap<Text, PoolDefinition>) -> Vec<SheetDefinition> {
        let entries = match &listed.data {
            Data::List(items) => items,
            Data::Text(path) if path.is_empty() => &[][..],
            _ => std::slice::from_ref(listed),
        };
        let mut sheets: Vec<SheetDefinition> = Vec::new();
        for entry in entries {
            let Some(sheet) = self.sheet(entry, pools) else { continue };
            if sheets.iter().any(|earlier| earlier.file.path == sheet.file.path) {
                self.error(entry, "this file is in the inventory already", "list it once");
            }
            sheets.push(sheet);
        }
        sheets
    }

    fn sheet(&mut self, entry: &Element, pools: &BTreeMap<Text, PoolDefinition>) -> Option<SheetDefinition> {
        if entry.text().is_some() {
            return Some(SheetDefinition { file: self.reference(entry)?, pool: None, columns: Vec::new() });
        }
        let mut findings = Findings::default();
        let mut sheet = Fields::root(entry, &mut findings);
        sheet.only(&["file", "pool", "columns"], Severity::Error);
        let pool = filled(sheet.text("pool"));
        if let Some(pool) = pool.as_ref().filter(|pool| !pools.contains_key(*pool)) {
            sheet.error("pool", "there is no such pool").code(Code::UnknownPool).hint(names_hint(pool, pools));
        }
        let columns = self.columns(sheet.object("columns").node);
        self.add_beneath("inventory", entry, &findings);
        let Some(file) = entry.get("file").filter(|file| file.text().is_some()) else {
            self.error(entry, "an entry of the inventory needs a file", FORMS);
            return None;
        };
        Some(SheetDefinition { file: self.reference(file)?, pool, columns })
    }

    fn columns(&mut self, mapping: &Element) -> Vec<(Text, Text)> {
        let mut columns = Vec::new();
        for entry in mapping.entries() {
            let name = name_of(self.source, entry);
            let headings = match entry.node.items() {
                several @ [_, ..] if variable_of(name) == "mac" => several,
                _ => std::slice::from_ref(&entry.node),
            };
            for heading in headings {
                match &heading.data {
                    Data::Text(text) if !text.trim().is_empty() => columns.push((name.into(), text.clone())),
                    // YAML reads the heading `No` as a boolean.
                    Data::Bool(_) | Data::Int(_) => columns.push((name.into(), self.source.slice(heading.span).into())),
                    _ => {
                        let hint =
                            "write `serial: Service Tag`, in quotes if it starts with `#`; only `mac` takes a list";
                        self.error(heading, "expected one heading of the sheet", hint);
                    }
                }
            }
        }
        columns
    }
}
