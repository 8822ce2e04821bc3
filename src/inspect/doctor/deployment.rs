//! This server's own DaemonSet, if the cluster has it already.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

use super::{Checkup, Status};
use crate::auth::AuthMode;
use crate::document::Element;
use crate::k8s::{Cluster, kind};
use crate::resource::release::{ClusterRelease, Feature};
use crate::resource::{MCO_NAMESPACE, is_plain_name};

const SUBJECT: &str = "server";
/// The namespaces and names that deploy/openshift and deploy/base give the DaemonSet.
const PLACES: [(&str, &str); 2] =
    [(MCO_NAMESPACE, "machine-config-server-rs"), ("machine-config-server", "machine-config-server")];
/// The port of deploy/openshift.
const SHIPPED_PORT: u16 = 22630;
const RELEASE_REGISTRY_PORT: u16 = 22625;
pub const OPERATORS_PORT: u16 = 22623;

/// A service account.
#[derive(Debug, Clone)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAMESPACE/NAME")]
pub struct NotAnAccount;

impl FromStr for Account {
    type Err = NotAnAccount;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((namespace, name)) if is_plain_name(namespace) && is_plain_name(name) => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err(NotAnAccount),
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

/// The default stands for a server that has yet to be deployed.
#[derive(Default)]
pub struct Deployment {
    pub namespace: Option<String>,
    pub account: Option<Account>,
    arguments: Vec<String>,
}

impl Deployment {
    pub async fn find(cluster: &Cluster, checkup: &mut Checkup) -> Self {
        let mut verdict =
            Status::Note.because("it is not deployed yet, so the settings of deploy/openshift are assumed");
        for (namespace, name) in PLACES {
            match cluster.get(&kind::DAEMON_SETS.within(namespace), name).await {
                Ok(Some(object)) => {
                    let detail = format!("its settings are taken from the DaemonSet {namespace}/{name}");
                    checkup.add(SUBJECT, "deployment", Status::Note.because(detail));
                    return Self::read(namespace, &object);
                }
                Ok(None) => {}
                Err(failure) => verdict = Status::Unchecked.because(failure),
            }
        }
        checkup.add(SUBJECT, "deployment", verdict);
        Self::default()
    }

    fn read(namespace: &str, daemon_set: &Element) -> Self {
        let pod = daemon_set.dig(&["spec", "template", "spec"]).cloned().unwrap_or_default();
        let container = pod.get("containers").and_then(|containers| containers.items().first());
        let arguments = container.and_then(|container| container.get("args")).map_or(&[][..], Element::items);
        let name = Some(pod.text_at(&["serviceAccountName"])).filter(|name| !name.is_empty()).unwrap_or("default");
        Self {
            namespace: Some(namespace.into()),
            account: Some(Account { namespace: namespace.into(), name: name.into() }),
            arguments: arguments.iter().filter_map(Element::text).map(ToString::to_string).collect(),
        }
    }

    /// Returns the last value that the server is given for a flag.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let mut value = None;
        for (index, argument) in self.arguments.iter().enumerate() {
            match argument.split_once('=') {
                Some((flag, joined)) if flag == name => value = Some(joined),
                None if argument == name => value = self.arguments.get(index + 1).map(String::as_str),
                _ => {}
            }
        }
        value
    }

    pub fn auth(&self) -> AuthMode {
        self.flag("--auth").and_then(|mode| AuthMode::from_str(mode, false).ok()).unwrap_or(AuthMode::Off)
    }

    pub fn port(&self) -> u16 {
        let default = if self.namespace.is_some() { OPERATORS_PORT } else { SHIPPED_PORT };
        self.flag("--secure-port").and_then(|port| port.parse().ok()).unwrap_or(default)
    }

    pub fn check_port(&self, release: &ClusterRelease, checkup: &mut Checkup) {
        if self.port() == RELEASE_REGISTRY_PORT {
            let when = if release.has(Feature::ReleaseRegistry) { "in this release" } else { "after an upgrade" };
            let detail = format!(
                "the internal release registry may bind {RELEASE_REGISTRY_PORT} {when}; move the server to {SHIPPED_PORT}"
            );
            checkup.add(SUBJECT, "port", Status::Warning.because(detail));
        }
    }
}
