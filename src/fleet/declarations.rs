//! Where `vars` and `hostVars` set each variable, which is kept for the findings about them.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::variables::name_of;
use crate::document::{Code, Diagnostic, Element, Severity, Source, Text};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:\{\{|\{%-?\s*(?:if|for \w+ in)\s)-?\s*([A-Za-z_]\w*)").expect("the pattern is valid")
});

/// A scope is one `vars`, or one file of `hostVars`.
pub(super) type Scope = Vec<Declaration>;

pub(super) struct Declaration {
    pub name: Text,
    /// The value would read these names if it were a template.
    pub placeholders: Vec<String>,
    place: Diagnostic,
}

impl Declaration {
    pub fn all_in(source: &Source, mapping: &Element) -> Scope {
        let declarations = mapping.entries().map(|entry| Self {
            name: name_of(source, entry).into(),
            placeholders: placeholders_beneath(&entry.node),
            place: source.at(entry.key_span.range().start, Severity::Warning, ""),
        });
        declarations.collect()
    }

    pub fn warning(&self, code: Code, message: String) -> Diagnostic {
        let mut warning = self.place.clone().with_code(code);
        warning.message = message;
        warning
    }
}

/// Returns the name that each `{{ … }}` of the text starts with.
pub(super) fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    // The search is slow, and few texts have a brace.
    let from_brace = text.find('{').map(|start| &text[start..]);
    from_brace
        .into_iter()
        .flat_map(|text| PLACEHOLDER.captures_iter(text))
        .filter_map(|found| Some(found.get(1)?.as_str()))
}

fn placeholders_beneath(element: &Element) -> Vec<String> {
    let own = element.text().into_iter().flat_map(|text| placeholders(text)).map(String::from);
    let children = element.items().iter().chain(element.entries().map(|entry| &entry.node));
    own.chain(children.flat_map(placeholders_beneath)).collect()
}
