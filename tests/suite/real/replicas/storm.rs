//! Many installations and a rollout behind HAProxy, while replicas are killed and the database crashes.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::pair::{BEHIND, copy_of_the_files};
use crate::machines::rack::credential_of;
use crate::machines::site::{Running, Site, credential, mac};
use crate::netboot::Script;
use crate::support::client::{Client, Response, accept};
use crate::support::objects::contents;
use crate::support::postgres::Postgres;
use crate::support::process::{Daemon, command, free_port};
use crate::support::{Folder, wait_until};

const AT_ONCE: usize = 48;
const LONGEST_STORM: Duration = Duration::from_mins(15);
const PAUSE: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "variant: flatcar
version: 1.0.0
storage:
  files:
    - path: /etc/hostname
      contents: {inline: '{{ name }}'}
";

/// The machines are numbered from 1: first those that are armed, then the rollout's, and then those to be left alone.
#[derive(Clone, Copy)]
struct Sizes {
    armed: usize,
    in_rollout: usize,
    left_alone: usize,
}

struct Replica {
    site: Site,
    secure_port: u16,
    boot_port: u16,
    running: Option<Running>,
}

/// These are the machines, which know only the balancer's address.
struct Hall {
    https: Client,
    boot: Client,
    deadline: Instant,
    is_over: AtomicBool,
    /// Each machine is here once for each time that its disk was erased.
    erased: Mutex<Vec<usize>>,
    ready: AtomicUsize,
    turned_away_as_behind: AtomicUsize,
}

#[test]
#[ignore = "needs PostgreSQL and HAProxy"]
fn long_three_replicas_install_each_machine_once_through_kills_stale_files_and_a_crash() {
    let armed = std::env::var("MCS_STORM_MACHINES").map_or(2000, |count| count.parse().unwrap());
    let sizes = Sizes { armed, in_rollout: armed / 20, left_alone: armed / 20 };
    let due = sizes.armed + sizes.in_rollout;
    let mut postgres = Postgres::start();
    let folder = Folder::new();
    let mut replicas = [false, false, true].map(|is_stale| Replica::new(&postgres, sizes, is_stale));
    for replica in replicas.iter_mut().rev() {
        replica.start(&folder);
    }
    let operator = copy_of_the_files(&postgres, "");
    write_files(&operator, sizes, false);
    let (_balancer, hall) = Hall::behind_a_balancer(&replicas, &folder);

    operator.machines("install", &["--where", "part=armed", "--yes"]).ok();
    operator.command(&["rollout", "start"], &["--where", "part=rollout", "--batch", "20", "--yes"]).ok();
    let next = AtomicUsize::new(1);
    std::thread::scope(|scope| {
        let _ends_the_machines = Ending(&hall.is_over);
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                for number in numbers.take_while(|number| *number <= sizes.armed) {
                    hall.boot_until_installed(number, PAUSE);
                }
            });
        }
        for number in sizes.armed + 1..=due {
            let hall = &hall;
            scope.spawn(move || hall.boot_until_installed(number, 20 * PAUSE));
        }
        scope.spawn(|| {
            for number in (due + 1..=due + sizes.left_alone).cycle().take_while(|_| hall.pause(PAUSE)) {
                assert_eq!(hall.installer_for(number), None, "w{number} is not armed");
            }
        });

        for tenth in 1..10 {
            hall.wait_for_ready(due * tenth / 10);
            let replica = &mut replicas[tenth % 3];
            replica.running = None;
            if tenth % 4 == 0 {
                postgres.crash();
                hall.pause(10 * PAUSE);
            }
            replica.start(&folder);
            if tenth % 4 == 0 {
                postgres.resume();
            }
        }
        hall.wait_for_ready(due);
    });

    let status = operator.command(&["rollout", "wait"], &["--output=json"]).json();
    assert_eq!((&status["state"], &status["counts"]["done"]), (&json!("done"), &json!(sizes.in_rollout)));
    let mut erased = hall.erased.into_inner();
    erased.sort_unstable();
    assert_eq!(erased, (1..=due).collect::<Vec<_>>());
    for (number, machine) in (1..).zip(operator.list()) {
        let is_as_reported = number > due || machine["state"] == "ready";
        assert!(is_as_reported && machine["armed"] == false && machine["outdated"] == false, "{machine}");
    }
    assert!(hall.turned_away_as_behind.into_inner() > 0);
}

/// The stale files have another disk for a tenth of the machines, and other hardware for those to be left alone.
fn write_files(site: &Site, sizes: Sizes, is_stale: bool) {
    let due = sizes.armed + sizes.in_rollout;
    let row = |number: usize| {
        let part = ["armed", "rollout", "alone"][usize::from(number > sizes.armed) + usize::from(number > due)];
        let disk = if is_stale && number.is_multiple_of(10) { "/dev/stale" } else { "/dev/right" };
        let hardware = if is_stale && number > due { number + 100_000 } else { number };
        format!("w{number},{},metal,{disk},{part}\n", mac(hardware))
    };
    let rows: String = (1..=due + sizes.left_alone).map(row).collect();
    site.files.write("fleet/hosts.csv", format!("name,mac,pool,installDisk,part\n{rows}"));
    site.files.write("fleet/host.tmpl.bu", TEMPLATE);
    site.files.write("fleet/fleet.yaml", site.files.read("fleet/fleet.yaml").replace("base.ign", "host.tmpl.bu"));
}

impl Replica {
    fn new(postgres: &Postgres, sizes: Sizes, is_stale: bool) -> Self {
        let site = copy_of_the_files(postgres, "");
        write_files(&site, sizes, is_stale);
        Self { site, secure_port: free_port(), boot_port: free_port(), running: None }
    }

    /// The first to start makes the certificates that all use.
    fn start(&mut self, shared: &Folder) {
        _ = std::fs::create_dir(shared.path("certs"));
        _ = std::os::unix::fs::symlink(shared.path("certs"), self.site.files.path("certs"));
        let ports = [format!("--secure-port={}", self.secure_port), format!("--boot-port={}", self.boot_port)];
        self.running = Some(self.site.serve(&[&ports[0], &ports[1]]));
    }
}

struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Hall {
    fn behind_a_balancer(replicas: &[Replica], folder: &Folder) -> (Daemon, Self) {
        let mut config = "defaults\n mode tcp\n balance roundrobin\n retries 3\n option redispatch 1\n".to_owned();
        config += " timeout connect 2s\n timeout client 60s\n timeout server 60s\n";
        let mut listen = |port_of: fn(&Replica) -> u16| {
            let port = free_port();
            config += &format!("listen port{port}\n bind 127.0.0.1:{port}\n");
            for port in replicas.iter().map(port_of) {
                config += &format!(" server port{port} 127.0.0.1:{port} check inter 300ms fall 1 rise 1\n");
            }
            ([127, 0, 0, 1], port).into()
        };
        let hall = Self {
            https: Client::secure(listen(|replica| replica.secure_port), &folder.read("certs/ca.crt")),
            boot: Client::plain(listen(|replica| replica.boot_port)),
            deadline: Instant::now() + LONGEST_STORM,
            is_over: AtomicBool::default(),
            erased: Mutex::default(),
            ready: AtomicUsize::default(),
            turned_away_as_behind: AtomicUsize::default(),
        };
        let balancer =
            Daemon::start(command("haproxy", &["-db", "-n", "400", "-f", &folder.write("haproxy.cfg", config)]));
        wait_until("HAProxy", || std::net::TcpStream::connect(hall.boot.address).is_ok());
        (balancer, hall)
    }

    /// Returns whether the storm goes on.
    fn pause(&self, span: Duration) -> bool {
        std::thread::sleep(span);
        !self.is_over.load(Relaxed) && Instant::now() < self.deadline
    }

    fn wait_for_ready(&self, count: usize) {
        while self.ready.load(Relaxed) < count {
            assert!(self.pause(PAUSE), "only {} machines are ready", self.ready.load(Relaxed));
        }
    }

    /// A machine that is sent to its disk is restarted after `rest`.
    fn boot_until_installed(&self, number: usize, rest: Duration) {
        let _ends_the_storm_on_a_panic = OnPanic(&self.is_over);
        let installer = loop {
            if let Some(installer) = self.installer_for(number) {
                break installer;
            }
            assert!(self.pause(rest), "w{number} got no installer");
        };
        let send = |line: &str, credential: &str, body: &str| {
            let headers = [&*format!("Authorization: Bearer {credential}"), "User-Agent: curl/8.0"];
            let answer = self.insist(|| self.https.send(line, &headers, body));
            assert_eq!(answer.status, 204, "w{number}, {line}: {}", answer.text());
        };
        send("GET /report HTTP/1.1", &installer, "");
        self.erased.lock().push(number);
        send("POST /report HTTP/1.1", &installer, "result=ok");
        assert_eq!(self.installer_for(number), None, "w{number} is installed twice");

        let line = format!("GET /config?mac={} HTTP/1.1", mac(number));
        let config = self.insist(|| self.https.send(&line, &[&accept("3.4.0")], "")).json();
        assert_eq!(contents(&config, "/etc/hostname"), Some(format!("w{number}")));
        send("POST /report HTTP/1.1", &credential(&config), "result=ok");
        self.ready.fetch_add(1, Relaxed);
    }

    /// Boots the machine from the network. Returns its installer's credential, unless it is sent to its disk.
    fn installer_for(&self, number: usize) -> Option<String> {
        let get = |path: &str| self.boot.send(&format!("GET {path} HTTP/1.1"), &["User-Agent: iPXE/1.21.1"], "");
        loop {
            let script =
                Script(get(&format!("/ipxe?mac={}", mac(number))).map(|answer| answer.text()).unwrap_or_default());
            self.turned_away_as_behind.fetch_add(usize::from(script.0.contains(BEHIND)), Relaxed);
            if script.boots_from_disk() {
                return None;
            }
            let path = script.argument("ignition.config.url").and_then(|url| Some(&url[url.find("/pointer")?..]));
            if let Some(answer) = path.and_then(|path| get(path).ok()).filter(|answer| answer.status == 200) {
                let installer: Value = answer.json();
                assert!(!installer.to_string().contains("stale"), "w{number} gets a disk that nobody confirmed");
                return Some(credential_of(&installer));
            }
            if !self.pause(PAUSE) {
                return None;
            }
        }
    }

    /// Asks again as the scripts on a machine do, for as long as there is no final answer.
    fn insist(&self, ask: impl Fn() -> io::Result<Response>) -> Response {
        loop {
            match ask() {
                Ok(answer) if answer.status < 500 && answer.status != 429 => return answer,
                _ => assert!(self.pause(3 * PAUSE), "a request got no answer"),
            }
        }
    }
}

struct OnPanic<'a>(&'a AtomicBool);

impl Drop for OnPanic<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), Relaxed);
    }
}
