//! Findings that a user has looked at and accepted.

use std::path::{Component, Path, PathBuf};

use super::text::printable;
use super::{Code, Diagnostic, Severity};

/// Silences the warnings and notes of one code in one file, or in all the files of a folder.
#[derive(Clone)]
pub struct Acceptance {
    code: Code,
    path: PathBuf,
    /// This has the place where the acceptance is written.
    place: Diagnostic,
}

impl Acceptance {
    /// `path` is written as findings show it.
    pub fn new(code: Code, path: &str, place: Diagnostic) -> Self {
        Self { code, path: without_dots(&printable(path)), place }
    }

    fn covers(&self, finding: &Diagnostic) -> bool {
        finding.code == self.code && without_dots(&finding.file).starts_with(&self.path)
    }

    fn note(&self, message: String, hint: &str) -> Diagnostic {
        let note = Diagnostic { severity: Severity::Note, message, ..self.place.clone() };
        note.with_code(Code::UnusedAcceptance).with_hint(hint)
    }
}

/// Drops the accepted findings, and adds a note for each acceptance that has no effect.
pub fn apply_acceptances(acceptances: &[Acceptance], findings: &mut Vec<Diagnostic>) {
    // After an error some checks do not run, so a finding may be absent only for now.
    let is_complete = !findings.iter().any(Diagnostic::is_error);
    let mut notes = Vec::new();
    for acceptance in acceptances {
        let code = acceptance.code;
        let mut covered = findings.iter().filter(|finding| acceptance.covers(finding)).peekable();
        if covered.peek().is_none() && is_complete {
            let message = format!("`{code}` is accepted in {}, which has no such finding", acceptance.path.display());
            notes.push(acceptance.note(message, "remove the acceptance, or correct its code or its file"));
        } else if covered.any(Diagnostic::is_error) {
            notes.push(acceptance.note(format!("`{code}` is an error here, and so cannot be accepted"), "correct it"));
        }
    }
    findings.retain(|finding| finding.is_error() || !acceptances.iter().any(|acceptance| acceptance.covers(finding)));
    findings.append(&mut notes);
}

fn without_dots(path: &str) -> PathBuf {
    Path::new(path).components().filter(|component| *component != Component::CurDir).collect()
}
