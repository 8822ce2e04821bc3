//! `bootstrap`, and the files that every mode adds.

use serde_json::json;

use crate::support::objects::*;
use crate::support::process::mcs;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, wait_until};

#[test]
fn a_master_gets_the_status_config_and_every_added_file() {
    let tree = Folder::new();
    let [command, base, kubeconfig] = write_tree(&tree, with_file("/etc/motd", "hello"));
    tree.write("registry/ca.pem", "registry CA");
    let server =
        Server::start(&[&command, &base, &kubeconfig, "--bootstrap-certs", "mirror.example.com:5000=/registry/ca.pem"]);
    let config = server.https.boot("master", "3.5.0").json();
    for (path, text) in [
        ("/etc/kubernetes/kubelet-ca.crt", "kubelet CA"),
        ("/etc/kubernetes/kubeconfig", "the kubeconfig"),
        ("/etc/docker/certs.d/mirror.example.com:5000/ca.crt", "registry CA"),
    ] {
        assert_eq!(contents(&config, path).unwrap(), text);
        assert!(entry(&config, path).is_some_and(|file| file["mode"] == 0o644 && file["overwrite"] == true));
    }
    let annotations = json_file(&config, "/etc/machine-config-daemon/node-annotations.json");
    for key in ["currentConfig", "desiredConfig", "firstPivotConfig"] {
        assert_eq!(annotations[format!("{MCO}/{key}")], "rendered-master-1");
    }
    assert_eq!(annotations[format!("{MCO}/state")], "Done");
    let whole = json_file(&config, "/etc/mcs-machine-config-content.json");
    assert_eq!(whole, rendered("rendered-master-1", with_file("/etc/motd", "hello")));
    for (asked, inner) in [("3.5.0", "3.2.0"), ("3.1.0", "3.1.0"), ("2.4.0", "2.2.0")] {
        let cut =
            json_file(&server.https.boot("master", asked).json(), "/etc/ignition-machine-config-encapsulated.json");
        assert_eq!(cut["spec"]["config"], json!({"ignition": {"version": inner}}));
    }
    server.https.boot("worker", "3.5.0").refused(503, "PoolNotInBootstrap");
}

#[test]
fn files_may_appear_change_and_go_after_the_start() {
    let tree = Folder::new();
    let kubeconfig = tree.path("kubeconfig");
    let server = Server::start(&["bootstrap", "--server-basedir", tree.root(), "--bootstrap-kubeconfig", &kubeconfig]);
    server.https.boot("master", "3.4.0").refused(503, "PoolNotRendered");
    assert_has(&server.admin.get("/readyz", &[]).text(), &["not ready", "master.yaml"]);
    for motd in ["first", "second"] {
        write_tree(&tree, with_file("/etc/motd", motd));
        wait_until(motd, || {
            let answer = server.https.boot("master", "3.4.0");
            answer.status == 200 && contents(&answer.json(), "/etc/motd").unwrap() == motd
        });
    }
    tree.write("kubeconfig", "");
    wait_until("the refusal", || server.https.boot("master", "3.4.0").reason() == "CredentialsMissing");
    assert_eq!(server.https.get("/healthz", &[]).status, 200);
}

#[test]
fn a_rendered_tree_serves_what_the_directory_does() {
    let (tree, example) = (Folder::new(), crate::support::in_repository("deploy/example"));
    mcs(&["render", &example, "--dest-dir", tree.root()]).exits(0, &["will not join"]);
    assert_eq!(tree.mode("machine-pools/master.yaml"), 0o600);
    let kubeconfig = tree.write("kubeconfig", "the kubeconfig");
    let server = Server::start(&["bootstrap", "--server-basedir", tree.root(), "--bootstrap-kubeconfig", &kubeconfig]);
    let offline = mcs(&["render", &example, "--pool=master", "--spec=3.4", "--node-kubeconfig", &kubeconfig]).json();
    assert_eq!(server.https.boot("master", "3.4.0").json(), offline);
}
