//! From a fleet's files to every machine's config, or to all that is wrong with them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::checks::Claims;
use super::config_cache::ConfigCache;
use super::files::{FleetFiles, SharedFiles};
use super::files_digest::DigestedFiles;
use super::grouped_findings::{HostFindings, RowFindings};
use super::installer_configs::InstallerConfigs;
use super::inventory::Host;
use super::kernel_arguments::FilledArguments;
use super::media::check_media;
use super::pool_layers::{ExtraConfigs, PoolLayers};
use super::pool_plan::{Depth, Member, Outcome, PoolPlan};
use super::rendered_config::Validated;
use super::roster::Roster;
use super::secrets::{SecretUse, Secrets};
use super::template_env::TemplateEnv;
use super::unfilled::VariableNames;
use super::{BmcAccess, Fleet, FleetPool, variable_lints};
use crate::document::{Code, Diagnostic, Severity, Source, Text, apply_acceptances};
use crate::ignition::lint::Os;
use crate::ignition::{Spec, v3};
use crate::manifest::in_reading_order;

/// A thread is worth starting for this many hosts.
const HOSTS_FOR_A_THREAD: usize = 200;
const MAX_THREADS: usize = 4;
/// The threads' findings are folded after this many hosts, since a warning may hold for every host.
const HOSTS_AT_A_TIME: usize = 512;

pub struct BuildOptions {
    /// The user `core` of every machine gets these.
    pub ssh_keys: Vec<Text>,
    pub secrets: SecretUse,
    /// The checks assume this for a machine that has no image. Without it, the configs tell.
    pub os: Option<Os>,
}

/// `source` is `fleet.yaml`. A fleet comes back only if no finding is an error.
pub fn build(source: Source, files: &mut dyn FleetFiles, options: &BuildOptions) -> (Option<Fleet>, Vec<Diagnostic>) {
    let mut findings = Vec::new();
    let secrets = Secrets::new(options.secrets);
    let mut acceptances = Vec::new();
    let mut digested = DigestedFiles::new(&source.text, files);
    let fleet = Roster::read_with_host_vars(source, &mut digested, &mut findings).and_then(|roster| {
        acceptances.clone_from(&roster.definition.acceptances);
        let bmc_access = BmcAccess::read(&roster, &mut digested, &mut findings);
        let files = SharedFiles::new(&mut digested);
        let env = TemplateEnv::for_validating(&files, secrets.clone(), &roster);
        let filled_arguments = FilledArguments::new(&roster, &env, &mut findings);
        check_media(&roster, &filled_arguments, &mut findings);
        let builder = Builder {
            roster: &roster,
            configs: ConfigCache::new(&files),
            env: &env,
            arguments: &filled_arguments,
            os: options.os,
            findings: &mut findings,
        };
        let Built { pools, validated, extra_configs, installer_configs } =
            builder.build(keys_layer(&options.ssh_keys))?;
        let all_hosts = env.hosts;
        let files = files.into_snapshot();
        let Roster { definition, inventory, .. } = roster;
        Some(Fleet {
            definition,
            inventory,
            pools,
            files_digest: digested.digest(),
            validated,
            extra_configs,
            installer_configs,
            filled_arguments,
            files,
            all_hosts,
            secrets: secrets.clone(),
            bmc_access,
        })
    });
    for finding in &mut findings {
        secrets.hide_in_finding(finding);
    }
    apply_acceptances(&acceptances, &mut findings);
    let is_valid = !findings.iter().any(Diagnostic::is_error);
    (fleet.filter(|_| is_valid), in_reading_order(findings))
}

fn keys_layer(keys: &[Text]) -> Option<Arc<v3::Config>> {
    let mut layer = v3::Config::empty(Spec::V3_0);
    layer.passwd.users.push(v3::User { name: "core".into(), ssh_authorized_keys: keys.into(), ..Default::default() });
    // Merging drops repeated keys.
    (!keys.is_empty()).then(|| crate::ignition::merge(vec![layer]).into())
}

struct Builder<'a, 'f> {
    roster: &'a Roster,
    configs: ConfigCache<'a, 'f>,
    env: &'a TemplateEnv<'a>,
    arguments: &'a FilledArguments,
    os: Option<Os>,
    findings: &'a mut Vec<Diagnostic>,
}

type Plans<'a> = BTreeMap<&'a Text, PoolPlan<'a>>;

struct Built {
    pools: BTreeMap<Text, FleetPool>,
    validated: Vec<Validated>,
    extra_configs: ExtraConfigs,
    installer_configs: InstallerConfigs,
}

impl<'a> Builder<'a, '_> {
    fn build(mut self, keys: Option<Arc<v3::Config>>) -> Option<Built> {
        let plans = self.plans(keys.clone());
        let installer_configs = InstallerConfigs::read(&self.roster.definition, keys, &mut self.configs, self.findings);
        let extra_configs = self.extra_configs();
        // A config that could not be read would only draw more findings from the merges that lack it.
        let is_readable = !self.configs.findings.iter().any(Diagnostic::is_error);
        let mut built = None;
        if let (Some(plans), true) = (plans, is_readable) {
            let validated = self.hosts(&plans, &extra_configs);
            self.findings.extend(installer_configs.check(self.roster, self.env));
            let pools = plans.into_iter().map(|(name, plan)| (name.clone(), self.pool(name, plan))).collect();
            built = validated.map(|validated| Built { pools, validated, extra_configs, installer_configs });
        }
        if built.is_some() && !self.findings.iter().any(Diagnostic::is_error) {
            self.configs.report_unused(self.roster.definition.host_vars.as_ref().map(|folder| &*folder.path));
            self.findings.extend(variable_lints::check(self.roster, self.configs.template_words()));
        }
        self.configs.report_placeholders(&VariableNames::new(self.roster));
        self.findings.append(&mut self.configs.findings);
        built
    }

    fn plans(&mut self, keys: Option<Arc<v3::Config>>) -> Option<Plans<'a>> {
        let definition = &self.roster.definition;
        let (mut plans, mut faults) = (Plans::new(), Vec::new());
        for (name, pool) in &definition.pools {
            let mut parts = Vec::new();
            for reference in &pool.configs {
                match self.configs.parts(&reference.path) {
                    Ok(own) => parts.extend(own),
                    Err(message) => faults.push(definition.finding_at(reference.offset, Severity::Error, &message)),
                }
            }
            if parts.is_empty() && faults.is_empty() && !self.configs.findings.iter().any(Diagnostic::is_error) {
                let message = "this pool's folders hold no config, so its machines would boot unconfigured";
                faults.push(definition.finding_at(pool.offset, Severity::Error, message).with_code(Code::EmptyPool));
            }
            let plan = PoolPlan::new(name, self.roster, PoolLayers::new(parts, keys.clone()), self.os);
            self.findings.extend(plan.shared_warnings());
            faults.extend(plan.check_shared());
            plans.insert(name, plan);
        }
        let is_valid = faults.is_empty();
        self.findings.append(&mut faults);
        is_valid.then_some(plans)
    }

    fn extra_configs(&mut self) -> ExtraConfigs {
        let mut extra = ExtraConfigs::default();
        let mut findings = self.roster.row_findings();
        for host in &self.roster.inventory.hosts {
            for path in &host.configs {
                match self.configs.parts(path) {
                    Ok(parts) => _ = extra.0.insert(path.clone(), parts),
                    Err(message) => {
                        findings[host.sheet].error(host.offset, message, "paths are relative to the fleet's directory")
                    }
                }
            }
        }
        self.findings.extend(findings.into_iter().flat_map(RowFindings::finish));
        extra
    }

    fn hosts(&mut self, plans: &Plans<'_>, extra_configs: &ExtraConfigs) -> Option<Vec<Validated>> {
        let Roster { definition, inventory, .. } = self.roster;
        let env = self.env;
        let arguments = self.arguments;
        let member = |host: &'a Host| Member {
            host: Some(host),
            extra: extra_configs.of(host).collect(),
            kernel_arguments: arguments.of(definition, &host.pool, Some(host)),
        };
        // A host's own configs might supply what the shared layers lack for the others.
        let kind_of = |host: &'a Host| (&host.pool, &host.image, host.configs.is_empty());
        let mut first_hosts = BTreeMap::new();
        for host in &inventory.hosts {
            first_hosts.entry(kind_of(host)).or_insert(host.position);
        }
        let check = |host: &'a Host| {
            let Some(plan) = plans.get(&host.pool).filter(|_| !env.is_past_limit()) else {
                return Outcome::default();
            };
            let depth = if first_hosts[&kind_of(host)] == host.position { Depth::Whole } else { Depth::OwnLayers };
            plan.machine(&member(host), depth, env)
        };
        let threads = match threads_for(inventory.hosts.len()) {
            Ok(threads) => threads,
            Err(error) => {
                self.findings.push(definition.finding_at(
                    0,
                    Severity::Error,
                    &format!("cannot start a thread: {error}"),
                ));
                return None;
            }
        };
        let mut validated = Vec::with_capacity(inventory.hosts.len());
        let mut findings = HostFindings::default();
        let mut claims = Claims::default();
        for hosts in inventory.hosts.chunks(HOSTS_AT_A_TIME) {
            let outcomes: Vec<_> = threads.install(|| hosts.par_iter().map(check).collect());
            for (host, outcome) in hosts.iter().zip(outcomes) {
                for finding in &outcome.findings {
                    findings.add(&host.name, finding);
                }
                for claim in outcome.claims {
                    claims.add(host, claim);
                }
                self.findings.extend(outcome.pool_findings);
                validated.extend(outcome.validated);
            }
        }
        self.findings.extend(findings.finish());
        for (host, finding) in claims.finish() {
            self.findings.push(plans[&host.pool].place_again(finding, &member(host), env));
        }
        if env.is_past_limit() && !self.findings.iter().any(Diagnostic::is_error) {
            let message = "the fleet's templates are past their limit on work";
            self.findings.push(definition.finding_at(0, Severity::Error, message).with_code(Code::Template));
        } else if env.is_past_limit() {
            let message = "not every host was checked, so more may have these faults, or others";
            self.findings.push(definition.finding_at(0, Severity::Note, message).with_code(Code::Template));
        }
        (validated.len() == inventory.hosts.len()).then_some(validated)
    }

    fn pool(&mut self, name: &Text, plan: PoolPlan<'_>) -> FleetPool {
        let Roster { definition, inventory, .. } = self.roster;
        let first_host = inventory.hosts.iter().position(|host| host.pool == *name);
        let is_default = definition.default_pool.as_ref() == Some(name);
        let member =
            Member { host: None, extra: Vec::new(), kernel_arguments: self.arguments.of(definition, name, None) };
        let outcome = plan.machine(&member, Depth::Whole, self.env);
        for finding in outcome.stranger_findings {
            if !self.findings.iter().any(|known| known.code == finding.code && known.place() == finding.place()) {
                self.findings.push(finding);
            }
        }
        let findings = [outcome.findings, outcome.pool_findings].concat();
        let cause = findings.iter().find(|finding| finding.is_error()).map(Diagnostic::one_line).unwrap_or_default();
        let cause = self.env.secrets.hide_in(&cause);
        if is_default && outcome.lacks_variables {
            let message =
                format!("this is the defaultPool, but a machine that the inventory lacks cannot get it: {cause}");
            let hint = "guard the host's variables with `is defined`, or remove `defaultPool`";
            self.findings.push(
                definition.finding_at(definition.pools[name].offset, Severity::Warning, &message).with_hint(hint),
            );
        } else if !outcome.lacks_variables && first_host.is_none() {
            // No host has shown what is wrong with this pool.
            self.findings.extend(findings);
        }
        let without_host = outcome.validated.ok_or_else(|| cause.into());
        FleetPool { layers: plan.layers, without_host, first_host, obstacles: OnceLock::new() }
    }
}

/// The threads end with the build, so a server keeps none.
fn threads_for(hosts: usize) -> Result<ThreadPool, ThreadPoolBuildError> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = (hosts / HOSTS_FOR_A_THREAD).clamp(1, cores.min(MAX_THREADS));
    ThreadPoolBuilder::new().num_threads(count).build()
}
