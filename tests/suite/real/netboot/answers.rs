//! What each firmware is told to boot: by our dnsmasq, and by Kea and ISC's server with what `--dhcp print` prints.

mod packets;

use serde_json::{Value, json};

use self::packets::Asker::{self, Http, Ipxe, Pxe};
use super::{MANAGED, Machine, PROXY, Site};
use crate::fleet::{Fleet, butane};
use crate::support::process::{Daemon, run};
use crate::support::{assert_has, wait_until};

pub const IPV6_RANGE: &str = "--dhcp-range=2001:db8::100,2001:db8::150";
const IPXE_DIR: &str = "--ipxe-dir=ipxe";
const SCRIPT: &str = "http://192.0.2.1:8080/boot.ipxe";

/// The machine whose MAC ends in 1 is in a pool with a shim, 2 is in one without, and 9 is a stranger.
const OVER_IPV4: [(u8, Asker, &str); 13] = [
    (1, Pxe(7), "signed/secure/shimx64.efi"),
    (1, Pxe(9), "signed/secure/shimx64.efi"),
    (1, Http(16), "http://192.0.2.1:8080/efi/signed/secure/shimx64.efi"),
    (1, Pxe(0), "undionly.kpxe"),
    (2, Pxe(7), "snponly.efi"),
    (2, Http(16), "http://192.0.2.1:8080/efi/snponly.efi"),
    (2, Ipxe(0, &[19, 24]), SCRIPT),
    (2, Ipxe(7, &[19, 36]), SCRIPT),
    (2, Ipxe(0, &[24, 21]), "undionly.kpxe"),
    (2, Ipxe(0, &[19, 21]), "undionly.kpxe"),
    (2, Ipxe(7, &[21, 36]), "snponly.efi"),
    (9, Pxe(11), "signed/arm/shimaa64.efi"),
    (9, Http(19), "http://192.0.2.1:8080/efi/signed/arm/shimaa64.efi"),
];

const OVER_IPV6: [(Asker, &str); 5] = [
    (Pxe(7), "tftp://[2001:db8::1]/snponly.efi"),
    (Pxe(11), "tftp://[2001:db8::1]/signed/arm/shimaa64.efi"),
    (Http(16), "http://[2001:db8::1]:8080/efi/snponly.efi"),
    (Http(19), "http://[2001:db8::1]:8080/efi/signed/arm/shimaa64.efi"),
    (Ipxe(7, &[]), "http://[2001:db8::1]:8080/boot.ipxe"),
];

fn site() -> (Site, Machine) {
    let plain = json!({"os": "fcos", "kernel": "kernel", "initrd": "kernel"});
    let signed = |architecture| json!({"os": "fcos", "kernel": "kernel", "initrd": "kernel", "shim": "shim", "grub": "grub", "architectures": [architecture]});
    let pool = |image| json!({"configs": ["a.bu"], "image": image});
    let fleet = Fleet::new(json!({
        "images": {"plain": plain, "secure": signed("x86_64"), "arm": signed("aarch64")},
        "pools": {"plain": pool("plain"), "secure": pool("secure"), "arm": pool("arm")},
    }));
    fleet.0.write("hosts.csv", "name,mac,pool\none,52:54:00:00:00:01,secure\ntwo,52:54:00:00:00:02,plain\n");
    fleet.0.write("a.bu", butane("/etc/a", "a"));
    for file in ["kernel", "shim", "grub"] {
        fleet.0.write(file, format!("the {file}"));
    }
    let site = Site::new(fleet);
    for file in ["undionly.kpxe", "snponly.efi"] {
        site.work.write(&format!("ipxe/{file}"), file);
    }
    let client = site.neighbour("port");
    client.shell("ip address add 192.0.2.9/24 dev eth0 && ip address add fe80::9/64 dev eth0 nodad");
    add_ipv6(&site);
    (site, client)
}

/// Returns once the bridge has no address that is still being tried.
pub fn add_ipv6(site: &Site) {
    site.network.shell("ip address add 2001:db8::1/64 dev lan nodad && ip address add fe80::1/64 dev lan nodad");
    let tentative = || run(site.network.command("ip", &["address", "show", "dev", "lan", "tentative"]), b"").ok();
    wait_until("the bridge's addresses", || tentative().is_empty());
}

pub fn printed(site: &Site, format: &str, flags: &[&str]) -> String {
    run(site.serve_command(&[&["--dhcp=print", "--dhcp-format", format], flags].concat()), b"").ok()
}

/// Kea checks the configuration as it was printed, and then runs it with its state in memory.
pub fn kea(site: &Site, machine: &Machine, printed: &str) -> Daemon {
    let mut config: Value = serde_json::from_str(printed).unwrap();
    let (name, server) = config.as_object_mut().unwrap().iter_mut().next().unwrap();
    let program = format!("kea-{}", name.to_lowercase());
    server["lease-database"] = json!({"type": "memfile", "persist": false});
    if name == "Dhcp6" {
        server["server-id"] = json!({"type": "LL", "persist": false});
    }
    let kea = |flag, file: &str| {
        let mut kea = machine.command(&program, &[flag, file]);
        kea.env("KEA_PIDFILE_DIR", site.work.root()).env("KEA_LOCKFILE_DIR", site.work.root());
        kea
    };
    run(kea("-t", &site.work.write(&format!("{program}.printed"), printed)), b"").ok();
    let daemon = Daemon::start(kea("-c", &site.work.put(&format!("{program}.conf"), &config)));
    wait_until("Kea", || (daemon.stdout() + &daemon.log()).contains("_STARTED"));
    daemon
}

fn isc(site: &Site, family: &str, printed: &str) -> Daemon {
    let config = site.work.write(&format!("dhcpd{family}.conf"), format!("{printed}ping-check false;\n"));
    let leases = site.work.write(&format!("dhcpd{family}.leases"), "");
    run(site.network.command("dhcpd", &[family, "-t", "-cf", &config]), b"").ok();
    Daemon::start(site.network.command("dhcpd", &[family, "-d", "--no-pid", "-cf", &config, "-lf", &leases, "lan"]))
}

#[track_caller]
fn assert_answers(asker: Asker, reply: &packets::Reply, boot_file: &str) {
    assert_eq!((&*reply.boot_file, reply.is_for_http), (boot_file, matches!(asker, Http(_))), "for {asker:?}");
}

fn assert_answers_over_ipv4(client: &Machine) {
    for (mac, asker, boot_file) in OVER_IPV4 {
        assert_answers(asker, &asker.over_ipv4(client, mac, 67), boot_file);
    }
}

fn assert_answers_over_ipv6(client: &Machine) {
    for (asker, boot_file) in OVER_IPV6 {
        assert_answers(asker, &asker.over_ipv6(client), boot_file);
    }
}

fn tftp(client: &Machine, path: &str) -> String {
    run(client.command("curl", &["-s", &format!("tftp://192.0.2.1/{path}")]), b"").stdout
}

#[test]
#[ignore = "needs dnsmasq and socat"]
fn managed_answers_both_families_and_knows_a_port_over_ipv6() {
    let (site, client) = site();
    let _server = site.serve(&[&MANAGED[..], &[IPXE_DIR, IPV6_RANGE]].concat());
    assert_answers_over_ipv4(&client);
    assert_answers_over_ipv6(&client);

    let listed = site.neighbour("listed");
    listed.shell("ip link set eth0 address 52:54:00:00:00:01 && ip address add fe80::8/64 dev eth0 nodad");
    assert_eq!(Pxe(7).over_ipv6(&listed).boot_file, "tftp://[2001:db8::1]/signed/secure/shimx64.efi");
    let script = run(listed.command("curl", &["-s", "http://[fe80::1%25eth0]:8080/boot.ipxe"]), b"").ok();
    assert_has(&script, &["http://[2001:db8::1]:8080/ipxe?"]);
}

#[test]
#[ignore = "needs dnsmasq and socat"]
fn a_proxy_answers_uefi_and_follows_the_inventory() {
    let (site, client) = site();
    let _server = site.serve(&[&PROXY[..], &[IPXE_DIR]].concat());
    // BIOS is handed its file through a menu, which the emulated machines go through.
    for (mac, asker, boot_file) in OVER_IPV4.into_iter().filter(|(_, _, boot_file)| !boot_file.ends_with(".kpxe")) {
        let port = if boot_file.starts_with("http") { 67 } else { 4011 };
        assert_answers(asker, &asker.over_ipv4(&client, mac, port), boot_file);
    }
    site.fleet.0.write("hosts.csv", "name,mac,pool\ntwo,52:54:00:00:00:02,secure\n");
    wait_until("the move to another pool", || Http(16).over_ipv4(&client, 2, 67).boot_file.ends_with("shimx64.efi"));
}

#[test]
#[ignore = "needs dnsmasq and curl"]
fn tftp_alone_offers_each_images_loaders_and_follows_them() {
    let (site, client) = site();
    let _server = site.serve(&["--bind-interface=lan", "--dhcp=tftp", IPXE_DIR]);
    let files = ["snponly.efi", "signed/secure/shimx64.efi", "signed/arm/grubaa64.efi", "signed/plain/shimx64.efi"];
    assert_eq!(files.map(|path| tftp(&client, path)), ["snponly.efi", "the shim", "the grub", ""]);
    for path in ["grub/grub.cfg", "signed/secure/grub.cfg"] {
        assert_has(&tftp(&client, path), &["(http,192.0.2.1:8080)", "(http,[2001:db8::1]:8080)"]);
    }
    site.fleet.0.write("shim", "a newer shim");
    wait_until("the newer shim", || tftp(&client, files[1]) == "a newer shim");
}

#[test]
#[ignore = "needs Kea and socat"]
fn kea_gives_the_same_answers() {
    let (site, client) = site();
    let flags = ["--bind-interface=lan", IPXE_DIR];
    let ipv4 = [MANAGED[2], "--dhcp-router=192.0.2.254", "--dhcp-dns=192.0.2.53"];
    let _over_ipv4 = kea(&site, &site.network, &printed(&site, "kea", &[&flags[..], &ipv4].concat()));
    assert_answers_over_ipv4(&client);
    let ipv6 = [IPV6_RANGE, "--dhcp-dns=2001:db8::53"];
    let _over_ipv6 = kea(&site, &site.network, &printed(&site, "kea", &[&flags[..], &ipv6].concat()));
    assert_answers_over_ipv6(&client);

    let without_a_range = site.work.write("classes", printed(&site, "kea", &flags));
    let mut check = site.network.command("kea-dhcp4", &["-t", &without_a_range]);
    check.env("KEA_LOCKFILE_DIR", site.work.root());
    run(check, b"").ok();
}

#[test]
#[ignore = "needs ISC's dhcpd and socat"]
fn iscs_server_gives_the_same_answers() {
    let (site, client) = site();
    let flags = ["--bind-interface=lan", IPXE_DIR];
    let ipv4 = [MANAGED[2], "--dhcp-router=192.0.2.254", "--dhcp-dns=192.0.2.53"];
    let _over_ipv4 = isc(&site, "-4", &printed(&site, "isc", &[&flags[..], &ipv4].concat()));
    assert_answers_over_ipv4(&client);
    let ipv6 = [IPV6_RANGE, "--dhcp-dns=2001:db8::53"];
    let _over_ipv6 = isc(&site, "-6", &printed(&site, "isc", &[&flags[..], &ipv6].concat()));
    assert_answers_over_ipv6(&client);
}
