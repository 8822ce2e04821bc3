//! Rendering one pool of a manifest set, with each finding traced back to a file.

use std::sync::Arc;

use super::overrides::overrides;
use super::{ManifestSet, Member};
use crate::document::text::printable;
use crate::document::{At, Diagnostic, Finding, Findings, Severity, Step, json};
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
}

impl PoolOutcome<'_> {
    pub fn input(&self, additions: Arc<Additions>) -> Result<PoolInput, Refusal> {
        let rendered = self.rendered.as_ref().map_err(Refusal::clone)?;
        let machine_config = json::compact(&rendered.to_object()).into();
        let why = "it is the merge of the MachineConfigs that the pool selects";
        Ok(PoolInput { name: rendered.name.clone(), why, machine_config, layered_image: None, additions })
    }
}

impl ManifestSet {
    pub fn selects_anything(&self, pool: &str) -> bool {
        self.members(pool).is_some_and(|members| !members.is_empty())
    }

    pub fn render(&self, pool: &str) -> Option<PoolOutcome<'_>> {
        let members = self.members(pool)?;
        let sources: Vec<_> = members.iter().map(|member| &member.config).collect();
        let mut diagnostics: Vec<_> =
            members.iter().flat_map(|member| &member.origin).flat_map(|origin| origin.diagnostics.clone()).collect();
        let has_invalid_source = diagnostics.iter().any(Diagnostic::is_error);
        diagnostics.extend(overrides(&members));

        let rendered = if members.is_empty() {
            let detail = format!("pool {pool} selects no MachineConfig; check its machineConfigSelector");
            let declared = self.files.iter().flat_map(|file| &file.pools).filter(|declared| declared.name == pool);
            diagnostics.extend(declared.map(|declared| declared.diagnostic(Severity::Warning, &detail)));
            Err(Reason::PoolNotRendered.because(detail))
        } else if has_invalid_source {
            Err(refusal(Reason::InvalidConfig, &diagnostics))
        } else {
            self.merge(pool, &members, &mut diagnostics)
        };
        Some(PoolOutcome { rendered, sources, has_invalid_source, diagnostics })
    }

    fn members(&self, pool: &str) -> Option<Vec<&Member>> {
        let selector = &self.pools.get(pool)?.machine_config_selector;
        Some(self.configs.iter().filter(|member| selector.selects(&member.config.labels)).collect())
    }

    fn merge(&self, pool: &str, members: &[&Member], diagnostics: &mut Vec<Diagnostic>) -> Result<Rendered, Refusal> {
        let sources: Vec<_> = members.iter().map(|member| &member.config).collect();
        let controller = self.controller_config().map(|config| config.value.clone()).unwrap_or_default();
        let (reason, findings) = match merged::merge(pool, &sources, &controller) {
            Err(findings) => (Reason::InvalidConfig, findings),
            Ok(rendered) => match reserved_paths(&rendered.config) {
                findings if findings.has_errors() => (Reason::PathClash, findings),
                _ => return Ok(rendered),
            },
        };
        diagnostics.extend(findings.0.into_iter().map(|finding| blame(pool, members, finding)));
        Err(refusal(reason, diagnostics))
    }
}

fn refusal(reason: Reason, diagnostics: &[Diagnostic]) -> Refusal {
    let errors: Vec<_> =
        diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).take(5).map(Diagnostic::one_line).collect();
    reason.because(format!("{}. Run `validate` on the directory for every finding", errors.join("; ")))
}

fn reserved_paths(config: &v3::Config) -> Findings {
    let mut findings = Findings::default();
    let (spec, storage) = (At::Root.key("spec"), &config.storage);
    let files = storage.files.iter().map(|file| ("files", &file.path));
    let links = storage.links.iter().map(|link| ("links", &link.path));
    let nodes = files.chain(links).chain(storage.directories.iter().map(|directory| ("directories", &directory.path)));
    let in_the_way = |list: &str, path: &str| {
        ADDED_PATHS.iter().any(|added| *added == path || (list != "directories" && relative_to(added, path).is_some()))
    };
    for (list, path) in nodes.filter(|(list, path)| in_the_way(list, path)) {
        let message = "the server adds a file at or under this path";
        findings
            .error(&spec.key("config").key("storage").key(list).item(0, Some(path)).key("path"), message)
            .hint("remove the entry");
    }
    findings
}

/// Places a finding about the merged config in the last MachineConfig that had a hand in it.
fn blame(pool: &str, members: &[&Member], mut finding: Finding) -> Diagnostic {
    let keys = finding.path.0.iter().map_while(|step| if let Step::Key(key) = step { Some(&**key) } else { None });
    let keys: Vec<_> = keys.collect();
    let subject = finding.path.subject();
    let origins = members.iter().filter_map(|member| member.origin.as_deref());
    let involved: Vec<_> = origins
        .filter(|origin| {
            let names_subject =
                |item: &crate::document::Element| item.entries().any(|entry| entry.node.text() == subject);
            origin.node.dig(&keys).is_some_and(|node| subject.is_none() || node.items().iter().any(names_subject))
        })
        .collect();
    let names: Vec<_> = involved.iter().rev().take(5).rev().map(|origin| printable(&origin.name)).collect();
    finding.message = format!("in pool {pool}, merged from {}: {}", names.join(", "), finding.message);
    match involved.last() {
        Some(origin) => origin.locate(&finding),
        None => Diagnostic::of_file(Severity::Error, &format!("pool {pool}"), finding.to_string()),
    }
}
