//! A Butane config's files directory on disk.

use std::borrow::BorrowMut;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::butane::{LocalError, LocalFiles, TreeEntry, TreeKind};
use crate::fs::{Kind, ReadError, Recorder, shown};

const MAX_TREE_ENTRIES: usize = 20_000;

/// It follows a symbolic link only if that ends inside the directory.
pub struct FilesDir<R = Recorder> {
    pub(super) root: PathBuf,
    pub(super) recorder: R,
}

impl FilesDir {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), recorder: Recorder::default() }
    }
}

impl<R: BorrowMut<Recorder>> FilesDir<R> {
    pub(super) fn resolve(&mut self, path: &str) -> Result<PathBuf, LocalError> {
        let recorder = self.recorder.borrow_mut();
        let root = std::fs::canonicalize(&self.root).map_err(|error| {
            LocalError::Unreadable(format!("cannot open the files directory {}: {error}", shown(&self.root)))
        })?;
        let resolved = recorder.resolve(&self.root.join(path))?;
        if resolved.starts_with(&root) { Ok(resolved) } else { Err(LocalError::Escapes) }
    }

    fn tree_kind(&mut self, path: &Path, kind: Kind) -> Result<TreeKind, LocalError> {
        Ok(match kind {
            Kind::Folder => TreeKind::Directory,
            Kind::File => TreeKind::File { executable: self.recorder.borrow_mut().stat(path)?.mode & 0o111 != 0 },
            // A link is changed only by replacing it, which shows in its folder's listing.
            Kind::Symlink => {
                let target = std::fs::read_link(path).map_err(|cause| ReadError::new(path, cause))?;
                TreeKind::Link { target: in_utf8(&target)? }
            }
            Kind::Other => TreeKind::Other,
        })
    }
}

impl<R: BorrowMut<Recorder>> LocalFiles for FilesDir<R> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        let path = self.resolve(path)?;
        let recorder = self.recorder.borrow_mut();
        if recorder.stat(&path)?.kind != Kind::File {
            return Err(LocalError::NotAFile);
        }
        Ok(recorder.read(&path)?)
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        let root = self.resolve(path)?;
        if !root.is_dir() {
            return Err(LocalError::NotADirectory);
        }
        let (mut entries, mut unlisted) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(directory) = unlisted.pop() {
            for child in self.recorder.borrow_mut().list(&root.join(&directory))? {
                let path = directory.join(child.name);
                let kind = self.tree_kind(&root.join(&path), child.kind)?;
                if kind == TreeKind::Directory {
                    unlisted.push(path.clone());
                }
                entries.push(TreeEntry { path: in_utf8(&path)?, kind });
                if entries.len() > MAX_TREE_ENTRIES {
                    return Err(LocalError::Unreadable(format!("it is past the limit of {MAX_TREE_ENTRIES} entries")));
                }
            }
        }
        Ok(entries)
    }
}

fn in_utf8(path: &Path) -> Result<String, LocalError> {
    match path.to_str() {
        Some(text) => Ok(text.into()),
        None => Err(LocalError::Unreadable(format!("the name {} is not UTF-8", shown(path)))),
    }
}

impl From<ReadError> for LocalError {
    fn from(error: ReadError) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::NotFound,
            _ => Self::Unreadable(error.cause.to_string()),
        }
    }
}
