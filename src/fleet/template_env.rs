//! What templates are filled in with: the fleet's files, its secrets and its allowance of work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use minijinja::Value;

use super::context::Context;
use super::expansions::Uniqueness;
use super::files::TemplateFiles;
use super::roster::Roster;
use super::secrets::Secrets;
use super::variables::HostVariables;

const MAX_FLEET_STEPS: u64 = 100_000_000;
const MAX_FLEET_OUTPUT: u64 = 512 << 20;
/// A fleet with a host that fails is refused, so its other hosts are checked only while that is cheap.
const MAX_FAILED_STEPS: u64 = 2_000_000;
const STEPS_OF_A_CHEAP_FAILURE: u64 = 1000;

/// What all the templates of a fleet share.
pub(super) struct TemplateEnv<'a> {
    pub files: &'a dyn TemplateFiles,
    pub secrets: Secrets,
    pub purpose: Purpose,
    /// This is the value of the variable `hosts`.
    pub hosts: Value,
    steps: AtomicU64,
    failed_steps: AtomicU64,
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
        Self {
            files,
            secrets,
            purpose,
            hosts,
            steps: 0.into(),
            failed_steps: 0.into(),
            output: 0.into(),
            past_limit: false.into(),
        }
    }

    /// Once a limit has been passed, the other hosts would only take as long to fail alike.
    pub fn is_past_limit(&self) -> bool {
        self.past_limit.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.past_limit.store(true, Ordering::Relaxed);
    }

    /// A host's template has failed after this many steps.
    pub fn note_failure(&self, steps: u64) {
        let steps = steps.saturating_sub(STEPS_OF_A_CHEAP_FAILURE);
        if self.failed_steps.fetch_add(steps, Ordering::Relaxed) + steps > MAX_FAILED_STEPS {
            self.stop();
        }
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

    pub fn context(&self, host: HostVariables) -> Arc<Context> {
        Context::new(host, self.hosts.clone(), self.secrets.clone(), matches!(self.purpose, Purpose::Validating(_)))
    }
}

pub(super) const FLEET_LIMIT_HINT: &str =
    "move what is the same for every host into a config that uses no host's own variable; that is expanded once";
