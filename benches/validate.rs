//! `validate` on hosts that each have a keyfile, a hostname and a disk of their own: `cargo bench --bench validate`.

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::net::Ipv4Addr;
use std::time::Instant;

use measure::{median, target};
use serde_json::json;
use support::process::{PRODUCT, command};
use support::workload::stock_config;
use support::{Folder, in_repository};

const HOSTS: u32 = 10_000;

fn write_fleet(hosts: u32) -> Folder {
    let fleet = Folder::new();
    let spec = json!({
        "inventory": "hosts.csv",
        "vars": {"prefix": 8, "gateway": "10.0.0.1", "dns": "10.0.0.1"},
        "images": {"os": {"stream": "stable"}},
        "pools": {"worker": {"configs": ["base.ign", "network.tmpl.bu"], "image": "os"}},
    });
    fleet.put("fleet.yaml", &json!({"apiVersion": "machineconfigserver.dev/v1beta1", "kind": "Fleet", "spec": spec}));
    fleet.put("base.ign", &stock_config(1, 1));
    fleet.write("network.tmpl.bu", std::fs::read(in_repository("deploy/fleet/network.tmpl.bu")).unwrap());
    let mut sheet = String::from("name,mac,pool,ip,installDisk\n");
    for index in 0..hosts {
        let [_, high, middle, low] = index.to_be_bytes();
        let mac = format!("52:54:00:{high:02x}:{middle:02x}:{low:02x}");
        let address = Ipv4Addr::new(10, high + 1, middle, low);
        sheet += &format!("node{index},{mac},worker,{address},/dev/disk/by-id/wwn-0x5000{index:012x}\n");
    }
    fleet.write("hosts.csv", sheet);
    fleet
}

fn seconds_to_validate(hosts: u32) -> f64 {
    let fleet = write_fleet(hosts);
    median((0..3).map(|_| {
        let start = Instant::now();
        let ran = command(PRODUCT, &["validate", "--strict", fleet.root()]).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        start.elapsed().as_secs_f64()
    }))
}

fn hosts() {
    let seconds = seconds_to_validate(HOSTS);
    target(&format!("seconds to validate {HOSTS} hosts with a keyfile each"), seconds, 3.0);
    target("the cost of ten times as many", seconds_to_validate(10 * HOSTS) / seconds, 12.0);
}

fn main() {
    measure::run_parts(&[("hosts", hosts)]);
}
