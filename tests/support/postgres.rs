//! Debian's PostgreSQL on a loopback port of its own. It refuses to run as root, so root runs it as `nobody`.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, getuid, kill_process};

use super::process::{Daemon, command, free_port, run};
use super::{Folder, wait_until};

pub const PASSWORD: &str = "hunter2-of-the-database";
const NOBODY: u32 = 65534;
/// SCRAM is slow in a build without optimisation, so only the tests of connecting ask for it.
const RULES: &str = "local all all trust\nhost all all 127.0.0.1/32 password\n";

pub struct Postgres {
    pub port: u16,
    daemon: Option<Daemon>,
    /// This holds the socket, and `data`.
    pub files: Folder,
}

impl Postgres {
    /// The user `mcs` owns the database `mcs`, and is no superuser.
    pub fn start() -> Self {
        let mut postgres = Self { port: free_port(), daemon: None, files: Folder::new() };
        hand_over(postgres.files.root());
        let arguments = ["-D", "data", "-U", "admin", "-E", "UTF8", "--locale=C", "--no-sync"];
        run(postgres.as_its_user("initdb", &arguments), b"").ok();
        postgres.write("pg_hba.conf", RULES);
        postgres.resume();
        postgres.as_admin(&format!("CREATE USER mcs PASSWORD '{PASSWORD}'"));
        postgres.as_admin("CREATE DATABASE mcs OWNER mcs");
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://mcs:{PASSWORD}@127.0.0.1:{}/mcs", self.port)
    }

    /// Writes a file of the data directory.
    pub fn write(&self, name: &str, contents: &str) {
        hand_over(&self.files.write(&format!("data/{name}"), contents));
        self.files.set_mode(&format!("data/{name}"), 0o600);
    }

    #[track_caller]
    pub fn as_admin(&self, statement: &str) -> String {
        sql(&format!("host={} port={} user=admin dbname=postgres", self.files.root(), self.port), statement)
    }

    /// It ends without a checkpoint, so it has to recover as after a crash.
    pub fn crash(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.signal(Signal::QUIT);
            daemon.exit_code();
        }
    }

    pub fn resume(&mut self) {
        let port = self.port.to_string();
        let arguments = ["-D", "data", "-h", "127.0.0.1", "-p", &port, "-k", self.files.root(), "-N", "300"];
        let daemon = Daemon::start(self.as_its_user("postgres", &arguments));
        wait_until("PostgreSQL", || daemon.log().contains("ready to accept connections"));
        self.daemon = Some(daemon);
    }

    /// Until the result is dropped, it accepts connections and answers nothing.
    pub fn freeze(&self) -> Frozen {
        let clients = self.as_admin("SELECT pid FROM pg_stat_activity WHERE usename = 'mcs'");
        let mut processes: Vec<_> = clients.lines().flat_map(|pid| Pid::from_raw(pid.parse().unwrap())).collect();
        processes.extend(self.daemon.iter().map(|daemon| Pid::from_child(&daemon.child)));
        processes.iter().for_each(|process| _ = kill_process(*process, Signal::STOP));
        Frozen(processes)
    }

    fn as_its_user(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = command(&program(name), arguments);
        command.current_dir(self.files.root()).env("LC_ALL", "C");
        if getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    /// A kill would leave its shared memory behind.
    fn drop(&mut self) {
        self.crash();
    }
}

pub struct Frozen(Vec<Pid>);

impl Drop for Frozen {
    fn drop(&mut self) {
        self.0.iter().for_each(|process| _ = kill_process(*process, Signal::CONT));
    }
}

#[track_caller]
pub fn sql(connection: &str, statement: &str) -> String {
    let arguments = ["--no-psqlrc", "--no-align", "--tuples-only", "-d", connection, "-c", statement];
    run(command(&program("psql"), &arguments), b"").ok().trim().into()
}

/// Returns a URL for an empty schema in that database, which is quicker to make than another database.
pub fn empty_schema_in(url: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("site_{}_{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    sql(url, &format!("CREATE SCHEMA {name}"));
    format!("{url}?options=-csearch_path%3D{name}")
}

fn hand_over(path: &str) {
    if getuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// Debian keeps the programs of each version off the path.
fn program(name: &str) -> String {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let found = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
    found.map_or(PathBuf::from(name), |bin| bin.join(name)).to_str().unwrap().into()
}
