//! deploy/base under a real kubelet: the server's DaemonSet and `pointer sync`.

use super::guest::{NODE, wait_patiently};
use super::kubernetes::{Cluster, is_ready};
use crate::pointer::{bundles, stub};
use crate::real::cluster::add_pool;
use crate::real::sync::{decoded, secret};
use crate::support::client::Client;
use crate::support::control_plane::{ca_bundle, user_data};
use crate::support::ignition::Node;
use crate::support::pki::Ca;
use crate::support::{Folder, assert_has};

const ROLE: &str = "node-role.kubernetes.io/control-plane";

pub fn deploy_and_boot_a_node(cluster: &Cluster<'_>) {
    let plane = &cluster.plane;
    let ca = Ca::new("the server's CA");
    let files = Folder::new();
    let [certificate, key] = ca.leaf_for(NODE).install(&files);
    cluster.kubectl(&format!("label node node {ROLE}="));
    cluster.kubectl(&format!("taint node node {ROLE}:NoSchedule"));
    cluster.apply_shipped("base", "machine-config-server");
    let create = "--namespace=machine-config-server create secret";
    cluster.kubectl(&format!("{create} tls machine-config-server-tls {certificate} {key}"));
    cluster.kubectl(&format!(
        "{create} generic node-bootstrapper-token --from-file={}",
        plane.files.path("bootstrap-token")
    ));

    // This pointer trusts another CA, so a node can boot with it only once `pointer sync` has done its work.
    let stale = stub("3.2.0", &format!("https://{NODE}:22623/config/worker"), &[&Ca::new("another CA").pem]);
    plane.apply(&user_data("worker-user-data", &stale.to_string()));
    plane.apply(&ca_bundle(&ca.pem));

    let admin = Client::plain(format!("{NODE}:22680").parse().unwrap());
    wait_patiently("the readiness probe to fail for want of a pool", || {
        cluster.wait_for_pod("server", |_| true);
        plane.call("GET /api/v1/namespaces/machine-config-server/events", "").text().contains("statuscode: 503")
            && admin.send("GET /readyz HTTP/1.1", &[], "").is_ok_and(|answer| answer.text().contains("no pool"))
    });
    assert!(!is_ready(&cluster.pod("server").unwrap()));
    add_pool(plane, "worker", "from-a-pod");
    cluster.wait_for_pod("server", is_ready);
    let controller = cluster.wait_for_pod("pointer-sync", is_ready);
    assert!(controller["status"]["podIP"].as_str().unwrap().starts_with("10.1.0."));

    let pointer = || decoded(&secret(plane, "worker-user-data"), "userData");
    wait_patiently("the pointer to trust the server", || bundles(&pointer()).concat().contains(&ca.pem));
    let node = Node::boot(&pointer());
    assert_eq!(node.read("/etc/motd"), "from-a-pod");
    assert_has(&node.read("/etc/kubernetes/kubeconfig"), &["first-node-token"]);
    wait_patiently("the server to lack nothing", || admin.get("/readyz", &[]).text() == "ready\n");

    let processes = cluster.processes();
    for line in ["Uid:\t65532\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert_eq!(processes.matches(line).count(), 2, "{line} in {processes}");
    }

    // The fleet's server needs the same ports of the node.
    cluster.wait_for_pod("server", is_ready);
    cluster.kubectl(&format!("label node node {ROLE}-"));
    cluster.kubectl(&format!("taint node node {ROLE}-"));
    wait_patiently("the server's pod to end", || cluster.pod("server").is_none());
}
