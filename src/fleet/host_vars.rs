//! `spec.hostVars`: a folder in which NAME.yaml holds the values of one host, which may be nested.

use std::collections::{HashMap, HashSet};

use minijinja::Value;

use super::config_cache::in_fleet_terms;
use super::declarations::{Declaration, Scope};
use super::definition::{Definition, repeated_keys};
use super::files::FleetFiles;
use super::inventory::{Host, Inventory, variable_of};
use super::variables::{RESERVED, name_of, value_of};
use crate::document::text::printable;
use crate::document::{
    self, Code, Diagnostic, Element, MAX_BYTES, Severity, Source, Text, has_extension, json, nearest,
};
use crate::ignition::content::sha256_hex;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// The server acts on these columns, and would not on a variable of the same name.
const ONLY_IN_A_ROW: [&str; 3] = ["install_disk", "kernel_arguments", "configs"];
/// Only this many files without a host are named, since each name is compared with every host's.
const STRAYS_SHOWN: usize = 10;

#[derive(Default)]
pub(super) struct HostVars {
    /// Each distinct value is held once, however many hosts have it.
    values: Vec<Value>,
    /// By the position of its host, each file's variables are here in order, with their places in `values`.
    of_hosts: HashMap<usize, Box<[(Text, usize)]>>,
}

impl HostVars {
    /// Returns the value with a number that is the same for every equal one.
    pub fn get(&self, position: usize, name: &str) -> Option<(usize, &Value)> {
        let variables = self.of_hosts.get(&position)?;
        let (_, number) = variables[variables.binary_search_by_key(&name, |(name, _)| name).ok()?];
        Some((number, &self.values[number]))
    }

    pub fn names(&self, position: usize) -> impl Iterator<Item = &Text> {
        self.of_hosts.get(&position).into_iter().flatten().map(|(name, _)| name)
    }
}

/// Returns the values, and the scope of each file that is the first to set one of its variables.
pub(super) fn read(
    definition: &Definition,
    inventory: &Inventory,
    files: &mut dyn FleetFiles,
    findings: &mut Vec<Diagnostic>,
) -> (HostVars, Vec<Scope>) {
    let Some(folder) = &definition.host_vars else { return Default::default() };
    let names = files.folder(&folder.path).unwrap_or_else(|cause| {
        let message = format!("cannot use `hostVars`: {}", in_fleet_terms(&cause));
        findings.push(definition.finding_at(folder.offset, Severity::Error, &message));
        Vec::new()
    });
    // A row with an error has no host, and its file would only draw a second finding.
    let is_inventory_whole = !findings.iter().any(Diagnostic::is_error);
    let mut reader = Reader::default();
    let mut strays = Vec::new();
    for name in names {
        let path = format!("{}/{name}", folder.path);
        match stem(&name).and_then(|stem| inventory.named(stem)) {
            Some(host) if reader.bytes <= MAX_BYTES => {
                findings.extend(reader.add(host, &path, files).err().into_iter().flatten())
            }
            Some(_) => break,
            None if is_inventory_whole && is_meant(&name, inventory) => strays.push((files.shown(&path), name)),
            None => {}
        }
    }
    if reader.bytes > MAX_BYTES {
        let message = format!("the values of `hostVars` are past the size limit of {} MiB in all", MAX_BYTES >> 20);
        findings.push(definition.finding_at(folder.offset, Severity::Error, &message).with_code(Code::HostVars));
    }
    findings.extend(stray_warnings(&strays, inventory));
    findings.extend(subfolder_warnings(&folder.path, inventory, files));
    (reader.host_vars, reader.scopes)
}

fn stem(file_name: &str) -> Option<&str> {
    file_name.rsplit_once('.').filter(|_| has_extension(file_name, &EXTENSIONS)).map(|(stem, _)| stem)
}

/// A README is no mistake, but `w01` and `w01.yaml.txt` are meant for a host.
fn is_meant(file_name: &str, inventory: &Inventory) -> bool {
    let without_txt = file_name.strip_suffix(".txt").unwrap_or(file_name);
    stem(without_txt).is_some() || inventory.named(without_txt).is_some()
}

fn stray_warnings(strays: &[(String, String)], inventory: &Inventory) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (shown, name) in strays.iter().take(STRAYS_SHOWN) {
        let hint = match nearest(stem(name).unwrap_or(name), inventory.hosts.iter().map(|host| &*host.name)) {
            Some(meant) => format!("did you mean `{meant}.yaml`?"),
            None => "name it NAME.yaml for a row of the inventory, or remove it".into(),
        };
        let warning = Diagnostic::of_file(Severity::Warning, shown, "this file is named for no host, so it is ignored");
        warnings.push(warning.with_code(Code::HostVars).with_hint(hint));
    }
    if let Some(last) = warnings.last_mut().filter(|_| strays.len() > STRAYS_SHOWN) {
        last.message += &format!(" (and {} more like this)", strays.len() - STRAYS_SHOWN);
    }
    warnings
}

/// Ansible reads a host's folder too, so people write one.
fn subfolder_warnings(folder: &str, inventory: &Inventory, files: &mut dyn FleetFiles) -> Vec<Diagnostic> {
    let names = files.subfolders(folder).unwrap_or_default();
    let mut warnings = Vec::new();
    for name in names {
        let path = format!("{folder}/{name}");
        let is_for_a_host = |stem: &str| inventory.named(stem).or_else(|| inventory.named(&name)).is_some();
        let has_values =
            files.folder(&path).unwrap_or_default().iter().filter_map(|file| stem(file)).any(is_for_a_host);
        if has_values && warnings.len() < STRAYS_SHOWN {
            let message = "`hostVars` does not look into this folder, so no host gets its values";
            let warning = Diagnostic::of_file(Severity::Warning, &files.shown(&path), message);
            warnings.push(warning.with_code(Code::HostVars).with_hint("put a host's values in NAME.yaml, beside it"));
        }
    }
    warnings
}

#[derive(Default)]
struct Reader {
    host_vars: HostVars,
    scopes: Vec<Scope>,
    /// Each value's number is here by the digest of its JSON.
    numbers: HashMap<String, usize>,
    /// Each variable's name is held once.
    names: HashSet<Text>,
    /// Each variable is here with the placeholders that it has been seen with.
    declared: HashSet<(Text, Vec<String>)>,
    bytes: usize,
}

impl Reader {
    fn add(&mut self, host: &Host, path: &str, files: &mut dyn FleetFiles) -> Result<(), Vec<Diagnostic>> {
        let shown = files.shown(path);
        let of_file = |message: String| Diagnostic::of_file(Severity::Error, &shown, message);
        if self.host_vars.of_hosts.contains_key(&host.position) {
            let fault = of_file(format!("{} has another file in this folder", host.name));
            return Err(vec![fault.with_code(Code::HostVars).with_hint("keep only one")]);
        }
        let unreadable =
            |cause| vec![of_file(format!("cannot read it: {}", in_fleet_terms(&cause))).with_code(Code::Unreadable)];
        let bytes = files.read(path).map_err(unreadable)?;
        let source = Source::new(&shown, &bytes).map_err(|fault| vec![*fault])?;
        let mapping = parse(&source)?;

        let mut variables = Vec::new();
        for entry in mapping.entries().filter(|entry| !entry.node.is_null()) {
            variables.push((self.shared_name(name_of(&source, entry)), self.number_of(value_of(&source, &entry.node))));
        }
        variables.sort();
        self.host_vars.of_hosts.insert(host.position, variables.into());
        self.keep_if_new(Declaration::all_in(&source, &mapping));
        Ok(())
    }

    fn shared_name(&mut self, name: &str) -> Text {
        let shared = self.names.get(name).cloned().unwrap_or_else(|| name.into());
        self.names.insert(shared.clone());
        shared
    }

    fn number_of(&mut self, value: Value) -> usize {
        let written = json::compact(&value);
        self.bytes += written.len();
        *self.numbers.entry(sha256_hex(written.as_bytes())).or_insert_with(|| {
            self.host_vars.values.push(value);
            self.host_vars.values.len() - 1
        })
    }

    /// One mistake that is copied into every file is then reported once.
    fn keep_if_new(&mut self, scope: Scope) {
        let known = self.declared.len();
        self.declared.extend(scope.iter().map(|variable| (variable.name.clone(), variable.placeholders.clone())));
        if self.declared.len() > known {
            self.scopes.push(scope);
        }
    }
}

/// Returns the file's one mapping, or null if the file is empty.
fn parse(source: &Source) -> Result<Element, Vec<Diagnostic>> {
    if let Some(mut damage) = source.damage() {
        damage.severity = Severity::Error;
        return Err(vec![damage]);
    }
    let mut documents = Vec::new();
    document::each_document(&source.text, |root| documents.push(root))
        .map_err(|error| vec![source.syntax_error(&error)])?;
    let mut documents = documents.into_iter();
    let root = documents.next().unwrap_or_default();
    let mut faults = repeated_keys(source, &root);
    let mut refuse = |offset, message: &str, hint: &str| {
        faults.push(source.at(offset, Severity::Error, message).with_code(Code::HostVars).with_hint(hint));
    };
    if let Some(second) = documents.next() {
        refuse(second.span.range().start, "a host's file holds one document", "remove the `---` above");
    }
    if !root.is_map() && !root.is_null() {
        let message = format!("expected a mapping of variables, found {}", root.kind_name());
        refuse(root.span.range().start, &message, "write each variable as `name: value`");
    }
    for entry in root.entries() {
        let offset = entry.key_span.range().start;
        if RESERVED.contains(&&*entry.key) {
            refuse(
                offset,
                &format!("`{}` has a meaning of its own in templates", entry.key),
                "give the variable another name",
            );
        } else if ONLY_IN_A_ROW.contains(&&*variable_of(&entry.key)) {
            let message = format!("the server takes `{}` only from a host's row or its pool", printable(&entry.key));
            refuse(offset, &message, "put it in a column of the inventory");
        }
    }
    if faults.is_empty() { Ok(root) } else { Err(faults) }
}
