//! A boot storm against us, a bare loop, nginx and optionally the Go server, side by side:
//! `cargo bench --bench storm -- [--go-server PATH] [--previous PATH] [--only TEXT] [--chart FILE.svg]`.

mod bare;
mod chart;
mod contestants;
mod ignition;
#[path = "../measure/mod.rs"]
mod measure;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::os::unix::process::CommandExt;

use clap::Parser;
use contestants::{Contestant, Site};
use measure::{Round, median, peak_mib, target};
use support::Folder;
use support::objects::write_tree;
use support::pki::Ca;

const ROUNDS: usize = 5;
const AT_ONCE: usize = 16;

#[derive(Parser)]
struct Flags {
    /// OpenShift's machine-config-server. It binds every interface, so the run moves into a network namespace
    #[arg(long)]
    go_server: Option<String>,
    /// An earlier build of this server, to compare with
    #[arg(long)]
    previous: Option<String>,
    /// Run only the scenarios with this in their name
    #[arg(long, default_value = "")]
    only: String,
    /// Draw the CPU figures into this SVG file
    #[arg(long)]
    chart: Option<String>,
    /// Serve this installer's tree, with its `kubeconfig`, instead of the built-in workload
    #[arg(long)]
    tree: Option<String>,
    #[arg(long, hide = true, num_args = 2)]
    bare: Vec<String>,
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    isolated: bool,
}

/// A scenario, a server, and its CPU for one boot.
type Figure = (&'static str, &'static str, f64);

fn main() {
    let flags = Flags::parse();
    if let [port, folder] = &flags.bare[..] {
        return bare::serve(port.parse().unwrap(), folder);
    }
    // `cargo test --all-targets` runs this too.
    if !flags.bench {
        return;
    }
    if flags.go_server.is_some() && !flags.isolated {
        let mut unshare = std::process::Command::new("unshare");
        unshare.args(
            (!rustix::process::geteuid().is_root())
                .then_some("--map-current-user")
                .map(|user| [user, "--keep-caps"])
                .into_iter()
                .flatten(),
        );
        unshare.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@" --isolated"#]).args(std::env::args());
        panic!("cannot enter a network namespace: {}", unshare.exec());
    }
    support::process::raise_descriptor_limit();
    println!("| Scenario | Server | CPU a boot, ms | Boots a second | p50, ms | p99, ms | Bytes | Peak, MiB |");
    println!("|---|---|--:|--:|--:|--:|--:|--:|");
    let all =
        ["RSA, Ignition", "ECDSA, Ignition", "ECDSA, gzip, Ignition", "RSA, load", "ECDSA, load", "ECDSA, gzip, load"];
    let scenarios = all.into_iter().filter(|scenario| scenario.contains(&flags.only));
    let figures: Vec<_> = scenarios.flat_map(|scenario| compare(scenario, &flags)).collect();
    println!();
    judge(&figures);
    if flags.only.is_empty() {
        surge(&flags);
    }
    flags.chart.iter().for_each(|path| std::fs::write(path, chart::draw(&figures)).unwrap());
}

fn site(scenario: &str, flags: &Flags) -> Site {
    let (ca, files) = (Ca::new("CA"), Folder::new());
    let leaf = if scenario.starts_with("RSA") { ca.rsa_leaf() } else { ca.leaf() };
    let tree = match &flags.tree {
        Some(tree) => [
            "bootstrap".into(),
            format!("--server-basedir={tree}"),
            format!("--bootstrap-kubeconfig={tree}/kubeconfig"),
        ],
        None => write_tree(&files, support::workload::stock_config(1, 1)),
    };
    let cluster = serde_json::json!({"server": "https://api-int.example.com:6443", "certificate-authority-data": support::base64(&ca.pem)});
    files.put("kubeconfig", &serde_json::json!({"clusters": [{"name": "local", "cluster": cluster}]}));
    let path = if scenario.contains("gzip") { "/config/master?compress=gzip" } else { "/config/master" };
    Site { arguments: [&tree[..], &leaf.install(&files)].concat(), ca, files, path }
}

/// The servers take turns, so that a slow minute falls on all of them.
fn compare(scenario: &'static str, flags: &Flags) -> Vec<Figure> {
    let site = site(scenario, flags);
    let ours = site.ours();
    // Debian's Ignition reads no spec past 3.3.
    site.files.write("body", ours.client.get(site.path, &[&support::client::accept("3.3.0")]).body);
    let previous = flags.previous.iter().map(|program| site.release("previous", program));
    let go = flags.go_server.iter().filter(|_| !scenario.contains("gzip")).map(|program| site.go(program));
    let servers: Vec<_> = [ours, site.bare(), site.nginx()].into_iter().chain(previous).chain(go).collect();
    let turn = |server: &Contestant| match (scenario.ends_with("Ignition"), server.name) {
        (true, "Go") => ignition::run(&site, server, 16),
        (true, _) => ignition::run(&site, server, 120),
        (false, "Go") => run(server, 64, AT_ONCE),
        (false, _) => run(server, 1000, AT_ONCE),
    };
    let rounds: Vec<Vec<_>> = (0..ROUNDS).map(|_| servers.iter().map(turn).collect()).collect();
    let figure = |(index, server): (usize, &Contestant)| {
        assert!(rounds.iter().all(|round| round[index].failures == 0), "{} failed a boot", server.name);
        let typical = |of: fn(&Round) -> f64| median(rounds.iter().map(|round| of(&round[index])));
        let (cpu, rate) = (typical(|round| round.cpu_ms), typical(|round| round.per_second));
        let (p50, p99) = (typical(|round| round.percentile(50)), typical(|round| round.percentile(99)));
        let (name, bytes, peak) = (server.name, rounds[0][index].bytes, peak_mib(server.daemon.child.id()));
        println!("| {scenario} | {name} | {cpu:.2} | {rate:.0} | {p50:.1} | {p99:.1} | {bytes} | {peak:.0} |");
        (scenario, name, cpu)
    };
    servers.iter().enumerate().map(figure).collect()
}

fn judge(figures: &[Figure]) {
    let cpu =
        |scenario, name| figures.iter().find(|figure| (figure.0, figure.1) == (scenario, name)).map(|figure| figure.2);
    for (scenario, other, its_scenario, most) in [
        ("RSA, Ignition", "nginx", "RSA, Ignition", 0.8),
        ("RSA, load", "nginx", "RSA, load", 0.6),
        ("RSA, load", "bare", "RSA, load", 1.05),
        ("ECDSA, gzip, Ignition", "nginx", "ECDSA, Ignition", 0.35),
        ("ECDSA, gzip, load", "nginx", "ECDSA, load", 0.35),
        ("RSA, load", "previous", "RSA, load", 1.0),
        ("RSA, load", "Go", "RSA, load", 0.02),
    ] {
        if let Some((ours, theirs)) = cpu(scenario, "ours").zip(cpu(its_scenario, other)) {
            target(&format!("our CPU ({scenario}) over {other}'s ({its_scenario})"), ours / theirs, most);
        }
    }
}

fn surge(flags: &Flags) {
    let site = site("RSA", flags);
    let ours = site.ours();
    let round = run(&ours, 10_000, 1000);
    target("failures in 10,000 boots, 1,000 at a time", round.failures as f64, 0.0);
    target("their longest wait, in seconds", round.percentile(100) / 1000.0, 10.0);
    println!(
        "       {:.0} boots a second, and a peak of {:.0} MiB",
        round.per_second,
        peak_mib(ours.daemon.child.id())
    );
}

fn run(server: &Contestant, boots: usize, at_once: usize) -> Round {
    Round::run(server.daemon.child.id(), &server.client, |_| server.path.into(), boots, at_once)
}
