//! Layered images: when a new node may boot straight into its pool's built image.

use std::sync::Arc;

use super::registry::Registry;
use crate::document::Element;
use crate::k8s::{ApiError, Cluster};
use crate::resource::release::{ClusterRelease, Feature};
use crate::resource::{Pool, name_of};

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

/// The objects that decide each pool's layered image.
pub struct Layering {
    pub release: ClusterRelease,
    pub configs: Vec<Arc<OsConfig>>,
    pub builds: Vec<Arc<OsBuild>>,
}

impl Layering {
    /// Returns the image to serve. It fails if there is one, but the cluster's own registry cannot be ruled out.
    pub async fn image(
        &self,
        pool: &Pool,
        registry: &mut Registry,
        cluster: &Cluster,
    ) -> Result<Option<String>, ApiError> {
        let Some(image) = self.bootable_image(pool) else { return Ok(None) };
        Ok(registry.is_external(cluster, image).await?.then(|| image.into()))
    }

    /// Returns the image that was built for the config that the pool serves, once a node has proved it.
    pub fn built_image(&self, pool: &Pool) -> Option<&str> {
        let config = self.configs.iter().find(|config| config.pool == pool.name)?;
        let served = &pool.for_new_nodes().0.name;
        let is_built = self
            .builds
            .iter()
            .any(|build| build.succeeded && build.os_config == config.name && build.machine_config == *served);
        (is_built && pool.updated_nodes > 0 && !config.image.is_empty()).then_some(&config.image)
    }

    /// An older release's daemon would pivot back from the image, and degrade the node.
    fn bootable_image(&self, pool: &Pool) -> Option<&str> {
        self.built_image(pool).filter(|_| self.release.has(Feature::LayeredFirstBoot))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::release::StatedVersions;

    fn pool(name: &str, target: &str, updated_nodes: i64) -> Pool {
        let mut pool = Pool { name: name.into(), updated_nodes, ..Pool::default() };
        pool.target.name = target.into();
        pool.current.name = target.into();
        pool
    }

    fn layering(payload_version: &str, succeeded: bool) -> Layering {
        Layering {
            release: ClusterRelease::of(&StatedVersions { payload_version, ..StatedVersions::default() }),
            configs: vec![Arc::new(OsConfig { name: "os".into(), pool: "worker".into(), image: "image".into() })],
            builds: vec![Arc::new(OsBuild { os_config: "os".into(), machine_config: "built".into(), succeeded })],
        }
    }

    #[test]
    fn an_image_needs_its_pool_a_finished_build_of_the_served_config_and_an_updated_node() {
        assert_eq!(layering("", true).bootable_image(&pool("worker", "built", 1)), Some("image"));
        assert_eq!(layering("", false).bootable_image(&pool("worker", "built", 1)), None);
        for other in [pool("infra", "built", 1), pool("worker", "newer", 1), pool("worker", "built", 0)] {
            assert_eq!(layering("", true).bootable_image(&other), None);
        }
    }

    #[test]
    fn an_image_is_withheld_from_a_release_that_cannot_take_it() {
        let worker = pool("worker", "built", 1);
        assert_eq!(layering("4.20.8", true).bootable_image(&worker), None);
        assert_eq!(layering("4.21.0", true).bootable_image(&worker), Some("image"));
    }
}
