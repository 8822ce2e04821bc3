//! Choosing between JSON and YAML for a file, and the strict JSON that a node demands.

use std::path::Path;

use super::text::Encoding;
use super::{Code, Diagnostic, Element, Severity, Source, SyntaxError, json, yaml};

/// Whether a file's name ends in one of `extensions`, in any letter case.
pub fn has_extension(name: impl AsRef<Path>, extensions: &[&str]) -> bool {
    name.as_ref().extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

impl Source {
    /// Reports undecodable bytes. Go's JSON reader replaces them, and its YAML reader refuses them.
    pub fn damage(&self) -> Option<Diagnostic> {
        let error = SyntaxError::new(self.damaged_at?, "this is not valid UTF-8 or UTF-16");
        let mut diagnostic = self.masked(&error).with_code(Code::Encoding).with_hint("save the file as UTF-8");
        if json::looks_like(&self.text) {
            diagnostic.severity = Severity::Warning;
            diagnostic.message += "; it is read as U+FFFD";
        }
        Some(diagnostic)
    }

    /// The one document of a Kubernetes file, read as kubectl reads it.
    pub fn document(&self) -> Result<Element, Box<Diagnostic>> {
        self.refuse_damage()?;
        super::single_document(&self.text).map_err(|error| self.syntax_error(&error).into())
    }

    /// Whether an Ignition config in this file is JSON. The name decides, or else the way that the text opens.
    pub fn is_json(&self) -> bool {
        if has_extension(&self.name, &["ign", "json"]) {
            return true;
        }
        if has_extension(&self.name, &["yaml", "yml"]) {
            return false;
        }
        // A library caller's `{ignition: …}` is YAML in flow style.
        let inside = self.text.trim_start().strip_prefix('{').unwrap_or_default().trim_start();
        let has_bare_key = inside.starts_with(|first: char| first.is_ascii_alphabetic());
        json::opens_like(&self.text) && (self.name == "<stdin>" || !has_bare_key)
    }

    /// The Ignition config in this file, for a tool that rewrites it. Any encoding will do.
    pub fn config_document(&self) -> Result<Element, Box<Diagnostic>> {
        self.refuse_damage()?;
        if self.is_json() {
            return self.json();
        }
        self.refuse_cloud_config()?;
        let mut documents = Vec::new();
        let outcome = yaml::each_document(&self.text, |document| documents.push(document));
        outcome.and_then(|()| super::only_document(documents)).map_err(|error| self.syntax_error(&error).into())
    }

    /// The JSON of a file that a node reads as it is: UTF-8 with no byte order mark, and nothing but JSON.
    pub fn strict_json(&self) -> Result<Element, Box<Diagnostic>> {
        let message = match self.encoding {
            Encoding::Utf8 => return self.json(),
            Encoding::Utf8WithMark => "the file starts with a byte order mark, which Ignition cannot parse",
            Encoding::Utf16 { .. } => "the file is UTF-16, which Ignition cannot parse",
        };
        let hint = "save it as UTF-8 without a byte order mark (BOM); in PowerShell, avoid `>` and `Out-File`";
        Err(self.at(0, Severity::Error, message).with_code(Code::Encoding).with_hint(hint).into())
    }

    fn json(&self) -> Result<Element, Box<Diagnostic>> {
        self.refuse_cloud_config()?;
        json::parse(&self.text).map_err(|error| self.not_json(&error).into())
    }

    fn refuse_damage(&self) -> Result<(), Box<Diagnostic>> {
        match self.damage() {
            Some(damage) if damage.is_error() => Err(damage.into()),
            _ => Ok(()),
        }
    }

    /// Refuses the two kinds of user data that cloud-init takes.
    pub fn refuse_cloud_config(&self) -> Result<(), Box<Diagnostic>> {
        let text = self.text.trim_start();
        let message = if text.starts_with("#cloud-config") {
            "this is a cloud-config for cloud-init, which Ignition does not read"
        } else if text.starts_with("#!") {
            "this is a script for cloud-init, which Ignition does not run"
        } else {
            return Ok(());
        };
        let diagnostic = self.at(self.text.len() - text.len(), Severity::Error, message).with_code(Code::CloudConfig);
        Err(diagnostic.with_hint("write its files, users and units as a Butane config, and `translate` that").into())
    }
}
