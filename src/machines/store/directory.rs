//! The state directory: making it, and the lock by which it serves only one server.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use super::ServerPresence;
use crate::fs::{self, PUBLIC_MODE, SECRET_MODE};
use crate::machines::credential::KEY_FILE;

/// A command that looks for the server holds the lock for a moment, so a server tries a few times.
const LOCK_TRIES: u32 = 3;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// Only its owner may enter the directory, and git ignores what is in it.
pub fn create_state_directory(directory: &Path) -> io::Result<()> {
    if !directory.is_dir() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        _ = fs::create(&directory.join(".gitignore"), b"*\n", PUBLIC_MODE);
    }
    Ok(())
}

/// Makes an empty file in the directory, unless it is there.
pub fn create_file(directory: &Path, path: &Path) -> io::Result<()> {
    create_state_directory(directory)?;
    match File::options().write(true).create_new(true).mode(SECRET_MODE).open(path) {
        Ok(file) => {
            // A command that root runs must not make a file that the server cannot open.
            let owner = directory.metadata()?;
            _ = fchown(file, Some(owner.uid()), Some(owner.gid()));
            Ok(())
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Returns a file's device and inode.
pub(super) fn file_id(path: &Path) -> io::Result<(u64, u64)> {
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// The lock is on the directory itself, so it needs no room on the disk and ends with the process.
pub(super) struct ServerLock(File);

impl ServerLock {
    /// There is none if another server has it.
    pub fn take(directory: &Path) -> io::Result<Option<Self>> {
        let file = File::open(directory)?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// The directory may have been deleted and made again.
    pub fn is_on(&self, directory: &Path) -> bool {
        self.0.metadata().is_ok_and(|held| file_id(directory).is_ok_and(|id| id == (held.dev(), held.ino())))
    }
}

/// Only a server makes the key of the credentials.
pub(super) fn server_of(directory: &Path) -> ServerPresence {
    let is_locked = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    if File::open(directory).is_ok_and(is_locked) {
        ServerPresence::Running
    } else if directory.join(KEY_FILE).exists() {
        ServerPresence::Stopped
    } else {
        ServerPresence::Never
    }
}
