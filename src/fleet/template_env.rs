//! What templates are filled in with: the fleet's allowance of work, and one machine's variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use minijinja::value::Object;
use minijinja::{Error, ErrorKind, Value};
use parking_lot::{Mutex, MutexGuard};

use super::expansions::Uniqueness;
use super::files::TemplateFiles;
use super::roster::Roster;
use super::secrets::Secrets;
use super::variables::HostVariables;

const MAX_FLEET_STEPS: u64 = 100_000_000;
const MAX_FLEET_OUTPUT: u64 = 512 << 20;

/// What all the templates of a fleet share.
pub(super) struct TemplateEnv<'a> {
    pub files: &'a dyn TemplateFiles,
    pub secrets: Secrets,
    pub purpose: Purpose,
    /// This is the value of the variable `hosts`.
    pub hosts: Value,
    steps: AtomicU64,
    output: AtomicU64,
    past_limit: AtomicBool,
}

pub(super) enum Purpose {
    /// Each expansion is checked, and those that hosts share are kept.
    Validating(Uniqueness),
    /// The expansion has been checked before.
    Serving,
}

impl<'a> TemplateEnv<'a> {
    pub fn for_validating(files: &'a dyn TemplateFiles, secrets: Secrets, roster: &Roster) -> Self {
        let all = HostVariables::all(&roster.definition, &roster.inventory);
        let hosts = Value::from_object(all.iter().cloned().map(Value::from_object).collect::<Vec<_>>());
        Self { purpose: Purpose::Validating(Uniqueness::new(all)), ..Self::for_serving(files, secrets, hosts) }
    }

    pub fn for_serving(files: &'a dyn TemplateFiles, secrets: Secrets, hosts: Value) -> Self {
        let purpose = Purpose::Serving;
        Self { files, secrets, purpose, hosts, steps: 0.into(), output: 0.into(), past_limit: false.into() }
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

    pub fn context(&self, machine: HostVariables) -> Arc<Context> {
        Arc::new(Context { machine, hosts: self.hosts.clone(), secrets: self.secrets.clone(), seen: Arc::default() })
    }
}

pub(super) const FLEET_LIMIT_HINT: &str =
    "move what is the same for every host into a config that uses no host's own variable; that is expanded once";

/// The context gives a template its variables, and notes which it asks for.
pub(super) struct Context {
    pub machine: HostVariables,
    hosts: Value,
    secrets: Secrets,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub variables: Vec<String>,
    pub steps: u64,
    /// The template under way has asked for a secret.
    pub secret: bool,
    pub unloaded_secret: Option<String>,
    /// The stand-in for each secret is a number, since the template has failed on a word.
    pub wants_number: bool,
}

impl Context {
    /// The outcome is the same for every machine that agrees on these.
    pub fn variables_seen(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut self.seen.lock().variables);
        names.sort();
        names
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    fn secret_function(&self) -> Value {
        let (secrets, seen) = (self.secrets.clone(), self.seen.clone());
        Value::from_function(move |name: &str| {
            let mut seen = seen.lock();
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
                let mut seen = self.seen.lock();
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
