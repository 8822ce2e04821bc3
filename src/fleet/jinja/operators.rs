//! The checks that `instrument` puts around MiniJinja's operators.

use minijinja::value::Rest;
use minijinja::{Environment, Error, State, Value};

use super::comparisons::{key_for, number_in};
use super::size::{self, charge_for_reading, is_container};
use super::{Run, invalid};
use crate::ignition::content::sha256_hex;

pub const ADD: &str = "<add>";
pub const MULTIPLY: &str = "<multiply>";
pub const CONCATENATE: &str = "<concatenate>";
pub const GET_ITEM: &str = "<item>";
pub const SLICE: &str = "<slice>";
pub const BOUNDED: &str = "<bounded>";
pub const UNPACK: &str = "<unpack>";
pub const LOOP_OVER: &str = "<loop>";
pub const LOOP_CHANGED: &str = "<changed>";
pub const CONDITION: &str = "<condition>";

type OperandCheck = fn(&State<'_, '_>, Value, Value) -> Result<(Value, Value), Error>;

pub fn add_to(environment: &mut Environment<'static>) {
    let checks: [(_, OperandCheck); 4] =
        [(ADD, add), (MULTIPLY, multiply), (CONCATENATE, concatenate), (GET_ITEM, get_item)];
    for (name, check) in checks {
        // Unpacking leaves the first item on top of the stack, where the right operand belongs.
        environment.add_filter(name, move |state: &State<'_, '_>, left: Value, right: Value| {
            check(state, left, right).map(|(left, right)| vec![right, left])
        });
    }
    environment.add_filter(SLICE, slice);
    environment.add_filter(BOUNDED, size::bounded);
    environment.add_filter(UNPACK, unpack);
    environment.add_filter(LOOP_OVER, loop_over);
    environment.add_filter(LOOP_CHANGED, loop_changed);
    environment.add_filter(CONDITION, condition);
}

/// Returns a stand-in for what could not be made from `inputs` without the real secret. It changes when they do.
pub fn stand_in_for(run: &Run, inputs: &[Value]) -> Value {
    let text = format!("secret-{}", &sha256_hex(format!("{inputs:?}").as_bytes())[..16]);
    run.note_stand_in(&text);
    text.into()
}

fn add(state: &State<'_, '_>, left: Value, right: Value) -> Result<(Value, Value), Error> {
    match (number_in(&left).is_some(), number_in(&right).is_some()) {
        (true, true) => Run::of(state)
            .doubt("`+` joins these as texts, though both spell numbers; use `| int`, or `~` to join them")?,
        (true, false) if right.is_number() => return Err(text_as_number()),
        (false, true) if left.is_number() => return Err(text_as_number()),
        _ => {}
    }
    Ok((left, right))
}

fn multiply(_state: &State<'_, '_>, left: Value, right: Value) -> Result<(Value, Value), Error> {
    if number_in(&left).or(number_in(&right)).is_some() { Err(text_as_number()) } else { Ok((left, right)) }
}

fn text_as_number() -> Error {
    invalid("a cell is text, even if it spells a number; use `| int` to calculate with it")
}

fn concatenate(state: &State<'_, '_>, left: Value, right: Value) -> Result<(Value, Value), Error> {
    size::require_printable(state, &left)?;
    size::require_printable(state, &right)?;
    Ok((left, right))
}

fn get_item(state: &State<'_, '_>, container: Value, key: Value) -> Result<(Value, Value), Error> {
    charge_for_reading(state, &key)?;
    let key = key_for(&container, &key);
    if !key.is_undefined() && container.get_item(&key).is_ok_and(|item| item.is_undefined()) {
        let run = Run::of(state);
        if run.holds_stand_in(&container) || run.holds_stand_in(&key) {
            charge_for_reading(state, &container)?;
            return Ok((vec![stand_in_for(&run, &[container, key])].into(), 0.into()));
        }
        // The search for a near key is slow beside an instruction.
        state.consume_fuel(if is_container(&container) { 20 } else { 0 })?;
        run.note_missing_key(&container, &key);
    }
    Ok((container, key))
}

/// Finding where a slice starts may pass every item. A text is charged for already, as any filter's input is.
fn slice(state: &State<'_, '_>, operands: Rest<Value>) -> Result<Vec<Value>, Error> {
    let items = operands.first().filter(|sliced| is_container(sliced)).and_then(Value::len);
    state.consume_fuel(items.unwrap_or_default() as u64 / 16)?;
    Ok(operands.iter().rev().cloned().collect())
}

fn unpack(state: &State<'_, '_>, list: Value, count: usize) -> Result<Value, Error> {
    if list.len() == Some(count) || !Run::of(state).holds_stand_in(&list) {
        return Ok(list);
    }
    charge_for_reading(state, &list)?;
    Ok(vec![stand_in_for(&Run::of(state), &[list]); count].into())
}

fn loop_over(state: &State<'_, '_>, value: Value) -> Result<Value, Error> {
    if value.as_str().is_some_and(|text| !text.is_empty()) {
        Run::of(state).doubt("this loops over the letters of a text; use `| split` for its words, or `| list`")?;
    }
    Ok(value)
}

fn loop_changed(state: &mut State<'_, '_>, of_loop: Value, arguments: Rest<Value>) -> Result<Value, Error> {
    for argument in arguments.iter() {
        charge_for_reading(state, argument)?;
    }
    of_loop.call_method(state, "changed", &arguments)
}

fn condition(value: Value) -> Result<Value, Error> {
    match value.as_str() {
        Some(text) if ["false", "no", "n", "off", "0"].iter().any(|word| text.eq_ignore_ascii_case(word)) => {
            Err(invalid(format!("the text `{text}` would count as true; compare it, as in `== 'yes'`")))
        }
        _ => Ok(value),
    }
}
