//! A fleet's directory and its secrets on disk.

use std::path::Path;

use super::credentials::Credentials;
use super::local_files::FilesDir;
use crate::butane::{LocalError, LocalFiles, TreeEntry};
use crate::document::Source;
use crate::fleet::{FLEET_FILE, FleetFiles, SecretError, is_config, may_be_config};
use crate::fs::{Kind, Recorder};
use crate::pki::certificate::read_bundle;

/// The search for unused configs is a courtesy, so it gives up early in a large tree.
const MAX_SEARCHED_ENTRIES: usize = 50_000;
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

pub struct FleetDir<'a> {
    files: FilesDir<&'a mut Recorder>,
    secrets: Option<&'a Path>,
    credentials: Option<Credentials>,
}

impl<'a> FleetDir<'a> {
    pub fn new(root: &Path, secrets: Option<&'a Path>, recorder: &'a mut Recorder) -> Self {
        let credentials = secrets.and_then(Credentials::standing_for);
        Self { files: FilesDir { root: root.into(), recorder }, secrets, credentials }
    }

    fn names_in(&mut self, path: &str, is_wanted: impl Fn(Kind) -> bool) -> Result<Vec<String>, LocalError> {
        let folder = self.files.resolve(path)?;
        if !folder.is_dir() {
            return Err(LocalError::NotADirectory);
        }
        let entries = self.files.recorder.survey(&folder)?.into_iter().filter(|entry| is_wanted(entry.kind));
        let names = entries.map(|entry| entry.name.to_string_lossy().into_owned());
        Ok(names.filter(|name| !name.starts_with('.')).collect())
    }
}

impl LocalFiles for FleetDir<'_> {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError> {
        self.files.read(path)
    }

    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        self.files.tree(path)
    }
}

impl FleetFiles for FleetDir<'_> {
    fn shown(&self, path: &str) -> String {
        self.files.root.join(path).to_string_lossy().into()
    }

    fn folder(&mut self, path: &str) -> Result<Vec<String>, LocalError> {
        self.names_in(path, |kind| kind != Kind::Folder)
    }

    fn subfolders(&mut self, path: &str) -> Result<Vec<String>, LocalError> {
        self.names_in(path, |kind| kind == Kind::Folder)
    }

    /// Nothing that is served depends on this, so it is not followed. The server's state may lie in the directory too.
    fn every_config(&mut self, is_known: &dyn Fn(&str) -> bool) -> Vec<String> {
        let (root, mut unrecorded) = (&self.files.root, Recorder::default());
        let secrets = self.secrets.and_then(|secrets| secrets.canonicalize().ok());
        let (mut found, mut unlisted, mut searched) = (Vec::new(), vec![String::new()], 0);
        while let Some(prefix) = unlisted.pop().filter(|_| searched < MAX_SEARCHED_ENTRIES) {
            let folder = root.join(&prefix);
            if secrets.is_some() && folder.canonicalize().ok() == secrets {
                continue;
            }
            for entry in unrecorded.list(&folder).unwrap_or_default() {
                searched += 1;
                let Some(name) = entry.name.to_str().filter(|name| !name.starts_with('.')) else { continue };
                let path = format!("{prefix}{name}");
                if entry.kind == Kind::Folder {
                    unlisted.push(path + "/");
                } else if may_be_config(&path) && path != FLEET_FILE && !is_known(&path) {
                    let file = root.join(&path);
                    let is_small = unrecorded.stat(&file).is_ok_and(|stamp| stamp.length <= MAX_SEARCHED_BYTES);
                    let bytes = if is_small { unrecorded.read(&file).unwrap_or_default() } else { Vec::new() };
                    if Source::new(&path, &bytes).is_ok_and(|source| is_config(&source)) {
                        found.push(path);
                    }
                }
            }
        }
        found
    }

    fn secret(&mut self, name: &str) -> Result<Vec<u8>, SecretError> {
        let directory = self.secrets.ok_or(SecretError::NoDirectory)?;
        let (root, file) = match &mut self.credentials {
            Some(credentials) => credentials.locate(name)?,
            None => (directory.into(), name.into()),
        };
        FilesDir { root, recorder: &mut *self.files.recorder }.read(&file).map_err(|error| match error {
            LocalError::NotFound => SecretError::Missing,
            LocalError::Escapes => SecretError::Escapes,
            other => SecretError::Unreadable(other.to_string()),
        })
    }

    fn certificates_in(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        let bundle = read_bundle(bytes).map_err(|cause| cause.to_string())?;
        Ok(bundle.into_iter().map(|certificate| certificate.der).collect())
    }
}
