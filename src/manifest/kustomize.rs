//! Where reading a directory as it is gives something else than kustomize or Helm would build from it.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::ManifestFile;
use super::kinds::group_of;
use crate::document::text::printable;
use crate::document::{At, Code, Diagnostic, Element, Findings, Severity, Source};
use crate::ignition::path::{ancestors, normalise};

const LISTS: [&str; 2] = ["resources", "bases"];
const PATCHES: [&str; 3] = ["patches", "patchesStrategicMerge", "patchesJson6902"];
/// The keys that can change or add an object of a kind that we serve.
const CHANGES: [&str; 11] = [
    "commonLabels",
    "components",
    "generators",
    "helmCharts",
    "labels",
    "namePrefix",
    "nameSuffix",
    "replacements",
    "transformers",
    "vars",
    "configurations",
];

pub(super) struct Kustomization {
    source: Arc<Source>,
    /// The folder as it was given, for the command line that builds it.
    folder: String,
    /// The normalised path of each resource, and where it is named.
    resources: Vec<(String, usize)>,
    patch_files: Vec<String>,
    components: Vec<String>,
    /// The keys that have no effect here, and where they stand.
    ignored: Vec<(String, usize)>,
}

pub(super) fn is_named_so(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name == "Kustomization"
        || ["kustomization.yaml", "kustomization.yml"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

impl Kustomization {
    pub fn read(source: &Arc<Source>, node: &Element) -> Option<Self> {
        let path = Path::new(&source.name);
        let is_declared = group_of(node) == "kustomize.config.k8s.io";
        // Flux has a kind of the same name in another group.
        let is_implied = is_named_so(path) && node.get("apiVersion").is_none();
        if !is_declared && !is_implied {
            return None;
        }
        let folder = path.parent().map(Path::to_string_lossy).filter(|folder| !folder.is_empty());
        let folder = folder.map_or_else(|| ".".to_owned(), Into::into);
        let paths = |keys: &[&str]| {
            let items = keys.iter().filter_map(|key| node.get(key)).flat_map(Element::items);
            let named = items.filter_map(|item| item.get("path").unwrap_or(item).text().map(|text| (text, item)));
            named
                .map(|(text, item)| (normalise(&format!("{folder}/{text}")), item.span.range().start))
                .collect::<Vec<_>>()
        };
        let only_paths = |keys: &[&str]| paths(keys).into_iter().map(|(path, _)| path).collect();
        let mut ignored = Vec::new();
        for entry in node.entries().filter(|entry| CHANGES.contains(&&*entry.key) || PATCHES.contains(&&*entry.key)) {
            let is_filled =
                entry.node.text().is_some() || !entry.node.items().is_empty() || entry.node.entries().next().is_some();
            if is_filled {
                ignored.push((entry.key.to_string(), entry.key_span.range().start));
            }
        }
        Some(Self {
            source: source.clone(),
            resources: paths(&LISTS),
            patch_files: only_paths(&PATCHES),
            components: only_paths(&["components"]),
            ignored,
            folder,
        })
    }

    /// The warning for a kustomization that is checked without its directory.
    pub fn alone(&self) -> Diagnostic {
        self.explain(self.source.at(0, Severity::Warning, "this is a kustomization, and kustomize is not run"))
    }

    fn explain(&self, diagnostic: Diagnostic) -> Diagnostic {
        let is_plain = self.folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
        let folder = if is_plain { self.folder.clone() } else { format!("'{}'", self.folder.replace('\'', "'\\''")) };
        let folder = folder.replace(char::is_control, "?");
        diagnostic.with_code(Code::Kustomize).with_hint(format!(
            "use what kustomize builds: `kustomize build {folder} | machine-config-server validate -`, \
             or write that to a file outside this directory and `serve` or `render` the file"
        ))
    }
}

/// Warns of a strategic merge patch, which is read as a whole object.
pub(super) fn warn_of_patch(node: &Element, findings: &mut Findings) {
    if let Some(entry) = node.entries().find(|entry| &*entry.key == "$patch") {
        findings
            .warn(&At::Root, "`$patch` marks a kustomize patch, but this is read as a whole object")
            .code(Code::Kustomize)
            .on_key(entry.key_span)
            .hint("use the output of `kustomize build DIR`, where DIR has the kustomization that names this file");
    }
}

/// The warnings for a directory. A kustomization that lists just the files beside it changes nothing, and gets none.
pub(super) fn differences(files: &[Arc<ManifestFile>]) -> Vec<Diagnostic> {
    let all: Vec<_> = files.iter().filter_map(|file| file.kustomization.as_ref()).collect();
    if all.is_empty() {
        return Vec::new();
    }
    let by_folder: HashMap<_, _> = all.iter().map(|one| (normalise(&one.folder), *one)).collect();
    let present: HashSet<_> = files.iter().map(|file| normalise(&file.name)).collect();
    let (mut listed_by, mut patched_by) = (HashMap::new(), HashMap::new());
    for one in &all {
        let paths = one.resources.iter().map(|(path, _)| path).chain(&one.components);
        listed_by.extend(paths.map(|path| (path.as_str(), *one)));
        patched_by.extend(one.patch_files.iter().map(|path| (path.as_str(), *one)));
    }
    let nearest_above = |path: &str| {
        let mut folders = ["/"].into_iter().chain(ancestors(path)).rev().filter(|folder| *folder != path);
        folders.find_map(|folder| by_folder.get(folder).copied())
    };

    let mut warnings = Vec::new();
    for one in &all {
        let mut warn =
            |offset, message: &str| warnings.push(one.explain(one.source.at(offset, Severity::Warning, message)));
        for (key, offset) in &one.ignored {
            warn(*offset, &format!("kustomize is not run, so `{key}` has no effect"));
        }
        for (path, offset) in &one.resources {
            if !present.contains(path) && !by_folder.contains_key(path) {
                warn(*offset, "kustomize is not run, and this resource is not among the files that are read");
            }
        }
    }
    for file in files {
        let Some(object) = file.identities().next() else { continue };
        let path = normalise(&file.name);
        let (by, message) = if let Some(by) = patched_by.get(path.as_str()) {
            (*by, format!("{} uses this file as a patch, but it is read as a whole {}", shown(by), object.kind))
        } else {
            // A file is part of the build if it is listed, and so is each kustomization above it but the topmost.
            let mut item = path;
            let mut unlisted_by = None;
            while let Some(above) = nearest_above(&item) {
                if !listed_by.contains_key(item.as_str()) {
                    unlisted_by = Some(above);
                    break;
                }
                item = normalise(&above.folder);
            }
            let Some(by) = unlisted_by else { continue };
            (by, format!("{} does not list this file, but it is served all the same", shown(by)))
        };
        warnings.push(by.explain(object.diagnostic(Severity::Warning, &message)));
    }
    warnings
}

fn shown(kustomization: &Kustomization) -> String {
    printable(&kustomization.source.name)
}

/// Names Helm as the cause where a template stands in the `templates` folder of a chart.
pub(super) fn name_helm_templates(files: &[Arc<ManifestFile>], diagnostics: &mut [Diagnostic]) {
    let charts = files.iter().filter_map(|file| file.name.strip_suffix("Chart.yaml"));
    let folders: Vec<_> = charts.map(|chart| format!("{chart}templates/")).collect();
    for diagnostic in diagnostics.iter_mut().filter(|diagnostic| diagnostic.code == Code::Unfilled) {
        if folders.iter().any(|folder| diagnostic.file.starts_with(folder)) {
            *diagnostic = diagnostic.as_helm_template();
        }
    }
}
