//! No failed, cut or mixed config under load, whatever else goes on.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::client::{Client, Response, accept};
use crate::support::objects::*;
use crate::support::pki::Ca;
use crate::support::process::{Daemon, PRODUCT, command, raise_descriptor_limit};
use crate::support::server::{ANY_PORTS, Server, metric};
use crate::support::{Folder, wait_until};
use crate::tokens::KeyFile;

const MASTER: &str = "GET /config/master HTTP/1.1";

/// Its first and its last file say which generation it is.
pub fn generation(number: usize, padding: usize) -> Value {
    with_files(&[
        file("/first", &number.to_string()),
        file("/padding", &"x".repeat(padding)),
        file("/last", &number.to_string()),
    ])
}

#[track_caller]
pub fn generation_of(response: &Response) -> usize {
    let config = response.json();
    let embedded = &json_file(&config, "/etc/mcs-machine-config-content.json")["spec"]["config"];
    let marks = [(&config, "/first"), (&config, "/last"), (embedded, "/first")]
        .map(|(config, path)| contents(config, path).unwrap());
    assert!(marks.iter().all(|mark| *mark == marks[0]), "a mixed config: {marks:?}");
    marks[0].parse().unwrap()
}

/// Boots without pause before, during and after `fault`. Every boot must be whole at the first try.
pub fn under_load(client: &Client, request: &str, fault: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (stop, boots) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let _stop = Stop(&stop);
        for _ in 0..4 {
            scope.spawn(|| {
                let _stop = Stop(&stop);
                while !stop.load(Relaxed) {
                    generation_of(&client.send(request, &[&accept("3.4.0")], "").unwrap());
                    boots.fetch_add(1, Relaxed);
                    std::thread::sleep(Duration::from_millis(10));
                }
            });
        }
        let more_boots = || {
            let target = boots.load(Relaxed) + 12;
            wait_until("boots", || boots.load(Relaxed) >= target || stop.load(Relaxed));
        };
        more_boots();
        fault();
        more_boots();
    });
}

fn master(padding: usize, flags: &[&str]) -> (Server, Folder) {
    Server::of(&[machine_config("a", "master", generation(0, padding))], flags)
}

fn many_idle(address: SocketAddr, count: usize) -> Vec<TcpStream> {
    raise_descriptor_limit();
    (0..count).map(|_| TcpStream::connect(address).unwrap()).collect()
}

/// A download that is under way and that nobody reads.
fn stalled(client: &Client) -> impl Read + use<> {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(16 << 10).unwrap();
    socket.set_tcp_mss(1400).unwrap();
    socket.connect(&client.address.into()).unwrap();
    let mut stream = client.open(socket.into(), MASTER, &[], "").unwrap();
    let mut first = [0];
    stream.read_exact(&mut first).unwrap();
    std::io::Cursor::new(first).chain(stream)
}

#[test]
fn the_config_changes_ten_times_a_second() {
    let (server, manifests) = master(30_000, &[]);
    let tree = Folder::new();
    let bootstrap = Server::start(&write_tree(&tree, generation(0, 30_000)).each_ref().map(String::as_str));
    let churn = || {
        for number in 1..=30 {
            // Written in place, so that half a file can be seen.
            std::fs::write(
                manifests.path("0.json"),
                machine_config("a", "master", generation(number, 30_000)).to_string(),
            )
            .unwrap();
            let config = rendered("rendered-master-1", generation(number, 30_000));
            std::fs::write(tree.path("machine-configs/rendered-master-1.yaml"), config.to_string()).unwrap();
            std::thread::sleep(Duration::from_millis(100));
        }
        for server in [&server, &bootstrap] {
            wait_until("the last change", || generation_of(&server.https.boot("master", "3.4.0")) == 30);
        }
    };
    under_load(&server.https, MASTER, || under_load(&bootstrap.https, MASTER, churn));
}

#[test]
fn certificates_and_keys_rotate_through_half_written_files() {
    let keys = KeyFile::new();
    let (server, _manifests) = master(1000, &keys.enforced());
    let next = Ca::new("next CA");
    let client = Client::secure(server.https.address, &format!("{}{}", server.ca.pem, next.pem));
    under_load(&client, &format!("GET /config/master?token={} HTTP/1.1", keys.token("master", &[])), || {
        let (leaf, all_keys) = (next.leaf(), KeyFile::new().folder.read("keys") + &keys.folder.read("keys"));
        server.files.write("tls.crt", &leaf.chain[..200]);
        keys.folder.write("keys", &all_keys[..20]);
        wait_until("both reports", || server.admin.get("/readyz", &[]).text().matches("last good").count() == 2);
        leaf.install(&server.files);
        keys.folder.write("keys", all_keys);
        wait_until("the recovery", || server.admin.get("/readyz", &[]).text() == "ready\n");
    });
}

#[test]
fn nobody_reads_the_log() {
    let manifests = Folder::new();
    manifests.put("a.json", &machine_config("a", "master", generation(0, 10)));
    let mut daemon = Daemon::start_piped(command(
        PRODUCT,
        &[&["serve", manifests.root()], &ANY_PORTS[..], &["--secure-port=off"]].concat(),
    ));
    let mut log = BufReader::new(daemon.child.stderr.take().unwrap()).lines();
    let listening = log
        .by_ref()
        .flat_map(|line| serde_json::from_str::<Value>(&line.unwrap()))
        .find(|line| line["message"] == "listening");
    let [http, admin] = ["http", "admin"]
        .map(|name| Client::plain(listening.as_ref().unwrap()[name].as_str().unwrap().parse().unwrap()));
    under_load(&http, MASTER, || {
        let burst = "HEAD /config/master HTTP/1.1\r\nHost: a\r\n\r\n".repeat(500) + "HEAD /healthz HTTP/1.1";
        wait_until("dropped lines", || {
            http.send(&burst, &[], "").is_ok() && metric(&admin, "mcs_log_lines_dropped_total") > 0.0
        });
    });
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.exit_code(), Some(0));
}

#[test]
fn two_thousand_connections_idle_and_two_hundred_stall() {
    let (server, _manifests) = master(300_000, &["--write-timeout=3s", "--handshake-timeout=5s"]);
    under_load(&server.https, MASTER, || {
        let idle = many_idle(server.https.address, 2000);
        let _stalled: Vec<_> = (0..200).map(|_| stalled(&server.https)).collect();
        for (reason, count) in [("Idle", 2000.0), ("StalledWrite", 200.0)] {
            wait_until(reason, || {
                server.metric(&format!("mcs_connection_faults_total{{reason=\"{reason}\"}}")) >= count
            });
        }
        assert!(idle.into_iter().all(|mut socket| socket.read(&mut [0]).is_ok_and(|count| count == 0)));
    });
}

#[test]
fn descriptors_run_out() {
    let manifests = Folder::new();
    manifests.put("a.json", &machine_config("a", "master", generation(0, 1000)));
    let limited = command("sh", &["-c", r#"ulimit -n 96 && exec "$0" "$@""#, PRODUCT]);
    let server = Server::launch(limited, &["serve", manifests.root()]);
    under_load(&server.https, MASTER, || {
        let _idle = many_idle(server.https.address, 150);
        manifests.put("a.json", &machine_config("a", "master", generation(1, 1000)));
        wait_until("the change", || generation_of(&server.https.boot("master", "3.4.0")) == 1);
        assert!(server.metric("mcs_connection_waits_total") > 0.0);
    });
}

#[test]
fn a_bare_probe_is_counted_and_not_logged_and_a_huge_header_is_refused() {
    let (server, _manifests) = master(10, &["--max-header-bytes=2048"]);
    drop(many_idle(server.https.address, 20));
    wait_until("the count", || server.metric("mcs_connection_probes_total") == 20.0);
    assert!(!server.daemon.log().contains("peer"));
    assert_eq!(server.http.get("/config/master", &[&format!("X: {}", "a".repeat(3000))]).status, 431);
}

#[test]
fn sigterm_finishes_every_download_that_has_begun() {
    let (mut server, _manifests) = master(300_000, &[]);
    let (slow, _idle) = ([stalled(&server.https), stalled(&server.http)], many_idle(server.https.address, 5));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let error =
                    std::iter::repeat_with(|| server.https.send(MASTER, &[], "").map(|whole| generation_of(&whole)))
                        .find_map(Result::err);
                // A node retries anything that ends before the headers.
                assert_ne!(error.unwrap().kind(), ErrorKind::InvalidData);
            });
        }
        wait_until("boots", || server.metric("mcs_connections_total") > 20.0);
        server.daemon.signal(Signal::TERM);
    });
    assert!(server.daemon.child.try_wait().unwrap().is_none());
    slow.into_iter().for_each(|download| assert_eq!(generation_of(&Response::read(download, false).unwrap()), 0));
    assert_eq!(server.daemon.exit_code(), Some(0));
}

#[test]
fn a_slow_but_steady_reader_is_not_reset() {
    let (server, _manifests) = master(3_000_000, &["--write-timeout=3s"]);
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    socket.connect(&server.http.address.into()).unwrap();
    let mut stream = server.http.open(socket.into(), MASTER, &[], "").unwrap();
    // At this rate a third of the server's send buffer takes longer to drain than the timeout allows.
    let mut start = vec![0; 70 * (16 << 10)];
    for part in start.chunks_mut(16 << 10) {
        stream.read_exact(part).unwrap();
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(generation_of(&Response::read(std::io::Cursor::new(start).chain(stream), false).unwrap()), 0);
}

#[test]
fn sighup_reloads_and_cuts_no_download() {
    let (mut server, _manifests) = master(300_000, &[]);
    let download = stalled(&server.https);
    server.daemon.signal(Signal::HUP);
    server.daemon.logged("reading every file again, as SIGHUP asks");
    assert_eq!(generation_of(&Response::read(download, false).unwrap()), 0);
    assert_eq!(generation_of(&server.https.boot("master", "3.4.0")), 0);
}
