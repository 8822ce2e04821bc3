//! SSH public keys, from an `authorized_keys`-style text or the installer's config.

use crate::document::{self, Element, Text};
use crate::ignition::lint::{KeyFault, check_ssh_key};

/// A line that is not one whole public key. `Display` never quotes it.
#[derive(Debug, thiserror::Error)]
#[error("line {number} {fault}; {}", fault.hint())]
pub struct BadLine {
    pub number: usize,
    pub fault: KeyFault,
}

#[derive(Debug, thiserror::Error)]
pub enum InstallConfigError {
    #[error("`sshKey` must be a string, with one key a line")]
    NotText,
    #[error("{0}")]
    Syntax(String),
}

/// Reads one key a line, and refuses the first line that is anything else.
pub fn parse(text: &str) -> Result<Vec<Text>, BadLine> {
    let mut keys = Vec::new();
    for (number, line) in key_lines(text) {
        check_line(number, line)?;
        keys.push(line.into());
    }
    Ok(keys)
}

/// The lines that are neither blank nor comments, numbered from 1.
pub fn key_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub fn check_line(number: usize, line: &str) -> Result<(), BadLine> {
    check_ssh_key(line).map_err(|fault| BadLine { number, fault })
}

/// Whether a line has a key's type and a word after it.
pub fn has_key_shape(line: &str) -> bool {
    let is_type = |word: &&str| ["ssh-", "ecdsa-", "sk-"].iter().any(|prefix| word.starts_with(prefix));
    !line.contains("PRIVATE KEY")
        && !line.starts_with("PuTTY")
        && line.split_whitespace().skip_while(|word| !is_type(word)).nth(1).is_some()
}

/// The text of an install config's `sshKey`.
pub fn of_install_config(config: &Element) -> Result<Text, InstallConfigError> {
    match config.get("sshKey") {
        Some(keys) => keys.text().cloned().ok_or(InstallConfigError::NotText),
        None => Ok(Text::default()),
    }
}

/// The same from the ConfigMap `cluster-config-v1`, which holds the install config as text.
pub fn of_cluster_config(config_map: &Element) -> Result<Text, InstallConfigError> {
    match config_map.text_at(&["data", "install-config"]) {
        "" => Ok(Text::default()),
        text => {
            let config = document::single_document(text).map_err(|error| InstallConfigError::Syntax(error.message))?;
            of_install_config(&config)
        }
    }
}
