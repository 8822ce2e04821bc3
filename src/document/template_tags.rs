//! The tags of Jinja and Terraform templates, as findings name and show them.

use super::{Code, Diagnostic, Severity, Source, SyntaxError};

impl Source {
    /// To YAML, a `%` at the start of a line begins another document, so the first is read without an error.
    pub fn terraform_tag_at_margin(&self) -> Option<Diagnostic> {
        self.tag_among_yaml(&SyntaxError::new(self.text.find("\n%{")? + 1, ""))
    }

    /// Names a loop or a condition that stands among the YAML, where the parser gave up or on the line before.
    pub(super) fn tag_among_yaml(&self, error: &SyntaxError) -> Option<Diagnostic> {
        let offset = self.text.floor_char_boundary(error.offset);
        let line_start = offset - self.line_before(offset).len();
        let last_before = self.text[..line_start].trim_end().len();
        let starts = [line_start, last_before - self.line_before(last_before).len()];
        starts.into_iter().find_map(|start| {
            let line = self.text[start..].lines().next()?;
            let tag = line.trim_start_matches([' ', '\t', '-']);
            let (whose, rest) = match (tag.strip_prefix("{%"), tag.strip_prefix("%{")) {
                (Some(rest), _) => ("Jinja", rest),
                (_, Some(rest)) => ("Terraform", rest),
                _ => return None,
            };
            let (kind, cure) = match keyword(rest) {
                "for" | "endfor" => ("loop", "`$for: item in items`"),
                "if" | "elif" | "else" | "endif" => ("condition", "`$if: CONDITION`"),
                _ => return None,
            };
            // The line before may end a block of text, in which a tag is at home.
            if start != line_start && whose == "Jinja" && keyword(rest).starts_with("end") {
                return None;
            }
            let message =
                format!("this is a {whose} {kind} at the level of YAML, which is read before any template runs");
            let hint = format!(
                "in a fleet's NAME.tmpl.bu, give the list's entry the key {cure}; within a block of text, indent a \
                 Jinja tag like the text"
            );
            let place = SyntaxError::new(start + line.len() - tag.len(), message);
            Some(
                Diagnostic { severity: Severity::Error, ..self.masked(&place) }
                    .with_code(Code::Unfilled)
                    .with_hint(hint),
            )
        })
    }
}

/// Finds a `%{ for }` or `%{ if }`. Other programs, such as curl and rpm, have other words between those braces.
pub fn terraform_directive_in(text: &str) -> Option<usize> {
    text.match_indices("%{")
        .map(|(offset, _)| offset)
        .find(|offset| matches!(keyword(&text[offset + 2..]), "for" | "if"))
}

fn keyword(tag: &str) -> &str {
    let mut words =
        tag.trim_start_matches(['-', '+', '~', ' ']).split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.next().unwrap_or_default()
}

/// Says of each letter of a line whether it belongs to a tag. A tag names variables and holds no secret, except perhaps
/// between quotes, so those letters do not count.
pub(super) fn letters_in_tags(line: &str) -> Vec<bool> {
    let mut in_tags = Vec::new();
    let mut rest = line;
    while let Some(letter) = rest.chars().next() {
        let closing =
            [("{{", "}}"), ("{%", "%}"), ("%{", "}")].into_iter().find(|(opening, _)| rest.starts_with(opening));
        let Some(end) = closing.and_then(|(_, closing)| Some(rest.find(closing)? + closing.len())) else {
            in_tags.push(false);
            rest = &rest[letter.len_utf8()..];
            continue;
        };
        let mut quote = None;
        for letter in rest[..end].chars() {
            let is_quoted = quote.is_some_and(|quote| quote != letter);
            in_tags.push(!is_quoted && letter.is_ascii() && !letter.is_control());
            if !is_quoted && matches!(letter, '"' | '\'') {
                quote = quote.xor(Some(letter));
            }
        }
        rest = &rest[end..];
    }
    in_tags
}

/// Returns a one-line value with its tags shown and its words blanked, if it has a tag.
pub(super) fn with_tags_shown(written: &str) -> Option<String> {
    const LONGEST: usize = 200;
    if written.len() > LONGEST || written.contains('\n') {
        return None;
    }
    let in_tags = letters_in_tags(written);
    let letters = written.chars().zip(&in_tags);
    in_tags
        .contains(&true)
        .then(|| letters.map(|(letter, in_tag)| if *in_tag { letter } else { blanked(letter) }).collect())
}

/// Only punctuation is sure to be no part of a secret.
pub(super) fn blanked(letter: char) -> char {
    match letter {
        '{' | '}' | '[' | ']' | ',' | ':' | '"' | '\'' | '-' | ' ' => letter,
        '\t' => '→',
        _ => '·',
    }
}
