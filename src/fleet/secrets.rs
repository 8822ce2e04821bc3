//! The secrets that templates name, and keeping them out of messages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::files::{SecretError, TemplateFiles};
use crate::butane::escape_path;
use crate::document::text::{decode, printable};
use crate::document::{Diagnostic, Text, json};
use crate::ignition::content::{hash_like, sha256_hex};

/// A shorter line would be found in ordinary words.
const SHORTEST_HIDDEN: usize = 4;
const HIDDEN: &str = "<secret>";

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

    /// Returns 16 bits of a digest of them all: enough to notice a difference, and too few to confirm a guess.
    pub fn digest(&self) -> String {
        let known = self.known.read();
        let texts: Vec<_> = known.values().flatten().flatten().collect();
        sha256_hex(json::compact(&texts).as_bytes())[..4].into()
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
        if self.usage == SecretUse::StandIn {
            return text.into();
        }
        let holders = self.holders.read();
        if holders.contains(text) {
            return HIDDEN.into();
        }
        let known = self.known.read();
        let values = known.values().flatten().flatten().chain(holders.iter());
        let lines = values.flat_map(|value| value.lines()).map(str::trim);
        let mut forms: Vec<_> = lines.filter(|line| may_be_in(text, line)).flat_map(forms_of).collect();
        forms.retain(|form| form.len() >= SHORTEST_HIDDEN && text.contains(form));
        // The longest go first, since one secret may hold another.
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.iter().fold(text.into(), |text: String, form| text.replace(form, HIDDEN))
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

/// Every form of a line keeps its first letters and digits, which rules out most lines without making any.
fn may_be_in(text: &str, line: &str) -> bool {
    let mut letters = line.chars().take(16).filter(char::is_ascii_alphanumeric);
    line.len() >= SHORTEST_HIDDEN && letters.all(|letter| text.contains(letter))
}

/// Returns a line as it is written, as Butane puts it into a path or a unit's name, and as messages quote those.
fn forms_of(line: &str) -> Vec<String> {
    let segments: Vec<_> = line.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    let in_path = segments.join("/");
    // A dot is escaped only at the start of a name.
    let within_name = escape_path(&format!("_{in_path}")).split_off(1);
    let forms = [line.to_owned(), escape_path(line), within_name, in_path];
    let quoted = forms.each_ref().map(|form| printable(form).trim_end_matches('…').to_owned());
    forms.into_iter().chain(quoted).collect()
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
