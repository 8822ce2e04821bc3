//! The arguments that a machine's kernel gets when it boots from the network.

use std::collections::{BTreeMap, HashMap};

use super::definition::{Definition, PoolDefinition};
use super::grouped_findings::HostFindings;
use super::image::{check_filled_kernel_argument, check_for_grub};
use super::roster::Roster;
use super::template_env::TemplateEnv;
use super::text_template::Unfilled;
use super::variables::HostVariables;
use super::{Fleet, Host};
use crate::document::{Code, Diagnostic, Severity, Text};
use crate::refusal::{Reason, Refusal};

/// The arguments of the pools that have a template among theirs. They are filled in once, when the fleet is read.
#[derive(Default)]
pub(super) struct FilledArguments {
    by_position: HashMap<usize, Box<[Text]>>,
    /// These are for a machine without a row. The error says why it cannot have them.
    by_pool: HashMap<Text, Result<Box<[Text]>, String>>,
}

impl Fleet {
    /// Returns the row's own arguments, or else its pool's.
    pub fn kernel_arguments(&self, pool: &str, host: Option<&Host>) -> Result<Vec<Text>, Refusal> {
        if let Some(own) = host.and_then(|host| host.kernel_arguments.as_ref()) {
            return Ok(vec![own.clone()]);
        }
        if let Some(filled) = host.and_then(|host| self.filled_arguments.by_position.get(&host.position)) {
            return Ok(filled.to_vec());
        }
        let (name, _) = self.pool(pool)?;
        match self.filled_arguments.by_pool.get(name) {
            Some(Ok(filled)) => Ok(filled.to_vec()),
            Some(Err(why)) => {
                Err(Reason::HostRequired.because(format!("pool {name} boots only a host of the inventory: {why}")))
            }
            None => Ok(self.definition.pools[name].kernel_arguments.clone()),
        }
    }
}

impl FilledArguments {
    pub fn new(roster: &Roster, env: &TemplateEnv<'_>, findings: &mut Vec<Diagnostic>) -> Self {
        let mut filled = Self::default();
        filled.add_hosts(roster, env, findings);
        filled.add_pools(roster, env, findings);
        filled.warn_about_grub(roster, findings);
        filled
    }

    /// Returns a machine's arguments while the fleet is being read. One that cannot have them has none.
    pub fn of<'a>(&'a self, definition: &'a Definition, pool: &str, host: Option<&'a Host>) -> &'a [Text] {
        let own = host.and_then(|host| host.kernel_arguments.as_ref()).map(std::slice::from_ref);
        let filled = host.and_then(|host| self.by_position.get(&host.position)).map(|filled| &**filled);
        let of_pool = self.by_pool.get(pool).map(|filled| filled.as_deref().unwrap_or_default());
        own.or(filled).or(of_pool).unwrap_or(&definition.pools[pool].kernel_arguments)
    }

    fn warn_about_grub(&self, roster: &Roster, findings: &mut Vec<Diagnostic>) {
        let definition = &roster.definition;
        let strangers = definition.default_pool.iter().map(|pool| (pool, None));
        let mut faults = BTreeMap::new();
        for (pool, host) in roster.inventory.hosts.iter().map(|host| (&host.pool, Some(host))).chain(strangers) {
            if definition.image_of(pool, host).is_some_and(|(_, image)| image.secure_boot)
                && let Some(cause) = self.of(definition, pool, host).iter().find_map(|text| check_for_grub(text).err())
            {
                faults.entry((pool, cause)).or_insert(host.map_or("a machine without a row", |host| &host.name));
            }
        }
        for ((pool, cause), machine) in faults {
            let message = format!("under Secure Boot, {machine} gets other kernel arguments than are written: {cause}");
            let warning = definition.finding_at(definition.pools[pool].offset, Severity::Warning, &message);
            findings.push(warning.with_code(Code::KernelArguments).with_hint("write the argument without that"));
        }
    }

    fn add_hosts(&mut self, roster: &Roster, env: &TemplateEnv<'_>, findings: &mut Vec<Diagnostic>) {
        let mut faults = HostFindings::default();
        for host in roster.inventory.hosts.iter().filter(|host| host.kernel_arguments.is_none()) {
            let pool = &roster.definition.pools[&host.pool];
            if pool.kernel_templates.is_empty() || env.is_past_limit() {
                continue;
            }
            match fill(roster, &host.pool, pool, Some(host), env) {
                Ok(arguments) => _ = self.by_position.insert(host.position, arguments),
                Err(fault) => faults.add(&host.name, &fault.finding),
            }
        }
        findings.extend(faults.finish());
    }

    fn add_pools(&mut self, roster: &Roster, env: &TemplateEnv<'_>, findings: &mut Vec<Diagnostic>) {
        let definition = &roster.definition;
        for (name, pool) in definition.pools.iter().filter(|(_, pool)| !pool.kernel_templates.is_empty()) {
            let arguments = fill(roster, name, pool, None, env).map_err(|fault| {
                let cause = env.secrets.hide_in(&fault.finding.one_line());
                if fault.is_undefined && definition.default_pool.as_ref() == Some(name) {
                    let message =
                        format!("this is the defaultPool, but a machine without a row cannot boot it: {cause}");
                    let warning = definition.finding_at(pool.offset, Severity::Warning, &message);
                    let hint = "guard the host's variables with `is defined`, or remove `defaultPool`";
                    findings.push(warning.with_code(Code::KernelArguments).with_hint(hint));
                } else if !fault.is_undefined && roster.inventory.hosts.iter().all(|host| host.pool != *name) {
                    // No host has shown what is wrong with this pool.
                    findings.push(*fault.finding);
                }
                cause
            });
            self.by_pool.insert(name.clone(), arguments);
        }
    }
}

/// An argument that comes out empty is dropped.
fn fill(
    roster: &Roster,
    pool_name: &Text,
    pool: &PoolDefinition,
    host: Option<&Host>,
    env: &TemplateEnv<'_>,
) -> Result<Box<[Text]>, Unfilled> {
    let position = host.map(|host| host.position);
    let context = env.context(HostVariables::new(&roster.definition, &roster.inventory, pool_name, position));
    let mut arguments = Vec::new();
    for written in &pool.kernel_arguments {
        let Some((template, offset)) = pool.kernel_templates.get(written) else {
            arguments.push(written.clone());
            continue;
        };
        let refuse = |message: &str, hint: &str| {
            let finding = roster.definition.finding_at(*offset, Severity::Error, message);
            Unfilled::from(finding.with_code(Code::KernelArguments).with_hint(hint))
        };
        let filled = template.fill(&context, env)?;
        if filled.has_secret {
            let message = "a kernel argument cannot hold a secret, since the boot port is plain HTTP";
            return Err(refuse(message, "put the secret in a config"));
        }
        let argument = filled.text.trim();
        check_filled_kernel_argument(written, argument)
            .map_err(|cause| refuse(&format!("once filled in, {cause}"), "correct the value, or the template"))?;
        arguments.extend((!argument.is_empty()).then(|| Text::from(argument)));
    }
    Ok(arguments.into())
}
