//! One string or `.j2` file as a MiniJinja template, with limits on its work and output.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Object;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::files::SharedFiles;
use super::secrets::{SecretUse, Secrets};
use super::variables::Machine;
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Source, Span, nearest};

/// A step is one of MiniJinja's instructions, or 64 bytes that it makes.
const MAX_STEPS: u64 = 2_000_000;
const MAX_OUTPUT: usize = 8 << 20;
const MAX_FLEET_STEPS: u64 = 100_000_000;
const MAX_FLEET_OUTPUT: u64 = 512 << 20;
const NAME: &str = "template";

/// What all the templates of a fleet share.
pub(super) struct Workshop<'a> {
    pub files: &'a SharedFiles<'a>,
    pub secrets: Secrets,
    /// This is the value of the variable `hosts`.
    hosts: Value,
    steps: AtomicU64,
    output: AtomicU64,
    past_limit: AtomicBool,
}

impl<'a> Workshop<'a> {
    pub fn new(files: &'a SharedFiles<'a>, secrets: Secrets, hosts: Value) -> Self {
        Self { files, secrets, hosts, steps: 0.into(), output: 0.into(), past_limit: false.into() }
    }

    /// Once a limit has been passed, the other hosts would only take as long to fail alike.
    pub fn is_past_limit(&self) -> bool {
        self.past_limit.load(Ordering::Relaxed)
    }

    /// The error is the message for a fleet that has now used up its allowance.
    pub fn charge(&self, steps: u64, bytes: usize) -> Result<(), String> {
        let steps = self.steps.fetch_add(steps, Ordering::Relaxed) + steps;
        let output = self.output.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64;
        if steps <= MAX_FLEET_STEPS && output <= MAX_FLEET_OUTPUT {
            return Ok(());
        }
        self.past_limit.store(true, Ordering::Relaxed);
        Err(format!(
            "the fleet's templates are past the limit of {MAX_FLEET_STEPS} steps or {} MiB in all",
            MAX_FLEET_OUTPUT >> 20
        ))
    }

    pub fn context(&self, machine: Machine) -> Arc<Context> {
        Arc::new(Context { machine, hosts: self.hosts.clone(), secrets: self.secrets.clone(), seen: Arc::default() })
    }
}

pub(super) const FLEET_LIMIT_HINT: &str =
    "move what is the same for every host into a config that uses no host's own variable; that is expanded once";

/// The context gives a template its variables, and notes which it asks for.
pub(super) struct Context {
    machine: Machine,
    hosts: Value,
    secrets: Secrets,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    variables: Vec<String>,
    /// The template under way has asked for a secret.
    secret: bool,
    unloaded_secret: Option<String>,
}

impl Context {
    /// The outcome is the same for every machine that agrees on these.
    pub fn variables_seen(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut lock(&self.seen).variables);
        names.sort();
        names
    }

    fn secret_function(&self) -> Value {
        let (secrets, seen) = (self.secrets.clone(), self.seen.clone());
        Value::from_function(move |name: &str| {
            let mut seen = lock(&seen);
            seen.secret = true;
            secrets.get(name).map(Value::from).ok_or_else(|| {
                seen.unloaded_secret = Some(name.into());
                Error::from(ErrorKind::InvalidOperation)
            })
        })
    }
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str()? {
            "hosts" => Some(self.hosts.clone()),
            "secret" => Some(self.secret_function()),
            name => {
                let mut seen = lock(&self.seen);
                if !seen.variables.iter().any(|known| known == name) {
                    seen.variables.push(name.into());
                }
                self.machine.get(name)
            }
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.machine.fmt(out)
    }
}

fn lock(seen: &Mutex<Seen>) -> std::sync::MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}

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
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(MAX_STEPS));
        environment.set_debug(false);
        environment.remove_global("debug");
        // Config files spell booleans in lower case.
        environment.set_formatter(|out, state, value| match value.kind() {
            minijinja::value::ValueKind::Bool => Ok(out.write_str(if value.is_true() { "true" } else { "false" })?),
            _ => minijinja::escape_formatter(out, state, value),
        });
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

    pub fn fill(&self, context: &Arc<Context>, workshop: &Workshop<'_>) -> Result<Filled, Unfilled> {
        let failed = |finding: Diagnostic| Unfilled { finding: finding.into(), is_undefined: false };
        loop {
            let rendered = self
                .environment
                .get_template(NAME)
                .and_then(|template| template.render_captured(Value::from_dyn_object(context.clone())));
            let (has_secret, unloaded) = {
                let mut seen = lock(&context.seen);
                (std::mem::take(&mut seen.secret), seen.unloaded_secret.take())
            };
            match (rendered, unloaded) {
                (Ok(captured), _) => {
                    let steps = captured.state().fuel_levels().map_or(0, |(consumed, _)| consumed);
                    return Ok(Filled {
                        text: self
                            .within_limits(captured.into_output(), steps, workshop)
                            .map_err(|finding| failed(*finding))?,
                        has_secret,
                    });
                }
                // A function cannot reach the files, so the secret is loaded here and the template run again.
                (Err(error), Some(name)) => {
                    let loaded = workshop
                        .secrets
                        .load(&name, workshop.files)
                        .map_err(|cause| format!("cannot use the secret `{}`: {cause}", printable(&name)));
                    if let Err(message) = loaded.and_then(|()| workshop.charge(MAX_STEPS / 2000, 0)) {
                        return Err(failed(self.finding(Some(&error), Code::SecretMissing, &message)));
                    }
                }
                // A filter such as `int` may refuse the stand-in and take the real secret.
                (Err(error), None)
                    if has_secret
                        && workshop.secrets.usage == SecretUse::StandIn
                        && error.kind() == ErrorKind::InvalidOperation =>
                {
                    return Ok(Filled { text: "secret".into(), has_secret });
                }
                (Err(error), None) => return Err(self.explain(&error, has_secret, context, workshop)),
            }
        }
    }

    fn within_limits(&self, output: String, steps: u64, workshop: &Workshop<'_>) -> Result<String, Box<Diagnostic>> {
        if output.len() > MAX_OUTPUT {
            workshop.past_limit.store(true, Ordering::Relaxed);
            let message = format!("the template's output is past the limit of {} MiB", MAX_OUTPUT >> 20);
            return Err(self.finding(None, Code::Template, &message).into());
        }
        match workshop.charge(steps, 0) {
            Ok(()) => Ok(output),
            Err(message) => Err(self.finding(None, Code::Template, &message).with_hint(FLEET_LIMIT_HINT).into()),
        }
    }

    fn explain(&self, error: &Error, has_secret: bool, context: &Context, workshop: &Workshop<'_>) -> Unfilled {
        let is_undefined = error.kind() == ErrorKind::UndefinedError;
        let finding = if is_undefined {
            self.undefined(error, context)
        } else if error.kind() == ErrorKind::OutOfFuel {
            workshop.past_limit.store(true, Ordering::Relaxed);
            self.finding(Some(error), Code::Template, &format!("the template is past the limit of {MAX_STEPS} steps"))
        } else {
            // The detail can quote a value.
            let detail = error
                .detail()
                .filter(|_| !has_secret)
                .map_or(String::new(), |detail| format!(": {}", printable(detail)));
            self.finding(Some(error), Code::Template, &format!("the template fails with {}{detail}", error.kind()))
        };
        // Work that ends in an error is work all the same, and its amount is not known.
        _ = workshop.charge(MAX_STEPS / 2000, 0);
        Unfilled { finding: finding.into(), is_undefined }
    }

    fn undefined(&self, error: &Error, context: &Context) -> Diagnostic {
        let line = error.line().and_then(|line| self.text.lines().nth(line - 1)).unwrap_or_default();
        let on_line = |name: &&String| {
            line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == *name)
        };
        let is_unset = |name: &&String| {
            context.machine.get(name).is_none() && self.environment.globals().all(|(global, _)| global != *name)
        };
        let variable = lock(&context.seen).variables.iter().rev().filter(on_line).find(is_unset).cloned();
        let expression = error.range().and_then(|range| self.text.get(range)).map(|text| text.trim_start_matches('.'));
        let what = variable.as_deref().or(expression).map_or("a value".into(), |text| format!("`{}`", printable(text)));

        let names = context.machine.names();
        let hint = match variable
            .as_deref()
            .and_then(|name| Some((name, nearest(name, names.iter().map(|name| &**name))?)))
        {
            Some((name, meant)) if name != meant => format!("did you mean `{}`?", printable(meant)),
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
