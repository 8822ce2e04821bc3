//! One pool's list of parts, and each machine's config from it, checked as a whole.

use std::sync::Arc;

use super::config_file::Part;
use super::definition::{Definition, PoolDefinition};
use super::layer::Layer;
use super::pool_layers::{Expanded, HostLayers, PoolLayers};
use super::rendered_config::Validated;
use super::template_env::TemplateEnv;
use super::variables::HostVariables;
use super::{CHECK_IN_DIRECTORY, CHECK_IN_UNIT};
use crate::document::{At, Code, Diagnostic, Finding, Findings, Severity, Text};
use crate::ignition::lint::{Carrier, Context, Layout, Os};
use crate::ignition::{each, path, v3, validate};

pub(super) struct PoolPlan<'a> {
    name: &'a Text,
    fleet: &'a Definition,
    pool: &'a PoolDefinition,
    pub layers: PoolLayers,
    shared_layout: Layout,
    context: Context,
}

/// How much of a machine's merge is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// One machine of each pool has the shared layers checked too, against all that it gets.
    Whole,
    OwnLayers,
}

#[derive(Default)]
pub(super) struct Outcome {
    /// There is none if a finding is an error.
    pub validated: Option<Validated>,
    pub findings: Vec<Diagnostic>,
    /// These findings are about shared layers, and so hold for every host of the pool.
    pub pool_findings: Vec<Diagnostic>,
    /// Every error is an undefined value.
    pub lacks_variables: bool,
}

impl<'a> PoolPlan<'a> {
    pub fn new(
        name: &'a Text,
        fleet: &'a Definition,
        pool: &'a PoolDefinition,
        parts: Vec<Part>,
        keys: Option<Arc<v3::Config>>,
    ) -> Self {
        let is_flatcar = |part: &Part| match part {
            Part::Fixed(layer) => layer.os == Os::Flatcar,
            Part::Template(template) => template.document.root.text_at(&["variant"]) == "flatcar",
        };
        let os = if parts.iter().any(is_flatcar) { Os::Flatcar } else { Os::CoreOs };
        let layers = PoolLayers::new(parts, keys);
        let shared_layout = Layout::of(layers.shared.merged(), os);
        Self { name, fleet, pool, layers, shared_layout, context: Context { os, carrier: Carrier::Ignition } }
    }

    /// Returns the errors of the shared layers' merge.
    pub fn check_shared(&self) -> Vec<Diagnostic> {
        let layers: Vec<_> = self
            .layers
            .parts
            .iter()
            .filter_map(|part| if let Part::Fixed(layer) = part { Some(layer.clone()) } else { None })
            .collect();
        let mut errors = self.merge_errors(self.layers.shared.merged(), &layers);
        // The pool's first host might hide such a fault with a config of its own.
        for layer in &layers {
            errors.extend(layer.locate_all(self.shared_layout.paths_beneath_files(&layer.config, None)));
        }
        errors
    }

    /// `extra` are the parts of the host's own `configs`.
    pub fn machine<'p>(
        &'p self,
        variables: &HostVariables,
        extra: impl Iterator<Item = &'p Part>,
        depth: Depth,
        env: &TemplateEnv<'_>,
    ) -> Outcome {
        let Expanded { layers, findings, lacks_variables } = self.layers.expand(variables, extra, env);
        let mut outcome = Outcome { findings, lacks_variables, ..Outcome::default() };
        let Some(layers) = layers else { return outcome };
        self.check(&layers, depth, &mut outcome);
        if !outcome.findings.iter().chain(&outcome.pool_findings).any(Diagnostic::is_error) {
            outcome.validated = Some(Validated::of(&layers));
        }
        outcome
    }

    fn check(&self, layers: &HostLayers, depth: Depth, outcome: &mut Outcome) {
        let HostLayers { config, all, own, .. } = layers;
        if depth == Depth::Whole {
            let layout = Layout::of(&config.whole(), self.context.os);
            for layer in all.iter().filter(|layer| !own.iter().any(|own| Arc::ptr_eq(own, layer))) {
                outcome.pool_findings.extend(self.check_layer(layer, &layout, None, all.len()));
            }
        }
        if own.is_empty() {
            return;
        }
        let frame = config.frame(None);
        let layout = Layout::of(&frame, self.context.os);
        outcome.findings.extend(self.merge_errors(&without_inline_contents(frame), all));
        for layer in own {
            outcome.findings.extend(self.check_layer(layer, &layout, Some(&self.shared_layout), all.len()));
        }
    }

    fn check_layer(
        &self,
        layer: &Layer,
        layout: &Layout,
        beside: Option<&Layout>,
        layer_count: usize,
    ) -> Vec<Diagnostic> {
        let mut findings = layout.check(&layer.config, beside, self.context);
        let has_company = layer_count > 1 || self.layers.keys.is_some() || self.fleet.check_in;
        if has_company && layer.config.ignition.config.replace.source.is_some() {
            let message = "Ignition discards all else that the machine gets in favour of a `replace`";
            let at = At::Root.key("ignition");
            findings.error(&at.key("config").key("replace"), message).code(Code::ConflictingFields).hint("use `merge`");
        }
        for (file, at) in each(&layer.config.storage.files, &At::Root.key("storage").key("files")) {
            if file.contents.source.is_none() && file.contents.is_gzip() {
                let message = "without a source of its own, this would mark another config's contents as compressed";
                findings
                    .error(&at.key("contents").key("compression"), message)
                    .code(Code::Compression)
                    .hint("remove it");
            }
        }
        if self.fleet.check_in {
            refuse_check_in_paths(&layer.config, &mut findings);
        }
        layer.locate_all(findings)
    }

    fn merge_errors(&self, merged: &v3::Config, layers: &[Arc<Layer>]) -> Vec<Diagnostic> {
        validate::spec3(merged).errors().map(|finding| self.blame(finding.clone(), layers)).collect()
    }

    /// Places a finding about the merge in the last layer that had a hand in it.
    fn blame(&self, mut finding: Finding, layers: &[Arc<Layer>]) -> Diagnostic {
        finding.message = format!("once merged in pool {}, {}", self.name, finding.message);
        match finding.path.subject().and_then(|subject| layers.iter().rfind(|layer| layer.mentions(subject))) {
            Some(layer) => layer.locate(finding),
            None => {
                self.fleet.finding_at(self.pool.offset, Severity::Error, &finding.to_string()).with_code(finding.code)
            }
        }
    }
}

/// Each layer's data URLs were checked when it was made, and a file that lists every host is long to check again.
fn without_inline_contents(mut config: v3::Config) -> v3::Config {
    let empty = Text::from("data:,");
    for file in &mut config.storage.files {
        let sources = file.append.iter_mut().chain([&mut file.contents]).flat_map(|resource| &mut resource.source);
        for source in sources.filter(|source| source.starts_with("data:")) {
            *source = empty.clone();
        }
    }
    config
}

fn refuse_check_in_paths(config: &v3::Config, findings: &mut Findings) {
    let is_taken = |node: &str| {
        path::relative_to(node, CHECK_IN_DIRECTORY).is_some()
            || node.strip_prefix(path::UNIT_DIR).is_some_and(|rest| rest.strip_prefix('/') == Some(CHECK_IN_UNIT))
    };
    let mut refuse = |at: &At<'_>| {
        findings
            .error(at, "the server adds this for `checkIn`")
            .code(Code::ReservedPath)
            .hint("rename it, or turn `checkIn` off");
    };
    let storage = At::Root.key("storage");
    for (_, at) in each(&config.storage.files, &storage.key("files")).filter(|(file, _)| is_taken(&file.path)) {
        refuse(&at.key("path"));
    }
    for (_, at) in each(&config.storage.links, &storage.key("links")).filter(|(link, _)| is_taken(&link.path)) {
        refuse(&at.key("path"));
    }
    for (_, at) in each(&config.systemd.units, &At::Root.key("systemd").key("units"))
        .filter(|(unit, _)| &*unit.name == CHECK_IN_UNIT)
    {
        refuse(&at.key("name"));
    }
}
