//! A build's only way to the filesystem, which notes everything that the build looks at.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::fs::FileType;
use rustix::io::Errno;

use super::record::{self, Probe, Record, errno};
use super::{Kind, Stamp, read_limited, shown, too_large};
use crate::document::MAX_BYTES;

/// Files must stand still for this long to count as whole.
const SETTLE: Duration = Duration::from_millis(500);
/// A want of descriptors or memory says nothing about the file, so it must last this long to be believed.
const SETTLE_IN_SHORTAGE: Duration = Duration::from_secs(3);
/// Linux gives up on a path after this many symlinks.
const MAX_LINKS: usize = 40;

/// A pipe gives its contents once, so the process remembers them.
static PIPES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", shown(path))]
pub struct ReadError {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl ReadError {
    pub fn new(path: &Path, cause: impl Into<io::Error>) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }
}

impl From<ReadError> for io::Error {
    fn from(error: ReadError) -> Self {
        Self::new(error.kind(), error)
    }
}

pub struct Entry {
    pub name: OsString,
    /// A symlink is not followed for this; `Recorder::stat` says what it leads to.
    pub kind: Kind,
}

/// A recorder notes each file, folder, symlink, absence and error that a build meets. The default one is for
/// reading once, with no follower.
pub struct Recorder {
    pub(super) record: Record,
    pub(super) settle: Duration,
    pub(super) distrusts_caches: bool,
    /// The symlinks on the way to these paths have been noted.
    traced: HashSet<OsString>,
}

impl Default for Recorder {
    fn default() -> Self {
        Self { record: Record::default(), settle: SETTLE, distrusts_caches: false, traced: HashSet::new() }
    }
}

impl Recorder {
    /// Reads a regular file within the size limit.
    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>, ReadError> {
        self.read_stamped(path).map(|(bytes, _)| bytes)
    }

    /// Also returns the stamp of what was read. A cache may keep its entry for as long as `stat` gives that stamp.
    pub fn read_stamped(&mut self, path: &Path) -> Result<(Vec<u8>, Stamp), ReadError> {
        self.read_with(
            path,
            |file, length| if length > MAX_BYTES as u64 { Err(too_large()) } else { read_limited(file) },
        )
    }

    /// Reads a file that the command line names. It may be a pipe, whose first contents then stand for good.
    pub fn read_argument(&mut self, path: &Path) -> Result<Vec<u8>, ReadError> {
        let pipes = || PIPES.lock();
        if let Some(bytes) = pipes().get(path) {
            return Ok(bytes.clone());
        }
        if !fs::metadata(path).is_ok_and(|found| Stamp::from(found).kind == Kind::Other) {
            return self.read(path);
        }
        let bytes = File::open(path).and_then(read_limited).map_err(|cause| ReadError::new(path, cause))?;
        pipes().insert(path.into(), bytes.clone());
        Ok(bytes)
    }

    /// Hands a regular file and its length to `read`.
    pub fn read_with<T>(
        &mut self,
        path: &Path,
        read: impl FnOnce(File, u64) -> io::Result<T>,
    ) -> Result<(T, Stamp), ReadError> {
        let expected = self.stat(path)?;
        match expected.kind {
            Kind::File => {}
            Kind::Folder => return Err(ReadError::new(path, Errno::ISDIR)),
            _ => return Err(ReadError::new(path, io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"))),
        }
        let outcome = record::open(path).and_then(|(file, stamp)| {
            if stamp != expected {
                self.record.push(path, Probe::Status, Ok(stamp));
            }
            stamp.outlast_clock_tick();
            Ok((read(file, stamp.length)?, stamp))
        });
        outcome.map_err(|cause| {
            if cause.raw_os_error().is_some() {
                self.note_failure(path, Probe::FailedRead, &cause);
            }
            ReadError::new(path, cause)
        })
    }

    /// Says what a path leads to. For a folder, the result does not come to depend on its entries.
    pub fn stat(&mut self, path: &Path) -> Result<Stamp, ReadError> {
        let last = self.record.observations.last();
        let seen = match last.filter(|last| last.probe == Probe::Status && last.path.as_os_str() == path.as_os_str()) {
            Some(last) => last.seen,
            None => self.note_status(path),
        };
        seen.map_err(|cause| ReadError::new(path, cause))
    }

    /// Lists a folder in name order, hidden entries included.
    pub fn list(&mut self, folder: &Path) -> Result<Vec<Entry>, ReadError> {
        self.trace_once(folder);
        let (stamp, found) = record::list(folder).map_err(|cause| {
            self.note_failure(folder, Probe::Listing, &cause);
            ReadError::new(folder, cause)
        })?;
        self.record.push(folder, Probe::Listing, Ok(stamp));
        let mut entries = Vec::with_capacity(found.len());
        for entry in found {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                // An entry that cannot be examined passes for a symlink, so that the caller meets the error in `stat`.
                FileType::Unknown => {
                    fs::symlink_metadata(folder.join(name)).map_or(Kind::Symlink, |found| Stamp::from(found).kind)
                }
                known => known.into(),
            };
            entries.push(Entry { name: name.into(), kind });
        }
        entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        Ok(entries)
    }

    /// Lists a folder that also holds unrelated files. Entries that come and go hold nothing back unless the build
    /// goes on to read them, or they are the temporary files of a copy that is under way.
    pub fn survey(&mut self, folder: &Path) -> Result<Vec<Entry>, ReadError> {
        let start = self.position();
        let entries = self.list(folder)?;
        self.set_aside(start);
        for entry in &entries {
            if entry.kind == Kind::File && is_temporary(&entry.name) {
                _ = self.stat(&folder.join(&entry.name));
            }
        }
        Ok(entries)
    }

    /// Returns the absolute path with no symlink in it.
    pub fn resolve(&mut self, path: &Path) -> Result<PathBuf, ReadError> {
        self.stat(path)?;
        fs::canonicalize(path).map_err(|cause| ReadError::new(path, cause))
    }

    /// Marks a place in the record, for `set_aside`.
    pub fn position(&self) -> usize {
        self.record.observations.len()
    }

    /// Declares that the result does not depend on what was read since `position`. A change there still runs the
    /// build, to see whether that remains so, but need not settle.
    pub fn set_aside(&mut self, position: usize) {
        for observation in self.record.observations.iter_mut().skip(position) {
            // A symlink is noted once, and may be on the way to an input too.
            observation.is_input = observation.probe == Probe::Link;
        }
    }

    /// Takes back the `stat` that has just been made, of a listed file whose changes need not even run the build.
    pub fn forget_stat(&mut self) {
        self.record.observations.pop_if(|last| last.probe == Probe::Status);
    }

    /// Says whether what was read is still so, which makes it one state. A follower checks this by itself.
    pub fn is_current(&self) -> bool {
        self.record.inputs_hold()
    }

    /// Makes the files stand still for longer than usual, because what was read looks half written.
    pub fn doubt(&mut self, settle: Duration) {
        self.settle = self.settle.max(settle);
    }

    /// Says whether the build must read every file again, whatever it has cached.
    pub fn distrusts_caches(&self) -> bool {
        self.distrusts_caches
    }

    fn note_status(&mut self, path: &Path) -> Result<Stamp, Errno> {
        let reduced = |found: io::Result<fs::Metadata>| match found {
            Ok(found) => Ok(Stamp::from(found).without_entries()),
            Err(error) => Err(errno(&error)),
        };
        if let Some(folder) = path.parent() {
            self.trace_once(folder);
        }
        let mut seen = reduced(fs::symlink_metadata(path));
        if seen.is_ok_and(|stamp| stamp.kind == Kind::Symlink) {
            let target = self.trace(path);
            // The target is noted too, so that its own folder is watched.
            self.record.push(&target, Probe::Status, reduced(fs::metadata(&target)));
            seen = reduced(fs::metadata(path));
        }
        self.record.push(path, Probe::Status, seen);
        seen
    }

    fn note_failure(&mut self, path: &Path, probe: Probe, cause: &io::Error) {
        let cause = errno(cause);
        if matches!(cause, Errno::MFILE | Errno::NFILE | Errno::NOMEM) {
            self.doubt(SETTLE_IN_SHORTAGE);
        }
        self.record.push(path, probe, Err(cause));
    }

    fn trace_once(&mut self, folder: &Path) {
        if !self.traced.contains(folder.as_os_str()) {
            self.traced.insert(folder.into());
            self.trace(folder);
        }
    }

    /// Notes each symlink on the way, so that one that is swapped and swapped back shows. Returns where they lead.
    fn trace(&mut self, path: &Path) -> PathBuf {
        let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut reached, mut remaining, mut links) = (PathBuf::new(), parts(path), 0);
        while let Some(part) = remaining.pop() {
            reached.push(part);
            if links < MAX_LINKS
                && let Ok(found) = fs::symlink_metadata(&reached)
                && found.is_symlink()
            {
                links += 1;
                self.record.push(&reached, Probe::Link, Ok(found.into()));
                if let Ok(target) = fs::read_link(&reached) {
                    reached.pop();
                    remaining.extend(parts(&target));
                }
            }
        }
        reached
    }
}

/// Recognises rsync's `.NAME.XXXXXX`, and the hidden names that other tools write to before they rename.
fn is_temporary(name: &OsStr) -> bool {
    let Some(name) = name.as_bytes().strip_prefix(b".") else { return false };
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let has_random_ending = name
        .rsplit_once('.')
        .is_some_and(|(_, ending)| ending.len() == 6 && ending.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let is_editor_state = name.ends_with(".swp");
    let has_sign = [".yaml.", ".yml.", ".json.", "tmp", "part"].iter().any(|sign| name.contains(sign));
    has_random_ending || (has_sign && !is_editor_state)
}
