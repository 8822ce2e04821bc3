//! Layered images: when a new node may boot straight into its pool's built image.

use std::time::{Duration, Instant};

use crate::document::{Data, Element};
use crate::k8s::{ApiError, Cause, Cluster, kind};
use crate::resource::{Pool, name_of};

/// OpenShift's role cannot watch Services and Routes, so they are listed again at this age.
const REGISTRY_MAX_AGE: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
pub struct OsConfig {
    name: String,
    pool: String,
    image: String,
}

#[derive(PartialEq)]
pub struct OsBuild {
    os_config: String,
    machine_config: String,
    succeeded: bool,
}

impl OsConfig {
    pub fn read(object: &Element) -> Self {
        Self {
            name: name_of(object).into(),
            pool: object.text_at(&["spec", "machineConfigPool", "name"]).into(),
            image: object.text_at(&["status", "currentImagePullSpec"]).into(),
        }
    }
}

impl OsBuild {
    pub fn read(object: &Element) -> Self {
        let mut conditions = object.dig(&["status", "conditions"]).map_or(&[][..], Element::items).iter();
        Self {
            os_config: object.text_at(&["spec", "machineOSConfig", "name"]).into(),
            machine_config: object.text_at(&["spec", "machineConfig", "name"]).into(),
            succeeded: conditions
                .any(|held| held.text_at(&["type"]) == "Succeeded" && held.text_at(&["status"]) == "True"),
        }
    }
}

/// The image built for the config that the pool serves, once a node has proved it.
pub fn built_image<'a>(
    pool: &Pool,
    configs: impl IntoIterator<Item = &'a OsConfig>,
    builds: impl IntoIterator<Item = &'a OsBuild>,
) -> Option<String> {
    let config = configs.into_iter().find(|config| config.pool == pool.name)?;
    let served = &pool.for_new_nodes().0.name;
    let is_proof =
        |build: &OsBuild| build.succeeded && build.os_config == config.name && build.machine_config == *served;
    (pool.updated_nodes > 0 && !config.image.is_empty() && builds.into_iter().any(is_proof))
        .then(|| config.image.clone())
}

/// The hosts of the cluster's own registry, which a node cannot reach before it has joined.
#[derive(Default)]
pub struct Registry(Option<(Instant, Result<Vec<String>, ApiError>)>);

impl Registry {
    pub async fn is_external(&mut self, cluster: &Cluster, image: &str) -> Result<bool, ApiError> {
        let known = match self.0.take() {
            Some(fresh) if fresh.0.elapsed() < REGISTRY_MAX_AGE => fresh,
            earlier => match (hosts(cluster).await, earlier) {
                // An outage must not change what nodes get.
                (Err(failure), Some((_, hosts))) if failure.cause == Cause::Other => (Instant::now(), hosts),
                (hosts, _) => (Instant::now(), hosts),
            },
        };
        let hosts = self.0.insert(known).1.as_ref().map_err(ApiError::clone)?;
        Ok(!hosts.iter().any(|host| !host.is_empty() && image.starts_with(host)))
    }
}

async fn hosts(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let mut hosts = cluster.list(&kind::REGISTRY_SERVICES, service_hosts).await?.concat();
    hosts.extend(cluster.list(&kind::REGISTRY_ROUTES, |route| route.text_at(&["spec", "host"]).to_owned()).await?);
    Ok(hosts)
}

fn service_hosts(service: &Element) -> Vec<String> {
    let host = format!("{}.{}.svc", name_of(service), service.text_at(&["metadata", "namespace"]));
    let with_port = |port: &Element| match port.get("port")?.data {
        Data::Int(number) => Some(format!("{host}:{number}")),
        _ => None,
    };
    match service.dig(&["spec", "ports"]).map_or(&[][..], Element::items) {
        [] => vec![host],
        ports => ports.iter().filter_map(with_port).collect(),
    }
}
