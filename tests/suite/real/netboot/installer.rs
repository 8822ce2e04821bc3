//! The installer's config and the images, under the real Ignition, coreos-installer, curl and xz.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::netboot::{Lab, ONE};
use crate::support::ignition::Node;
use crate::support::process::{Ran, command, run};
use crate::support::{Folder, assert_has};

/// No machine has this disk, so the real installer can write to nothing.
const DISK: &str = "/dev/disk/by-id/no-such-disk-0:0";

#[test]
#[ignore = "needs coreos-installer and Ignition"]
fn coreos_installer_reads_the_initrd_and_its_settings() {
    let lab = Lab::start("fcos", Some(DISK), &[]);
    lab.machines("install", &["one"]).ok();
    let initrd = lab.fetch(lab.script(ONE).initrds().last().unwrap()).body;
    let unwrapped = run(command("coreos-installer", &["pxe", "ignition", "unwrap"]), &initrd).ok();
    run(command("ignition-validate", &["-"]), unwrapped.as_bytes()).ok();
    let live = Node::boot(&serde_json::from_str(&unwrapped).unwrap());

    let (folder, pointer) = (Folder::new(), live.read("/etc/mcs-install/pointer.ign"));
    let settings = live.read("/etc/coreos/installer.d/0000-mcs.yaml");
    let settings = settings.replace("/etc/mcs-install/pointer.ign", &folder.write("pointer.ign", &pointer));
    let (settings, image) = (folder.write("settings.yaml", settings), folder.write("image", [0; 4096]));
    let install = ["install", "--config-file", &settings, "--image-file", &image, "--insecure"];
    let said = run(command("coreos-installer", &install), b"")
        .exits(1, &[&format!("--ignition-file {}", folder.path("pointer.ign"))]);
    assert_has(said.split_once("Error").unwrap().1, &[DISK, "No such file"]);

    let installed = Node::boot(&serde_json::from_str::<Value>(&pointer).unwrap());
    assert_eq!(installed.read("/etc/hostname"), "one");
}

#[test]
#[ignore = "needs curl and Ignition"]
fn the_hook_stops_a_cancelled_installation_and_reports_a_failed_one() {
    let lab = Lab::start("flatcar", Some("/dev/no-such-disk"), &[]);
    let installer = || {
        lab.machines("install", &["one"]).ok();
        let (live, folder) = (Node::boot(&lab.live_config(ONE)), Folder::new());
        for name in ["credential", "ca.crt", "hook.sh"] {
            folder
                .write(name, live.read(&format!("/etc/mcs-install/{name}")).replace("/etc/mcs-install", folder.root()));
        }
        let disk = json!({"path": "/dev/no-such-disk", "type": "disk", "size": 100_u64 << 30});
        let prints = |text: Value| format!("#!/bin/sh\ncase $1 in -json | --json) echo '{text}' ;; esac\n");
        folder.write("lsblk", prints(json!({"blockdevices": [disk]})));
        folder.write("ip", prints(json!([{"address": "52:54:00:00:00:01"}])));
        for program in ["systemctl", "journalctl", "udevadm", "efibootmgr"] {
            folder.write(program, format!("#!/bin/sh\necho {program} \"$@\"\n"));
        }
        for program in ["lsblk", "ip", "systemctl", "journalctl", "udevadm", "efibootmgr"] {
            folder.set_mode(program, 0o755);
        }
        folder
    };
    let hook = |folder: &Folder, step: &str| -> Ran {
        let mut shell = command("sh", &[&folder.path("hook.sh"), step, "unit"]);
        shell.env("PATH", format!("{}:{}", folder.root(), std::env::var("PATH").unwrap()));
        shell.env("SERVICE_RESULT", "exit-code").env("EXIT_STATUS", "7");
        run(shell, b"")
    };

    let cancelled = installer();
    hook(&cancelled, "confirm").ok();
    assert_has(&cancelled.read("environment"), &["DISK=/dev/no-such-disk\n"]);
    lab.machines("cancel", &["one"]).ok();
    hook(&cancelled, "confirm").exits(1, &["no longer armed", "systemctl --no-block reboot"]);
    hook(&cancelled, "stopped").ok();
    assert_ne!(lab.record("one")["state"], "failed");

    let failing = installer();
    hook(&cancelled, "succeeded").exits(1, &["no reboot"]);
    hook(&failing, "stopped").ok();
    assert_has(&lab.record("one").to_string(), &["\"failed\"", "exit status 7"]);
    assert!(lab.script(ONE).boots_from_disk());
}

#[test]
#[ignore = "needs curl"]
fn the_hook_takes_no_other_answer_than_a_device_for_a_yes() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = Folder::new();
    folder.write("credential", format!("url = \"http://{}/report\"\n", listener.local_addr().unwrap()));
    let hook = std::fs::read_to_string(crate::support::in_repository("src/netboot/install-hook.sh")).unwrap();
    let hook = hook
        .replace("/etc/mcs-install", folder.root())
        .replace("sleep 5", ":")
        .replace("systemctl", "echo")
        .replace("udevadm", ":");
    let hook = folder.write("hook.sh", hook);
    // This stands for a load balancer with a page of its own.
    std::thread::spawn(move || {
        let answers = [(200, ""), (200, "/dev/a <html>"), (204, ""), (302, "/dev/no-such-disk"), (409, "")];
        for ((status, body), stream) in answers.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().contains("memoryKibibytes"));
            write!(stream, "HTTP/1.1 {status} A\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        }
    });
    run(command("sh", &[&hook, "confirm"]), b"").exits(1, &["HTTP 200", "HTTP 204", "HTTP 302", "no longer armed"]);
}

#[test]
#[ignore = "needs xz"]
fn a_provisioning_objects_image_may_be_packed_with_xz() {
    let folder = Folder::new();
    run(command("xz", &[&folder.write("disk", "the disk")]), b"").ok();
    let packed = std::fs::read(folder.path("disk.xz")).unwrap();
    crate::netboot::images::check_provisioning_download("fcos.qcow2.xz", &packed);
}
