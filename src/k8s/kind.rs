//! The kinds that are read from a cluster.

use std::borrow::Cow;
use std::fmt;

use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request, Resource};

use crate::resource::{MCO_GROUP, MCO_NAMESPACE, OWN_GROUP};

const CONFIG_GROUP: &str = "config.openshift.io";
const AUTHORIZATION_GROUP: &str = "authorization.k8s.io";
const REGISTRY_NAMESPACE: &str = "openshift-image-registry";

pub const POOLS: Kind = Kind::new(MCO_GROUP, "v1", "MachineConfigPool", "machineconfigpools");
/// A cluster keeps hundreds of old ones, and `kubectl apply` copies each into its own metadata.
pub const MACHINE_CONFIGS: Kind = Kind::new(MCO_GROUP, "v1", "MachineConfig", "machineconfigs").metadata(8);
pub const CONTROLLER_CONFIGS: Kind = Kind::new(MCO_GROUP, "v1", "ControllerConfig", "controllerconfigs");
pub const OS_CONFIGS: Kind = Kind::new(MCO_GROUP, "v1", "MachineOSConfig", "machineosconfigs");
pub const OS_BUILDS: Kind = Kind::new(MCO_GROUP, "v1", "MachineOSBuild", "machineosbuilds");
pub const MACHINE_CONFIG_NODES: Kind = Kind::new(MCO_GROUP, "v1", "MachineConfigNode", "machineconfignodes");
pub const CLUSTER_VERSIONS: Kind = Kind::new(CONFIG_GROUP, "v1", "ClusterVersion", "clusterversions");
pub const API_SERVERS: Kind = Kind::new(CONFIG_GROUP, "v1", "APIServer", "apiservers");
pub const INFRASTRUCTURES: Kind = Kind::new(CONFIG_GROUP, "v1", "Infrastructure", "infrastructures");
pub const MACHINE_SETS: Kind = Kind::new("machine.openshift.io", "v1beta1", "MachineSet", "machinesets");
pub const CONTROL_PLANE_MACHINE_SETS: Kind =
    Kind::new("machine.openshift.io", "v1", "ControlPlaneMachineSet", "controlplanemachinesets");
/// A cluster serves one or both of these versions.
pub const CLUSTER_API_MACHINE_SETS: [Kind; 2] = [
    Kind::namespaced("cluster.x-k8s.io", "MachineSet", "machinesets", "openshift-cluster-api").version("v1beta2"),
    Kind::namespaced("cluster.x-k8s.io", "MachineSet", "machinesets", "openshift-cluster-api").version("v1beta1"),
];
pub const ACCESS_REVIEWS: Kind = Kind::new(AUTHORIZATION_GROUP, "v1", "SubjectAccessReview", "subjectaccessreviews");
pub const OWN_ACCESS_REVIEWS: Kind =
    Kind::new(AUTHORIZATION_GROUP, "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
pub const DAEMON_SETS: Kind = Kind::new("apps", "v1", "DaemonSet", "daemonsets");
pub const NAMESPACES: Kind = Kind::new("", "v1", "Namespace", "namespaces");
pub const SERVICE_ACCOUNTS: Kind = Kind::new("", "v1", "ServiceAccount", "serviceaccounts");
pub const HOST_CONFIGS: Kind = Kind::new(OWN_GROUP, "v1alpha1", "HostConfig", "hostconfigs");
pub const PROVISIONINGS: Kind = Kind::new("metal3.io", "v1alpha1", "Provisioning", "provisionings");
pub const NODES: Kind = Kind::new("", "v1", "Node", "nodes").metadata(500);
pub const SECRETS: Kind = Kind::new("", "v1", "Secret", "secrets");
pub const EVENTS: Kind = Kind::new("events.k8s.io", "v1", "Event", "events");
pub const CONFIG_MAPS: Kind = Kind::namespaced("", "ConfigMap", "configmaps", MCO_NAMESPACE);
pub const REGISTRY_SERVICES: Kind = Kind::namespaced("", "Service", "services", REGISTRY_NAMESPACE);
pub const REGISTRY_ROUTES: Kind = Kind::namespaced("route.openshift.io", "Route", "routes", REGISTRY_NAMESPACE);

/// The name of the only ClusterVersion.
pub const CLUSTER_VERSION_NAME: &str = "version";
/// The name of the only APIServer, and of the only Infrastructure.
pub const CLUSTER_SETTINGS_NAME: &str = "cluster";

#[derive(Debug, Clone)]
pub struct Kind {
    pub group: &'static str,
    version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespace: Option<Cow<'static, str>>,
    /// Whether lists and watches leave out everything but the metadata.
    pub(super) metadata_only: bool,
    /// How many objects one answer may hold.
    pub(super) page: u32,
}

impl Kind {
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned().into()), ..self }
    }

    pub const fn metadata(mut self, page: u32) -> Self {
        self.metadata_only = true;
        self.page = page;
        self
    }

    const fn version(mut self, version: &'static str) -> Self {
        self.version = version;
        self
    }

    const fn new(group: &'static str, version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { group, version, name, plural, namespace: None, metadata_only: false, page: 100 }
    }

    const fn namespaced(group: &'static str, name: &'static str, plural: &'static str, within: &'static str) -> Self {
        let namespace = Some(Cow::Borrowed(within));
        Self { group, version: "v1", name, plural, namespace, metadata_only: false, page: 100 }
    }

    pub(super) fn resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group, self.version, self.name), self.plural)
    }

    pub(super) fn request(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.resource(), self.namespace.as_deref()))
    }
}

/// A kind is shown as RBAC rules and CRDs name it, and then as manifests do.
impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(out, "{}{dot}{} ({})", self.plural, self.group, self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(out, " in {namespace}")?;
        }
        Ok(())
    }
}
