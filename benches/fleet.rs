//! A fleet with a stock-size base and two templates, and one with a loop: `cargo bench --bench fleet -- [HOSTS]`.

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use measure::{Round, cpu_ms, median, peak_mib, target};
use serde_json::json;
use support::objects::contents;
use support::process::mcs;
use support::server::Server;
use support::workload::stock_config;
use support::{Folder, in_repository, wait_until};

/// A shared machine changes its speed from second to second, so a ratio needs many rounds.
const ROUNDS: usize = 15;

const SERVICE: &str = "variant: fcos
version: 1.6.0
storage:
  files:
    - path: /etc/node.env
      mode: 0644
      contents:
        inline: |
          NAME={{ name }}
          RACK={{ rack }}
systemd:
  units:
    - name: node.service
      enabled: true
      contents: |
        [Service]
        ExecStart=/usr/bin/node --advertise {{ ip }}

        [Install]
        WantedBy=multi-user.target
";

const DISKS: &str = "variant: fcos
version: 1.6.0
storage:
  filesystems:
    - $for: disk in data_disks | split
      device: /dev/disk/by-id/{{ disk }}
      path: /var/mnt/data{{ loop.index }}
      format: xfs
      with_mount_unit: true
";

fn mac(index: usize) -> String {
    format!("52:54:00:{:02x}:{:02x}:{:02x}", index >> 16, (index >> 8) & 255, index & 255)
}

fn write_fleet(hosts: usize) -> Folder {
    let fleet = Folder::new();
    let pools = json!({"worker": {"configs": ["base.ign", "network.tmpl.bu", "service.tmpl.bu"]}, "plain": {"configs": ["base.ign"]}});
    let spec = json!({"inventory": "hosts.csv", "vars": {"prefix": 8, "gateway": "10.0.0.1", "dns": "10.0.0.1"}, "pools": pools});
    fleet.put("fleet.yaml", &json!({"apiVersion": "machineconfigserver.dev/v1alpha1", "kind": "Fleet", "spec": spec}));
    fleet.put("base.ign", &stock_config(1, 1));
    fleet.write("network.tmpl.bu", std::fs::read(in_repository("deploy/fleet/network.tmpl.bu")).unwrap());
    fleet.write("service.tmpl.bu", SERVICE);
    let row = |index: usize| {
        format!("node{index},{},worker,10.1.{}.{},r{}\n", mac(index), index / 250, index % 250 + 1, index / 40)
    };
    fleet.write("hosts.csv", format!("name,mac,pool,ip,rack\n{}", (0..hosts).map(row).collect::<String>()));
    fleet
}

/// No two hosts have the same disks, so each has an expansion of its own.
fn measure_a_loop(hosts: usize) {
    let fleet = Folder::new();
    let spec = json!({"inventory": "hosts.csv", "pools": {"worker": {"configs": ["base.ign", "disks.tmpl.bu"]}}});
    fleet.put("fleet.yaml", &json!({"apiVersion": "machineconfigserver.dev/v1beta1", "kind": "Fleet", "spec": spec}));
    fleet.put("base.ign", &stock_config(1, 1));
    fleet.write("disks.tmpl.bu", DISKS);
    let row = |index: usize| {
        let disks: Vec<_> = (0..6).map(|slot| format!("wwn-0x5000c500{index:06x}{slot:02x}")).collect();
        format!("node{index},{},worker,{}\n", mac(index), disks.join(" "))
    };
    fleet.write("hosts.csv", format!("name,mac,pool,data_disks\n{}", (0..hosts).map(row).collect::<String>()));
    measure::let_files_age();

    let state = Folder::new();
    let start = Instant::now();
    let server = Server::start(&["serve", fleet.root(), "--state-dir", state.root()]).ready();
    target("seconds until ready, with a loop of six entries", start.elapsed().as_secs_f64(), 3.0);
    let config = server.https.boot(&format!("worker?mac={}", mac(hosts - 1)), "3.5.0").json();
    assert_eq!(config["storage"]["filesystems"].as_array().map(Vec::len), Some(6));
    target("MiB at the peak, with that loop", peak_mib(server.daemon.child.id()), 60.0);
}

/// Returns the server's CPU, and the size of a config. Records are written after the answers, and before a machine's page.
fn boots_with_their_records(server: &Server, path: impl Fn(usize) -> String + Sync) -> (f64, usize) {
    let process = server.daemon.child.id();
    let before = cpu_ms(process);
    let round = Round::run(process, &server.https, path, 2000, 16);
    assert_eq!(round.failures, 0);
    assert_eq!(server.admin.get("/?machine=node0", &[]).status, 200);
    (cpu_ms(process) - before, round.bytes)
}

fn main() {
    // `cargo test --all-targets` runs this too.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    let hosts = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10_000);
    measure_a_loop(hosts);

    let fleet = write_fleet(hosts);
    let state = Folder::new();
    measure::let_files_age();

    let start = Instant::now();
    assert_eq!(mcs(&["validate", fleet.root()]).ok(), "ok\n");
    target(&format!("seconds to validate {hosts} hosts"), start.elapsed().as_secs_f64(), 5.0);

    let start = Instant::now();
    let server = Server::start(&["serve", fleet.root(), "--state-dir", state.root()]).ready();
    target("seconds until ready", start.elapsed().as_secs_f64(), 2.0);
    let process = server.daemon.child.id();
    target("MiB at the peak, once ready", peak_mib(process), 60.0);

    for (name, query) in [("ECDSA", ""), ("ECDSA and gzip", "compress=gzip")] {
        let ratios = (0..ROUNDS).map(|round| {
            let own = |index| format!("/config?mac={}&{query}", mac((round * 2000 + index) % hosts));
            let (with, own_bytes) = boots_with_their_records(&server, own);
            let (without, plain_bytes) = boots_with_their_records(&server, |_| format!("/config/plain?{query}"));
            assert!(own_bytes > plain_bytes);
            with / without
        });
        target(&format!("CPU for a host's boot over a plain one, {name}"), median(ratios), 1.3);
    }
    target("MiB at the peak, once all have booted", peak_mib(process), 60.0);

    let mut edits = 0;
    let mut edit = |file: &str, place: &str| {
        edits += 1;
        let (start, mark) = (Instant::now(), format!("edit{edits}x"));
        fleet.write(file, fleet.read(file).replacen(place, &format!("{mark}{place}"), 1));
        wait_until("the edit", || {
            let config = server.https.boot(&format!("worker?mac={}", mac(0)), "3.5.0").json();
            contents(&config, "/etc/node.env").unwrap().contains(&mark)
        });
        let delay = start.elapsed().as_secs_f64();
        // A server in use is watched while it reloads.
        for path in ["/metrics", "/", "/status", "/machines"] {
            assert_eq!(server.admin.get(path, &[]).status, 200);
        }
        delay
    };
    let delays = (0..10).map(|_| edit("hosts.csv", "r0\n"));
    target("seconds until an edited row is served, the slowest of 10", delays.fold(0.0, f64::max), 2.0);
    let delays = (0..5).map(|_| edit("service.tmpl.bu", "{{ rack }}"));
    target("seconds until an edited template is served, the slowest of 5", delays.fold(0.0, f64::max), 2.0);
    target("MiB at the peak, after those edits and scrapes", peak_mib(process), 60.0);
}
