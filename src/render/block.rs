//! Files and units in runs that are serialised once and shared.

use std::mem::take;
use std::sync::Arc;

use aws_lc_rs::digest::{self, Digest, SHA256};
use bytes::Bytes;
use serde::Serialize;

use super::client::for_client_unchecked;
use super::shared::Shared;
use crate::document::{Findings, json};
use crate::ignition::{Config, Spec, v3};

/// An overlay that touches a block has it serialised anew, so blocks are small. Each is compressed alone, so they
/// are not tiny.
const BLOCK_BYTES: usize = 24 << 10;

/// Compact JSON escapes the quotes inside strings, so these can match only the keys themselves.
pub(super) const FILES_OPENING: &str = r#""files":["#;
pub(super) const UNITS_OPENING: &str = r#""systemd":{"units":["#;

static BLOCKS: Shared<Block> = Shared::new();

/// A block is a run of files, or a run of units.
pub(super) struct Block {
    pub files: Vec<v3::File>,
    pub units: Vec<v3::Unit>,
    pub digest: Digest,
}

impl Block {
    /// Cuts the lists into blocks. Pools that begin with the same entries get the same blocks.
    pub fn cut(files: Vec<v3::File>, units: Vec<v3::Unit>) -> Vec<Arc<Self>> {
        let mut blocks = Vec::new();
        for (files, digest) in runs(files) {
            blocks.push(BLOCKS.get_or_insert(digest, || Self { files, units: Vec::new(), digest }));
        }
        for (units, digest) in runs(units) {
            blocks.push(BLOCKS.get_or_insert(digest, || Self { files: Vec::new(), units, digest }));
        }
        blocks
    }

    pub fn holds_files(&self) -> bool {
        self.units.is_empty()
    }

    /// Returns the entries in `spec`, each followed by a comma. `frame` gives their own spec and the mounts.
    pub fn entries(&self, frame: &v3::Config, spec: Spec) -> Result<Bytes, Findings> {
        let mut config = v3::Config::empty(frame.spec());
        config.storage.filesystems = frame.storage.filesystems.clone();
        config.storage.files = self.files.clone();
        config.systemd.units = self.units.clone();
        let mut list = match (for_client_unchecked(config, spec)?, self.holds_files()) {
            (Config::V2(config), true) => json::compact(&config.storage.files),
            (Config::V2(config), false) => json::compact(&config.systemd.units),
            (Config::V3(config), true) => json::compact(&config.storage.files),
            (Config::V3(config), false) => json::compact(&config.systemd.units),
        };
        list.pop();
        list.push(',');
        Ok(Bytes::from(list).slice(1..))
    }
}

/// In spec 2 an empty drop-in becomes a file, so its unit cannot be translated in a block of units.
pub(super) fn has_empty_dropin(unit: &v3::Unit) -> bool {
    unit.dropins.iter().any(|dropin| dropin.contents.as_deref() == Some(""))
}

fn runs<T: Serialize>(entries: Vec<T>) -> Vec<(Vec<T>, Digest)> {
    let mut runs = Vec::new();
    let (mut run, mut text) = (Vec::new(), String::new());
    for entry in entries {
        let own = json::compact(&entry);
        if !run.is_empty() && text.len() + own.len() > BLOCK_BYTES {
            runs.push((take(&mut run), digest::digest(&SHA256, take(&mut text).as_bytes())));
        }
        run.push(entry);
        text += &own;
    }
    if !run.is_empty() {
        runs.push((run, digest::digest(&SHA256, text.as_bytes())));
    }
    runs
}
