//! Inputs that are large in one direction: `cargo bench --bench growth -- [pools|overlays|modes|idle|zeros]`.

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use measure::{cpu_ms, let_files_age, median, milliseconds, peak_mib, target};
use serde_json::{Value, json};
use support::objects::*;
use support::process::mcs;
use support::server::Server;
use support::workload::stock_config;
use support::{Folder, base64, wait_until};

fn main() {
    measure::run_parts(&[("pools", pools), ("overlays", overlays), ("modes", modes), ("idle", idle), ("zeros", zeros)]);
}

/// Returns the server, its directory, and the seconds until it was ready.
fn serve(objects: impl IntoIterator<Item = Value>) -> (Server, Folder, f64) {
    let folder = Folder::new();
    for (index, object) in objects.into_iter().enumerate() {
        folder.put(&format!("{}/{index}.json", index / 500), &object);
    }
    let_files_age();
    let start = Instant::now();
    let server = Server::start(&["serve", folder.root()]).ready();
    (server, folder, start.elapsed().as_secs_f64())
}

fn peak(server: &Server) -> f64 {
    peak_mib(server.daemon.child.id())
}

fn pools() {
    for (count, base, most) in [(50, stock_config(1, 1), 45.0), (2000, with_file("/etc/base", ""), 100.0)] {
        let own = (1..count).map(|index| {
            machine_config(&format!("p{index}"), &format!("p{index}"), with_file("/etc/own", &index.to_string()))
        });
        let (server, _folder, ready) = serve([machine_config("base", "worker", base)].into_iter().chain(own));
        println!("       {count} pools: ready in {ready:.2} s, at {:.1} MiB", peak(&server));
        let waits = (1..count).map(|index| {
            let start = Instant::now();
            assert_eq!(server.https.boot(&format!("p{index}"), "3.5.0").status, 200);
            milliseconds(start)
        });
        println!("       the first request of a pool takes {:.1} ms", median(waits));
        target(&format!("MiB at the peak, once each of the {count} pools has booted a node"), peak(&server), most);
    }
}

/// Returns the median time of a request that is not the first.
fn request_ms(server: &Server, query: &str) -> f64 {
    median((0..9).map(|_| {
        let start = Instant::now();
        assert_eq!(server.http.boot(query, "3.5.0").status, 200);
        milliseconds(start)
    }))
}

fn overlays() {
    let large = |count: usize| {
        let files: Vec<_> = (0..count).map(|index| file(&format!("/etc/own/{index}"), "text")).collect();
        host_config(&format!("h{count}"), json!({"hostnames": [format!("h{count}")]}), with_files(&files))
    };
    let (server, _folder, _) = serve([worker(""), large(2000), large(20_000)]);
    let [small, big] = ["worker?hostname=h2000", "worker?hostname=h20000"].map(|query| request_ms(&server, query));
    target(&format!("a request whose overlay has 20,000 files, over the {small:.1} ms for 2,000"), big / small, 15.0);
    let slowest = std::thread::scope(|scope| {
        let requests: Vec<_> =
            (0..10).map(|_| scope.spawn(|| server.http.boot("worker?hostname=h20000", "3.5.0"))).collect();
        let mut slowest = 0.0_f64;
        while !requests.iter().all(|request| request.is_finished()) {
            let start = Instant::now();
            assert_eq!(server.http.get("/healthz", &[]).status, 200);
            slowest = slowest.max(milliseconds(start));
            std::thread::sleep(Duration::from_millis(5));
        }
        slowest
    });
    target("milliseconds for the slowest /healthz beside ten such requests", slowest, 100.0);

    let [few, many] = [100, 1000].map(|count| {
        let matching = |index| {
            host_config(
                &format!("h{index}"),
                json!({"addresses": ["127.0.0.1"]}),
                with_file(&format!("/etc/{index}"), ""),
            )
        };
        let (server, _folder, _) = serve([worker("")].into_iter().chain((0..count).map(matching)));
        request_ms(&server, "worker")
    });
    target(&format!("1,000 HostConfigs that match one address, over the {few:.1} ms for 100"), many / few, 15.0);
}

fn modes() {
    let folder = Folder::new();
    let [few, many] = [2000, 20_000].map(|count| {
        let files: Vec<_> = (0..count).map(|index| json!({"path": format!("/etc/{index}"), "mode": 644})).collect();
        let path = folder.write(
            &format!("{count}.yaml"),
            serde_saphyr::to_string(&machine_config("a", "worker", with_files(&files))).unwrap(),
        );
        median((0..5).map(|_| {
            let start = Instant::now();
            assert!(mcs(&["validate", &path]).stdout.contains(&count.to_string()));
            milliseconds(start)
        }))
    });
    target(&format!("`validate` with 20,000 decimal modes, over the {few:.0} ms for 2,000"), many / few, 12.0);
}

fn idle() {
    const WATCHED: Duration = Duration::from_secs(10);
    for (count, most) in [(5000, 1.0), (50_000, 3.0)] {
        let host = |index| {
            host_config(&format!("h{index}"), json!({"hostnames": [format!("h{index}")]}), with_file("/etc/own", ""))
        };
        let (server, folder, _) = serve([worker("first")].into_iter().chain((1..count).map(host)));
        std::thread::sleep(Duration::from_secs(3));
        let before = cpu_ms(server.daemon.child.id());
        std::thread::sleep(WATCHED);
        let percent = (cpu_ms(server.daemon.child.id()) - before) / WATCHED.as_millis() as f64 * 100.0;
        target(&format!("percent of a core while idle with {count} files"), percent, most);
        let start = Instant::now();
        folder.put("0/0.json", &worker("second"));
        wait_until("the change", || {
            contents(&server.http.boot("worker", "3.5.0").json(), "/etc/motd").unwrap() == "second"
        });
        target("seconds until a change to one of them is served", start.elapsed().as_secs_f64(), 2.0);
    }
}

fn zeros() {
    let mut packed = Vec::new();
    let zeros = std::io::Read::take(std::io::repeat(0), 64 << 20);
    std::io::copy(&mut flate2::read::GzEncoder::new(zeros, flate2::Compression::best()), &mut packed).unwrap();
    let contents = json!({"source": format!("data:;base64,{}", base64(packed)), "compression": "gzip"});
    let (server, _folder, ready) =
        serve([machine_config("a", "worker", with_files(&[json!({"path": "/var/zeros", "contents": contents})]))]);
    let start = Instant::now();
    assert_eq!(server.https.boot("worker", "3.5.0").status, 200);
    target("seconds to start and serve 64 MiB of gzipped zeros", ready + start.elapsed().as_secs_f64(), 2.0);
    target("MiB at the peak", peak(&server), 200.0);
    let start = Instant::now();
    let bytes = server.http.boot("worker", "2.2.0").body.len();
    let (seconds, peak) = (start.elapsed().as_secs_f64(), peak(&server));
    println!("       spec 2.2 needs them expanded: {} MiB in {seconds:.1} s, at a peak of {peak:.0} MiB", bytes >> 20);
}
