//! How time and memory grow with the data: `cargo bench --bench scale -- [render|hosts|cluster|secrets]`.

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::Read;
use std::process::Stdio;
use std::time::Instant;

use measure::{Round, median, milliseconds, peak_mib, target};
use serde_json::json;
use support::client::Client;
use support::control_plane::{ControlPlane, ca_bundle, user_data};
use support::objects::*;
use support::pki::Ca;
use support::process::{Daemon, PRODUCT, command, mcs};
use support::server::{Server, metric};
use support::workload::stock_config;
use support::{Folder, wait_until};

fn main() {
    measure::run_parts(&[("render", render), ("hosts", hosts), ("cluster", cluster), ("secrets", secrets)]);
}

/// The whole command, on YAML files that each hold two stock files and a unit.
fn render() {
    let stock = stock_config(1, 1);
    let folders = [200, 2000].map(|count| {
        let folder = Folder::new();
        for index in 0..count {
            let mut files = [index, index + 20].map(|pick| stock["storage"]["files"][pick % 44].clone());
            (0..).zip(&mut files).for_each(|(number, file)| file["path"] = json!(format!("/etc/{index}/{number}")));
            let mut config = with_files(&files);
            config["systemd"] = json!({"units": [stock["systemd"]["units"][index % 26]]});
            config["systemd"]["units"][0]["name"] = json!(format!("{index}.service"));
            folder.write(
                &format!("{index}.yaml"),
                serde_saphyr::to_string(&machine_config(&format!("{index}"), "worker", config)).unwrap(),
            );
        }
        folder
    });
    // The sizes take turns, so that a slow moment falls on both.
    let runs: Vec<_> = (0..15).map(|_| folders.each_ref().map(timed_render)).collect();
    let [small, large] =
        [0, 1].map(|size| (median(runs.iter().map(|run| run[size].0)), median(runs.iter().map(|run| run[size].1))));
    target("milliseconds to render 200 MachineConfigs", small.0, 100.0);
    target("the time for 2,000 over that", large.0 / small.0, 11.0);
    target(&format!("the memory for 2,000 over the {:.0} MiB for 200", small.1), large.1 / small.1, 11.0);
}

fn timed_render(folder: &Folder) -> (f64, f64) {
    let start = Instant::now();
    let mut child =
        command(PRODUCT, &["render", folder.root(), "--pool=worker"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = child.stdout.take().unwrap();
    // The full pipe holds the process, with its work done, while its memory is read.
    output.read_exact(&mut [0]).unwrap();
    let (before, peak, resumed) = (milliseconds(start), peak_mib(child.id()), Instant::now());
    std::io::copy(&mut output, &mut std::io::sink()).unwrap();
    assert!(child.wait().unwrap().success());
    (before + milliseconds(resumed), peak)
}

fn hosts() {
    let files = Folder::new();
    let keys = files.write("keys", mcs(&["token", "keygen"]).ok());
    let token = mcs(&["token", "new", "--pool=worker", "--token-key-file", &keys]).ok();
    let mac = |index: usize| format!("52:54:00:00:{:02x}:{:02x}", index % 5000 / 256, index % 5000 % 256);
    let host = |index| {
        let network = format!(
            "[connection]\nid=static\ntype=ethernet\n\n[ethernet]\nmac-address={}\n\n[ipv4]\nmethod=manual\n",
            mac(index)
        );
        let own = [
            file("/etc/hostname", &format!("node{index}")),
            file("/etc/NetworkManager/system-connections/a.nmconnection", &network),
        ];
        host_config(&format!("node{index}"), json!({"macs": [mac(index)]}), with_files(&own))
    };
    let objects: Vec<_> =
        [machine_config("stock", "worker", stock_config(1, 1))].into_iter().chain((0..5000).map(host)).collect();
    let servers =
        [Server::of(&objects[..1], &[]), Server::of(&objects, &["--auth=enforce", "--token-key-file", &keys])];
    let [plain, guarded] = servers.each_ref().map(|(server, _)| (server.daemon.child.id(), &server.https));
    for (name, query) in [("ECDSA", ""), ("ECDSA and gzip", "compress=gzip")] {
        let ratios = (0..5).map(|_| {
            let own = |index| format!("/config/worker?mac={}&token={}&{query}", mac(index), token.trim());
            let with = Round::run(guarded.0, guarded.1, own, 5000, 16);
            let without = Round::run(plain.0, plain.1, |_| format!("/config/worker?{query}"), 5000, 16);
            assert!(with.failures + without.failures == 0 && with.bytes > without.bytes);
            with.cpu_ms / without.cpu_ms
        });
        target(&format!("CPU for a boot with an overlay and a token over a plain one, {name}"), median(ratios), 1.5);
    }
    target("MiB that 5,000 HostConfigs add, once all have booted", peak_mib(guarded.0) - peak_mib(plain.0), 30.0);
}

fn cluster() {
    let plane = ControlPlane::start();
    let point = |name: &str, config: &str| plane.apply(&pool(name, config, config, 1));
    (0..502).for_each(|index| plane.apply(&rendered(&format!("rendered-{index}"), stock_config(1, index))));
    (0..2).for_each(|index| plane.apply(&rendered(&format!("large-{index}"), stock_config(10, index))));
    let started = |what: &str| {
        let start = Instant::now();
        let server = plane.serve(&plane.admin_kubeconfig(), &[]).ready();
        let (ready, process) = (milliseconds(start), server.daemon.child.id());
        let round = Round::run(process, &server.https, |_| "/config/worker".into(), 500, 16);
        let peak = peak_mib(process);
        println!(
            "       {what}: ready in {ready:.0} ms, {:.2} ms of CPU a boot of {} bytes, {peak:.1} MiB",
            round.cpu_ms, round.bytes
        );
        server
    };
    point("master", "rendered-0");
    point("worker", "rendered-1");
    let server = started("2 pools and 500 old configs");
    let delays = (2..22).map(|index| {
        let start = Instant::now();
        point("worker", &format!("rendered-{index}"));
        wait_until("the change", || {
            server.admin.get("/metrics", &[]).text().contains(&format!("\"rendered-{index}\""))
        });
        milliseconds(start)
    });
    target("the slowest of 20 changes to a pool, in ms until it is served", delays.fold(0.0, f64::max), 1000.0);
    target("MiB at the peak of `start`, after all that", peak_mib(server.daemon.child.id()), 25.0);
    drop(server);
    point("master", "large-0");
    point("worker", "large-1");
    started("2 pools of ten times the size");
    (0..50).for_each(|index| {
        point(
            &["master", "worker"].get(index).map_or(format!("pool-{index}"), |name| name.to_string()),
            &format!("rendered-{index}"),
        )
    });
    started("50 pools");
}

fn secrets() {
    let (plane, old, new) = (ControlPlane::start(), Ca::new("old").pem, Ca::new("new").pem);
    plane.apply(&pool("worker", "a", "a", 1));
    plane.apply(&ca_bundle(&old));
    let ca = plane.files.write("old.crt", &old);
    let pointer = mcs(&["pointer", "new", "--url=https://mcs:22623/config/worker", "--ca", &ca]).ok();
    (1..500)
        .map(|index| format!("stub-{index}"))
        .chain(["worker-user-data".into()])
        .for_each(|name| plane.apply(&user_data(&name, &pointer)));
    let flags = [
        "pointer",
        "sync",
        "--kubeconfig",
        &plane.admin_kubeconfig(),
        "--admin-address=127.0.0.1:0",
        "--log-format=json",
    ];
    let mut daemon = Daemon::start(command(PRODUCT, &flags));
    let admin = Client::plain(daemon.logged("syncing pointers")["admin"].as_str().unwrap().parse().unwrap());
    let writes = |action: &str| metric(&admin, &format!("mcs_pointer_writes_total{{action=\"{action}\"}}"));
    wait_until("the first pass", || writes("recorded") == 500.0);
    for (step, bundle, total) in
        [("trust a new CA", format!("{old}{new}"), 500.0), ("retire the old one, straight after", new, 1000.0)]
    {
        let start = Instant::now();
        plane.apply(&ca_bundle(&bundle));
        wait_until("the writes", || writes("updated") == total);
        target(&format!("seconds for 500 Secrets to {step}"), start.elapsed().as_secs_f64(), 10.0);
    }
}
