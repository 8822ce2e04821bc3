//! Reading files within a limit, writing them atomically, and noticing when they change.

mod build_follower;
mod cached;
mod follower;
mod hints;
mod rebuilder;
mod record;
mod recorder;
mod staged;
mod stamp;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

pub use self::build_follower::BuildFollower;
pub use self::cached::Cached;
pub use self::follower::{Contents, Follower};
pub use self::rebuilder::{Unsettled, request_reload};
pub use self::recorder::{Entry, ReadError, Recorder};
pub use self::staged::{Staged, remove_leftovers};
pub use self::stamp::{Kind, Stamp};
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
        return Err(too_large());
    }
    Ok(bytes)
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is past the size limit of {} MiB", MAX_BYTES >> 20))
}

/// The error is a sentence that names the file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    File::open(path).and_then(read_limited).map_err(|error| about("read", path, &error))
}

/// Replaces the file in one step. One that exists keeps its mode and owner, and a symlink to it stays one.
pub fn write(path: &Path, bytes: &[u8], mode_if_new: u32) -> io::Result<()> {
    replace(path, bytes, |existing| existing.unwrap_or(mode_if_new))
}

/// Replaces the file in one step. Only the owner can read the result, whoever could read the file before.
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
        let staged = Staged::beside(&target, bytes, mode(existing.as_ref().map(|existing| existing.mode() & 0o7777)))?;
        if let Some(existing) = existing {
            // Only root may give a file away; anyone else ends up owning it, as with any editor.
            _ = fchown(staged.file(), Some(existing.uid()), Some(existing.gid()));
        }
        staged.replace(&target)
    };
    attempt().map_err(|error| about("write", path, &error))
}

/// Makes the file in one step. One that is there already is an error.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    Staged::beside(path, bytes, mode)
        .and_then(|staged| staged.create(path))
        .map_err(|error| about("create", path, &error))
}

/// A file is replaced by a rename, so it is its folder that two writers can agree to lock. The file need not exist.
pub fn lock_folder_of(path: &Path) -> io::Result<File> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder = folder_of(&target);
    File::open(folder).and_then(|file| file.lock().map(|()| file)).map_err(|error| about("lock", folder, &error))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(|error| about("create", path, &error))
}

pub fn about(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", shown(path)))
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
