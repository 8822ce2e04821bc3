//! What real OpenShift clusters do, release by release.

mod front;
mod rotator;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use self::front::Front;
use super::cluster::{add_pool, wait_for_file};
use crate::support::control_plane::*;
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{command, mcs, run};
use crate::support::server::Server;
use crate::support::{assert_has, base64, wait_until};

const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";

/// Gives the worker pool a config and a finished layered image.
pub fn add_layered_pool(plane: &ControlPlane) {
    add_pool(plane, "worker", "a");
    let push = "registry.example.com/os/image:latest";
    let spec = json!({
        "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
        "renderedImagePushSecret": {"name": "push"}, "renderedImagePushSpec": push,
    });
    let mut config = object("MachineOSConfig", "worker", spec);
    config["status"] =
        json!({"currentImagePullSpec": format!("registry.example.com/os/image@sha256:{}", "a".repeat(64))});
    plane.apply(&config);
    let spec = json!({"machineConfig": {"name": "rendered-worker-a"}, "machineOSConfig": {"name": "worker"}, "renderedImagePushSpec": push});
    let mut build = object("MachineOSBuild", "build", spec);
    let done = json!({"type": "Succeeded", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    build["status"] = json!({"conditions": [done]});
    plane.apply(&build);
}

fn serves_the_image(server: &Server) -> bool {
    contents(&server.https.boot("worker", "3.4.0").json(), ANNOTATIONS).unwrap().contains("desiredImage")
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_layered_image_is_served_only_to_a_release_that_can_boot_it() {
    let plane = ControlPlane::reused();
    add_layered_pool(&plane);
    let (admin, stock) = (plane.admin_kubeconfig(), plane.upstream_account());
    for (version, is_served, warnings) in
        [("4.20.3", false, 0), ("4.21.0", true, 0), ("4.99.0", true, 1), ("banana", true, 1)]
    {
        let server = plane.serve(&stock, &["--payload-version", version]).ready();
        assert_eq!(serves_the_image(&server), is_served, "{version}");
        let count =
            || server.daemon.log().lines().filter(|line| line.contains("WARN") && line.contains(version)).count();
        wait_until("the log", || count() >= warnings);
        assert_eq!(count(), warnings, "{}", server.daemon.log());
    }

    let mut controller = controller_config("kubelet CA", "root CA");
    controller["metadata"]["annotations"] = json!({format!("{MCO}/release-image-version"): "4.19.2"});
    plane.apply(&controller);
    assert!(!serves_the_image(&plane.serve(&stock, &[]).ready()));

    plane.apply(&cluster_version("4.20.3"));
    let server = plane.serve(&admin, &[]).ready();
    assert!(!serves_the_image(&server));
    let explain = ["explain", "--pool=worker", "--kubeconfig", &admin];
    assert!(!mcs(&explain).exits(0, &["layered image is not served"]).contains("sha256"));
    plane.apply(&cluster_version("4.21.0"));
    wait_until("the upgrade", || serves_the_image(&server));
    mcs(&explain).exits(0, &["registry.example.com/os/image@sha256"]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn under_the_role_of_4_15_nodes_get_the_mounted_ca() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let server = plane.serve(&plane.old_upstream_account(), &["--payload-version=4.15.9"]).ready();
    wait_for_file(&server, "worker", "/etc/kubernetes/kubeconfig", &base64("the mounted API CA"));
    let readiness = server.admin.get("/readyz", &[]).text();
    for kind in ["ConfigMap", "MachineOS", "APIServer", "ClusterVersion"] {
        assert!(!readiness.contains(kind), "{readiness}");
    }
    let unversioned = plane.serve(&plane.old_upstream_account(), &[]).ready();
    assert_has(&unversioned.admin.get("/readyz", &[]).text(), &["nodes get the mounted API CA"]);
}

#[test]
#[ignore = "needs kube-apiserver and curl"]
fn the_clusters_tls_profile_is_followed_unless_a_flag_gives_one() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let set = |name: &str| {
        plane.apply(&cluster_setting("APIServer", "cluster", json!({"spec": {"tlsSecurityProfile": {"type": name}}})));
    };
    let takes_tls12 = |server: &Server| {
        let (ca, url) = (server.files.path("ca.crt"), server.https.url("/healthz"));
        run(command("curl", &["-s", "--tls-max", "1.2", "--cacert", &ca, &url]), b"").code == Some(0)
    };
    set("Modern");
    let following = plane.serve(&plane.admin_kubeconfig(), &[]).ready();
    wait_until("the Modern profile", || !takes_tls12(&following));
    assert!(takes_tls12(&plane.serve(&plane.admin_kubeconfig(), &["--tls-min-version=VersionTLS12"]).ready()));
    assert!(takes_tls12(&plane.serve(&plane.upstream_account(), &[]).ready()));
    set("Intermediate");
    wait_until("the Intermediate profile", || takes_tls12(&following));
}

#[test]
#[ignore = "needs kube-apiserver"]
fn each_mode_of_a_provisioning_object_admits_its_own_peers() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let server = plane.serve(&plane.admin_kubeconfig(), &["--provisioning=metal"]);
    for (mode, network, status) in [
        ("Managed", "127.0.0.0/24", 403),
        ("Unmanaged", "127.0.0.0/24", 200),
        ("Unmanaged", "10.0.0.0/24", 403),
        ("Disabled", "", 200),
    ] {
        let mut object = provisioning("", "127.0.0.10,127.0.0.20");
        object["spec"]["provisioningNetwork"] = mode.into();
        object["spec"]["provisioningNetworkCIDR"] = network.into();
        plane.apply(&object);
        wait_until(mode, || server.https.boot("worker", "3.4.0").status == status);
    }
}

#[test]
#[ignore = "needs kube-apiserver"]
fn ten_restarts_and_a_brief_refusal_change_no_byte() {
    let mut plane = ControlPlane::start();
    add_layered_pool(&plane);
    plane.apply(&host_config("one", json!({"serials": ["S1"]}), with_file("/own", "own")));
    let mut rules = upstream_rules();
    let hosts =
        json!({"apiGroups": ["machineconfigserver.dev"], "resources": ["hostconfigs"], "verbs": ["list", "watch"]});
    rules.as_array_mut().unwrap().push(hosts);
    let server = plane.serve(&plane.account_with("server", rules.clone()), &[]).ready();
    wait_for_file(&server, "worker?serial=S1", "/own", "own");
    assert!(serves_the_image(&server));
    let boot = || {
        let answer = server.https.boot("worker?serial=S1", "3.4.0");
        (answer.status, answer.text())
    };
    let readiness = || server.admin.get("/readyz", &[]).text();
    let (expected, stop, boots) = (boot(), AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !stop.load(Ordering::Relaxed) {
                    assert!(boot() == expected, "a node got something else");
                    boots.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(Duration::from_millis(20));
                }
            });
        }
        let faults = scope.spawn(|| {
            for _ in 0..10 {
                plane.api_server.take();
                wait_until("the outage", || readiness() != "ready\n");
                plane.start_api_server();
                wait_until("the recovery", || readiness() == "ready\n");
            }
            // A real restart refuses only for an instant, so this one lasts until every watch has met it.
            plane.account_with("server", json!([]));
            plane.api_server.take();
            plane.start_api_server();
            wait_until("the refusals", || readiness().contains("(HostConfig): it is forbidden"));
            plane.account_with("server", rules);
            wait_until("the recovery", || readiness() == "ready\n");
        });
        let outcome = faults.join();
        stop.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert!(boots.into_inner() > 100);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn nobody_is_served_while_an_error_hides_the_host_configs() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    plane.apply(&host_config("one", json!({"addresses": ["127.0.0.1"]}), with_file("/own", "own")));
    let front = Front::of(&plane);
    front.fail("/hostconfigs", 500, usize::MAX);
    let server = plane.serve(&front.kubeconfig, &[]);
    wait_until("the refusal", || {
        let answer = server.https.boot("worker", "3.4.0");
        assert_eq!(answer.status, 503);
        answer.reason() == "HostConfigsUnavailable"
    });
    assert_eq!(server.admin.get("/readyz", &[]).status, 503);
    // One 403 on the way back is not yet a refusal.
    front.fail("/hostconfigs", 403, 1);
    wait_until("the overlay", || {
        let answer = server.https.boot("worker", "3.4.0");
        assert!(answer.status == 503 || entry(&answer.json(), "/own").is_some());
        answer.status == 200
    });
}

#[test]
#[ignore = "needs kube-apiserver"]
fn commands_wait_out_a_429() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    plane.apply(&ca_bundle(&Ca::new("CA").pem));
    let front = Front::of(&plane);
    for (arguments, path) in [
        (&["drift"][..], "/nodes"),
        (&["explain", "--pool=worker"], "/machineconfigpools"),
        (
            &["pointer", "sync", "--once", "--url=https://mcs:22623"],
            "POST /api/v1/namespaces/openshift-machine-api/secrets",
        ),
    ] {
        front.fail(path, 429, 2);
        mcs(&[arguments, &["--kubeconfig", &front.kubeconfig]].concat()).ok();
        assert_eq!(front.failures_left(), 0);
    }
    front.fail("/nodes", 429, usize::MAX);
    mcs(&["drift", "--kubeconfig", &front.kubeconfig]).exits(1, &["nodes", "429"]);
}
