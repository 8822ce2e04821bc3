//! A file's text, and the line and column of each place in it.

use std::sync::OnceLock;

use super::text::{self, Encoding};
use super::{Code, Diagnostic, Severity, Span};

/// A named text that findings can be placed in.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub encoding: Encoding,
    pub(super) damaged_at: Option<usize>,
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters precede each block of bytes, so that a column costs little in a one-line file.
    letter_counts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self, Box<Diagnostic>> {
        let text::Decoded { text, encoding, damaged_at } = text::decode(bytes).map_err(|error| {
            Diagnostic::of_file(Severity::Error, name, error.to_string()).with_code(Code::Unreadable)
        })?;
        Ok(Self {
            name: name.into(),
            text,
            encoding,
            damaged_at,
            line_starts: OnceLock::new(),
            letter_counts: OnceLock::new(),
        })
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

    pub(super) fn line_before(&self, offset: usize) -> &str {
        let starts = self.line_starts();
        &self.text[starts[starts.partition_point(|start| *start <= offset) - 1]..offset]
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }
}
