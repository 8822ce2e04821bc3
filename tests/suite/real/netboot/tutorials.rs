//! The tutorials of network boot, run as they are written, with the test system in place of Fedora CoreOS.

use serde_json::json;

use super::machines::coreos;
use crate::real::tutorials::follow_text;
use crate::support::{Folder, in_repository};

/// `prelude` makes the machine that the page assumes.
fn follow(page: &str, prelude: &str) {
    let text = std::fs::read_to_string(in_repository(&format!("docs/tutorials/{page}"))).unwrap();
    let text = text.replace(", secureBoot: true}", "}");
    assert!(text.contains("{stream: stable}"));
    let text = text.replace("{stream: stable}", &coreos().to_string());
    // Within another virtual machine, KVM may be there and yet hang in iPXE.
    let text = text.replace("accel=kvm:tcg -cpu max", "accel=tcg");
    let text = text.replace("cd /etc/machine-config-server\n", "");
    follow_text(&format!("\n```sh\n{prelude}\n```\n{text}"), &Folder::new(), "1200");
}

#[test]
#[ignore = "needs QEMU"]
fn long_in_qemu() {
    follow("qemu.md", "");
}

#[test]
#[ignore = "needs dnsmasq and curl"]
fn beside_a_dhcp_server() {
    // This stands in for the package. The deployments' long test follows the page with the real one.
    let prelude = "ip link add eth1 type bridge && ip address add 192.0.2.1/24 dev eth1 && ip link set eth1 up
        machine-config-server token keygen --token-key-file keys
        systemctl() {
          machine-config-server serve fleet --boot-port 8080 --token-key-file keys $(sed s/OPTIONS=// netboot) 2> log &
        }";
    follow("real-machines.md", prelude);
}

#[test]
#[ignore = "needs curl"]
fn coming_from_matchbox() {
    follow("matchbox.md", "echo 127.0.0.1 matchbox.example.com >> ~/hosts");
}

#[test]
#[ignore = "needs ipmitool, ipmi_sim, curl and jq"]
fn long_the_second_day() {
    let home = Folder::new();
    let mut text = std::fs::read_to_string(in_repository("docs/tutorials/second-day.md")).unwrap();
    for stream in ["stable", "testing"] {
        let [kernel, initrd, rootfs] = ["kernel", "initrd", "rootfs"]
            .map(|part| home.write(&format!("{stream}/{part}"), format!("{stream} {part}")));
        let image = json!({"os": "fcos", "kernel": kernel, "initrd": [initrd], "rootfs": rootfs});
        text = text.replace(&format!("{{stream: {stream}}}"), &image.to_string());
    }
    let mut prelude = "ip address add 192.0.2.1/24 dev lo\n".to_owned();
    for (host, name) in (101..).zip(["db1", "web1", "web2", "web3"]) {
        let arguments =
            format!("~/{name} {name} ~/fleet/hosts.csv 192.0.2.{host} the-bmc-password http://192.0.2.1:8080");
        prelude += &format!("'{}' {arguments} &\n", in_repository("tests/simulated-machine"));
    }
    follow_text(&format!("\n```sh\n{prelude}```\n{text}"), &home, "600");
}
