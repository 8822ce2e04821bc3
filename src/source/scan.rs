//! Finding a directory's manifests, and reading again only those that changed.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::document::{Diagnostic, Severity};
use crate::fs::{self, Stamp};
use crate::manifest::{ManifestFile, is_manifest};

/// In a subfolder, it says that the files there were rendered from the manifests and are not among them.
pub const SKIP_MARKER: &str = ".rendered";
/// Past this many entries the path is surely not the one that was meant.
const MAX_ENTRIES: usize = 100_000;

/// The manifests under a path at one moment, in name order.
#[derive(PartialEq)]
pub struct Scan(Vec<(PathBuf, Result<Stamp, ErrorKind>)>);

impl Scan {
    /// `root` may also be a single file, of any name.
    pub fn of(root: &Path) -> io::Result<Self> {
        let metadata = std::fs::metadata(root).map_err(|error| fs::about("read", root, &error))?;
        if !metadata.is_dir() {
            return Ok(Self(vec![(root.into(), Ok(Stamp::from(&metadata)))]));
        }
        let mut walk = Walk { seen: HashSet::from([Stamp::from(&metadata).inode]), ..Walk::default() };
        walk.folder(root)?;
        Ok(Self(walk.found))
    }
}

#[derive(Default)]
struct Walk {
    found: Vec<(PathBuf, Result<Stamp, ErrorKind>)>,
    /// Links may reach a file twice, or loop.
    seen: HashSet<(u64, u64)>,
    entries: usize,
}

impl Walk {
    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        let names = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.map_err(|error| fs::about("read", folder, &error))?;
        self.entries += names.len();
        if self.entries > MAX_ENTRIES {
            let error = io::Error::new(ErrorKind::FileTooLarge, format!("past the limit of {MAX_ENTRIES} entries"));
            return Err(fs::about("read", folder, &error));
        }
        names.retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != "lost+found");
        names.sort_unstable();
        for path in names.iter().map(|name| folder.join(name)) {
            match std::fs::metadata(&path) {
                Ok(found) if !(found.is_dir() || found.is_file() && is_manifest(&path)) => {}
                Ok(found) if !self.seen.insert(Stamp::from(&found).inode) => {}
                Ok(found) if found.is_dir() && path.join(SKIP_MARKER).exists() => {}
                Ok(found) if found.is_dir() => self.folder(&path)?,
                Ok(found) => self.found.push((path, Ok(Stamp::from(&found)))),
                Err(error) if is_manifest(&path) => self.found.push((path, Err(error.kind()))),
                Err(_) => {}
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Reader(HashMap<PathBuf, (Stamp, Arc<ManifestFile>)>);

impl Reader {
    /// A file that cannot be read becomes a finding. The error is for faults that will pass.
    pub fn read(&mut self, scan: &Scan) -> io::Result<Vec<Arc<ManifestFile>>> {
        let (mut files, mut kept) = (Vec::new(), HashMap::with_capacity(scan.0.len()));
        for (path, stamp) in &scan.0 {
            let file = match self.0.get(path).filter(|(known, _)| Ok(*known) == *stamp) {
                Some((_, file)) => file.clone(),
                None if stamp.is_ok_and(|stamp| stamp.length == 0)
                    && self.0.get(path).is_some_and(|(_, was)| was.recognised) =>
                {
                    Arc::new(ManifestFile::emptied(&path.to_string_lossy()))
                }
                None => Arc::new(read_file(path, stamp.is_ok())?),
            };
            kept.extend(stamp.ok().map(|stamp| (path.clone(), (stamp, file.clone()))));
            files.push(file);
        }
        self.0 = kept;
        Ok(files)
    }
}

fn read_file(path: &Path, exists: bool) -> io::Result<ManifestFile> {
    let name = path.to_string_lossy();
    match File::open(path).and_then(fs::read_limited) {
        Ok(bytes) => Ok(ManifestFile::read(&name, &bytes)),
        Err(error) if exists && fs::is_transient(&error) => Err(fs::about("read", path, &error)),
        Err(error) => Ok(ManifestFile::unreadable(Diagnostic::of_file(
            Severity::Error,
            &name,
            format!("cannot read it: {error}"),
        ))),
    }
}
