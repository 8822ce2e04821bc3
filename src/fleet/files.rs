//! The fleet's files, which the caller supplies. Each is read once, however many hosts need it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::butane::{LocalError, LocalFiles, TreeEntry};
use crate::document::{Code, Diagnostic, Severity, Source};

/// A path is relative to the fleet's directory, and has no `.`, `..` or empty segment.
pub trait FleetFiles: LocalFiles + Send {
    /// Returns the path as findings show it.
    fn shown(&self, path: &str) -> String;

    /// Returns the names of the files directly in a folder, in order and without hidden ones.
    fn folder(&mut self, path: &str) -> Result<Vec<String>, LocalError>;

    /// As `folder`, for the folders in it.
    fn subfolders(&mut self, path: &str) -> Result<Vec<String>, LocalError>;

    /// Returns each file of the directory that holds a config, going by its name or its contents.
    fn every_config(&mut self, is_known: &dyn Fn(&str) -> bool) -> Vec<String>;

    /// `name` is a path within the secrets' directory, like those of the fleet's files.
    fn secret(&mut self, name: &str) -> Result<Vec<u8>, SecretError>;

    /// Returns each certificate of a file in DER, or why it has none.
    fn certificates_in(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, String>;
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum SecretError {
    #[error("no --secrets-dir was given")]
    NoDirectory,
    #[error("--secrets-dir has no such file")]
    Missing,
    #[error("its name must be that of a file directly in --secrets-dir, or in a folder beneath it")]
    BadName,
    #[error("it is a link that leads out of --secrets-dir")]
    Escapes,
    #[error("its file is empty")]
    Empty,
    #[error("its file is not UTF-8 text; store it in base64")]
    NotText,
    #[error("{0}")]
    Unreadable(String),
}

/// Where templates get their files: from the directory while a fleet is read, and from memory when it is served.
pub(super) trait TemplateFiles: Sync {
    fn bytes(&self, path: &str) -> Result<Arc<[u8]>, LocalError>;

    fn tree(&self, path: &str) -> Result<Vec<TreeEntry>, LocalError>;

    fn source(&self, path: &str, bytes: &[u8]) -> Result<Source, Box<Diagnostic>>;

    fn secret(&self, name: &str) -> Result<Vec<u8>, SecretError>;
}

/// The files that configs have embedded.
#[derive(Default)]
pub(super) struct FileSnapshot {
    contents: HashMap<String, Result<Arc<[u8]>, LocalError>>,
    trees: HashMap<String, Result<Vec<TreeEntry>, LocalError>>,
}

/// The fleet's directory, shared by the threads that expand templates.
pub(super) struct SharedFiles<'a> {
    directory: Mutex<&'a mut dyn FleetFiles>,
    read: Mutex<FileSnapshot>,
}

impl<'a> SharedFiles<'a> {
    pub fn new(files: &'a mut dyn FleetFiles) -> Self {
        Self { directory: Mutex::new(files), read: Mutex::default() }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut dyn FleetFiles) -> T) -> T {
        work(*self.directory.lock())
    }

    pub fn finding_about(&self, path: &str, severity: Severity, code: Code, message: &str) -> Diagnostic {
        Diagnostic::of_file(severity, &self.directory.lock().shown(path), message).with_code(code)
    }

    pub fn paths_read(&self) -> HashSet<String> {
        self.read.lock().contents.keys().cloned().collect()
    }

    pub fn into_snapshot(self) -> FileSnapshot {
        self.read.into_inner()
    }
}

impl TemplateFiles for SharedFiles<'_> {
    fn bytes(&self, path: &str) -> Result<Arc<[u8]>, LocalError> {
        let read = || self.directory.lock().read(path).map(Arc::from);
        self.read.lock().contents.entry(path.into()).or_insert_with(read).clone()
    }

    fn tree(&self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        self.read.lock().trees.entry(path.into()).or_insert_with(|| self.directory.lock().tree(path)).clone()
    }

    fn source(&self, path: &str, bytes: &[u8]) -> Result<Source, Box<Diagnostic>> {
        Source::new(&self.directory.lock().shown(path), bytes)
    }

    fn secret(&self, name: &str) -> Result<Vec<u8>, SecretError> {
        self.directory.lock().secret(name)
    }
}

impl TemplateFiles for FileSnapshot {
    fn bytes(&self, path: &str) -> Result<Arc<[u8]>, LocalError> {
        self.contents.get(path).cloned().unwrap_or(Err(LocalError::NotFound))
    }

    fn tree(&self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        self.trees.get(path).cloned().unwrap_or(Err(LocalError::NotFound))
    }

    fn source(&self, path: &str, bytes: &[u8]) -> Result<Source, Box<Diagnostic>> {
        Source::new(path, bytes)
    }

    /// `Secrets` holds those that were read, and asks for no other.
    fn secret(&self, _name: &str) -> Result<Vec<u8>, SecretError> {
        Err(SecretError::Missing)
    }
}

impl LocalFiles for &SharedFiles<'_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        Ok(self.bytes(path)?.to_vec())
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        TemplateFiles::tree(*self, path)
    }
}

/// Normalises a path that `fleet.yaml` or the inventory gives.
pub(super) fn within_directory(path: &str) -> Result<String, &'static str> {
    if path.starts_with('/') {
        return Err("the path must be relative to the fleet's directory");
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop().ok_or("the path leads out of the fleet's directory")?,
            name => segments.push(name),
        }
    }
    if segments.is_empty() { Err("the path names no file or subfolder") } else { Ok(segments.join("/")) }
}
