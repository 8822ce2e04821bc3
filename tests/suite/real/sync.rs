//! `pointer sync`, on a real API server.

use serde_json::{Value, json};

use super::cluster::add_pool;
use crate::pointer::{URL, bundles, ca_entry, stub};
use crate::support::client::Client;
use crate::support::control_plane::{ControlPlane, MACHINE_API, ca_bundle, user_data};
use crate::support::ignition::Node;
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, Ran, command, mcs};
use crate::support::server::{Server, metric};
use crate::support::{assert_has, base64, from_base64, wait_for, wait_until};
use crate::tokens::{KeyFile, with_token};

pub fn controller(kubeconfig: &str, flags: &[&str]) -> (Daemon, Client) {
    let own = ["pointer", "sync", "--kubeconfig", kubeconfig, "--admin-address=127.0.0.1:0", "--log-format=json"];
    let mut daemon = Daemon::start(command(PRODUCT, &[&own, flags].concat()));
    let admin = Client::plain(daemon.logged("syncing pointers")["admin"].as_str().unwrap().parse().unwrap());
    (daemon, admin)
}

pub fn once(plane: &ControlPlane, flags: &[&str]) -> Ran {
    mcs(&[&["pointer", "sync", "--once", "--kubeconfig", &plane.admin_kubeconfig()], flags].concat())
}

pub fn secret(plane: &ControlPlane, name: &str) -> Value {
    plane.get(&user_data(name, "")).json()
}

pub fn decoded(secret: &Value, key: &str) -> Value {
    serde_json::from_slice(&from_base64(secret["data"][key].as_str().unwrap())).unwrap()
}

#[track_caller]
pub fn wait_for_pointer(plane: &ControlPlane, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(name, || {
        let answer = plane.get(&user_data(name, ""));
        (answer.status == 200).then(|| decoded(&answer.json(), "userData")).filter(&holds)
    })
}

#[test]
#[ignore = "needs kube-apiserver and ignition"]
fn a_rotation_keeps_every_edit_and_a_node_boots_at_each_step() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "pool");
    let server = plane.serve(&plane.admin_kubeconfig(), &[]).ready();
    let (old, new, foreign) = (&server.ca.pem, Ca::new("next CA"), Ca::new("foreign").pem);
    let mut original = server.pointer("worker", &[]);
    original["ignition"]["security"]["tls"]["certificateAuthorities"] = json!([ca_entry(&format!("{foreign}{old}"))]);
    (original["x-team"], original["storage"]) = (json!("infra"), with_file("/etc/own", "own")["storage"].take());
    plane.apply(&user_data("worker-user-data", &original.to_string()));
    plane.apply(&ca_bundle(old));
    let (_daemon, admin) = controller(&plane.admin_kubeconfig(), &[]);
    let step = |expected: &[&str]| {
        let mut pointer = wait_for_pointer(&plane, "worker-user-data", |pointer| bundles(pointer) == expected);
        let node = Node::boot(&pointer);
        assert_eq!([node.read("/etc/own"), node.read("/etc/motd")], ["own", "pool"]);
        pointer["ignition"]["security"] = original["ignition"]["security"].clone();
        assert_eq!(pointer.to_string(), original.to_string());
    };
    wait_until("the record", || metric(&admin, r#"mcs_pointer_writes_total{action="recorded"}"#) == 1.0);
    step(&[&format!("{foreign}{old}")]);
    plane.apply(&ca_bundle(&format!("{old}{}", new.pem)));
    step(&[&format!("{foreign}{old}"), &new.pem]);
    assert_eq!(decoded(&secret(&plane, "worker-user-data"), "userData.previous"), original);
    new.leaf().install(&server.files);
    wait_until("the switch", || {
        Client::secure(server.https.address, &new.pem).send("GET /healthz HTTP/1.1", &[], "").is_ok()
    });
    step(&[&format!("{foreign}{old}"), &new.pem]);
    plane.apply(&ca_bundle(&new.pem));
    step(&[&foreign, &new.pem]);

    add_pool(&plane, "infra", "infra");
    let node = Node::boot(&wait_for_pointer(&plane, "infra-user-data", |_| true));
    assert_eq!([node.read("/etc/own"), node.read("/etc/motd")], ["own", "infra"]);
    wait_until("the Events", || {
        let events = plane.kubectl(&["get", "events", "-n", MACHINE_API]).ok();
        ["PointerUpdated", "retired CN=test CA", "PointerCreated"].iter().all(|part| events.contains(part))
    });
}

#[test]
#[ignore = "needs kube-apiserver"]
fn what_is_not_ours_or_needs_no_change_is_not_written() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let (old, new) = (Ca::new("old").pem, Ca::new("new").pem);
    let text = stub("2.2.0", &format!("{URL}?token=hunter2"), &[&old]).to_string();
    let marked = |name: &str, section: &str, key: &str| {
        let mut secret = user_data(name, &text);
        secret["metadata"][section] = json!({key: "true"});
        secret
    };
    let mut cluster_api = user_data("capi", "");
    cluster_api["data"] = json!({"value": base64(&text), "format": base64("ignition")});
    let untouched = [
        user_data("broken", &text[..60]),
        user_data("cloud-init", "#cloud-config\n"),
        user_data("other-pool", &text.replace("worker", "absent")),
        marked("opted-out", "annotations", "machineconfigserver.dev/unmanaged"),
        marked("operators", "labels", &format!("{MCO}/managed-ca-bundle-derived-from-configmap")),
    ];
    let managed = [user_data("worker-user-data", &text), cluster_api];
    untouched.iter().chain(&managed).for_each(|secret| plane.apply(secret));
    let all = |secrets: &[Value]| secrets.iter().map(|secret| plane.get(secret).json()).collect::<Vec<_>>();
    let before = (all(&untouched), all(&managed));

    for bundle in ["", "not PEM", &new[..200]] {
        plane.apply(&ca_bundle(bundle));
        once(&plane, &[]).exits(1, &["nothing is changed"]);
    }
    plane.delete(&ca_bundle(""));
    plane.apply(&controller_config("kubelet CA", &new));
    assert!(
        !once(&plane, &["--dry-run"]).exits(1, &["would be updated", "+ ", "CN=new", "broken"]).contains("hunter2")
    );
    assert_eq!((all(&untouched), all(&managed)), before);

    once(&plane, &[]).exits(1, &["updated"]);
    let after = all(&managed);
    let expected = stub("2.2.0", &format!("{URL}?token=hunter2"), &[&old, &new]);
    assert_eq!([decoded(&after[0], "userData"), decoded(&after[1], "value")], [expected.clone(), expected]);
    once(&plane, &[]).exits(1, &["current"]);
    assert_eq!(all(&managed), after);
    once(&plane, &["--spec=3.4"]).exits(1, &["lifted spec 2.2 to 3.4"]);
    assert_eq!(all(&untouched), before.0);
    assert_has(&plane.kubectl(&["get", "events", "-n", MACHINE_API]).ok(), &["PointerInvalid", "secret/broken"]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn racing_edits_two_controllers_and_a_killed_one_lose_nothing() {
    const ROUNDS: usize = 40;
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let (foreign, cas): (_, Vec<_>) =
        (Ca::new("foreign").pem, (0..=ROUNDS).map(|index| Ca::new(&format!("CA {index}")).pem).collect());
    let names: Vec<_> = (0..40).map(|index| format!("stub-{index}")).chain(["worker-user-data".into()]).collect();
    names.iter().for_each(|name| plane.apply(&user_data(name, &stub("3.2.0", URL, &[&foreign, &cas[0]]).to_string())));
    plane.apply(&ca_bundle(&cas[0]));
    once(&plane, &[]).ok();
    let (_steady, mut doomed) =
        (controller(&plane.admin_kubeconfig(), &[]), controller(&plane.admin_kubeconfig(), &[]));
    for (round, ca) in cas.iter().enumerate().skip(1) {
        plane.apply(&ca_bundle(ca));
        for name in &names[..4] {
            wait_until("the user's write", || {
                let mut secret = secret(&plane, name);
                let mut pointer = decoded(&secret, "userData");
                pointer[format!("x-{round}")] = json!(round);
                secret["data"]["userData"] = base64(pointer.to_string()).into();
                plane.replace(&secret).status == 200
            });
        }
        if round % 10 == 0 {
            drop(std::mem::replace(&mut doomed, controller(&plane.admin_kubeconfig(), &[])));
        }
    }
    for (index, name) in names.iter().enumerate() {
        let pointer = wait_for_pointer(&plane, name, |pointer| bundles(pointer) == [&*foreign, &cas[ROUNDS]]);
        assert_eq!(pointer.as_object().unwrap().len(), if index < 4 { ROUNDS + 1 } else { 1 });
    }
    let settled = secret(&plane, "stub-0");
    assert!(!once(&plane, &[]).ok().contains("updated") && secret(&plane, "stub-0") == settled);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn tokens_are_renewed_where_they_are_and_nothing_else_changes() {
    let plane = ControlPlane::reused();
    let keys = KeyFile::new();
    let host = host_config("one", json!({"serials": ["S1"]}), with_file("/own", ""));
    let (server, _manifests) =
        Server::of(&[worker(""), machine_config("i", "infra", with_files(&[])), host], &keys.enforced());
    add_pool(&plane, "worker", "a");
    add_pool(&plane, "infra", "a");
    plane.apply(&ca_bundle(&server.ca.pem));
    let (brief, forged) =
        (keys.token("worker", &["--ttl=1s", "--serial=S1"]), KeyFile::new().token("worker", &["--ttl=1s"]));
    let stubs = [
        ("worker-user-data", "--spec=3.2", &brief),
        ("by-query", "--spec=2.2", &brief),
        ("forged", "--spec=3.2", &forged),
    ];
    let texts =
        stubs.map(|(_, spec, token)| server.pointer("worker", &[spec, "--token", token, "--serial=S1"]).to_string());
    stubs.iter().zip(&texts).for_each(|((name, ..), text)| plane.apply(&user_data(name, text)));
    let _controller = controller(&plane.admin_kubeconfig(), &["--token-key-file", &keys.path]);
    let token_of = |pointer: &Value| {
        let text = pointer.to_string();
        let rest = text.split_once("Bearer ").or(text.split_once("token=")).unwrap().1;
        rest.split('"').next().unwrap().to_owned()
    };
    for ((name, ..), text) in stubs.iter().zip(&texts).take(2) {
        let pointer = wait_for_pointer(&plane, name, |pointer| token_of(pointer) != brief);
        assert_eq!(pointer.to_string(), text.replace(&brief, &token_of(&pointer)));
        assert!(entry(&with_token(&server, "worker", &token_of(&pointer)).json(), "/own").is_some());
    }
    let derived = wait_for_pointer(&plane, "infra-user-data", |_| true);
    assert!(
        !derived.to_string().contains("serial")
            && entry(&with_token(&server, "infra", &token_of(&derived)).json(), "/own").is_none()
    );
    assert_eq!(decoded(&secret(&plane, "forged"), "userData").to_string(), texts[2]);

    keys.run("rotate", &[]);
    wait_for_pointer(&plane, "infra-user-data", |pointer| *pointer != derived);
}

/// The annotation as release 0.1.0 writes it. Later ones must go on reading it.
#[test]
#[ignore = "needs kube-apiserver"]
fn a_stored_annotation_still_says_what_to_retire() {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let plane = ControlPlane::reused();
    let old = Ca::new("old").pem;
    let new = Ca::new("new").pem;
    add_pool(&plane, "worker", "a");
    let digest =
        aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &CertificateDer::from_pem_slice(old.as_bytes()).unwrap());
    let mut stored = user_data("stored", &stub("3.2.0", URL, &[&old]).to_string());
    stored["metadata"]["annotations"] =
        json!({"machineconfigserver.dev/ca-fingerprints": format!("{},{}", "0".repeat(64), hex::encode(digest))});
    plane.apply(&stored);
    plane.apply(&ca_bundle(&new));
    once(&plane, &[]).ok();
    // With no template, a new stub takes its server from another.
    for name in ["stored", "worker-user-data"] {
        assert_eq!(decoded(&secret(&plane, name), "userData"), stub("3.2.0", URL, &[&new]));
    }
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_huge_stub_strangers_and_a_deleted_bundle_do_not_upset_a_rotation() {
    let plane = ControlPlane::reused();
    let old = Ca::new("old").pem;
    let new = Ca::new("new").pem;
    add_pool(&plane, "worker", "a");
    let mut huge = stub("3.1.0", URL, &[&old]);
    huge["x-padding"] = json!("x".repeat(600_000));
    plane.apply(&user_data("worker-user-data", &huge.to_string()));
    plane.apply(&user_data("settings", r#"{"path": "/etc/config/worker"}"#));
    plane.apply(&user_data("template", "{{ .Value }} #cloud-config"));
    plane.apply(&ca_bundle(&new));
    once(&plane, &[]).exits(0, &["previous value is not kept"]);

    let (_daemon, admin) = controller(&plane.admin_kubeconfig(), &[]);
    wait_until("the first pass", || admin.get("/readyz", &[]).status == 200);
    let root = Ca::new("root").pem;
    plane.apply(&controller_config("kubelet CA", &root));
    plane.delete(&ca_bundle(""));
    wait_for_pointer(&plane, "worker-user-data", |pointer| bundles(pointer) == [&*old, &new, &root]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_missing_namespace_is_named() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    plane.apply(&ca_bundle(&Ca::new("CA").pem));
    for flags in [&[][..], &["--dry-run"], &["--url=https://mcs:22623"]] {
        let said = once(&plane, &[&["--namespace=mistyped"], flags].concat()).exits(1, &["mistyped does not exist"]);
        assert!(!said.contains("--url"), "{said}");
    }
}
