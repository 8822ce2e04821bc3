//! ControllerConfig.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::fields::Fields;
use crate::document::{Element, Findings, Text};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ControllerConfig {
    pub kubelet_ca: Vec<u8>,
    pub cloud_provider_ca: Vec<u8>,
    pub root_ca: Vec<u8>,
    pub os_image: Text,
    pub extensions_image: Text,
    /// The API's address inside the cluster, whose host also serves configs.
    pub internal_api_url: String,
}

impl ControllerConfig {
    /// The only one that counts.
    pub const NAME: &str = "machine-config-controller";

    /// The error completes a sentence about the object.
    pub fn read_valid(object: &Element) -> Result<Self, String> {
        match Self::read(object) {
            (_, findings) if findings.has_errors() => Err(format!("is invalid: {}", findings.summary())),
            (config, _) => Ok(config),
        }
    }

    pub fn read(object: &Element) -> (Self, Findings) {
        let mut findings = Findings::default();
        let mut root = Fields::root(object, &mut findings);
        let mut spec = root.object("spec");
        let mut bytes = |key| {
            let decoded = BASE64_STANDARD.decode(spec.text(key).replace(['\r', '\n'], ""));
            decoded
                .map_err(|_| spec.error(key, "this is not base64").hint("encode the PEM text with `base64 -w0`"))
                .unwrap_or_default()
        };
        let config = Self {
            kubelet_ca: bytes("kubeAPIServerServingCAData"),
            cloud_provider_ca: bytes("cloudProviderCAData"),
            root_ca: bytes("rootCAData"),
            os_image: spec.text("baseOSContainerImage"),
            extensions_image: spec.text("baseOSExtensionsContainerImage"),
            internal_api_url: object.text_at(&["spec", "infra", "status", "apiServerInternalURI"]).into(),
        };
        (config, findings)
    }
}
