//! An emulated Debian machine with systemd, in a network namespace of its own.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::images::{Images, prepared};
use super::package;
use crate::real::network::Machine;
use crate::support::process::{Daemon, command, run};
use crate::support::{Folder, base64, in_repository};

/// The guest's address on the cluster's network, where the test is 10.0.0.1.
pub const NODE: &str = "10.0.0.15";
/// The guest's address on the machines' network, where the test is 192.0.2.2.
pub const BOOT_SERVER: &str = "192.0.2.1";
/// The emulator is slow, and the cores may be shared with much else.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
const NETWORKS: &str = "set -e
    for tap in cluster machines; do ip tuntap add $tap mode tap && ip link set $tap up; done
    ip address add 10.0.0.1/24 dev cluster
    ip address add 192.0.2.2/24 dev machines
    ip route add 10.1.0.0/24 via 10.0.0.15";

pub struct Guest {
    _emulator: Daemon,
}

impl Guest {
    /// The package lies in the guest's /srv. `test` runs in the namespace, as does whatever it starts.
    pub fn with(test: impl FnOnce(&Self) + Send) {
        let work = Folder::new();
        Images::open().export(&work.path("images"));
        package::build(&work.path("srv"));
        run(command(&in_repository("tests/node/build"), &[prepared(), work.root()]), b"").ok();
        let network = Machine::server();
        network.shell(NETWORKS);
        let namespace = File::open(format!("/proc/{}/ns/net", network.0.child.id())).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
                test(&Self::boot(&work));
            });
        });
    }

    fn boot(work: &Folder) -> Self {
        let mut emulator = Daemon::start(command(&in_repository("tests/node/boot"), &[work.root()]));
        wait_patiently("the guest's shell", || {
            assert!(emulator.child.try_wait().unwrap().is_none(), "{}", emulator.stdout());
            send("true").is_ok()
        });
        Self { _emulator: emulator }
    }

    /// Runs a bash script as root, which must succeed, and returns all that it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let printed = send(script).unwrap();
        printed.strip_suffix("exit 0\n").unwrap_or_else(|| panic!("{script}\n--- printed:\n{printed}")).into()
    }

    pub fn write(&self, folder: &str, files: &[(&str, impl AsRef<[u8]>)]) {
        let mut script = format!("mkdir -p {folder} && cd {folder}\n");
        for (name, text) in files {
            script += &format!("echo {} | base64 -d > {name}\n", base64(text));
        }
        self.shell(&script);
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = send("journalctl -n 60 -o cat | cut -c -400; tail -n 15 /var/log/pods/*/*/*.log");
            eprintln!("--- the guest's logs\n{}", logs.unwrap_or_else(|error| error.to_string()));
        }
    }
}

fn send(script: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect((NODE, 23))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(script.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let mut printed = Vec::new();
    stream.read_to_end(&mut printed)?;
    Ok(String::from_utf8_lossy(&printed).into())
}

#[track_caller]
pub fn wait_patiently(what: &str, mut holds: impl FnMut() -> bool) {
    eprintln!("waiting for {what}");
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_secs(2));
    }
}
