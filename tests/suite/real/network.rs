//! Interface and address rules across network namespaces, and behind HAProxy.

use std::process::Command;

use crate::support::objects::*;
use crate::support::process::{Daemon, PRODUCT, command, run};
use crate::support::{Folder, wait_until};

/// A network namespace that lasts as long as its one idle process.
pub struct Machine(pub Daemon);

impl Machine {
    pub fn new(mut unshare: Command) -> Self {
        unshare.args(["--net", "sh", "-c", "ip link set lo up && echo up && exec sleep 3600"]);
        let mut holder = Daemon::start(unshare);
        wait_until("the namespace", || {
            assert!(holder.child.try_wait().unwrap().is_none(), "{}", holder.log());
            holder.stdout().contains("up")
        });
        Self(holder)
    }

    pub fn server() -> Self {
        Self::new(command("unshare", if is_root() { &[] } else { &["--map-root-user"] }))
    }

    /// Another machine, joined by `interface`. This one is `<network>.1`, and the other has `hosts`.
    pub fn cable(&self, interface: &str, network: &str, hosts: &[u8]) -> Self {
        let other = Self::new(self.command("unshare", &[]));
        let peer = other.0.child.id();
        self.shell(&format!("ip link add {interface} type veth peer name eth0 netns {peer}"));
        self.shell(&format!("ip address add {network}.1/24 dev {interface} && ip link set {interface} up"));
        hosts.iter().for_each(|host| other.shell(&format!("ip address add {network}.{host}/24 dev eth0")));
        other.shell(&format!("ip link set eth0 up && ip route add default via {network}.1"));
        other
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut inside = command("nsenter", &["--target", &self.0.child.id().to_string(), "--net"]);
        inside
            .args(if is_root() { &[][..] } else { &["--user", "--preserve-credentials"] })
            .arg(program)
            .args(arguments);
        inside
    }

    pub fn shell(&self, script: &str) {
        run(self.command("sh", &["-c", script]), b"").ok();
    }

    fn serve(&self, manifests: &Folder, flags: &[&str]) -> Daemon {
        let own = [
            "serve",
            manifests.root(),
            "--cert-dir",
            &manifests.path(".certs"),
            "--insecure-port=22624",
            "--log-format=json",
        ];
        let mut daemon = Daemon::start(self.command(PRODUCT, &[&own, flags].concat()));
        daemon.logged("listening");
        daemon
    }

    /// The status and then the body. The status is 000 if nothing answers.
    fn fetch(&self, from: &str, server: &str, flags: &[&str]) -> String {
        let own =
            ["-s", "-m", "5", "-w", "%{stderr}%{http_code}", "--interface", from, &format!("{server}/config/worker")];
        let ran = run(self.command("curl", &[&own, flags].concat()), b"");
        ran.stderr + &ran.stdout
    }

    fn status(&self, from: &str, server: &str) -> String {
        self.fetch(from, &format!("http://{server}:22624"), &[])[..3].into()
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[test]
#[ignore = "needs network namespaces and curl"]
fn only_the_interface_and_the_range_are_served_and_both_follow_the_provisioning_object() {
    let (server, manifests) = (Machine::server(), Folder::new());
    let (rack, office) = (server.cable("rack0", "172.22.0", &[10, 200]), server.cable("office0", "10.9.0", &[10]));
    manifests.put("worker.json", &worker(""));
    let statuses = || {
        [
            rack.status("172.22.0.10", "172.22.0.1"),
            rack.status("172.22.0.200", "172.22.0.1"),
            office.status("10.9.0.10", "172.22.0.1"),
        ]
    };
    let daemon = server.serve(&manifests, &["--bind-address=::"]);
    assert_eq!(statuses(), ["200", "200", "200"]);
    drop(daemon);
    let daemon = server.serve(
        &manifests,
        &["--bind-interface=rack0", "--allow-from=172.22.0.5-172.22.0.99", "--allow-from=10.9.0.0/24"],
    );
    assert_eq!(statuses(), ["200", "403", "000"]);
    drop(daemon);

    let _daemon = server.serve(&manifests, &["--provisioning=metal"]);
    assert_eq!(statuses(), ["503", "503", "503"]);
    for (interface, range, expected) in [
        ("rack0", "172.22.0.100,172.22.0.250", ["403", "200", "000"]),
        ("office0", "10.9.0.5,10.9.0.99", ["000", "000", "200"]),
        ("absent0", "10.9.0.5,10.9.0.99", ["503", "503", "503"]),
    ] {
        manifests.put("network.json", &provisioning(interface, range));
        wait_until(interface, || statuses() == expected);
    }
}

#[test]
#[ignore = "needs network namespaces, curl and haproxy"]
fn behind_haproxy_the_rules_and_overlays_see_the_node() {
    let (server, manifests) = (Machine::server(), Folder::new());
    let rack = server.cable("rack0", "172.22.0", &[10, 200]);
    let host = host_config("one", serde_json::json!({"addresses": ["172.22.0.10"]}), with_file("/etc/own", ""));
    manifests.put("all.json", &serde_json::json!([worker(""), host]));
    let daemon = server
        .serve(&manifests, &["--san=172.22.0.1", "--proxy-protocol-from=127.0.0.1", "--allow-from=172.22.0.0/25"]);
    let config = "defaults\n mode tcp\n timeout connect 5s\n timeout client 5s\n timeout server 5s
listen tls\n bind :443\n server a 127.0.0.1:22623 send-proxy-v2 check inter 100ms
listen plain\n bind :80\n server a 127.0.0.1:22624 send-proxy check inter 100ms\n";
    let _haproxy = Daemon::start(server.command("haproxy", &["-f", &manifests.write(".haproxy", config)]));
    let trust = ["--cacert", &manifests.path(".certs/ca.crt")];
    for front in ["https://172.22.0.1", "http://172.22.0.1"] {
        wait_until("the overlay", || rack.fetch("172.22.0.10", front, &trust).contains("/etc/own"));
        assert!(rack.fetch("172.22.0.200", front, &trust).starts_with("403"));
    }
    wait_until("the log", || daemon.log().contains(r#""peer":"172.22.0.200""#));
    assert!(!daemon.log().contains(r#""peer":"127.0.0.1""#), "a health check was logged:\n{}", daemon.log());
}
