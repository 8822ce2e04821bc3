//! Emulated machines behind sushy-tools, with their disks first in the boot order.

use std::time::{Duration, Instant};

use serde_json::json;

use super::machines::{BOOT_PATIENCE, coreos};
use super::{MANAGED, Site};
use crate::fleet::{Fleet, butane};
use crate::machines::site::mac;
use crate::real::power::{SUSHY_PASSWORD, sushy, sushy_system};
use crate::support::process::{Daemon, PRODUCT, run};
use crate::support::redfish::USER;
use crate::support::{assert_has, in_repository, wait_until};

const PORT: u16 = 8443;
const NAMES: [&str; 2] = ["one", "two"];

/// sushy-tools drives no plain QEMU, so the machine does what the emulator's log says that it was asked for.
struct Wired {
    number: usize,
    qemu: Option<Daemon>,
    lines_read: usize,
    boots_from_network_once: bool,
    resets: usize,
    /// This is the console of every boot that has ended.
    console: String,
}

impl Wired {
    fn new(site: &Site, number: usize) -> Self {
        site.network.shell(&format!("ip tuntap add tap{number} mode tap && ip link set tap{number} master lan up"));
        std::fs::File::create(site.work.path(&format!("disk{number}"))).unwrap().set_len(8 << 30).unwrap();
        Self { number, qemu: None, lines_read: 0, boots_from_network_once: false, resets: 0, console: String::new() }
    }

    fn obey(&mut self, site: &Site, log: &str) {
        let system = sushy_system(self.number);
        let uuid = system.rsplit('/').next().unwrap();
        for line in log.split_inclusive('\n').skip(self.lines_read).filter(|line| line.ends_with('\n')) {
            self.lines_read += 1;
            if line.contains(&format!("Set boot device to \"Pxe\" for system \"{uuid}\"")) {
                self.boots_from_network_once = true;
            } else if line.contains(&format!("System \"{uuid}\" power state set to")) {
                assert!(line.contains("\"On\"") || line.contains("\"ForceRestart\""), "{line}");
                self.resets += 1;
                self.boot(site);
            }
        }
        if self.qemu.as_mut().is_some_and(|qemu| qemu.child.try_wait().unwrap().is_some()) {
            assert_has(&self.console(), &["Restarting system"]);
            self.boot(site);
        }
    }

    fn boot(&mut self, site: &Site) {
        self.console = self.console();
        self.qemu = None;
        let first = if std::mem::take(&mut self.boots_from_network_once) { "network" } else { "disk" };
        let disk = site.work.path(&format!("disk{}", self.number));
        let arguments = [&format!("tap{}", self.number), &mac(self.number), "bios", &disk, first];
        self.qemu = Some(Daemon::start(site.network.command(&in_repository("tests/test-os/boot"), &arguments)));
    }

    fn console(&self) -> String {
        self.console.clone() + &self.qemu.as_ref().map(Daemon::stdout).unwrap_or_default()
    }
}

#[test]
#[ignore = "needs QEMU, dnsmasq and sushy-tools"]
fn long_install_now_and_a_rollout_reach_ready_through_redfish() {
    let pool = json!({"configs": ["name.tmpl.bu"], "image": "os", "kernelArguments": ["console=ttyS0", "quiet", "norandmaps", "no_timer_check"], "installDisk": "/dev/vda"});
    let bmc = json!({"user": USER, "passwordSecret": "bmc", "trust": "first-use"});
    let fleet = Fleet::new(json!({"checkIn": true, "bmc": bmc, "images": {"os": coreos()}, "pools": {"worker": pool}}));
    fleet.0.write("name.tmpl.bu", butane("/etc/hostname", "{{ name }}{{ suffix | default('') }}"));
    let row =
        |(number, name)| format!("{name},{},worker,https://127.0.0.1:{PORT}{},\n", mac(number), sushy_system(number));
    let inventory = format!("name,mac,pool,bmc,suffix\n{}", (1..).zip(NAMES).map(row).collect::<String>());
    fleet.0.write("hosts.csv", &inventory);
    let site = Site::new(fleet);
    site.work.write("secrets/bmc", SUSHY_PASSWORD);
    let emulator = sushy(&site.work, PORT, NAMES.len(), |program, arguments| site.network.command(program, arguments));
    let _server = site.serve(&[&MANAGED[..], &["--secrets-dir=secrets"]].concat());
    let mut machines = [1, 2].map(|number| Wired::new(&site, number));
    let product = |words: &str| {
        let arguments: Vec<_> =
            words.split(' ').map(|word| if word == "DIR" { site.fleet.0.root() } else { word }).collect();
        let mut command = site.network.command(PRODUCT, &arguments);
        command.current_dir(site.work.root());
        run(command, b"")
    };
    let run_until = |machines: &mut [Wired; 2], is_done: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !is_done() {
            for machine in &mut *machines {
                machine.obey(&site, &emulator.log());
            }
            let consoles = machines.each_ref().map(Wired::console).join("\n--- the other machine ---\n");
            let is_stuck = ["EMERGENCY", "Kernel panic"].iter().any(|end| consoles.contains(end));
            assert!(!is_stuck && start.elapsed() < BOOT_PATIENCE, "{consoles}");
            std::thread::sleep(Duration::from_secs(1));
        }
    };

    product("machines power status DIR --secrets-dir=secrets").exits(0, &["one   off", "two   off"]);
    product("machines install DIR --all --now --yes --secrets-dir=secrets").ok();
    run_until(&mut machines, &|| NAMES.iter().all(|name| site.record(name)["state"] == "ready"));

    site.fleet.0.write("hosts.csv", inventory.replacen(",\n", ",-edited\n", 1));
    wait_until("the edit", || site.record("one")["outdated"] == true);
    product("rollout start DIR --outdated --yes").exits(0, &["of 1 machine"]);
    let state = || product("rollout status DIR --output=json").json()["state"].clone();
    run_until(&mut machines, &|| state() != "running");
    product("rollout wait DIR").ok();

    assert_has(&machines[0].console(), &["RUNNING as one-edited"]);
    let resets_and_installs =
        machines.map(|machine| (machine.resets, machine.console().matches("WROTE /dev/vda").count()));
    assert_eq!(resets_and_installs, [(2, 2), (1, 1)]);
    assert!(NAMES.iter().all(|name| site.record(name)["state"] == "ready" && site.record(name)["outdated"] == false));
}
