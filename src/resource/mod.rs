//! The Kubernetes kinds that the server reads. Each reader is tolerant: it returns what it could
//! read beside its findings, so that one bad object never hides the others.

mod address;
mod controller_config;
mod duration;
mod fields;
mod host;
mod host_config;
mod machine_config;
mod placeholder;
mod pool;
mod provisioning;
pub mod release;
mod selector;
pub mod ssh_keys;

pub use address::{AddressRange, canonical_network};
pub use controller_config::ControllerConfig;
pub use duration::duration;
pub use fields::Fields;
pub use host::{HostId, HostKind};
pub use host_config::HostConfig;
pub use machine_config::{DaemonSettings, MachineConfig};
pub use pool::Pool;
pub use provisioning::Provisioning;
pub use selector::Labels;

use crate::document::{Data, Element, Entry, SyntaxError, each_document};

pub const MCO_GROUP: &str = "machineconfiguration.openshift.io";
pub const MCO_API_VERSION: &str = "machineconfiguration.openshift.io/v1";
pub const MCO_NAMESPACE: &str = "openshift-machine-config-operator";
pub const OWN_GROUP: &str = "machineconfigserver.dev";
pub const ROLE_LABEL: &str = "machineconfiguration.openshift.io/role";

pub fn name_of(object: &Element) -> &str {
    object.text_at(&["metadata", "name"])
}

pub fn annotation<'a>(object: &'a Element, key: &str) -> &'a str {
    object.text_at(&["metadata", "annotations", key])
}

/// Whether a name can stand for a pool or config in a URL and a file name.
pub fn is_plain_name(name: &str) -> bool {
    name.len() <= 253
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

pub fn resource_version(object: &Element) -> String {
    object.text_at(&["metadata", "resourceVersion"]).into()
}

/// Every object of every document, with lists opened.
pub fn objects(text: &str) -> Result<Vec<Element>, SyntaxError> {
    let mut all = Vec::new();
    each_document(text, |document| each_object(document, &mut |object| all.push(object)))?;
    Ok(all)
}

/// Hands over the document, or each item if it is a list.
pub fn each_object(document: Element, visit: &mut impl FnMut(Element)) {
    let listed_kind = document.text_at(&["kind"]).strip_suffix("List").map(str::to_owned);
    let api_version = document.get("apiVersion").cloned();
    let items = match (document.data, &listed_kind) {
        (Data::List(items), _) => items,
        (Data::Map(entries), Some(_)) => match entries.into_iter().rfind(|entry| &*entry.key == "items") {
            Some(Entry { node: Element { data: Data::List(items), .. }, .. }) => items,
            _ => return,
        },
        (data, _) => return visit(Element { span: document.span, data }),
    };
    for mut item in items {
        // The API server leaves the kind off the items of a typed list.
        let implied = listed_kind.as_deref().filter(|kind| !kind.is_empty() && item.get("kind").is_none());
        if let (Some(kind), Data::Map(entries)) = (implied, &mut item.data) {
            let header = [
                Entry::new("kind", Data::Text(kind.into()).into()),
                Entry::new("apiVersion", api_version.clone().unwrap_or_default()),
            ];
            *entries = header.into_iter().chain(std::mem::take(entries)).collect();
        }
        each_object(item, visit);
    }
}
