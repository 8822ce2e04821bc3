//! A user-data Secret, as read from the API and as written back.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::pointer::edit::{Pointer, SECRET_KEYS};

const FINGERPRINTS: &str = "machineconfigserver.dev/ca-fingerprints";
const OPT_OUT: &str = "machineconfigserver.dev/unmanaged";
/// OpenShift's operator rewrites the Secrets that have this label.
const OPERATORS: &str = "machineconfiguration.openshift.io/managed-ca-bundle-derived-from-configmap";
/// The API's limit for a Secret's data.
const MAX_BYTES: usize = 1 << 20;
const PREVIOUS_SUFFIX: &str = ".previous";

/// Why a Secret must not be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum HandsOff {
    #[error("it opts out")]
    OptsOut,
    #[error("OpenShift's operator manages it, so no token stays in it, and --auth enforce would refuse its machines")]
    OperatorManaged,
    #[error("it is immutable")]
    Immutable,
}

/// It has no `Debug`, since a pointer may hold a token.
pub struct UserDataSecret {
    pub name: String,
    pub uid: String,
    version: String,
    /// The key that would hold a pointer: the Machine API's, or Cluster API's.
    key: Option<&'static str>,
    /// It is empty when there is no `key`, so that other people's credentials are not kept.
    data: BTreeMap<String, ByteString>,
    /// The fingerprint of every certificate that was ours while this Secret was managed, oldest first.
    pub fingerprints: Vec<String>,
    pub hands_off: Option<HandsOff>,
}

impl UserDataSecret {
    pub fn read(secret: Secret) -> Self {
        let (metadata, data) = (secret.metadata, secret.data.unwrap_or_default());
        let key = SECRET_KEYS.into_iter().find(|key| data.contains_key(*key));
        let annotations = metadata.annotations.unwrap_or_default();
        let hands_off = if metadata.labels.is_some_and(|labels| labels.contains_key(OPERATORS)) {
            Some(HandsOff::OperatorManaged)
        } else if annotations.get(OPT_OUT).is_some_and(|value| value != "false") {
            Some(HandsOff::OptsOut)
        } else if secret.immutable == Some(true) {
            Some(HandsOff::Immutable)
        } else {
            None
        };
        let recorded = annotations.get(FINGERPRINTS).map_or("", String::as_str).split(',').map(str::trim);
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            key,
            data: if key.is_some() { data } else { BTreeMap::new() },
            fingerprints: recorded.filter(|entry| !entry.is_empty()).map(Into::into).collect(),
            hands_off,
        }
    }

    pub fn user_data(&self) -> &[u8] {
        self.key.and_then(|key| self.data.get(key)).map_or(&[], |bytes| &bytes.0)
    }

    /// Whether the present value can be kept as well as `new`.
    pub(super) fn has_room_beside(&self, new: &Pointer) -> bool {
        let kept = self.data.iter().filter(|(key, _)| !key.ends_with(PREVIOUS_SUFFIX));
        kept.map(|(_, bytes)| bytes.0.len()).sum::<usize>() + new.text().len() <= MAX_BYTES
    }

    /// Returns a merge patch that fails unless the Secret is still as it was read.
    pub(super) fn patch(&self, new: Option<&Pointer>, fingerprints: &[String]) -> Value {
        let annotations = json!({FINGERPRINTS: fingerprints.join(",")});
        let mut patch = json!({"metadata": {"resourceVersion": self.version, "annotations": annotations}});
        if let (Some(new), Some(key)) = (new, self.key) {
            let previous = self.data.get(key).filter(|_| self.has_room_beside(new));
            patch["data"] = json!({key: ByteString(new.text().into()), format!("{key}{PREVIOUS_SUFFIX}"): previous});
        }
        patch
    }

    /// Returns a new Secret, with the other keys of `template`.
    pub(super) fn create(name: &str, pointer: &Pointer, fingerprints: &[String], template: Option<&Self>) -> Secret {
        // The Machine API would otherwise read the pointer as a Go template.
        let plain = || BTreeMap::from([("disableTemplating".into(), ByteString("true\n".into()))]);
        let mut data = template.map_or_else(plain, |template| template.data.clone());
        data.retain(|key, _| !key.ends_with(PREVIOUS_SUFFIX));
        let key = template.and_then(|template| template.key).unwrap_or("userData");
        data.insert(key.into(), ByteString(pointer.text().into()));
        let annotations = Some(BTreeMap::from([(FINGERPRINTS.into(), fingerprints.join(","))]));
        let metadata = ObjectMeta { name: Some(name.into()), annotations, ..ObjectMeta::default() };
        Secret { metadata, type_: Some("Opaque".into()), data: Some(data), ..Secret::default() }
    }
}
