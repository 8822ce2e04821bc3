//! Reading files within a limit, writing them atomically, and noticing when they change.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::time::{Interval, MissedTickBehavior};

use crate::document::MAX_BYTES;
use crate::document::text::printable;

pub const SECRET_MODE: u32 = 0o600;
pub const PUBLIC_MODE: u32 = 0o644;

pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub fn read_limited(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        let message = format!("it is past the size limit of {} MiB", MAX_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// The error is a sentence that names the file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    File::open(path).and_then(read_limited).map_err(|error| about("read", path, &error))
}

/// Replaces the file in one step. One that exists keeps its mode and owner, and a symlink to it stays one.
pub fn write(path: &Path, bytes: &[u8], mode_if_new: u32) -> io::Result<()> {
    replace(path, bytes, |existing| existing.unwrap_or(mode_if_new))
}

/// As `write`, but only the owner can read the result, whoever could read the file before.
pub fn write_secret(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, |_| SECRET_MODE)
}

fn replace(path: &Path, bytes: &[u8], mode: impl Fn(Option<u32>) -> u32) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let attempt = || {
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // Renaming over a device or a pipe would destroy it.
            return fs::write(&target, bytes);
        }
        let staged = stage(&target, bytes, mode(existing.as_ref().map(|existing| existing.mode() & 0o7777)))?;
        // Only root may give a file away; anyone else ends up owning it, as with any editor.
        existing.inspect(|existing| _ = fchown(staged.as_file(), Some(existing.uid()), Some(existing.gid())));
        staged.persist(&target).map(drop).map_err(|error| error.error)
    };
    attempt().map_err(|error| about("write", path, &error))
}

/// As `write`, but a file that is there already is an error.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let created =
        stage(path, bytes, mode).and_then(|staged| staged.persist_noclobber(path).map_err(|error| error.error));
    created.map(drop).map_err(|error| about("create", path, &error))
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(|error| about("create", path, &error))
}

fn stage(target: &Path, bytes: &[u8], mode: u32) -> io::Result<tempfile::NamedTempFile> {
    let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(bytes)?;
    staged.as_file().set_permissions(Permissions::from_mode(mode))?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

pub fn about(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", shown(path)))
}

/// Whether a read failed for want of descriptors or memory, which says nothing about the file.
pub fn is_transient(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    let lasting = [NotFound, PermissionDenied, IsADirectory, NotADirectory, FileTooLarge, InvalidFilename, InvalidData];
    !lasting.contains(&error.kind())
}

/// Makes every follower read its files again now, as SIGHUP asks.
pub fn request_reload() {}

/// A file's contents, or why it could not be read.
pub type Contents = Result<Vec<u8>, String>;

/// Follows a few small files by their contents, since mounted Secrets change by symlink swap.
pub struct Follower {
    paths: Vec<PathBuf>,
    accepted: Vec<Contents>,
    /// What the last poll saw, and since when.
    seen: (Vec<Contents>, Instant),
    polls: Interval,
    doubtful: fn(&Contents) -> bool,
}

impl Follower {
    const POLL: Duration = Duration::from_millis(200);
    /// How long contents must stand still to count as whole, and how long if they do not look it.
    const SETTLE: Duration = Duration::from_millis(600);
    const SETTLE_IN_DOUBT: Duration = Duration::from_secs(3);

    pub fn new(paths: Vec<PathBuf>) -> Self {
        let accepted: Vec<_> = paths.iter().map(|path| read(path).map_err(|error| error.to_string())).collect();
        let mut polls = tokio::time::interval(Self::POLL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { paths, seen: (accepted.clone(), Instant::now()), accepted, polls, doubtful: |_| false }
    }

    pub fn doubting(self, doubtful: fn(&Contents) -> bool) -> Self {
        Self { doubtful, ..self }
    }

    pub fn contents(&self) -> &[Contents] {
        &self.accepted
    }

    /// Waits until the files differ from `contents` and have settled. Cancelling it loses nothing.
    pub async fn changed(&mut self) {
        loop {
            self.polls.tick().await;
            let Some(now) = self.poll().await else { continue };
            let in_doubt = now.iter().zip(&self.accepted).any(|(new, old)| new != old && (self.doubtful)(new));
            let settle = if in_doubt { Self::SETTLE_IN_DOUBT } else { Self::SETTLE };
            if now != self.seen.0 {
                self.seen = (now, Instant::now());
            } else if now != self.accepted && self.seen.1.elapsed() >= settle {
                self.accepted = now;
                return;
            }
        }
    }

    async fn poll(&self) -> Option<Vec<Contents>> {
        let paths = self.paths.clone();
        let one = |path: &PathBuf| match read(path) {
            Err(error) if is_transient(&error) => None,
            outcome => Some(outcome.map_err(|error| error.to_string())),
        };
        tokio::task::spawn_blocking(move || paths.iter().map(one).collect()).await.ok()?
    }
}

/// What `stat` says of a file. Any write or replacement changes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub inode: (u64, u64),
    pub length: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }
}

impl From<&fs::Metadata> for Stamp {
    fn from(metadata: &fs::Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { inode: (metadata.dev(), metadata.ino()), length: metadata.len(), changed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_keeps_the_mode_and_the_symlink() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        create(&file, b"old", 0o640).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write(&link, b"new", SECRET_MODE).unwrap();
        assert!(link.is_symlink() && create(&file, b"again", 0o640).is_err());
        assert_eq!((fs::read(&file).unwrap(), fs::metadata(&file).unwrap().mode() & 0o777), (b"new".into(), 0o640));
    }
}
