//! Charges steps for all that a value holds.
//!
//! MiniJinja counts only a list's own items. But lists share their items, so one that was doubled 40 times takes no
//! memory, and for ever to compare or print.

use minijinja::value::ValueKind;
use minijinja::{Error, ErrorKind, State, Value};

use super::invalid;
use crate::fleet::variables::HostVariables;

/// Comparing, printing and dropping a value take stack for each level.
const MAX_DEPTH: usize = 128;
const BYTES_FOR_A_STEP: usize = 64;

/// Charges for reading all of a value, and returns whether all of it is defined.
pub fn charge_for_reading(state: &State<'_, '_>, value: &Value) -> Result<bool, Error> {
    Walk { state, enters_rows: true, item_bytes: BYTES_FOR_A_STEP, unpaid_bytes: 0 }.visit(value, 0)
}

/// Strict mode does not look inside a list or a mapping, so whatever prints one does.
pub fn require_printable(state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    match value.kind() {
        ValueKind::Plain => Err(invalid("this is a function, so call it")),
        _ if is_container(value) && !charge_for_reading(state, value)? => Err(ErrorKind::UndefinedError.into()),
        _ => Ok(()),
    }
}

/// Charges for a value that the template has just made, and makes it plain: a lazy list hides how deep it is.
pub fn bounded(state: &State<'_, '_>, value: &Value) -> Result<Value, Error> {
    if !is_container(value) {
        return Ok(value.clone());
    }
    // A row is as large as the inventory made it, and nothing reads it yet.
    Walk { state, enters_rows: false, item_bytes: BYTES_FOR_A_STEP / 4, unpaid_bytes: 0 }.visit(value, 0)?;
    if value.is_tuple() || value.downcast_object_ref::<Vec<Value>>().is_some() {
        return Ok(value.clone());
    }
    let items = value.try_iter()?;
    Ok(match value.kind() {
        ValueKind::Map => Value::from_pairs(items.map(|key| (key.clone(), value.get_item(&key).unwrap_or_default()))),
        _ => Value::from_object(items.collect::<Vec<_>>()),
    })
}

pub fn is_container(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map)
}

struct Walk<'a, 't, 'e> {
    state: &'a State<'t, 'e>,
    enters_rows: bool,
    /// Each item costs as much as this many bytes of text.
    item_bytes: usize,
    unpaid_bytes: usize,
}

impl Walk<'_, '_, '_> {
    fn visit(&mut self, value: &Value, depth: usize) -> Result<bool, Error> {
        self.unpaid_bytes += self.item_bytes + value.as_str().map_or(0, str::len);
        self.state.consume_fuel((self.unpaid_bytes / BYTES_FOR_A_STEP) as u64)?;
        self.unpaid_bytes %= BYTES_FOR_A_STEP;
        if !is_container(value) || (!self.enters_rows && value.downcast_object_ref::<HostVariables>().is_some()) {
            return Ok(!value.is_undefined());
        }
        if depth == MAX_DEPTH {
            return Err(invalid(format!("a value's nesting is past the limit of {MAX_DEPTH} levels")));
        }
        let mut is_defined = true;
        for item in value.try_iter()? {
            if value.kind() == ValueKind::Map {
                // A key is text, unless the template has made the mapping.
                if is_container(&item) {
                    self.visit(&item, depth + 1)?;
                }
                self.unpaid_bytes += item.as_str().map_or(0, str::len);
                is_defined &= self.visit(&value.get_item(&item)?, depth + 1)?;
            } else {
                is_defined &= self.visit(&item, depth + 1)?;
            }
        }
        Ok(is_defined)
    }
}
