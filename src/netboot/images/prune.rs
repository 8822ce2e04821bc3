//! Deleting from the cache what no image needs.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::PathBuf;

use serde::Serialize;

use super::{Cache, ImageError, Variant};
use crate::fleet::image::{Origin, Sha256};
use crate::fs::about;

#[derive(Default, Serialize)]
pub struct Pruned {
    pub files: usize,
    pub bytes: u64,
}

impl Cache {
    /// Deletes every file that none of the variants needs, and every download that broke off.
    pub fn prune(&self, variants: &[Variant]) -> Result<Pruned, ImageError> {
        let mut pruned = Pruned::default();
        let folder = match File::open(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(pruned),
            opened => opened.map_err(|error| about("open", &self.folder, &error))?,
        };
        folder.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => ImageError::Busy,
            TryLockError::Error(error) => about("lock", &self.folder, &error).into(),
        })?;
        let needed = self.needed_by(variants);
        for entry in std::fs::read_dir(&self.folder)? {
            let entry = entry?;
            let path = entry.path();
            let is_ours = path.file_stem().is_some_and(|stem| Sha256::try_from(stem.display().to_string()).is_ok());
            let is_partial = path.extension().is_some_and(|extension| extension == "part");
            if is_ours && entry.file_type()?.is_file() && (is_partial || !needed.contains(&path.with_extension(""))) {
                pruned.bytes += entry.metadata()?.len();
                pruned.files += usize::from(is_partial || path.extension().is_none());
                std::fs::remove_file(&path).map_err(|error| about("delete", &path, &error))?;
            }
        }
        Ok(pruned)
    }

    /// Returns the paths without their extensions.
    fn needed_by(&self, variants: &[Variant]) -> BTreeSet<PathBuf> {
        let mut needed = BTreeSet::new();
        for variant in variants {
            if let Origin::Stream(stream) = &variant.origin {
                needed.insert(self.pin_path(variant, stream).with_extension(""));
            }
            for artifact in self.release(variant).iter().flat_map(|release| &release.artifacts) {
                needed.insert(self.path_of(artifact));
                needed.insert(self.proof_path(artifact).with_extension(""));
            }
        }
        needed
    }
}
