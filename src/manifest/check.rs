//! Everything that `validate` finds in a set of manifests. Serving does only a part of this work.

use super::hosts::HostCheck;
use super::pool::{PoolOutcome, blame, reserved_paths};
use super::{ManifestSet, Member, in_reading_order, roles};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Text, json};
use crate::ignition::content::Inflater;
use crate::ignition::lint::{Context, Os, lint_merged, lint_sharing};
use crate::ignition::{Spec, v3};
use crate::refusal::{Reason, Refusal};
use crate::render::NodeConfig;
use crate::render::merged::Rendered;

/// etcd's default limit for one request.
const CLUSTER_LIMIT: usize = 1536 << 10;

/// How much of a cluster's config the set is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Directory,
    /// The rest may be in other files, so nothing is reported for being absent.
    File,
}

impl ManifestSet {
    /// Every finding: of the files, of each object, of each pool's merge and of each host over its pools.
    pub fn check_everything(&self) -> Vec<Diagnostic> {
        self.check_for(None)
    }

    /// The same for the images of `os`. Without it, the configs tell.
    pub fn check_for(&self, os: Option<Os>) -> Vec<Diagnostic> {
        self.check(Scope::Directory, os)
    }

    pub(super) fn check(&self, scope: Scope, given_os: Option<Os>) -> Vec<Diagnostic> {
        let os = given_os.unwrap_or_else(|| {
            Os::of_configs(self.configs.iter().filter_map(|member| member.config.ignition.as_ref()))
        });
        let context = Context { os, ..Context::MACHINE_CONFIG };
        let mut inflater = Inflater::default();
        let mut all = self.file_diagnostics.clone();
        all.extend(self.name_diagnostics(scope));
        all.extend(roles::check(self, scope));
        for file in &self.files {
            all.extend(file.object_diagnostics().cloned());
            for secret in &file.user_data {
                all.extend(secret.check(given_os, &mut inflater));
            }
        }
        for member in &self.configs {
            let Some((config, origin)) = member.as_written() else { continue };
            all.extend(origin.locate_in_config(lint_sharing(config, context, &mut inflater)));
            if !self.is_selected(member) {
                all.extend(origin.locate_in_config(lint_merged(config, context)));
            }
        }
        let mut hosts = HostCheck::new(self, os, &mut inflater);
        for name in self.pool_names() {
            all.extend(self.check_pool(name, scope, context, &mut hosts));
        }
        if scope == Scope::Directory {
            all.extend(roles::implied_pools(self));
        }
        all.extend(hosts.finish(scope));
        in_reading_order(all)
    }

    fn check_pool(&self, name: &str, scope: Scope, context: Context, hosts: &mut HostCheck<'_>) -> Vec<Diagnostic> {
        let members = self.members(name).unwrap_or_default();
        if self.configs.is_empty() && scope == Scope::File {
            return Vec::new();
        }
        let mut outcome = self.merge_pool(name, &members);
        let mut all = std::mem::take(&mut outcome.diagnostics);
        let Ok(rendered) = &outcome.rendered else {
            // Serving goes on without an empty pool, but `render` refuses it.
            for diagnostic in
                all.iter_mut().filter(|diagnostic| diagnostic.code == Code::EmptyPool && scope == Scope::Directory)
            {
                diagnostic.severity = Severity::Error;
            }
            return all;
        };
        let layout = super::pool::layout_of(rendered, &members, context.os);
        for (config, origin) in members.iter().filter_map(|member| member.as_written()) {
            all.extend(origin.locate_in_config(layout.check_with_embedded(config, context)));
        }
        all.extend(too_large(name, rendered, &members));
        match self.build_node(&outcome, rendered) {
            Ok(node) => hosts.check_over(name, &node, &layout),
            Err(refusal) => all.extend(self.place_refusal(name, &refusal, &outcome, &members)),
        }
        all
    }

    /// Does what `render` does, so that whatever it refuses is found.
    fn build_node(&self, outcome: &PoolOutcome<'_>, rendered: &Rendered) -> Result<NodeConfig, Refusal> {
        let own = rendered.config.spec();
        let mut specs = vec![own];
        if own != Spec::NEWEST && !self.hosts.all().is_empty() {
            specs.push(Spec::NEWEST);
        }
        let node = NodeConfig::build_for(&outcome.input(self.additions(None))?, &specs)?;
        match node.obstacle(own) {
            Some(obstacle) => Err(Reason::SpecTooOld.because(obstacle)),
            None => Ok(node),
        }
    }

    fn place_refusal(
        &self,
        pool: &str,
        refusal: &Refusal,
        outcome: &PoolOutcome<'_>,
        members: &[&Member],
    ) -> Vec<Diagnostic> {
        if let Ok(rendered) = &outcome.rendered {
            let clashes = reserved_paths(&rendered.config, &self.added_paths(rendered));
            if clashes.has_errors() {
                return blame(pool, members, clashes);
            }
        }
        let message = format!("pool {pool} cannot be rendered: {}", refusal.detail);
        let diagnostic = match members.iter().rev().find_map(|member| member.origin.as_ref()) {
            Some(origin) => origin.diagnostic(Severity::Error, &message),
            None => Diagnostic::of_file(Severity::Error, &format!("pool {pool}"), message),
        };
        vec![diagnostic.with_code(Code::Unrenderable)]
    }

    /// Learns which files the server adds for this set, by adding them to an empty config.
    fn added_paths(&self, rendered: &Rendered) -> Vec<Text> {
        let empty = Rendered { config: v3::Config::empty(Spec::NEWEST), ..rendered.clone() };
        let node = NodeConfig::build_for(&super::pool::input_of(&empty, self.additions(None)), &[Spec::NEWEST]);
        node.map(|node| node.added_paths().to_vec()).unwrap_or_default()
    }
}

fn too_large(pool: &str, rendered: &Rendered, members: &[&Member]) -> Option<Diagnostic> {
    let size = json::compact(&(&rendered.config, &rendered.settings)).len();
    if size <= CLUSTER_LIMIT {
        return None;
    }
    let inputs = members.iter().filter_map(|member| member.as_written());
    let mut inputs: Vec<_> = inputs.map(|(config, origin)| (json::compact(config).len(), origin)).collect();
    inputs.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    let largest: Vec<_> = inputs
        .iter()
        .take(3)
        .map(|(size, origin)| format!("{} ({} KiB)", printable(&origin.name), size.div_ceil(1024)))
        .collect();
    let message = format!(
        "pool {pool} renders to {} KiB, past the 1.5 MiB that a cluster can store; its largest inputs are {}",
        size.div_ceil(1024),
        largest.join(", ")
    );
    let warning = inputs.first()?.1.diagnostic(Severity::Warning, &message).with_code(Code::TooLargeForCluster);
    Some(warning.with_hint("compress large files with gzip, or move them into the OS image"))
}
