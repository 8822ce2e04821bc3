//! Which rendered config and image a pool gives new nodes. The server, `explain` and `doctor` all decide it here.

use std::sync::Arc;

use crate::document::text::printable;
use crate::document::{Element, Text};
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, PoolInput};
use crate::resource::{ControllerConfig, Pool};

#[derive(Clone, PartialEq)]
pub struct Choice {
    pub name: String,
    pub why: &'static str,
    pub machine_config: Text,
    pub layered_image: Option<String>,
}

impl Choice {
    /// `machine_config` is the one that the pool names for new nodes, if it exists.
    pub fn new(pool: &Pool, machine_config: Option<Text>) -> Result<Self, Refusal> {
        let (configuration, why) = pool.for_new_nodes();
        let (pool, name) = (printable(&pool.name), printable(&configuration.name));
        match machine_config {
            Some(machine_config) => Ok(Self { name, why, machine_config, layered_image: None }),
            None if name.is_empty() => Err(Reason::PoolNotRendered
                .because(format!("pool {pool} has no rendered config yet; look at the pool's conditions"))),
            None => Err(Reason::RenderedConfigMissing
                .because(format!("pool {pool} names MachineConfig {name}, which does not exist; restore it"))),
        }
    }

    pub fn with(self, additions: Arc<Additions>) -> PoolInput {
        let Self { name, why, machine_config, layered_image } = self;
        PoolInput { name, why, machine_config, layered_image, additions }
    }
}

/// Reads the cluster's ControllerConfig, or says why no pool can be served with it.
pub fn read_controller_config(object: &Element) -> Result<ControllerConfig, Refusal> {
    let (config, findings) = ControllerConfig::read(object);
    if findings.has_errors() {
        let detail = format!("ControllerConfig {} is invalid: {}", ControllerConfig::NAME, findings.summary());
        return Err(Reason::ControllerConfigMissing.because(detail));
    }
    Ok(config)
}

pub fn missing_controller_config() -> Refusal {
    Reason::ControllerConfigMissing.because(format!("ControllerConfig {} does not exist", ControllerConfig::NAME))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn choose(target: &str, current: &str, updated: u32, exists: bool) -> Result<String, Reason> {
        let object = json!({
            "metadata": {"name": "worker"}, "spec": {"configuration": {"name": target}},
            "status": {"configuration": {"name": current}, "updatedMachineCount": updated},
        });
        let choice = Choice::new(&Pool::read(&Element::from(&object)).0, exists.then(|| "{}".into()));
        choice.map(|choice| choice.name).map_err(|refusal| refusal.reason)
    }

    #[test]
    fn the_target_is_served_only_once_a_node_has_reached_it() {
        assert_eq!(choose("new", "old", 0, true), Ok("old".into()));
        assert_eq!(choose("new", "old", 1, true), Ok("new".into()));
    }

    #[test]
    fn a_pool_without_its_config_makes_nodes_wait() {
        assert_eq!(choose("new", "", 0, false), Err(Reason::PoolNotRendered));
        assert_eq!(choose("new", "old", 1, false), Err(Reason::RenderedConfigMissing));
    }
}
