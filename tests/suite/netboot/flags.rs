//! Mistakes in fleet.yaml and in the flags, and `--dhcp print`.

use super::{fleet_of, local_image, spec};
use crate::fleet::Fleet;
use crate::support::process::mcs;
use crate::support::{Folder, assert_has, in_repository};

/// The image stands on line 6, and the pool on line 8.
fn fleet(image: &str, argument: &str) -> Fleet {
    let fleet = fleet_of(spec(local_image("fcos"), None));
    let head = "apiVersion: machineconfigserver.dev/v1alpha1\nkind: Fleet\nspec:\n  inventory: hosts.csv";
    let pool = format!("worker: {{configs: [name.tmpl.bu], image: os, kernelArguments: ['{argument}']}}");
    fleet.0.write("fleet.yaml", format!("{head}\n  images:\n    os: {image}\n  pools:\n    {pool}\n"));
    fleet
}

#[test]
fn a_mistake_in_an_image_is_named_at_its_line() {
    for (image, message) in [
        ("stable", "an image is {stream: stable}"),
        ("{streem: stable}", "did you mean `stream`?"),
        ("{stream: 'ftp://example.com/s.json'}", "https://"),
        ("{stream: stable, kernel: k}", "names its own"),
        ("{stream: stable, architectures: [s390x]}", "x86_64 or aarch64"),
        ("{os: fcos, initrd: [i]}", "needs its `kernel`"),
        ("{os: fcos, kernel: k, initrd: []}", "needs its `initrd`"),
        ("{os: fcos, kernel: ../k, initrd: [i]}", "leads out of the fleet's directory"),
        ("{os: fcos, kernel: 'https://example.com/k', initrd: [i]}", "needs its checksum"),
        ("{os: fcos, kernel: k, initrd: [{url: 'https://example.com/i'}]}", "needs its `sha256`"),
        ("{os: fcos, kernel: {url: 'https://example.com/k', sha256: abc}, initrd: i}", "64 hex digits"),
        ("{os: fcos, kernel: k, initrd: i, architectures: [x86_64, aarch64]}", "one architecture"),
    ] {
        fleet(image, "quiet").run("validate", &[]).exits(1, &["fleet.yaml:6:", message]);
    }
    let only_digits = format!("{{os: fcos, kernel: {{path: k, sha256: {}}}, initrd: i}}", "0".repeat(64));
    fleet(&only_digits, "ip=${ip}").run("validate", &["--strict"]).ok();
}

#[test]
fn a_kernel_argument_can_neither_add_a_command_nor_install() {
    for (argument, message) in [
        ("a || shell", "iPXE"),
        ("a ; shell", "iPXE"),
        ("a\\", "iPXE"),
        ("quiet coreos.inst.install_dev=/dev/sda", "installDisk"),
        ("ignition.config.url=http://example.com", "drop this argument"),
    ] {
        fleet("{stream: stable}", argument).run("validate", &[]).exits(1, &["fleet.yaml:8:", message]);
    }
}

#[test]
fn flags_that_cannot_work_stop_the_start() {
    let (fleet, empty) = (Fleet::writing("x"), Folder::new());
    let no_ipxe = format!("--boot-port=0 --dhcp=proxy --bind-interface=none0 --ipxe-dir={}", empty.root());
    for (flags, code, message) in [
        ("--dhcp=proxy --bind-interface=none0", 2, "--boot-port"),
        ("--boot-port=0 --dhcp=proxy", 2, "--bind-interface"),
        ("--boot-port=0 --dhcp=managed --bind-interface=none0", 2, "--dhcp-range"),
        ("--boot-port=0 --dhcp=proxy --bind-interface=none0 --dhcp-range=192.0.2.5,192.0.2.9", 2, "leases nothing"),
        ("--boot-port=0 --secure-port=off --insecure-port=0", 2, "--secure-port"),
        ("--boot-port=0 --bind-address=0.0.0.0", 2, "--advertise"),
        (&no_ipxe, 1, "has no undionly.kpxe; install the package ipxe"),
        ("--boot-port=1 --dhcp=print --advertise=192.0.2.1 --bind-interface=a\ndhcp-script=x", 1, "interface name"),
        ("--boot-port=1 --dhcp=print --advertise=192.0.2.1 --ipxe-dir=/a\ndhcp-script=x", 1, "--ipxe-dir cannot"),
        ("--boot-port=1 --dhcp=print --advertise=192.0.2.1 --dhcp-range=fd00::1,fd00::9", 1, "IPv4"),
        ("--boot-port=1 --dhcp=print --advertise=192.0.2.1 --dhcp-range=fd00::1,fd00::9", 1, "give an IPv6 address"),
        (
            "--boot-port=1 --dhcp=managed --dhcp-range=fd00::1,fd00::9 --bind-address=127.0.0.1",
            2,
            "IPv4 --bind-address",
        ),
        (
            "--boot-port=1 --dhcp=print --dhcp-range=192.0.2.5,192.0.2.6 --dhcp-range=192.0.2.8,192.0.2.9",
            2,
            "at most once",
        ),
        ("--boot-port=1 --dhcp=print --dhcp-range=192.0.2.5,192.0.2.6 --dhcp-dns=fd00::53", 2, "its own family"),
        ("--boot-port=1 --dhcp=print --advertise=boot.example.com --dhcp-format=kea", 1, "by its IPv4 address"),
        ("--boot-port=0 --dhcp=proxy --bind-interface=none0 --dhcp-format=kea", 2, "are for `--dhcp print`"),
    ] {
        fleet.run("serve", &flags.split(' ').collect::<Vec<_>>()).exits(code, &[message]);
    }
    mcs(&["serve", &in_repository("deploy/example"), "--boot-port=0"]).exits(1, &["needs a fleet"]);
}

#[test]
fn the_configuration_is_printed_for_either_mode() {
    let fleet = Fleet::writing("x");
    let flags = ["--boot-port=8080", "--advertise=192.0.2.1", "--dhcp=print", "--bind-interface=none0"];
    let common =
        ["port=0\n", "interface=none0\n", "undionly.kpxe", "dhcp-boot=tag:ipxe,http://192.0.2.1:8080/boot.ipxe"];
    assert_has(&fleet.run("serve", &flags).ok(), &[&common[..], &["dhcp-range=192.0.2.1,proxy\n"]].concat());
    let managed = fleet.run("serve", &[&flags[..], &["--dhcp-range=192.0.2.5,192.0.2.9"]].concat()).ok();
    assert_has(&managed, &[&common[..], &["dhcp-range=192.0.2.5,192.0.2.9,"]].concat());
}
