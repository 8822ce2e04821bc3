//! What a pool adds to the live system that installs its machines.

use std::collections::HashMap;
use std::sync::Arc;

use super::config_cache::ConfigCache;
use super::grouped_findings::HostFindings;
use super::layer::Layer;
use super::pool_layers::PoolLayers;
use super::roster::Roster;
use super::template_env::TemplateEnv;
use super::variables::HostVariables;
use super::{Definition, Fleet, Host};
use crate::document::{At, Code, Diagnostic, Findings, Severity, Text};
use crate::ignition::devices::each_device;
use crate::ignition::lint::Os;
use crate::ignition::{v3, validate};
use crate::refusal::{Reason, Refusal};

#[derive(Default)]
pub(super) struct InstallerConfigs {
    /// This layer holds the keys of `--ssh-key`.
    keys: Option<Arc<v3::Config>>,
    /// Only the pools that have `installer.configs` are here.
    by_pool: HashMap<Text, PoolLayers>,
}

impl Fleet {
    /// Returns the layer with the keys of `--ssh-key`.
    pub fn ssh_keys_layer(&self) -> Option<v3::Config> {
        self.installer_configs.keys.as_deref().cloned()
    }

    /// Returns the merge of the pool's `installer.configs` and the keys of `--ssh-key`, if there is any of either.
    pub fn installer_layer(&self, host: &Host) -> Result<Option<v3::Config>, Refusal> {
        let Some(layers) = self.installer_configs.by_pool.get(&host.pool) else { return Ok(self.ssh_keys_layer()) };
        let env = TemplateEnv::for_serving(&self.files, self.secrets.clone(), self.all_hosts.clone());
        let variables = HostVariables::new(&self.definition, &self.inventory, &host.pool, Some(host.position));
        let expanded = layers.expand(&variables, std::iter::empty(), &env).layers;
        let broken = || Reason::InternalError.because(format!("the installer's templates fail for {}", host.name));
        Ok(Some(expanded.ok_or_else(broken)?.config.whole()))
    }
}

impl InstallerConfigs {
    pub fn read(
        definition: &Definition,
        keys: Option<Arc<v3::Config>>,
        cache: &mut ConfigCache<'_, '_>,
        findings: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut by_pool = HashMap::new();
        for (name, pool) in definition.pools.iter().filter(|(_, pool)| !pool.installer.configs.is_empty()) {
            let mut parts = Vec::new();
            for reference in &pool.installer.configs {
                match cache.parts(&reference.path) {
                    Ok(own) => parts.extend(own),
                    Err(message) => findings.push(definition.finding_at(reference.offset, Severity::Error, &message)),
                }
            }
            by_pool.insert(name.clone(), PoolLayers::new(parts, keys.clone()));
        }
        Self { keys, by_pool }
    }

    /// Checks the installer of each host that has an install disk.
    pub fn check(&self, roster: &Roster, env: &TemplateEnv<'_>) -> Vec<Diagnostic> {
        let mut findings = HostFindings::default();
        for host in roster.inventory.hosts.iter().filter(|host| host.install_disk.is_some()) {
            for finding in check_settings(&roster.definition, host).iter().chain(&self.check_configs(roster, host, env))
            {
                findings.add(&host.name, finding);
            }
        }
        findings.finish()
    }

    fn check_configs(&self, roster: &Roster, host: &Host, env: &TemplateEnv<'_>) -> Vec<Diagnostic> {
        let Some(layers) = self.by_pool.get(&host.pool).filter(|_| !env.is_past_limit()) else { return Vec::new() };
        let Roster { definition, inventory, .. } = roster;
        let variables = HostVariables::new(definition, inventory, &host.pool, Some(host.position));
        let expanded = layers.expand(&variables, std::iter::empty(), env);
        let mut findings = expanded.findings;
        let Some(layers) = expanded.layers else { return findings };
        findings.extend(layers.all.iter().flat_map(|layer| check_layer(layer)));
        let offset = definition.pools[&host.pool].installer.offset;
        for error in validate::spec3(&layers.config.frame(None)).errors() {
            findings.push(definition.finding_at(offset, Severity::Error, &format!("once merged, {error}")));
        }
        findings
    }
}

/// The live system's Ignition runs before the server has seen the disks, and whether or not it then says yes.
fn check_layer(layer: &Layer) -> Vec<Diagnostic> {
    let mut findings = Findings::default();
    each_device(&layer.config, |_, usage, at| {
        if usage.writes() {
            findings
                .error(at, "an installer's config would write this device before the machine's last check")
                .code(Code::ConflictingFields)
                .hint("move it to the pool's own `configs`");
        }
    });
    if layer.config.ignition.config.replace.source.is_some() {
        let at = At::Root.key("ignition");
        findings
            .error(&at.key("config").key("replace"), "Ignition would discard the installer in favour of a `replace`")
            .code(Code::ConflictingFields)
            .hint("use `merge`");
    }
    layer.locate_all(findings)
}

fn check_settings(definition: &Definition, host: &Host) -> Option<Diagnostic> {
    definition.image_of(&host.pool, Some(host)).filter(|(_, image)| image.os() == Os::Flatcar)?;
    let settings = &definition.pools[&host.pool].installer;
    let (severity, message, hint) = if !settings.keep_partitions.is_empty() {
        let message = "flatcar-install replaces the whole partition table, so `keepPartitions` would keep nothing";
        (Severity::Error, message, "keep the data on another disk")
    } else if settings.consoles.is_some() {
        let message = "flatcar-install cannot set the installed system's console, so `console` has no effect";
        (Severity::Warning, message, "add `console=…` under `kernel_arguments` in the pool's config")
    } else {
        return None;
    };
    Some(definition.finding_at(settings.offset, severity, message).with_hint(hint))
}
