//! What is wrong with a document, and in which field.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

use super::text::printable;
use super::{Code, Span, Text};

/// Whether a finding stops the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The input is fine, but rests on something that its author may not know.
    Note,
    /// The input is used, but probably does not do what its author meant.
    Warning,
    /// The input is refused.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Key(Cow<'static, str>),
    /// A list position, and the item's name if it has one that is no secret.
    Item(usize, Option<Text>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    /// The name of the outermost list item on the path: the file, unit or disk concerned.
    pub fn subject(&self) -> Option<&Text> {
        self.0.iter().find_map(|step| match step {
            Step::Item(_, name) => name.as_ref().filter(|name| !name.is_empty()),
            Step::Key(_) => None,
        })
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            Step::Key(key) => Some(&**key),
            Step::Item(..) => None,
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) if position == 0 => write!(out, "{key}"),
            Step::Key(key) => write!(out, ".{key}"),
            Step::Item(index, _) => write!(out, "[{index}]"),
        })
    }
}

/// A position during a walk. It lives on the stack, and becomes a path only when there is a finding.
#[derive(Clone, Copy)]
pub enum At<'a> {
    Root,
    Key(&'a At<'a>, &'static str),
    Item(&'a At<'a>, usize, Option<&'a Text>),
}

impl<'a> At<'a> {
    pub fn key(&'a self, key: &'static str) -> At<'a> {
        At::Key(self, key)
    }

    pub fn item(&'a self, index: usize, name: Option<&'a Text>) -> At<'a> {
        At::Item(self, index, name)
    }

    pub fn path(&self) -> FieldPath {
        let (parent, step) = match *self {
            At::Root => return FieldPath::default(),
            At::Key(parent, key) => (parent, Step::Key(key.into())),
            At::Item(parent, index, name) => (parent, Step::Item(index, name.cloned())),
        };
        let mut path = parent.path();
        path.0.push(step);
        path
    }
}

/// Messages never quote a value that could be a secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    pub path: FieldPath,
    pub message: String,
    pub hint: Option<String>,
    /// For a finding about a key and not its value: where the key stands in the object at `path`.
    pub key: Option<Span>,
}

impl Finding {
    pub fn code(&mut self, code: Code) -> &mut Self {
        self.code = code;
        self
    }

    pub fn hint(&mut self, hint: impl Into<String>) -> &mut Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn on_key(&mut self, key: Span) -> &mut Self {
        self.key = Some(key);
        self
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.subject() {
            Some(subject) => write!(out, "{} ({}): ", self.path, printable(subject))?,
            None if !self.path.0.is_empty() => write!(out, "{}: ", self.path)?,
            None => {}
        }
        out.write_str(&self.message)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn error(&mut self, at: &At<'_>, message: impl Into<String>) -> &mut Finding {
        self.add(Severity::Error, at, message)
    }

    pub fn warn(&mut self, at: &At<'_>, message: impl Into<String>) -> &mut Finding {
        self.add(Severity::Warning, at, message)
    }

    pub fn add(&mut self, severity: Severity, at: &At<'_>, message: impl Into<String>) -> &mut Finding {
        let (path, message) = (at.path(), message.into());
        self.0.push_mut(Finding { severity, code: Code::Other, path, message, hint: None, key: None })
    }

    /// Takes over the findings of a document that is embedded at `at`.
    pub fn absorb(&mut self, at: &At<'_>, inner: Findings) {
        for mut finding in inner.0 {
            finding.path.0.splice(..0, at.path().0);
            self.0.push(finding);
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().filter(|finding| finding.severity == Severity::Error)
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    /// The first errors on one line, for a log or an HTTP response.
    pub fn summary(&self) -> String {
        const SHOWN: usize = 5;
        let mut parts: Vec<_> = self.errors().take(SHOWN).map(Finding::to_string).collect();
        if let more @ 1.. = self.errors().count().saturating_sub(SHOWN) {
            parts.push(format!("and {more} more"));
        }
        parts.join("; ")
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let squash = |text: &str| text.to_lowercase().replace(['_', '-'], "");
    let word = squash(word);
    let scored = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&word, &squash(name)), name));
    scored.min().filter(|(distance, _)| *distance <= (word.len() / 3).clamp(1, 3)).map(|(_, name)| name)
}
