//! Emulated machines, from power-on.

use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{MANAGED, Machine, PROXY, Site, plain_dhcp_server};
use crate::fleet::{Fleet, butane};
use crate::support::process::{Daemon, command, run};
use crate::support::{assert_has, in_repository};

/// A boot takes about a minute of one core, and the cores may be shared with much else.
pub const BOOT_PATIENCE: Duration = Duration::from_secs(15 * 60);
pub const MAC: &str = "52:54:00:00:00:01";
/// The file is sparse.
const DISK_BYTES: u64 = 8 << 30;

/// Returns the folder with the test system's kernel, initramfs.img and rootfs.img.
fn test_os() -> &'static str {
    const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/test-os");
    static BUILT: OnceLock<String> = OnceLock::new();
    BUILT.get_or_init(|| run(command(&in_repository("tests/test-os/build"), &[FOLDER]), b"").ok());
    FOLDER
}

pub fn coreos() -> Value {
    let os = test_os();
    json!({"os": "fcos", "kernel": format!("{os}/kernel"), "initrd": [format!("{os}/initramfs.img")], "rootfs": format!("{os}/rootfs.img")})
}

fn flatcar() -> Value {
    let os = test_os();
    let initrds = [format!("{os}/rootfs.img"), format!("{os}/initramfs.img")];
    json!({"os": "flatcar", "kernel": format!("{os}/kernel"), "initrd": initrds, "diskImage": "flatcar.bin.bz2"})
}

/// Returns a site whose machine `one` has a blank disk.
pub fn site(image: Value, install_disk: Option<&str>) -> Site {
    let pool = json!({"configs": ["name.tmpl.bu"], "image": "os", "kernelArguments": ["console=ttyS0", "quiet", "norandmaps"], "installDisk": install_disk});
    let fleet = Fleet::new(json!({"checkIn": true, "images": {"os": image}, "pools": {"worker": pool}}));
    fleet.0.write("name.tmpl.bu", butane("/etc/hostname", "{{ name }}"));
    fleet.0.write("flatcar.bin.bz2", "the fleet's own");
    let site = Site::new(fleet);
    site.network.shell("ip tuntap add tap0 mode tap && ip link set tap0 master lan up");
    std::fs::File::create(site.work.path("disk")).unwrap().set_len(DISK_BYTES).unwrap();
    site
}

pub fn other_dhcp_server(site: &Site) -> (Daemon, Machine) {
    let router = site.neighbour("uplink");
    router.shell("ip address add 192.0.2.254/24 dev eth0");
    (plain_dhcp_server(&router), router)
}

/// The firmware tries `device` first, which is `network` or `disk`.
pub fn boot_command(site: &Site, firmware: &str, device: &str) -> Command {
    let arguments = ["tap0", MAC, firmware, &site.work.path("disk"), device];
    site.network.command(&in_repository("tests/test-os/boot"), &arguments)
}

pub struct Emulated(pub Daemon);

impl Emulated {
    fn power_on(site: &Site, firmware: &str) -> Self {
        Self::trying_first(site, firmware, "network")
    }

    fn trying_first(site: &Site, firmware: &str, device: &str) -> Self {
        Self(Daemon::start(boot_command(site, firmware, device)))
    }

    /// Returns the console once `is_done` holds, given the console and whether the machine has rebooted.
    #[track_caller]
    pub fn until(&mut self, what: &str, is_done: impl Fn(&str, bool) -> bool) -> String {
        let start = Instant::now();
        loop {
            let has_ended = self.0.child.try_wait().unwrap().is_some();
            let console = self.0.stdout();
            if is_done(&console, has_ended) {
                return console;
            }
            let is_stuck =
                ["EMERGENCY", "emergency mode", "stays up for SSH", "No bootable device", "UEFI Interactive Shell"]
                    .iter()
                    .any(|end| console.contains(end));
            assert!(!has_ended && !is_stuck && start.elapsed() < BOOT_PATIENCE, "no {what}:\n{console}");
            std::thread::sleep(Duration::from_secs(2));
        }
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        self.until(text, |console, _| console.contains(text))
    }

    #[track_caller]
    pub fn reboots(mut self) -> String {
        self.until("reboot", |console, has_ended| has_ended && console.contains("Restarting system"))
    }

    #[track_caller]
    pub fn becomes(&mut self, site: &Site, state: &str) -> String {
        self.until(state, |_, _| site.record("one")["state"] == state)
    }
}

pub fn is_blank(site: &Site) -> bool {
    std::fs::metadata(site.work.path("disk")).unwrap().blocks() == 0
}

/// Returns the installer's console.
fn install_and_boot_from_disk(site: &Site, firmware: &str) -> String {
    site.machines("install", &["one"]).ok();
    let installer = Emulated::power_on(site, firmware).reboots();
    assert_has(&installer, &["installing one, which erases /dev/vda", "WROTE /dev/vda"]);
    assert!(!installer.contains("RUNNING as one"), "the pool's config is for the installed system only");
    let record = site.record("one");
    assert_eq!((&record["state"], &record["armed"]), (&json!("installed"), &json!(false)));

    let mut machine = Emulated::power_on(site, firmware);
    machine.shows("one is not armed, so it boots from its disk");
    if firmware == "uefi" {
        // OVMF goes on to three more kinds of network boot, and takes minutes to give up on them.
        machine.shows(">>Start PXE over IPv6");
        drop(machine);
        machine = Emulated::trying_first(site, firmware, "disk");
    }
    let console = machine.becomes(site, "ready");
    assert!(console.contains("RUNNING as one") && !console.contains("WROTE"), "{console}");
    installer
}

fn run_from_memory(site: &Site, firmware: &str) {
    assert_has(&Emulated::power_on(site, firmware).becomes(site, "ready"), &["one runs from memory", "RUNNING as one"]);
    assert!(is_blank(site));
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn bios_with_managed_dhcp_installs_coreos_once_and_only_when_armed() {
    let site = site(coreos(), Some("/dev/vda"));
    let _server = site.serve(&MANAGED);
    assert_has(&Emulated::power_on(&site, "bios").shows("No bootable device"), &["one is not armed"]);
    assert!(is_blank(&site));
    install_and_boot_from_disk(&site, "bios");
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn a_machine_with_an_unlisted_second_card_reaches_its_disk() {
    let site = site(coreos(), Some("/dev/vda"));
    site.network.shell("ip tuntap add tap1 mode tap && ip link set tap1 master lan up");
    let _server = site.serve(&MANAGED);
    let mut boot = boot_command(&site, "bios", "network");
    boot.env("SECOND_CARD", "tap1,52:54:00:00:00:77");
    let console = Emulated(Daemon::start(boot)).shows("No bootable device");
    assert_has(&console, &["one is not armed", "port of one", "Booting from Hard Disk"]);
    assert!(is_blank(&site));
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn uefi_with_proxy_dhcp_installs_flatcar() {
    let site = site(flatcar(), Some("/dev/vda"));
    let _servers = (other_dhcp_server(&site), site.serve(&PROXY));
    assert_has(&install_and_boot_from_disk(&site, "uefi"), &["IMAGE /tmp/flatcar.bin.bz2 holds the fleet's own"]);
    assert!(site.record("one")["address"].as_str().unwrap().starts_with("192.0.2.2"));
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_uefi_with_managed_dhcp_runs_coreos_from_memory() {
    let site = site(coreos(), None);
    let _server = site.serve(&MANAGED);
    run_from_memory(&site, "uefi");
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_bios_with_proxy_dhcp_runs_flatcar_from_memory() {
    let site = site(flatcar(), None);
    let _servers = (other_dhcp_server(&site), site.serve(&PROXY));
    run_from_memory(&site, "bios");
}

#[test]
#[ignore = "needs QEMU and dnsmasq"]
fn long_a_machine_waits_for_its_image_and_a_failed_installation_does_not_loop() {
    let mut image = coreos();
    image["kernel"] = json!("late-kernel");
    let site = site(image, Some("/dev/vda"));
    let settings = "/etc/coreos/installer.d/9999-slip.yaml";
    site.fleet.0.write("slip.bu", butane(settings, "ignition-file: /no/such/file\n"));
    let mut definition: Value = serde_json::from_str(&site.fleet.0.read("fleet.yaml")).unwrap();
    definition["spec"]["pools"]["worker"]["installer"] = json!({"configs": ["slip.bu"]});
    site.fleet.0.put("fleet.yaml", &definition);
    let _server = site.serve(&MANAGED);
    site.machines("install", &["one"]).ok();
    let mut machine = Emulated::power_on(&site, "bios");
    assert_has(&machine.shows("No such file"), &["image os for x86_64 is not ready"]);
    site.fleet.0.write("late-kernel", std::fs::read(format!("{}/kernel", test_os())).unwrap());
    machine.shows("EMERGENCY");
    drop(machine);
    let record = site.record("one");
    assert_eq!((&record["state"], &record["armed"]), (&json!("failed"), &json!(false)));
    assert_has(record["detail"].as_str().unwrap(), &["/no/such/file is no file"]);

    assert_has(&Emulated::power_on(&site, "bios").shows("No bootable device"), &["one is not armed"]);
    assert!(is_blank(&site) && site.record("one")["state"] == "failed");
}
