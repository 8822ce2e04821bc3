//! Checking one file of any sort, without a directory around it.

use std::path::Path;
use std::sync::Arc;

use super::check::Scope;
use super::{ManifestFile, ManifestSet, in_reading_order};
use crate::butane::{self, LocalFiles};
use crate::document::{At, Code, Diagnostic, Element, Findings, Severity, Source, has_extension};
use crate::ignition::content::Inflater;
use crate::ignition::lint::{Carrier, Context, KeyFault, Os, lint, lint_alone, lint_merged};
use crate::ignition::{Config, read_strictly};
use crate::resource::ssh_keys;

/// Every finding in an Ignition or Butane config, a file of manifests or a file of SSH keys.
///
/// Without `os`, the file tells. `files` are for a Butane config's `local` paths.
pub fn check_alone(name: &str, bytes: &[u8], os: Option<Os>, files: &mut dyn LocalFiles) -> Vec<Diagnostic> {
    let source = match Source::new(name, bytes) {
        Ok(source) => Arc::new(source),
        Err(fault) => return vec![*fault],
    };
    let mut inflater = Inflater::default();
    if source.text.trim().is_empty() {
        return vec![Diagnostic::of_file(Severity::Error, name, "the file is empty").with_code(Code::Empty)];
    }
    if has_extension(name, &["ign"]) {
        return check_ignition_file(&source, os, &mut inflater);
    }
    if has_extension(name, &["pub"]) || Path::new(name).ends_with("authorized_keys") {
        return check_key_file(&source);
    }
    if butane::is_butane_name(name) {
        return check_butane(&source, os, files);
    }
    let (file, mut without_kind) = ManifestFile::of_source(&source);
    // What precedes a syntax error may be only the start of a document.
    if file.diagnostics.iter().any(Diagnostic::is_error) {
        without_kind.retain(Element::is_map);
    }
    if !file.recognised && without_kind.iter().any(butane::is_butane) {
        return check_butane(&source, os, files);
    }
    let is_manifest =
        file.recognised || file.kustomization.is_some() || (without_kind.is_empty() && source.text.contains("kind"));
    if !is_manifest {
        if let Some(patch) = without_kind.first().and_then(|node| json_patch(&source, node)) {
            return vec![patch];
        }
        if source.is_json() {
            return check_ignition_file(&source, os, &mut inflater);
        }
        if let Err(fault) = source.refuse_cloud_config() {
            return vec![*fault];
        }
    }
    if let Some(kustomization) = &file.kustomization {
        return vec![kustomization.alone()];
    }
    let is_understood = file.recognised || !without_kind.is_empty() || !file.user_data.is_empty();
    let mut all = ManifestSet::new(vec![Arc::new(file)], &[]).check(Scope::File, os);
    for node in &without_kind {
        let (config, findings) = Config::read(node);
        all.extend(source.locate_all(node, &with_lints(config, findings, os, &mut inflater)));
    }
    if all.is_empty() && !is_understood {
        let message = "nothing here is an Ignition config or a kind that the server reads";
        all.push(Diagnostic::of_file(Severity::Warning, name, message).with_code(Code::Empty));
    }
    in_reading_order(all)
}

/// Checks a file that a node reads as it is.
pub(super) fn check_ignition_file(source: &Source, os: Option<Os>, inflater: &mut Inflater) -> Vec<Diagnostic> {
    match read_strictly(source) {
        Ok((root, config, findings)) => {
            let mut all = source.locate_all(&root, &with_lints(config, findings, os, inflater));
            all.extend(source.damage());
            in_reading_order(all)
        }
        Err(fault) => vec![*fault],
    }
}

fn check_butane(source: &Source, os: Option<Os>, files: &mut dyn LocalFiles) -> Vec<Diagnostic> {
    let root = match source.refuse_cloud_config().and_then(|()| butane::parse(source)) {
        Ok(root) => root,
        Err(fault) => return vec![*fault],
    };
    let (translated, mut findings) = butane::translate(&root, files, &butane::Options::default());
    if let Some(translated) = translated {
        let os = os.unwrap_or(if root.text_at(&["variant"]) == "flatcar" { Os::Flatcar } else { Os::CoreOs });
        let carrier = if translated.machine_config.is_some() { Carrier::MachineConfig } else { Carrier::Ignition };
        let mut lints = lint(&translated.config, Context { os, carrier });
        lints.0.extend(lint_merged(&translated.config, Context { os, carrier }).0);
        // Butane has its own rule for this.
        if findings.0.iter().any(|finding| finding.code == Code::RootTooSmall) {
            lints.0.retain(|finding| finding.code != Code::RootTooSmall);
        }
        findings.0.extend(translated.relocate_all(lints).0);
    }
    let mut all = source.locate_all(&root, &findings);
    if !all.iter().any(|finding| finding.code == Code::OddSpace) {
        all.extend(source.odd_space_in(&root));
    }
    in_reading_order(all)
}

fn with_lints(config: Option<Config>, mut findings: Findings, os: Option<Os>, inflater: &mut Inflater) -> Findings {
    if let Some(config) = config {
        findings.0.extend(lint_alone(&config, os, inflater).0);
    }
    findings
}

/// These are errors because `--ssh-key` refuses the file.
fn check_key_file(source: &Source) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    for (number, line) in ssh_keys::key_lines(&source.text) {
        let Err(bad) = ssh_keys::check_line(number, line) else { continue };
        let mut diagnostic = Diagnostic::of_file(Severity::Error, &source.name, format!("this {}", bad.fault));
        (diagnostic.line, diagnostic.column) = (number, 1);
        all.push(diagnostic.with_code(bad.fault.code()).with_hint(bad.fault.hint()));
        if bad.fault == KeyFault::Private {
            break;
        }
    }
    all
}

/// Recognises an operation of a JSON patch, as kustomize takes them.
fn json_patch(source: &Source, node: &Element) -> Option<Diagnostic> {
    node.get("op").and(node.get("path"))?;
    let mut findings = Findings::default();
    let warning = findings
        .warn(&At::Root.key("op"), "this is a JSON patch, such as kustomize applies, and not a config")
        .code(Code::Kustomize)
        .hint("check the output of `kustomize build DIR`, where DIR has the kustomization that names this file");
    Some(source.locate(node, warning))
}
