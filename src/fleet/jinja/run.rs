//! One run of a template: its variables, and what the checks note on the way.

use std::collections::VecDeque;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{Error, State, Value};
use parking_lot::Mutex;

use super::{invalid, is_list};
use crate::document::nearest;

/// The checks find the run under this variable, which no template can spell.
const OWN_NAME: &str = "<run>";
const MOST_REMEMBERED: usize = 16;

#[derive(Clone, Default)]
pub struct Settings {
    /// A list that is printed is collected instead.
    pub collects_lists: bool,
    /// What is probably a mistake is an error.
    pub refuses_doubts: bool,
    /// The variables may hold these.
    pub stand_ins: StandIns,
}

#[derive(Default)]
pub struct Notes {
    pub lists: Vec<Value>,
    /// These are the latest undefined values that no `default` or `is defined` has taken.
    pub misses: VecDeque<Miss>,
    /// The run would fail with `refuses_doubts`.
    pub has_doubt: bool,
    pub stand_ins: StandIns,
}

/// Where an undefined value came from.
pub enum Miss {
    Variable(String),
    Key { key: String, nearest: Option<String> },
}

/// The latest stand-ins for secrets, and the texts that filters made from them.
#[derive(Clone, Default)]
pub struct StandIns(VecDeque<String>);

pub struct Run {
    variables: Value,
    pub collects_lists: bool,
    refuses_doubts: bool,
    notes: Mutex<Notes>,
}

impl Run {
    pub fn new(variables: &Value, settings: &Settings) -> Arc<Self> {
        let Settings { collects_lists, refuses_doubts, stand_ins } = settings.clone();
        let notes = Mutex::new(Notes { stand_ins, ..Notes::default() });
        Arc::new(Self { variables: variables.clone(), collects_lists, refuses_doubts, notes })
    }

    pub fn of(state: &State<'_, '_>) -> Arc<Self> {
        let own = state.lookup(OWN_NAME).and_then(|run| run.downcast_object());
        own.unwrap_or_else(|| Self::new(&Value::UNDEFINED, &Settings::default()))
    }

    pub fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.notes.lock())
    }

    pub fn collect(&self, list: Value) {
        self.notes.lock().lists.push(list);
    }

    pub fn doubt(&self, detail: &'static str) -> Result<(), Error> {
        self.notes.lock().has_doubt = true;
        if self.refuses_doubts { Err(invalid(detail)) } else { Ok(()) }
    }

    pub fn note_missing_key(&self, container: &Value, key: &Value) {
        const MOST_COMPARED: usize = 32;
        let key = key.to_string();
        let keys: Vec<_> = container.try_iter().into_iter().flatten().take(MOST_COMPARED).collect();
        let may_be_near = !is_list(container) && key.len() <= MOST_COMPARED;
        let nearest = may_be_near.then(|| nearest(&key, keys.iter().filter_map(Value::as_str))).flatten();
        let nearest = nearest.map(str::to_owned);
        remember(&mut self.notes.lock().misses, Miss::Key { key, nearest });
    }

    /// The template has dealt with the latest undefined value.
    pub fn forget_miss(&self) {
        self.notes.lock().misses.pop_back();
    }

    pub fn note_stand_in(&self, text: &str) {
        remember(&mut self.notes.lock().stand_ins.0, text.into());
    }

    /// Whether the value, or an item of it, was made from a stand-in. The real secret may then do what this cannot.
    pub fn holds_stand_in(&self, value: &Value) -> bool {
        let stand_ins = &self.notes.lock().stand_ins.0;
        let is_made_of_one = |value: &Value| {
            value
                .as_str()
                .is_some_and(|text| stand_ins.iter().any(|known| text.contains(known) || known.contains(text)))
        };
        if stand_ins.is_empty() || !is_list(value) {
            return is_made_of_one(value);
        }
        value.try_iter().into_iter().flatten().take(MOST_REMEMBERED).any(|item| is_made_of_one(&item))
    }
}

impl Object for Run {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == OWN_NAME {
            return Some(Value::from_dyn_object(self.clone()));
        }
        let value = self.variables.get_attr(name).ok().filter(|value| !value.is_undefined());
        if value.is_none() {
            remember(&mut self.notes.lock().misses, Miss::Variable(name.into()));
        }
        value
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(OWN_NAME)
    }
}

fn remember<T>(latest: &mut VecDeque<T>, item: T) {
    if latest.len() == MOST_REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(item);
}
