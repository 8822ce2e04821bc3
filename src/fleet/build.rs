//! From a fleet's files to every machine's config, or to all that is wrong with them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::config_file::Part;
use super::definition::Definition;
use super::files::{FleetFiles, SharedFiles};
use super::inventory::{Host, Inventory};
use super::library::{Library, in_fleet_terms};
use super::packed::{HOSTS_IN_A_BUNDLE, PackedLayers, pack};
use super::pool_plan::{Depth, Outcome, PoolPlan};
use super::report::{HostFindings, RowFindings};
use super::secrets::{SecretUse, Secrets};
use super::variables::Machine;
use super::workshop::Workshop;
use super::{Fleet, FleetPool};
use crate::document::{Code, Diagnostic, Severity, Source, Text};
use crate::ignition::{Spec, v3};
use crate::manifest::in_reading_order;

/// A thread is worth starting for this many bundles of hosts.
const BUNDLES_FOR_A_THREAD: usize = 12;
const MAX_THREADS: usize = 4;
/// The threads' findings are folded after this many hosts, since a warning may hold for every host.
const HOSTS_AT_A_TIME: usize = 1024;

pub struct BuildOptions {
    /// The user `core` of every machine gets these.
    pub ssh_keys: Vec<Text>,
    pub secrets: SecretUse,
}

/// A roster is a fleet without its configs, which is enough to know its machines and images.
pub struct Roster {
    pub definition: Definition,
    pub inventory: Arc<Inventory>,
    /// Findings about rows are placed in this.
    sheet: Option<Source>,
}

impl Roster {
    /// `source` is `fleet.yaml`. A roster comes back unless that file has an error; the inventory's are only added.
    pub fn read(source: Source, files: &mut dyn FleetFiles, findings: &mut Vec<Diagnostic>) -> Option<Self> {
        let definition = Definition::read(source, findings)?;
        let (mut inventory, mut sheet) = (Inventory::default(), None);
        if let Some(reference) = &definition.inventory {
            match files.read(&reference.path).map(|bytes| sheet_source(&files.shown(&reference.path), bytes)) {
                Ok(Ok(source)) => inventory = Inventory::read(sheet.insert(source), &definition, findings),
                Ok(Err(fault)) => findings.push(*fault),
                Err(cause) => {
                    let message = format!("cannot use the inventory: {}", in_fleet_terms(&cause));
                    findings.push(definition.finding_at(reference.offset, Severity::Error, &message));
                }
            }
        }
        Some(Self { definition, inventory: inventory.into(), sheet })
    }
}

/// Excel for the Mac ends a line with CR alone, and findings count only LF.
fn sheet_source(name: &str, bytes: Vec<u8>) -> Result<Source, Box<Diagnostic>> {
    let mut source = Source::new(name, &bytes)?;
    drop(bytes);
    for line_end in ["\r\n", "\r"] {
        if source.text.contains(line_end) {
            source.text = source.text.replace(line_end, "\n");
        }
    }
    Ok(source)
}

/// `source` is `fleet.yaml`. A fleet comes back only if no finding is an error.
pub fn build(source: Source, files: &mut dyn FleetFiles, options: &BuildOptions) -> (Option<Fleet>, Vec<Diagnostic>) {
    let (mut findings, secrets) = (Vec::new(), Secrets::new(options.secrets));
    let fleet = Roster::read(source, files, &mut findings).and_then(|roster| {
        let files = SharedFiles::new(files);
        let workshop = Workshop::new(&files, secrets.clone(), &roster);
        let builder =
            Builder { roster: &roster, library: Library::new(&files), workshop: &workshop, findings: &mut findings };
        let (pools, host_configs) = builder.build(keys_layer(&options.ssh_keys))?;
        let Roster { definition, inventory, .. } = roster;
        Some(Fleet { definition, inventory, pools, host_configs, secrets: secrets.clone() })
    });
    for finding in &mut findings {
        secrets.hide_in_finding(finding);
    }
    let is_valid = !findings.iter().any(Diagnostic::is_error);
    (fleet.filter(|_| is_valid), in_reading_order(findings))
}

fn keys_layer(keys: &[Text]) -> Option<Arc<v3::Config>> {
    let mut layer = v3::Config::empty(Spec::V3_0);
    layer.passwd.users.push(v3::User { name: "core".into(), ssh_authorized_keys: keys.into(), ..Default::default() });
    // Merging drops repeated keys.
    (!keys.is_empty()).then(|| crate::ignition::merge(vec![layer]).into())
}

struct Builder<'a> {
    roster: &'a Roster,
    library: Library<'a>,
    workshop: &'a Workshop<'a>,
    findings: &'a mut Vec<Diagnostic>,
}

type Plans<'a> = BTreeMap<&'a Text, PoolPlan<'a>>;

impl<'a> Builder<'a> {
    fn build(mut self, keys: Option<Arc<v3::Config>>) -> Option<(BTreeMap<Text, FleetPool>, Vec<PackedLayers>)> {
        let plans = self.plans(keys);
        let extra_parts = self.extra_parts();
        // A config that could not be read would only draw more findings from the merges that lack it.
        let is_readable = !self.library.findings.iter().any(Diagnostic::is_error);
        let mut built = None;
        if let (Some(plans), true) = (plans, is_readable) {
            let host_configs = self.hosts(&plans, &extra_parts);
            let pools = plans.iter().map(|(name, plan)| ((*name).clone(), self.pool(name, plan))).collect();
            built = host_configs.map(|host_configs| (pools, host_configs));
        }
        if built.is_some() && !self.findings.iter().any(Diagnostic::is_error) {
            self.library.report_unused();
        }
        self.findings.append(&mut self.library.findings);
        built
    }

    fn plans(&mut self, keys: Option<Arc<v3::Config>>) -> Option<Plans<'a>> {
        let definition = &self.roster.definition;
        let (mut plans, mut faults) = (Plans::new(), Vec::new());
        for (name, pool) in &definition.pools {
            let mut parts = Vec::new();
            for reference in &pool.configs {
                match self.library.parts(&reference.path) {
                    Ok(own) => parts.extend(own),
                    Err(message) => faults.push(definition.finding_at(reference.offset, Severity::Error, &message)),
                }
            }
            if parts.is_empty() && faults.is_empty() && !self.library.findings.iter().any(Diagnostic::is_error) {
                let message = "this pool's folders hold no config, so its machines would boot unconfigured";
                faults.push(definition.finding_at(pool.offset, Severity::Error, message).with_code(Code::EmptyPool));
            }
            let plan = PoolPlan::new(name, definition, pool, parts, keys.clone());
            faults.extend(plan.check_shared());
            plans.insert(name, plan);
        }
        let is_valid = faults.is_empty();
        self.findings.append(&mut faults);
        is_valid.then_some(plans)
    }

    /// Returns the parts of each host's `configs` cell.
    fn extra_parts(&mut self) -> Vec<Vec<Part>> {
        let inventory = &self.roster.inventory;
        let Some(source) = &self.roster.sheet else { return Vec::new() };
        let (mut all, mut findings) = (Vec::new(), RowFindings::new(source));
        for host in &inventory.hosts {
            let mut parts = Vec::new();
            for path in &host.configs {
                match self.library.parts(path) {
                    Ok(own) => parts.extend(own),
                    Err(message) => findings.error(host.offset, message, "paths are relative to the fleet's directory"),
                }
            }
            all.push(parts);
        }
        self.findings.extend(findings.finish());
        all
    }

    fn hosts(&mut self, plans: &Plans<'_>, extra_parts: &[Vec<Part>]) -> Option<Vec<PackedLayers>> {
        let (Roster { definition, inventory, .. }, workshop) = (self.roster, self.workshop);
        let mut first_hosts = BTreeMap::new();
        for host in &inventory.hosts {
            first_hosts.entry(&host.pool).or_insert(host.position);
        }
        let one = |host: &Host| {
            let Some(plan) = plans.get(&host.pool).filter(|_| !workshop.is_past_limit()) else {
                return Outcome::default();
            };
            let depth =
                if first_hosts.get(&host.pool) == Some(&host.position) { Depth::Whole } else { Depth::OwnLayers };
            let machine = Machine::new(definition, inventory, &host.pool, Some(host.position));
            plan.machine(&machine, &extra_parts[host.position], depth, workshop)
        };
        let bundle = |hosts: &[Host]| {
            let mut outcomes: Vec<_> = hosts.iter().map(one).collect();
            (pack(outcomes.iter_mut().filter_map(|outcome| outcome.draft.take()).collect()), outcomes)
        };
        let (mut configs, mut findings) = (Vec::with_capacity(inventory.hosts.len()), HostFindings::default());
        for some_hosts in inventory.hosts.chunks(HOSTS_AT_A_TIME) {
            let bundles: Vec<_> = some_hosts.chunks(HOSTS_IN_A_BUNDLE).collect();
            for (hosts, (packed, outcomes)) in bundles.iter().zip(in_parallel(&bundles, |hosts| bundle(hosts))) {
                configs.extend(packed);
                for (host, outcome) in hosts.iter().zip(outcomes) {
                    for finding in &outcome.findings {
                        findings.add(&host.name, finding);
                    }
                    self.findings.extend(outcome.pool_findings);
                }
            }
        }
        self.findings.extend(findings.finish());
        if workshop.is_past_limit() && !self.findings.iter().any(Diagnostic::is_error) {
            let message = "the fleet's templates are past their limit on work";
            self.findings.push(definition.finding_at(0, Severity::Error, message).with_code(Code::Template));
        }
        (configs.len() == inventory.hosts.len()).then_some(configs)
    }

    fn pool(&mut self, name: &Text, plan: &PoolPlan<'_>) -> FleetPool {
        let Roster { definition, inventory, .. } = self.roster;
        let first_host = inventory.hosts.iter().position(|host| host.pool == *name);
        let is_default = definition.default_pool.as_ref() == Some(name);
        let outcome = plan.machine(&Machine::new(definition, inventory, name, None), &[], Depth::Whole, self.workshop);
        let findings = [outcome.findings, outcome.pool_findings].concat();
        let cause = findings.iter().find(|finding| finding.is_error()).map(Diagnostic::one_line).unwrap_or_default();
        let cause = self.workshop.secrets.hide_in(&cause);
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
        let without_host = outcome.draft.and_then(|draft| pack(vec![draft]).pop()).ok_or_else(|| cause.into());
        FleetPool { layers: plan.layers(), without_host, first_host, obstacles: OnceLock::new() }
    }
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> impl Iterator<Item = R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let share = items.len().div_ceil(threads).max(BUNDLES_FOR_A_THREAD);
    let run = |chunk: &[T]| chunk.iter().map(&work).collect::<Vec<_>>();
    let results = std::thread::scope(|scope| {
        let mut chunks = items.chunks(share);
        let own = chunks.next().unwrap_or_default();
        let others: Vec<_> = chunks.map(|chunk| scope.spawn(|| run(chunk))).collect();
        let mut results = vec![run(own)];
        results.extend(
            others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        );
        results
    });
    results.into_iter().flatten()
}
