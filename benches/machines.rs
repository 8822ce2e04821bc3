//! What recording costs a boot with a check-in: `tests/real-parts --exec cargo bench --bench machines -- [BOOTS]`.
//!
//! The same server answers the same requests with and without `X-Mcs-Check`, which turns only the recording off.
//! It also measures what the commands for one machine cost among many records, a page of the operator API's list, and
//! the status page. Last, it holds PostgreSQL against SQLite.

mod measure;
#[path = "../tests/suite/machines/site.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod site;
#[path = "../tests/support/mod.rs"]
mod support;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use measure::{cpu_ms, median, milliseconds, peak_mib, target};
use site::{Running, Site, mac};
use support::assert_has;
use support::client::{Client, accept};
use support::postgres::{Postgres, empty_schema_in};
use support::process::{mcs, raise_descriptor_limit};
use support::workload::stock_config;

const AT_ONCE: usize = 1000;
const ROUNDS: usize = 5;
const VIEWS: usize = 21;

struct Round {
    cpu_ms: f64,
    per_second: f64,
    failures: usize,
}

fn main() {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    let boots = words.first().map_or(10_000, |count| count.parse().expect("a number of boots"));
    raise_descriptor_limit();
    one_machine_among_many();
    a_page_of_the_list(boots);
    status_page(boots);
    // The smaller the config, the larger the share of recording.
    for (name, config) in [("a config of one file", site::motd("hello")), ("a stock config", stock_config(1, 1))] {
        let site = Site::of(boots);
        site.files.put("fleet/base.ign", &config);
        let server = site.serve(&[]);
        Round::run(&server, boots, &["X-Mcs-Check: 1"]);
        // The two take turns, so that a slow moment falls on both.
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| [Round::run(&server, boots, &[]), Round::run(&server, boots, &["X-Mcs-Check: 1"])])
            .collect();
        println!(
            "       {name}: {:.3} ms of CPU a recorded boot, {:.3} ms an unrecorded one, {:.0} boots a second, {:.0} MiB",
            median(rounds.iter().map(|[with, _]| with.cpu_ms)),
            median(rounds.iter().map(|[_, without]| without.cpu_ms)),
            median(rounds.iter().map(|[with, _]| with.per_second)),
            peak_mib(server.daemon.child.id()),
        );
        let failures: usize = rounds.iter().flatten().map(|round| round.failures).sum();
        let unrecorded = (ROUNDS * boots) as f64 - server.metric("mcs_machine_ready_seconds_count");
        let not_ready = site.list().iter().filter(|machine| machine["state"] != "ready").count();
        let what = format!("failures in {ROUNDS} rounds of {boots} boots, {} at a time", AT_ONCE.min(boots));
        target(&what, (failures + not_ready) as f64 + unrecorded, 0.0);
        let ratio = median(rounds.iter().map(|[with, without]| with.cpu_ms / without.cpu_ms));
        target("CPU for a recorded boot over an unrecorded one", ratio, 1.15);
    }
    postgresql_against_sqlite(boots);
}

/// The config is the smallest, so that the store's share is the largest. The database's own CPU is not the server's.
fn postgresql_against_sqlite(boots: usize) {
    let postgres = Postgres::start();
    let sites = [None, Some(empty_schema_in(&postgres.url()))].map(|state_url| Site { state_url, ..Site::of(boots) });
    let servers = sites.each_ref().map(|site| site.serve(&[]));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| servers.each_ref().map(|server| Round::run(server, boots, &[]))).collect();
    for (column, store) in ["SQLite", "PostgreSQL"].into_iter().enumerate() {
        println!(
            "       {store}: {:.3} ms of CPU a recorded boot, {:.0} boots a second, {:.0} MiB",
            median(rounds.iter().map(|round| round[column].cpu_ms)),
            median(rounds.iter().map(|round| round[column].per_second)),
            peak_mib(servers[column].daemon.child.id()),
        );
    }
    let failures: usize = rounds.iter().flatten().map(|round| round.failures).sum();
    let not_ready = sites[1].list().iter().filter(|machine| machine["state"] != "ready").count();
    target("failures with either store", (failures + not_ready) as f64, 0.0);
    let ratio = median(rounds.iter().map(|[sqlite, postgres]| postgres.cpu_ms / sqlite.cpu_ms));
    target("CPU for a recorded boot with PostgreSQL over SQLite", ratio, 1.3);

    let _frozen = postgres.freeze();
    let path = |number: usize| format!("/config?mac={}", mac(number + 1));
    let configs = measure::Round::run(servers[1].daemon.child.id(), &servers[1].https, path, boots, 8);
    target("configs that failed while PostgreSQL hangs", configs.failures as f64, 0.0);
    target("ms for the slowest of them", configs.percentile(100), 500.0);
}

/// Both inventories have one row, so that only the store differs. A command that reads no store is taken off each time.
fn one_machine_among_many() {
    let sites = [100, 100_000].map(|records| {
        let site = Site::of(records);
        site.machines("adopt", &["--all"]).ok();
        site.files.write("fleet/hosts.csv", format!("name,mac,pool\nw1,{},metal\n", mac(1)));
        site
    });
    let time = |site: &Site, verb: &str, arguments: &[&str]| {
        let start = Instant::now();
        site.machines(verb, arguments);
        milliseconds(start)
    };
    for verb in ["show", "wait"] {
        let rounds: Vec<_> = (0..200)
            .map(|_| [time(&sites[0], verb, &["w1"]), time(&sites[1], verb, &["w1"]), time(&sites[0], "show", &[])])
            .collect();
        let [few, many, start_up] = [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        println!(
            "       {verb}: {few:.2} ms with 100 records and {many:.2} ms with 100,000, of which {start_up:.2} start it"
        );
        target(&format!("`machines {verb}` with 100,000 records over 100"), (many - start_up) / (few - start_up), 2.0);
    }
}

/// Each machine has booted, so it has a full record. The times are the client's, with a new TLS connection for each.
fn a_page_of_the_list(machines: usize) {
    let site = Site::of(machines);
    let token =
        mcs(&["operator", "add", "bench", "--role=view", "--operators-file", &site.files.path("operators")]).ok();
    let header = format!("Authorization: Bearer {}", token.trim());
    let mut server = site.serve(&["--operator-port=0", "--operators-file=operators"]);
    let address = server.daemon.logged("listening")["operator"].as_str().unwrap().parse().unwrap();
    let api = Client::secure(address, &site.files.read("certs/ca.crt"));
    assert_eq!(Round::run(&server, machines, &[]).failures, 0);

    let mut times = Vec::new();
    let mut listed = 0;
    let mut after = Some(String::new());
    while let Some(place) = after {
        let start = Instant::now();
        let answer = api.get(&format!("/api/v1/machines?state=ready&after={place}"), &[&header]);
        times.push(milliseconds(start));
        let page = answer.json();
        listed += page["machines"].as_array().unwrap().len();
        after = page["next"].as_str().map(String::from);
        // This keeps a fleet of any size within an operator's rate.
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert_eq!(listed, machines);
    println!(
        "       the list: {} pages, of which the first, which reads the inventory, took {:.0} ms",
        times.len(),
        times[0]
    );
    target(&format!("ms for a page of the API's list of {machines} machines"), median(times), 100.0);
}

/// Each machine has booted and checked in, so that its record is as large as a real one.
fn status_page(machines: usize) {
    let site = Site::of(0);
    let row = |n: usize| format!("w{n},{},TAG{n},metal,10.0.{}.{},r{}\n", mac(n), n / 250, n % 250 + 1, n / 40);
    let rows: String = (1..=machines).map(row).collect();
    site.files.write("fleet/hosts.csv", format!("name,mac,serial,pool,ip,rack\n{rows}"));
    site.files.write("fleet/fleet.yaml", format!("{}  showColumns: [ip, rack]\n", site::FLEET));
    let server = site.serve(&[]);
    assert_eq!(Round::run(&server, machines, &[]).failures, 0);
    for query in ["", "?sort=since&page=50", "?sort=address&order=desc", "?q=5254.0000.0001", "?machine=w1"] {
        let view = || {
            let start = Instant::now();
            let page = server.admin.get(&format!("/{query}"), &[]);
            let took = milliseconds(start);
            assert_has(&page.text(), &["checked in, with no failed unit"]);
            took
        };
        let what = format!("ms for the status page /{query} with {machines} machines");
        target(&what, median(std::iter::repeat_with(view).take(VIEWS)), 100.0);
    }
}

impl Round {
    fn run(server: &Running, boots: usize, headers: &[&str]) -> Self {
        let (next, failures, process) = (AtomicUsize::new(1), AtomicUsize::new(0), server.daemon.child.id());
        let (cpu_before, start) = (cpu_ms(process), Instant::now());
        std::thread::scope(|scope| {
            for _ in 0..AT_ONCE.min(boots) {
                scope.spawn(|| {
                    while let Some(number) =
                        Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number <= boots)
                    {
                        if boot(server, number, headers).is_none() {
                            failures.fetch_add(1, Ordering::Relaxed);
                        }
                    }
                });
            }
        });
        Self {
            cpu_ms: (cpu_ms(process) - cpu_before) / boots as f64,
            per_second: boots as f64 * 1000.0 / milliseconds(start),
            failures: failures.into_inner(),
        }
    }
}

/// A boot is two TLS connections: one for the config, and one for the report.
fn boot(server: &Running, number: usize, headers: &[&str]) -> Option<()> {
    let send =
        |line: &str, header: &str, body: &str| server.https.send(line, &[&[header], headers].concat(), body).ok();
    let config = send(&format!("GET /config?mac={} HTTP/1.1", mac(number)), &accept("3.5.0"), "")?;
    // Parsing the whole config would take more CPU than the server does.
    let text = std::str::from_utf8(&config.body).ok()?;
    let start = text.rfind(r#"{"path":"/etc/mcs-check-in/credential""#)?;
    let file: serde_json::Value = serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()?;
    let credential = site::credential(&serde_json::json!({"storage": {"files": [file]}}));
    let answer = send("POST /report HTTP/1.1", &format!("Authorization: Bearer {credential}"), "result=ok")?;
    (answer.status == 204).then_some(())
}
