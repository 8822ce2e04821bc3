//! What a template sees: the fleet's and the pool's variables, a host's cells and `hostVars`, and `hosts`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::definition::Definition;
use super::inventory::{Host, Inventory};
use super::mapping::Mapping;
use crate::document::{Code, Data, Diagnostic, Element, Entry, Severity, Source, Text};

/// The server gives these their values.
pub(super) const RESERVED: [&str; 5] = ["name", "pool", "mac", "hosts", "secret"];

pub(super) type Variables = BTreeMap<Text, Value>;

pub(super) fn read(source: &Source, vars: &Element, diagnostics: &mut Vec<Diagnostic>) -> Variables {
    let mut variables = Variables::new();
    for entry in vars.entries().filter(|entry| !entry.node.is_null()) {
        if RESERVED.contains(&&*entry.key) {
            let message = format!("`{}` has a meaning of its own in templates", entry.key);
            let finding = source.at(entry.key_span.range().start, Severity::Error, &message);
            diagnostics.push(finding.with_code(Code::FleetField).with_hint("give the variable another name"));
        }
        variables.insert(name_of(source, entry).into(), value_of(source, &entry.node));
    }
    variables
}

/// YAML reads the keys `n` and `on` as booleans.
pub(super) fn name_of<'a>(source: &'a Source, entry: &'a Entry) -> &'a str {
    match &*entry.key {
        "true" | "false" => source.slice(entry.key_span).trim_matches(['"', '\'']),
        key => key,
    }
}

/// A scalar prints as it was written: `no`, `0644` and `1.10` stay text.
pub(super) fn value_of(source: &Source, element: &Element) -> Value {
    let written = source.slice(element.span);
    match &element.data {
        Data::Null => Value::UNDEFINED,
        Data::Text(text) => Value::from(&**text),
        Data::Bool(flag) if written.eq_ignore_ascii_case(&flag.to_string()) => (*flag).into(),
        Data::Int(number) if written == number.to_string() => (*number).into(),
        Data::Bool(_) | Data::Int(_) | Data::Number(_) => written.into(),
        Data::List(items) => Value::from_object(items.iter().map(|item| value_of(source, item)).collect::<Vec<_>>()),
        Data::Map(_) => {
            let fields = element.entries().map(|entry| (name_of(source, entry), value_of(source, &entry.node)));
            Value::from_object(fields.collect::<Mapping>())
        }
    }
}

/// The variables of one machine.
#[derive(Clone)]
pub(super) struct HostVariables {
    pub pool: Text,
    of_pool: Arc<Variables>,
    inventory: Arc<Inventory>,
    /// A pool that is rendered alone has no row.
    pub position: Option<usize>,
    /// The inventory has each row's disk, and this is for a machine without a row.
    pool_disk: Option<Text>,
}

/// Two machines with the same origin for a variable have the same value. Comparing the values would not do, since
/// MiniJinja takes `true` for `1`.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Cell(Text),
    /// Equal values of `hostVars` have one number.
    HostVars(usize),
    /// No two rows have the same `macs`.
    Row(usize),
    Pool(Text),
    Unset,
}

impl HostVariables {
    pub fn origin(&self, name: &str) -> Origin {
        if name == "pool" {
            Origin::Pool(self.pool.clone())
        } else if let Some(cell) = self.cell(name) {
            Origin::Cell(cell.into())
        } else if let Some((number, _)) = self.host_var(name) {
            Origin::HostVars(number)
        } else if self.of_pool.contains_key(name) {
            Origin::Pool(self.pool.clone())
        } else {
            self.owner_of_macs(name).map_or(Origin::Unset, |host| Origin::Row(host.position))
        }
    }

    pub fn new(definition: &Definition, inventory: &Arc<Inventory>, pool: &Text, position: Option<usize>) -> Self {
        let defined = definition.pools.get(pool);
        let of_pool = defined.map(|pool| pool.variables.clone()).unwrap_or_default();
        let pool_disk = defined.and_then(|pool| pool.install_disk.clone());
        Self { pool: pool.clone(), of_pool, inventory: inventory.clone(), position, pool_disk }
    }

    /// Returns the variables of each row.
    pub fn all(definition: &Definition, inventory: &Arc<Inventory>) -> Vec<Self> {
        inventory.hosts.iter().map(|host| Self::new(definition, inventory, &host.pool, Some(host.position))).collect()
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        let macs = |host: &Host| Value::from_object(host.macs().map(Value::from).collect::<Vec<_>>());
        self.written(name).or_else(|| self.owner_of_macs(name).map(macs))
    }

    /// Returns what the fleet's files give under this name.
    fn written(&self, name: &str) -> Option<Value> {
        if name == "pool" {
            return Some(self.pool.clone().into());
        }
        let nested = || self.host_var(name).map(|(_, value)| value).or_else(|| self.of_pool.get(name)).cloned();
        self.cell(name).map(Value::from).or_else(nested)
    }

    fn host_var(&self, name: &str) -> Option<(usize, &Value)> {
        self.inventory.host_vars.get(self.position?, name)
    }

    /// A fleet may have a column or a variable `macs` of its own, and that keeps its meaning.
    fn owner_of_macs(&self, name: &str) -> Option<&Host> {
        let position = self.position.filter(|_| name == "macs" && !self.inventory.has_column(name))?;
        self.inventory.hosts.get(position)
    }

    fn cell(&self, name: &str) -> Option<&str> {
        match self.position {
            Some(position) => self.inventory.variable(position, name),
            None => self.pool_disk.as_deref().filter(|_| name == "install_disk"),
        }
    }

    pub fn names(&self) -> Vec<Text> {
        let mut names: Vec<_> = self.inventory.variable_names().chain(self.of_pool.keys().cloned()).collect();
        names.extend(self.position.into_iter().flat_map(|position| self.inventory.host_vars.names(position)).cloned());
        names.extend(["pool".into(), "macs".into()]);
        names.sort();
        names.dedup();
        names
    }
}

impl Object for HostVariables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get(key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(
            self.names().into_iter().filter(|name| self.written(name).is_some()).map(Value::from).collect(),
        )
    }
}

impl fmt::Debug for HostVariables {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("HostVariables").field("pool", &self.pool).finish_non_exhaustive()
    }
}
