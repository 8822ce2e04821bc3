//! One pool's list of parts, and each machine's config from it, checked as a whole.

use std::sync::{Arc, OnceLock};

use super::checks::{self, Claim, Target};
use super::config_file::Part;
use super::definition::{FleetVersion, PoolDefinition};
use super::inventory::Host;
use super::layer::Layer;
use super::pool_layers::{Expanded, HostLayers, PoolLayers};
use super::rendered_config::Validated;
use super::roster::Roster;
use super::template_env::TemplateEnv;
use super::variables::HostVariables;
use crate::document::{Diagnostic, Finding, Findings, Severity, Text};
use crate::ignition::lint::{Carrier, Context, Layout, Os, mounted_devices};
use crate::ignition::{v3, validate};

pub(super) struct PoolPlan<'a> {
    name: &'a Text,
    roster: &'a Roster,
    pool: &'a PoolDefinition,
    pub layers: PoolLayers,
    /// This is the system of a machine that has no image.
    assumed_os: Os,
    /// There is one for each system, since a host may have an image of its own.
    shared_layouts: [OnceLock<Layout>; 2],
    shared_claims: Vec<Claim>,
    /// Each mount unit of the shared layers, with its device.
    shared_mounts: Vec<(Text, Text)>,
}

/// One machine of a pool, with what the inventory adds to the pool's settings.
pub(super) struct Member<'a> {
    /// A machine that the inventory lacks has none.
    pub host: Option<&'a Host>,
    /// These are the parts of the host's own `configs`.
    pub extra: Vec<&'a Part>,
    pub kernel_arguments: &'a [Text],
}

/// How much of a machine's merge is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// One machine of each pool and image has the shared layers checked too, against all that it gets.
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
    /// These findings hold for the machines that the inventory lacks, if this is the default pool.
    pub stranger_findings: Vec<Diagnostic>,
    pub claims: Vec<Claim>,
    /// Every error is an undefined value.
    pub lacks_variables: bool,
}

impl<'a> PoolPlan<'a> {
    /// Without `given_os`, the configs tell which system a machine with no image runs.
    pub fn new(name: &'a Text, roster: &'a Roster, layers: PoolLayers, given_os: Option<Os>) -> Self {
        let is_flatcar = |part: &Part| match part {
            Part::Fixed(layer) => layer.os == Os::Flatcar,
            Part::Template(template) => template.document.root.text_at(&["variant"]) == "flatcar",
        };
        let written_for = if layers.parts.iter().any(is_flatcar) { Os::Flatcar } else { Os::CoreOs };
        Self {
            name,
            roster,
            pool: &roster.definition.pools[name],
            assumed_os: given_os.unwrap_or(written_for),
            shared_layouts: Default::default(),
            shared_claims: checks::claims_of_files(layers.shared.merged()),
            shared_mounts: mounted_devices(layers.shared.merged()),
            layers,
        }
    }

    /// Returns the errors of the shared layers' merge.
    pub fn check_shared(&self) -> Vec<Diagnostic> {
        let layers: Vec<_> = self.fixed_layers().cloned().collect();
        let mut errors = self.merge_errors(self.layers.shared.merged(), &layers);
        // The pool's first host might hide such a fault with a config of its own.
        let layout = self.shared_layout(self.os_of(None));
        for layer in &layers {
            errors.extend(layer.locate_all(layout.paths_beneath_files(&layer.config, None)));
        }
        errors
    }

    /// Returns the warnings of each shared layer on its own, which need no machine's config.
    pub fn shared_warnings(&self) -> impl Iterator<Item = Diagnostic> {
        self.fixed_layers().flat_map(|layer| layer.lint_warnings(self.os_of(None)))
    }

    pub fn machine(&self, member: &Member<'_>, depth: Depth, env: &TemplateEnv<'_>) -> Outcome {
        let Expanded { layers, findings, lacks_variables } = self.expand(member, env);
        let mut outcome = Outcome { findings, lacks_variables, ..Outcome::default() };
        let Some(layers) = layers else { return outcome };
        self.check(member, &layers, depth, &mut outcome);
        if !outcome.findings.iter().chain(&outcome.pool_findings).any(Diagnostic::is_error) {
            outcome.validated = Some(Validated::of(&layers));
        }
        outcome
    }

    /// Places a finding about a machine's merged config, once its layers are gone.
    pub fn place_again(&self, finding: Finding, member: &Member<'_>, env: &TemplateEnv<'_>) -> Diagnostic {
        let layers = self.expand(member, env).layers.map(|layers| layers.all).unwrap_or_default();
        self.place(finding, &layers, member.host)
    }

    fn expand(&self, member: &Member<'_>, env: &TemplateEnv<'_>) -> Expanded {
        let Roster { definition, inventory, .. } = self.roster;
        let variables = HostVariables::new(definition, inventory, self.name, member.host.map(|host| host.position));
        self.layers.expand(&variables, member.extra.iter().copied(), env)
    }

    fn check(&self, member: &Member<'_>, layers: &HostLayers, depth: Depth, outcome: &mut Outcome) {
        let HostLayers { config, all, own, .. } = layers;
        let target = self.target(member);
        if depth == Depth::Whole {
            let layout = Layout::of(&config.whole(), target.os);
            for layer in all.iter().filter(|layer| !own.iter().any(|own| Arc::ptr_eq(own, layer))) {
                outcome.pool_findings.extend(self.check_layer(layer, &layout, None, &target, all.len()));
            }
        }
        // The frame lacks only the shared files and units that the host's layers leave alone.
        let frame = config.frame(None);
        self.check_machine(&frame, all, member.host, &target, outcome);
        if own.is_empty() {
            return;
        }
        let layout = Layout::of(&frame, target.os);
        outcome.findings.extend(self.merge_errors(&without_inline_contents(frame), all));
        let shared_layout = Some(self.shared_layout(target.os));
        for layer in own {
            outcome.findings.extend(self.check_layer(layer, &layout, shared_layout, &target, all.len()));
        }
    }

    fn check_layer(
        &self,
        layer: &Layer,
        layout: &Layout,
        beside: Option<&Layout>,
        target: &Target<'_>,
        layer_count: usize,
    ) -> Vec<Diagnostic> {
        let fleet = &self.roster.definition;
        let mut findings = layout.check(&layer.config, beside, Context { os: target.os, carrier: Carrier::Ignition });
        let has_company = layer_count > 1 || self.layers.keys.is_some() || fleet.check_in;
        checks::check_merging(&layer.config, has_company, fleet.check_in, &mut findings);
        checks::check_downloads(&layer.config, target.architectures, &mut findings);
        let mut diagnostics = layer.locate_all(findings);
        diagnostics.extend(layer.lint_warnings(target.os));
        // One file may serve the pools of both systems, and has to name one of them.
        if !target.architectures.is_empty() && fleet.images.values().all(|image| image.os() == target.os) {
            diagnostics.extend(layer.variant_warning(target.os));
        }
        diagnostics
    }

    fn check_machine(
        &self,
        frame: &v3::Config,
        layers: &[Arc<Layer>],
        host: Option<&Host>,
        target: &Target<'_>,
        outcome: &mut Outcome,
    ) {
        let is_in_frame = |name: &Text| frame.systemd.units.iter().any(|unit| unit.name == *name);
        let mut mounts = mounted_devices(frame);
        mounts.extend(self.shared_mounts.iter().filter(|(unit, _)| !is_in_frame(unit)).cloned());
        let place_all = |findings: Findings| findings.0.into_iter().map(|finding| self.place(finding, layers, host));
        let mut findings: Vec<_> = place_all(checks::check_devices(frame, &mounts, target)).collect();
        for layer in layers {
            findings.extend(layer.locate_all(checks::check_arguments(&layer.config, frame, target)));
        }
        if host.is_none() && self.is_default() {
            let is_refused = self.roster.definition.version != FleetVersion::V1alpha1;
            let severity = if is_refused { Severity::Error } else { Severity::Warning };
            outcome.stranger_findings = findings;
            outcome.stranger_findings.extend(place_all(checks::check_default_pool(frame, target, severity)));
            return;
        }
        outcome.findings.append(&mut findings);

        let is_replaced = |claim: &Claim| frame.node_paths().any(|path| Some(path) == claim.subject());
        outcome.claims.extend(self.shared_claims.iter().filter(|claim| !is_replaced(claim)).cloned());
        outcome.claims.extend(checks::claims_of_files(frame));
        outcome.claims.extend(checks::claims_of_machine(frame, target));
    }

    fn target<'t>(&'t self, member: &Member<'t>) -> Target<'t> {
        let image = self.roster.definition.image_of(self.name, member.host).map(|(_, image)| image);
        let install_disk = member.host.map_or(&self.pool.install_disk, |host| &host.install_disk).as_ref();
        // The rows that a pool is yet to get may bring their own disks.
        let is_settled = member.host.is_some() || self.pool.live || self.is_default();
        Target {
            os: self.os_of(member.host),
            architectures: image.map_or(&[][..], |image| &image.architectures),
            install_disk,
            runs_from_memory: image.is_some() && install_disk.is_none() && is_settled,
            kernel_arguments: member.kernel_arguments,
        }
    }

    fn is_default(&self) -> bool {
        self.roster.definition.default_pool.as_ref() == Some(self.name)
    }

    fn os_of(&self, host: Option<&Host>) -> Os {
        self.roster.definition.image_of(self.name, host).map_or(self.assumed_os, |(_, image)| image.os())
    }

    fn fixed_layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        self.layers.parts.iter().filter_map(|part| if let Part::Fixed(layer) = part { Some(layer) } else { None })
    }

    fn shared_layout(&self, os: Os) -> &Layout {
        self.shared_layouts[os as usize].get_or_init(|| Layout::of(self.layers.shared.merged(), os))
    }

    fn merge_errors(&self, merged: &v3::Config, layers: &[Arc<Layer>]) -> Vec<Diagnostic> {
        let in_pool = |finding: &Finding| Finding {
            message: format!("once merged in pool {}, {}", self.name, finding.message),
            ..finding.clone()
        };
        validate::spec3(merged).errors().map(|finding| self.place(in_pool(finding), layers, None)).collect()
    }

    /// Places a finding about the merge in the last layer that had a hand in it, or else in the row or the pool.
    fn place(&self, finding: Finding, layers: &[Arc<Layer>], host: Option<&Host>) -> Diagnostic {
        let subject = finding.path.subject();
        if let Some(layer) = subject.and_then(|subject| layers.iter().rfind(|layer| layer.mentions(subject))) {
            return layer.locate(finding);
        }
        let is_about_install_disk = finding.path.0.is_empty();
        let message = finding.to_string();
        let diagnostic = match host.filter(|host| host.install_disk != self.pool.install_disk) {
            Some(host) if is_about_install_disk => {
                self.roster.sheets[host.sheet].at(host.offset, finding.severity, &message)
            }
            _ => self.roster.definition.finding_at(self.pool.offset, finding.severity, &message),
        };
        let mut diagnostic = diagnostic.with_code(finding.code);
        diagnostic.hint = finding.hint;
        diagnostic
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
