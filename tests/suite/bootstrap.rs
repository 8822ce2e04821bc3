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
    let mut offline =
        mcs(&["render", &example, "--pool=master", "--spec=3.4", "--node-kubeconfig", &kubeconfig]).json();
    // These two are private in a directory's config, and `bootstrap` gives them the mode that OpenShift does.
    for file in offline["storage"]["files"].as_array_mut().unwrap() {
        if file["path"] == "/etc/kubernetes/kubeconfig" || file["path"] == "/etc/mcs-machine-config-content.json" {
            assert_eq!(std::mem::replace(&mut file["mode"], 0o644.into()), 0o600);
        }
    }
    assert_eq!(server.https.boot("master", "3.4.0").json(), offline);
}

#[test]
fn a_tree_never_overwrites_or_hides_manifests() {
    let site = Folder::new();
    let own = site.put("a/machine-pools/worker.yaml", &worker("mine"));
    site.put("a/site/extra.json", &machine_config("extra", "worker", with_files(&[])));
    site.put("shared/more.json", &machine_config("more", "worker", with_files(&[])));
    std::os::unix::fs::symlink("../shared", site.path("a/linked")).unwrap();
    std::os::unix::fs::symlink("a", site.path("alias")).unwrap();
    for (origin, base) in [
        ("a", "a"),
        ("a", "alias"),
        ("a", "a/new/.."),
        ("a", "a/site"),
        ("a", "shared"),
        ("a/machine-pools", "a"),
        ("a/machine-pools/worker.yaml", "a"),
    ] {
        mcs(&["render", &site.path(origin), "--dest-dir", &site.path(base)]).exits(1, &["is read as manifests"]);
        assert_eq!(std::fs::read_to_string(&own).unwrap(), worker("mine").to_string());
        for made in [".rendered", "machine-configs"] {
            assert!(!std::fs::exists(site.path(&format!("{base}/{made}"))).unwrap(), "{base}/{made}");
        }
    }
}

#[test]
fn a_removed_pool_leaves_the_tree_and_other_files_stay() {
    let (manifests, tree) = (Folder::new(), Folder::new());
    for role in ["master", "arbiter", "arbiter-2"] {
        manifests.put(&format!("{role}.json"), &machine_config(role, role, with_files(&[])));
    }
    tree.put("machine-pools/foreign.yaml", &pool("foreign", "a", "a", 0));
    let render = |flags: &[&str]| mcs(&[&["render", manifests.root(), "--dest-dir", tree.root()], flags].concat());
    let count = |folder: &str| std::fs::read_dir(tree.path(folder)).unwrap().count();
    render(&[]).ok();
    assert_eq!((count("machine-pools"), count("machine-configs")), (4, 3));
    std::fs::remove_file(manifests.path("arbiter.json")).unwrap();
    render(&["--pool=master"]).exits(0, &["removed", "machine-pools/arbiter.yaml"]);
    assert_eq!((count("machine-pools"), count("machine-configs")), (3, 2));
}
