//! A Butane config's files directory on disk.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::butane::{LocalError, LocalFiles, TreeEntry, TreeKind};

const MAX_TREE_ENTRIES: usize = 20_000;

/// Follows a symbolic link only if it ends inside the directory.
pub struct FilesDir {
    root: PathBuf,
}

impl FilesDir {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, LocalError> {
        let root = fs::canonicalize(&self.root).map_err(|error| {
            LocalError::Unreadable(format!("cannot open the files directory {}: {error}", crate::fs::shown(&self.root)))
        })?;
        let resolved = fs::canonicalize(root.join(path))?;
        if resolved.starts_with(&root) { Ok(resolved) } else { Err(LocalError::Escapes) }
    }
}

impl LocalFiles for FilesDir {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        let path = self.resolve(path)?;
        // Opening a pipe would wait for ever.
        if !fs::metadata(&path)?.is_file() {
            return Err(LocalError::NotAFile);
        }
        Ok(crate::fs::read_limited(File::open(path)?)?)
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        let root = self.resolve(path)?;
        if !root.is_dir() {
            return Err(LocalError::NotADirectory);
        }
        let (mut entries, mut unlisted) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(directory) = unlisted.pop() {
            for child in fs::read_dir(root.join(&directory))? {
                let child = child?;
                let (path, kind) = (directory.join(child.file_name()), kind_of(&child)?);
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

fn kind_of(entry: &fs::DirEntry) -> Result<TreeKind, LocalError> {
    let metadata = entry.metadata()?;
    Ok(if metadata.is_dir() {
        TreeKind::Directory
    } else if metadata.is_file() {
        TreeKind::File { executable: metadata.permissions().mode() & 0o111 != 0 }
    } else if metadata.is_symlink() {
        TreeKind::Link { target: in_utf8(&fs::read_link(entry.path())?)? }
    } else {
        TreeKind::Other
    })
}

fn in_utf8(path: &Path) -> Result<String, LocalError> {
    match path.to_str() {
        Some(text) => Ok(text.into()),
        None => Err(LocalError::Unreadable(format!("the name {} is not UTF-8", crate::fs::shown(path)))),
    }
}

impl From<io::Error> for LocalError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::NotFound,
            _ => Self::Unreadable(error.to_string()),
        }
    }
}
