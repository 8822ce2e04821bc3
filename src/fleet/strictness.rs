//! MiniJinja's settings for a config, where a value that silently comes out empty breaks a boot.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value, filters};

const MAX_INDENT: usize = 100;

pub(super) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_debug(false);
    environment.remove_global("debug");
    // A namespace can be made to hold itself, and printing it would overflow the stack.
    environment.remove_global("namespace");
    environment.set_formatter(|out, state, value| {
        check_defined(state, value)?;
        match value.kind() {
            // Config files spell booleans in lower case.
            ValueKind::Bool => Ok(out.write_str(if value.is_true() { "true" } else { "false" })?),
            _ => minijinja::escape_formatter(out, state, value),
        }
    });
    // Strict mode does not look inside a list or a mapping, so the filters that consume one do.
    guard(&mut environment, "join", Value::from_function(filters::join), check_join);
    guard(&mut environment, "tojson", Value::from_function(filters::tojson), check_json);
    guard(&mut environment, "selectattr", Value::from_function(filters::selectattr), check_selection);
    guard(&mut environment, "rejectattr", Value::from_function(filters::rejectattr), check_selection);
    environment
}

type Check = fn(&State<'_, '_>, &[Value]) -> Result<(), Error>;

fn guard(environment: &mut Environment<'static>, name: &'static str, builtin: Value, check: Check) {
    environment.add_filter(name, move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
        let arguments: Vec<_> = arguments.0.into_iter().map(Value::from).collect();
        check(state, &arguments)?;
        builtin.call(state, &arguments)
    });
}

fn check_join(state: &State<'_, '_>, arguments: &[Value]) -> Result<(), Error> {
    let [list, rest @ ..] = arguments else { return Ok(()) };
    match rest.get(1).filter(|attribute| !attribute.is_kwargs()).cloned().or_else(|| keyword(rest, "attribute")) {
        Some(attribute) => check_attribute(state, list, &attribute),
        None => check_defined(state, list),
    }
}

fn check_json(state: &State<'_, '_>, arguments: &[Value]) -> Result<(), Error> {
    let [value, rest @ ..] = arguments else { return Ok(()) };
    let indents = rest.iter().cloned().chain(keyword(rest, "indent"));
    if indents.filter(Value::is_number).any(|indent| indent.as_usize().is_none_or(|indent| indent > MAX_INDENT)) {
        return Err(Error::new(ErrorKind::InvalidOperation, format!("the indent is past the limit of {MAX_INDENT}")));
    }
    check_defined(state, value)
}

/// A comparison with an attribute that an item lacks would drop or keep the item without a word.
fn check_selection(state: &State<'_, '_>, arguments: &[Value]) -> Result<(), Error> {
    match arguments {
        [list, attribute, test, ..] if !matches!(test.as_str(), Some("defined" | "undefined")) => {
            check_attribute(state, list, attribute)
        }
        _ => Ok(()),
    }
}

fn check_attribute(state: &State<'_, '_>, list: &Value, attribute: &Value) -> Result<(), Error> {
    let Some(path) = attribute.as_str() else { return Ok(()) };
    for item in list.try_iter()? {
        state.consume_fuel(1)?;
        let step =
            |value: Value, key: &str| value.get_item(&key.parse::<usize>().map_or_else(|_| key.into(), Value::from));
        if path.split('.').try_fold(item, step)?.is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
    }
    Ok(())
}

fn check_defined(state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    let mut unchecked = match value.kind() {
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => vec![value.clone()],
        _ => return Ok(()),
    };
    while let Some(value) = unchecked.pop() {
        match value.kind() {
            ValueKind::Undefined => return Err(ErrorKind::UndefinedError.into()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
                for item in value.try_iter()? {
                    state.consume_fuel(1)?;
                    unchecked.push(if value.kind() == ValueKind::Map { value.get_item(&item)? } else { item });
                }
            }
            _ => state.consume_fuel(value.as_str().map_or(0, |text| text.len() as u64 / 64))?,
        }
    }
    Ok(())
}

fn keyword(arguments: &[Value], name: &str) -> Option<Value> {
    arguments.last().filter(|last| last.is_kwargs())?.get_attr(name).ok().filter(|value| !value.is_undefined())
}
