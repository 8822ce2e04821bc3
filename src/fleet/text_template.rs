//! One string, `.j2` file, `$for` or `$if` as a template, with its faults placed in its file.

use std::sync::Arc;

use minijinja::{ErrorKind, Value};

use super::context::Context;
use super::jinja::{Dialect, Failure, MAX_STEPS, Miss, Notes, Program, Ran, Settings, StandIns};
use super::template_env::{FLEET_LIMIT_HINT, Purpose, TemplateEnv};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source, Span, Text, nearest};

pub(super) const MAX_OUTPUT: usize = 8 << 20;
/// Starting a run costs about as much as this many steps.
const STEPS_OF_A_START: u64 = 10;

pub(super) struct TextTemplate {
    program: Program,
    dialect: Dialect,
    /// This is the template as it was written, without the tags that a directive is put in.
    text: Text,
    /// The program has this many bytes before `text`.
    opening: usize,
    /// The template is written here, perhaps quoted or indented.
    source: Arc<Source>,
    pub span: Span,
}

pub(super) struct Filled {
    pub text: String,
    /// These were printed, and are not in `text`.
    pub lists: Vec<Value>,
    pub has_secret: bool,
    pub stand_ins: StandIns,
}

/// Why a template could not be filled in.
#[derive(Clone)]
pub(super) struct Unfilled {
    pub finding: Box<Diagnostic>,
    /// These are about further secrets that are missing.
    pub more: Vec<Diagnostic>,
    /// The fault is an undefined value, which a row of the inventory might give.
    pub is_undefined: bool,
}

impl From<Diagnostic> for Unfilled {
    fn from(finding: Diagnostic) -> Self {
        Self { finding: finding.into(), more: Vec::new(), is_undefined: false }
    }
}

impl TextTemplate {
    pub fn has_syntax(text: &str) -> bool {
        ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
    }

    pub fn compile(text: Text, source: Arc<Source>, span: Span) -> Result<Self, Box<Diagnostic>> {
        let hint = "to keep `{{`, `{%` or `{#` as it is, put it between `{% raw %}` and `{% endraw %}`";
        Self::compile_between(["", ""], Dialect::Text, text, source, span).map_err(|fault| fault.with_hint(hint).into())
    }

    /// Compiles `text` with the two `tags` around it.
    pub fn compile_between(
        [opening, closing]: [&str; 2],
        dialect: Dialect,
        text: Text,
        source: Arc<Source>,
        span: Span,
    ) -> Result<Self, Box<Diagnostic>> {
        match Program::compile(&format!("{opening}{text}{closing}"), dialect) {
            Ok(program) => Ok(Self { program, dialect, text, opening: opening.len(), source, span }),
            Err(failure) => {
                let cause = printable(failure.detail.as_deref().unwrap_or("syntax error"));
                let offset = failure.range.and_then(|range| range.start.checked_sub(opening.len()));
                let offset = offset_in_file(&text, offset, &source, span);
                let finding = source.at(offset, Severity::Error, &format!("the template is malformed: {cause}"));
                Err(finding.with_code(Code::Template).into())
            }
        }
    }

    pub fn fill(&self, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Result<Filled, Unfilled> {
        self.fill_with(false, context, env)
    }

    /// As `fill`, but each list that the template prints comes back as a value.
    pub fn fill_with_lists(&self, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Result<Filled, Unfilled> {
        self.fill_with(true, context, env)
    }

    /// Returns an error about the template as a whole.
    pub fn fault(&self, message: &str) -> Diagnostic {
        self.finding(None, message)
    }

    fn fill_with(
        &self,
        collects_lists: bool,
        context: &Arc<Context>,
        env: &TemplateEnv<'_>,
    ) -> Result<Filled, Unfilled> {
        let refuses_doubts = self.dialect == Dialect::Directive;
        let settings = Settings { collects_lists, refuses_doubts, stand_ins: context.stand_ins() };
        let mut ran = self.run(&settings, context, env)?;
        // A function cannot reach the files, so it gives a stand-in, and the secrets are loaded here for another run.
        while env.secrets.load(&context.unread_secrets(), env.files) {
            ran = self.run(&settings, context, env)?;
        }
        self.require_secrets(context, env)?;
        let has_secret = context.has_secret();
        let Ran { output, notes, .. } = ran;
        let text = output.map_err(|failure| self.explain(&failure, &notes, has_secret, context, env))?;
        if text.len() > MAX_OUTPUT {
            env.stop();
            return Err(self
                .fault(&format!("the template's output is past the limit of {} MiB", MAX_OUTPUT >> 20))
                .into());
        }
        if notes.has_doubt && matches!(env.purpose, Purpose::Validating(_)) {
            self.warn_of_doubt(settings, context);
        }
        Ok(Filled { text, lists: notes.lists, has_secret, stand_ins: notes.stand_ins })
    }

    fn run(&self, settings: &Settings, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Result<Ran, Unfilled> {
        context.start_run();
        let ran = self.program.run(&Value::from_dyn_object(context.clone()), settings);
        self.charge(ran.steps + STEPS_OF_A_START, context, env)?;
        Ok(ran)
    }

    /// Counts work that is done for this template against the fleet's limit.
    pub fn charge(&self, steps: u64, context: &Context, env: &TemplateEnv<'_>) -> Result<(), Unfilled> {
        context.seen().steps += steps;
        env.charge(steps, 0).map_err(|message| self.fault(&message).with_hint(FLEET_LIMIT_HINT).into())
    }

    fn require_secrets(&self, context: &Context, env: &TemplateEnv<'_>) -> Result<(), Unfilled> {
        let mut missing = context.unread_secrets().into_iter().filter_map(|name| {
            let cause = env.secrets.fault_of(&name)?;
            let call = self.text.find(&format!("{name}'")).or_else(|| self.text.find(&format!("{name}\"")));
            let offset = self.text[..call.unwrap_or(self.text.len())].rfind("secret");
            let message = format!("cannot use the secret `{}`: {cause}", printable(&name));
            Some(self.finding(offset, &message).with_code(Code::SecretMissing))
        });
        match missing.next() {
            Some(first) => Err(Unfilled { more: missing.collect(), ..first.into() }),
            None => Ok(()),
        }
    }

    /// Only a run that fails tells the place.
    fn warn_of_doubt(&self, settings: Settings, context: &Arc<Context>) {
        let settings = Settings { refuses_doubts: true, ..settings };
        if let Err(failure) = self.program.run(&Value::from_dyn_object(context.clone()), &settings).output {
            let mut finding = self.finding(self.offset_of(&failure), failure.detail.as_deref().unwrap_or_default());
            finding.severity = Severity::Warning;
            context.seen().warnings.push(finding);
        }
    }

    fn explain(
        &self,
        failure: &Failure,
        notes: &Notes,
        has_secret: bool,
        context: &Context,
        env: &TemplateEnv<'_>,
    ) -> Unfilled {
        let message = match failure.kind {
            ErrorKind::UndefinedError => {
                let (message, hint) = self.undefined(failure, notes, has_secret, context);
                let finding = self.finding(self.offset_of(failure), &message).with_hint(hint);
                return Unfilled { is_undefined: true, ..finding.into() };
            }
            ErrorKind::OutOfFuel => {
                env.stop();
                format!("the template is past the limit of {MAX_STEPS} steps")
            }
            // The detail can quote a value.
            kind => match failure.detail.as_deref().filter(|_| !has_secret) {
                Some(detail) => format!("the template fails with {kind}: {}", printable(detail)),
                None => format!("the template fails with {kind}"),
            },
        };
        self.finding(self.offset_of(failure), &message).into()
    }

    /// Returns a message and a hint.
    fn undefined(&self, failure: &Failure, notes: &Notes, has_secret: bool, context: &Context) -> (String, String) {
        const OPTIONAL: &str = "if it is optional, use `is defined` or `| default(…)`";
        let instead = |meant: &str| format!("did you mean `{}`?", printable(meant));
        let start = self.offset_of(failure).unwrap_or_default();
        let line = line_around(&self.text, start).1;
        let is_on_the_line =
            |name: &str| line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name);
        // A macro looks up all its variables early, so a miss may be another line's.
        let miss = notes.misses.iter().rfind(|miss| match miss {
            Miss::Variable(name) => is_on_the_line(name),
            Miss::Key { .. } => line.contains('['),
        });
        match miss.or(notes.misses.back().filter(|miss| matches!(miss, Miss::Key { .. }))) {
            Some(Miss::Variable(name)) => {
                let names = context.names();
                let meant = nearest(name, names.iter().map(|name| &**name)).filter(|meant| meant != name);
                let cure = format!("fill in the host's cell or set it under `vars`; {OPTIONAL}");
                (format!("`{}` is undefined", printable(name)), meant.map_or(cure, instead))
            }
            Some(Miss::Key { key, nearest }) if !has_secret => {
                let cure = format!("add the key, or correct the cell; {OPTIONAL}");
                (
                    format!("the value for the key `{}` is undefined", printable(key)),
                    nearest.as_deref().map_or(cure, instead),
                )
            }
            _ => {
                let length = failure.range.as_ref().map_or(0, ExactSizeIterator::len);
                let expression = self.text.get(start..start + length).unwrap_or_default().trim_start_matches('.');
                let is_a_filter = self.text.get(..start).is_some_and(|before| before.trim_end().ends_with('|'));
                let is_a_name = !expression.is_empty()
                    && !is_a_filter
                    && expression.chars().all(|letter| letter.is_alphanumeric() || "_.[]".contains(letter));
                let what = if is_a_name { format!("`{}`", printable(expression)) } else { "a value here".into() };
                let cure = if self.text.contains("hosts") {
                    "a row of `hosts` may have an empty cell; fill it in, or skip it with `selectattr(NAME, 'defined')`"
                        .into()
                } else {
                    format!("check the spelling of each attribute; {OPTIONAL}")
                };
                (format!("{what} is undefined"), cure)
            }
        }
    }

    fn offset_of(&self, failure: &Failure) -> Option<usize> {
        failure.range.as_ref()?.start.checked_sub(self.opening)
    }

    /// `offset` is in the template's text.
    fn finding(&self, offset: Option<usize>, message: &str) -> Diagnostic {
        let offset = offset_in_file(&self.text, offset, &self.source, self.span);
        self.source.at(offset, Severity::Error, message).with_code(Code::Template)
    }
}

/// YAML has taken indentation and quotes from a string's text, so the line that holds `offset` is looked for in the file.
pub(super) fn offset_in_file(text: &str, offset: Option<usize>, source: &Source, span: Span) -> usize {
    let within_span = |offset: usize| {
        let (line_start, whole_line) = line_around(text, offset);
        let line = whole_line.trim();
        let earlier = text[..line_start].matches(line).count();
        let (start, _) = source.slice(span).match_indices(line).nth(earlier)?;
        Some(start + offset.saturating_sub(line_start + whole_line.find(line)?).min(line.len()))
    };
    span.range().start + offset.and_then(within_span).unwrap_or(0)
}

/// Returns the line that holds `offset`, after its start.
fn line_around(text: &str, offset: usize) -> (usize, &str) {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    (start, text[start..].lines().next().unwrap_or_default())
}
