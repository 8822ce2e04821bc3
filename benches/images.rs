//! Image downloads against nginx without `sendfile`, many at once, and as many machines' own ISOs:
//! `cargo bench --bench images -- [--mebibytes N]`.

#[path = "measure/mod.rs"]
mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use clap::Parser;
use measure::{Round, median, milliseconds, peak_mib, target};
use rustix::process::Signal;
use support::client::Client;
use support::iso::Iso;
use support::process::{Daemon, command, free_port, mcs};
use support::server::Server;
use support::{Folder, wait_for, wait_until};

const ROUNDS: usize = 7;
const ISO_ROUNDS: usize = 3;
/// The kernel counts CPU in hundredths of a second, so a round has several downloads.
const DOWNLOADS: usize = 8;
const AT_ONCE: usize = 200;
/// Each of the many downloads takes this much of the image, which keeps the run short.
const MEBIBYTES_OF_EACH: u64 = 128;
const PATH: &str = "/assets/os/2/rootfs";
const FLEET: &str = "apiVersion: machineconfigserver.dev/v1alpha1
kind: Fleet
spec:
  images: {os: {os: fcos, kernel: kernel, initrd: [kernel], rootfs: rootfs}}
  pools: {worker: {configs: [worker.ign], image: os}}
";
const FLEET_WITH_ISO: &str = "apiVersion: machineconfigserver.dev/v1beta1
kind: Fleet
spec:
  inventory: hosts.csv
  images: {os: {os: fcos, iso: live.iso}}
  pools: {worker: {configs: [worker.ign], image: os, installDisk: /dev/vda, kernelArguments: ['name={{ name }}']}}
";

#[derive(Parser)]
struct Flags {
    /// The size of the image
    #[arg(long, default_value_t = 1024)]
    mebibytes: u64,
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let Flags { mebibytes, bench } = Flags::parse();
    // `cargo test --all-targets` runs this too.
    if !bench {
        return;
    }
    let fleet = write_fleet(mebibytes);
    let mut server = Server::start(&["serve", fleet.root(), "--boot-port=0"]).ready();
    let boot = Client::plain(server.daemon.logged("listening")["boot"].as_str().unwrap().parse().unwrap());
    many_at_once(&server, &boot, mebibytes.min(MEBIBYTES_OF_EACH) << 20);
    against_nginx(&server, &boot, &fleet, mebibytes);
    isos_at_once(mebibytes.min(MEBIBYTES_OF_EACH));
}

fn write_fleet(mebibytes: u64) -> Folder {
    let fleet = Folder::new();
    fleet.write("kernel", "kernel");
    fleet.write("worker.ign", r#"{"ignition": {"version": "3.4.0"}}"#);
    fleet.write("fleet.yaml", FLEET);
    let mut rootfs = std::fs::File::create(fleet.path("rootfs")).unwrap();
    let mut block = vec![0; 1 << 20];
    fastrand::fill(&mut block);
    for _ in 0..mebibytes {
        rootfs.write_all(&block).unwrap();
    }
    rootfs.sync_all().unwrap();
    measure::let_files_age();
    fleet
}

/// The two take turns, so that both meet the same state of the machine.
fn against_nginx(server: &Server, boot: &Client, fleet: &Folder, mebibytes: u64) {
    let work = Folder::new();
    let (mut nginx, of_nginx) = start_nginx(fleet, &work);
    let mut rounds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (rounds, (daemon, client)) in rounds.iter_mut().zip([(&server.daemon, boot), (&nginx, &of_nginx)]) {
            let round = Round::of(daemon.child.id(), DOWNLOADS, 1, |_| Some(drain(begin(client, PATH, &[])) as usize));
            assert_eq!(round.bytes as u64, mebibytes << 20);
            rounds.push(round);
        }
    }
    // A killed nginx would leave its workers behind.
    nginx.signal(Signal::TERM);
    nginx.exit_code();

    println!("\nOne download of {mebibytes} MiB, as the median of {ROUNDS} rounds of {DOWNLOADS}");
    let cpu_ms = |rounds: &[Round]| median(rounds.iter().map(|round| round.cpu_ms));
    for (name, rounds) in ["ours", "nginx"].into_iter().zip(&rounds) {
        let speed = median(rounds.iter().map(|round| round.per_second)) * mebibytes as f64;
        println!("{name:6} {:8.1} ms of CPU {speed:8.0} MiB/s", cpu_ms(rounds));
    }
    target("CPU, against nginx", cpu_ms(&rounds[0]) / cpu_ms(&rounds[1]), 1.15);
    let gigabits = (mebibytes << 23) as f64 / 1e9;
    target("cores that 10 Gbit/s take", cpu_ms(&rounds[0]) / 1000.0 / gigabits * 10.0, 1.0);
}

fn many_at_once(server: &Server, boot: &Client, bytes: u64) {
    let config = || {
        let start = Instant::now();
        assert_eq!(server.https.boot("worker", "3.4.0").status, 200);
        milliseconds(start)
    };
    config();
    let process = server.daemon.child.id();
    // This lowers the peak to what is resident now, so that the start's peak hides nothing.
    std::fs::write(format!("/proc/{process}/clear_refs"), "5").unwrap();
    let (before, all_begun, range) =
        (peak_mib(process), Barrier::new(AT_ONCE), format!("Range: bytes=0-{}", bytes - 1));
    let mut waits = Vec::new();
    std::thread::scope(|scope| {
        let download = || {
            // These threads stand for other machines, which would take no CPU from the server.
            rustix::process::nice(10).unwrap();
            let body = begin(boot, PATH, &[&range]);
            all_begun.wait();
            assert_eq!(drain(body), bytes);
        };
        let downloads: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(download)).collect();
        while !downloads.iter().all(|download| download.is_finished()) {
            waits.push(config());
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    println!("{AT_ONCE} downloads of {} MiB at once, with {} configs meanwhile", bytes >> 20, waits.len());
    target("MiB added", peak_mib(process) - before, 30.0);
    target("the slowest config, in ms", waits.into_iter().fold(0.0, f64::max), 1000.0);
}

/// The plain image is the same file, with nothing laid over it. The two take turns.
fn isos_at_once(mebibytes: u64) {
    let fleet = Folder::new();
    fleet.write("fleet.yaml", FLEET_WITH_ISO);
    fleet.write("worker.ign", r#"{"ignition": {"version": "3.4.0"}}"#);
    let rows: String = (0..AT_ONCE).map(|number| format!("m{number},52:54:00:00:01:{number:02x},worker\n")).collect();
    fleet.write("hosts.csv", format!("name,mac,pool\n{rows}"));
    let iso = Iso::coreos().with("images/pxeboot/rootfs.img", vec![1; (mebibytes << 20) as usize]).bytes();
    fleet.write("live.iso", &iso);
    measure::let_files_age();

    let state = Folder::new();
    let mut server = Server::start(&["serve", fleet.root(), "--boot-port=0", "--state-dir", state.root()]).ready();
    let boot = Client::plain(server.daemon.logged("listening")["boot"].as_str().unwrap().parse().unwrap());
    let machines = |words: &[&str]| {
        mcs(&[&["machines", words[0], fleet.root(), "--state-dir", state.root()], &words[1..]].concat())
    };
    machines(&["install", "--all", "--yes"]).ok();
    let path_of = |number| {
        let made = || Some(machines(&["iso", &format!("m{number}")])).filter(|made| made.code == Some(0));
        wait_for("an ISO", made).stdout.lines().next().unwrap().replace(&boot.url(""), "")
    };
    let own: Vec<_> = (0..AT_ONCE).map(path_of).collect();
    let plain = vec!["/assets/os/0/live.iso".to_owned(); AT_ONCE];

    let process = server.daemon.child.id();
    let cpu_ms_of = |paths: &[String]| {
        let all_begun = Barrier::new(AT_ONCE);
        let round = Round::of(process, AT_ONCE, AT_ONCE, |number| {
            rustix::process::nice(10).unwrap();
            let body = begin(&boot, &paths[number], &[]);
            all_begun.wait();
            Some(drain(body) as usize).filter(|bytes| *bytes == iso.len())
        });
        assert_eq!(round.failures, 0);
        round.cpu_ms
    };
    std::fs::write(format!("/proc/{process}/clear_refs"), "5").unwrap();
    let before = peak_mib(process);
    cpu_ms_of(&own);
    let added = peak_mib(process) - before;
    let (of_own, of_plain): (Vec<_>, Vec<_>) = (0..ISO_ROUNDS).map(|_| (cpu_ms_of(&own), cpu_ms_of(&plain))).unzip();
    let [of_own, of_plain] = [of_own, of_plain].map(median);

    println!("\n{AT_ONCE} machines' ISOs of {mebibytes} MiB at once, as the median of {ISO_ROUNDS} rounds");
    println!("{of_own:.1} ms of CPU for each, and {of_plain:.1} for the plain image");
    target("MiB added", added, 30.0);
    target("CPU, against the plain image", of_own / of_plain, 1.1);
}

/// Returns the body, unread.
fn begin(client: &Client, path: &str, headers: &[&str]) -> impl Read + use<> {
    let socket = TcpStream::connect(client.address).unwrap();
    let stream = client.open(socket, &format!("GET {path} HTTP/1.1"), headers, "").unwrap();
    let mut response = BufReader::with_capacity(256 << 10, stream);
    let head: Vec<_> = response.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].starts_with("HTTP/1.1 20"), "{head:?}");
    response
}

fn drain(mut body: impl Read) -> u64 {
    io::copy(&mut body, &mut io::sink()).unwrap()
}

fn start_nginx(fleet: &Folder, work: &Folder) -> (Daemon, Client) {
    fleet.set_mode("", 0o755);
    let (port, root, rootfs) = (free_port(), work.root(), fleet.path("rootfs"));
    let spill =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {root}/spill;"));
    let config = format!(
        "daemon off; worker_processes auto; pid {root}/pid; error_log stderr; events {{}}
         http {{ {} access_log {root}/access.log; sendfile off;
           server {{ listen 127.0.0.1:{port}; location = {PATH} {{ alias {rootfs}; }} }} }}",
        spill.concat()
    );
    let daemon = Daemon::start(command("nginx", &["-e", "stderr", "-c", &work.write("nginx.conf", config)]));
    let client = Client::plain(([127, 0, 0, 1], port).into());
    wait_until("nginx", || client.send(&format!("HEAD {PATH} HTTP/1.1"), &[], "").is_ok());
    (daemon, client)
}
