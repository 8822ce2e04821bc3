//! The real Ignition client.

use machine_config_server::{Spec, TranslateOptions};
use proptest::sample::select;
use serde_json::json;

use crate::properties::{check, configs, parse};
use crate::support::ignition::Node;
use crate::support::objects::*;
use crate::support::process::{command, mcs, run};
use crate::support::server::Server;
use crate::support::workload::stock_config;
use crate::support::{Folder, assert_has, in_repository, wait_until};
use crate::tokens::{KeyFile, with_token};

#[test]
#[ignore = "needs ignition"]
fn a_node_boots_from_the_example_and_keeps_its_own_files() {
    let server = Server::start(&["serve", &in_repository("deploy/example")]);
    for flags in [&["--spec=3.0"][..], &["--spec=3.3", "--compress"]] {
        let mut pointer = server.pointer("worker", flags);
        let packed =
            json!({"source": format!("data:;base64,{}", crate::support::base64(gzip(b"mine"))), "compression": "gzip"});
        pointer["storage"] =
            json!({"files": [file("/etc/own", "own"), {"path": "/etc/chrony.conf", "contents": packed}]});
        let node = Node::boot(&pointer);
        assert_has(&node.read("/etc/chrony.conf"), &["iburst"]);
        assert_eq!(node.read("/etc/ssh/sshd_config.d/40-keys-only.conf"), "PasswordAuthentication no\n");
        assert_eq!(
            (node.mode("/etc/ssh/sshd_config.d/40-keys-only.conf"), node.read("/etc/own")),
            (0o600, "own".into())
        );
        assert_has(&node.read("/etc/systemd/system-preset/20-ignition.preset"), &["enable first-boot-stamp.service"]);
    }
}

#[test]
#[ignore = "needs ignition"]
fn a_master_boots_from_the_installers_tree_with_every_byte() {
    let (tree, config) = (Folder::new(), stock_config(1, 1));
    let server = Server::start(&write_tree(&tree, config.clone()).each_ref().map(String::as_str));
    let node = Node::boot(&server.pointer("master", &["--compress"]));
    for path in config["storage"]["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()) {
        assert_eq!(node.read(path), contents(&config, path).unwrap());
    }
    assert_eq!(node.read("/etc/kubernetes/kubeconfig"), "the kubeconfig");
}

#[test]
#[ignore = "needs ignition"]
fn a_flattened_pointer_boots_with_no_server() {
    let files = Folder::new();
    let pointer = files
        .put("p.ign", &crate::pointer::stub("3.2.0", "https://127.0.0.1:1/config/worker?mac=52:54:00:ab:cd:ef", &[]));
    let flat = mcs(&["render", &in_repository("deploy/example"), "--pool=worker", "--pointer", &pointer]).json();
    assert_eq!(Node::boot(&flat).read("/etc/hostname"), "rack7-node1\n");
}

#[test]
#[ignore = "needs ignition"]
fn a_host_boots_with_its_overlay_by_header_and_by_query_across_a_key_rotation() {
    let keys = KeyFile::new();
    let host = host_config("one", json!({"macs": ["52:54:00:ab:cd:ef"]}), with_file("/etc/hostname", "one"));
    let (server, _manifests) = Server::of(&[worker("pool"), host], &keys.enforced());
    let boots = |token: &str| {
        for flags in [&["--spec=3.0"][..], &["--spec=3.2", "--compress"]] {
            let node = Node::boot(&server.pointer("worker", &[&["--token", token], flags].concat()));
            assert_eq!([node.read("/etc/hostname"), node.read("/etc/motd")], ["one", "pool"]);
        }
    };
    let old = keys.token("worker", &["--mac=52:54:00:ab:cd:ef"]);
    boots(&old);
    assert_has(&Node::try_boot(&server.pointer("worker", &[])).err().unwrap(), &["Unauthorized"]);

    // The node has the new key's token before the server has the key, and retries until it does.
    let next = KeyFile::new();
    let new = next.token("worker", &["--mac=52:54:00:ab:cd:ef"]);
    std::thread::scope(|scope| {
        scope.spawn(|| boots(&new));
        wait_until("a retry", || server.metric(r#"mcs_refusals_total{reason="UnknownKey"}"#) > 0.0);
        keys.folder.write("keys", next.folder.read("keys") + &keys.folder.read("keys"));
    });
    boots(&old);
    keys.run("retire", &[]);
    wait_until("the retirement", || with_token(&server, "worker", &old).status == 511);
    boots(&new);
}

#[test]
#[ignore = "needs ignition-validate"]
fn ignition_accepts_whatever_is_emitted_up_to_3_3() {
    let accepts = |text: &str| {
        let ran = run(command("ignition-validate", &["-"]), text.as_bytes());
        assert!(!ran.exits(0, &[]).to_lowercase().contains("unused key"), "{text}");
    };
    check(200, (configs(), select(&Spec::served()[3..7])), |(config, spec)| {
        parse(&config)
            .translate(spec, &TranslateOptions::default())
            .iter()
            .for_each(|emitted| accepts(&emitted.to_json()));
    });
    for spec in ["3.0", "3.1", "3.2", "3.3"] {
        accepts(
            &mcs(&[
                "render",
                &in_repository("deploy/example"),
                "--pool=storage",
                "--mac=52:54:00:ab:cd:ef",
                "--spec",
                spec,
            ])
            .ok(),
        );
    }
}
