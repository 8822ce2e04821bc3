//! Power control against other people's BMCs: sushy-tools for Redfish, and OpenIPMI's `ipmi_sim`.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::machines::rack::UUID;
use crate::machines::site::mac;
use crate::power::{Lab, settings};
use crate::support::process::{Daemon, PRODUCT, command, free_port, run};
use crate::support::redfish::USER;
use crate::support::{Folder, assert_has, wait_until};

pub const SUSHY_PASSWORD: &str = "secret";
/// This is that password's bcrypt hash.
const SUSHY_HASH: &str = "$2b$04$eO4zmEN3lHc9Y9yU2wLVg.A6Ch2T46LQjChg604TYm7h2KagJDfKK";

/// Returns the path of the system of machine N.
pub fn sushy_system(number: usize) -> String {
    format!("/redfish/v1/Systems/27946b59-9e44-4fa7-8e91-f3527a1ef{number:03}")
}

/// Starts sushy-tools with this many systems, which are off. Its certificate is self-signed, as `bmc.crt` in `folder`.
pub fn sushy(folder: &Folder, port: u16, systems: usize, launch: impl Fn(&str, &[&str]) -> Command) -> Daemon {
    let mut certificate = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    certificate.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let system = |number| {
        let uuid = sushy_system(number).rsplit('/').next().unwrap().to_owned();
        json!({"uuid": uuid, "name": format!("system{number}"), "power_state": "Off", "nics": [{"mac": mac(number)}]})
    };
    let settings = [
        ("FAKE_SYSTEMS", Value::from_iter((1..=systems).map(system))),
        ("STATE_DIR", json!(folder.path("sushy"))),
        ("AUTH_FILE", json!(folder.write("users", format!("{USER}:{SUSHY_HASH}\n")))),
        ("SSL_CERT", json!(folder.write("bmc.crt", certificate.self_signed(&key).unwrap().pem()))),
        ("SSL_KEY", json!(folder.write("bmc.key", key.serialize_pem()))),
    ];
    let config = settings.map(|(name, value)| format!("SUSHY_EMULATOR_{name} = {value}\n")).concat();
    let config =
        folder.write("sushy.conf", format!("import logging\nlogging.basicConfig(level=logging.INFO)\n{config}"));
    let mut emulator =
        launch("sushy-emulator", &["--fake", "--config", &config, "-i", "127.0.0.1", "-p", &port.to_string()]);
    emulator.env("TMPDIR", folder.root());
    let daemon = Daemon::start(emulator);
    wait_until("sushy-tools", || daemon.log().contains("Running on"));
    daemon
}

#[test]
#[ignore = "needs sushy-tools"]
fn sushy_tools_boots_only_the_machine_of_the_row() {
    let lab = Lab::of(0).once_served();
    let folder = Folder::new();
    let port = free_port();
    let emulator = sushy(&folder, port, 2, command);
    wait_until("its port", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let [url, first, second] =
        [String::new(), sushy_system(1), sushy_system(2)].map(|path| format!("https://127.0.0.1:{port}{path}"));
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,{first}\nw3,@3,metal,{second}\nw4,@4,metal,{url}\n"));
    lab.power("status", &["w1"]).exits(1, &["got no password"]);
    lab.site.files.write("fleet/bmc-ca.crt", folder.read("bmc.crt"));
    lab.power("status", &["w1"]).exits(1, &["refused the user root"]);
    assert_eq!(emulator.log().matches(" 401 ").count(), 1);

    lab.site.files.write("secrets/bmc", SUSHY_PASSWORD);
    lab.power("status", &["w1"]).exits(0, &["w1    off"]);
    lab.install_now(&["--all"]).exits(1, &["Armed 1 machine", "the BMC of another machine", "several systems"]);
    lab.power("status", &["w1", "w3"]).exits(0, &["w1    on", "w3    off"]);
    let log = emulator.log();
    assert_has(&log, &[&format!("PATCH {}", sushy_system(1))]);
    assert!(!log.contains(&format!("PATCH {}", sushy_system(2))));
}

/// The simulator hands each request about the chassis to a script, which keeps the values in files.
fn ipmi_sim(folder: &Folder, port: u16) -> Daemon {
    let script = "#!/bin/sh\ncd \"$(dirname \"$0\")\"\n\
                  case $1 in get) echo \"$2:$(cat \"$2\")\" ;; set) echo \"$3\" >\"$2\"; echo \"$2=$3\" >>calls ;; esac\n";
    let chassis = folder.write("chassis", script);
    folder.set_mode("chassis", 0o755);
    for (name, value) in [("power", "0"), ("boot", "default"), ("calls", ""), ("state/made", "")] {
        folder.write(name, value);
    }
    let guid = UUID.replace('-', "");
    let lan = format!(
        "name \"bmc\"\nset_working_mc 0x20\nstartlan 1\naddr 127.0.0.1 {port}\npriv_limit admin\nguid {guid}\nendlan\n\
         chassis_control \"{chassis}\"\nuser 2 true \"{USER}\" \"one-horse\" admin 10 md5\n"
    );
    let board = format!(
        "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_set_guid 0x20 {guid}\nmc_enable 0x20\n"
    );
    let files = [folder.write("lan.conf", lan), folder.write("board.emu", board), folder.path("state")];
    let daemon = Daemon::start(command("ipmi_sim", &["-n", "-c", &files[0], "-f", &files[1], "-s", &files[2]]));
    wait_until("ipmi_sim", || std::fs::read_to_string("/proc/net/udp").unwrap().contains(&format!(":{port:04X} ")));
    daemon
}

#[test]
#[ignore = "needs ipmitool and ipmi_sim"]
fn ipmi_boots_a_machine_from_the_network() {
    let lab = Lab::of(0).once_served();
    let folder = Folder::new();
    let port = free_port();
    let _simulator = ipmi_sim(&folder, port);
    let bmc = format!("ipmi://127.0.0.1:{port}");
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,{bmc}\n"));
    lab.power("on", &["w1"]).exits(1, &["refused the user root"]);

    lab.site.files.write("secrets/bmc", "one-horse");
    lab.power("status", &[]).exits(0, &["w1    off"]);
    lab.install_now(&["w1"]).ok();
    lab.power("cycle", &["w1"]).exits(0, &["w1    on"]);
    lab.power("off", &["w1"]).exits(0, &["w1    off"]);
    let calls = "boot=pxe\npower=1\npower=0\npower=1\npower=0\n";
    assert_eq!(folder.read("calls"), calls);

    lab.set_inventory(&format!("name,mac,uuid,pool,bmc\nw1,@1,,metal,{bmc}\nw2,@2,{UUID},metal,\n"));
    lab.power("on", &["w1"]).exits(1, &["another machine, w2"]);
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,{bmc}\nw2,@2,metal,{bmc}\n"));
    lab.power("on", &["w1"]).exits(1, &["the row of w2 has it too"]);
    let mut with_suite = settings();
    with_suite["ipmiCipherSuite"] = json!(17);
    lab.set_bmc(with_suite);
    lab.power("status", &["w1"]).exits(1, &["Error in open session response"]);
    assert_eq!(folder.read("calls"), calls);
}

#[test]
#[ignore = "needs ipmitool, ipmi_sim and strace"]
fn ipmitool_gets_the_password_on_no_command_line() {
    let lab = Lab::of(0);
    let folder = Folder::new();
    let port = free_port();
    let _simulator = ipmi_sim(&folder, port);
    lab.set_inventory(&format!("name,mac,pool,bmc\nw1,@1,metal,ipmi://127.0.0.1:{port}\n"));
    lab.site.files.write("secrets/bmc", "one-horse");
    let status = [PRODUCT, "machines", "power", "status", "fleet", "--secrets-dir=secrets"];
    let mut traced = command("strace", &[&["-f", "-s", "200", "-e", "trace=execve"], &status[..]].concat());
    traced.current_dir(lab.site.files.root());
    assert!(!run(traced, b"").exits(0, &["\"ipmitool\"", "w1    off"]).contains("horse"));

    let mut without_it = command(status[0], &status[1..]);
    without_it.current_dir(lab.site.files.root()).env("PATH", folder.root());
    run(without_it, b"").exits(1, &["needs the program ipmitool"]);
}
