//! What templates are filled in with: the fleet's allowance of work, and one machine's variables.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::Object;
use minijinja::{Error, ErrorKind, Value};

use super::build::Roster;
use super::expansions::Uniqueness;
use super::files::SharedFiles;
use super::secrets::Secrets;
use super::variables::Machine;

const MAX_FLEET_STEPS: u64 = 100_000_000;
const MAX_FLEET_OUTPUT: u64 = 512 << 20;

/// What all the templates of a fleet share.
pub(super) struct Workshop<'a> {
    pub files: &'a SharedFiles<'a>,
    pub secrets: Secrets,
    pub uniqueness: Uniqueness,
    /// This is the value of the variable `hosts`.
    hosts: Value,
    steps: AtomicU64,
    output: AtomicU64,
    past_limit: AtomicBool,
}

impl<'a> Workshop<'a> {
    pub fn new(files: &'a SharedFiles<'a>, secrets: Secrets, roster: &Roster) -> Self {
        let hosts = Machine::all(&roster.definition, &roster.inventory);
        let uniqueness = Uniqueness::new(roster.inventory.clone());
        Self { files, secrets, uniqueness, hosts, steps: 0.into(), output: 0.into(), past_limit: false.into() }
    }

    /// Once a limit has been passed, the other hosts would only take as long to fail alike.
    pub fn is_past_limit(&self) -> bool {
        self.past_limit.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.past_limit.store(true, Ordering::Relaxed);
    }

    /// The error is the message for a fleet that has now used up its allowance.
    pub fn charge(&self, steps: u64, bytes: usize) -> Result<(), String> {
        let steps = self.steps.fetch_add(steps, Ordering::Relaxed) + steps;
        let output = self.output.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64;
        if steps <= MAX_FLEET_STEPS && output <= MAX_FLEET_OUTPUT {
            return Ok(());
        }
        self.stop();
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
    pub machine: Machine,
    hosts: Value,
    secrets: Secrets,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub variables: Vec<String>,
    /// The template under way has asked for a secret.
    pub secret: bool,
    pub unloaded_secret: Option<String>,
    /// The stand-in for each secret is a number, since the template has failed on a word.
    pub wants_number: bool,
}

impl Context {
    /// The outcome is the same for every machine that agrees on these.
    pub fn variables_seen(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut lock(&self.seen).variables);
        names.sort();
        names
    }

    pub fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        lock(&self.seen)
    }

    fn secret_function(&self) -> Value {
        let (secrets, seen) = (self.secrets.clone(), self.seen.clone());
        Value::from_function(move |name: &str| {
            let mut seen = lock(&seen);
            seen.secret = true;
            if seen.wants_number {
                return Ok(Value::from("1000"));
            }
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
