//! The names that a fleet's templates mention. They are taken from the text, so a branch that no host takes counts.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::document::{Element, nearest};

static OPTIONAL: LazyLock<Regex> = LazyLock::new(|| {
    let guard = r#"(\w+)['"]?\]?\s*(?:\|\s*(?:default|d)\b|is\s+(?:not\s+)?(?:un)?defined|,\s*['"](?:un)?defined)"#;
    Regex::new(guard).expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct TemplateWords {
    /// A filter's name and a quoted word are here too, since a name in quotes may pick a column of `hosts`.
    words: BTreeSet<String>,
    in_lower_case: HashSet<String>,
    /// A template does without these if they are unset, so nothing else would tell of a slip in their names.
    optional: BTreeSet<String>,
}

impl TemplateWords {
    /// Adds the tags of a string or of a `.j2` file.
    pub fn add_text(&mut self, text: &str) {
        for (opening, closing) in [("{{", "}}"), ("{%", "%}")] {
            for from_tag in text.split(opening).skip(1) {
                self.add_expression(from_tag.split(closing).next().unwrap_or_default());
            }
        }
    }

    /// Adds each string of a Butane template, and each `$for` and `$if`.
    pub fn add_tree(&mut self, element: &Element) {
        if let Some(text) = element.text() {
            self.add_text(text);
        }
        for item in element.items() {
            self.add_tree(item);
        }
        for entry in element.entries() {
            match entry.node.text() {
                Some(expression) if entry.key.starts_with('$') => self.add_expression(expression),
                _ => self.add_tree(&entry.node),
            }
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.words.contains(name)
    }

    /// A heading such as `rack-unit` is no word, and is read as `host["rack-unit"]`.
    pub fn has_in_any_case(&self, name: &str) -> bool {
        let mut words = words_of(name).peekable();
        words.peek().is_some() && words.all(|word| self.in_lower_case.contains(&word.to_lowercase()))
    }

    /// Returns the words that are known to be variables: those that are guarded, and those that `is_set` somewhere.
    pub fn variables(&self, is_set: impl Fn(&str) -> bool) -> Vec<&str> {
        self.words.iter().filter(|word| self.optional.contains(*word) || is_set(word)).map(String::as_str).collect()
    }

    fn add_expression(&mut self, expression: &str) {
        self.words.extend(words_of(expression).map(String::from));
        self.in_lower_case.extend(words_of(expression).map(str::to_lowercase));
        self.optional.extend(OPTIONAL.captures_iter(expression).map(|found| found[1].to_owned()));
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// Returns the candidate that `name` is one slip from. `id` is no slip for `ip`, and nor is `disk2` for `disk1`.
pub(super) fn meant_by<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let own = letters_and_digits(name);
    let may_be_meant = |candidate: &&str| {
        let other = letters_and_digits(candidate);
        let without_digits = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
        if own == other {
            true
        } else if without_digits(&own) == without_digits(&other) {
            false
        } else if own.len().max(other.len()) < 4 {
            own.len() == other.len() && own.chars().all(|letter| other.contains(letter))
        } else {
            strsim::damerau_levenshtein(&own, &other) <= if own.len() < 8 { 1 } else { 2 }
        }
    };
    let near: Vec<_> = candidates.into_iter().filter(may_be_meant).collect();
    nearest(&own, near.iter().copied()).or(near.first().copied())
}

fn letters_and_digits(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
