//! One pool as `explain` needs it, from a directory, an installer's tree or a cluster.

use std::path::Path;
use std::sync::Arc;

use crate::document::text::printable;
use crate::k8s::{ApiError, Cause, Cluster, kind};
use crate::manifest::{ManifestSet, PoolOutcome};
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, HostIndex, PoolInput, merged};
use crate::resource::{ControllerConfig, HostConfig, MachineConfig, Pool};
use crate::source::bootstrap::Tree;
use crate::source::cluster::choice::Choice;
use crate::source::cluster::layering::{self, OsBuild, OsConfig, Registry};

pub struct Subject {
    pub input: Result<PoolInput, Refusal>,
    /// The MachineConfigs that were merged, in that order.
    pub sources: Vec<MachineConfig>,
    pub hosts: Arc<HostIndex>,
    pub warnings: Vec<String>,
}

impl Subject {
    pub fn of_directory(set: &ManifestSet, outcome: &PoolOutcome<'_>) -> Self {
        let sources = outcome.sources.iter().copied().cloned().collect();
        Self { sources, hosts: set.hosts.clone(), ..Self::of(outcome.input(set.additions(None))) }
    }

    pub fn of_tree(base: &Path, pool: &str) -> Self {
        Self::of(
            Tree::choose(base, pool).map(|(choice, controller)| choice.with(additions(controller.unwrap_or_default()))),
        )
    }

    pub async fn of_cluster(cluster: &Cluster, name: &str) -> Result<Self, ApiError> {
        let pools = cluster.list(&kind::POOLS, |object| Pool::read(object).0).await?;
        let Some(pool) = pools.iter().find(|pool| pool.name == name) else {
            let known = pools.iter().map(|pool| printable(&pool.name)).collect::<Vec<_>>().join(", ");
            return Ok(Self::of(Err(
                Reason::UnknownPool.because(format!("there is no such pool; the pools are: {known}"))
            )));
        };
        let (configuration, mut warnings) = (pool.for_new_nodes().0, Vec::new());
        let machine_config = cluster.get_text(&kind::MACHINE_CONFIGS, &configuration.name).await?;
        let layered_image = optional(layered_image(cluster, pool).await, &mut warnings)?;
        let controller = cluster.get(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME).await?;
        let controller =
            controller.map_or(Err("does not exist".into()), |object| ControllerConfig::read_valid(&object));
        let input = Choice::new(pool, machine_config.map(Into::into)).and_then(|choice| {
            let missing = |cause| {
                Reason::ControllerConfigMissing.because(format!("ControllerConfig {} {cause}", ControllerConfig::NAME))
            };
            Ok(Choice { layered_image, ..choice }.with(additions(controller.map_err(missing)?)))
        });
        let mut sources = Vec::new();
        for name in &configuration.sources {
            match cluster.get(&kind::MACHINE_CONFIGS, name).await? {
                Some(object) => sources.push(MachineConfig::read(&object).0),
                None => warnings.push(format!("the source {} no longer exists", printable(name))),
            }
        }
        sources.sort_by(|one, other| merged::order(one).cmp(&merged::order(other)));
        let hosts = cluster.list(&kind::HOST_CONFIGS, |object| Arc::new(HostConfig::read(object).0)).await;
        Ok(Self { input, sources, hosts: HostIndex::new(optional(hosts, &mut warnings)?).into(), warnings })
    }

    fn of(input: Result<PoolInput, Refusal>) -> Self {
        Self { input, sources: Vec::new(), hosts: Arc::default(), warnings: Vec::new() }
    }
}

async fn layered_image(cluster: &Cluster, pool: &Pool) -> Result<Option<String>, ApiError> {
    let configs = cluster.list(&kind::OS_CONFIGS, OsConfig::read).await?;
    let builds = cluster.list(&kind::OS_BUILDS, OsBuild::read).await?;
    let Some(image) = layering::built_image(pool, &configs, &builds) else { return Ok(None) };
    Ok(Registry::default().is_external(cluster, &image).await?.then_some(image))
}

fn optional<T: Default>(outcome: Result<T, ApiError>, warnings: &mut Vec<String>) -> Result<T, ApiError> {
    outcome.or_else(|failure| match failure.cause {
        Cause::Absent => Ok(T::default()),
        Cause::Forbidden => {
            warnings.push(failure.message);
            Ok(T::default())
        }
        _ => Err(failure),
    })
}

/// The kubeconfig's path counts, and its contents do not.
fn additions(controller: ControllerConfig) -> Arc<Additions> {
    Arc::new(Additions { controller, kubeconfig: Some(Vec::new()), registry_certificates: Vec::new() })
}
