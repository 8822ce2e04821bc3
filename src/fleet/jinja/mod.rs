//! MiniJinja, held to what a config needs: no value comes out wrong in silence, and no template hangs or aborts.
//!
//! MiniJinja has no hook for its operators, so a template is compiled to its instructions, and checks are put among them.

mod checked_filters;
mod comparisons;
mod filters;
mod instrument;
mod operators;
mod run;
mod size;
mod source;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Output, State, UndefinedBehavior, Value};

pub(super) use self::instrument::Dialect;
pub(super) use self::run::{Miss, Notes, Run, Settings, StandIns};
use self::source::CheckedSource;

/// A step is one of MiniJinja's instructions, or 64 bytes that it makes.
pub(super) const MAX_STEPS: u64 = 2_000_000;
/// This holds the deepest template that `CheckedSource` lets through. Only the pages that are used take memory.
const DEEP_STACK: usize = 128 << 20;
const NAME: &str = "template";

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(false);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_formatter(print);
    // A global would take the place of an empty cell of its name. `instrument` finds the functions elsewhere.
    for name in ["debug", "dict", "namespace", "range"] {
        environment.remove_global(name);
    }
    filters::add_to(&mut environment);
    checked_filters::add_to(&mut environment);
    comparisons::add_to(&mut environment);
    operators::add_to(&mut environment);
    environment
});

self_cell::self_cell!(
    struct Compiled {
        owner: CheckedSource,
        #[covariant]
        dependent: Instructions,
    }
);

/// A compiled template.
pub(super) struct Program {
    compiled: Compiled,
    /// A macro may call itself, and so needs more stack than a request's thread has.
    has_macro: bool,
}

/// Why a template could not be compiled or run.
pub(super) struct Failure {
    pub kind: ErrorKind,
    pub detail: Option<String>,
    /// This is the place in the template's text. It is empty if only the line is known.
    pub range: Option<Range<usize>>,
}

pub(super) struct Ran {
    pub output: Result<String, Failure>,
    pub steps: u64,
    pub notes: Notes,
}

impl Program {
    pub fn compile(text: &str, dialect: Dialect) -> Result<Self, Failure> {
        let compile = |source| Compiled::try_new(source, |source| instructions_of(source, dialect));
        let source = CheckedSource::new(text)?;
        let compiled = stacker::grow(DEEP_STACK, || without_panic(|| compile(source)));
        let compiled = compiled.map_err(|error| Failure::of(&error, None))??;
        let has_macro =
            instrument::each(compiled.borrow_dependent()).any(|step| matches!(step, Instruction::BuildMacro(..)));
        Ok(Self { compiled, has_macro })
    }

    /// `variables` is an object whose attributes are the template's variables.
    pub fn run(&self, variables: &Value, settings: &Settings) -> Ran {
        let run = Run::new(variables, settings);
        let (output, steps) = match self.evaluate(&ENVIRONMENT, &run) {
            Ok((output, steps)) => (Ok(output), steps),
            Err(error) => {
                let is_out_of_steps = error.kind() == ErrorKind::OutOfFuel;
                let steps = if is_out_of_steps { MAX_STEPS } else { self.steps_to_fail(variables, settings) };
                (Err(self.compiled.borrow_owner().locate(&error)), steps)
            }
        };
        Ran { output, steps, notes: run.take_notes() }
    }

    /// MiniJinja does not say how far a failed run got. So this finds an allowance with which it fails as it did.
    fn steps_to_fail(&self, variables: &Value, settings: &Settings) -> u64 {
        let mut environment = ENVIRONMENT.clone();
        let mut steps = 64;
        while steps < MAX_STEPS {
            environment.set_fuel(Some(steps));
            match self.evaluate(&environment, &Run::new(variables, settings)) {
                Err(error) if error.kind() == ErrorKind::OutOfFuel => steps *= 2,
                _ => break,
            }
        }
        steps
    }

    fn evaluate(&self, environment: &Environment<'_>, run: &Arc<Run>) -> Result<(String, u64), Error> {
        let evaluate = || {
            let instructions = self.compiled.borrow_dependent();
            let mut text = String::with_capacity(instructions.source().len());
            let blocks = BTreeMap::new();
            let root = Value::from_dyn_object(run.clone());
            let mut output = machinery::make_string_output(&mut text);
            let (_, state) = machinery::eval(environment, instructions, root, &blocks, &mut output, AutoEscape::None)?;
            let steps = state.fuel_levels().map_or(0, |(consumed, _)| consumed);
            Ok((text, steps))
        };
        if self.has_macro { stacker::grow(DEEP_STACK, || without_panic(evaluate))? } else { without_panic(evaluate)? }
    }
}

impl Failure {
    fn of(error: &Error, range: Option<Range<usize>>) -> Self {
        Self { kind: error.kind(), detail: error.detail().map(str::to_owned), range }
    }
}

fn instructions_of(source: &CheckedSource, dialect: Dialect) -> Result<Instructions<'_>, Failure> {
    let tree = machinery::parse(&source.text, NAME, source::syntax()).map_err(|error| source.locate(&error))?;
    let mut generator = CodeGenerator::new(NAME, &source.text);
    generator.compile_stmt(&tree);
    Ok(instrument::with_checks(&generator.finish().0, dialect))
}

/// MiniJinja panics on a few odd templates, such as a call with 70,000 arguments.
fn without_panic<T>(work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| invalid("the template engine cannot handle this"))
}

fn print(out: &mut Output<'_>, state: &mut State<'_, '_>, value: &Value) -> Result<(), Error> {
    if is_list(value) && Run::of(state).collects_lists {
        Run::of(state).collect(size::bounded(state, value)?);
        return Ok(());
    }
    size::require_printable(state, value)?;
    match value.kind() {
        // Config files spell booleans in lower case.
        ValueKind::Bool => Ok(out.write_str(if value.is_true() { "true" } else { "false" })?),
        _ => minijinja::escape_formatter(out, state, value),
    }
}

fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// Returns the names that a `for` tag binds, given what follows its `for`.
pub(super) fn loop_targets(clause: &str) -> Vec<&str> {
    let tokens = machinery::tokenize(clause, true, source::syntax()).map_while(Result::ok);
    let names =
        tokens.filter_map(|(token, _)| if let machinery::Token::Ident(name) = token { Some(name) } else { None });
    names.take_while(|name| *name != "in").collect()
}
