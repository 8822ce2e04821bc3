//! Findings as workflow commands, which GitHub Actions shows as annotations.

use super::{full_text, relative_path};
use crate::document::{Diagnostic, Severity};

pub fn annotation(diagnostic: &Diagnostic) -> String {
    let command = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let file = escape(&relative_path(&diagnostic.file)).replace(':', "%3A").replace(',', "%2C");
    let place = match diagnostic.line {
        0 => String::new(),
        line => format!(",line={line},col={}", diagnostic.column),
    };
    format!("::{command} file={file}{place},title={}::{}\n", diagnostic.code, escape(&full_text(diagnostic)))
}

/// A raw line break would end the command, and let the rest of a user's text start another.
fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}
