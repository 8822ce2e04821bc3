//! Rendering one pool of a manifest set, with each finding traced back to a file.

use std::collections::HashMap;
use std::sync::Arc;

use super::overrides::overrides;
use super::{Located, ManifestSet, Member};
use crate::document::text::printable;
use crate::document::{At, Code, Diagnostic, Findings, Severity, Step, Text, json};
use crate::ignition::content::Inflater;
use crate::ignition::lint::{Context, Layout, Os, broken_references};
use crate::ignition::path::relative_to;
use crate::ignition::v3;
use crate::refusal::{Reason, Refusal};
use crate::render::merged::{self, Rendered};
use crate::render::{ADDED_PATHS, Additions, PoolInput};
use crate::resource::MachineConfig;

pub struct PoolOutcome<'a> {
    pub rendered: Result<Rendered, Refusal>,
    /// The MachineConfigs selected, in merge order.
    pub sources: Vec<&'a MachineConfig>,
    /// Whether one of them is invalid on its own, as opposed to their merge.
    pub has_invalid_source: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// Why no node may be given the rendered config, although OpenShift would render it.
    fails_to_boot: Option<Refusal>,
}

impl PoolOutcome<'_> {
    /// What nodes are served from.
    pub fn input(&self, additions: Arc<Additions>) -> Result<PoolInput, Refusal> {
        let rendered = self.rendered.as_ref().map_err(Refusal::clone)?;
        match &self.fails_to_boot {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(input_of(rendered, additions)),
        }
    }
}

pub(super) fn input_of(rendered: &Rendered, additions: Arc<Additions>) -> PoolInput {
    let machine_config = json::compact(&rendered.to_object()).into();
    let why = "it is the merge of the MachineConfigs that the pool selects";
    PoolInput { name: rendered.name.clone(), why, machine_config, layered_image: None, additions }
}

impl ManifestSet {
    pub fn selects_anything(&self, pool: &str) -> bool {
        self.members(pool).is_some_and(|members| !members.is_empty())
    }

    pub fn render(&self, pool: &str) -> Option<PoolOutcome<'_>> {
        let members = self.members(pool)?;
        let mut outcome = self.merge_pool(pool, &members);
        let failures = outcome.rendered.as_ref().map(|rendered| boot_failures(rendered, &members)).unwrap_or_default();
        if !failures.is_empty() {
            outcome.fails_to_boot = Some(refusal(Reason::InvalidConfig, &failures));
        }
        // They stop only `input`. For whoever wants just the MachineConfig, they are warnings.
        for mut failure in failures {
            failure.severity = Severity::Warning;
            outcome.diagnostics.push(failure);
        }
        Some(outcome)
    }

    pub(super) fn members(&self, pool: &str) -> Option<Vec<&Member>> {
        let selector = &self.pools.get(pool)?.machine_config_selector;
        Some(self.configs.iter().filter(|member| selector.selects(&member.config.labels)).collect())
    }

    /// Does what OpenShift's controller does, and no more.
    pub(super) fn merge_pool<'a>(&'a self, pool: &str, members: &[&'a Member]) -> PoolOutcome<'a> {
        let sources: Vec<_> = members.iter().map(|member| &member.config).collect();
        let mut diagnostics: Vec<_> =
            members.iter().flat_map(|member| &member.origin).flat_map(|origin| origin.diagnostics.clone()).collect();
        let has_invalid_source = diagnostics.iter().any(Diagnostic::is_error);
        diagnostics.extend(overrides(members));

        let rendered = if members.is_empty() {
            let detail = format!("pool {pool} selects no MachineConfig; check its machineConfigSelector");
            for declared in self.files.iter().flat_map(|file| &file.pools).filter(|declared| declared.name == pool) {
                diagnostics.push(declared.diagnostic(Severity::Warning, &detail).with_code(Code::EmptyPool));
            }
            Err(Reason::PoolNotRendered.because(detail))
        } else if has_invalid_source {
            Err(refusal(Reason::InvalidConfig, &diagnostics))
        } else {
            self.merge(pool, members, &mut diagnostics)
        };
        PoolOutcome { rendered, sources, has_invalid_source, diagnostics, fails_to_boot: None }
    }

    fn merge(&self, pool: &str, members: &[&Member], diagnostics: &mut Vec<Diagnostic>) -> Result<Rendered, Refusal> {
        let sources: Vec<_> = members.iter().map(|member| &member.config).collect();
        let controller = self.controller_config().map(|config| config.value.clone()).unwrap_or_default();
        let (reason, findings) = match merged::merge(pool, &sources, &controller) {
            Err(findings) => (Reason::InvalidConfig, findings),
            Ok(rendered) => match reserved_paths(&rendered.config, &ADDED_PATHS.map(Text::from)) {
                findings if findings.has_errors() => (Reason::PathClash, findings),
                _ => return Ok(rendered),
            },
        };
        diagnostics.extend(blame(pool, members, findings));
        Err(refusal(reason, diagnostics))
    }
}

/// The layout of a pool, which knows the MachineConfig behind each file.
pub(super) fn layout_of(rendered: &Rendered, members: &[&Member], os: Os) -> Layout {
    let mut layout = Layout::of(&rendered.config, os);
    for (config, origin) in members.iter().filter_map(|member| member.as_written()) {
        layout.credit(config, &origin.name);
    }
    layout
}

/// The lints that are errors. None of them depends on the image.
fn boot_failures(rendered: &Rendered, members: &[&Member]) -> Vec<Diagnostic> {
    let context = Context::MACHINE_CONFIG;
    let (layout, mut inflater) = (layout_of(rendered, members, context.os), Inflater::default());
    let mut failures = Vec::new();
    for (config, origin) in members.iter().filter_map(|member| member.as_written()) {
        failures.extend(origin.locate_in_config(layout.paths_beneath_files(config, None)));
        // What a spec 2 config refers to may still work for the old clients that it was written for.
        if origin.value.declared.is_some_and(|spec| !spec.is_v2()) {
            failures.extend(origin.locate_in_config(broken_references(config, context, &mut inflater)));
        }
    }
    failures
}

fn refusal(reason: Reason, diagnostics: &[Diagnostic]) -> Refusal {
    let errors: Vec<_> =
        diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).take(5).map(Diagnostic::one_line).collect();
    reason.because(format!("{}. Run `validate` on the directory for every finding", errors.join("; ")))
}

/// Finds the entries that are in the way of the files that the server adds.
pub(super) fn reserved_paths(config: &v3::Config, added: &[Text]) -> Findings {
    let mut findings = Findings::default();
    let (spec, storage) = (At::Root.key("spec"), &config.storage);
    let files = storage.files.iter().map(|file| ("files", &file.path));
    let links = storage.links.iter().map(|link| ("links", &link.path));
    let directories = storage.directories.iter().map(|directory| ("directories", &directory.path));
    for (list, path) in files.chain(links).chain(directories) {
        let in_the_way = added.iter().any(|added| match list {
            // The CA bundles replace a pool's file of the same path.
            "files" if added == path => ADDED_PATHS.contains(&&**path),
            "directories" => added == path,
            _ => relative_to(added, path).is_some(),
        });
        if in_the_way {
            findings
                .error(
                    &spec.key("config").key("storage").key(list).item(0, Some(path)).key("path"),
                    "the server adds a file at or under this path",
                )
                .code(Code::ReservedPath)
                .hint("remove the entry");
        }
    }
    findings
}

/// Places each finding about the merged config in the last MachineConfig that had a hand in it.
pub(super) fn blame(pool: &str, members: &[&Member], findings: Findings) -> Vec<Diagnostic> {
    let origins: Vec<_> = members.iter().filter_map(|member| member.origin.as_deref()).collect();
    let mut by_origin = vec![Findings::default(); origins.len()];
    let (mut holders, mut all) = (HashMap::new(), Vec::new());
    for mut finding in findings.0 {
        if finding.code == Code::Other {
            finding.code = Code::Unrenderable;
        }
        let keys = finding
            .path
            .0
            .iter()
            .map_while(|step| if let Step::Key(key) = step { Some(key.to_string()) } else { None });
        let holders = holders.entry(keys.collect::<Vec<_>>()).or_insert_with_key(|keys| holders_of(keys, &origins));
        let involved = holders.get(&finding.path.subject().cloned()).map_or(&[][..], Vec::as_slice);
        let names: Vec<_> = involved.iter().rev().take(5).rev().map(|index| printable(&origins[*index].name)).collect();
        finding.message = format!("in pool {pool}, merged from {}: {}", names.join(", "), finding.message);
        match involved.last() {
            Some(index) => by_origin[*index].0.push(finding),
            None => {
                all.push(
                    Diagnostic::of_file(Severity::Error, &format!("pool {pool}"), finding.to_string())
                        .with_code(finding.code),
                );
            }
        }
    }
    for (origin, findings) in origins.iter().zip(&by_origin) {
        all.extend(origin.locate_all(findings));
    }
    all
}

/// For each name in the list at `keys`, the origins that have it. `None` maps to all that have the field.
fn holders_of(keys: &[String], origins: &[&Located<MachineConfig>]) -> HashMap<Option<Text>, Vec<usize>> {
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    let mut holders: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, origin) in origins.iter().enumerate() {
        let Some(field) = origin.node.dig(&keys) else { continue };
        let names = field.items().iter().flat_map(|item| item.entries()).filter_map(|entry| entry.node.text().cloned());
        for name in names.map(Some).chain([None]) {
            let known = holders.entry(name).or_default();
            if known.last() != Some(&index) {
                known.push(index);
            }
        }
    }
    holders
}
