//! Building configs and Kubernetes objects, and reading what a config holds.

use std::io::Read;

use serde_json::{Value, json};

use super::{Folder, base64, from_base64};

pub const MCO: &str = "machineconfiguration.openshift.io";

pub fn file(path: &str, text: &str) -> Value {
    json!({"path": path, "mode": 420, "contents": {"source": format!("data:;base64,{}", base64(text))}})
}

pub fn with_files(files: &[Value]) -> Value {
    json!({"ignition": {"version": "3.2.0"}, "storage": {"files": files}})
}

pub fn with_file(path: &str, text: &str) -> Value {
    with_files(&[file(path, text)])
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{MCO}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn machine_config(name: &str, role: &str, config: Value) -> Value {
    let mut object = object("MachineConfig", name, json!({"config": config}));
    object["metadata"]["labels"] = json!({format!("{MCO}/role"): role});
    object
}

/// A worker pool with /etc/motd.
pub fn worker(motd: &str) -> Value {
    machine_config("10-motd", "worker", with_file("/etc/motd", motd))
}

pub fn rendered(name: &str, config: Value) -> Value {
    object("MachineConfig", name, json!({"config": config}))
}

pub fn pool(name: &str, target: &str, current: &str, updated: u32) -> Value {
    let selector = json!({"matchLabels": {format!("node-role.kubernetes.io/{name}"): ""}});
    let mut pool =
        object("MachineConfigPool", name, json!({"configuration": {"name": target}, "nodeSelector": selector}));
    pool["status"] = json!({"configuration": {"name": current}, "updatedMachineCount": updated});
    pool
}

/// With every field that OpenShift's CRD requires.
pub fn controller_config(kubelet_ca: &str, root_ca: &str) -> Value {
    let spec = json!({
        "kubeAPIServerServingCAData": base64(kubelet_ca), "rootCAData": base64(root_ca), "baseOSContainerImage": "",
        "cloudProviderConfig": "", "clusterDNSIP": "172.30.0.10", "images": {}, "ipFamilies": "", "releaseImage": "",
        "additionalTrustBundle": null, "cloudProviderCAData": null, "dns": null, "infra": null, "network": null, "proxy": null,
    });
    object("ControllerConfig", "machine-config-controller", spec)
}

pub fn host_config(name: &str, matching: Value, config: Value) -> Value {
    let spec = json!({"match": matching, "config": config});
    json!({"apiVersion": "machineconfigserver.dev/v1alpha1", "kind": "HostConfig", "metadata": {"name": name}, "spec": spec})
}

pub fn provisioning(interface: &str, range: &str) -> Value {
    let spec = json!({"provisioningInterface": interface, "provisioningDHCPRange": range});
    json!({"apiVersion": "metal3.io/v1alpha1", "kind": "Provisioning", "metadata": {"name": "metal"}, "spec": spec})
}

/// An installer's tree whose master pool has `config`. Returns the arguments that serve it.
pub fn write_tree(tree: &Folder, config: Value) -> [String; 3] {
    tree.put("machine-configs/rendered-master-1.yaml", &rendered("rendered-master-1", config));
    tree.put("machine-pools/master.yaml", &pool("master", "rendered-master-2", "rendered-master-1", 3));
    tree.put("controller-config/machine-config-controller.yaml", &controller_config("kubelet CA", "root CA"));
    let kubeconfig = tree.write("kubeconfig", "the kubeconfig");
    ["bootstrap".into(), format!("--server-basedir={}", tree.root()), format!("--bootstrap-kubeconfig={kubeconfig}")]
}

pub fn entry<'a>(config: &'a Value, path: &str) -> Option<&'a Value> {
    config["storage"]["files"].as_array()?.iter().find(|file| file["path"] == path)
}

/// What the file holds once it is on the machine.
pub fn contents(config: &Value, path: &str) -> Option<String> {
    Some(String::from_utf8(opened(&entry(config, path)?["contents"])).unwrap())
}

pub fn json_file(config: &Value, path: &str) -> Value {
    serde_json::from_str(&contents(config, path).unwrap()).unwrap()
}

pub fn opened(resource: &Value) -> Vec<u8> {
    let bytes = data_url(resource["source"].as_str().unwrap());
    if resource["compression"] == "gzip" { gunzip(&bytes) } else { bytes }
}

pub fn data_url(url: &str) -> Vec<u8> {
    let (header, payload) = url.split_once(',').unwrap();
    if header.ends_with(";base64") {
        from_base64(payload)
    } else {
        percent_encoding::percent_decode_str(payload).collect()
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

/// Only the first member, as the strictest client reads it.
pub fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

/// Without what has no bearing on a machine: empty values, the spec's version, encodings and the order of keyed lists.
pub fn meaning(key: &str, value: &Value) -> Value {
    const UNORDERED: [&str; 7] = ["files", "directories", "links", "units", "dropins", "users", "sshAuthorizedKeys"];
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.clone(), meaning(key, value)));
            let mut fields: serde_json::Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
            fields.sort_keys();
            if fields.is_empty() { Value::Null } else { fields.into() }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| meaning("", item)).collect();
            if UNORDERED.contains(&key) {
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        Value::String(text) if key == "version" || (key == "compression" && text.is_empty()) => Value::Null,
        Value::String(url) if key == "source" && url.starts_with("data:") => {
            format!("data:{}", base64(data_url(url))).into()
        }
        other => other.clone(),
    }
}
