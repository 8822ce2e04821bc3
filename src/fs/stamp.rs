//! What `stat` says of a path, reduced to what tells one state of it from another.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use rustix::fs::FileType;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    /// The entry is a pipe, a socket or a device.
    Other,
}

impl From<FileType> for Kind {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Symlink,
            _ => Self::Other,
        }
    }
}

/// A stamp identifies one state of a file. Any write, replacement or change of mode gives another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub kind: Kind,
    /// The device and the inode number say which file this is.
    pub inode: (u64, u64),
    /// These are the permission bits.
    pub mode: u32,
    pub length: u64,
    /// This is the `ctime`, which no program can set back.
    changed: Duration,
}

impl Stamp {
    /// Says how long ago the file last changed. A time in the future counts as now.
    pub(super) fn age(&self) -> Duration {
        now().saturating_sub(self.changed)
    }

    /// Leaves out what changes whenever a folder gains or loses an entry, or a pipe is written to.
    pub(super) fn without_entries(self) -> Self {
        match self.kind {
            Kind::Folder | Kind::Other => Self { length: 0, changed: Duration::ZERO, ..self },
            Kind::File | Kind::Symlink => self,
        }
    }

    /// Waits until the filesystem's clock has moved on. Until then a second write could leave the stamp as it is.
    pub fn outlast_clock_tick(&self) {
        let counts_whole_seconds = self.changed.subsec_nanos() == 0;
        let tick = Duration::from_millis(if counts_whole_seconds { 1020 } else { 20 });
        if let Some(age) = now().checked_sub(self.changed)
            && age < tick
        {
            std::thread::sleep(tick - age);
        }
    }
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        let seconds = metadata.ctime().try_into().unwrap_or(0);
        Self {
            kind: FileType::from_raw_mode(metadata.mode()).into(),
            inode: (metadata.dev(), metadata.ino()),
            mode: metadata.mode() & 0o7777,
            length: metadata.len(),
            changed: Duration::new(seconds, metadata.ctime_nsec().try_into().unwrap_or(0)),
        }
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
