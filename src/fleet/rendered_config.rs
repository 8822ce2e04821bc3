//! One machine's config. It is rendered again whenever it is asked for, and held against what was validated.

use std::sync::OnceLock;

use super::config_file::Part;
use super::pool_layers::{ExpansionsDigest, HostLayers};
use super::template_env::TemplateEnv;
use super::variables::HostVariables;
use super::{Fleet, FleetPool, Host};
use crate::document::Text;
use crate::ignition::v3;
use crate::refusal::{Reason, Refusal};
use crate::render::{ConfigDigest, LayeredConfig};

/// A config within both of these takes less than a millisecond to render.
const MOST_QUICK_STEPS: u64 = 10_000;
const MOST_QUICK_BYTES: usize = 64 << 10;
/// A name digests all of a machine's own layers. One that lists every host is too long to digest for each in advance.
const MOST_BYTES_NAMED_EARLY: usize = 16 << 10;

/// All that a fleet keeps of a machine's config.
pub(super) struct Validated {
    expansions: ExpansionsDigest,
    name: OnceLock<ConfigDigest>,
    has_stand_in: bool,
    is_quick: bool,
}

impl Validated {
    pub fn of(layers: &HostLayers) -> Self {
        let bytes = layers.own_bytes();
        Self {
            expansions: layers.digest(),
            name: if bytes <= MOST_BYTES_NAMED_EARLY { layers.config.digest().into() } else { OnceLock::new() },
            has_stand_in: layers.own.iter().any(|layer| !layer.stand_in_lines.is_empty()),
            is_quick: bytes <= MOST_QUICK_BYTES && layers.steps() <= MOST_QUICK_STEPS,
        }
    }
}

/// The pool and the row that a machine has in the fleet. Finding them runs no template.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub pool: &'a Text,
    /// A machine that the inventory lacks has none.
    pub host: Option<&'a Host>,
    pub(super) fleet: &'a Fleet,
    pub(super) of_pool: &'a FleetPool,
    pub(super) validated: &'a Validated,
}

/// A machine's config, which is the one that was validated.
#[derive(Clone)]
pub struct RenderedConfig<'a> {
    pub pool: &'a Text,
    /// A machine that the inventory lacks has none.
    pub host: Option<&'a Host>,
    assignment: Assignment<'a>,
    config: LayeredConfig,
}

impl<'a> Assignment<'a> {
    /// Whether `render` may run on a thread that other requests wait for.
    pub fn is_quick_to_render(&self) -> bool {
        self.validated.is_quick
    }

    /// Fills in the machine's templates from what was read with the fleet, so it does no I/O.
    pub fn render(self) -> Result<RenderedConfig<'a>, Refusal> {
        let Self { pool, host, fleet, of_pool, validated } = self;
        let env = TemplateEnv::for_serving(&fleet.files, fleet.secrets.clone(), fleet.all_hosts.clone());
        let variables = HostVariables::new(&fleet.definition, &fleet.inventory, pool, host.map(|host| host.position));
        let expanded = of_pool.layers.expand(&variables, self.extra_parts(), &env);
        match expanded.layers {
            Some(layers) if layers.digest() == validated.expansions => {
                Ok(RenderedConfig { pool, host, assignment: self, config: layers.config })
            }
            _ => {
                let whose = host.map_or(format!("pool {pool}"), |host| format!("host {}", host.name));
                let detail = format!("the templates of {whose} no longer give the config that was validated");
                Err(Reason::InternalError.because(detail))
            }
        }
    }

    /// Only a large config is rendered for its name, and only once.
    pub fn config_name(self) -> Option<Text> {
        match self.validated.name.get() {
            Some(digest) => Some(config_name(self.pool, digest)),
            None => Some(self.render().ok()?.config_name()),
        }
    }

    fn extra_parts(&self) -> impl Iterator<Item = &'a Part> + use<'a> {
        let extra_configs = &self.fleet.extra_configs;
        self.host.into_iter().flat_map(|host| extra_configs.of(host))
    }
}

impl RenderedConfig<'_> {
    pub fn config(&self) -> &LayeredConfig {
        &self.config
    }

    /// Whether the config holds a stand-in for a secret, and so is not what the machine gets.
    pub fn has_stand_in(&self) -> bool {
        self.assignment.validated.has_stand_in
    }

    /// The name changes whenever the config does.
    pub fn config_name(&self) -> Text {
        config_name(self.pool, self.assignment.validated.name.get_or_init(|| self.config.digest()))
    }

    /// Returns each layer with the name of its file, in the order that they are merged.
    pub fn layers(&self) -> Vec<(&Text, &v3::Config)> {
        let mut own = self.config.own_layers().iter();
        let mut layers = Vec::new();
        for (name, shared) in self.assignment.of_pool.layers.named() {
            layers.extend(shared.or_else(|| own.next()).map(|config| (name, &**config)));
        }
        layers.extend(self.assignment.extra_parts().map(Part::name).zip(own.map(|config| &**config)));
        layers
    }
}

fn config_name(pool: &str, digest: &ConfigDigest) -> Text {
    format!("{pool}-{digest}").into()
}

#[cfg(test)]
mod tests {
    use crate::refusal::Reason;
    use crate::source::fleet::{Options, read};

    #[test]
    fn a_config_that_is_not_the_validated_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        let spec = "spec: {inventory: hosts.csv, pools: {worker: {configs: [a.tmpl.bu]}}}";
        write("fleet.yaml", &format!("apiVersion: machineconfigserver.dev/v1alpha1\nkind: Fleet\n{spec}"));
        write("hosts.csv", "name,serial,pool\none,s1,worker\ntwo,s2,worker\n");
        write("a.tmpl.bu", "variant: fcos\nversion: 1.4.0\npasswd: {users: [{name: '{{ name }}'}]}");
        let (mut fleet, _) = read(folder.path(), &Options::WITHOUT_SECRETS).unwrap();
        assert!(fleet.placement_of(&fleet.inventory.hosts[0]).is_ok());

        fleet.validated.swap(0, 1);
        let refusal = fleet.placement_of(&fleet.inventory.hosts[0]).err().unwrap();
        assert_eq!(refusal.reason, Reason::InternalError);
    }
}
