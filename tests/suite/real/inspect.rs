//! `explain` and `drift`, on a real API server.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::process::mcs;

#[test]
#[ignore = "needs kube-apiserver"]
fn explain_and_drift_read_a_cluster() {
    let mut plane = ControlPlane::start();
    let kubeconfig = plane.admin_kubeconfig();
    let with_disk = |size: u32, motd: &str| {
        let mut config = with_file("/etc/motd", motd);
        config["storage"]["disks"] = json!([{"device": "/dev/sdb", "partitions": [{"number": 1, "sizeMiB": size}]}]);
        config
    };
    for (name, size, motd) in [("small", 100, "a"), ("other-motd", 200, "a"), ("target", 200, "b")] {
        plane.apply(&rendered(name, with_disk(size, motd)));
    }
    plane.apply(&machine_config("10-disk", "worker", with_disk(200, "b")));
    let mut workers = pool("worker", "target", "small", 1);
    workers["spec"]["configuration"]["source"] = json!([{"name": "10-disk"}]);
    plane.apply(&workers);
    plane.apply(&pool("infra", "small", "small", 1));
    let nodes = [
        ("a", "worker", Some("small"), "drifted"),
        ("b", "worker", Some("other-motd"), "current"),
        ("c", "worker", Some("pruned"), "unknown"),
        ("d", "worker", None, "unknown"),
        ("e", "infra", Some("small"), "current"),
    ];
    for (name, role, booted, _) in nodes {
        let labels = json!({"node-role.kubernetes.io/worker": "", format!("node-role.kubernetes.io/{role}"): ""});
        let annotations = booted.map(|booted| json!({format!("{MCO}/firstPivotConfig"): booted}));
        plane.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels, "annotations": annotations}}));
    }
    let report = mcs(&["drift", "--kubeconfig", &kubeconfig, "--output=json"]).json();
    let found: Value = report
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["node"], row["pool"], row["bootedWith"], row["state"]]))
        .collect();
    assert_eq!(found, json!(nodes));
    assert_eq!(report[0]["differences"], json!(["storage.disks[/dev/sdb].partitions[1].sizeMiB: 100 -> 200"]));
    mcs(&["drift", "--kubeconfig", &kubeconfig, "--check"]).exits(1, &["drifted", "no longer exists"]);

    let explain = ["explain", "--pool=worker", "--kubeconfig", &kubeconfig];
    let said = mcs(&explain).exits(0, &["target", "spec.configuration", "sizeMiB"]);
    assert_has(said.lines().find(|line| line.contains("/etc/motd")).unwrap(), &["10-disk"]);
    assert!(!said.contains("warning"), "{said}");
    plane.apply(&machine_config("10-disk", "worker", with_disk(200, "c")));
    mcs(&explain).exits(0, &["sources have changed"]);

    plane.api_server.as_ref().unwrap().signal(rustix::process::Signal::STOP);
    mcs(&explain).exits(1, &["cannot reach the API server"]);
    plane.api_server.take();
    mcs(&["drift", "--kubeconfig", &kubeconfig]).exits(1, &["cannot reach the API server"]);
}
