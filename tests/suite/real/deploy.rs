//! What deploy/ ships.

mod cluster_pods;
mod fleet_pod;
mod guest;
mod images;
mod kubernetes;
mod package;
mod rack;
mod units;

use serde_json::json;

use self::guest::Guest;
use self::kubernetes::Cluster;
use super::cluster::{add_pool, wait_for_file};
use super::sync::{controller, wait_for_pointer};
use crate::support::control_plane::{ControlPlane, MACHINE_API, MCO_NAMESPACE, ca_bundle};
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{PRODUCT, command, mcs, run};
use crate::support::{Folder, in_repository, wait_until};

/// One boot serves all three, since it costs minutes without KVM.
#[test]
#[ignore = "needs root, QEMU, buildah, debootstrap and Kubernetes"]
fn long_the_package_and_the_pods_run_on_a_node() {
    Guest::with(|guest| {
        units::install_use_and_purge(guest);
        let cluster = Cluster::around(guest);
        cluster_pods::deploy_and_boot_a_node(&cluster);
        fleet_pod::deploy_and_boot_a_machine(&cluster);
    });
}

#[test]
#[ignore = "needs kube-apiserver"]
fn both_programs_work_under_exactly_the_shipped_accounts() {
    let plane = ControlPlane::reused();
    plane.apply(&ca_bundle(&Ca::new("CA").pem));
    plane.apply(&provisioning("", "127.0.0.1,127.0.0.9"));
    plane.apply(&host_config("one", json!({"serials": ["S1"]}), with_file("/own", "own")));
    for (folder, namespace, suffix, pool) in
        [("deploy", "machine-config-server", "", "one"), ("deploy/openshift", MCO_NAMESPACE, "-rs", "two")]
    {
        plane.kubectl(&["apply", "--validate=strict", "-k", &in_repository(folder)]).ok();
        let [server_name, sync_name] = ["machine-config-server", "pointer-sync"].map(|name| format!("{name}{suffix}"));
        let server = plane.serve(&plane.account_kubeconfig(namespace, &server_name), &["--provisioning=metal"]);
        let (sync, admin) = controller(&plane.account_kubeconfig(namespace, &sync_name), &["--url=https://mcs:22623"]);
        wait_until("the first pass", || admin.get("/readyz", &[]).status == 200);
        add_pool(&plane, pool, "a");
        wait_for_file(&server, &format!("{pool}?serial=S1"), "/own", "own");
        wait_until("no problem at all", || server.admin.get("/readyz", &[]).text() == "ready\n");
        let next = Ca::new(pool).pem;
        wait_for_pointer(&plane, &format!("{pool}-user-data"), |_| true);
        plane.apply(&ca_bundle(&next));
        wait_for_pointer(&plane, &format!("{pool}-user-data"), |pointer| crate::pointer::bundles(pointer) == [&*next]);
        wait_until("the Event", || {
            plane.kubectl(&["get", "events", "-n", MACHINE_API]).ok().contains(&format!("trusted CN={pool}"))
        });
        assert!(!sync.log().contains("WARN"), "{}", sync.log());

        for (account, verb) in [(&server_name, "get"), (&sync_name, "delete")] {
            let user = format!("--as=system:serviceaccount:{namespace}:{account}");
            plane.kubectl(&["auth", "can-i", verb, "secrets", "-n", MACHINE_API, &user]).exits(1, &["no"]);
        }
        for workload in [format!("daemonset/{server_name}"), format!("deployment/{sync_name}")] {
            let template = "-o=jsonpath={.spec.template.spec.containers[0].args[*]}";
            let arguments =
                plane.kubectl(&["get", &workload, "-n", namespace, template]).ok().replace("$(POD_IP)", "127.0.0.1");
            // The flags are accepted, and only the pod's credentials are missing.
            mcs(&arguments.split(' ').collect::<Vec<_>>()).exits(1, &["there is no kubeconfig"]);
        }
    }
    plane.kubectl(&["apply", "--validate=strict", "-k", &in_repository("deploy/fleet-server")]).ok();
    for matching in [json!({}), json!({"macs": ["52:54"]})] {
        let file = plane.files.put("bad.json", &host_config("bad", matching, with_files(&[])));
        plane.kubectl(&["create", "-f", &file]).exits(1, &["spec.match"]);
    }
    plane.kubectl(&["create", "--validate=strict", "-f", &in_repository("deploy/example")]).ok();
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_systemd_unit_is_valid_and_hardened() {
    let (folder, shipped) = (Folder::new(), in_repository("deploy/systemd/machine-config-server.service"));
    let text = std::fs::read_to_string(shipped).unwrap().replace("/usr/local/bin/machine-config-server", PRODUCT);
    let unit = folder.write("machine-config-server.service", text);
    assert_eq!(run(command("systemd-analyze", &["verify", "--man=no", &unit]), b"").exits(0, &[]), "");
    run(command("systemd-analyze", &["security", "--offline=yes", "--threshold=15", &unit]), b"").ok();
}

#[test]
#[ignore = "needs kube-apiserver"]
fn the_manifests_fit_beside_the_operator_and_stay_non_root() {
    let plane = ControlPlane::reused();
    let get = |namespace: &str, object: &str| plane.kubectl(&["get", "-n", namespace, object, "-o=json"]).json();
    for folder in ["deploy", "deploy/openshift"] {
        plane.kubectl(&["apply", "--validate=strict", "-k", &in_repository(folder)]).ok();
    }
    // The installer's bootstrap pod sets no user and needs root, so it is the manifests that must choose one.
    let image = std::fs::read_to_string(in_repository("deploy/Containerfile")).unwrap();
    let (_, last_stage) = image.rsplit_once("\nFROM ").unwrap();
    assert!(!last_stage.lines().any(|line| line.starts_with("USER")));
    for workload in ["daemonset/machine-config-server", "deployment/pointer-sync"] {
        let plain = get("machine-config-server", workload)["spec"]["template"]["spec"]["securityContext"].take();
        assert_eq!([&plain["runAsNonRoot"], &plain["runAsUser"]], [&json!(true), &json!(65532)]);
        let template = get(MCO_NAMESPACE, &format!("{workload}-rs"))["spec"]["template"].take();
        let context = &template["spec"]["securityContext"];
        assert_eq!([&context["runAsNonRoot"], &context["runAsUser"]], [&json!(true), &json!(null)]);
        assert!(template["metadata"]["annotations"]["openshift.io/required-scc"].as_str().unwrap().ends_with("-v2"));
    }

    let server = get(MCO_NAMESPACE, "daemonset/machine-config-server-rs")["spec"]["template"]["spec"].take();
    assert_eq!(server["containers"][0]["ports"][0]["containerPort"], 22630);
    assert!(server["containers"][0]["args"].as_array().unwrap().contains(&json!("--secure-port=22630")));

    let policy = get(MCO_NAMESPACE, "networkpolicy/pointer-sync-metrics-rs")["spec"].take();
    let controller = get(MCO_NAMESPACE, "deployment/pointer-sync-rs")["spec"]["template"].take();
    assert_eq!(policy["podSelector"]["matchLabels"], controller["metadata"]["labels"]);
    assert_eq!(
        policy["ingress"][0]["ports"][0]["port"],
        controller["spec"]["containers"][0]["ports"][0]["containerPort"]
    );
}
