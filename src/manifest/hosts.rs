//! Checking HostConfigs: each on its own, over its pools, and beside the others of the same machine.

use std::collections::{BTreeSet, HashMap};

use super::check::Scope;
use super::located::under_config;
use super::{ManifestFile, ManifestSet};
use crate::document::text::printable;
use crate::document::{At, Code, Diagnostic, Findings, Text};
use crate::ignition::content::Inflater;
use crate::ignition::lint::{Context, Layout, Os, lint_merged, lint_sharing};
use crate::ignition::v3;
use crate::render::NodeConfig;
use crate::resource::HostConfig;

/// Merging overlays takes time quadratic in their number, and no real machine has this many.
const MAX_MERGED: usize = 32;

pub(super) struct HostCheck<'a> {
    set: &'a ManifestSet,
    context: Context,
    /// In the order of the files, and of the hosts in each.
    hosts: Vec<Host<'a>>,
    /// Each set of two or more hosts that one machine matches, in merge order.
    groups: BTreeSet<Vec<usize>>,
}

struct Host<'a> {
    config: &'a HostConfig,
    file: &'a ManifestFile,
    findings: Findings,
    has_pool: bool,
}

impl<'a> HostCheck<'a> {
    pub fn new(set: &'a ManifestSet, os: Os, inflater: &mut Inflater) -> Self {
        let context = Context { os, ..Context::HOST_CONFIG };
        let mut hosts = Vec::new();
        for file in &set.files {
            for located in &file.hosts {
                let config: &HostConfig = &located.value;
                let findings = config.overlay.as_ref().map(|overlay| lint_sharing(overlay, context, inflater));
                hosts.push(Host {
                    config,
                    file,
                    findings: under_config(findings.unwrap_or_default()),
                    has_pool: false,
                });
            }
        }
        Self { set, context, groups: groups(&hosts), hosts }
    }

    pub fn check_over(&mut self, pool: &str, node: &NodeConfig, layout: &Layout) {
        let mut is_sound = vec![false; self.hosts.len()];
        for (index, host) in self.hosts.iter_mut().enumerate().filter(|(_, host)| host.config.applies_to(pool)) {
            let Ok(overlay) = &host.config.overlay else { continue };
            host.has_pool = true;
            let own = Layout::of(overlay, self.context.os).check(overlay, Some(layout), self.context);
            host.findings.0.extend(under_config(own).0);
            match node.check_overlays(&[host.config]) {
                Ok(()) => is_sound[index] = true,
                // The refusal would only repeat a finding that has a line of its own.
                Err(_) if host.findings.errors().any(|finding| finding.code != Code::HostOverlay) => {}
                Err(refusal) => host.refuse(pool, &refusal.detail),
            }
        }
        for group in self.groups.iter().filter(|group| group.len() <= MAX_MERGED) {
            let group: Vec<_> = group.iter().copied().filter(|index| is_sound[*index]).collect();
            let overlays: Vec<_> = group.iter().map(|index| self.hosts[*index].config).collect();
            if let [_, .., last] = group[..]
                && let Err(refusal) = node.check_overlays(&overlays)
            {
                self.hosts[last].refuse(pool, &refusal.detail);
            }
        }
    }

    pub fn finish(mut self, scope: Scope) -> Vec<Diagnostic> {
        for group in std::mem::take(&mut self.groups) {
            self.warn_of_shared_paths(&group);
        }
        for host in &mut self.hosts {
            if let (Ok(overlay), false) = (&host.config.overlay, host.has_pool) {
                host.findings.0.extend(under_config(lint_merged(overlay, self.context)).0);
            }
            for (index, pool) in host.config.pools.iter().enumerate() {
                if scope == Scope::Directory && !self.set.pools.contains_key(&**pool) {
                    let message = format!("there is no pool named {}", printable(pool));
                    host.findings
                        .warn(&At::Root.key("spec").key("pools").item(index, None), message)
                        .code(Code::UnknownPool);
                }
            }
        }
        let mut all = Vec::new();
        for of_file in self.hosts.chunk_by(|one, other| std::ptr::eq(one.file, other.file)) {
            if of_file.iter().all(|host| host.findings.0.is_empty()) {
                continue;
            }
            let file = of_file[0].file;
            for ((host, located), tree) in of_file.iter().zip(&file.hosts).zip(file.host_trees()) {
                all.extend(located.source.locate_all(&tree, &host.findings));
            }
        }
        all
    }

    fn warn_of_shared_paths(&mut self, group: &[usize]) {
        // For each path, the last host that wrote it in each pool. The empty name stands for every pool.
        let mut writers: HashMap<&Text, HashMap<&str, &HostConfig>> = HashMap::new();
        for &index in group {
            let Host { config, findings, .. } = &mut self.hosts[index];
            let config: &HostConfig = config;
            let Ok(overlay) = &config.overlay else { continue };
            let pools: Vec<&str> = config.pools.iter().map(|pool| &**pool).collect();
            each_written(overlay, |path, at| {
                let by_pool = writers.entry(path).or_default();
                let earlier = match pools.is_empty() {
                    true => by_pool.values().max_by_key(|host| &host.name),
                    false => pools.iter().chain(&[""]).find_map(|pool| by_pool.get(pool)),
                };
                if let Some(earlier) = earlier {
                    let [later, earlier, path] = [&config.name, &earlier.name, path].map(|text| printable(text));
                    findings
                        .warn(
                            at,
                            format!("HostConfigs {earlier} and {later} match the same machine, and both write {path}"),
                        )
                        .code(Code::HostClash)
                        .hint("the later name wins; look for a repeated MAC, hostname or address under `match`");
                }
                by_pool.extend(pools.iter().map(|pool| (*pool, config)));
                if pools.is_empty() {
                    by_pool.insert("", config);
                }
            });
        }
    }
}

impl Host<'_> {
    fn refuse(&mut self, pool: &str, cause: &str) {
        let message = format!("in pool {pool}, {cause}");
        self.findings.error(&At::Root.key("metadata").key("name"), message).code(Code::HostOverlay);
    }
}

/// Hosts match one machine if they share an identity, or if the address range of one holds the other's.
fn groups(hosts: &[Host<'_>]) -> BTreeSet<Vec<usize>> {
    let (mut by_identity, mut by_network) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for (index, host) in hosts.iter().enumerate() {
        for identity in &host.config.identities {
            by_identity.entry(identity).or_default().push(index);
        }
        for network in &host.config.networks {
            by_network.entry(*network).or_default().push(index);
        }
    }
    let mut groups: Vec<_> = by_identity.into_values().collect();
    for (network, own) in &by_network {
        let wider = std::iter::successors(network.supernet(), |network| network.supernet());
        let around = wider.filter_map(|network| by_network.get(&network)).flatten().take(MAX_MERGED);
        groups.push(own.iter().chain(around).copied().collect());
    }
    for group in &mut groups {
        group.sort_by_key(|index| (&hosts[*index].config.name, *index));
        group.dedup();
    }
    groups.into_iter().filter(|group| group.len() > 1).collect()
}

/// Visits the path of each file and link that an overlay fills, and the name of each unit.
fn each_written<'a>(overlay: &'a v3::Config, mut visit: impl FnMut(&'a Text, &At<'_>)) {
    let spec = At::Root.key("spec");
    let root = spec.key("config");
    let (storage, systemd) = (root.key("storage"), root.key("systemd"));
    let (files, links, units) = (storage.key("files"), storage.key("links"), systemd.key("units"));
    for (index, file) in overlay.storage.files.iter().enumerate().filter(|(_, file)| file.contents.source.is_some()) {
        visit(&file.path, &files.item(index, Some(&file.path)).key("path"));
    }
    for (index, link) in overlay.storage.links.iter().enumerate() {
        visit(&link.path, &links.item(index, Some(&link.path)).key("path"));
    }
    for (index, unit) in overlay.systemd.units.iter().enumerate().filter(|(_, unit)| unit.contents.is_some()) {
        visit(&unit.name, &units.item(index, Some(&unit.name)).key("name"));
    }
}
