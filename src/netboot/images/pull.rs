//! Bringing a variant's files into the cache.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::download::Download;
use super::{BootImage, Cache, ImageError, StreamMetadata, Variant, checksum};
use crate::fleet::image::{Architecture, Artifact, Location, Origin, Release, Sha256};
use crate::fs::about;

const LOCK_RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Pins {
    /// A stream that has a release stays on it.
    Keep,
    /// A stream that is not locked moves to its newest release, and what is cached is read and verified again.
    Update,
}

pub trait Progress: Sync {
    /// Another process is working on this file.
    fn waiting(&self, _: &Location) {}
    /// The calls to `downloaded` that follow are about this file.
    fn started(&self, location: &Location);
    fn downloaded(&self, bytes: u64, total: Option<u64>);
}

impl Cache {
    /// A stream moves to a release only once all its files are verified, so a failure leaves the old one in use.
    pub async fn pull(&self, variant: &Variant, pins: Pins, progress: &dyn Progress) -> Result<BootImage, ImageError> {
        self.create_folder()?;
        let _no_pruning = lock(&self.folder, File::try_lock_shared, || {}).await?;
        let release = match (&variant.origin, self.release(variant)) {
            (Origin::Stream(stream), pinned) if pinned.is_none() || pins == Pins::Update => {
                self.newest_release(variant, stream).await?
            }
            (Origin::Stream(stream), Some(pinned)) if variant.needs_iso && !pinned.has_iso() => {
                let newest = self.newest_release(variant, stream).await?;
                if !newest.adds_iso_to(&pinned) {
                    return Err(ImageError::IsoOfOldRelease);
                }
                newest
            }
            (_, release) => release.ok_or(ImageError::NotPulled)?,
        };
        for artifact in &release.artifacts {
            self.obtain(artifact, pins, progress).await?;
        }
        if let Origin::Stream(stream) = &variant.origin
            && (pins == Pins::Update || self.release(variant).is_none_or(|pinned| release.adds_iso_to(&pinned)))
        {
            self.pin(variant, stream, &release)?;
        }
        self.inspect(variant)
    }

    async fn newest_release(&self, variant: &Variant, stream: &Location) -> Result<Release, ImageError> {
        let metadata = StreamMetadata::fetch(stream, &self.fleet_directory).await?;
        metadata.release(variant.architecture.unwrap_or(Architecture::X86_64), variant.needs_iso)
    }

    async fn obtain(&self, artifact: &Artifact, pins: Pins, progress: &dyn Progress) -> Result<(), ImageError> {
        let Some(sha256) = &artifact.sha256 else { return self.identity(artifact).map(drop) };
        let lock_file = self.folder.join(sha256.as_str()).with_extension("lock");
        let _only_writer = lock(&lock_file, File::try_lock, || progress.waiting(&artifact.location)).await?;
        if pins == Pins::Keep && self.verified_identity(artifact).is_ok() {
            return Ok(());
        }
        let cache = self.clone();
        let wanted = artifact.clone();
        let checked = off_thread(move || cache.check(&wanted)).await;
        if matches!(checked, Err(ImageError::Checksum { .. })) {
            self.record(artifact, None)?;
        }
        let identity = match (checked, &artifact.location) {
            (Err(ImageError::NotPulled | ImageError::Checksum { .. }), Location::Url(url)) => {
                progress.started(&artifact.location);
                self.download(url, artifact, sha256, progress).await?;
                self.identity(artifact)?
            }
            (checked, _) => checked?,
        };
        Ok(self.record(artifact, Some(identity))?)
    }

    async fn download(
        &self,
        url: &str,
        artifact: &Artifact,
        sha256: &Sha256,
        progress: &dyn Progress,
    ) -> Result<(), ImageError> {
        let whole = self.path_of(artifact);
        let download = Download::new(url)?;
        let part = whole.with_extension("part");
        let mut may_start_over = true;
        loop {
            let was_resumed = download.complete(&part, progress).await?;
            let path = part.clone();
            let artifact = artifact.clone();
            let sha256 = sha256.clone();
            match off_thread(move || checksum::verify(&path, &artifact, &sha256)).await {
                Ok(()) => return Ok(std::fs::rename(&part, &whole).map_err(|error| about("write", &whole, &error))?),
                Err(mismatch @ ImageError::Checksum { .. }) => {
                    std::fs::remove_file(&part).map_err(|error| about("delete", &part, &error))?;
                    // The fault may lie in the bytes that an earlier attempt left.
                    if !(was_resumed && may_start_over) {
                        return Err(mismatch);
                    }
                    may_start_over = false;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// The lock lasts as long as the returned file is open.
async fn lock(
    path: &Path,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    on_wait: impl FnOnce(),
) -> io::Result<File> {
    // Another user's lock file may be readable only, which is enough.
    let opened = File::options().create(true).append(true).open(path).or_else(|error| File::open(path).or(Err(error)));
    let file = opened.map_err(|error| about("create", path, &error))?;
    let mut on_wait = Some(on_wait);
    loop {
        match try_lock(&file) {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => {
                if let Some(on_wait) = on_wait.take() {
                    on_wait();
                }
                tokio::time::sleep(LOCK_RETRY).await;
            }
            Err(TryLockError::Error(error)) => return Err(about("lock", path, &error)),
        }
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ImageError> + Send + 'static,
) -> Result<T, ImageError> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}
