//! One string or `.j2` file as a MiniJinja template, with limits on its work and output.

use std::sync::Arc;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, Value};

use super::secrets::SecretUse;
use super::template_env::{Context, FLEET_LIMIT_HINT, TemplateEnv};
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source, Span, nearest};
use crate::ignition::content::sha256_hex;

/// A step is one of MiniJinja's instructions, or 64 bytes that it makes.
const MAX_STEPS: u64 = 2_000_000;
const MAX_OUTPUT: usize = 8 << 20;
/// A run that ends in an error is charged this much, since its work is not known.
const STEPS_OF_A_FAILURE: u64 = 1000;
const NAME: &str = "template";

pub(super) struct TextTemplate {
    environment: Environment<'static>,
    text: Arc<str>,
    /// The template is written here, perhaps quoted or indented.
    source: Arc<Source>,
    span: Span,
}

pub(super) struct Filled {
    pub text: String,
    pub has_secret: bool,
}

/// Why a template could not be filled in.
#[derive(Clone)]
pub(super) struct Unfilled {
    pub finding: Box<Diagnostic>,
    /// The fault is an undefined value, which a row of the inventory might give.
    pub is_undefined: bool,
}

impl TextTemplate {
    pub fn has_syntax(text: &str) -> bool {
        ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
    }

    pub fn compile(text: Arc<str>, source: Arc<Source>, span: Span) -> Result<Self, Box<Diagnostic>> {
        let mut environment = super::strictness::environment();
        environment.set_fuel(Some(MAX_STEPS));
        let compiled = SyntaxConfig::builder().keep_trailing_newline(true).build().and_then(|syntax| {
            environment.set_syntax(syntax);
            environment.add_template_owned(NAME, text.to_string())
        });
        let template = Self { environment, text, source, span };
        if let Err(error) = compiled {
            let message = format!("the template is malformed: {}", printable(error.detail().unwrap_or("syntax error")));
            let hint = "to keep `{{`, `{%` or `{#` as it is, put it between `{% raw %}` and `{% endraw %}`";
            return Err(template.finding(Some(&error), Code::Template, &message).with_hint(hint).into());
        }
        Ok(template)
    }

    pub fn fill(&self, context: &Arc<Context>, env: &TemplateEnv<'_>) -> Result<Filled, Unfilled> {
        let failed = |finding: Diagnostic| Unfilled { finding: finding.into(), is_undefined: false };
        context.seen().wants_number = false;
        loop {
            let template = self.environment.get_template(NAME);
            let rendered =
                template.and_then(|template| template.render_captured(Value::from_dyn_object(context.clone())));
            let has_secret = std::mem::take(&mut context.seen().secret);
            let error = match rendered {
                Ok(captured) => {
                    let steps = captured.state().fuel_levels().map_or(0, |(consumed, _)| consumed);
                    context.seen().steps += steps;
                    let text = self.within_limits(captured.into_output(), steps, env);
                    return Ok(Filled { text: text.map_err(|finding| failed(*finding))?, has_secret });
                }
                Err(error) => error,
            };
            let unloaded = context.seen().unloaded_secret.take();
            if let Some(name) = unloaded {
                // A function cannot reach the files, so the secret is loaded here and the template run again.
                let loaded = env.secrets.load(&name, env.files);
                let loaded = loaded.map_err(|cause| format!("cannot use the secret `{}`: {cause}", printable(&name)));
                if let Err(message) = loaded.and_then(|()| env.charge(STEPS_OF_A_FAILURE, 0)) {
                    return Err(failed(self.finding(Some(&error), Code::SecretMissing, &message)));
                }
            } else if !has_secret || !self.may_be_due_to_a_stand_in(&error, context, env) {
                return Err(self.explain(&error, has_secret, context, env));
            } else if std::mem::replace(&mut context.seen().wants_number, true) {
                return Ok(Filled { text: self.fingerprint(context), has_secret });
            }
        }
    }

    /// A filter such as `int` or `split` may fail on the stand-in and take the real secret.
    fn may_be_due_to_a_stand_in(&self, error: &Error, context: &Context, env: &TemplateEnv<'_>) -> bool {
        env.secrets.usage == SecretUse::StandIn
            && match error.kind() {
                ErrorKind::UndefinedError => self.unset_variable(error, context).is_none(),
                kind => matches!(kind, ErrorKind::InvalidOperation | ErrorKind::CannotUnpack),
            }
    }

    /// It stands for a value that cannot be made without the secret, and changes when that value might.
    fn fingerprint(&self, context: &Context) -> String {
        let used = context.machine.names().into_iter().filter(|name| self.text.contains(&**name));
        let values: String =
            used.map(|name| format!("\0{name}={}", context.machine.get(&name).unwrap_or_default())).collect();
        format!("secret-{}", &sha256_hex(format!("{}{values}", self.text).as_bytes())[..16])
    }

    fn within_limits(&self, output: String, steps: u64, env: &TemplateEnv<'_>) -> Result<String, Box<Diagnostic>> {
        if output.len() > MAX_OUTPUT {
            env.stop();
            let message = format!("the template's output is past the limit of {} MiB", MAX_OUTPUT >> 20);
            return Err(self.finding(None, Code::Template, &message).into());
        }
        match env.charge(steps, 0) {
            Ok(()) => Ok(output),
            Err(message) => Err(self.finding(None, Code::Template, &message).with_hint(FLEET_LIMIT_HINT).into()),
        }
    }

    fn explain(&self, error: &Error, has_secret: bool, context: &Context, env: &TemplateEnv<'_>) -> Unfilled {
        let is_undefined = error.kind() == ErrorKind::UndefinedError;
        let finding = if is_undefined {
            self.undefined(error, context)
        } else if error.kind() == ErrorKind::OutOfFuel {
            env.stop();
            self.finding(Some(error), Code::Template, &format!("the template is past the limit of {MAX_STEPS} steps"))
        } else {
            // The detail can quote a value.
            let detail = error
                .detail()
                .filter(|_| !has_secret)
                .map_or(String::new(), |detail| format!(": {}", printable(detail)));
            self.finding(Some(error), Code::Template, &format!("the template fails with {}{detail}", error.kind()))
        };

        _ = env.charge(STEPS_OF_A_FAILURE, 0);
        Unfilled { finding: finding.into(), is_undefined }
    }

    fn unset_variable(&self, error: &Error, context: &Context) -> Option<String> {
        let line = self.text.lines().nth(error.line()?.checked_sub(1)?)?;
        let words: Vec<_> = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_unset = |name: &str| {
            context.machine.get(name).is_none() && self.environment.globals().all(|(global, _)| global != name)
        };
        context.seen().variables.iter().rfind(|name| words.contains(&name.as_str()) && is_unset(name)).cloned()
    }

    fn undefined(&self, error: &Error, context: &Context) -> Diagnostic {
        let variable = self.unset_variable(error, context);
        let expression = error.range().and_then(|range| self.text.get(range)).map(|text| text.trim_start_matches('.'));
        let is_a_name = |text: &&str| text.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
        let what = variable
            .as_deref()
            .or(expression.filter(is_a_name))
            .map_or("a value here".into(), |text| format!("`{}`", printable(text)));

        let names = context.machine.names();
        let hint = match variable
            .as_deref()
            .and_then(|name| Some((name, nearest(name, names.iter().map(|name| &**name))?)))
        {
            Some((name, meant)) if name != meant => format!("did you mean `{}`?", printable(meant)),
            _ if variable.is_none() && self.text.contains("hosts") => {
                "a row of `hosts` may have an empty cell; fill it in, or skip it with `selectattr(NAME, 'defined')`"
                    .into()
            }
            _ => {
                "fill in the host's cell or set it under `vars`; if it is optional, use `is defined` or `| default(…)`"
                    .into()
            }
        };
        self.finding(Some(error), Code::Template, &format!("{what} is undefined")).with_hint(hint)
    }

    fn finding(&self, error: Option<&Error>, code: Code, message: &str) -> Diagnostic {
        let offset = self.span.range().start + error.and_then(|error| self.offset_of(error)).unwrap_or(0);
        self.source.at(offset, Severity::Error, message).with_code(code)
    }

    /// YAML has taken indentation and quotes from the text, so the faulty line is looked for in the file.
    fn offset_of(&self, error: &Error) -> Option<usize> {
        let number = error.line()?.checked_sub(1)?;
        let line = self.text.lines().nth(number)?.trim();
        let before: usize = self.text.split_inclusive('\n').take(number).map(str::len).sum();
        let earlier = self.text[..before].matches(line).count();
        let (start, _) = self.source.slice(self.span).match_indices(line).nth(earlier)?;
        let indent = self.text[before..].find(line)?;
        Some(start + error.range().and_then(|range| range.start.checked_sub(before + indent)).unwrap_or(0))
    }
}
