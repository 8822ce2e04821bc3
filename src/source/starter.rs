//! The fleet that `init` writes, which is the example in `deploy/fleet`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::document::{Text, json};
use crate::fs::{self, PUBLIC_MODE, shown};

const BASE: &str = include_str!("../../deploy/fleet/base.bu");
const NO_KEYS: &str = "      ssh_authorized_keys: []\n";
/// `fleet.yaml` comes last, so that a directory is a fleet only once it is whole.
const OTHER_FILES: [(&str, &str); 5] = [
    ("network.tmpl.bu", include_str!("../../deploy/fleet/network.tmpl.bu")),
    ("control.tmpl.bu", include_str!("../../deploy/fleet/control.tmpl.bu")),
    ("hosts.csv", include_str!("../../deploy/fleet/hosts.csv")),
    (".gitignore", "/certs/\n/secrets/\n/state/\n"),
    ("fleet.yaml", include_str!("../../deploy/fleet/fleet.yaml")),
];

/// Returns the public keys that `ssh` offers by default.
pub fn users_key_files() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let kinds = ["ed25519", "ed25519_sk", "ecdsa", "ecdsa_sk", "rsa"];
    kinds.iter().map(|kind| home.join(format!(".ssh/id_{kind}.pub"))).filter(|path| path.is_file()).collect()
}

/// Writes nothing if any of the files exists, except that a `.gitignore` is left as it is.
pub fn write(directory: &Path, ssh_keys: &[Text]) -> io::Result<Vec<PathBuf>> {
    let base = with_keys(ssh_keys);
    let all = [("base.bu", base.as_str())].into_iter().chain(OTHER_FILES);
    let mut files: Vec<_> = all.map(|(name, text)| (directory.join(name), text)).collect();
    files.retain(|(path, _)| !(path.ends_with(".gitignore") && path.exists()));
    if let Some((taken, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let message = format!("{} exists already, so nothing is written; choose another directory", shown(taken));
        return Err(io::Error::new(ErrorKind::AlreadyExists, message));
    }
    fs::create_dir(directory)?;
    for (path, text) in &files {
        fs::create(path, text.as_bytes(), PUBLIC_MODE)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

fn with_keys(ssh_keys: &[Text]) -> String {
    if ssh_keys.is_empty() {
        return BASE.into();
    }
    // A JSON string is YAML too, whatever the key's comment holds.
    let distinct: indexmap::IndexSet<_> = ssh_keys.iter().collect();
    let items: String = distinct.into_iter().map(|key| format!("        - {}\n", json::compact(key))).collect();
    BASE.replace(NO_KEYS, &format!("      ssh_authorized_keys:\n{items}"))
}
