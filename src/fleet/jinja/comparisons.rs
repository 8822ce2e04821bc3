//! Comparisons and tests. A cell is text, and beside a number it means the number that it spells.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::size::{charge_for_reading, is_container};
use super::{Run, invalid, is_list};

/// This is the filter for each comparison of `a < b < c` but the last.
pub const CHAINED: &str = "<chained>";

type Comparison = fn(&mut State<'_, '_>, &Value, &Value) -> Result<bool, Error>;

/// Each has the names of its tests, and last the name that MiniJinja has for it in a chain.
const COMPARISONS: [(&[&str], Comparison); 8] = [
    (&["==", "eq", "equalto", "Eq"], equal),
    (&["!=", "ne", "Ne"], |state, left, right| Ok(!equal(state, left, right)?)),
    (&["<", "lt", "lessthan", "Lt"], |state, left, right| Ok(order(state, left, right)?.is_lt())),
    (&["<=", "le", "Lte"], |state, left, right| Ok(order(state, left, right)?.is_le())),
    (&[">", "gt", "greaterthan", "Gt"], |state, left, right| Ok(order(state, left, right)?.is_gt())),
    (&[">=", "ge", "Gte"], |state, left, right| Ok(order(state, left, right)?.is_ge())),
    (&["in", "In"], is_in),
    (&["NotIn"], |state, item, container| Ok(!is_in(state, item, container)?)),
];
const NUMBER_TESTS: [&str; 3] = ["odd", "even", "divisibleby"];
const TEXT_TESTS: [&str; 5] = ["startingwith", "endingwith", "lower", "upper", "sameas"];
const PRESENCE_TESTS: [&str; 2] = ["defined", "undefined"];

static CHECKED_NAMES: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
    let of_comparisons = COMPARISONS.iter().flat_map(|(names, _)| names.iter().copied());
    let names = of_comparisons.chain(NUMBER_TESTS).chain(TEXT_TESTS).chain(PRESENCE_TESTS);
    names.map(|name| (name, format!("<{name}>"))).collect()
});

/// The other tests only ask for a value's type, and need no check.
pub fn checked_name(test: &str) -> &str {
    CHECKED_NAMES.get(test).map_or(test, String::as_str)
}

pub fn add_to(environment: &mut Environment<'static>) {
    for (names, comparison) in COMPARISONS {
        for name in names {
            environment.add_test(checked_name(name), move |state: &mut State<'_, '_>, left: &Value, right: &Value| {
                require_defined(state, left)?;
                require_defined(state, right)?;
                comparison(state, left, right)
            });
        }
    }
    for name in NUMBER_TESTS.into_iter().chain(TEXT_TESTS) {
        environment.add_test(checked_name(name), move |state: &mut State<'_, '_>, arguments: Rest<Value>| {
            let mut checked = Vec::new();
            for argument in arguments.iter() {
                require_defined(state, argument)?;
                charge_for_reading(state, argument)?;
                let number = number_in(argument).filter(|_| NUMBER_TESTS.contains(&name));
                checked.push(number.unwrap_or_else(|| argument.clone()));
            }
            state.perform_test(name, &checked)
        });
    }
    for name in PRESENCE_TESTS {
        environment.add_test(checked_name(name), move |state: &State<'_, '_>, value: &Value| {
            if value.is_undefined() {
                Run::of(state).forget_miss();
            }
            value.is_undefined() == (name == "undefined")
        });
    }
    environment.add_filter(CHAINED, |state: &mut State<'_, '_>, left: Value, right: Value, name: String| {
        let holds = state.perform_test(checked_name(&name), &[left, right.clone()])?;
        Ok::<_, Error>(vec![Value::from(holds), right])
    });
}

/// The value of an `if` without an `else` is undefined too, but is meant to be empty.
pub fn require_defined(state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    if value.is_undefined() && filters::bool(state, value).is_err() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(())
}

/// Returns the number that a text spells in decimal digits.
pub fn number_in(value: &Value) -> Option<Value> {
    const MOST_DIGITS: usize = 40;
    let text = value.as_str().filter(|text| text.len() <= MOST_DIGITS)?;
    let is_digits = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    match unsigned.split_once('.') {
        None if is_digits(unsigned) => text.parse::<i128>().ok().map(Value::from),
        Some((whole, fraction)) if is_digits(whole) && is_digits(fraction) => text.parse::<f64>().ok().map(Value::from),
        _ => None,
    }
}

fn equal(state: &mut State<'_, '_>, left: &Value, right: &Value) -> Result<bool, Error> {
    charge_for_comparing(state, left, right)?;
    Ok(left == right || spells(left, right) || spells(right, left))
}

fn spells(text: &Value, value: &Value) -> bool {
    match value.kind() {
        ValueKind::Number => number_in(text).is_some_and(|number| number == *value),
        ValueKind::Bool => {
            text.as_str().is_some_and(|text| text.eq_ignore_ascii_case(if value.is_true() { "true" } else { "false" }))
        }
        _ => false,
    }
}

fn order(state: &mut State<'_, '_>, left: &Value, right: &Value) -> Result<Ordering, Error> {
    charge_for_comparing(state, left, right)?;
    match (number_in(left), number_in(right)) {
        (Some(left), Some(right)) if left.is_integer() && right.is_integer() => Ok(left.cmp(&right)),
        (Some(left_number), Some(right_number)) => {
            // They may be versions, as 1.9 and 1.10 are.
            if left_number.cmp(&right_number) != left.cmp(right) {
                Run::of(state).doubt("these are compared as texts, though both spell numbers; use `| float`")?;
            }
            Ok(left.cmp(right))
        }
        (Some(left), None) if right.is_number() => Ok(left.cmp(right)),
        (None, Some(right)) if left.is_number() => Ok(left.cmp(&right)),
        _ if left.is_number() == right.is_number()
            || [left, right].iter().any(|side| side.kind() == ValueKind::Bool) =>
        {
            Ok(left.cmp(right))
        }
        _ if Run::of(state).holds_stand_in(left) || Run::of(state).holds_stand_in(right) => Ok(Ordering::Equal),
        _ => Err(invalid("a number is compared with something that is no number")),
    }
}

fn is_in(state: &mut State<'_, '_>, item: &Value, container: &Value) -> Result<bool, Error> {
    if is_list(container) {
        for (count, other) in container.try_iter()?.enumerate() {
            // MiniJinja charges half a step for an item.
            state.consume_fuel(count as u64 % 2)?;
            if equal(state, item, &other)? {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    charge_for_reading(state, item)?;
    state.consume_fuel(container.as_str().map_or(0, |text| text.len() as u64 / 64))?;
    let key = if is_container(container) { key_for(container, item) } else { item.clone() };
    state.perform_test("in", &[key, container.clone()])
}

/// The keys of `vars` are texts and a list's are numbers, so a key that is absent is tried as the other.
pub fn key_for(container: &Value, key: &Value) -> Value {
    let is_present = |key: &Value| container.get_item(key).is_ok_and(|item| !item.is_undefined());
    let other = if key.is_integer() { Some(Value::from(key.to_string())) } else { number_in(key) };
    other.filter(|other| !is_present(key) && is_present(other)).unwrap_or_else(|| key.clone())
}

fn charge_for_comparing(state: &State<'_, '_>, left: &Value, right: &Value) -> Result<(), Error> {
    if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
        return state.consume_fuel(left.len().min(right.len()) as u64 / 64);
    }
    // A comparison ends with the shorter side, so `hosts != []` is cheap.
    if is_container(left) && is_container(right) {
        charge_for_reading(state, if left.len() <= right.len() { left } else { right })?;
    }
    Ok(())
}
