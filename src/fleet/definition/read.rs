//! Reading `fleet.yaml`, with a finding for each mistake.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Definition, FleetVersion, KIND, PoolDefinition, Reference, accept, filled, is_fleet, names_hint, settings,
};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Element, Entry, Findings, Severity, Source, Text};
use crate::fleet::bmc::BmcSettings;
use crate::fleet::declarations::{Declaration, Scope};
use crate::fleet::files::within_directory;
use crate::fleet::image::{Image, Release};
use crate::fleet::variables::{self, Variables};
use crate::resource::{self, Fields, Provisioning};

const SPEC_KEYS: [&str; 12] = [
    "inventory",
    "hostVars",
    "vars",
    "checkIn",
    "armFor",
    "defaultPool",
    "strangers",
    "showColumns",
    "bmc",
    "images",
    "pools",
    "accept",
];

impl Definition {
    /// A definition comes back only if there is no error.
    pub fn read(source: Source, diagnostics: &mut Vec<Diagnostic>) -> Option<Self> {
        let source = Arc::new(source);
        let mut reader = Reader { source: &source, diagnostics: Vec::new(), vars_scopes: Vec::new() };
        let definition = reader.file();
        let valid = !reader.diagnostics.iter().any(Diagnostic::is_error);
        diagnostics.append(&mut reader.diagnostics);
        definition.filter(|_| valid)
    }
}

pub(super) struct Reader<'a> {
    pub source: &'a Arc<Source>,
    pub diagnostics: Vec<Diagnostic>,
    vars_scopes: Vec<Scope>,
}

impl Reader<'_> {
    fn file(&mut self) -> Option<Definition> {
        self.diagnostics.extend(self.source.damage());
        let objects = match resource::objects(&self.source.text) {
            Ok(objects) => objects,
            Err(error) => {
                self.diagnostics.push(self.source.syntax_error(&error));
                return None;
            }
        };
        let mut fleet = None;
        let mut provisionings = BTreeMap::new();
        for object in &objects {
            self.diagnostics.extend(repeated_keys(self.source, object));
            if object.text_at(&["kind"]) == "Provisioning" {
                let (provisioning, mut findings) = Provisioning::read(object);
                if let Some(Err(cause)) = provisioning.os_download_url.as_deref().map(Release::of_provisioning) {
                    Fields::root(object, &mut findings).object("spec").error("provisioningOSDownloadURL", cause);
                }
                self.diagnostics.extend(self.source.locate_all(object, &findings));
                provisionings.insert(resource::name_of(object).to_owned(), provisioning);
            } else if is_fleet(object) && fleet.is_none() {
                fleet = Some(self.fleet(object));
            } else {
                let hint = "put a MachineConfig in a file of its own, and list that under a pool's `configs`";
                self.error(object, "fleet.yaml holds one Fleet, and beside it only Provisioning objects", hint);
            }
        }
        Some(Definition { provisionings, ..fleet? })
    }

    fn fleet(&mut self, object: &Element) -> Definition {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        root.only(&["apiVersion", "kind", "metadata", "spec"], Severity::Error);
        let version = settings::version(&mut root);
        if *root.text("kind") != *KIND {
            root.error("kind", format!("a Fleet has `kind: {KIND}`")).code(Code::FleetField);
        }
        let name = root.object("metadata").text("name");
        let mut spec = root.object("spec");
        spec.only(&SPEC_KEYS, Severity::Error);
        let has_host_vars = !spec.text("hostVars").is_empty();
        let host_vars = spec.node.get("hostVars").filter(|_| has_host_vars).and_then(|path| self.reference(path));
        let images = self.images(spec.object("images").node);
        let variables = self.vars(spec.object("vars").node);
        let bmc = BmcSettings::read(&mut spec, None);
        let mut pools = BTreeMap::new();
        for entry in spec.object("pools").node.entries() {
            self.check_name("a pool", entry);
            pools.insert(Text::from(&*entry.key), self.pool(entry, version, &variables, &images, bmc.as_ref()));
        }
        if pools.is_empty() && !spec.findings.has_errors() {
            let hint = "add one, such as `pools: {worker: {configs: [base.bu]}}`";
            spec.error("pools", "the fleet has no pool").code(Code::FleetField).hint(hint);
        }
        let definition = Definition {
            version,
            name,
            inventory: spec.node.get("inventory").map(|listed| self.sheets(listed, &pools)).unwrap_or_default(),
            host_vars,
            check_in: settings::check_in(&mut spec, version),
            arm_for: settings::arm_for(&mut spec, version),
            default_pool: default_pool(&mut spec, &pools, version),
            strangers: settings::strangers(&mut spec, version, pools.values().any(|pool| pool.image.is_some())),
            show_columns: settings::show_columns(&mut spec),
            images,
            pools,
            provisionings: BTreeMap::new(),
            vars_scopes: std::mem::take(&mut self.vars_scopes),
            acceptances: accept::acceptances(&mut spec, self.source),
            source: self.source.clone(),
        };
        self.diagnostics.extend(self.source.locate_all(object, &findings));
        definition
    }

    fn images(&mut self, section: &Element) -> BTreeMap<Text, Image> {
        let mut images = BTreeMap::new();
        for entry in section.entries() {
            self.check_name("an image", entry);
            let mut findings = Findings::default();
            images.insert(Text::from(&*entry.key), Image::read(&entry.node, self.source, &mut findings));
            self.add_beneath(&format!("images.{}", printable(&entry.key)), &entry.node, &findings);
        }
        images
    }

    pub fn vars(&mut self, mapping: &Element) -> Variables {
        self.vars_scopes.push(Declaration::all_in(self.source, mapping));
        variables::read(self.source, mapping, &mut self.diagnostics)
    }

    fn check_name(&mut self, what: &str, entry: &Entry) {
        if !resource::is_plain_name(&entry.key) {
            let message = format!("{what}'s name may hold only letters, digits, `-`, `.` and `_`");
            let finding = self.source.at(entry.key_span.range().start, Severity::Error, &message);
            self.diagnostics.push(finding.with_code(Code::FleetField));
        }
    }

    /// Adds the findings about the object at `spec.<path>`.
    pub fn add_beneath(&mut self, path: &str, object: &Element, findings: &Findings) {
        for mut diagnostic in self.source.locate_all(object, findings) {
            diagnostic.field = format!("spec.{path}.{}", diagnostic.field).trim_end_matches('.').into();
            self.diagnostics.push(diagnostic);
        }
    }

    pub fn reference(&mut self, path: &Element) -> Option<Reference> {
        match within_directory(path.text()?) {
            Ok(normal) => Some(Reference { path: normal, offset: path.span.range().start }),
            Err(cause) => {
                self.error(path, cause, "keep the file beside fleet.yaml, or in a folder beneath it");
                None
            }
        }
    }

    pub fn error(&mut self, element: &Element, message: &str, hint: &str) {
        let finding = self.source.at(element.span.range().start, Severity::Error, message);
        self.diagnostics.push(finding.with_code(Code::FleetField).with_hint(hint));
    }
}

/// YAML would keep only the last, and so drop a whole pool without a word.
pub(in crate::fleet) fn repeated_keys(source: &Source, element: &Element) -> Vec<Diagnostic> {
    let mut faults: Vec<_> = element.items().iter().flat_map(|item| repeated_keys(source, item)).collect();
    for entry in element.all_entries() {
        if entry.shadowed {
            let fault = source.at(entry.key_span.range().start, Severity::Error, "this key is repeated further down");
            faults.push(fault.with_code(Code::RepeatedKey).with_hint("keep only one"));
        }
        faults.extend(repeated_keys(source, &entry.node));
    }
    faults
}

fn default_pool(spec: &mut Fields<'_>, pools: &BTreeMap<Text, PoolDefinition>, version: FleetVersion) -> Option<Text> {
    let name = filled(spec.text("defaultPool"))?;
    let Some(pool) = pools.get(&name) else {
        spec.error("defaultPool", "there is no such pool").code(Code::UnknownPool).hint(names_hint(&name, pools));
        return None;
    };
    if version == FleetVersion::V1beta1 && pool.runs_from_memory_unasked() {
        spec.error("defaultPool", "this pool has an image and no installDisk, so its machines would run from memory")
            .code(Code::NoInstallDisk)
            .hint("give the pool an `installDisk`, or `live: true` if that is meant");
    }
    Some(name)
}
