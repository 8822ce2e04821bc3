//! deploy/fleet-server under a real kubelet.

use std::net::TcpStream;

use serde_json::json;

use super::guest::{BOOT_SERVER, NODE};
use super::kubernetes::{Cluster, is_ready};
use super::rack;
use crate::support::Folder;
use crate::support::process::mcs;

const DISK: &str = "/srv/disk";

pub fn deploy_and_boot_a_machine(cluster: &Cluster<'_>) {
    let files = Folder::new();
    for (name, text) in rack::files("word") {
        files.write(&format!("fleet/{name}"), text);
    }
    files.write("secrets/word", rack::SECRET);
    files.write("hooks/rollout", rack::HOOK);
    files.write("access/keys", mcs(&["token", "keygen"]).ok());
    let token =
        mcs(&["operator", "add", "me", "--role=operate", "--operators-file", &files.path("access/operators")]).ok();

    add_a_local_volume(cluster);
    cluster.apply_shipped("fleet-server", "machine-config-server-fleet");
    for (kind, name) in
        [("configmap", "fleet"), ("configmap", "hooks"), ("secret generic", "access"), ("secret generic", "secrets")]
    {
        cluster.kubectl(&format!("--namespace=fleet create {kind} {name} --from-file={}", files.path(name)));
    }
    cluster.kubectl("label node node machineconfigserver.dev/boot-network=");
    cluster.wait_for_pod("fleet", is_ready);

    rack::boot_a_machine();
    rack::operate(cluster.guest, &format!("https://{NODE}:22625"), &token, DISK);
    for address in [NODE, BOOT_SERVER] {
        assert!(TcpStream::connect((address, 22680)).is_err());
    }
    // The other process is `pointer sync`.
    let processes = cluster.processes();
    for line in ["Uid:\t65532\t", "CapPrm:\t0000000000000000", "Seccomp:\t2"] {
        assert_eq!(processes.matches(line).count(), 2, "{line} in {processes}");
    }
    cluster.wait_for_pod("fleet", is_ready);
}

fn add_a_local_volume(cluster: &Cluster<'_>) {
    cluster.guest.shell(&format!("mkdir {DISK}"));
    let on_the_node = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]});
    let spec = json!({
        "capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": DISK},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_the_node]}]}},
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": spec});
    cluster.plane.apply(&volume);
}
