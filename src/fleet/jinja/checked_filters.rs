//! Every filter, behind checks of what it is given: an empty cell passes through none, and each pays for what it reads.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::comparisons::{self, number_in, require_defined};
use super::filters::{DICT, RANGE};
use super::operators::stand_in_for;
use super::size::{self, charge_for_reading};
use super::{Run, invalid};

const MAX_JSON_INDENT: usize = 100;

/// What a filter does with its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// It is there for undefined values.
    Defaults,
    /// It picks items, or hands each to another filter or test.
    Picks,
    /// It makes a list or a mapping around items, and does not look into them.
    Wraps,
    /// It reads each item, or the `attribute` of each.
    ReadsItems,
    /// It reads all that its arguments hold.
    ReadsAll,
}

const FILTERS: [(Use, &str); 5] = [
    (Use::Defaults, "default d"),
    (Use::Picks, "attr bool count first last length list map reject rejectattr select selectattr <range>"),
    (Use::Wraps, "batch chain dictsort items reverse slice zip <dict>"),
    (Use::ReadsItems, "groupby join max min sort sum unique"),
    (
        Use::ReadsAll,
        "abs b64decode b64encode capitalize cidrhost e escape float format indent int ipaddr lines lower pprint \
         regex_replace replace round safe split string title tojson trim upper urlencode",
    ),
];

static CHECKED_NAMES: LazyLock<BTreeMap<&str, String>> = LazyLock::new(|| {
    FILTERS.iter().flat_map(|(_, names)| names.split(' ')).map(|name| (name, format!("<checked:{name}>"))).collect()
});

/// A name that is no filter's stays, so that MiniJinja reports it.
pub fn checked_name(filter: &str) -> &str {
    CHECKED_NAMES.get(filter).map_or(filter, String::as_str)
}

/// Returns the filter that does the work of a function.
pub fn function(name: &str) -> Option<&'static str> {
    match name {
        "range" => Some(checked_name(RANGE)),
        "dict" => Some(checked_name(DICT)),
        "cidrhost" => Some(checked_name("cidrhost")),
        _ => None,
    }
}

pub fn add_to(environment: &mut Environment<'static>) {
    for (usage, names) in FILTERS {
        for name in names.split(' ') {
            environment.add_filter(checked_name(name), move |state: &mut State<'_, '_>, given: Rest<ValueOrKwargs>| {
                apply(state, name, usage, given.into_values())
            });
        }
    }
}

fn apply(state: &mut State<'_, '_>, name: &str, usage: Use, mut arguments: Vec<Value>) -> Result<Value, Error> {
    if usage == Use::Defaults {
        return default(state, &arguments);
    }
    check_arguments(state, name, usage, &arguments)?;
    if let Some(extreme) = extreme_number(name, &arguments) {
        return Ok(extreme);
    }
    call_checked_ones(name, &mut arguments);
    let run = Run::of(state);
    let has_stand_in = arguments.iter().any(|argument| run.holds_stand_in(argument));
    match state.apply_filter(name, &arguments) {
        Err(error) if has_stand_in && error.kind() == ErrorKind::InvalidOperation => {
            for argument in &arguments {
                charge_for_reading(state, argument)?;
            }
            Ok(if matches!(name, "int" | "float") { 1000.into() } else { stand_in_for(&run, &arguments) })
        }
        Ok(result) if usage == Use::Wraps || name == "groupby" => size::bounded(state, &result),
        Ok(result) => {
            if let Some(text) = result.as_str().filter(|text| has_stand_in && !text.is_empty()) {
                run.note_stand_in(text);
            }
            Ok(result)
        }
        Err(error) => Err(error),
    }
}

fn default(state: &mut State<'_, '_>, arguments: &[Value]) -> Result<Value, Error> {
    let result = state.apply_filter("default", arguments)?;
    let undefined = arguments.iter().filter(|argument| argument.is_undefined()).count();
    for _ in usize::from(result.is_undefined())..undefined {
        Run::of(state).forget_miss();
    }
    Ok(result)
}

fn check_arguments(state: &State<'_, '_>, name: &str, usage: Use, arguments: &[Value]) -> Result<(), Error> {
    for (position, argument) in arguments.iter().enumerate() {
        require_defined(state, argument)?;
        let is_read = match usage {
            Use::ReadsAll => true,
            Use::ReadsItems => position > 0 || attribute_of(name, arguments).is_none(),
            _ => argument.is_kwargs() && name != DICT,
        };
        if is_read {
            size::require_printable(state, argument)?;
        }
    }
    let [value, rest @ ..] = arguments else { return Ok(()) };
    match (name, rest) {
        ("dictsort", _) => _ = charge_for_reading(state, value)?,
        // Each letter of the text may be looked for among all of these.
        ("trim", [letters]) => {
            let length = |text: &Value| text.to_string().len() as u64;
            state.consume_fuel(length(value).saturating_mul(length(letters)) / 256)?;
        }
        ("attr", [key]) => _ = charge_for_reading(state, key)?,
        // A test of an attribute that an item lacks would drop or keep the item without a word.
        ("selectattr" | "rejectattr", [attribute, test, ..])
            if !matches!(test.as_str(), Some("defined" | "undefined"))
                && attributes(state, value, attribute)?.iter().any(Value::is_undefined) =>
        {
            return Err(ErrorKind::UndefinedError.into());
        }
        ("tojson", _) => {
            let indents = rest.iter().cloned().chain(keyword(rest, "indent"));
            if indents.filter(Value::is_number).any(|indent| indent > MAX_JSON_INDENT.into()) {
                return Err(invalid(format!("the indent is past the limit of {MAX_JSON_INDENT}")));
            }
        }
        _ if usage == Use::ReadsItems => check_items(state, name, value, arguments)?,
        _ => {}
    }
    Ok(())
}

fn check_items(state: &State<'_, '_>, name: &str, list: &Value, arguments: &[Value]) -> Result<(), Error> {
    let mut items = list.clone();
    if let Some(attribute) = attribute_of(name, arguments) {
        // `sort` takes several, with commas between them.
        let paths = attribute.as_str().map(|paths| paths.split(',').map(|path| Value::from(path.trim())).collect());
        for path in paths.unwrap_or_else(|| vec![attribute.clone()]) {
            items = attributes(state, list, &path)?.into();
            if !charge_for_reading(state, &items)? && keyword(arguments, "default").is_none() {
                return Err(ErrorKind::UndefinedError.into());
            }
        }
    }
    if matches!(name, "sort" | "min" | "max") && extreme_number(name, arguments).is_none() && sorts_oddly(&items) {
        Run::of(state).doubt("these are ordered as texts, though all spell numbers; use `map('int')` first")?;
    }
    Ok(())
}

fn attribute_of(name: &str, arguments: &[Value]) -> Option<Value> {
    let position = match name {
        "groupby" | "sum" => 1,
        "join" => 2,
        _ => return keyword(arguments, "attribute"),
    };
    arguments
        .get(position)
        .filter(|attribute| !attribute.is_kwargs())
        .cloned()
        .or_else(|| keyword(arguments, "attribute"))
}

/// Returns what each item of a list has at a path such as `nic.0.mac`.
fn attributes(state: &State<'_, '_>, list: &Value, path: &Value) -> Result<Vec<Value>, Error> {
    let key = |word: &str| word.parse::<usize>().map_or_else(|_| word.into(), Value::from);
    let keys = path.as_str().map_or_else(|| vec![path.clone()], |path| path.split('.').map(key).collect());
    let mut found = Vec::new();
    for item in list.try_iter()? {
        state.consume_fuel(keys.len() as u64)?;
        found.push(keys.iter().fold(item, |value, key| value.get_item(key).unwrap_or_default()));
    }
    Ok(found)
}

/// Returns each item after the number that it spells, if all of them spell one.
fn with_numbers(list: &Value) -> Option<Vec<(Value, Value)>> {
    list.try_iter().ok().filter(|_| super::is_list(list))?.map(|item| Some((number_in(&item)?, item))).collect()
}

fn sorts_oddly(list: &Value) -> bool {
    with_numbers(list).is_some_and(|mut pairs| {
        pairs.sort();
        !pairs.is_sorted_by_key(|(_, text)| text)
    })
}

/// The largest of the cells 8 and 16 is 16.
fn extreme_number(name: &str, arguments: &[Value]) -> Option<Value> {
    let ("min" | "max", [list]) = (name, arguments) else { return None };
    let pairs = with_numbers(list).filter(|pairs| pairs.iter().all(|(number, _)| number.is_integer()))?.into_iter();
    Some(if name == "min" { pairs.min() } else { pairs.max() }?.1)
}

/// Makes a filter that calls another filter or a test by its name call the checked one.
fn call_checked_ones(name: &str, arguments: &mut [Value]) {
    let (position, checked): (usize, fn(&str) -> &str) = match name {
        "map" => (1, checked_name),
        "select" | "reject" => (1, comparisons::checked_name),
        "selectattr" | "rejectattr" => (2, comparisons::checked_name),
        _ => return,
    };
    if let Some(argument) = arguments.get_mut(position)
        && let Some(called) = argument.as_str()
    {
        *argument = checked(called).into();
    }
}

fn keyword(arguments: &[Value], name: &str) -> Option<Value> {
    arguments.last().filter(|last| last.is_kwargs())?.get_attr(name).ok().filter(|value| !value.is_undefined())
}
