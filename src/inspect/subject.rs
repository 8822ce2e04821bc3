//! One pool as `explain` needs it, from a directory, an installer's tree or a cluster.

use std::path::Path;
use std::sync::Arc;

use crate::document::json;
use crate::document::text::printable;
use crate::ignition::compare;
use crate::k8s::{ApiError, Cluster, kind};
use crate::manifest::{ManifestSet, PoolOutcome};
use crate::refusal::Refusal;
use crate::render::{Additions, HostIndex, PoolInput, merged};
use crate::resource::{ControllerConfig, MachineConfig};
use crate::source::bootstrap::Tree;
use crate::source::cluster::{ClusterReading, read_release};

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
        let release = read_release(cluster, "").await?;
        let mut warnings = Vec::from_iter(release.warning.clone());
        let mut reading = ClusterReading::new(cluster, release).await?;
        let input = reading.input(name).await?;
        let Ok(pool) = reading.pool(name) else { return Ok(Self::of(input)) };
        warnings.extend(reading.unread.iter().map(ToString::to_string));
        if reading.withholds_image(pool) {
            warnings.push("the pool's layered image is not served, since this release cannot boot into one".into());
        }
        let mut sources = Vec::new();
        for name in &pool.for_new_nodes().0.sources {
            match cluster.get(&kind::MACHINE_CONFIGS, name).await? {
                Some(object) => sources.push(MachineConfig::read(&object).0),
                None => warnings.push(format!("the source {} no longer exists", printable(name))),
            }
        }
        sources.sort_by(|one, other| merged::order(one).cmp(&merged::order(other)));
        // A cluster renders a pool once, and its sources may be edited afterwards.
        if input.as_ref().is_ok_and(|input| !sources.is_empty() && have_changed(&sources, input)) {
            warnings.push("the sources have changed since this config was rendered, so they may be misnamed".into());
        }
        Ok(Self { input, sources, hosts: reading.hosts, warnings })
    }

    fn of(input: Result<PoolInput, Refusal>) -> Self {
        Self { input, sources: Vec::new(), hosts: Arc::default(), warnings: Vec::new() }
    }
}

fn have_changed(sources: &[MachineConfig], input: &PoolInput) -> bool {
    let rendered = MachineConfig::read(&json::parse(&input.machine_config).unwrap_or_default()).0;
    let merged = merged::merge("", &sources.iter().collect::<Vec<_>>(), &ControllerConfig::default());
    let (Ok(merged), Some(rendered)) = (merged, &rendered.ignition) else { return true };
    compare::differences(rendered, &merged.config).iter().any(|change| change.keys().last() != Some(&"overwrite"))
}

/// The kubeconfig's path counts, and its contents do not.
fn additions(controller: ControllerConfig) -> Arc<Additions> {
    Arc::new(Additions { controller, kubeconfig: Some(Vec::new()), ..Additions::default() })
}
