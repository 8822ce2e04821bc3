//! One look at a cluster, for commands that ask what `start` would serve.

use std::sync::Arc;

use super::choice::{Choice, missing_controller_config, read_controller_config};
use super::layering::{Layering, OsBuild, OsConfig};
use super::registry::Registry;
use crate::document::Element;
use crate::document::text::printable;
use crate::k8s::{ApiError, Cause, Cluster, Kind, kind};
use crate::refusal::{Reason, Refusal};
use crate::render::{Additions, HostIndex, PoolInput};
use crate::resource::release::{self, ClusterRelease, Feature, StatedVersions};
use crate::resource::{ControllerConfig, HostConfig, Pool};

pub struct ClusterReading<'a> {
    cluster: &'a Cluster,
    pub pools: Vec<Pool>,
    pub hosts: Arc<HostIndex>,
    /// Whether `hosts` is empty only because they may not be listed.
    pub hosts_are_forbidden: bool,
    /// The optional kinds that may not be read, so that the server's answer may differ.
    pub unread: Vec<ApiError>,
    additions: Result<Arc<Additions>, Refusal>,
    layering: Layering,
    registry: Registry,
}

impl<'a> ClusterReading<'a> {
    pub async fn new(cluster: &'a Cluster, release: ClusterRelease) -> Result<Self, ApiError> {
        let pools = cluster.list(&kind::POOLS, |object| Pool::read(object).0).await?;
        let controller = cluster.get(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME).await?;
        let controller = controller.as_ref().map_or_else(|| Err(missing_controller_config()), read_controller_config);
        // The kubeconfig's path counts, and its contents are the server's own.
        let additions = controller
            .map(|controller| Arc::new(Additions { controller, kubeconfig: Some(Vec::new()), ..Additions::default() }));

        let mut unread = Vec::new();
        let hosts =
            list_optional(cluster, &kind::HOST_CONFIGS, |object| HostConfig::read(object).0, &mut unread).await?;
        let hosts_are_forbidden = !unread.is_empty();
        let configs = list_optional(cluster, &kind::OS_CONFIGS, OsConfig::read, &mut unread).await?;
        let builds = list_optional(cluster, &kind::OS_BUILDS, OsBuild::read, &mut unread).await?;
        if !release.has(Feature::LayeredFirstBoot) {
            unread.truncate(hosts_are_forbidden.into());
        }
        Ok(Self {
            cluster,
            pools,
            hosts: HostIndex::new(hosts).into(),
            hosts_are_forbidden,
            unread,
            additions,
            layering: Layering { release, configs, builds },
            registry: Registry::default(),
        })
    }

    pub fn pool(&self, name: &str) -> Result<&Pool, Refusal> {
        self.pools.iter().find(|pool| pool.name == name).ok_or_else(|| {
            let known = self.pools.iter().map(|pool| printable(&pool.name)).collect::<Vec<_>>().join(", ");
            Reason::UnknownPool.because(format!("there is no such pool; the pools are: {known}"))
        })
    }

    /// Returns what the pool's responses would be made from, or the refusal that its nodes would get.
    pub async fn input(&mut self, name: &str) -> Result<Result<PoolInput, Refusal>, ApiError> {
        let pool = match self.pool(name) {
            Ok(pool) => pool.clone(),
            Err(refusal) => return Ok(Err(refusal)),
        };
        let machine_config = self.cluster.get_text(&kind::MACHINE_CONFIGS, &pool.for_new_nodes().0.name).await?;
        let layered_image = match self.layering.image(&pool, &mut self.registry, self.cluster).await {
            Ok(image) => image,
            Err(failure) if failure.cause.is_refusal() => {
                if !self.unread.contains(&failure) {
                    self.unread.push(failure);
                }
                None
            }
            Err(failure) => return Err(failure),
        };
        let choice = Choice::new(&pool, machine_config.map(Into::into));
        Ok(choice.and_then(|choice| Ok(Choice { layered_image, ..choice }.with(self.additions.clone()?))))
    }

    /// Whether the pool has a layered image that the cluster's release is too old to boot into.
    pub fn withholds_image(&self, pool: &Pool) -> bool {
        self.layering.built_image(pool).is_some() && !self.layering.release.has(Feature::LayeredFirstBoot)
    }
}

/// Finds the cluster's release as `start` does. An object that is absent or forbidden states nothing.
pub async fn read_release(cluster: &Cluster, payload_version: &str) -> Result<ClusterRelease, ApiError> {
    let stated = async |kind: &Kind, name: &str, read: fn(&Element) -> String| match cluster.get(kind, name).await {
        Ok(object) => Ok(object.as_ref().map(read).unwrap_or_default()),
        Err(failure) if failure.cause.is_refusal() => Ok(String::new()),
        Err(failure) => Err(failure),
    };
    let cluster_version =
        stated(&kind::CLUSTER_VERSIONS, kind::CLUSTER_VERSION_NAME, release::version_of_cluster).await?;
    let controller_config =
        stated(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME, release::version_of_operator).await?;
    Ok(ClusterRelease::of(&StatedVersions {
        payload_version,
        cluster_version: &cluster_version,
        controller_config: &controller_config,
    }))
}

async fn list_optional<T>(
    cluster: &Cluster,
    kind: &Kind,
    read: fn(&Element) -> T,
    unread: &mut Vec<ApiError>,
) -> Result<Vec<Arc<T>>, ApiError> {
    match cluster.list(kind, |object| Arc::new(read(object))).await {
        Err(failure) if failure.cause == Cause::Absent => Ok(Vec::new()),
        Err(failure) if failure.cause == Cause::Forbidden => {
            unread.push(failure);
            Ok(Vec::new())
        }
        outcome => outcome,
    }
}
