//! What a pool's responses are made from.

use std::sync::Arc;

use crate::document::Text;
use crate::resource::ControllerConfig;

/// Everything that one pool's responses depend on. Equal inputs give equal bytes.
#[derive(Clone, PartialEq)]
pub struct PoolInput {
    /// The rendered MachineConfig's name.
    pub name: String,
    /// Why it is the one served.
    pub why: &'static str,
    /// The whole object as JSON.
    pub machine_config: Text,
    pub layered_image: Option<String>,
    pub additions: Arc<Additions>,
}

impl PoolInput {
    /// The mode of the added files that hold secrets.
    pub(super) fn secret_mode(&self) -> i64 {
        if self.additions.private_secrets { 0o600 } else { 0o644 }
    }
}

/// What the server adds to every pool. It has no `Debug`: the kubeconfig is a credential.
#[derive(Clone, Default, PartialEq)]
pub struct Additions {
    pub controller: ControllerConfig,
    pub kubeconfig: Option<Vec<u8>>,
    /// Only root may read the kubeconfig and the whole MachineConfig. OpenShift's own server gives them mode 0644.
    pub private_secrets: bool,
    /// Each registry's CA is here by its host.
    pub registry_certificates: Vec<(String, Vec<u8>)>,
}
