//! A file that is written in full before it takes its place, and that a killed process does not leave behind.
//!
//! It has no name while it is written. But only a rename can replace a file, so it then has a hidden one for the moment
//! between two system calls; and all along where the filesystem has no `O_TMPFILE`. Its writer holds a lock on it,
//! which tells it from the leftover of a dead one.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use tempfile::NamedTempFile;

use super::folder_of;

const PREFIX: &str = ".mcs-staged-";

pub enum Staged {
    Unnamed(File),
    Named(NamedTempFile),
}

impl Staged {
    pub fn beside(target: &Path, bytes: &[u8], mode: u32) -> io::Result<Self> {
        let folder = folder_of(target);
        remove_leftovers(folder);
        let staged = match unnamed_in(folder) {
            Some(file) => Self::Unnamed(file),
            None => Self::Named(tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?),
        };
        let mut file = staged.file();
        // Where nothing can be locked, nothing is taken for a leftover either.
        _ = file.lock();
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        Ok(staged)
    }

    pub fn file(&self) -> &File {
        match self {
            Self::Unnamed(file) => file,
            Self::Named(named) => named.as_file(),
        }
    }

    /// A file that is there already is an error.
    pub fn create(self, target: &Path) -> io::Result<()> {
        match self {
            Self::Unnamed(file) => link(&file, target),
            Self::Named(named) => Ok(named.persist_noclobber(target).map(drop)?),
        }
    }

    pub fn replace(self, target: &Path) -> io::Result<()> {
        match self {
            Self::Unnamed(file) => match link(&file, target) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    let mut names = tempfile::Builder::new();
                    let named = names.prefix(PREFIX).make_in(folder_of(target), |name| link(&file, name))?;
                    Ok(named.persist(target)?)
                }
                outcome => outcome,
            },
            Self::Named(named) => Ok(named.persist(target).map(drop)?),
        }
    }
}

/// Deletes what killed writers have staged in the folder, as far as it can.
pub fn remove_leftovers(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_staged = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        // An empty one holds nothing, and its writer may be about to lock it.
        if is_staged
            && entry.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock_shared().is_ok())
        {
            _ = std::fs::remove_file(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
fn unnamed_in(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR).ok()?);
    handle_of(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn unnamed_in(_: &Path) -> Option<File> {
    None
}

/// Without privileges, only this path can give the file a name.
fn handle_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn link(file: &File, name: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, handle_of(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_file_is_a_leftover_only_once_its_writer_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("{PREFIX}abc123"));
        let mut writer = File::create(&path).unwrap();
        writer.lock().unwrap();
        writer.write_all(b"a key").unwrap();
        remove_leftovers(folder.path());
        assert!(path.exists());
        writer.unlock().unwrap();
        remove_leftovers(folder.path());
        assert!(!path.exists());
    }
}
