//! A fleet: pools of Butane and Ignition files, and an inventory of the machines in them. Nothing here does I/O.

mod bmc;
mod build;
mod cells;
mod checks;
mod config_cache;
mod config_file;
mod context;
mod declarations;
mod definition;
mod disk_needs;
mod expansions;
mod files;
mod files_digest;
mod grouped_findings;
mod host_vars;
mod identity_index;
pub mod image;
mod installer_configs;
mod inventory;
mod jinja;
mod kernel_arguments;
mod layer;
mod mapping;
mod media;
mod pool_layers;
mod pool_plan;
mod rendered_config;
mod roster;
mod secrets;
mod sheet;
mod template;
mod template_env;
mod template_words;
mod text_template;
mod unfilled;
mod upgrade;
mod variable_lints;
mod variables;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub use self::bmc::{BmcAccess, BmcAddress, BmcTarget, Protocol, Trust};
pub use self::build::{BuildOptions, build};
pub use self::config_file::{is_config, may_be_config};
pub use self::definition::{Definition, FLEET_FILE, FleetVersion, PoolDefinition, Strangers};
pub use self::definition::{DiskFacts, DiskHints, InstallerSettings, Pick, Removable};
pub use self::disk_needs::DiskNeeds;
#[cfg(test)]
pub use self::disk_needs::NeededDisk;
use self::files::FileSnapshot;
pub use self::files::{FleetFiles, SecretError};
use self::installer_configs::InstallerConfigs;
pub use self::inventory::{Host, Inventory, NewRow};
use self::kernel_arguments::FilledArguments;
use self::pool_layers::{ExtraConfigs, PoolLayers};
use self::rendered_config::Validated;
pub use self::rendered_config::{Assignment, RenderedConfig};
pub use self::roster::Roster;
pub use self::secrets::SecretUse;
use self::secrets::Secrets;
pub use self::upgrade::changes_in_v1beta1;
use crate::document::Text;
use crate::document::text::printable;
use crate::ignition::Spec;
use crate::refusal::{Reason, Refusal};
use crate::resource::HostId;

/// With `checkIn`, the server puts its files in this directory and adds this unit.
pub const CHECK_IN_DIRECTORY: &str = "/etc/mcs-check-in";
pub const CHECK_IN_UNIT: &str = "mcs-check-in.service";

/// A fleet whose every host has a valid config.
pub struct Fleet {
    pub definition: Definition,
    pub inventory: Arc<Inventory>,
    pub pools: BTreeMap<Text, FleetPool>,
    /// Two readings of the same files have the same digest, with their secrets or without.
    pub files_digest: Text,
    /// These are in the order of the inventory.
    validated: Vec<Validated>,
    extra_configs: ExtraConfigs,
    installer_configs: InstallerConfigs,
    filled_arguments: FilledArguments,
    files: FileSnapshot,
    /// This is the value of the variable `hosts`.
    all_hosts: minijinja::Value,
    secrets: Secrets,
    bmc_access: BmcAccess,
}

pub struct FleetPool {
    layers: PoolLayers,
    /// A pool whose templates need a host's variables has no config of its own, and this says why.
    without_host: Result<Validated, Text>,
    /// The inventory's first row in this pool.
    first_host: Option<usize>,
    obstacles: OnceLock<BTreeMap<Spec, String>>,
}

/// A fleet is built anew only when a file has changed, so no two count as equal.
impl PartialEq for Fleet {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Fleet {
    /// Renders the config of the machine that `assign` finds.
    pub fn place(&self, asked_pool: Option<&str>, named: &[HostId]) -> Result<RenderedConfig<'_>, Refusal> {
        self.assign(asked_pool, named)?.render()
    }

    /// Returns the name of the config that `place` would find for these identities.
    pub fn config_name_of(&self, named: &[HostId]) -> Option<Text> {
        self.assign(None, named).ok()?.config_name()
    }

    /// Returns the pool that `place` would put these identities in.
    pub fn pool_of(&self, named: &[HostId]) -> Option<&Text> {
        let host = self.inventory.find(named).ok().filter(|_| !named.is_empty())?;
        host.map(|host| &host.pool).or(self.definition.default_pool.as_ref())
    }

    pub fn placement_of<'a>(&'a self, host: &'a Host) -> Result<RenderedConfig<'a>, Refusal> {
        self.assign_host(host)?.render()
    }

    /// Returns the pool's config for a machine that has no row.
    pub fn pool_alone(&self, name: &str) -> Result<RenderedConfig<'_>, Refusal> {
        self.assign_without_row(name)?.render()
    }

    /// Returns a machine that stands for the pool: its first host, or else the pool alone.
    pub fn sample_of(&self, name: &str) -> Result<RenderedConfig<'_>, Refusal> {
        self.assign_sample(name)?.render()
    }

    pub fn config_name_of_sample(&self, name: &str) -> Option<Text> {
        self.assign_sample(name).ok()?.config_name()
    }

    /// Returns what stops each spec from holding the config of the pool's `sample_of`.
    pub fn obstacles(&self, name: &str) -> Result<&BTreeMap<Spec, String>, Refusal> {
        let obstacles = &self.pool(name)?.1.obstacles;
        if let Some(known) = obstacles.get() {
            return Ok(known);
        }
        let sample = self.sample_of(name)?;
        Ok(obstacles.get_or_init(|| {
            sample.config().obstacles().into_iter().map(|(spec, why)| (spec, self.without_secrets(&why))).collect()
        }))
    }

    /// Returns the name of each secret that a template asked for, or that a BMC needs.
    pub fn secret_names(&self) -> impl Iterator<Item = String> {
        self.secrets.names().into_iter().chain(self.bmc_access.secret_names())
    }

    /// There is none if the row has no BMC. An error says why its BMC cannot be used.
    pub fn bmc_of(&self, host: &Host) -> Option<Result<BmcTarget, String>> {
        self.bmc_access.target(&self.definition, &self.inventory, host)
    }

    pub fn secrets_digest(&self) -> String {
        self.secrets.digest()
    }

    /// A template may put a secret into a path or a name, which messages quote.
    pub fn without_secrets(&self, text: &str) -> String {
        self.secrets.hide_in(text)
    }

    /// Finds the machine that a request names. `asked_pool`, if there is one, must exist.
    pub fn assign(&self, asked_pool: Option<&str>, named: &[HostId]) -> Result<Assignment<'_>, Refusal> {
        if named.is_empty() {
            let detail =
                "the inventory chooses the pool, so name the machine: /config?mac=…, or uuid, serial or hostname";
            return self.assign_without_row(asked_pool.ok_or_else(|| Reason::HostRequired.because(detail))?);
        }
        let host = self.inventory.find(named)?;
        let Some(own_pool) = host.map(|host| &host.pool).or(self.definition.default_pool.as_ref()) else {
            let detail = "the inventory has no such machine, and the fleet has no defaultPool; add a row for it";
            return Err(Reason::UnknownHost.because(detail));
        };
        if asked_pool.is_some_and(|asked| asked != &**own_pool) {
            let who = host.map_or("a machine that the inventory lacks".into(), |host| format!("host {}", host.name));
            let detail = format!("{who} belongs to pool {own_pool}; leave the pool out, or name that one");
            return Err(Reason::WrongPool.because(detail));
        }
        match host {
            Some(host) => self.assign_host(host),
            None => self.assign_without_row(own_pool),
        }
    }

    pub fn assign_host<'a>(&'a self, host: &'a Host) -> Result<Assignment<'a>, Refusal> {
        let (pool, of_pool) = self.pool(&host.pool)?;
        Ok(Assignment { pool, host: Some(host), fleet: self, of_pool, validated: &self.validated[host.position] })
    }

    fn assign_sample(&self, name: &str) -> Result<Assignment<'_>, Refusal> {
        match self.pool(name)?.1.first_host {
            Some(position) => self.assign_host(&self.inventory.hosts[position]),
            None => self.assign_without_row(name),
        }
    }

    fn assign_without_row(&self, name: &str) -> Result<Assignment<'_>, Refusal> {
        let (pool, of_pool) = self.pool(name)?;
        let validated = of_pool.without_host.as_ref().map_err(|why| {
            Reason::HostRequired.because(format!("pool {pool} is served only to a host of the inventory: {why}"))
        })?;
        Ok(Assignment { pool, host: None, fleet: self, of_pool, validated })
    }

    fn pool(&self, name: &str) -> Result<(&Text, &FleetPool), Refusal> {
        self.pools.get_key_value(name).ok_or_else(|| {
            let known: Vec<_> = self.pools.keys().map(|pool| &**pool).collect();
            Reason::UnknownPool.because(format!(
                "there is no pool {}; the pools are {}",
                printable(name),
                known.join(", ")
            ))
        })
    }
}
