//! SSH public keys, from an `authorized_keys`-style text or the installer's config.

use crate::document::{self, Element, Text};

/// One key a line. An error names the line and never quotes it.
pub fn parse(text: &str) -> Result<Vec<Text>, String> {
    if text.contains("PRIVATE KEY") || text.starts_with("PuTTY-User-Key") {
        return Err("this is a private key; give the public one (.pub)".into());
    }
    let lines = text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let keys = lines.map(|(index, line)| {
        let mut from_type = line
            .split_whitespace()
            .skip_while(|word| !["ssh-", "ecdsa-", "sk-"].iter().any(|prefix| word.starts_with(prefix)));
        match from_type.nth(1) {
            Some(_) => Ok(line.into()),
            None => Err(format!("line {} is not an OpenSSH public key such as `ssh-ed25519 AAAA…`", index + 1)),
        }
    });
    keys.collect()
}

pub fn from_install_config(config: &Element) -> Result<Vec<Text>, String> {
    match config.get("sshKey") {
        Some(keys) => parse(keys.text().ok_or("`sshKey` must be a string, with one key a line")?),
        None => Ok(Vec::new()),
    }
}

/// The ConfigMap `cluster-config-v1` holds the install config as text.
pub fn from_cluster_config(config_map: &Element) -> Result<Vec<Text>, String> {
    match config_map.text_at(&["data", "install-config"]) {
        "" => Ok(Vec::new()),
        text => from_install_config(&document::single_document(text).map_err(|error| error.message)?),
    }
}
