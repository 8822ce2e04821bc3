//! Emulated machines that enforce Secure Boot, with Debian's shim, GRUB and kernel.

use std::sync::OnceLock;

use serde_json::{Value, json};

use super::answers::{IPV6_RANGE, add_ipv6, kea, printed};
use super::machines::{Emulated, MAC, coreos, is_blank, other_dhcp_server, site};
use super::{MANAGED, PROXY, Site};
use crate::support::process::{Daemon, command, run};
use crate::support::{assert_has, in_repository, wait_until};

const ODD_SERIAL: &str = "-a b&c'd$x%41\"z";
const ON_THE_DISK: &str = "THIS IS THE DISK";

/// Returns the folder that tests/test-os/get-signed fills.
fn signed(architecture: &str) -> String {
    static FETCHED: [OnceLock<String>; 2] = [const { OnceLock::new() }; 2];
    let folder = format!("{}/signed-{architecture}", env!("CARGO_TARGET_TMPDIR"));
    let fetch = || run(command(&in_repository("tests/test-os/get-signed"), &[&folder, architecture]), b"").ok();
    FETCHED[usize::from(architecture == "arm64")].get_or_init(fetch);
    folder
}

fn with_loaders(mut image: Value, architecture: &str) -> Value {
    image["shim"] = json!(format!("{}/shim.efi", signed(architecture)));
    image["grub"] = json!(format!("{}/grub.efi", signed(architecture)));
    image
}

fn secure_site(install_disk: Option<&str>, arguments: &[&str]) -> Site {
    with_arguments(site(with_loaders(coreos(), "amd64"), install_disk), arguments)
}

/// The kernel is not `quiet`, so that it says whether Secure Boot is on.
fn with_arguments(site: Site, arguments: &[&str]) -> Site {
    let mut definition: Value = serde_json::from_str(&site.fleet.0.read("fleet.yaml")).unwrap();
    definition["spec"]["pools"]["worker"]["kernelArguments"] =
        json!([&["console=ttyS0 loglevel=6 norandmaps"], arguments].concat());
    site.fleet.0.put("fleet.yaml", &definition);
    site
}

fn power_on(site: &Site, architecture: &str, way: &str, extras: &[&str]) -> Emulated {
    let own = ["tap0", MAC, architecture, way, &site.work.path("disk")];
    let boot = site.network.command(&in_repository("tests/test-os/boot-secure"), &[&own, extras].concat());
    Emulated(Daemon::start(boot))
}

/// The test system's own disk has no signed loader, so this makes one whose GRUB only says where it is.
fn put_a_signed_system_on_the_disk(site: &Site) {
    site.work.write("grub.cfg", format!("echo {ON_THE_DISK}\nsleep 600\n"));
    let script = "mformat -i disk -T 65536 -h 16 -s 32 :: && mmd -i disk EFI EFI/BOOT EFI/debian \
        && mcopy -i disk \"$1/shim.efi\" ::EFI/BOOT/BOOTX64.EFI && mcopy -i disk \"$1/disk-grub.efi\" ::EFI/BOOT/grubx64.efi \
        && mcopy -i disk grub.cfg ::EFI/debian && mcopy -i disk grub.cfg ::EFI/BOOT";
    let mut make = command("sh", &["-c", script, "sh", &signed("amd64")]);
    make.current_dir(site.work.root());
    run(make, b"").ok();
}

/// Returns the console.
fn install(site: &Site, mut machine: Emulated) -> String {
    machine.shows("WROTE /dev/vda");
    let console = machine.becomes(site, "installed");
    assert_has(&console, &["installing one, which erases /dev/vda", "Secure Boot is enabled"]);
    assert!(site.record("one")["armed"] == false && !is_blank(site));
    console
}

fn run_from_memory(site: &Site, mut machine: Emulated) -> String {
    assert_has(&machine.shows("RUNNING as one"), &["one runs from memory", "Secure Boot is enabled"]);
    machine.becomes(site, "ready")
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_pxe_installs_and_then_leads_to_the_disk() {
    let site = secure_site(Some("/dev/vda"), &["a=$b;halt c=\"d e\" f=* port=${mac}"]);
    let _server = site.serve(&MANAGED);
    site.machines("install", &["one"]).ok();
    let console = install(&site, power_on(&site, "x86_64", "pxe", &[]));
    assert_has(&console, &[&format!("a=$b;halt \"c=d e\" f=* port={MAC}")]);

    put_a_signed_system_on_the_disk(&site);
    assert_has(&power_on(&site, "x86_64", "pxe", &[]).shows(ON_THE_DISK), &["one is not armed"]);
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_proxy_dhcp_installs() {
    let site = secure_site(Some("/dev/vda"), &[]);
    let _servers = (other_dhcp_server(&site), site.serve(&PROXY));
    site.machines("install", &["one"]).ok();
    install(&site, power_on(&site, "x86_64", "pxe", &[]));
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_http_waits_for_its_row_and_installs() {
    let site = secure_site(Some("/dev/vda"), &[]);
    site.fleet.0.write("hosts.csv", "name,mac,pool\nother,52:54:00:00:00:02,worker\n");
    let server = site.serve(&MANAGED);
    let mut machine = power_on(&site, "x86_64", "http", &["-smbios", "type=1,serial=S1"]);
    let waited =
        machine.until("fourth request", |console, _| console.matches("the inventory has no machine").count() >= 4);
    assert!(!waited.contains("no script came"), "{waited}");
    // It must not ask between the edit and the arming, or it would go to its disk.
    machine.0.signal(rustix::process::Signal::STOP);
    site.fleet.0.write("hosts.csv", format!("name,mac,pool\none,{MAC},worker\n"));
    site.machines("install", &["one"]).ok();
    let look = || run(site.network.command("curl", &["-s", &format!("http://192.0.2.1:8080/grub.cfg?mac={MAC}")]), b"");
    wait_until("the row", || look().stdout.contains("installing one"));
    machine.0.signal(rustix::process::Signal::CONT);
    install(&site, machine);
    assert!(!server.log().contains("sent /tmp/"), "TFTP was used");
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_a_card_that_no_row_lists_is_known_by_the_serial_number_and_leads_to_the_disk() {
    let site = secure_site(Some("/dev/vda"), &[]);
    let row = format!("one,52:54:00:00:00:77,\"{}\",worker", ODD_SERIAL.replace('"', "\"\""));
    site.fleet.0.write("hosts.csv", format!("name,mac,serial,pool\n{row}\n"));
    let _servers = (other_dhcp_server(&site), site.serve(&PROXY));
    put_a_signed_system_on_the_disk(&site);
    let mut machine = power_on(&site, "x86_64", "http", &["-smbios", &format!("type=1,serial={ODD_SERIAL}")]);
    assert_has(&machine.shows(ON_THE_DISK), &["one is not armed"]);
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_ipv6_alone_runs_a_machine_from_memory() {
    let site = secure_site(None, &["ip=[2001:db8::99]:::64::eth0:none"]);
    site.network.shell("ip address del 192.0.2.1/24 dev lan");
    // The bridge tries its addresses only once a port has a carrier.
    let _other = site.neighbour("port");
    add_ipv6(&site);
    let _server = site.serve(&["--bind-interface=lan", "--dhcp=managed", IPV6_RANGE]);
    let console = run_from_memory(&site, power_on(&site, "x86_64", "pxe6", &[]));
    assert_has(&console, &["http://[2001:db8::1]:8080/assets/"]);
    assert_eq!(site.record("one")["address"], "2001:db8::99");
}

#[test]
#[ignore = "needs QEMU for aarch64, and dnsmasq"]
fn long_aarch64_reaches_its_kernel_and_pointer() {
    let folder = signed("arm64");
    let image = json!({"os": "fcos", "architectures": ["aarch64"], "kernel": format!("{folder}/kernel"), "initrd": format!("{folder}/initramfs.img")});
    let site = with_arguments(site(with_loaders(image, "arm64"), None), &["console=ttyAMA0"]);
    let _server = site.serve(&MANAGED);
    let console = power_on(&site, "aarch64", "pxe", &[]).shows("POINTER SHOWN");
    assert_has(&console, &["one runs from memory", "Secure Boot is enabled", "https://192.0.2.1:22623/config"]);
}

/// The machine is in 198.51.100.0/24, behind a router that relays its requests to Kea.
#[test]
#[ignore = "needs QEMU, Kea and dnsmasq"]
fn long_kea_boots_a_machine_through_a_relay() {
    let site = secure_site(None, &[]);
    let router = site.neighbour("uplink");
    site.network.shell(&format!("ip link set tap0 netns {}", router.0.child.id()));
    router.shell("ip address add 192.0.2.254/24 dev eth0 && echo 1 > /proc/sys/net/ipv4/ip_forward");
    router.shell("ip address add 198.51.100.1/24 dev tap0 && ip link set tap0 up");
    site.network.shell("ip route add 198.51.100.0/24 via 192.0.2.254");
    let relay = ["--no-daemon", "--conf-file=/dev/null", "--port=0", "--dhcp-relay=198.51.100.1,192.0.2.1"];
    let _relay = Daemon::start(router.command("dnsmasq", &relay));

    let rack = ["--bind-interface=lan", "--dhcp-range=198.51.100.100,198.51.100.150", "--dhcp-router=198.51.100.1"];
    let _kea = kea(&site, &site.network, &printed(&site, "kea", &rack));
    let _server = site.serve(&["--bind-interface=lan", "--dhcp=tftp"]);
    let machine = ["tap0", MAC, "x86_64", "pxe", &site.work.path("disk")];
    let boot = router.command(&in_repository("tests/test-os/boot-secure"), &machine);
    run_from_memory(&site, Emulated(Daemon::start(boot)));
    assert_eq!(site.record("one")["address"], "198.51.100.100");
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_without_a_shim_http_boot_is_handed_ipxe() {
    let site = site(coreos(), Some("/dev/vda"));
    let _server = site.serve(&MANAGED);
    let mut boot = site.network.command(&in_repository("tests/test-os/boot-secure"), &["tap0", MAC, "x86_64", "http"]);
    boot.arg(site.work.path("disk")).env("VARIABLES", "/usr/share/OVMF/OVMF_VARS_4M.fd");
    assert_has(&Emulated(Daemon::start(boot)).shows("one is not armed"), &["/efi/snponly.efi"]);
}
