//! Syntax errors, named for the slip behind them and not for where the parser gave up.

use super::diagnostic::Excerpt;
use super::template_tags::{blanked, letters_in_tags};
use super::{Code, Diagnostic, Element, Severity, Source, SyntaxError, json};

/// Words that only Helm's templates have between their braces.
const HELM_WORDS: [&str; 8] =
    [".Values", ".Release.", ".Chart.", ".Files.", ".Capabilities.", "include \"", "toYaml", "nindent"];

/// A cure for each slip that the JSON reader names.
const JSON_CURES: [(&str, &str); 6] = [
    ("trailing comma", "remove the comma"),
    ("comments", "remove the comment; JSON has none, and Butane is the format that has"),
    ("start with 0", "write 420 for 0644, 493 for 0755 and 384 for 0600"),
    ("line break", "keep the string on one line, and write a line break as \\n and a tab as \\t"),
    ("double quotes", "put every key and string in straight double quotes"),
    ("more text", "keep one config in a file; `merge` joins several"),
];

impl Source {
    pub fn syntax_error(&self, error: &SyntaxError) -> Diagnostic {
        if error.message.contains("the limit of") {
            return self.masked(error).with_code(Code::Unreadable);
        }
        if let Some(template) = self.helm_template(Severity::Error) {
            return template;
        }
        if let Some(tag) = self.tag_among_yaml(error) {
            return tag;
        }
        if self.text.trim_start().starts_with("```") {
            let fence = self.at(
                self.text.len() - self.text.trim_start().len(),
                Severity::Error,
                "this is a Markdown code fence",
            );
            return fence.with_code(Code::Syntax).with_hint("remove the lines with ``` at the top and the bottom");
        }
        if let Some(offset) = self.odd_space_up_to(error.offset) {
            return self.odd_space(offset, Severity::Error);
        }
        let offset = self.text.floor_char_boundary(error.offset);
        let line = self.text[offset - self.line_before(offset).len()..].lines().next().unwrap_or_default();
        let is_template = self.text[offset..].lines().next().is_some_and(|rest| rest.contains("{{"))
            || ["{{", "{%"].iter().any(|opening| line.trim_start().starts_with(opening))
            || error.message.contains("{{");
        if is_template {
            return self
                .masked(error)
                .with_code(Code::Unfilled)
                .with_hint("this looks like a template; fill it in first");
        }
        let cure = JSON_CURES
            .iter()
            .find(|(slip, _)| error.message.starts_with("invalid JSON") && error.message.contains(slip));
        let hint = cure.map_or("check the quotes, brackets and indentation here and just above", |(_, cure)| cure);
        self.masked(error).with_code(Code::Syntax).with_hint(hint)
    }

    /// Says why a file that has to be JSON is not.
    pub(super) fn not_json(&self, error: &SyntaxError) -> Diagnostic {
        if self.text.trim().is_empty() {
            return self.at(0, Severity::Error, "the file is empty").with_code(Code::Empty);
        }
        let first_line = self.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let opens_like_yaml = |line: &str| !json::opens_like(line) && (line.starts_with("---") || line.contains(':'));
        if first_line.is_some_and(opens_like_yaml) {
            let (message, hint) = match self.text.lines().any(|line| line.starts_with("variant:")) {
                true => {
                    ("this is a Butane config in YAML, and Ignition reads only JSON", "name it .bu, and `translate` it")
                }
                false => ("this is YAML, and Ignition reads only JSON", "name it .yaml, and `translate` it"),
            };
            return self.at(error.offset, Severity::Error, message).with_code(Code::NotJson).with_hint(hint);
        }
        match self.syntax_error(error) {
            diagnostic if diagnostic.code == Code::Syntax => diagnostic.with_code(Code::NotJson),
            diagnostic => diagnostic,
        }
    }

    /// Points at the first action that only Helm could fill in.
    pub fn helm_template(&self, severity: Severity) -> Option<Diagnostic> {
        let mut offset = 0;
        for (index, piece) in self.text.split("{{").enumerate() {
            let action = piece.split_once("}}").map_or("", |(action, _)| action);
            if index > 0 && HELM_WORDS.iter().any(|word| action.contains(word)) {
                return Some(self.at(offset - 2, severity, "").as_helm_template());
            }
            offset += piece.len() + 2;
        }
        None
    }

    /// Warns of the first odd space that became part of a key, or that kept a key from being one.
    pub fn odd_space_in(&self, node: &Element) -> Option<Diagnostic> {
        if node.text().is_some() {
            let written = self.slice(node.span);
            let is_plain = !written.starts_with(['"', '\'']) && !written.contains('\n');
            let offset = structural_odd_space(written).filter(|_| is_plain)?;
            return Some(self.odd_space(node.span.range().start + offset, Severity::Warning));
        }
        for entry in node.entries() {
            if let Some(offset) = self.slice(entry.key_span).find(is_odd_space) {
                return Some(self.odd_space(entry.key_span.range().start + offset, Severity::Warning));
            }
            if let Some(found) = self.odd_space_in(&entry.node) {
                return Some(found);
            }
        }
        node.items().iter().find_map(|item| self.odd_space_in(item))
    }

    /// Names the odd space in the line that starts at `offset`, if it has changed what the line means.
    pub(super) fn odd_space_from(&self, offset: usize, severity: Severity) -> Option<Diagnostic> {
        const LONGEST_KEY: usize = 100;
        let start = self.text.get(offset..self.text.floor_char_boundary(offset + LONGEST_KEY))?;
        Some(self.odd_space(offset + structural_odd_space(start.lines().next()?)?, severity))
    }

    /// With no tree, any word could be a secret, so the excerpt shows only the punctuation and a template's tags.
    pub(super) fn masked(&self, error: &SyntaxError) -> Diagnostic {
        const WINDOW: usize = 60;
        let offset = self.text.floor_char_boundary(error.offset);
        let mut line: Vec<_> = self.line_before(offset).chars().rev().take(WINDOW).collect();
        line.reverse();
        let lead = line.len();
        line.extend(self.text[offset..].chars().take_while(|letter| !"\r\n".contains(*letter)).take(WINDOW));
        let in_tags = letters_in_tags(&line.iter().collect::<String>());
        let mut shown =
            line.iter().zip(in_tags).map(|(letter, in_tag)| if in_tag { *letter } else { blanked(*letter) });
        let before = shown.by_ref().take(lead).collect();
        let marked = shown.next().into_iter().collect();
        let excerpt = Excerpt { before, marked, after: shown.collect() };
        Diagnostic { excerpt: Some(excerpt), ..self.at(offset, Severity::Error, &error.message) }
    }

    /// A YAML parser notices an odd space only some lines later.
    fn odd_space_up_to(&self, error_offset: usize) -> Option<usize> {
        if self.text.get(error_offset..).is_some_and(|rest| rest.starts_with(is_odd_space)) {
            return Some(error_offset);
        }
        let mut start = 0;
        for line in self.text.split_inclusive('\n') {
            if start > error_offset {
                break;
            }
            if let Some(offset) = structural_odd_space(line) {
                return Some(start + offset);
            }
            start += line.len();
        }
        None
    }

    fn odd_space(&self, offset: usize, severity: Severity) -> Diagnostic {
        let letter = self.text[offset..].chars().next().unwrap_or_default();
        let name = if letter == '\u{a0}' { "a no-break space" } else { "an invisible character" };
        let message = format!("this is {name} (U+{:04X}), not a plain space", u32::from(letter));
        let hint = "retype the spaces; text that is copied from a web page or a PDF often has these";
        Diagnostic { severity, ..self.masked(&SyntaxError::new(offset, message)) }
            .with_code(Code::OddSpace)
            .with_hint(hint)
    }
}

impl Diagnostic {
    /// The same place, with Helm as the cause.
    pub(crate) fn as_helm_template(&self) -> Self {
        let message = "this is a Helm template, and Helm is not run".into();
        let hint = "fill it in with `helm template CHART > FILE`, and use that file instead";
        Self { message, ..self.clone() }.with_code(Code::Helm).with_hint(hint)
    }
}

fn is_odd_space(letter: char) -> bool {
    matches!(letter, '\u{a0}' | '\u{2000}'..='\u{200d}' | '\u{202f}' | '\u{2060}' | '\u{3000}' | '\u{feff}')
}

/// Finds an odd space in a line's indentation, after its dash, or beside the colon of its key.
fn structural_odd_space(line: &str) -> Option<usize> {
    let offset = line.find(is_odd_space)?;
    let before = line[..offset].trim_start_matches([' ', '\t', '-']).trim_end();
    let precedes_colon = line[offset..].trim_start_matches(is_odd_space).starts_with(':');
    let key = before.strip_suffix(':').or(precedes_colon.then_some(before));
    let follows_key = key.is_some_and(|key| !key.contains([' ', '#']));
    (before.is_empty() || follows_key).then_some(offset)
}
