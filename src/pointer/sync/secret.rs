//! A user-data Secret, as read from the API and as written back.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::document::{Data, Element, Text};
use crate::pointer::edit::{Pointer, SECRET_KEYS};
use crate::resource::{annotation, name_of, resource_version};

const FINGERPRINTS: &str = "machineconfigserver.dev/ca-fingerprints";
const OPT_OUT: &str = "machineconfigserver.dev/unmanaged";
/// OpenShift's operator rewrites the Secrets that have this label.
const OPERATORS: &str = "machineconfiguration.openshift.io/managed-ca-bundle-derived-from-configmap";
/// The API's limit for a Secret's data.
const MAX_BYTES: usize = 1 << 20;
const PREVIOUS_SUFFIX: &str = ".previous";

/// It has no `Debug`.
pub struct Secret {
    pub name: String,
    pub uid: String,
    version: String,
    /// The key that would hold a pointer: the Machine API's, or Cluster API's.
    key: Option<&'static str>,
    /// In base64. Empty when there is no `key`.
    data: BTreeMap<String, Text>,
    /// Of every certificate that was ours while this Secret was managed, oldest first.
    pub fingerprints: Vec<String>,
    /// Why it must not be written.
    pub hands_off: Option<&'static str>,
}

impl Secret {
    pub fn read(object: &Element) -> Self {
        let key = SECRET_KEYS.into_iter().find(|key| object.dig(&["data", key]).is_some());
        let entries = object.get("data").filter(|_| key.is_some()).into_iter().flat_map(Element::entries);
        let opted_out =
            object.dig(&["metadata", "annotations", OPT_OUT]).is_some() && annotation(object, OPT_OUT) != "false";
        let reasons = [
            (opted_out, "it opts out"),
            (object.dig(&["metadata", "labels", OPERATORS]).is_some(), "OpenShift's operator manages it"),
            (matches!(object.get("immutable"), Some(Element { data: Data::Bool(true), .. })), "it is immutable"),
        ];
        let recorded = annotation(object, FINGERPRINTS).split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self {
            name: name_of(object).into(),
            uid: object.text_at(&["metadata", "uid"]).into(),
            version: resource_version(object),
            key,
            data: entries.filter_map(|entry| Some((entry.key.to_string(), entry.node.text()?.clone()))).collect(),
            fingerprints: recorded.map(Into::into).collect(),
            hands_off: reasons.into_iter().find_map(|(holds, why)| holds.then_some(why)),
        }
    }

    pub fn user_data(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&**self.data.get(self.key?)?).ok()
    }

    /// Whether the present value can be kept as well as `new`.
    pub fn has_room_beside(&self, new: &Pointer) -> bool {
        let kept = self.data.iter().filter(|(key, _)| !key.ends_with(PREVIOUS_SUFFIX));
        kept.map(|(_, encoded)| encoded.len() / 4 * 3).sum::<usize>() + new.text().len() <= MAX_BYTES
    }

    /// A merge patch that fails unless the Secret is still as it was read.
    pub fn patch(&self, new: Option<&Pointer>, fingerprints: &[String]) -> Value {
        let annotations = json!({FINGERPRINTS: fingerprints.join(",")});
        let mut patch = json!({"metadata": {"resourceVersion": self.version, "annotations": annotations}});
        if let (Some(new), Some(key)) = (new, self.key) {
            let previous = format!("{key}{PREVIOUS_SUFFIX}");
            patch["data"] = json!({key: BASE64_STANDARD.encode(new.text()), previous: self.data.get(key).filter(|_| self.has_room_beside(new))});
        }
        patch
    }

    /// A new Secret, with the other keys of `template`.
    pub fn create(name: &str, pointer: &Pointer, fingerprints: &[String], template: Option<&Self>) -> Value {
        // The Machine API would otherwise read the pointer as a Go template.
        let plain = || BTreeMap::from([("disableTemplating".into(), BASE64_STANDARD.encode("true\n").into())]);
        let mut data = template.map_or_else(plain, |template| template.data.clone());
        data.retain(|key, _| !key.ends_with(PREVIOUS_SUFFIX));
        let key = template.and_then(|template| template.key).unwrap_or("userData");
        data.insert(key.into(), BASE64_STANDARD.encode(pointer.text()).into());
        let metadata = json!({"name": name, "annotations": {FINGERPRINTS: fingerprints.join(",")}});
        json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": metadata, "data": data})
    }
}
