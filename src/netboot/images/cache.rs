//! The folder `images` of the state directory, which a server and any number of commands may share.
//!
//! | File | Holds |
//! |---|---|
//! | `SHA256` | A whole download |
//! | `SHA256.part`, `SHA256.lock` | A download under way, and its lock |
//! | `KEY.verified` | The identity that a file had when it passed its checksum |
//! | `KEY.sha256` | The checksum of a local file that the fleet gives none for, and its identity then |
//! | `KEY.release` | The release that a stream is pinned to |

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::loaders::KnownLoaders;
use super::{Asset, BootImage, ImageError, Variant, checksum};
use crate::document::json;
use crate::fleet::image::{Artifact, Location, Origin, Release, Role, Sha256};
use crate::fs::{self, PUBLIC_MODE, about};
use crate::ignition::content::sha256_hex;
use crate::ignition::lint::Os;
use crate::machines::create_state_directory;
use crate::netboot::iso::{EmbedAreas, Volume};

#[derive(Clone)]
pub struct Cache {
    pub(super) folder: PathBuf,
    pub(super) fleet_directory: PathBuf,
    /// These repeat the `.sha256` files, which a full or read-only folder cannot hold.
    measured: Arc<Mutex<HashMap<PathBuf, Measured>>>,
    loaders: Arc<KnownLoaders>,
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

#[derive(Clone, Serialize, Deserialize)]
struct Measured {
    identity: FileIdentity,
    sha256: String,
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
        Self {
            folder: state_directory.join("images"),
            fleet_directory: fleet_directory.into(),
            measured: Arc::default(),
            loaders: Arc::default(),
        }
    }

    pub fn create_folder(&self) -> io::Result<()> {
        if self.folder.is_dir() {
            return Ok(());
        }
        let state = self.folder.parent().unwrap_or(&self.folder);
        create_state_directory(state).map_err(io::Error::other)?;
        fs::create_dir(&self.folder)?;
        // A command that root runs must not make a folder that the server cannot write in.
        _ = state.metadata().and_then(|owner| lchown(&self.folder, Some(owner.uid()), Some(owner.gid())));
        Ok(())
    }

    /// Returns the variant's files if all are whole and verified. It reads a file only the first time that it meets
    /// one without a checksum, so it is quick.
    pub fn inspect(&self, variant: &Variant) -> Result<BootImage, ImageError> {
        self.assemble(variant, |artifact| self.verified_identity(artifact))
    }

    /// As `inspect`, but a file that is not known to be good is read and checked. No proof is written.
    pub fn examine(&self, variant: &Variant) -> Result<BootImage, ImageError> {
        self.assemble(variant, |artifact| self.verified_identity(artifact).or_else(|_| self.check(artifact)))
    }

    fn assemble(
        &self,
        variant: &Variant,
        identify: impl Fn(&Artifact) -> Result<FileIdentity, ImageError>,
    ) -> Result<BootImage, ImageError> {
        let release = self.release(variant).filter(|release| release.has_iso() || !variant.needs_iso);
        let release = release.ok_or(ImageError::NotPulled)?;
        let mut assets = Vec::new();
        for (position, artifact) in release.artifacts.iter().enumerate() {
            assets.push(Asset::new(variant, position, artifact, self.path_of(artifact), identify(artifact)?));
        }
        let mut contents = Vec::new();
        for (artifact, asset) in release.artifacts.iter().zip(&assets) {
            if artifact.role.shapes_the_system(&variant.origin) {
                contents.push((artifact.role, self.sha256_of(artifact, asset.identity)?));
            }
        }
        let iso = release.artifacts.iter().find(|artifact| artifact.role == Role::Iso && variant.iso);
        let embed_areas = iso.map(|iso| self.embed_areas(iso)).transpose()?;
        let loaders = self.loaders.of(variant, &assets)?;
        let digest = sha256_hex(json::compact(&contents).as_bytes()).into();
        Ok(BootImage { os: release.os, version: release.version, digest, assets, embed_areas, loaders })
    }

    fn embed_areas(&self, iso: &Artifact) -> Result<EmbedAreas, ImageError> {
        let areas = Volume::open(File::open(self.path_of(iso))?).and_then(|mut volume| EmbedAreas::of(&mut volume));
        areas.map_err(|cause| ImageError::NotALiveIso { file: iso.location.shown(), cause })
    }

    fn sha256_of(&self, artifact: &Artifact, identity: FileIdentity) -> io::Result<String> {
        if let Some(sha256) = &artifact.sha256 {
            return Ok(sha256.as_str().into());
        }
        let note = self.proof_path(artifact).with_extension("sha256");
        let remembered = self.measured.lock().get(&note).cloned();
        let written = || serde_json::from_slice::<Measured>(&fs::read(&note).ok()?).ok();
        if let Some(known) = remembered.or_else(written).filter(|known| known.identity == identity) {
            return Ok(known.sha256);
        }
        let measured = Measured { identity, sha256: checksum::of_file(&self.path_of(artifact))? };
        _ = fs::write(&note, &serde_json::to_vec(&measured)?, PUBLIC_MODE);
        self.measured.lock().insert(note, measured.clone());
        Ok(measured.sha256)
    }

    /// A stream that has never been pulled has no release.
    pub fn release(&self, variant: &Variant) -> Option<Release> {
        let mut release = self.release_with_any_iso(variant)?;
        if !variant.needs_iso {
            release.drop_iso();
        }
        Some(release)
    }

    fn release_with_any_iso(&self, variant: &Variant) -> Option<Release> {
        match &variant.origin {
            Origin::Files(release) => Some(release.clone()),
            Origin::Locked { releases, .. } => {
                let own = releases.iter().find(|locked| Some(locked.architecture) == variant.architecture);
                own.map(|locked| locked.release.clone())
            }
            Origin::Stream(stream) => {
                let pin: Pin = serde_json::from_slice(&fs::read(&self.pin_path(variant, stream)).ok()?).ok()?;
                Some(Release { os: Os::CoreOs, version: pin.version, artifacts: pin.artifacts })
            }
        }
    }

    pub(super) fn pin(&self, variant: &Variant, stream: &Location, release: &Release) -> io::Result<()> {
        let pin = Pin { version: release.version.clone(), artifacts: release.artifacts.clone() };
        fs::write(&self.pin_path(variant, stream), &serde_json::to_vec_pretty(&pin)?, PUBLIC_MODE)
    }

    pub(super) fn path_of(&self, artifact: &Artifact) -> PathBuf {
        match &artifact.location {
            Location::Path(path) => self.fleet_directory.join(path),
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

    pub(super) fn pin_path(&self, variant: &Variant, stream: &Location) -> PathBuf {
        let architecture = variant.architecture.map_or("", |architecture| architecture.as_str());
        self.keyed(&[&variant.name, architecture, stream.as_str()], "release")
    }

    pub(super) fn proof_path(&self, artifact: &Artifact) -> PathBuf {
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
