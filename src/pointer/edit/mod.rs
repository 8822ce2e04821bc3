//! Pointer configs, edited in place so that only our parts change. Nothing here does I/O.

mod entry;
mod extract;
mod file;
mod flatten;
mod lift;
mod offline;
mod request;
mod trust;

use std::collections::BTreeSet;

pub use entry::{NO_SERVER_ENTRY, ServerEntry, check_server_url};
pub use extract::extract;
pub use file::{PointerFile, SECRET_KEYS};
pub use flatten::{Flattened, flatten};
pub use offline::{OfflineError, offline_config};
pub use request::Token;
use serde_json::{Value, json};
pub use trust::certificates_read_per_entry;

use crate::document::edit::Editor;
use crate::document::{At, Diagnostic, Element, Findings, Severity, Source, SyntaxError, json};
use crate::ignition::redact;
use crate::ignition::{Config, Spec, TranslateOptions, v3};
use crate::pki::certificate::Certificate;
use crate::resource::HostId;

/// A valid Ignition config, with the text that its owner wrote.
#[derive(Clone)]
pub struct Pointer {
    editor: Editor,
    config: Config,
}

/// What to change. The default changes nothing.
#[derive(Clone, Default)]
pub struct Edit {
    pub spec: Option<Spec>,
    pub translation: TranslateOptions,
    pub trust: Vec<Certificate>,
    /// These are fingerprints.
    pub retire: BTreeSet<String>,
    pub url: Option<String>,
    pub compress: bool,
    pub token: Option<Token>,
    /// Each replaces the parameter of its kind.
    pub hosts: Vec<HostId>,
    /// The pools that exist tell the server entry from another server's.
    pub known_pools: BTreeSet<String>,
}

pub struct Edited {
    pub pointer: Pointer,
    pub warnings: Vec<String>,
}

/// No form of it quotes the pointer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not JSON: {}", .0.message)]
    Syntax(SyntaxError),
    #[error("{}", .0.summary())]
    Invalid(Findings),
    #[error("{0}")]
    Refused(String),
}

impl Pointer {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::checked(Editor::new(text.into())?)
    }

    /// Makes a pointer that points nowhere yet.
    pub fn empty(spec: Spec) -> Result<Self, Error> {
        Self::parse(&json::compact(&json!({"ignition": {"version": spec}})))
    }

    /// Applies all of `edit` or none of it. The command line and the controller both edit through here.
    pub fn edit(&self, edit: &Edit) -> Result<Edited, Error> {
        let mut warnings = Vec::new();
        let mut pointer = match edit.spec {
            Some(target) => lift::to_spec(self, target, edit, &mut warnings)?,
            None => self.clone(),
        };
        pointer = request::apply(pointer, edit, &mut warnings)?;
        pointer = trust::apply(pointer, edit)?;
        Ok(Edited { pointer, warnings })
    }

    pub fn text(&self) -> &str {
        self.editor.text()
    }

    pub fn spec(&self) -> Spec {
        self.config.spec()
    }

    pub fn authorities(&self) -> &[v3::Resource] {
        match &self.config {
            Config::V2(config) => &config.ignition.security.tls.certificate_authorities,
            Config::V3(config) => &config.ignition.security.tls.certificate_authorities,
        }
    }

    /// Returns every certificate that it carries inline, whether or not a node reads it.
    pub fn certificates(&self) -> Vec<Certificate> {
        trust::inline_certificates(self.authorities()).concat()
    }

    /// Returns the inline certificates that every client of the pointer's spec reads.
    pub fn trusted_certificates(&self) -> Vec<Certificate> {
        trust::trusted_certificates(self.authorities(), self.spec())
    }

    pub fn timeouts(&self) -> &v3::Timeouts {
        match &self.config {
            Config::V2(config) => &config.ignition.timeouts,
            Config::V3(config) => &config.ignition.timeouts,
        }
    }

    pub fn proxy(&self) -> &v3::Proxy {
        match &self.config {
            Config::V2(config) => &config.ignition.proxy,
            Config::V3(config) => &config.ignition.proxy,
        }
    }

    /// Returns a unified diff with no secret in it. It is empty when nothing changed.
    pub fn diff(old: Option<&Self>, new: &Self, name: &str) -> String {
        let before = old.map(Self::redacted).unwrap_or_default();
        redact::unified(&before, &new.redacted(), [&format!("{name} (now)"), &format!("{name} (updated)")])
    }

    fn redacted(&self) -> String {
        let mut shown = redact::value("", &self.editor.root().to_value());
        let listed = shown.pointer_mut("/ignition/security/tls/certificateAuthorities").and_then(Value::as_array_mut);
        for (entry, certificates) in listed.into_iter().flatten().zip(trust::inline_certificates(self.authorities())) {
            let name = |held: &Certificate| format!("{} sha256:{}", held.summary.subject, &held.fingerprint()[..16]);
            if let (Some(entry), false) = (entry.as_object_mut(), certificates.is_empty()) {
                entry.insert("(certificates)".into(), certificates.iter().map(name).collect());
            }
        }
        json::pretty(&shown) + "\n"
    }

    fn checked(editor: Editor) -> Result<Self, Error> {
        let (config, findings) = Config::read(editor.root());
        let config = config.ok_or(Error::Invalid(findings))?;
        let sections: Vec<_> = editor.root().entries().filter(|entry| entry.folds_to("ignition")).collect();
        if sections.len() > 1 || sections.iter().any(|section| repeats_a_key(&section.node)) {
            return Err(Error::repeated_key());
        }
        Ok(Self { editor, config })
    }
}

/// Ignition lays repeated keys over each other, so an edit to one of them would have no sure meaning.
fn repeats_a_key(node: &Element) -> bool {
    let mut seen = BTreeSet::new();
    node.items().iter().any(repeats_a_key)
        || node.all_entries().iter().any(|entry| !seen.insert(entry.key.to_lowercase()) || repeats_a_key(&entry.node))
}

impl Error {
    /// Places the error in the pointer's text.
    pub fn diagnostics(&self, source: &Source) -> Vec<Diagnostic> {
        match (self, json::parse(&source.text)) {
            (Self::Syntax(error), _) => vec![source.syntax_error(error)],
            (Self::Invalid(findings), Ok(root)) => source.locate_all(&root, findings),
            _ => vec![Diagnostic::of_file(Severity::Error, &source.name, self.to_string())],
        }
    }

    fn refused(why: impl Into<String>) -> Self {
        Self::Refused(why.into())
    }

    fn repeated_key() -> Self {
        let mut findings = Findings::default();
        findings
            .error(&At::Root, "a key is repeated, so an edit would have no sure meaning")
            .hint("`validate` shows it");
        Self::Invalid(findings)
    }
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        Self::Syntax(error)
    }
}
