//! `explain` and `drift`, on a real API server.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::control_plane::ControlPlane;
use crate::support::objects::*;
use crate::support::process::{PRODUCT, command, mcs, run};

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

#[test]
#[ignore = "needs kube-apiserver"]
fn drift_skips_windows_uses_what_nodes_report_and_says_why_one_is_unknown() {
    let plane = ControlPlane::reused();
    super::cluster::add_pool(&plane, "worker", "a");
    for (name, system, booted) in [
        ("old", "linux", None),
        ("pruned", "linux", Some("gone")),
        ("reports", "linux", None),
        ("win", "windows", None),
    ] {
        let labels = json!({"node-role.kubernetes.io/worker": "", "kubernetes.io/os": system});
        let annotations = booted.map(|booted| json!({format!("{MCO}/firstPivotConfig"): booted}));
        plane.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels, "annotations": annotations}}));
    }
    let spec = json!({"node": {"name": "reports"}, "pool": {"name": "worker"}, "configVersion": {"desired": "rendered-worker-a"}});
    let mut reported = object("MachineConfigNode", "reports", spec);
    reported["status"] =
        json!({"irreconcilableChanges": [{"fieldPath": "spec.config.storage.luks", "diff": "+ hunter2"}]});
    plane.apply(&reported);

    let report = mcs(&["drift", "--kubeconfig", &plane.admin_kubeconfig(), "--output=json"]).json();
    let states: Value = report.as_array().unwrap().iter().map(|row| json!([row["node"], row["state"]])).collect();
    assert_eq!(states, json!([["old", "unknown"], ["pruned", "unknown"], ["reports", "drifted"]]));
    assert_has(report[0]["reason"].as_str().unwrap(), &["firstPivotConfig", "4.22"]);
    assert_has(report[1]["reason"].as_str().unwrap(), &["gone", "oc adm prune"]);
    assert_eq!(report[2]["differences"], json!(["spec.config.storage.luks: the node reports a difference"]));

    let rules = json!([{"apiGroups": ["", MCO], "resources": ["nodes", "machineconfigpools", "machineconfigs"], "verbs": ["get", "list"]}]);
    mcs(&["drift", "--kubeconfig", &plane.account_with("narrow", rules)])
        .exits(0, &["(MachineConfigNode): it is forbidden"]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_kubeconfig_is_found_and_read_as_kubectl_does_it() {
    let plane = ControlPlane::reused();
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.admin_kubeconfig()).unwrap()).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let credential =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"].take()});
    plane.files.write("cred.sh", format!("#!/bin/sh\necho '{credential}'\n"));
    plane.files.set_mode("cred.sh", 0o755);
    config["users"][0]["user"] =
        json!({"exec": {"apiVersion": version, "command": "./cred.sh", "interactiveMode": "Never"}});
    let (with_plugin, empty) = (plane.files.put("plugin", &config), plane.files.write("empty", ""));
    let drift = |listed: &str| {
        let mut drift = command(PRODUCT, &["drift"]);
        drift.env("KUBECONFIG", listed).current_dir("/");
        run(drift, b"")
    };
    drift(&format!("{empty}:/nonexistent:{with_plugin}")).exits(0, &["NODE"]);

    let damaged = plane.files.write("damaged", "users:\n- user: {token: hunter2\n");
    assert!(!drift(&damaged).exits(1, &["damaged", "line"]).contains("hunter2"));
}
