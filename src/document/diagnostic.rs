//! Findings placed in their file, with an excerpt that shows no secret.

use std::fmt;
use std::sync::OnceLock;

use serde::Serialize;

use super::text::{self, Encoding, printable};
use super::{Code, Data, Element, Entry, Finding, Findings, Severity, Span, Step, SyntaxError};

/// Keys whose string values an excerpt may show.
const PUBLIC_KEYS: &[&str] = &[
    "addresses",
    "apiVersion",
    "compression",
    "device",
    "devices",
    "extensions",
    "filesystem",
    "format",
    "guid",
    "hostnames",
    "kernelType",
    "kind",
    "label",
    "level",
    "macs",
    "mode",
    "name",
    "operator",
    "overwrite",
    "path",
    "pin",
    "pools",
    "target",
    "typeGuid",
    "uuids",
    "version",
];
/// Keys whose values stay hidden even when a slip made them numbers.
const SECRET_KEYS: &[&str] = &["config", "contents", "passwordHash", "source", "sshAuthorizedKeys", "value"];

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
    excerpt: Option<Excerpt>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Excerpt {
    before: String,
    marked: String,
    after: String,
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
        self.hint.iter().try_for_each(|hint| write!(out, "\n       = hint: {hint}"))
    }
}

/// A named text that findings can be placed in.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub encoding: Encoding,
    damaged_at: Option<usize>,
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters precede each block of bytes, so that a column costs little in a one-line file.
    letter_counts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Box<Diagnostic>> {
        let text::Decoded { text, encoding, damaged_at } =
            text::decode(bytes).map_err(|error| Diagnostic::of_file(Severity::Error, name, error.to_string()))?;
        Ok(Self {
            name: name.into(),
            text,
            encoding,
            damaged_at,
            line_starts: OnceLock::new(),
            letter_counts: OnceLock::new(),
        })
    }

    /// Undecodable bytes: Go's JSON reader replaces them, and its YAML reader refuses them.
    pub fn damage(&self) -> Option<Diagnostic> {
        let mut diagnostic =
            self.syntax_error(&SyntaxError::new(self.damaged_at?, "this is not valid UTF-8 or UTF-16"));
        diagnostic.hint = Some("save the file as UTF-8".into());
        if super::json::looks_like(&self.text) {
            diagnostic.severity = Severity::Warning;
            diagnostic.message += "; it is read as U+FFFD";
        }
        Some(diagnostic)
    }

    /// The one document that the file must hold.
    pub fn document(&self) -> Result<Element, Box<Diagnostic>> {
        match self.damage().filter(Diagnostic::is_error) {
            Some(damage) => Err(damage.into()),
            None => super::single_document(&self.text).map_err(|error| self.syntax_error(&error).into()),
        }
    }

    pub fn syntax_error(&self, error: &SyntaxError) -> Diagnostic {
        const WINDOW: usize = 40;
        let offset = self.text.floor_char_boundary(error.offset);
        let mut diagnostic = self.at(offset, Severity::Error, &error.message);
        // With no tree, any word could be a secret, so only the punctuation is shown.
        let mask = |letter: char| match letter {
            '{' | '}' | '[' | ']' | ',' | ':' | '"' | '\'' | '-' | ' ' => letter,
            '\t' => '→',
            _ => '·',
        };
        let lead: Vec<_> = self.line_before(offset).chars().rev().take(WINDOW).map(mask).collect();
        let mut rest =
            self.text[offset..].chars().take_while(|letter| !"\r\n".contains(*letter)).take(WINDOW).map(mask);
        let marked = rest.next().into_iter().collect();
        diagnostic.excerpt = Some(Excerpt { before: lead.iter().rev().collect(), marked, after: rest.collect() });
        diagnostic.hint = Some(match self.text[offset..].lines().next().is_some_and(|line| line.contains("{{")) {
            true => "this looks like a template; fill it in first".into(),
            false => "check the quotes, brackets and indentation here and just above".into(),
        });
        diagnostic
    }

    pub fn locate_all(&self, root: &Element, findings: &Findings) -> Vec<Diagnostic> {
        let mut located: Vec<_> = findings.0.iter().map(|finding| self.locate(root, finding)).collect();
        located.sort_by_key(|diagnostic| (diagnostic.line, diagnostic.column));
        located
    }

    /// Points at the finding's field, or at its nearest ancestor that the document has.
    pub fn locate(&self, root: &Element, finding: &Finding) -> Diagnostic {
        let (node, mut entry) = follow(root, &finding.path.0);
        let mut on_key = !matches!(node.data, Data::Bool(_) | Data::Int(_) | Data::Number(_) | Data::Text(_));
        if let Some(key) = finding.key {
            let entries = node.all_entries();
            let sorted = entries.binary_search_by_key(&key.range().start, |entry| entry.key_span.range().start);
            let found = sorted.ok().and_then(|index| entries.get(index));
            entry = found.or_else(|| entries.iter().find(|entry| entry.key_span == key)).or(entry);
            on_key = true;
        }
        let node = entry.map_or(node, |entry| &entry.node);
        // A block scalar starts on the line after its key.
        on_key |= self.slice(node.span).contains('\n');
        let start = entry.map_or(node.span, |entry| entry.key_span).range().start;
        let field = entry.map_or_else(|| finding.path.keys().next_back().unwrap_or(""), |entry| &entry.key);
        let value = self.shown_value(field, node, finding.key.is_some());
        let indent = self.indent(start);
        let (offset, excerpt) = match entry {
            Some(entry) => {
                let known = finding.key.is_none() || entry.printable_key().is_some();
                let key = if known { printable(self.slice(entry.key_span)) } else { "<hidden>".into() };
                match on_key {
                    true => (start, Excerpt { before: indent, marked: key, after: format!(": {value}") }),
                    false => (
                        node.span.range().start,
                        Excerpt { before: format!("{indent}{key}: "), marked: value, after: String::new() },
                    ),
                }
            }
            None => (start, Excerpt { before: indent, marked: value, after: String::new() }),
        };
        let subject = finding.path.subject().map_or(String::new(), |name| format!(" ({})", printable(name)));
        Diagnostic {
            field: format!("{}{subject}", finding.path),
            code: finding.code,
            hint: finding.hint.clone(),
            excerpt: Some(excerpt),
            ..self.at(offset, finding.severity, &finding.message)
        }
    }

    /// A diagnostic with a position and no excerpt.
    pub fn at(&self, offset: usize, severity: Severity, message: &str) -> Diagnostic {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts().partition_point(|start| *start <= offset);
        let column = self.letters_before(offset) - self.letters_before(offset - self.line_before(offset).len()) + 1;
        Diagnostic { line, column, ..Diagnostic::of_file(severity, &self.name, message) }
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    fn shown_value(&self, field: &str, node: &Element, unknown_field: bool) -> String {
        let written = self.slice(node.span);
        let public = PUBLIC_KEYS.contains(&field) && !written.contains('\n');
        match &node.data {
            Data::Map(_) => match node.entries().next().and_then(Entry::printable_key) {
                Some(first) if !SECRET_KEYS.contains(&field) => format!("{{{first}: …}}"),
                _ => "{…}".into(),
            },
            Data::List(_) => "[…]".into(),
            Data::Null => "null".into(),
            _ if public => printable(written),
            Data::Text(text) => format!("<{} bytes hidden>", text.len()),
            Data::Int(_) | Data::Number(_) if unknown_field || SECRET_KEYS.contains(&field) => "<hidden>".into(),
            _ => printable(written),
        }
    }

    /// What precedes `offset` on its line, if that is only indentation.
    fn indent(&self, offset: usize) -> String {
        let before = self.line_before(self.text.floor_char_boundary(offset));
        match before.len() <= 80 && before.bytes().all(|byte| b" \t-".contains(&byte)) {
            true => before.replace('\t', " "),
            false => "… ".into(),
        }
    }

    fn letters_before(&self, offset: usize) -> usize {
        const BLOCK: usize = 512;
        let (bytes, letters) =
            (self.text.as_bytes(), |bytes: &[u8]| bytes.iter().filter(|byte| **byte & 0xc0 != 0x80).count());
        let counts = self.letter_counts.get_or_init(|| {
            let totals = bytes.chunks(BLOCK).scan(0, |total, block| {
                *total += letters(block);
                Some(*total)
            });
            [0].into_iter().chain(totals).collect()
        });
        counts[offset / BLOCK] + letters(&bytes[offset - offset % BLOCK..offset])
    }

    fn line_before(&self, offset: usize) -> &str {
        let starts = self.line_starts();
        &self.text[starts[starts.partition_point(|start| *start <= offset) - 1]..offset]
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }
}

/// Items are found by name first, since merging and translating move them.
fn follow<'a>(root: &'a Element, steps: &[Step]) -> (&'a Element, Option<&'a Entry>) {
    let mut reached = (root, None);
    for step in steps {
        let node: &Element = reached.0;
        let next = match step {
            Step::Key(key) => node.folded(key).map(|entry| (&entry.node, Some(entry))),
            Step::Item(index, name) => {
                let named =
                    |item: &&Element| name.is_none() || item.entries().any(|entry| entry.node.text() == name.as_ref());
                let in_place = node.items().get(*index);
                let item = in_place.filter(named).or_else(|| node.items().iter().find(named)).or(in_place);
                item.map(|item| (item, None))
            }
        };
        let Some(next) = next else { break };
        reached = next;
    }
    reached
}
