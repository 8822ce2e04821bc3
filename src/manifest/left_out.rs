//! Files and objects that hold node config and are not served.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::ManifestFile;
use super::kinds::{group_of, is_our_group};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Element, Severity, Source, has_extension};
use crate::resource::{name_of, objects};

const BUTANE_EXTENSIONS: [&str; 4] = ["bu", "butane", "fcc", "rcc"];
const BUTANE_HINT: &str =
    "`translate` it into a .yaml file here, which takes `variant: openshift`, or list it in a fleet.yaml";
const IGNITION_HINT: &str = "make it a MachineConfig, with the config under `spec.config`, or list it in a fleet.yaml";

/// Kinds from which an operator of the cluster makes a MachineConfig, and a part of that config's name.
const GENERATORS: [(&str, &str); 9] = [
    ("KubeletConfig", "-generated-kubelet"),
    ("ContainerRuntimeConfig", "-generated-containerruntime"),
    ("ImageContentSourcePolicy", "-generated-registries"),
    ("ImageDigestMirrorSet", "-generated-registries"),
    ("ImageTagMirrorSet", "-generated-registries"),
    ("ClusterImagePolicy", "-generated-registries"),
    ("ImagePolicy", "-generated-registries"),
    ("PerformanceProfile", "50-performance-"),
    ("Tuned", "50-nto-"),
];

pub(super) struct LeftOut {
    diagnostic: Diagnostic,
    twin: Twin,
}

/// What shows that the built form of something is in the directory.
enum Twin {
    Never,
    /// A manifest with the same file stem, or a MachineConfig of this name.
    File(Option<String>),
    /// A manifest with the stem of the file that wraps the config.
    OfWrapper,
    Named(String),
    Generated(&'static str),
}

/// Whether a file's name alone says that it is Butane or Ignition.
pub(super) fn is_named_so(name: impl AsRef<Path>) -> bool {
    has_extension(&name, &BUTANE_EXTENSIONS) || has_extension(&name, &["ign"])
}

impl LeftOut {
    /// Nothing that is wrong inside such a file is reported, since none of it is served.
    pub fn by_name(name: &str, bytes: &[u8]) -> Option<Self> {
        if !is_named_so(name) {
            return None;
        }
        let (message, hint, built) = if has_extension(name, &["ign"]) {
            ("this is a bare Ignition config, so it is skipped", IGNITION_HINT, None)
        } else {
            let root = Source::new(name, bytes).and_then(|source| source.document());
            ("this is a Butane config, so it is skipped", BUTANE_HINT, root.ok().map(|root| name_of(&root).into()))
        };
        let mut diagnostic = Diagnostic::of_file(Severity::Warning, name, message);
        (diagnostic.line, diagnostic.column) = (1, 1);
        Some(Self { diagnostic: diagnostic.with_code(Code::LeftOut).with_hint(hint), twin: Twin::File(built) })
    }

    /// Whether this is a whole file of Butane or Ignition.
    pub fn is_config(&self) -> bool {
        matches!(self.twin, Twin::File(_))
    }

    fn at(source: &Source, node: &Element, (message, hint): (&str, &str), twin: Twin) -> Self {
        let diagnostic = source.at(node.span.range().start, Severity::Warning, message);
        Self { diagnostic: diagnostic.with_code(Code::LeftOut).with_hint(hint), twin }
    }
}

/// Names a document with no `kind` that was surely meant to be served.
pub(super) fn without_kind(source: &Source, node: &Element) -> Option<LeftOut> {
    let (words, twin) = if node.get("variant").is_some() {
        (("this is a Butane config, so it is skipped", BUTANE_HINT), Twin::File(Some(name_of(node).into())))
    } else if node.get("ignition").is_some() {
        (("this is a bare Ignition config, so it is skipped", IGNITION_HINT), Twin::File(None))
    } else if node.dig(&["spec", "config", "ignition"]).is_some() || is_our_group(group_of(node)) {
        let hint = "add one, such as `kind: MachineConfig` or `kind: HostConfig`";
        (("this has no `kind`, so it is skipped", hint), Twin::Never)
    } else if ["storage", "systemd", "passwd"].iter().any(|section| {
        ["files", "units", "users"]
            .iter()
            .any(|list| node.dig(&[section, list]).is_some_and(|list| !list.items().is_empty()))
    }) {
        (("this looks like a part of a Butane or Ignition config, and is skipped", IGNITION_HINT), Twin::File(None))
    } else {
        return None;
    };
    Some(LeftOut::at(source, node, words, twin))
}

/// Names an object of another kind that a cluster would turn into node config, and any that it wraps.
pub(super) fn within(source: &Source, object: &Element) -> Vec<LeftOut> {
    let kind = object.text_at(&["kind"]);
    if kind == "Fleet" && is_our_group(group_of(object)) {
        let words = ("a Fleet is read only from the directory's fleet.yaml, so this is skipped", "rename the file");
        return vec![LeftOut::at(source, object, words, Twin::Never)];
    }
    let mut found = Vec::new();
    if let Some(part) = generated_name(object).filter(|_| object.get("spec").is_some()) {
        let message = format!("only a cluster turns a {kind} into node config, so it is skipped");
        let hint = "add the MachineConfig that a cluster generates from it, or write its files in one of your own";
        found.push(LeftOut::at(source, object.get("kind").unwrap_or(object), (&message, hint), Twin::Generated(part)));
        return found;
    }
    each_wrapped(object, &mut |place, inner| {
        let (what, twin) = match generated_name(inner) {
            Some(part) => (inner.text_at(&["kind"]), Twin::Generated(part)),
            None if inner.get("ignition").is_some() => ("bare Ignition config", Twin::OfWrapper),
            None => ("MachineConfig", Twin::Named(name_of(inner).into())),
        };
        let message = format!("this {what} is wrapped in a {}, so it is skipped", printable(kind));
        found.push(LeftOut::at(source, place, (&message, "put it in a MachineConfig document of its own"), twin));
    });
    found
}

fn generated_name(object: &Element) -> Option<&'static str> {
    let (kind, part) = GENERATORS.into_iter().find(|(kind, _)| *kind == object.text_at(&["kind"]))?;
    // A Tuned without these labels works on the running node only.
    let profiles = object.dig(&["spec", "recommend"]).map_or(&[][..], Element::items);
    let reaches_config = kind != "Tuned" || profiles.iter().any(|profile| profile.get("machineConfigLabels").is_some());
    let group = group_of(object);
    (reaches_config && (group.is_empty() || group.ends_with("openshift.io"))).then_some(part)
}

/// A reference to an object has a `kind` too, but no `spec`.
fn is_node_config(node: &Element) -> bool {
    node.get("spec").is_some() && (node.text_at(&["kind"]) == "MachineConfig" || generated_name(node).is_some())
}

/// Visits each config beneath `node`, as an object or as text, with the place that holds it.
fn each_wrapped(node: &Element, visit: &mut impl FnMut(&Element, &Element)) {
    let values = node.entries().filter(|entry| &*entry.key != "annotations").map(|entry| &entry.node);
    for child in values.chain(node.items()) {
        if is_node_config(child) {
            visit(child, child);
        } else if let Some(text) =
            child.text().filter(|text| text.contains("ignition") || text.contains("openshift.io/"))
        {
            for inner in objects(text).unwrap_or_default() {
                if is_node_config(&inner) || inner.dig(&["ignition", "version"]).is_some() {
                    visit(child, &inner);
                }
            }
        } else {
            each_wrapped(child, visit);
        }
    }
}

/// The warnings for all that is left out and has no built twin among `files`.
pub(super) fn without_twins(files: &[Arc<ManifestFile>]) -> Vec<Diagnostic> {
    if files.iter().all(|file| file.left_out.is_empty()) {
        return Vec::new();
    }
    let built: HashSet<_> = files
        .iter()
        .filter(|file| !file.machine_configs.is_empty() || !file.hosts.is_empty())
        .map(|file| stem(&file.name))
        .collect();
    let configs = files.iter().flat_map(|file| &file.machine_configs);
    let names: HashSet<&str> = configs.map(|config| config.name.as_str()).filter(|name| !name.is_empty()).collect();
    let generated: Vec<_> =
        GENERATORS.iter().map(|(_, part)| *part).filter(|part| names.iter().any(|name| name.contains(part))).collect();
    let mut warnings = Vec::new();
    for file in files {
        for LeftOut { diagnostic, twin } in &file.left_out {
            let has_twin = match twin {
                Twin::Never => false,
                // A Butane file that names its MachineConfig is built only if that one is there.
                Twin::File(Some(name)) if !name.is_empty() => names.contains(name.as_str()),
                Twin::File(_) | Twin::OfWrapper => !file.recognised && built.contains(stem(&file.name)),
                Twin::Named(name) => names.contains(name.as_str()),
                Twin::Generated(part) => generated.contains(part),
            };
            if !has_twin {
                warnings.push(diagnostic.clone());
            }
        }
    }
    warnings
}

/// The file's name without its folder and its extensions, so that `src/a.bu.yaml` matches `built/a.yaml`.
fn stem(path: &str) -> &str {
    let mut name = path.rsplit('/').next().unwrap_or(path);
    while is_named_so(name) || has_extension(name, &["yaml", "yml", "json"]) {
        name = name.rsplit_once('.').map_or("", |(stem, _)| stem);
    }
    name
}
