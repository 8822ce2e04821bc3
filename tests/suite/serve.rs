//! `serve`: its first run, its reloads and its refusals to start.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::client::Client;
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, command, mcs};
use crate::support::server::{ANY_PORTS, Server};
use crate::support::{Folder, assert_has, in_repository, wait_until};

fn motd(server: &Server) -> String {
    contents(&server.https.boot("worker", "3.4.0").json(), "/etc/motd").unwrap()
}

#[test]
fn with_no_flags_it_makes_certificates_once_and_prints_a_line_that_works() {
    let home = Folder::new();
    let first_run = |flags: &[&str]| {
        let mut serve =
            command(PRODUCT, &["--secure-port", "0", "--admin-address=off", "serve", &in_repository("deploy/example")]);
        serve.args(flags).current_dir(home.root());
        let mut daemon = Daemon::start(serve);
        wait_until("the greeting", || daemon.stdout().contains("pointer new --url"));
        let greeting = daemon.stdout();
        let (address, path) =
            greeting.split_once("curl --cacert certs/ca.crt https://").unwrap().1.split_once('/').unwrap();
        let client = Client::secure(address.parse().unwrap(), &home.read("certs/ca.crt"));
        assert!(
            entry(&client.get(&format!("/{}", path.lines().next().unwrap()), &[]).json(), "/etc/chrony.conf").is_some()
        );
        daemon.signal(Signal::TERM);
        assert_eq!(daemon.exit_code(), Some(0));
        (home.read("certs/ca.crt"), home.read("certs/tls.crt"))
    };
    let first = first_run(&[]);
    assert_eq!((home.mode("certs/ca.key"), home.mode("certs/tls.key")), (0o600, 0o600));
    assert_eq!(first_run(&[]), first);
    let renamed = first_run(&["--san", "mcs.example.com"]);
    assert!(renamed.0 == first.0 && renamed.1 != first.1);
}

#[test]
fn a_change_is_served_and_a_broken_one_keeps_the_last_good_config() {
    let (server, manifests) = Server::of(&[worker("first")], &[]);
    manifests.put("0.json", &worker("second"));
    wait_until("the change", || motd(&server) == "second");
    let invalid = machine_config("10-motd", "worker", with_file("relative", "")).to_string();
    for broken in ["{\"kind\": ", &invalid, ""] {
        manifests.write("0.json", broken);
        wait_until("the report", || server.admin.get("/readyz", &[]).text().contains("0.json:"));
        assert_eq!(motd(&server), "second");
        manifests.put("0.json", &worker("second"));
        wait_until("the recovery", || server.admin.get("/readyz", &[]).text() == "ready\n");
    }
}

#[test]
fn an_invalid_merge_fails_only_its_own_pool() {
    let link = json!({"ignition": {"version": "3.2.0"}, "storage": {"links": [{"path": "/etc", "target": "/x"}]}});
    let (server, _manifests) = Server::of(&[worker("fine"), machine_config("link", "infra", link)], &[]);
    assert_has(&server.https.boot("infra", "3.4.0").refused(500, "InvalidConfig"), &["/etc/motd"]);
    assert_eq!(motd(&server), "fine");
}

#[test]
fn a_mounted_config_map_is_read_once() {
    let mount = Folder::new();
    mount.put("..2026/worker.YAML", &worker("mounted"));
    std::os::unix::fs::symlink("..2026", mount.path("..data")).unwrap();
    std::os::unix::fs::symlink("..data/worker.YAML", mount.path("worker.YAML")).unwrap();
    assert_eq!(motd(&Server::start(&["serve", mount.root()])), "mounted");
}

#[test]
fn what_stops_the_start_is_one_clear_sentence() {
    let (files, taken) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let [cert, key] = Ca::new("CA").leaf().install(&files);
    let example = in_repository("deploy/example");
    let port = taken.local_addr().unwrap().port().to_string();
    let other_key = files.write("other.key", Ca::new("other").leaf().key);
    for (flags, code, saying) in [
        (&["--secure-port", &port][..], 1, "cannot listen on 127.0.0.1"),
        (&["--admin-address", &format!("127.0.0.1:{port}")], 1, "cannot listen on 127.0.0.1"),
        (&["--key", &files.path("absent")], 1, "absent: No such file"),
        (&["--key", &other_key], 1, "does not belong to"),
        (&["--bind-interface", "absent0"], 1, "no interface named absent0"),
        (&["--auth=enforce", "--token-key-file", &files.write("empty", "")], 1, "holds no key"),
        (&["--auth=enforce", "--token-key-file", &files.write("short", "c2hvcnQ=")], 1, "too short"),
        (&["--auth=audit", "--token-key-file", &files.path("absent")], 1, "No such file"),
        (&["--auth=enforce"], 2, "--token-key-file"),
        (&["--secure-port=off", "--insecure-port=off"], 2, "both ports are off"),
        (&["--secure-prot=1"], 2, "--secure-port"),
        (&["--allow-from=10.0.0.9-10.0.0.1"], 2, "--allow-from"),
    ] {
        mcs(&[&["serve", &example, &cert, &key], &ANY_PORTS[..], flags].concat()).exits(code, &[saying]);
    }
    let broken = Folder::new();
    broken.put("a.json", &machine_config("a", "worker", Value::from("text")));
    mcs(&[&["serve", broken.root(), &cert, &key], &ANY_PORTS[..]].concat()).exits(1, &["a.json:1:"]);
    mcs(&["start", "--apiserver-url=https://api:6443", &cert, &key]).exits(1, &["--kubeconfig"]);
}
