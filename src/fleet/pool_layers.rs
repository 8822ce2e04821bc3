//! A pool's configs in the order of their merge, and one machine's layers from them.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use super::config_file::Part;
use super::inventory::Host;
use super::layer::Layer;
use super::template::{Expansion, embedded_bytes};
use super::template_env::TemplateEnv;
use super::variables::HostVariables;
use crate::document::{Diagnostic, Text};
use crate::ignition::v3;
use crate::render::{LayeredConfig, SharedLayers};

pub(super) struct PoolLayers {
    pub parts: Vec<Part>,
    /// This layer holds the keys of `--ssh-key`.
    pub keys: Option<(Text, Arc<v3::Config>)>,
    pub shared: SharedLayers,
}

/// The parts of each path that the inventory's `configs` column names.
#[derive(Default)]
pub(super) struct ExtraConfigs(pub HashMap<String, Vec<Part>>);

/// What came of filling in all of one machine's templates.
pub(super) struct Expanded {
    /// There are none if a finding is an error.
    pub layers: Option<HostLayers>,
    pub findings: Vec<Diagnostic>,
    /// There are errors, and each is an undefined value.
    pub lacks_variables: bool,
}

pub(super) struct HostLayers {
    pub config: LayeredConfig,
    pub all: Vec<Arc<Layer>>,
    /// These are the layers that not every host of the pool has: its templates', and those of the host's `configs`.
    pub own: Vec<Arc<Layer>>,
    expansions: Vec<Arc<Expansion>>,
}

/// It covers all that templates have made for a machine. The other layers stay in memory as they were validated.
/// It only has to show a template that gives another result the second time, and it never leaves the process.
#[derive(PartialEq, Eq)]
pub(super) struct ExpansionsDigest(u64);

impl PoolLayers {
    pub fn new(parts: Vec<Part>, keys: Option<Arc<v3::Config>>) -> Self {
        let configs = parts.iter().map(|part| part.fixed_config().cloned()).chain(keys.clone().map(Some));
        let shared = SharedLayers::new(configs.collect());
        Self { parts, keys: keys.map(|keys| ("--ssh-key".into(), keys)), shared }
    }

    /// Returns the name of each layer, with the config of those that all hosts share.
    pub fn named(&self) -> impl Iterator<Item = (&Text, Option<&Arc<v3::Config>>)> {
        let of_files = self.parts.iter().map(|part| (part.name(), part.fixed_config()));
        of_files.chain(self.keys.iter().map(|(name, keys)| (name, Some(keys))))
    }

    /// `extra` are the parts of the host's own `configs`.
    pub fn expand<'a>(
        &'a self,
        variables: &HostVariables,
        extra: impl Iterator<Item = &'a Part>,
        env: &TemplateEnv<'_>,
    ) -> Expanded {
        let mut all = Vec::new();
        let mut own = Vec::new();
        let mut expansions = Vec::new();
        for (position, part) in self.parts.iter().chain(extra).enumerate() {
            match part {
                Part::Fixed(layer) => {
                    all.push(layer.clone());
                    own.extend((position >= self.parts.len()).then(|| layer.clone()));
                }
                Part::Template(template) => {
                    let expansion = template.expand(variables, env);
                    all.extend(expansion.layer.clone());
                    own.extend(expansion.layer.clone());
                    expansions.push(expansion);
                }
            }
        }
        let findings = expansions.iter().flat_map(|expansion| &expansion.findings).cloned().collect();
        let failed: Vec<_> = expansions.iter().filter(|expansion| expansion.layer.is_none()).collect();
        if !failed.is_empty() {
            let lacks_variables = failed.iter().all(|expansion| expansion.lacks_variables);
            return Expanded { layers: None, findings, lacks_variables };
        }
        let config = self.shared.with(own.iter().map(|layer| layer.config.clone()).collect());
        Expanded { layers: Some(HostLayers { config, all, own, expansions }), findings, lacks_variables: false }
    }
}

impl ExtraConfigs {
    pub fn of<'a>(&'a self, host: &'a Host) -> impl Iterator<Item = &'a Part> {
        host.configs.iter().filter_map(|path| self.0.get(path)).flatten()
    }
}

impl HostLayers {
    pub fn digest(&self) -> ExpansionsDigest {
        let mut hasher = DefaultHasher::new();
        for expansion in &self.expansions {
            hasher.write_u64(expansion.digest);
        }
        ExpansionsDigest(hasher.finish())
    }

    /// Returns the steps that it takes to make these layers again.
    pub fn steps(&self) -> u64 {
        self.expansions.iter().map(|expansion| expansion.steps_to_repeat).sum()
    }

    pub fn own_bytes(&self) -> usize {
        self.own.iter().map(|layer| embedded_bytes(&layer.config)).sum()
    }
}
