//! A small fleet, and what its server must be able to do inside a unit's or a pod's sandbox.

use std::net::UdpSocket;
use std::time::Duration;

use serde_json::json;

use super::guest::{BOOT_SERVER, Guest, wait_patiently};
use crate::fleet::butane;
use crate::support::Folder;
use crate::support::client::Client;
use crate::support::ignition::Node;
use crate::support::process::{Daemon, PRODUCT, command, mcs, run};

pub const SECRET: &str = "for-root-only";
pub const HOOK: &str = "#!/bin/sh\necho \"$@\" > /var/lib/machine-config-server/hook-ran\n";
const HOSTS: &str = "name,mac,pool,bmc\none,52:54:00:00:01:01,worker,\ntwo,52:54:00:00:01:02,worker,ipmi://192.0.2.2\n";

/// Returns each file of a fleet whose machines run from memory, and whose config and BMC both use this secret.
pub fn files(secret: &str) -> Vec<(&'static str, String)> {
    let spec = json!({
        "inventory": "hosts.csv",
        "bmc": {"user": "root", "passwordSecret": secret},
        "images": {"live": {"os": "fcos", "kernel": "kernel", "initrd": ["initrd"], "rootfs": "rootfs"}},
        "pools": {"worker": {"configs": ["a.tmpl.bu"], "image": "live", "live": true}},
    });
    let fleet = json!({"apiVersion": "machineconfigserver.dev/v1beta1", "kind": "Fleet", "metadata": {"name": "rack"}, "spec": spec});
    let template = butane("/etc/out", &format!("{{{{ secret('{secret}') }}}}"));
    let mut files = vec![("fleet.yaml", fleet.to_string()), ("hosts.csv", HOSTS.into()), ("a.tmpl.bu", template)];
    files.extend(["kernel", "initrd", "rootfs"].map(|name| (name, format!("a {name}"))));
    files
}

/// Takes each step of a network boot but the kernel's own, from DHCP to real Ignition.
pub fn boot_a_machine() {
    let boot_port = Client::plain(format!("{BOOT_SERVER}:8080").parse().unwrap());
    let pointer = || boot_port.send("GET /pointer.ign?mac=52:54:00:00:01:01 HTTP/1.1", &[], "");
    wait_patiently("a pointer", || pointer().is_ok_and(|answer| answer.status == 200));
    wait_patiently("an offer from dnsmasq", is_offered_a_boot);
    let ipxe = run(command("curl", &["-sS", &format!("tftp://{BOOT_SERVER}/undionly.kpxe")]), b"").ok();
    assert!(ipxe.len() > 10_000);
    assert_eq!(Node::boot(&pointer().unwrap().json()).read("/etc/out"), SECRET);
}

fn is_offered_a_boot() -> bool {
    let mut discover = vec![0; 236];
    // It is a request from an Ethernet card, which wants its answer as a broadcast.
    discover[..12].copy_from_slice(&[1, 1, 6, 0, 1, 2, 3, 4, 0, 0, 0x80, 0]);
    discover[28..34].copy_from_slice(&[0x52, 0x54, 0, 0, 1, 1]);
    // These are the magic cookie, DHCPDISCOVER, the architecture BIOS and the vendor class.
    discover.extend(b"\x63\x82\x53\x63\x35\x01\x01\x5d\x02\0\0\x3c\x09PXEClient\xff");
    let socket = UdpSocket::bind("0.0.0.0:68").unwrap();
    socket.set_broadcast(true).unwrap();
    socket.send_to(&discover, "192.0.2.255:67").unwrap();
    receive(&socket).is_some_and(|offer| offer.windows(9).any(|part| part == b"PXEClient"))
}

fn receive(socket: &UdpSocket) -> Option<Vec<u8>> {
    let mut packet = [0; 1500];
    socket.set_read_timeout(Some(Duration::from_secs(3))).unwrap();
    let length = socket.recv(&mut packet).ok()?;
    Some(packet[..length].into())
}

/// Uses the operator API to have the server run its hook and ipmitool. `home` is where the guest has the server's files.
pub fn operate(guest: &Guest, url: &str, token: &str, home: &str) {
    let files = Folder::new();
    let ca = files.write("ca.crt", guest.shell(&format!("cat {home}/certs/ca.crt")));
    let place = [url, "--ca", &ca, "--token-file", &files.write("token", token)];
    mcs(&[&["machines", "list"], &place[..]].concat()).exits(0, &["one", "two"]);

    mcs(&[&["rollout", "start"], &place[..], &["one", "--yes"]].concat()).ok();
    wait_patiently("the hook", || guest.shell(&format!("cat {home}/hook-ran 2>/dev/null || true")) == "before one\n");

    let bmc = UdpSocket::bind("192.0.2.2:623").unwrap();
    let _asking = Daemon::start(command(PRODUCT, &[&["machines", "power", "status"], &place[..], &["two"]].concat()));
    // This is the header of RMCP for IPMI.
    wait_patiently("ipmitool", || receive(&bmc).is_some_and(|packet| packet.starts_with(&[6, 0, 0xff, 7])));
}
