//! Ignition's own units, failing in a real initramfs.

use serde_json::json;

use super::machines::Emulated;
use super::server::{FILE_SERVER, Rack};
use crate::support::assert_has;

const EXISTS: &str = "A file exists there already and overwrite is false";
const NOT_FOUND: &str = "resource not found";

/// The config has a secret in a file and in a URL, and fails with `fault`.
fn break_config(rack: &Rack, fault: &str) {
    let (path, source) = match fault {
        EXISTS => ("/etc/passwd", "data:,{{ secret('word') }}".to_owned()),
        _ => ("/etc/{{ secret('word') }}", format!("{FILE_SERVER}/gone?key=PRIVATE")),
    };
    let files = json!([{"path": path, "contents": {"source": source}}]);
    rack.site.fleet.0.put("node.tmpl.bu", &json!({"variant": "fcos", "version": "1.4.0", "storage": {"files": files}}));
}

fn mend_config(rack: &Rack) {
    rack.site.fleet.0.write("node.tmpl.bu", crate::fleet::butane("/etc/hostname", "{{ name }}"));
}

/// The record must have the line before the machine gives up its network.
fn assert_fails_with(rack: &Rack, mut machine: Emulated, fault: &str) {
    let console = machine.shows("emergency mode");
    let record = rack.site.machines("show", &["one", "--output=json"]).json();
    assert_eq!(record["state"], "failed", "{console}");
    let detail = record["detail"].as_str().unwrap();
    assert!(detail.starts_with("Ignition failed: ") && detail.contains(fault), "{detail}");
    let told = record.to_string() + &rack.server.log();
    assert!(!told.contains("hunter2") && !told.contains("PRIVATE"), "{told}");
}

#[test]
#[ignore = "needs QEMU, dnsmasq and root"]
fn long_a_live_system_says_why_its_ignition_failed() {
    let rack = Rack::new(json!({"live": true}));
    for (image, fault) in [("fcos", EXISTS), ("flatcar", NOT_FOUND)] {
        break_config(&rack, fault);
        rack.redefine(json!({"live": true, "image": image}));
        assert_fails_with(&rack, rack.power_on_bios(), fault);
    }
}

#[test]
#[ignore = "needs QEMU, dnsmasq and root"]
fn long_a_first_boot_says_why_its_ignition_failed_and_can_be_mended() {
    let keys = json!({"installDisk": "/dev/disk/by-id/virtio-SYSTEM"});
    let rack = Rack::new(keys.clone());
    rack.arm();
    rack.power_on_bios().reboots();
    // The image has no console of its own, so these also show that it got the pool's.
    for fault in [EXISTS, NOT_FOUND] {
        break_config(&rack, fault);
        rack.redefine(keys.clone());
        assert_fails_with(&rack, rack.power_on_bios(), fault);
    }
    mend_config(&rack);
    rack.redefine(keys);
    rack.power_on_bios().becomes(&rack.site, "ready");
}

/// One stage is made to send a report that nobody answers, and the last one spoils the script.
#[test]
#[ignore = "needs QEMU, dnsmasq and root"]
fn long_a_good_boot_needs_neither_the_addition_nor_an_answer() {
    let rack = Rack::new(json!({"live": true}));
    let run_it_anyway = "[Service]\nExecStartPost=-/bin/sh /etc/mcs-failure/report.sh %n\n";
    let unanswered =
        format!("{run_it_anyway}ExecStartPre=/bin/sh -c 'sed -i s/22623/8082/ /etc/mcs-failure/credential'\n");
    let broken = "[Service]\nExecStartPost=/bin/sh -c 'echo \"exit 1 ((\" >/etc/mcs-failure/report.sh'\n";
    let arguments =
        [("ignition-fetch.service", &*unanswered), ("ignition-files.service", broken)].map(|(unit, text)| {
            format!("systemd.set_credential_binary=systemd.unit-dropin.{unit}:{}", crate::support::base64(text))
        });
    rack.redefine(json!({"live": true, "kernelArguments": arguments}));
    // This port takes a connection and never answers.
    let listen = ["nc", "-l", "-p", "8082", "-e", "sleep", "600"];
    let _silent = crate::support::process::Daemon::start(rack.site.network.command("busybox", &listen));
    rack.power_on_bios().becomes(&rack.site, "ready");
    assert_has(&rack.site.record("one").to_string(), &["no failed unit"]);
}
