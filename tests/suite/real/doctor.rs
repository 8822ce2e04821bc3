//! `doctor`, on a real API server.

use serde_json::{Value, json};

use super::cluster::add_pool;
use super::openshift::add_layered_pool;
use crate::pointer::stub;
use crate::support::control_plane::*;
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::mcs;
use crate::support::reuse::ReusedPlane;
use crate::support::server::Server;
use crate::support::{assert_has, base64, in_repository};
use crate::tokens::KeyFile;

const URL: &str = "https://127.0.0.1:22623/config/worker";

struct Report(Value);

impl Report {
    #[track_caller]
    fn of(kubeconfig: &str, flags: &[&str], code: i32) -> Self {
        let ran = mcs(&[&["doctor", "--output=json", "--kubeconfig", kubeconfig], flags].concat());
        assert_eq!(ran.code, Some(code), "{}{}", ran.stdout, ran.stderr);
        Self(serde_json::from_str(&ran.stdout).unwrap())
    }

    /// Returns a line of status and detail for each time that the check was reported.
    fn lines(&self, subject: &str, check: &str) -> String {
        let all = self.0["checks"].as_array().unwrap().iter();
        let found = all.filter(|row| row["subject"].as_str().unwrap().ends_with(subject) && row["check"] == check);
        found.map(|row| format!("{}: {}\n", row["status"].as_str().unwrap(), row["detail"].as_str().unwrap())).collect()
    }

    #[track_caller]
    fn says(&self, subject: &str, check: &str, status: &str, words: &str) {
        let lines = self.lines(subject, check);
        let found = lines.lines().any(|line| line.starts_with(status) && line.contains(words));
        assert!(found, "{subject} {check} is not {status} with {words:?}:\n{lines}\n{}", self.0);
    }
}

/// The MachineSet has its Secret's name. `key` is where its platform names that Secret.
fn add_machine_set(plane: &ControlPlane, secret: &str, key: &str) {
    let template = json!({"spec": {"providerSpec": {"value": {key: {"name": secret}}}}});
    let metadata = json!({"name": secret, "namespace": MACHINE_API});
    plane.apply(&json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "metadata": metadata, "spec": {"template": template}}));
}

/// Returns a bare-metal cluster of 4.20 whose machines boot, and the CA of its serving certificate.
fn healthy_cluster() -> (ReusedPlane, String) {
    let plane = ControlPlane::reused();
    let ca = Ca::new("CA");
    add_layered_pool(&plane);
    plane.apply(&cluster_version("4.20.3"));
    let platform = json!({"type": "BareMetal", "baremetal": {"apiServerInternalIPs": ["192.0.2.5"]}});
    plane.apply(&cluster_setting("Infrastructure", "cluster", json!({"status": {"platformStatus": platform}})));
    let metadata = json!({"name": "machine-config-server-tls", "namespace": MCO_NAMESPACE});
    plane.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"tls.crt": base64(ca.leaf().chain)}}));
    plane.apply(&user_data("good", &stub("3.2.0", URL, &[&ca.pem]).to_string()));
    add_machine_set(&plane, "good", "userDataSecret");
    plane.kubectl(&["apply", "-k", &in_repository("deploy/openshift")]).ok();
    (plane, ca.pem)
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_healthy_cluster_passes_and_each_kind_of_failing_boot_is_told_apart() {
    let (plane, ca) = healthy_cluster();
    let admin = plane.admin_kubeconfig();
    let stored =
        || plane.kubectl(&["get", "secrets,machinesets,events", "-n", MACHINE_API, "-o=json"]).json()["items"].take();
    let before = stored();
    let report = Report::of(&admin, &["--strict"], 0);
    assert_eq!([&report.0["release"], &report.0["platform"]], ["4.20", "BareMetal"]);
    report.says("cluster", "release", "note", "No layered image is served");
    report.says("cluster", "platform", "note", "https://192.0.2.5:22630");
    report.says("machine-config-server-rs", "permissions", "ok", "");
    mcs(&["doctor", "--kubeconfig", &admin]).exits(0, &["MachineSet good", "No boot would fail"]);
    assert_eq!(stored(), before);

    let mut encrypted = with_files(&[]);
    encrypted["storage"]["luks"] = json!([{"name": "data", "device": "/dev/sdb"}]);
    plane.apply(&rendered("rendered-encrypted", encrypted));
    plane.apply(&pool("encrypted", "rendered-encrypted", "rendered-encrypted", 1));
    let other = Ca::new("other").pem;
    let cases = [
        ("wrong-ca", stub("3.2.0", URL, &[&other]), "trust", "UnknownIssuer"),
        ("second-in-bundle", stub("2.2.0", URL, &[&format!("{other}{ca}")]), "trust", "UnknownIssuer"),
        (
            "wrong-name",
            stub("3.2.0", "https://api-int.example.com:22623/config/worker", &[&ca]),
            "name",
            "NameMismatch",
        ),
        ("no-pool", stub("3.2.0", &URL.replace("worker", "absent"), &[&ca]), "served", "no pool `absent`"),
        ("old-spec", stub("2.2.0", &URL.replace("worker", "encrypted"), &[&ca]), "served", "501"),
        ("invalid", json!({"ignition": {"version": "9"}}), "user-data", "invalid"),
    ];
    for (name, pointer, ..) in &cases {
        plane.apply(&user_data(name, &pointer.to_string()));
        add_machine_set(&plane, name, "userDataSecret");
    }
    add_machine_set(&plane, "no-secret", "userDataSecret");
    let report = Report::of(&admin, &[], 1);
    for (name, _, check, words) in cases {
        report.says(name, check, "failed", words);
    }
    report.says("no-secret", "user-data", "failed", "there is no Secret");
    report.says("good", "trust", "ok", "");
}

#[test]
#[ignore = "needs kube-apiserver"]
fn tokens_are_judged_as_the_server_would_judge_them() {
    let ((plane, ca), keys) = (healthy_cluster(), KeyFile::new());
    let admin = plane.admin_kubeconfig();
    plane.apply(&operators_user_data("worker-user-data-managed", &stub("3.2.0", URL, &[&ca]).to_string()));
    add_machine_set(&plane, "worker-user-data-managed", "userData");
    Report::of(&admin, &[], 0).says("managed", "token", "warning", "cannot hold a token");

    let token = keys.token("worker", &[]);
    for (name, token) in [("signed", token.clone()), ("other-pool", keys.token("infra", &[]))] {
        plane.apply(&user_data(name, &stub("3.2.0", &format!("{URL}?token={token}"), &[&ca]).to_string()));
        add_machine_set(&plane, name, "userDataSecret");
    }
    let enforce = r#"[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--auth=enforce"}]"#;
    plane
        .kubectl(&["patch", "-n", MCO_NAMESPACE, "daemonset/machine-config-server-rs", "--type=json", "-p", enforce])
        .ok();
    Report::of(&admin, &[], 1).says("signed", "token", "unchecked", "--token-key-file");
    let report = Report::of(&admin, &["--token-key-file", &keys.path], 1);
    report.says("managed", "token", "failed", "cannot hold a token");
    report.says("good", "token", "failed", "no token");
    report.says("other-pool", "token", "failed", "another pool");
    report.says("signed", "token", "ok", "");
    assert!(!report.0.to_string().contains(&token));
}

#[test]
#[ignore = "needs kube-apiserver"]
fn what_may_not_be_read_is_unchecked_and_missing_permissions_are_named() {
    let (plane, _) = healthy_cluster();
    let powerless = plane.account_with("powerless", json!([]));
    let report = Report::of(&powerless, &[], 0);
    assert_eq!(report.0["complete"], false);
    assert!(report.0["checks"].as_array().unwrap().iter().all(|check| check["status"] != "ok"), "{}", report.0);
    for (subject, check) in
        [("cluster", "release"), ("cluster", "platform"), ("pools", "served"), ("MachineSets", "user-data")]
    {
        report.says(subject, check, "unchecked", "");
    }
    report.says("these credentials", "permissions", "warning", "machineconfigpools");
    Report::of(&powerless, &["--strict"], 1);

    let no_secrets =
        json!([{"apiGroups": [MCO, "machine.openshift.io"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let report = Report::of(&plane.account_with("no-secrets", no_secrets), &["--payload-version=4.99"], 0);
    report.says("good", "user-data", "unchecked", "forbidden");
    report.says("pool worker", "served", "ok", "rendered-worker-a");
    assert_eq!(report.lines("cluster", "release").matches("warning").count(), 1);

    plane.old_upstream_account();
    let of_account = |name: &str, code| {
        Report::of(&plane.admin_kubeconfig(), &[&format!("--service-account={MCO_NAMESPACE}/{name}")], code)
    };
    of_account("powerless", 1).says("powerless", "permissions", "failed", "machineconfigpools");
    assert_has(&of_account("old-upstream", 0).lines("old-upstream", "permissions"), &["configmaps", "hostconfigs"]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_comparison_shows_what_differs_in_meaning() {
    let plane = ControlPlane::reused();
    add_pool(&plane, "worker", "a");
    let admin = plane.admin_kubeconfig();
    let (same, ours) = (plane.serve(&admin, &[]).ready(), plane.serve(&admin, &[]).ready());
    plane.apply(&ca_bundle(&same.ca.pem));
    let (same_url, our_url) = (same.https.url(""), ours.https.url(""));
    let report = Report::of(&admin, &["--compare", &same_url], 0);
    report.says("pool worker", "compare", "ok", "");
    report.says("pools", "compare", "unchecked", "kubeconfig");
    Report::of(&admin, &["--compare", &our_url], 0).says("pool worker", "compare", "unchecked", "UnknownIssuer");
    let report =
        Report::of(&admin, &["--compare", &same_url, "--server", &our_url, "--ca", &ours.files.path("ca.crt")], 0);
    report.says("pool worker", "compare", "ok", "");
    assert_eq!(report.lines("pools", "compare"), "");

    let (different, _manifests) = Server::of(&[worker("hunter2")], &[]);
    let report = Report::of(&admin, &["--compare", &different.http.url("")], 0);
    report.says("pool worker", "compare", "warning", "/etc/motd");
    report.says("pool worker", "compare", "warning", "currentConfig differs");
    assert!(!report.0.to_string().contains("hunter2"));
}
