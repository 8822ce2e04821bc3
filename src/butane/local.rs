//! The files that a config embeds. The caller supplies them, since this folder does no I/O.

use super::fields::Context;
use crate::document::text::{self, printable};
use crate::document::{At, Code, Text};

const MAX_EMBEDDED: usize = 64 << 20;

/// The files directory. A path is relative to it and has no `.`, `..` or empty segment; `""` is the directory itself.
pub trait LocalFiles {
    fn read(&mut self, path: &str) -> Result<Vec<u8>, LocalError>;

    /// As `read`, for files that depend on the field that names them.
    fn read_for(&mut self, path: &str, _at: &At<'_>) -> Result<Vec<u8>, LocalError> {
        self.read(path)
    }

    /// Lists everything beneath a directory, in any order and without following links.
    fn tree(&mut self, path: &str) -> Result<Vec<TreeEntry>, LocalError>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TreeEntry {
    /// It is relative to the tree's root.
    pub path: String,
    pub kind: TreeKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TreeKind {
    Directory,
    /// Its contents are asked for with `LocalFiles::read`.
    File {
        executable: bool,
    },
    Link {
        target: String,
    },
    /// A device, a pipe or a socket.
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LocalError {
    #[error("no files directory was given")]
    NoFilesDir,
    #[error("it leads outside the files directory")]
    Escapes,
    #[error("it does not exist in the files directory")]
    NotFound,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is not a directory")]
    NotADirectory,
    #[error("{0}")]
    Unreadable(String),
}

/// Stands in where there is no files directory, and refuses every path.
pub struct NoFiles;

impl LocalFiles for NoFiles {
    fn read(&mut self, _path: &str) -> Result<Vec<u8>, LocalError> {
        Err(LocalError::NoFilesDir)
    }

    fn tree(&mut self, _path: &str) -> Result<Vec<TreeEntry>, LocalError> {
        Err(LocalError::NoFilesDir)
    }
}

impl Context<'_> {
    pub fn read_local(&mut self, path: &str, at: &At<'_>) -> Option<Vec<u8>> {
        if self.embedded > MAX_EMBEDDED {
            return None;
        }
        let outcome = confine(path).and_then(|path| self.files.read_for(&path, at));
        let bytes = self.unless_refused(outcome, path, at)?;
        self.embedded += bytes.len();
        if self.embedded > MAX_EMBEDDED {
            let message = format!("the local files of this config are past the limit of {} MiB", MAX_EMBEDDED >> 20);
            self.findings
                .error(at, message)
                .code(Code::ButaneLocalFile)
                .hint("serve large files over HTTP, and name them in `source`");
            return None;
        }
        Some(bytes)
    }

    /// Reads a file that is text by nature, in whatever encoding an editor saved it.
    pub fn read_local_text(&mut self, path: &str, at: &At<'_>) -> Option<Text> {
        let bytes = self.read_local(path, at)?;
        let outcome = text::decode(&bytes).map_err(|error| LocalError::Unreadable(error.to_string()));
        let decoded = self.unless_refused(outcome, path, at)?;
        if decoded.damaged_at.is_some() {
            let message = format!("`{}` is not valid UTF-8, so a part of it is read as U+FFFD", printable(path));
            self.findings.warn(at, message).code(Code::Encoding).hint("save the file as UTF-8");
        }
        Some(decoded.text.into())
    }

    pub fn list_local(&mut self, path: &str, at: &At<'_>) -> Option<Vec<TreeEntry>> {
        let outcome = confine(path).and_then(|path| self.files.tree(&path));
        self.unless_refused(outcome, path, at)
    }

    fn unless_refused<T>(&mut self, outcome: Result<T, LocalError>, path: &str, at: &At<'_>) -> Option<T> {
        let error = match outcome {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // Contents that were put where their file's name belongs must not be shown, nor pointed at.
        let (name, at) = match at {
            At::Key(parent, key) if path.contains(char::is_whitespace) => (format!("what `{key}` names"), *parent),
            _ if path.contains(char::is_whitespace) => ("this path".into(), at),
            _ => (format!("`{}`", printable(path)), at),
        };
        let finding = self.findings.error(at, format!("cannot embed {name}: {error}")).code(Code::ButaneLocalFile);
        match error {
            LocalError::NoFilesDir => finding.hint("name the directory that holds it with --files-dir"),
            LocalError::Escapes => finding.hint("copy it into the files directory"),
            _ => finding,
        };
        None
    }
}

/// Normalises a path within the files directory. As in Butane, a leading `/` means that directory.
fn confine(path: &str) -> Result<String, LocalError> {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop().ok_or(LocalError::Escapes)?,
            name => segments.push(name),
        }
    }
    Ok(segments.join("/"))
}
