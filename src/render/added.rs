//! The files that the server adds to a pool's config.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::inputs::PoolInput;
use crate::document::text::printable;
use crate::document::{Element, Text, json, yaml};
use crate::ignition::v3::{Config, File};
use crate::ignition::{Spec, path};
use crate::refusal::{Reason, Refusal};
use crate::resource::{MCO_API_VERSION, MCO_GROUP, annotation};

const KUBELET_CA: &str = "/etc/kubernetes/kubelet-ca.crt";
const CLOUD_CA: &str = "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem";
const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
const KUBECONFIG: &str = "/etc/kubernetes/kubeconfig";
const CONTENT: &str = "/etc/mcs-machine-config-content.json";
const ENCAPSULATED: &str = "/etc/ignition-machine-config-encapsulated.json";

/// The paths that are added in every mode.
pub const ADDED_PATHS: [&str; 3] = [ANNOTATIONS, CONTENT, ENCAPSULATED];

/// Adds every file but the two embedded MachineConfigs, and returns all the paths that are ours.
pub(super) fn add_files(config: &mut Config, input: &PoolInput, object: &Element) -> Result<Vec<Text>, Refusal> {
    let additions = &input.additions;
    let mut ours: Vec<Text> = vec![CONTENT.into(), ENCAPSULATED.into()];
    let mut files = vec![File::inline(ANNOTATIONS, annotations(input, object).as_bytes())];
    if let Some(kubeconfig) = &additions.kubeconfig {
        files.push(File { mode: Some(input.secret_mode()), ..File::inline(KUBECONFIG, kubeconfig) });
    }
    for (host, certificate) in &additions.registry_certificates {
        files.push(File::inline(&path::normalise(&format!("/etc/docker/certs.d/{host}/ca.crt")), certificate));
    }
    let mut replaced = Vec::new();
    let bundles = [(KUBELET_CA, &additions.controller.kubelet_ca), (CLOUD_CA, &additions.controller.cloud_provider_ca)];
    for (path, bundle) in bundles.into_iter().filter(|(_, bundle)| !bundle.is_empty()) {
        let fresh = File::inline(path, bundle);
        match config.storage.files.iter_mut().find(|file| &*file.path == path) {
            Some(file) => {
                *file = File {
                    mode: file.mode.or(fresh.mode),
                    user: file.user.clone(),
                    group: file.group.clone(),
                    ..fresh
                };
                replaced.push(file.path.clone());
            }
            None => files.push(fresh),
        }
    }
    ours.extend(files.iter().map(|file| file.path.clone()));
    if let Some(path) = clash(config, &ours) {
        let detail = format!(
            "{} holds {path}, at or under which the server adds a file; remove it from the MachineConfig",
            input.name
        );
        return Err(Reason::PathClash.because(detail));
    }
    config.storage.files.extend(files);
    Ok([ours, replaced].concat())
}

/// A path of `config` that is one of `ours`, or a file or link where one of ours needs a directory.
pub(super) fn clash(config: &Config, ours: &[Text]) -> Option<String> {
    let same = config.node_paths().find(|path| ours.contains(path));
    let leaves =
        config.storage.files.iter().map(|file| &file.path).chain(config.storage.links.iter().map(|link| &link.path));
    let mut above = leaves.filter(|leaf| ours.iter().any(|path| path::relative_to(path, leaf).is_some()));
    same.or_else(|| above.next()).map(|path| printable(path))
}

/// The MachineConfig as the node's daemon will read it.
pub(super) struct Embedded(Value);

impl Embedded {
    /// `moved_arguments` are Ignition's kernel arguments, for a spec that has no place for them.
    pub fn new(object: &Element, layered_image: Option<&str>, moved_arguments: &[Text]) -> Self {
        let mut fields =
            Map::from_iter([("kind".into(), json!("MachineConfig")), ("apiVersion".into(), json!(MCO_API_VERSION))]);
        let own = object.entries().filter(|entry| !matches!(&*entry.key, "kind" | "apiVersion"));
        fields.extend(own.map(|entry| (entry.key.to_string(), entry.node.to_value())));
        if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
            metadata.shift_remove("managedFields");
        }
        if let Some(Value::Object(spec)) = fields.get_mut("spec") {
            spec.extend(layered_image.map(|image| ("osImageURL".into(), image.into())));
            if !moved_arguments.is_empty() {
                let own = spec.get("kernelArguments").and_then(Value::as_array).into_iter().flatten().cloned();
                let all = own.chain(moved_arguments.iter().map(|argument| json!(argument))).collect();
                spec.insert("kernelArguments".into(), all);
            }
        }
        Self(fields.into())
    }

    pub fn content_file(&self, mode: i64) -> File {
        File { mode: Some(mode), ..File::inline(CONTENT, json::compact(&self.0).as_bytes()) }
    }

    /// Drops the Ignition config. Its version stays one that an old daemon can read.
    pub fn encapsulated_file(&mut self, served: Spec, declared: Spec) -> File {
        let version = Some(served.min(declared)).filter(|spec| !spec.is_v2()).unwrap_or(Spec::V2_2);
        if let Some(config) = self.0.pointer_mut("/spec/config") {
            *config = json!({"ignition": {"version": version}});
        }
        File::inline(ENCAPSULATED, json::compact(&self.0).as_bytes())
    }
}

fn annotations(input: &PoolInput, object: &Element) -> String {
    let name = Some(input.name.as_str());
    let pre_built =
        Some(annotation(object, "machineconfiguration.openshift.io/pre-built-image")).filter(|image| !image.is_empty());
    let image = pre_built.or(input.layered_image.as_deref());
    let all = [
        ("currentConfig", name),
        ("currentImage", image),
        ("desiredConfig", name),
        ("desiredImage", image),
        ("firstPivotConfig", name),
        ("state", Some("Done")),
    ];
    json::compact(
        &all.into_iter().filter_map(|(key, value)| Some((format!("{MCO_GROUP}/{key}"), value?))).collect::<Value>(),
    )
}

/// The kubeconfig that a new node's kubelet asks for its certificate with.
pub fn kubeconfig(server: &str, ca: &[u8], token: &str) -> Vec<u8> {
    let config = json!({
        "clusters": [{"cluster": {"certificate-authority-data": BASE64_STANDARD.encode(ca), "server": server}, "name": "local"}],
        "contexts": [{"context": {"cluster": "local", "user": "kubelet"}, "name": "kubelet"}],
        "current-context": "kubelet",
        "users": [{"name": "kubelet", "user": {"token": token}}],
    });
    yaml::write(&config).into_bytes()
}
