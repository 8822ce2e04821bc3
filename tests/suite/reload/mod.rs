//! What is served while files change.

mod faults;
mod model;
mod unrelated;
mod whole;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::process::{PRODUCT, command};
use crate::support::server::Server;
use crate::support::{Folder, wait_until};

const MAC: &str = "52:54:00:ab:cd:ef";
const MARKS_DIR: &str = "/etc/marks/";

/// Each manifest writes one file under `MARKS_DIR`, whose text says which version of the manifest was served.
type Marks = BTreeMap<String, String>;

fn part(name: &str, version: &str) -> Value {
    machine_config(name, "worker", with_file(&format!("{MARKS_DIR}{name}"), version))
}

fn host(version: &str) -> Value {
    host_config("host", json!({"macs": [MAC]}), with_file(&format!("{MARKS_DIR}host"), version))
}

#[track_caller]
fn marks(server: &Server) -> Marks {
    let config = server.http.boot(&format!("worker?mac={MAC}"), "3.4.0").json();
    let mut marks = Marks::new();
    for file in config["storage"]["files"].as_array().unwrap() {
        if let Some(name) = file["path"].as_str().unwrap().strip_prefix(MARKS_DIR) {
            marks.insert(name.into(), String::from_utf8(opened(&file["contents"])).unwrap());
        }
    }
    marks
}

/// Lists what is served as `a=1 b=2`.
#[track_caller]
fn served(server: &Server) -> String {
    marks(server).iter().map(|(name, version)| format!("{name}={version}")).collect::<Vec<_>>().join(" ")
}

fn readiness(server: &Server) -> String {
    server.admin.get("/readyz", &[]).text()
}

#[track_caller]
fn wait_for_report(server: &Server, saying: &str) {
    wait_until(saying, || readiness(server).contains(saying));
}

#[track_caller]
fn wait_for_recovery(server: &Server, expected: &str) {
    wait_until(expected, || served(server) == expected && readiness(server) == "ready\n");
}

/// Makes or repoints a symlink in one step.
fn point(folder: &Folder, link: &str, target: &str) {
    std::os::unix::fs::symlink(target, folder.path(".next")).unwrap();
    std::fs::rename(folder.path(".next"), folder.path(link)).unwrap();
}

/// Runs the product as a user whom permissions bind.
fn unprivileged(arguments: &[&str]) -> Command {
    // That user may not be able to reach the build directory, so the program is named by a descriptor.
    static PROGRAM: LazyLock<File> = LazyLock::new(|| File::open(PRODUCT).unwrap());
    let mut product = command(&format!("/proc/self/fd/{}", PROGRAM.as_raw_fd()), arguments);
    if rustix::process::geteuid().is_root() {
        product.uid(65534).gid(65534).current_dir("/");
    }
    product
}

/// Calls `background` over and over for as long as `foreground` runs.
fn meanwhile(mut background: impl FnMut() + Send, foreground: impl FnOnce()) {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                background();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        foreground();
    });
}
