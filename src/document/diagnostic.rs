//! A finding with its place in a file, as users see it.

use std::fmt;

use serde::Serialize;

use super::text::printable;
use super::{Code, Severity};

/// One finding, with its place in a file. `Display` prints it the way a compiler would.
///
/// It never holds file contents, keys or other values that could be secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether the input was refused.
    pub severity: Severity,
    pub(crate) code: Code,
    /// The file's name as it was given.
    pub file: String,
    /// The line, from 1. It is 0 when the finding concerns no particular place.
    pub line: usize,
    /// The column in characters, from 1. It is 0 when `line` is.
    pub column: usize,
    /// The field, such as `storage.files[0].mode`. Empty for a syntax error.
    pub field: String,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
    #[serde(skip)]
    pub(super) excerpt: Option<Excerpt>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub before: String,
    pub marked: String,
    pub after: String,
}

impl Diagnostic {
    pub(crate) fn of_file(severity: Severity, file: &str, message: impl Into<String>) -> Self {
        let (file, field, message) = (printable(file), String::new(), message.into());
        Self { severity, code: Code::Other, file, line: 0, column: 0, field, message, hint: None, excerpt: None }
    }

    /// The stable name of this kind of finding, such as `mode-decimal`.
    pub fn code(&self) -> &'static str {
        self.code.as_str()
    }

    pub(crate) fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn place(&self) -> String {
        match self.line {
            0 => self.file.clone(),
            line => format!("{}:{line}:{}", self.file, self.column),
        }
    }

    pub(crate) fn one_line(&self) -> String {
        let field = if self.field.is_empty() { String::new() } else { format!("{}: ", self.field) };
        format!("{}: {field}{}", self.place(), self.message)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}: {}", self.place(), self.severity, self.message)?;
        if let Some(Excerpt { before, marked, after }) = &self.excerpt {
            let indent = " ".repeat(before.chars().count());
            let carets = "^".repeat(marked.chars().count().max(1));
            write!(out, "\n{:>6} | {before}{marked}{after}\n       | {indent}{carets}", self.line)?;
        }
        if !self.field.is_empty() {
            write!(out, "\n       = in {}", self.field)?;
        }
        if let Some(hint) = &self.hint {
            write!(out, "\n       = hint: {hint}")?;
        }
        write!(out, "\n       = code: {}", self.code)
    }
}
