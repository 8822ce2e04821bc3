//! The secrets that templates name, and keeping them out of messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::files::{SecretError, TemplateFiles};
use crate::document::text::{decode, printable};
use crate::document::{Diagnostic, Text};
use crate::ignition::content::hash_like;

/// A shorter line would be found in ordinary words.
const SHORTEST_HIDDEN: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretUse {
    Read,
    /// Each secret is a stand-in that holds only its name.
    StandIn,
}

/// The secrets that have been asked for so far. Clones share them.
#[derive(Clone)]
pub(super) struct Secrets {
    pub usage: SecretUse,
    known: Arc<RwLock<BTreeMap<String, Loaded>>>,
    /// These values were made from a secret, perhaps through a filter.
    holders: Arc<RwLock<BTreeSet<Text>>>,
}

/// A secret for which there is a stand-in has no text.
type Loaded = Result<Option<Text>, SecretError>;

impl Secrets {
    pub fn new(usage: SecretUse) -> Self {
        Self { usage, known: Arc::default(), holders: Arc::default() }
    }

    /// Returns nothing for a secret that has not been read.
    pub fn get(&self, name: &str) -> Option<Text> {
        self.known.read().get(name)?.clone().ok()?
    }

    pub fn fault_of(&self, name: &str) -> Option<SecretError> {
        self.known.read().get(name)?.clone().err()
    }

    pub fn names(&self) -> Vec<String> {
        self.known.read().keys().cloned().collect()
    }

    /// Reads the secrets for which `get` gave nothing, and returns whether it would now give one of them.
    pub fn load(&self, names: &[String], files: &dyn TemplateFiles) -> bool {
        let mut is_any_read = false;
        for name in names {
            let known = self.known.read().get(name).cloned();
            let outcome = known.unwrap_or_else(|| {
                let outcome = self.read(name, files);
                self.known.write().insert(name.clone(), outcome.clone());
                outcome
            });
            is_any_read |= matches!(outcome, Ok(Some(_)));
        }
        is_any_read
    }

    fn read(&self, name: &str, files: &dyn TemplateFiles) -> Loaded {
        check_secret_name(name)?;
        match self.usage {
            SecretUse::StandIn => Ok(None),
            SecretUse::Read => text_of(&files.secret(name)?).map(Some),
        }
    }

    pub fn note_holder(&self, value: &Text) {
        self.holders.write().insert(value.clone());
    }

    pub fn hide_in(&self, text: &str) -> String {
        if self.holders.read().contains(text) {
            return "<secret>".into();
        }
        let mut text = text.to_owned();
        if self.usage == SecretUse::Read {
            let known = self.known.read();
            let mut lines: Vec<_> =
                known.values().flatten().flatten().flat_map(|secret| secret.lines()).map(str::trim).collect();
            // The longest go first, since one secret may hold another.
            lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
            for line in lines.into_iter().filter(|line| line.len() >= SHORTEST_HIDDEN) {
                text = text.replace(line, "<secret>").replace(printable(line).trim_end_matches('…'), "<secret>");
            }
        }
        text
    }

    pub fn hide_in_finding(&self, finding: &mut Diagnostic) {
        for text in [&mut finding.message, &mut finding.field].into_iter().chain(&mut finding.hint) {
            *text = self.hide_in(text);
        }
    }
}

pub(super) fn check_secret_name(name: &str) -> Result<(), SecretError> {
    let is_bad = name.split('/').any(|segment| matches!(segment, "" | "." | "..")) || name.contains(['\\', '\0']);
    if is_bad { Err(SecretError::BadName) } else { Ok(()) }
}

pub(super) fn stand_in(name: &str) -> String {
    format!("secret-{name}")
}

pub(super) fn text_of(bytes: &[u8]) -> Result<Text, SecretError> {
    let decoded = decode(bytes).ok().filter(|decoded| decoded.damaged_at.is_none()).ok_or(SecretError::NotText)?;
    let text = decoded.text.strip_suffix("\r\n").or(decoded.text.strip_suffix('\n')).unwrap_or(&decoded.text);
    if text.is_empty() { Err(SecretError::Empty) } else { Ok(text.into()) }
}

/// Gives a value that holds a stand-in the form that its Butane field demands, as the real secret would.
pub(super) fn fit_stand_in(key: &str, text: String) -> String {
    match key {
        "source" | "url" | "http_proxy" | "https_proxy" if !text.contains("://") => {
            format!("https://secret.invalid/{}", text.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-"))
        }
        "hash" => hash_like("sha512", text.as_bytes()).to_string(),
        "advertisement" => crate::document::json::compact(&text),
        "uid" | "gid" | "id" => "1000".into(),
        _ => text,
    }
}
