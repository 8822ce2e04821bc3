//! A real systemd as PID 1, over the files that Ignition wrote.

use std::path::{Path, PathBuf};

use crate::support::ignition::Node;
use crate::support::process::{Daemon, command, run};
use crate::support::{Folder, in_repository, wait_until};

pub struct Container {
    init: Daemon,
    files: Folder,
    cgroup: PathBuf,
}

impl Container {
    pub fn boot(node: &Node) -> Self {
        let files = Folder::new();
        for path in node.written() {
            files.write(&path[1..], node.read(&path));
            files.set_mode(&path[1..], node.mode(&path));
        }
        let cgroup = own_cgroup().join(format!("mcs-test{}", files.root().replace(['/', '.'], "-")));
        std::fs::create_dir(&cgroup)
            .expect("a cgroup; run as root, or under `systemd-run --user --scope -p Delegate=yes`");
        let script = in_repository("tests/suite/real/machines/container.sh");
        let init = Daemon::start(command("sh", &[&script, &files.path("etc"), cgroup.to_str().unwrap()]));
        Self { init, files, cgroup }
    }

    pub fn has(&self, path: &str) -> bool {
        Path::new(&self.files.path(&path[1..])).exists()
    }

    pub fn read(&self, path: &str) -> String {
        self.files.read(&path[1..])
    }
}

impl Drop for Container {
    /// The end of `unshare` ends every process inside, and a cgroup can be removed once they are gone.
    fn drop(&mut self) {
        _ = self.init.child.kill();
        let remove = || command("find", &[self.cgroup.to_str().unwrap(), "-type", "d", "-delete"]);
        wait_until("the container's end", || run(remove(), b"").code == Some(0));
    }
}

fn own_cgroup() -> PathBuf {
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::/")).expect("cgroup v2");
    let mounts = run(command("findmnt", &["--types=cgroup2", "--noheadings", "--first-only", "--output=TARGET"]), b"");
    Path::new(mounts.ok().trim()).join(own)
}
