//! A template's text, checked for what would overflow the stack or hang while it is compiled.

use minijinja::machinery::{self, Token};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

use super::Failure;

/// The parser and the compiler call themselves for each operator of a chain, and for each `elif`.
const MAX_OPERATORS: usize = 500;
const MAX_BRANCHES: usize = 5000;

/// The compiler works out constants with no limit on steps, and `[0] * 100000000` is one. So this filter is put before
/// each `*`, which makes it no constant. It is taken out of the instructions again.
pub const NO_CONSTANT: &str = "no_constant";

pub struct CheckedSource {
    pub text: String,
    /// The filter `NO_CONSTANT` was put at each of these offsets of `text`.
    insertions: Vec<usize>,
}

impl CheckedSource {
    pub fn new(written: &str) -> Result<Self, Failure> {
        let mut source = Self { text: String::new(), insertions: Vec::new() };
        let mut nesting = Nesting::default();
        let mut copied = 0;
        let mut is_at_argument = false;
        // The parser reports a token that is malformed.
        for (token, span) in machinery::tokenize(written, false, syntax()).map_while(Result::ok) {
            let offset = span.start_offset as usize;
            if let Err(detail) = nesting.add(&token) {
                return Err(Failure {
                    kind: ErrorKind::SyntaxError,
                    detail: Some(detail),
                    range: Some(offset..offset),
                });
            }
            if matches!(token, Token::Mul) && !is_at_argument {
                source.text += &written[copied..offset];
                source.insertions.push(source.text.len());
                source.text.extend(["|", NO_CONSTANT]);
                copied = offset;
            }
            is_at_argument = matches!(token, Token::ParenOpen | Token::Comma);
        }
        source.text += &written[copied..];
        Ok(source)
    }

    /// Places an error in the text as it was written.
    pub fn locate(&self, error: &Error) -> Failure {
        let of_line = || {
            let start = self.text.split_inclusive('\n').take(error.line()?.checked_sub(1)?).map(str::len).sum();
            Some(start..start)
        };
        let as_written = |offset: usize| {
            let inserted = self.insertions.partition_point(|at| *at < offset) * (NO_CONSTANT.len() + 1);
            offset.saturating_sub(inserted)
        };
        let range = error.range().or_else(of_line);
        Failure::of(error, range.map(|range| as_written(range.start)..as_written(range.end)))
    }
}

pub fn syntax() -> SyntaxConfig {
    // Building fails only for delimiters of one's own.
    SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default()
}

/// Tracks a bound on the depth of the tree that the parser would make.
#[derive(Default)]
struct Nesting {
    /// There is one for the tag, and one for each bracket that is open in it.
    levels: Vec<Level>,
    /// Each open `if` has the number of its branches here.
    branches: Vec<usize>,
    is_at_keyword: bool,
}

#[derive(Default)]
struct Level {
    /// These are the operators since the last comma.
    operators: usize,
    deepest_bracket: usize,
    deepest_earlier_item: usize,
}

impl Nesting {
    fn add(&mut self, token: &Token<'_>) -> Result<(), String> {
        let is_keyword = std::mem::replace(&mut self.is_at_keyword, matches!(token, Token::BlockStart));
        match token {
            Token::VariableStart | Token::BlockStart => self.levels = vec![Level::default()],
            Token::Ident("if") if is_keyword => self.branches.push(1),
            Token::Ident("elif") if is_keyword => {
                let earlier = self.branches.pop().unwrap_or_default();
                self.branches.push(earlier + 1);
            }
            Token::Ident("endif") if is_keyword => _ = self.branches.pop(),
            _ => self.add_to_expression(token),
        }
        if self.levels.len() > MAX_OPERATORS || self.levels.last().is_some_and(|level| level.depth() > MAX_OPERATORS) {
            return Err(format!("an expression is past the limit of {MAX_OPERATORS} operators in a row"));
        }
        if is_keyword && self.branches.iter().sum::<usize>() > MAX_BRANCHES {
            return Err(format!("an `if` is past the limit of {MAX_BRANCHES} branches"));
        }
        Ok(())
    }

    fn add_to_expression(&mut self, token: &Token<'_>) {
        let Some(mut level) = self.levels.pop() else { return };
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                level.operators += 1;
                self.levels.push(std::mem::take(&mut level));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let depth = level.depth();
                level = self.levels.pop().unwrap_or_default();
                level.deepest_bracket = level.deepest_bracket.max(depth);
            }
            Token::Comma => level = Level { deepest_earlier_item: level.depth(), ..Level::default() },
            Token::Ident("and" | "or" | "not" | "if" | "is" | "in") => level.operators += 1,
            Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::TemplateData(_) => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) | Token::VariableEnd | Token::BlockEnd => {}
            _ => level.operators += 1,
        }
        self.levels.push(level);
    }
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest_earlier_item.max(self.operators + self.deepest_bracket)
    }
}
