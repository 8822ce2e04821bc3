//! The server's CA bundle, as the cluster publishes it.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::SyncError;
use crate::k8s::{ApiError, Cluster, kind};
use crate::pki::certificate::{Certificate, read_bundle};
use crate::resource::ControllerConfig;

pub const CONFIG_MAP: &str = "machine-config-server-ca";
const KEY: &str = "ca-bundle.crt";

pub struct CaBundle {
    /// It is never empty.
    pub certificates: Vec<Certificate>,
    /// Whether it is the ConfigMap's, and not the ControllerConfig's.
    pub is_from_config_map: bool,
}

impl CaBundle {
    pub async fn read(cluster: &Cluster) -> Result<Self, SyncError> {
        let config_map = cluster.get(&kind::CONFIG_MAPS, CONFIG_MAP).await?;
        let (place, bytes) = match &config_map {
            Some(map) => {
                let binary = BASE64_STANDARD.decode(map.text_at(&["binaryData", KEY])).unwrap_or_default();
                (format!("{KEY} of ConfigMap {CONFIG_MAP}"), [map.text_at(&["data", KEY]).as_bytes(), &binary].concat())
            }
            None => {
                let place = format!("rootCAData of the ControllerConfig (there is no ConfigMap {CONFIG_MAP})");
                (place, controller_config(cluster).await?.root_ca)
            }
        };
        let certificates =
            read_bundle(&bytes).map_err(|cause| SyncError::Bundle { place, cause: cause.to_string() })?;
        Ok(Self { certificates, is_from_config_map: config_map.is_some() })
    }
}

/// Returns an empty one if the cluster has none.
pub async fn controller_config(cluster: &Cluster) -> Result<ControllerConfig, ApiError> {
    let object = cluster.get(&kind::CONTROLLER_CONFIGS, ControllerConfig::NAME).await?;
    Ok(object.map(|object| ControllerConfig::read(&object).0).unwrap_or_default())
}
