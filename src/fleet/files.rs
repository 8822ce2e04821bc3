//! The fleet's files, which the caller supplies. Each is read once, however many hosts need it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::butane::{LocalError, LocalFiles, TreeEntry};
use crate::document::{Code, Diagnostic, Severity, Source};

/// A path is relative to the fleet's directory, and has no `.`, `..` or empty segment.
pub trait FleetFiles: LocalFiles + Send {
    /// Returns the path as findings show it.
    fn shown(&self, path: &str) -> String;

    /// Returns the names of the files directly in a folder, in order and without hidden ones.
    fn folder(&mut self, path: &str) -> Result<Vec<String>, LocalError>;

    /// Returns each file of the directory that holds a config, going by its name or its contents.
    fn every_config(&mut self, is_known: &dyn Fn(&str) -> bool) -> Vec<String>;

    /// `name` is one segment of a path.
    fn secret(&mut self, name: &str) -> Result<Vec<u8>, SecretError>;
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum SecretError {
    #[error("no --secrets-dir was given")]
    NoDirectory,
    #[error("--secrets-dir has no such file")]
    Missing,
    #[error("its name must be that of a file directly in --secrets-dir")]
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

/// The files, shared by the threads that expand templates.
pub(super) struct SharedFiles<'a>(Mutex<Cache<'a>>);

struct Cache<'a> {
    files: &'a mut dyn FleetFiles,
    contents: HashMap<String, Result<Arc<[u8]>, LocalError>>,
    trees: HashMap<String, Result<Vec<TreeEntry>, LocalError>>,
}

impl<'a> SharedFiles<'a> {
    pub fn new(files: &'a mut dyn FleetFiles) -> Self {
        Self(Mutex::new(Cache { files, contents: HashMap::new(), trees: HashMap::new() }))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut dyn FleetFiles) -> T) -> T {
        work(self.lock().files)
    }

    pub fn bytes(&self, path: &str) -> Result<Arc<[u8]>, LocalError> {
        let mut cache = self.lock();
        if let Some(known) = cache.contents.get(path) {
            return known.clone();
        }
        let read = cache.files.read(path).map(Arc::from);
        cache.contents.insert(path.into(), read.clone());
        read
    }

    pub fn source(&self, path: &str, bytes: &[u8]) -> Result<Source, Box<Diagnostic>> {
        Source::new(&self.lock().files.shown(path), bytes)
    }

    pub fn finding_about(&self, path: &str, severity: Severity, code: Code, message: &str) -> Diagnostic {
        Diagnostic::of_file(severity, &self.lock().files.shown(path), message).with_code(code)
    }

    pub fn paths_read(&self) -> HashSet<String> {
        self.lock().contents.keys().cloned().collect()
    }

    fn lock(&self) -> MutexGuard<'_, Cache<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LocalFiles for &SharedFiles<'_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        Ok(self.bytes(path)?.to_vec())
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        let Cache { files, trees, .. } = &mut *self.lock();
        trees.entry(path.into()).or_insert_with(|| files.tree(path)).clone()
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
