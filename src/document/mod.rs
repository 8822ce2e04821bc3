//! JSON and YAML as people save them, read into a tree that remembers where each value stood.

mod acceptance;
mod code;
mod diagnostic;
pub mod edit;
mod element;
mod finding;
pub mod json;
mod locate;
mod parse;
mod slips;
mod source;
mod template_tags;
pub mod text;
pub mod yaml;

pub use acceptance::{Acceptance, apply_acceptances};
pub use code::Code;
pub use diagnostic::Diagnostic;
pub use element::{Data, Element, Entry, Span, Text};
pub use finding::{At, FieldPath, Finding, Findings, Severity, Step, nearest};
pub use parse::has_extension;
pub use source::Source;
pub use template_tags::terraform_directive_in;

/// The largest input file. A real rendered config is about 1.5 MiB.
pub const MAX_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 2_000_000;

/// Why a text could not be read. The message never quotes the text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SyntaxError {
    pub offset: usize,
    pub message: String,
}

impl SyntaxError {
    fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }

    fn check_limits(offset: usize, depth: usize, values: usize) -> Result<(), Self> {
        if depth > MAX_DEPTH {
            return Err(Self::new(offset, format!("nesting is past the limit of {MAX_DEPTH} levels")));
        }
        if values > MAX_VALUES {
            return Err(Self::new(offset, format!("the file is past the limit of {MAX_VALUES} values")));
        }
        Ok(())
    }
}

/// Hands over each document of a manifest, one at a time so that a long stream is never held whole.
///
/// This is kubectl's rule, whatever the file's name: what opens like JSON and is not JSON may still be YAML.
pub fn each_document(text: &str, mut visit: impl FnMut(Element)) -> Result<(), SyntaxError> {
    if !json::opens_like(text) {
        return yaml::each_document(text, visit);
    }
    let documents = json::parse_stream(text).or_else(|json_error| {
        // Flow-style YAML opens with a brace too. If it is neither, JSON was probably meant.
        let mut documents = Vec::new();
        yaml::each_document(text, |node| documents.push(node)).map_err(|_| json_error)?;
        Ok(documents)
    })?;
    for document in documents {
        visit(document);
    }
    Ok(())
}

/// Reads a text that must hold exactly one document.
pub fn single_document(text: &str) -> Result<Element, SyntaxError> {
    let mut documents = Vec::new();
    each_document(text, |node| documents.push(node))?;
    only_document(documents)
}

fn only_document(mut documents: Vec<Element>) -> Result<Element, SyntaxError> {
    if let Some(second) = documents.get(1) {
        return Err(SyntaxError::new(second.span.range().start, "expected one document, found several"));
    }
    documents.pop().ok_or_else(|| SyntaxError::new(0, "the file is empty"))
}
