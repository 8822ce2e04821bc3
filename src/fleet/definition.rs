//! `fleet.yaml`: the pools, and what holds for the whole fleet.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::files::within_directory;
use super::image::{Image, Release, check_kernel_argument};
use super::variables::{self, Variables};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Element, Entry, Findings, Severity, Source, Text, nearest};
use crate::resource::{self, Fields, OWN_GROUP, Provisioning};

pub const FLEET_FILE: &str = "fleet.yaml";
const KIND: &str = "Fleet";

pub struct Definition {
    pub name: Text,
    pub inventory: Option<Reference>,
    pub check_in: bool,
    /// Machines that the inventory lacks get this pool. Without it they wait.
    pub default_pool: Option<Text>,
    pub images: BTreeMap<Text, Image>,
    pub pools: BTreeMap<Text, PoolDefinition>,
    /// Each Provisioning object of the file, by name.
    pub provisionings: BTreeMap<String, Provisioning>,
    pub(super) source: Arc<Source>,
}

pub struct PoolDefinition {
    pub configs: Vec<Reference>,
    pub image: Option<Text>,
    /// These are for the network boot, and not for the installed system.
    pub kernel_arguments: Vec<Text>,
    /// Without one, the pool's machines run from memory.
    pub install_disk: Option<Text>,
    /// The fleet's variables, with the pool's own over them.
    pub(super) variables: Arc<Variables>,
    pub(super) offset: usize,
}

/// A path within the fleet's directory, and the place where it is written.
pub struct Reference {
    pub path: String,
    pub(super) offset: usize,
}

impl Definition {
    /// Whether the file is meant to be a Fleet, valid or not. Any other `fleet.yaml` is an ordinary manifest.
    pub fn is_meant(source: &Source) -> bool {
        match resource::objects(&source.text) {
            Ok(objects) => objects.iter().any(is_fleet),
            Err(_) => source.text.contains(KIND) || source.text.contains("pools"),
        }
    }

    /// A definition comes back only if there is no error.
    pub(super) fn read(source: Source, diagnostics: &mut Vec<Diagnostic>) -> Option<Self> {
        let source = Arc::new(source);
        let mut reader = Reader { source: &source, diagnostics: Vec::new() };
        let definition = reader.file();
        let valid = !reader.diagnostics.iter().any(Diagnostic::is_error);
        diagnostics.append(&mut reader.diagnostics);
        definition.filter(|_| valid)
    }

    pub(super) fn finding_at(&self, offset: usize, severity: Severity, message: &str) -> Diagnostic {
        self.source.at(offset, severity, message).with_code(Code::FleetField)
    }

    /// Returns the advice for a pool's name that is none of the fleet's.
    pub(super) fn pool_hint(&self, name: &str) -> String {
        names_hint(name, &self.pools)
    }
}

/// A slip in `kind` must not turn a fleet into a directory of manifests.
fn is_fleet(object: &Element) -> bool {
    let (kind, api_version) = (object.text_at(&["kind"]), object.text_at(&["apiVersion"]));
    let has_pools = object.dig(&["spec", "pools"]).is_some_and(Element::is_map);
    let is_ours =
        api_version.is_empty() || nearest(api_version.split('/').next().unwrap_or_default(), [OWN_GROUP]).is_some();
    (kind == KIND && (is_ours || has_pools)) || (is_ours && has_pools && kind != "HostConfig")
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    diagnostics: Vec<Diagnostic>,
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
        let (mut fleet, mut provisionings) = (None, BTreeMap::new());
        for object in &objects {
            self.refuse_repeated_keys(object);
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
        for (key, expected) in [("apiVersion", &*format!("{OWN_GROUP}/v1alpha1")), ("kind", KIND)] {
            if *root.text(key) != *expected {
                root.error(key, format!("a Fleet has `{key}: {expected}`")).code(Code::FleetField);
            }
        }
        let name = root.object("metadata").text("name");
        let mut spec = root.object("spec");
        spec.only(&["inventory", "vars", "checkIn", "defaultPool", "images", "pools"], Severity::Error);
        let has_inventory = !spec.text("inventory").is_empty();
        let inventory = spec.node.get("inventory").filter(|_| has_inventory).and_then(|path| self.reference(path));
        let (check_in, default_pool) = (spec.flag("checkIn"), filled(spec.text("defaultPool")));
        let mut images = BTreeMap::new();
        for entry in spec.object("images").node.entries() {
            self.check_name("an image", entry);
            let mut findings = Findings::default();
            images.insert(Text::from(&*entry.key), Image::read(&entry.node, self.source, &mut findings));
            self.add_beneath("images", &entry.key, &entry.node, &findings);
        }
        let variables = variables::read(self.source, spec.object("vars").node, &mut self.diagnostics);

        let mut pools = BTreeMap::new();
        for entry in spec.object("pools").node.entries() {
            let offset = entry.key_span.range().start;
            self.check_name("a pool", entry);
            pools.insert(Text::from(&*entry.key), self.pool(&entry.key, &entry.node, offset, &variables, &images));
        }
        if pools.is_empty() && !spec.findings.has_errors() {
            let hint = "add one, such as `pools: {worker: {configs: [base.bu]}}`";
            spec.error("pools", "the fleet has no pool").code(Code::FleetField).hint(hint);
        }
        if let Some(pool) = default_pool.as_ref().filter(|pool| !pools.contains_key(*pool)) {
            spec.error("defaultPool", "there is no such pool").code(Code::UnknownPool).hint(names_hint(pool, &pools));
        }
        self.diagnostics.extend(self.source.locate_all(object, &findings));
        let (source, provisionings) = (self.source.clone(), BTreeMap::new());
        Definition { name, inventory, check_in, default_pool, images, pools, provisionings, source }
    }

    fn pool(
        &mut self,
        name: &str,
        object: &Element,
        offset: usize,
        fleet_variables: &Variables,
        images: &BTreeMap<Text, Image>,
    ) -> PoolDefinition {
        let mut findings = Findings::default();
        let mut pool = Fields::root(object, &mut findings);
        pool.only(&["configs", "vars", "image", "kernelArguments", "installDisk"], Severity::Error);
        if pool.texts("configs").is_empty() && !pool.findings.has_errors() {
            let finding = self.source.at(offset, Severity::Error, "this pool has no configs");
            self.diagnostics.push(finding.with_code(Code::EmptyPool).with_hint("add `configs: [base.bu]` beneath it"));
        }
        let listed = object.get("configs").map_or(&[][..], Element::items);
        let configs = listed.iter().filter_map(|path| self.reference(path)).collect();
        let image = filled(pool.text("image"));
        if let Some(image) = image.as_ref().filter(|image| !images.contains_key(*image)) {
            let finding = pool.error("image", "`spec.images` has no such image").code(Code::FleetField);
            finding.hint(names_hint(image, images));
        }
        let install_disk = filled(pool.text("installDisk"));
        if let Some(Err(cause)) = install_disk.as_deref().map(check_disk) {
            pool.error("installDisk", cause).code(Code::FleetField);
        }
        let kernel_arguments = pool.list("kernelArguments", |text| check_kernel_argument(text).map(|()| text.clone()));
        let mut variables = fleet_variables.clone();
        variables.extend(variables::read(self.source, pool.object("vars").node, &mut self.diagnostics));
        self.add_beneath("pools", name, object, &findings);
        PoolDefinition { configs, image, kernel_arguments, install_disk, variables: variables.into(), offset }
    }

    fn check_name(&mut self, what: &str, entry: &Entry) {
        if !resource::is_plain_name(&entry.key) {
            let message = format!("{what}'s name may hold only letters, digits, `-`, `.` and `_`");
            let finding = self.source.at(entry.key_span.range().start, Severity::Error, &message);
            self.diagnostics.push(finding.with_code(Code::FleetField));
        }
    }

    /// Adds the findings about the object at `spec.<section>.<name>`.
    fn add_beneath(&mut self, section: &str, name: &str, object: &Element, findings: &Findings) {
        for mut diagnostic in self.source.locate_all(object, findings) {
            diagnostic.field =
                format!("spec.{section}.{}.{}", printable(name), diagnostic.field).trim_end_matches('.').into();
            self.diagnostics.push(diagnostic);
        }
    }

    fn reference(&mut self, path: &Element) -> Option<Reference> {
        match within_directory(path.text()?) {
            Ok(normal) => Some(Reference { path: normal, offset: path.span.range().start }),
            Err(cause) => {
                self.error(path, cause, "keep the file beside fleet.yaml, or in a folder beneath it");
                None
            }
        }
    }

    /// YAML would keep only the last, and so drop a whole pool without a word.
    fn refuse_repeated_keys(&mut self, element: &Element) {
        for entry in element.all_entries() {
            if entry.shadowed {
                let finding =
                    self.source.at(entry.key_span.range().start, Severity::Error, "this key is repeated further down");
                self.diagnostics.push(finding.with_code(Code::RepeatedKey).with_hint("keep only one"));
            }
            self.refuse_repeated_keys(&entry.node);
        }
    }

    fn error(&mut self, element: &Element, message: &str, hint: &str) {
        let finding = self.source.at(element.span.range().start, Severity::Error, message);
        self.diagnostics.push(finding.with_code(Code::FleetField).with_hint(hint));
    }
}

/// The path goes into an installer's settings, so it is one plain word.
pub(super) fn check_disk(path: &str) -> Result<(), &'static str> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/-_.:+@#=,".contains(letter);
    if path.len() > "/dev/".len() && path.starts_with("/dev/") && path.chars().all(is_plain) {
        return Ok(());
    }
    Err("an install disk is a device such as /dev/sda or /dev/disk/by-id/…, with no space or quote in it")
}

fn filled(text: Text) -> Option<Text> {
    (!text.is_empty()).then_some(text)
}

fn names_hint<T>(name: &str, known: &BTreeMap<Text, T>) -> String {
    let names = || known.keys().map(|name| &**name);
    match nearest(name, names()) {
        Some(meant) => format!("did you mean `{}`?", printable(meant)),
        None if known.is_empty() => "fleet.yaml defines none".into(),
        None => format!("fleet.yaml has {}", printable(&names().collect::<Vec<_>>().join(", "))),
    }
}
