//! Everything that `start` watches, each kind cut down to the little that is needed of it.

use super::layering::{Layering, OsBuild, OsConfig};
use super::{ClusterOptions, choice, credentials};
use crate::document::Element;
use crate::k8s::{ApiError, Watched, Watches, kind};
use crate::pki::Profile;
use crate::refusal::Refusal;
use crate::resource::release::{self, ClusterRelease, StatedVersions};
use crate::resource::{ControllerConfig, HostConfig, Pool, Provisioning, resource_version};

#[derive(PartialEq)]
pub struct Controller {
    pub config: Result<ControllerConfig, Refusal>,
    operator_version: String,
}

#[derive(PartialEq)]
pub struct ProvisioningObject {
    pub network: Provisioning,
    /// Its errors, in words.
    pub faults: String,
}

#[derive(Clone)]
pub struct Stores {
    payload_version: String,
    pub pools: Watched<Pool>,
    /// The resource version of each MachineConfig.
    pub config_versions: Watched<String>,
    pub controller: Watched<Controller>,
    pub provisioning: Option<Watched<ProvisioningObject>>,
    pub api_ca: Watched<Vec<u8>>,
    pub hosts: Watched<HostConfig>,
    pub os_configs: Watched<OsConfig>,
    pub os_builds: Watched<OsBuild>,
    pub cluster_version: Watched<String>,
    /// The profile, or why it cannot be followed.
    pub tls_profile: Watched<Result<Profile, String>>,
}

impl Stores {
    pub fn watch(watches: &mut Watches, options: &ClusterOptions) -> Self {
        let pools = watches.add(kind::POOLS, None, |object| Pool::read(object).0);
        let config_versions = watches.add(kind::MACHINE_CONFIGS, None, resource_version);
        let controller = watches.add(kind::CONTROLLER_CONFIGS, Some(ControllerConfig::NAME), read_controller);
        let provisioning =
            options.provisioning.as_deref().map(|name| watches.add(kind::PROVISIONINGS, Some(name), read_provisioning));
        watches.start_later_ones_after(&pools);
        Self {
            payload_version: options.payload_version.clone().unwrap_or_default(),
            api_ca: watches.add(kind::CONFIG_MAPS, Some(credentials::CONFIG_MAP), credentials::api_ca),
            hosts: watches.add(kind::HOST_CONFIGS, None, |object| HostConfig::read(object).0),
            os_configs: watches.add(kind::OS_CONFIGS, None, OsConfig::read),
            os_builds: watches.add(kind::OS_BUILDS, None, OsBuild::read),
            cluster_version: watches.add(
                kind::CLUSTER_VERSIONS,
                Some(kind::CLUSTER_VERSION_NAME),
                release::version_of_cluster,
            ),
            tls_profile: watches.add(kind::API_SERVERS, Some(kind::CLUSTER_SETTINGS_NAME), |object| {
                Profile::of_api_server(object).map_err(|error| error.to_string())
            }),
            pools,
            config_versions,
            controller,
            provisioning,
        }
    }

    pub fn release(&self) -> ClusterRelease {
        let (cluster_version, controller) = (self.cluster_version.borrow(), self.controller.borrow());
        ClusterRelease::of(&StatedVersions {
            payload_version: &self.payload_version,
            cluster_version: cluster_version.only().map_or("", String::as_str),
            controller_config: controller.only().map_or("", |controller| &controller.operator_version),
        })
    }

    /// Returns the API's failure, if that is why the release is not known. The cluster may then be an old one.
    pub fn hidden_release(&self) -> Option<ApiError> {
        if self.release().found.is_some() {
            return None;
        }
        let store = self.cluster_version.borrow();
        store.failure.clone().filter(|_| !store.is_settled())
    }

    pub fn layering(&self) -> Layering {
        let release = self.release();
        let configs = self.os_configs.borrow().objects.values().cloned().collect();
        let builds = self.os_builds.borrow().objects.values().cloned().collect();
        Layering { release, configs, builds }
    }
}

fn read_controller(object: &Element) -> Controller {
    Controller {
        config: choice::read_controller_config(object),
        operator_version: release::version_of_operator(object),
    }
}

fn read_provisioning(object: &Element) -> ProvisioningObject {
    let (network, findings) = Provisioning::read(object);
    ProvisioningObject { network, faults: findings.summary() }
}
