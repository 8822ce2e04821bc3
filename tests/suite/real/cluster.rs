//! `start`, on a real API server.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::faults::{generation, generation_of, under_load};
use crate::support::control_plane::{ControlPlane, MCO_NAMESPACE};
use crate::support::ignition::Node;
use crate::support::objects::*;
use crate::support::server::Server;
use crate::support::{assert_has, base64, wait_for, wait_until};

pub fn add_pool(plane: &ControlPlane, name: &str, motd: &str) {
    let config = format!("rendered-{name}-{motd}");
    plane.apply(&rendered(&config, with_file("/etc/motd", motd)));
    plane.apply(&pool(name, &config, &config, 1));
}

#[track_caller]
pub fn wait_for_file(server: &Server, pool_and_query: &str, path: &str, holding: &str) -> Value {
    wait_for(holding, || {
        let answer = server.https.boot(pool_and_query, "3.4.0");
        (answer.status == 200)
            .then(|| answer.json())
            .filter(|config| contents(config, path).is_some_and(|text| text.contains(holding)))
    })
}

#[track_caller]
fn wait_for_refusal(server: &Server, pool_and_query: &str, reason: &str) {
    wait_until(reason, || server.https.boot(pool_and_query, "3.4.0").reason() == reason);
}

#[test]
#[ignore = "needs kube-apiserver and ignition"]
fn under_openshifts_role_nodes_boot_and_every_input_is_followed() {
    const KUBECONFIG: &str = "/etc/kubernetes/kubeconfig";
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "old");
    let server = plane.serve(&plane.upstream_account(), &[]).ready();
    let node = Node::boot(&server.pointer("worker", &[]));
    assert_eq!([node.read("/etc/motd"), node.read("/etc/kubernetes/kubelet-ca.crt")], ["old", "kubelet CA"]);
    assert_has(
        &node.read(KUBECONFIG),
        &["https://api-int.example.com:6443", "first-node-token", &base64("the mounted API CA")],
    );
    assert!(!node.read("/etc/mcs-machine-config-content.json").contains("managedFields"));
    server.https.boot("worker?serial=1", "3.4.0").refused(503, "HostConfigsUnavailable");

    plane.apply(&pool("worker", "rendered-worker-new", "rendered-worker-old", 1));
    wait_for_refusal(&server, "worker", "RenderedConfigMissing");
    plane.apply(&rendered("rendered-worker-new", with_file("/etc/motd", "new")));
    wait_for_file(&server, "worker", "/etc/motd", "new");
    plane.apply(&pool("worker", "rendered-worker-new", "rendered-worker-old", 0));
    wait_for_file(&server, "worker", "/etc/motd", "old");
    plane.apply(&rendered("rendered-worker-old", with_file("/etc/motd", "edited")));
    wait_for_file(&server, "worker", "/etc/motd", "edited");

    let long = "second-node-token".repeat(60);
    plane.files.write("bootstrap-token/token", format!("{long}\n"));
    wait_for_file(&server, "worker", KUBECONFIG, &format!("token: {long}\n"));
    let metadata = json!({"name": "kubeconfig-data", "namespace": MCO_NAMESPACE});
    plane.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {"ca-bundle.crt": base64("new CA")}}));
    wait_for_file(&server, "worker", KUBECONFIG, &base64("new CA"));
    plane.apply(&controller_config("rotated", "root CA"));
    wait_for_file(&server, "worker", "/etc/kubernetes/kubelet-ca.crt", "rotated");

    plane.apply(&rendered("rendered-broken", with_file("relative", "")));
    plane.apply(&pool("broken", "rendered-broken", "rendered-broken", 0));
    wait_for_refusal(&server, "broken", "InvalidConfig");
    assert_eq!(server.https.boot("worker", "3.4.0").status, 200);
    plane.delete(&pool("broken", "", "", 0));
    wait_for_refusal(&server, "broken", "PoolNotYetKnown");
    plane.delete(&controller_config("kubelet CA", "root CA"));
    wait_for_refusal(&server, "worker", "ControllerConfigMissing");
    assert!(!server.daemon.log().contains("node-token"));
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_layered_image_is_served_once_it_is_built_and_only_from_outside_the_cluster() {
    const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let server = plane.serve(&plane.upstream_account(), &[]).ready();
    let image = format!("registry.example.com/os/image@sha256:{}", "a".repeat(64));
    let push = "registry.example.com/os/image:latest";
    let spec = json!({
        "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
        "renderedImagePushSecret": {"name": "push"}, "renderedImagePushSpec": push,
    });
    let mut config = object("MachineOSConfig", "worker", spec);
    config["status"] = json!({"currentImagePullSpec": image});
    plane.apply(&config);
    let spec = json!({"machineConfig": {"name": "rendered-worker-a"}, "machineOSConfig": {"name": "worker"}, "renderedImagePushSpec": push});
    let mut build = object("MachineOSBuild", "build", spec);
    plane.apply(&build);
    assert!(!contents(&server.https.boot("worker", "3.4.0").json(), ANNOTATIONS).unwrap().contains("Image"));
    let done = json!({"type": "Succeeded", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    build["status"] = json!({"conditions": [done]});
    plane.apply(&build);
    let served = wait_for_file(&server, "worker", ANNOTATIONS, &image);
    assert_eq!(json_file(&served, "/etc/ignition-machine-config-encapsulated.json")["spec"]["osImageURL"], image);

    let metadata = json!({"name": "default", "namespace": "openshift-image-registry"});
    plane.apply(&json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": metadata, "spec": {"host": "registry.example.com"}}));
    wait_until("no image", || {
        !contents(&server.https.boot("worker", "3.4.0").json(), ANNOTATIONS).unwrap().contains("Image")
    });
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_missing_crd_or_permission_is_named_and_is_picked_up_later() {
    let plane = ControlPlane::bare();
    let says = |server: &Server, words: &str| {
        wait_until(words, || {
            server.admin.get("/readyz", &[]).text().contains(words) && server.daemon.log().contains(words)
        });
    };
    let server = plane.serve(&plane.admin_kubeconfig(), &["--provisioning=metal"]);
    says(&server, "machineconfigpools.machineconfiguration.openshift.io (MachineConfigPool): the CRD is not installed");
    assert_eq!((server.https.get("/healthz", &[]).status, server.admin.get("/readyz", &[]).status), (503, 503));
    plane.install_crds();
    says(&plane.serve(&plane.account_with("powerless", json!([])), &[]), "(MachineConfigPool): it is forbidden");

    plane.apply(&controller_config("kubelet CA", "root CA"));
    add_pool(&plane, "worker", "a");
    wait_until("the first snapshot", || server.https.get("/healthz", &[]).status == 200);
    server.https.boot("worker", "3.4.0").refused(503, "ProvisioningUnavailable");
    plane.apply(&provisioning("", "10.0.0.1,10.0.0.9"));
    wait_for_refusal(&server, "worker", "AddressNotAllowed");
    plane.apply(&provisioning("", "127.0.0.1,127.0.0.9"));
    let host = host_config("one", json!({"serials": ["S1"]}), with_file("/own", "own"));
    plane.apply(&host);
    wait_for_file(&server, "worker?serial=S1", "/own", "own");
    plane.delete(&host);
    wait_until("the deletion", || entry(&server.https.boot("worker?serial=S1", "3.4.0").json(), "/own").is_none());
}

#[test]
#[ignore = "needs kube-apiserver"]
fn no_boot_is_lost_while_the_api_server_churns_freezes_dies_and_is_compacted() {
    let mut plane = ControlPlane::start();
    let advance = |plane: &ControlPlane, number: usize| {
        let name = format!("rendered-master-{number}");
        plane.apply(&rendered(&name, generation(number, 20_000)));
        plane.apply(&pool("master", &name, &name, 1));
    };
    advance(&plane, 0);
    let server = plane.serve(&plane.admin_kubeconfig(), &[]).ready();
    let reaches = |number| wait_until("the change", || generation_of(&server.https.boot("master", "3.4.0")) == number);
    let is_stale = || server.admin.get("/readyz", &[]).text().contains("cannot reach the API server");
    under_load(&server.https, "GET /config/master HTTP/1.1", || {
        for number in 1..=30 {
            advance(&plane, number);
            std::thread::sleep(std::time::Duration::from_millis(70));
        }
        reaches(30);

        plane.api_server.as_ref().unwrap().signal(Signal::STOP);
        wait_until("the freeze", is_stale);
        plane.api_server.as_ref().unwrap().signal(Signal::CONT);
        advance(&plane, 31);
        reaches(31);

        plane.api_server.take();
        wait_until("the outage", is_stale);
        assert_eq!(server.admin.get("/readyz", &[]).status, 200);
        plane.files.write("bootstrap-token/token", "outage-token");
        wait_for_file(&server, "master", "/etc/kubernetes/kubeconfig", "outage-token");
        let revision = plane.call_etcd("put", &json!({"key": base64("marker")}))["header"]["revision"].take();
        plane.call_etcd("compaction", &json!({"revision": revision, "physical": true}));
        plane.start_api_server();
        advance(&plane, 32);
        reaches(32);
        wait_until("the recovery", || server.admin.get("/readyz", &[]).text() == "ready\n");
    });
}
