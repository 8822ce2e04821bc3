//! A rollout of many simulated machines, and their power: `cargo bench --bench rollout -- [MACHINES]`.
//!
//! Each machine has a Redfish BMC of its own, and makes the requests of a real installation over ten seconds.

mod measure;
#[path = "../tests/suite/machines/site.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod site;
#[path = "../tests/support/mod.rs"]
mod support;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use measure::{peak_mib, target};
use serde_json::json;
use site::{Running, Site, mac};
use support::client::Client;
use support::objects::contents;
use support::process::{PRODUCT, command, raise_descriptor_limit};
use support::redfish::{self, Bmc};

const BATCH: usize = 50;
/// A machine's installation has four steps, each after this long.
const STEP: Duration = Duration::from_millis(2500);
const BMC_DELAY: Duration = Duration::from_millis(200);

fn main() {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    let machines = words.first().map_or(1000, |count| count.parse().expect("a number of machines"));
    raise_descriptor_limit();
    let rack = redfish::Rack::new();
    let bmcs: Vec<_> = (1..=machines).map(|number| rack.add(redfish::Machine::with_mac(&mac(number)))).collect();
    let site = site_of(&bmcs, &rack.ca.pem);
    let mut server = site.serve(&["--boot-port=0", "--secrets-dir=secrets"]);
    let boot = Client::plain(server.daemon.logged("listening")["boot"].as_str().unwrap().parse().unwrap());

    let seconds = roll_out(&site, &server, &boot, &bmcs);
    let rounds = 1 + (machines - 1).div_ceil(BATCH);
    let ideal = (STEP * 4).as_secs_f64() * rounds as f64;
    println!("       {machines} machines in batches of {BATCH}: {seconds:.1} s, where {ideal:.0} s is ideal");
    target("a rollout's time over the ideal", seconds / ideal, 1.05);
    let wrong = bmcs.iter().filter(|bmc| bmc.boots() != [true]).count();
    target("machines that were not restarted exactly once", wrong as f64, 0.0);
    target("the server's peak, in MiB", peak_mib(server.daemon.child.id()), 100.0);

    for bmc in &bmcs {
        bmc.set_delay(BMC_DELAY);
    }
    let start = Instant::now();
    let status =
        run(&site, &["machines", "power", "status", "fleet", "--all", "--secrets-dir=secrets", "--output=json"]);
    target("seconds for `power status` of all, at 200 ms an answer", start.elapsed().as_secs_f64(), 10.0);
    assert_eq!(status.matches(r#""power": "on""#).count(), machines);
}

fn site_of(bmcs: &[Bmc], ca: &str) -> Site {
    let site = Site::of(0);
    let spec = json!({
        "inventory": "hosts.csv",
        "bmc": {"user": redfish::USER, "passwordSecret": "bmc", "ca": "bmc-ca.crt"},
        "images": {"os": {"os": "flatcar", "kernel": "kernel", "initrd": ["initrd"]}},
        "pools": {"metal": {"configs": ["base.ign"], "image": "os", "installDisk": "/dev/sda"}},
    });
    let version = "machineconfigserver.dev/v1beta1";
    site.files.put("fleet/fleet.yaml", &json!({"apiVersion": version, "kind": "Fleet", "spec": spec}));
    let rows: String = (1..).zip(bmcs).map(|(at, bmc)| format!("w{at},{},metal,{}\n", mac(at), bmc.url())).collect();
    site.files.write("fleet/hosts.csv", format!("name,mac,pool,bmc\n{rows}"));
    site.files.write("fleet/kernel", "the kernel");
    site.files.write("fleet/initrd", "the initrd");
    site.files.write("fleet/bmc-ca.crt", ca);
    site.files.write("secrets/bmc", redfish::PASSWORD);
    site
}

/// Returns the seconds from the start of the command until `wait` has seen the rollout done.
fn roll_out(site: &Site, server: &Running, boot: &Client, bmcs: &[Bmc]) -> f64 {
    let (restart, restarts) = mpsc::channel();
    for (number, bmc) in (1..).zip(bmcs) {
        let restart = restart.clone();
        bmc.on_boot(move |_| _ = restart.send((number, Instant::now())));
    }
    std::thread::scope(|scope| {
        scope.spawn(move || {
            for (number, since) in (0..bmcs.len()).map_while(|_| restarts.recv_timeout(STEP * 20).ok()) {
                scope.spawn(move || install(server, boot, number, since));
            }
        });
        let start = Instant::now();
        run(site, &["rollout", "start", "fleet", "--all", "--yes", "--wait", "--batch", &BATCH.to_string()]);
        start.elapsed().as_secs_f64()
    })
}

/// The time that the server takes over an answer is added to the machine's own.
fn install(server: &Running, boot: &Client, number: usize, since: Instant) {
    const AS_IPXE: &str = "User-Agent: iPXE/1.21.1";
    std::thread::sleep(STEP.saturating_sub(since.elapsed()));
    let script = boot.get(&format!("/ipxe?mac={}", mac(number)), &[AS_IPXE]).text();
    let url = script.split_whitespace().find_map(|word| word.strip_prefix("ignition.config.url=")).unwrap();
    let installer = boot.get(url.strip_prefix(&boot.url("")).unwrap(), &[AS_IPXE]).json();
    let file = contents(&installer, "/etc/mcs-install/credential").unwrap();
    let credential = file.split_once("Bearer ").unwrap().1.trim_end_matches(['"', '\n']);
    std::thread::sleep(STEP);
    assert_eq!(server.https.get("/report", &[&format!("Authorization: Bearer {credential}")]).status, 204);
    std::thread::sleep(STEP);
    assert_eq!(server.report(credential, "result=ok").status, 204);
    std::thread::sleep(STEP);
    assert_eq!(server.report(&server.boot(number), "result=ok").status, 204);
}

fn run(site: &Site, arguments: &[&str]) -> String {
    let output = command(PRODUCT, arguments).current_dir(site.files.root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
