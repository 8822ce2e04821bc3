//! The variables that one machine's template is filled in with, and a record of what it asked for.

use std::sync::Arc;

use indexmap::IndexSet;
use minijinja::value::Object;
use minijinja::{State, Value};
use parking_lot::{Mutex, MutexGuard};

use super::jinja::{Run, StandIns};
use super::secrets::{Secrets, stand_in};
use super::variables::HostVariables;
use crate::document::{Diagnostic, Text};

#[derive(Clone)]
pub(super) struct Context {
    host: HostVariables,
    /// This is the value of the variable `hosts`.
    hosts: Value,
    secrets: Secrets,
    /// These are the variables of the `$for` entries around the template, the innermost last.
    loop_variables: Vec<(Text, Value)>,
    /// They are there if a loop's items were made from a secret.
    loop_stand_ins: Option<StandIns>,
    /// Only validation asks which variables were read.
    notes_variables: bool,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub variables: Vec<String>,
    pub steps: u64,
    pub warnings: Vec<Diagnostic>,
    /// The latest run asked for a secret.
    has_secret: bool,
    /// The latest run got stand-ins for these.
    unread_secrets: IndexSet<String>,
}

impl Context {
    pub fn new(host: HostVariables, hosts: Value, secrets: Secrets, notes_variables: bool) -> Arc<Self> {
        let (loop_variables, loop_stand_ins, seen) = Default::default();
        Arc::new(Self { host, hosts, secrets, loop_variables, loop_stand_ins, notes_variables, seen })
    }

    /// Returns the context for one turn of a `$for`. `stand_ins` are there if its items were made from a secret.
    pub fn within_loop(
        &self,
        variables: impl Iterator<Item = (Text, Value)>,
        stand_ins: Option<StandIns>,
    ) -> Arc<Self> {
        let mut inner = Self { loop_stand_ins: stand_ins, ..self.clone() };
        inner.loop_variables.extend(variables);
        Arc::new(inner)
    }

    /// The outcome is the same for every machine that agrees on these.
    pub fn variables_seen(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut self.seen().variables);
        names.sort();
        names
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    pub fn names(&self) -> Vec<Text> {
        self.loop_variables.iter().map(|(name, _)| name.clone()).chain(self.host.names()).collect()
    }

    pub fn start_run(&self) {
        let mut seen = self.seen();
        seen.has_secret = false;
        seen.unread_secrets.clear();
    }

    pub fn unread_secrets(&self) -> Vec<String> {
        self.seen().unread_secrets.iter().cloned().collect()
    }

    /// Whether the latest run could have seen a secret.
    pub fn has_secret(&self) -> bool {
        self.loop_stand_ins.is_some() || self.seen().has_secret
    }

    pub fn stand_ins(&self) -> StandIns {
        self.loop_stand_ins.clone().unwrap_or_default()
    }

    fn secret_function(&self) -> Value {
        let secrets = self.secrets.clone();
        let seen = self.seen.clone();
        Value::from_function(move |state: &State<'_, '_>, name: &str| {
            seen.lock().has_secret = true;
            secrets.get(name).map(Value::from).unwrap_or_else(|| {
                seen.lock().unread_secrets.insert(name.into());
                let text = stand_in(name);
                Run::of(state).note_stand_in(&text);
                text.into()
            })
        })
    }
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if let Some((_, value)) = self.loop_variables.iter().rfind(|(known, _)| **known == *name) {
            return Some(value.clone());
        }
        match name {
            "hosts" => Some(self.hosts.clone()),
            "secret" => Some(self.secret_function()),
            name if !self.notes_variables => self.host.get(name),
            name => {
                let mut seen = self.seen();
                if !seen.variables.iter().any(|known| known == name) {
                    seen.variables.push(name.into());
                }
                self.host.get(name)
            }
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.host.fmt(out)
    }
}
