//! Fleets, booted by the real Ignition client.

use serde_json::{Value, json};

use crate::fleet::{Fleet, butane};
use crate::support::ignition::Node;
use crate::support::objects::worker;
use crate::support::process::mcs;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, in_repository};

fn pointer(server: &Server, flags: &[&str]) -> Value {
    let (url, ca) = (server.https.url("/config"), server.files.path("ca.crt"));
    let mut pointer = mcs(&[&["pointer", "new", "--url", &url, "--ca", &ca], flags].concat()).json();
    pointer["ignition"]["timeouts"] = json!({"httpTotal": 20});
    pointer
}

#[test]
#[ignore = "needs Ignition"]
fn each_host_of_the_example_gets_exactly_its_own_files() {
    let server = Server::start(&["serve", &in_repository("deploy/fleet")]);
    let keyfile = "/etc/NetworkManager/system-connections/static.nmconnection";
    for (name, mac, ip) in [("cp1", "01:01", "11"), ("w01", "02:01", "21"), ("w02", "02:02", "22")] {
        let mac = format!("52:54:00:00:{mac}");
        let node = Node::boot_with_stand_in_accounts(&pointer(&server, &["--mac", &mac, "--compress"]));
        assert_eq!(node.read("/etc/hostname"), format!("{name}\n"));
        assert_has(
            &node.read(keyfile),
            &[&format!("mac-address={mac}\n"), &format!("address1=192.0.2.{ip}/24,192.0.2.1\n")],
        );
        assert_eq!(node.mode(keyfile), 0o600);
        let mut expected = vec![keyfile, "/etc/hostname", "/etc/motd.d/fleet.motd"];
        if name == "cp1" {
            assert_eq!(node.read("/etc/hosts"), "192.0.2.11 cp1\n192.0.2.21 w01\n192.0.2.22 w02\n");
            expected.insert(2, "/etc/hosts");
        }
        assert_eq!(node.written(), expected);
    }
}

#[test]
#[ignore = "needs Ignition"]
fn a_node_passes_through_the_installers_pointer_to_its_cluster() {
    let (cluster, _manifests) = Server::of(&[worker("from the cluster")], &[]);
    let fleet = Fleet::new(json!({"pools": {"worker": {"configs": ["worker.ign", "a.tmpl.bu"]}}}));
    fleet.0.put("worker.ign", &cluster.pointer("worker", &[]));
    fleet.0.write("a.tmpl.bu", butane("/etc/hostname", "{{ name }}"));
    let server = fleet.serve(&[]);
    assert_ne!(server.ca.pem, cluster.ca.pem);
    let node = Node::boot(&pointer(&server, &["--hostname=two"]));
    assert_eq!([node.read("/etc/hostname"), node.read("/etc/motd")], ["two", "from the cluster"]);
}

#[test]
#[ignore = "needs Ignition"]
fn ignition_writes_the_files_of_each_pool_of_the_site() {
    let site = in_repository("deploy/site");
    let secrets = Folder::new();
    for name in mcs(&["validate", "--list-secrets", &site]).ok().lines() {
        secrets.write(name, format!("for {name}\n"));
    }
    let state = Folder::new();
    let server = Server::start(&["serve", &site, "--secrets-dir", secrets.root(), "--state-dir", state.root()]);
    let boot = |name: &str| {
        let node = Node::boot_with_stand_in_accounts(&pointer(&server, &["--hostname", name]));
        assert_eq!(node.read("/etc/site/token"), format!("for tokens/{name}"));
        node
    };
    let keyfile =
        |node: &Node, id: &str| node.read(&format!("/etc/NetworkManager/system-connections/{id}.nmconnection"));

    let peers = "=cp1=http://192.0.2.11:2380,cp2=http://192.0.2.12:2380,cp3=http://192.0.2.13:2380\n";
    assert_has(&boot("cp2").read("/etc/containers/systemd/etcd.container"), &["ETCD_NAME=cp2 ", peers]);

    let worker = boot("w03");
    assert_has(&keyfile(&worker, "bond0"), &["miimon=100\n\n[ipv4]", "address1=192.0.2.23/24,192.0.2.1\n"]);
    assert_has(&keyfile(&worker, "bond0-port2"), &["mac-address=52:54:00:01:02:03\n"]);
    assert_has(&keyfile(&worker, "vlan30"), &["address1=203.0.113.23/24\n"]);
    assert_has(&worker.read("/etc/systemd/system/var-mnt-data3.mount"), &["What=/dev/disk/by-id/wwn-0x2304\n"]);
    assert!(!boot("w02").written().iter().any(|path| path.ends_with(".mount") || path.contains("vlan30")));

    assert_has(&keyfile(&boot("a01"), "uplink"), &["mac-address=52:54:00:00:03:01\n", "dns=192.0.2.2;192.0.2.3;\n"]);
    assert_has(&boot("e01").read("/etc/haproxy/haproxy.cfg"), &["1h\n  server cp1 192.0.2.11:2379 check\n"]);
}
