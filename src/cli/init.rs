//! `init`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::console::{self, Console, Outcome};
use super::greeting::quoted;
use crate::fs::shown;
use crate::source::directory::Directory;
use crate::source::starter;

/// Make a small working fleet to edit, with your SSH key
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server init ./fleet --ssh-key ~/.ssh/id_ed25519.pub")]
pub struct Init {
    /// The directory to make. No file in it is overwritten
    dir: PathBuf,
    /// A file of public SSH keys for the user `core`; repeatable [default: your ~/.ssh/id_*.pub]
    #[arg(long, value_name = "FILE")]
    ssh_key: Vec<PathBuf>,
}

impl Init {
    pub fn run(self, console: &Console) -> Outcome {
        let ssh_key_files = if self.ssh_key.is_empty() { starter::users_key_files() } else { self.ssh_key };
        let keys = Directory { ssh_key_files: ssh_key_files.clone(), ..Directory::default() }.ssh_keys()?;
        let written = starter::write(&self.dir, &keys)?;
        if keys.is_empty() {
            console::warn("there is no ~/.ssh/id_*.pub, so nobody can log in yet; add a key to base.bu");
        }
        let [written, key_files] =
            [written, ssh_key_files].map(|paths| paths.iter().map(|path| shown(path)).collect::<Vec<_>>());
        console.report(&json!({"written": written, "sshKeyFiles": key_files}), || {
            let directory = quoted(&self.dir.to_string_lossy());
            let wrote: String = written.iter().map(|path| format!("wrote {path}\n")).collect();
            let keys: String = key_files.iter().map(|path| format!("the user core has the keys of {path}\n")).collect();
            format!(
                "{wrote}{keys}Put your machines in hosts.csv, and then:\n  machine-config-server serve {directory}\n"
            )
        })
    }
}
