//! Finding a directory's manifests, and parsing again only those that changed.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use super::scanned_file::ScannedFile;
use crate::fs::{Entry, Kind, ReadError, Recorder, Stamp};
use crate::manifest::{ManifestFile, is_manifest};

/// In a subfolder, this file says that what is there was rendered from the manifests and is not among them.
pub const SKIP_MARKER: &str = ".rendered";
/// Past this many entries the path is surely not the one that was meant.
const MAX_ENTRIES: usize = 100_000;
/// `read_once` gives up on a directory that changes under this many readings in a row.
const ATTEMPTS: usize = 5;
/// A broken symlink may have led to a folder of manifests, unless its name ends in one of these.
const NEVER_FOLDERS: [&str; 7] = ["md", "txt", "log", "pid", "sock", "lock", "bak"];

/// Reads one state of the manifests under a path, in name order.
pub fn read_once(root: &Path) -> Result<Vec<Arc<ManifestFile>>, ReadError> {
    let mut scanner = Scanner::default();
    for _ in 0..ATTEMPTS {
        let mut recorder = Recorder::default();
        let files = scanner.scan(root, &mut recorder);
        if recorder.is_current() {
            return files;
        }
    }
    Err(ReadError::new(root, io::Error::other("it keeps changing; try again once it has been copied")))
}

/// Returns the inodes of the folders and manifests that a scan of `root` reaches.
pub fn inodes_reached(root: &Path) -> Result<HashSet<(u64, u64)>, ReadError> {
    let (scanner, recorder) = (&mut Scanner::default(), &mut Recorder::default());
    let mut walk = Walk { scanner, recorder, found: Vec::new(), passed: HashSet::new(), entries: 0 };
    walk.root(root)?;
    Ok(walk.passed)
}

/// A scanner remembers each file that it has parsed.
#[derive(Default)]
pub struct Scanner {
    known: HashMap<OsString, Known>,
    scans: u64,
}

struct Known {
    file: ScannedFile,
    last_scan: u64,
}

struct Walk<'a> {
    scanner: &'a mut Scanner,
    recorder: &'a mut Recorder,
    found: Vec<Arc<ManifestFile>>,
    /// These inodes are passed over: symlinks may reach one twice or loop, and the server's own log is no manifest.
    passed: HashSet<(u64, u64)>,
    entries: usize,
}

impl Scanner {
    /// `root` may also be a single file of any name. A file that cannot be read becomes a finding, and a folder that
    /// cannot be examined is the error.
    pub fn scan(&mut self, root: &Path, recorder: &mut Recorder) -> Result<Vec<Arc<ManifestFile>>, ReadError> {
        self.scans += 1;
        let mut walk = Walk { scanner: self, recorder, found: Vec::new(), passed: own_output(), entries: 0 };
        walk.root(root)?;
        let found = walk.found;
        self.known.retain(|_, known| known.last_scan == self.scans);
        Ok(found)
    }
}

impl Walk<'_> {
    fn root(&mut self, root: &Path) -> Result<(), ReadError> {
        let stamp = self.recorder.stat(root)?;
        self.passed.insert(stamp.inode);
        match stamp.kind {
            Kind::Folder => self.folder(root)?,
            Kind::File => _ = self.file(root, Some(stamp)),
            Kind::Symlink | Kind::Other => {
                let bytes = self.recorder.read_argument(root)?;
                self.found.push(Arc::new(ManifestFile::read(&root.to_string_lossy(), &bytes)));
            }
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> Result<(), ReadError> {
        let entries = self.recorder.survey(folder)?;
        self.entries += entries.len();
        if self.entries > MAX_ENTRIES {
            let cause = io::Error::new(ErrorKind::FileTooLarge, format!("past the limit of {MAX_ENTRIES} entries"));
            return Err(ReadError::new(folder, cause));
        }
        for Entry { name, kind } in entries {
            if name.as_encoded_bytes().starts_with(b".") || name == "lost+found" {
                continue;
            }
            let is_manifest = is_manifest(Path::new(&name));
            if is_manifest || matches!(kind, Kind::Folder | Kind::Symlink) {
                let start = self.recorder.position();
                if !self.visit(&folder.join(name), kind, is_manifest)? {
                    self.recorder.set_aside(start);
                }
            }
        }
        Ok(())
    }

    /// Returns whether the entry has a bearing on what is served.
    fn visit(&mut self, path: &Path, listed_as: Kind, is_manifest: bool) -> Result<bool, ReadError> {
        let stamp = match self.recorder.stat(path) {
            Ok(stamp) => stamp,
            Err(_) if is_manifest && listed_as != Kind::Folder => return Ok(self.file(path, None)),
            Err(_) if listed_as == Kind::Symlink && is_never_a_folder(path) => return Ok(false),
            Err(error) => return Err(error),
        };
        match stamp.kind {
            Kind::File if is_manifest && self.passed.insert(stamp.inode) => Ok(self.file(path, Some(stamp))),
            Kind::Folder => {
                let is_rendered = self.recorder.stat(&path.join(SKIP_MARKER)).is_ok();
                if !is_rendered && self.passed.insert(stamp.inode) {
                    self.folder(path)?;
                }
                Ok(true)
            }
            // If the server's own log were watched, each line that it wrote would make it read the directory.
            Kind::File if listed_as == Kind::File => {
                self.recorder.forget_stat();
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    /// Returns whether the file has a bearing on what is served.
    fn file(&mut self, path: &Path, stamp: Option<Stamp>) -> bool {
        let last_scan = self.scanner.scans;
        let known = match self.scanner.known.get_mut(path.as_os_str()) {
            Some(known) => {
                if stamp.is_none() || known.file.stamp != stamp || self.recorder.distrusts_caches() {
                    known.file = ScannedFile::read(path, known.file.role, self.recorder);
                }
                known.last_scan = last_scan;
                known
            }
            None => {
                let file = ScannedFile::read(path, Default::default(), self.recorder);
                self.scanner.known.entry(path.into()).or_insert(Known { file, last_scan })
            }
        };
        self.found.extend(known.file.contents.clone());
        known.file.has_bearing()
    }
}

fn is_never_a_folder(path: &Path) -> bool {
    path.extension().is_some_and(|found| NEVER_FOLDERS.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// Returns the inodes that this process's stdout and stderr go to.
fn own_output() -> HashSet<(u64, u64)> {
    let streams = [rustix::fs::fstat(io::stdout()), rustix::fs::fstat(io::stderr())];
    streams.into_iter().flatten().map(|stream| (stream.st_dev, stream.st_ino)).collect()
}
