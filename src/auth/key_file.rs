//! Rotating and retiring the keys of a key file.

use std::io;
use std::path::Path;

use super::token::{KeyError, Keys, key_lines, new_key_line};
use crate::document::text::lenient;
use crate::fs::{self, SECRET_MODE, shown};

#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot use {file}: {cause}")]
    Keys { file: String, cause: KeyError },
}

/// Puts a new signing key first.
pub fn rotate(path: &Path) -> Result<Keys, KeyFileError> {
    rewrite(path, |text| Ok(new_key_line()? + text))
}

/// Drops every key but the first, and keeps the comments.
pub fn retire(path: &Path) -> Result<Keys, KeyFileError> {
    rewrite(path, |text| {
        let dropped: Vec<_> = key_lines(text).skip(1).map(|(number, _)| number).collect();
        let kept = (1..).zip(text.split_inclusive('\n')).filter(|(number, _)| !dropped.contains(number));
        Ok(kept.map(|(_, line)| line).collect())
    })
}

fn rewrite(path: &Path, change: impl FnOnce(&str) -> Result<String, KeyError>) -> Result<Keys, KeyFileError> {
    let unusable = |cause| KeyFileError::Keys { file: shown(path), cause };
    let target = path.canonicalize().map_err(|error| fs::about("read", path, &error))?;
    let _lock = fs::lock_folder_of(&target)?;
    let bytes = fs::read(path)?;
    Keys::parse(&bytes).map_err(unusable)?;
    let text = change(&lenient(&bytes)).map_err(unusable)?;
    let keys = Keys::parse(text.as_bytes()).map_err(unusable)?;
    fs::write(path, text.as_bytes(), SECRET_MODE)?;
    Ok(keys)
}
