//! The folder `images` of the state directory, which a server and any number of commands may share.
//!
//! | File | Holds |
//! |---|---|
//! | `SHA256` | A whole download |
//! | `SHA256.part`, `SHA256.lock` | A download under way, and its lock |
//! | `KEY.verified` | The identity that a file had when it passed its checksum |
//! | `KEY.release` | The release that a stream is pinned to |

use std::collections::BTreeSet;
use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Asset, BootImage, ImageError, Variant, checksum};
use crate::fleet::image::{Artifact, Location, Origin, Release, Sha256};
use crate::fs::{self, PUBLIC_MODE, about};
use crate::ignition::content::sha256_hex;
use crate::ignition::lint::Os;
use crate::machines::Database;

#[derive(Clone)]
pub struct Cache {
    pub(super) folder: PathBuf,
    fleet_directory: PathBuf,
}

/// A file's identity changes whenever its contents may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileIdentity {
    pub length: u64,
    inode: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

#[derive(Serialize, Deserialize)]
struct Pin {
    version: Option<String>,
    artifacts: Vec<Artifact>,
}

#[derive(Default, Serialize)]
pub struct Pruned {
    pub files: usize,
    pub bytes: u64,
}

impl FileIdentity {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            length: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Cache {
    pub fn new(state_directory: &Path, fleet_directory: &Path) -> Self {
        Self { folder: state_directory.join("images"), fleet_directory: fleet_directory.into() }
    }

    pub fn create_folder(&self) -> io::Result<()> {
        Database::create_directory(self.folder.parent().unwrap_or(&self.folder)).map_err(io::Error::other)?;
        fs::create_dir(&self.folder)
    }

    /// Returns the variant's files if all are whole and verified. It reads none of them, so it is quick.
    pub fn inspect(&self, variant: &Variant) -> Result<BootImage, ImageError> {
        self.assemble(variant, |artifact| self.verified_identity(artifact))
    }

    /// As `inspect`, but a file that is not known to be good is read and checked. Nothing is written.
    pub fn examine(&self, variant: &Variant) -> Result<BootImage, ImageError> {
        self.assemble(variant, |artifact| self.verified_identity(artifact).or_else(|_| self.check(artifact)))
    }

    fn assemble(
        &self,
        variant: &Variant,
        identify: impl Fn(&Artifact) -> Result<FileIdentity, ImageError>,
    ) -> Result<BootImage, ImageError> {
        let release = self.release(variant).ok_or(ImageError::NotPulled)?;
        let mut assets = Vec::new();
        for (position, artifact) in release.artifacts.iter().enumerate() {
            assets.push(Asset::new(variant, position, artifact, self.path_of(artifact), identify(artifact)?));
        }
        Ok(BootImage { os: release.os, version: release.version, assets })
    }

    /// A stream that has never been pulled has no release.
    pub fn release(&self, variant: &Variant) -> Option<Release> {
        match &variant.origin {
            Origin::Files(release) => Some(release.clone()),
            Origin::Stream(stream) => {
                let pin: Pin = serde_json::from_slice(&fs::read(&self.pin_path(variant, stream)).ok()?).ok()?;
                Some(Release { os: Os::CoreOs, version: pin.version, artifacts: pin.artifacts })
            }
        }
    }

    /// Deletes every file that none of the variants needs.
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
            let (path, metadata) = (entry.path(), entry.metadata()?);
            let is_ours = path.file_stem().is_some_and(|stem| Sha256::try_from(stem.display().to_string()).is_ok());
            if is_ours && metadata.is_file() && !needed.contains(&path.with_extension("")) {
                std::fs::remove_file(&path).map_err(|error| about("delete", &path, &error))?;
                pruned.files += usize::from(path.extension().is_none_or(|extension| extension == "part"));
                pruned.bytes += metadata.len();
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

    pub(super) fn pin(&self, variant: &Variant, stream: &Location, release: &Release) -> io::Result<()> {
        let pin = Pin { version: release.version.clone(), artifacts: release.artifacts.clone() };
        fs::write(&self.pin_path(variant, stream), &serde_json::to_vec_pretty(&pin)?, PUBLIC_MODE)
    }

    pub(super) fn local_path(&self, path: &str) -> PathBuf {
        self.fleet_directory.join(path)
    }

    pub(super) fn path_of(&self, artifact: &Artifact) -> PathBuf {
        match &artifact.location {
            Location::Path(path) => self.local_path(path),
            Location::Url(_) => self.folder.join(artifact.sha256.as_ref().map_or("", Sha256::as_str)),
        }
    }

    pub(super) fn verified_identity(&self, artifact: &Artifact) -> Result<FileIdentity, ImageError> {
        let identity = self.identity(artifact)?;
        if artifact.sha256.is_none() {
            return Ok(identity);
        }
        let proof = fs::read(&self.proof_path(artifact)).unwrap_or_default();
        if serde_json::from_slice(&proof).ok() != Some(identity) {
            return Err(ImageError::NotVerified(artifact.location.shown()));
        }
        Ok(identity)
    }

    /// Reads the whole file, and says whether it passes its checksum. Nothing is written.
    pub(super) fn check(&self, artifact: &Artifact) -> Result<FileIdentity, ImageError> {
        let identity = self.identity(artifact)?;
        if let Some(sha256) = &artifact.sha256 {
            checksum::verify(&self.path_of(artifact), artifact, sha256)?;
        }
        Ok(identity)
    }

    /// Records that the file passed its checksum as `identity`, or that it failed.
    pub(super) fn record(&self, artifact: &Artifact, identity: Option<FileIdentity>) -> io::Result<()> {
        fs::write(&self.proof_path(artifact), &serde_json::to_vec(&identity)?, PUBLIC_MODE)
    }

    pub(super) fn identity(&self, artifact: &Artifact) -> Result<FileIdentity, ImageError> {
        let path = self.path_of(artifact);
        let metadata = match (std::fs::metadata(&path), &artifact.location) {
            (Err(error), Location::Url(_)) if error.kind() == ErrorKind::NotFound => return Err(ImageError::NotPulled),
            (metadata, _) => metadata.map_err(|error| about("read", &path, &error))?,
        };
        let is_empty = metadata.len() == 0 && matches!(artifact.location, Location::Path(_));
        if !metadata.is_file() || is_empty {
            return Err(ImageError::NotAFile(fs::shown(&path)));
        }
        File::open(&path).map_err(|error| about("read", &path, &error))?;
        Ok(FileIdentity::of(&metadata))
    }

    fn pin_path(&self, variant: &Variant, stream: &Location) -> PathBuf {
        let (Location::Url(place) | Location::Path(place)) = stream;
        let architecture = variant.architecture.map_or("", |architecture| architecture.as_str());
        self.keyed(&[&variant.name, architecture, place], "release")
    }

    fn proof_path(&self, artifact: &Artifact) -> PathBuf {
        let place = match &artifact.location {
            Location::Path(path) => path,
            Location::Url(_) => "",
        };
        self.keyed(&[artifact.sha256.as_ref().map_or("", Sha256::as_str), place], "verified")
    }

    fn keyed(&self, parts: &[&str], extension: &str) -> PathBuf {
        self.folder.join(sha256_hex(parts.join("\n").as_bytes())).with_extension(extension)
    }
}
