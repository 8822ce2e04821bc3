//! A digest of all that a fleet was read from, but for its secrets.

use std::collections::BTreeSet;

use super::files::{FleetFiles, SecretError};
use crate::butane::{LocalError, LocalFiles, TreeEntry};
use crate::document::{Text, json};
use crate::ignition::content::sha256_hex;

/// This passes every call on, and keeps a line for each file that was read.
pub(super) struct DigestedFiles<'a> {
    files: &'a mut dyn FleetFiles,
    /// Threads read in any order, so these are sorted.
    lines: BTreeSet<String>,
}

impl<'a> DigestedFiles<'a> {
    pub fn new(fleet_file: &str, files: &'a mut dyn FleetFiles) -> Self {
        Self { files, lines: [sha256_hex(fleet_file.as_bytes())].into() }
    }

    pub fn digest(&self) -> Text {
        sha256_hex(json::compact(&self.lines).as_bytes()).into()
    }
}

impl LocalFiles for DigestedFiles<'_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        let bytes = self.files.read(path)?;
        self.lines.insert(format!("{path} {}", sha256_hex(&bytes)));
        Ok(bytes)
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        let entries = self.files.tree(path)?;
        self.lines.extend(entries.iter().map(|entry| format!("{path}/{} {:?}", entry.path, entry.kind)));
        Ok(entries)
    }
}

impl FleetFiles for DigestedFiles<'_> {
    fn shown(&self, path: &str) -> String {
        self.files.shown(path)
    }

    fn folder(&mut self, path: &str) -> Result<Vec<String>, LocalError> {
        self.files.folder(path)
    }

    fn subfolders(&mut self, path: &str) -> Result<Vec<String>, LocalError> {
        self.files.subfolders(path)
    }

    fn every_config(&mut self, is_known: &dyn Fn(&str) -> bool) -> Vec<String> {
        self.files.every_config(is_known)
    }

    fn secret(&mut self, name: &str) -> Result<Vec<u8>, SecretError> {
        self.files.secret(name)
    }

    fn certificates_in(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.files.certificates_in(bytes)
    }
}
