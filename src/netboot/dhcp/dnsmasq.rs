//! One run of dnsmasq, which ends when this process does, however that happens.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Split};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;
use tracing::{info, warn};

use super::plan::Addressing;
use super::{DhcpError, Ipxe, Plan, config, tftp};
use crate::document::text::printable_words;
use crate::fs::{self, PUBLIC_MODE, about};

/// The kernel forgets a parent-death signal when dnsmasq gives up root. So a shell leads dnsmasq's process group, and
/// kills that group once the pipe from this process closes.
const GUARD: &str = r#"trap '' HUP INT TERM; read -r _; command -p rm -rf -- "$1"; kill -s KILL 0"#;
const START_PATIENCE: Duration = Duration::from_secs(5);

/// dnsmasq's words for each fault that it survives, and what an operator should know.
const TROUBLES: [(&str, &str); 5] = [
    ("no address available", "dnsmasq has no address left to lease; widen the DHCP range"),
    ("no addresses available", "dnsmasq has no address left to lease; widen the DHCP range"),
    ("no leases left", "dnsmasq has no address left to lease; widen the DHCP range"),
    ("no address range available", "dnsmasq is asked from a network that it has no range for"),
    ("failed to write", "dnsmasq cannot write its leases; check the state directory's disk"),
];

pub struct Trouble(pub &'static str);

pub struct Dnsmasq {
    process: Child,
    log: Split<BufReader<ChildStderr>>,
    last_line: String,
    guard: Child,
    /// The folder is locked, which keeps systemd-tmpfiles from clearing it out.
    _folder: (TempDir, File),
}

impl Dnsmasq {
    /// Returns once dnsmasq answers requests.
    pub async fn start(plan: &Plan, ipxe: &Ipxe, lease_file: &Path) -> Result<Self, DhcpError> {
        ipxe.check()?;
        let folder = prepare_folder(plan, ipxe)?;
        let lock = File::open(folder.path())?;
        lock.lock_shared()?;

        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "mcs-dhcp-guard"]).arg(folder.path()).process_group(0);
        let guard = guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = guard.id().ok_or_else(|| io::Error::other("its guard has ended"))?;

        let mut command = Command::new("dnsmasq");
        command.args(["--keep-in-foreground", "--log-facility=-", "--pid-file"]).env("LC_ALL", "C");
        command.arg(with_path("--conf-file=", &folder.path().join("dnsmasq.conf")));
        match plan.addressing {
            Addressing::Elsewhere | Addressing::Proxy(_) => command.arg("--leasefile-ro"),
            Addressing::Lease(_) => command.arg(with_path("--dhcp-leasefile=", &std::path::absolute(lease_file)?)),
        };
        // A user namespace with a single user has nobody else to become.
        if std::fs::read("/proc/self/setgroups").is_ok_and(|policy| policy.starts_with(b"deny")) {
            command.args(["--user=root", "--group="]);
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let spawned = command.process_group(group.cast_signed()).kill_on_drop(true).spawn();
        let mut process = spawned
            .map_err(|error| if error.kind() == ErrorKind::NotFound { DhcpError::NoDnsmasq } else { error.into() })?;
        let log = BufReader::new(process.stderr.take().ok_or_else(|| io::Error::other("it has no log"))?).split(b'\n');

        let mut dnsmasq = Self { process, log, last_line: String::new(), guard, _folder: (folder, lock) };
        let started = async {
            while !dnsmasq.next_line().await?.starts_with("started, version") {}
            Ok::<_, DhcpError>(())
        };
        timeout(START_PATIENCE, started).await.unwrap_or(Ok(()))?;
        info!(pid = dnsmasq.process.id(), interface = plan.interface, "dnsmasq runs");
        Ok(dnsmasq)
    }

    /// Passes dnsmasq's log on to ours until there is trouble, or until it ends. It is safe to cancel.
    pub async fn next_trouble(&mut self) -> Result<Trouble, DhcpError> {
        loop {
            let line = self.next_line().await?;
            if let Some((_, meaning)) = TROUBLES.iter().find(|(words, _)| line.contains(words)) {
                warn!(part = "dnsmasq", "{line}");
                return Ok(Trouble(meaning));
            }
            info!(part = "dnsmasq", "{line}");
        }
    }

    /// Returns once its ports are free.
    pub async fn stop(mut self) {
        _ = self.process.kill().await;
    }

    async fn next_line(&mut self) -> Result<String, DhcpError> {
        // `Child::wait` would close the guard's pipe, so a guard that has died is noticed by asking.
        if self.guard.try_wait()?.is_some() {
            return Err(io::Error::other("the shell that guards it has ended").into());
        }
        let Some(line) = self.log.next_segment().await? else {
            let how = self.process.wait().await?.to_string();
            return Err(DhcpError::Ended { how, said: std::mem::take(&mut self.last_line) });
        };
        let line = printable_words(String::from_utf8_lossy(&line).trim());
        // Only its last words lack the process id. A line of the log reads `dnsmasq-dhcp[7]: …`.
        if let Some((_, message)) = line.split_once("]: ") {
            return Ok(message.to_owned());
        }
        if !line.is_empty() {
            self.last_line = line.trim_start_matches("dnsmasq: ").to_owned();
        }
        Ok(line)
    }
}

/// TFTP gets copies, so that it offers no other file, and so that dnsmasq can read them as the user `nobody`. For that
/// reason too the folder is in /tmp, since TMPDIR is often private.
fn prepare_folder(plan: &Plan, ipxe: &Ipxe) -> Result<TempDir, DhcpError> {
    let made = tempfile::Builder::new().prefix("mcs-dhcp-").tempdir_in("/tmp");
    let folder = made.map_err(|error| about("write in", Path::new("/tmp"), &error))?;
    std::fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
    let root = folder.path().join("tftp");
    tftp::fill(&root, plan, ipxe)?;
    fs::create(&folder.path().join("dnsmasq.conf"), config::for_dnsmasq(plan, &root)?.as_bytes(), PUBLIC_MODE)?;
    Ok(folder)
}

fn with_path(flag: &str, path: &Path) -> OsString {
    let mut argument = OsString::from(flag);
    argument.push(path);
    argument
}

/// Returns dnsmasq's last words with their cure, as the end of a sentence.
pub(super) fn explained(said: &str) -> String {
    let lacks_permission =
        ["Permission denied", "not permitted", "capability"].iter().any(|words| said.contains(words));
    if said.is_empty() {
        String::new()
    } else if lacks_permission {
        format!(": {said}; run as root, or with CAP_NET_ADMIN, CAP_NET_RAW and CAP_NET_BIND_SERVICE")
    } else if said.contains("already in use") {
        format!(": {said}; stop this machine's other DHCP or TFTP server, or add what `--dhcp print` prints to it")
    } else {
        format!(": {said}")
    }
}
