//! A set of manifest files as pools, hosts and keys, with every mistake located. It does no I/O.

mod file;
mod overrides;
mod pool;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

pub use file::{Located, ManifestFile};
pub use pool::PoolOutcome;

use crate::document::text::printable;
use crate::document::{At, Diagnostic, Findings, Severity, Text};
use crate::ignition::content::Inflater;
use crate::ignition::{Spec, v3};
use crate::render::{Additions, HostIndex, NodeConfig, merged};
use crate::resource::{self, ControllerConfig, HostConfig, MachineConfig, Pool, Provisioning, ROLE_LABEL};

pub struct ManifestSet {
    files: Vec<Arc<ManifestFile>>,
    /// In merge order, with the SSH keys in them.
    configs: Vec<Member>,
    pools: BTreeMap<String, Pool>,
    pub hosts: Arc<HostIndex>,
    /// Findings about the set as a whole. An error here leaves no pool trustworthy.
    pub diagnostics: Vec<Diagnostic>,
}

struct Member {
    config: MachineConfig,
    /// Absent for the configs made from SSH keys.
    origin: Option<Arc<Located<MachineConfig>>>,
}

impl ManifestSet {
    pub fn new(files: Vec<Arc<ManifestFile>>, ssh_keys: &[Text]) -> Self {
        let located = files.iter().flat_map(|file| &file.machine_configs);
        let configs =
            located.map(|origin| Member { config: origin.value.clone(), origin: Some(origin.clone()) }).collect();
        let hosts = files.iter().flat_map(|file| &file.hosts).map(|host| host.value.clone()).collect();
        let pools = files
            .iter()
            .flat_map(|file| &file.pools)
            .map(|pool| (pool.value.name.clone(), pool.value.clone()))
            .collect();
        let diagnostics = files.iter().flat_map(|file| file.diagnostics.clone()).collect();
        let mut set = Self { files, configs, pools, hosts: Arc::new(HostIndex::new(hosts)), diagnostics };
        set.check_names();
        set.add_ssh_keys(ssh_keys);
        set.configs.sort_by(|one, other| merged::order(&one.config).cmp(&merged::order(&other.config)));
        for role in
            set.configs.iter().filter_map(|member| member.config.role()).filter(|role| resource::is_plain_name(role))
        {
            set.pools.entry(role.into()).or_insert_with(|| Pool::implied(role));
        }
        set.warn_of_unselected();
        set.warn_of_misspelt_roles();
        set
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    pub fn pool_names(&self) -> impl Iterator<Item = &str> {
        self.pools.keys().map(String::as_str)
    }

    pub fn controller_config(&self) -> Option<&Located<ControllerConfig>> {
        let mut all = self.files.iter().flat_map(|file| &file.controller_configs);
        all.find(|config| config.name == ControllerConfig::NAME)
    }

    pub fn provisioning(&self, name: &str) -> Option<&Located<Provisioning>> {
        self.files.iter().flat_map(|file| &file.provisionings).find(|object| object.name == name)
    }

    pub fn additions(&self, kubeconfig: Option<Vec<u8>>) -> Arc<Additions> {
        let controller = self.controller_config().map(|config| config.value.clone()).unwrap_or_default();
        Arc::new(Additions { controller, kubeconfig, registry_certificates: Vec::new() })
    }

    /// Every finding: of the files, of each object, of each pool's merge and of each host over its pools.
    pub fn check_everything(&self) -> Vec<Diagnostic> {
        let mut all = self.diagnostics.clone();
        all.extend(self.files.iter().flat_map(|file| file.object_diagnostics()).cloned());
        let mut inflater = Inflater::default();
        all.extend(self.files.iter().flat_map(|file| file.content_diagnostics(&mut inflater)));
        for name in self.pool_names() {
            let Some(outcome) = self.render(name) else { continue };
            if !self.hosts.all().is_empty()
                && let Ok(node) =
                    outcome.input(self.additions(None)).and_then(|input| NodeConfig::build_for(&input, &[Spec::NEWEST]))
            {
                all.extend(self.located_hosts().filter_map(|host| check_host(host, name, &node)));
            }
            all.extend(outcome.diagnostics);
        }
        for host in self.located_hosts() {
            let unknown = host.value.pools.iter().filter(|pool| !self.pools.contains_key(&***pool));
            all.extend(unknown.map(|pool| {
                host.diagnostic(Severity::Warning, &format!("there is no pool named {}", printable(pool)))
            }));
        }
        in_reading_order(all)
    }

    pub fn located_hosts(&self) -> impl Iterator<Item = &Located<Arc<HostConfig>>> {
        self.files.iter().flat_map(|file| &file.hosts)
    }

    fn check_names(&mut self) {
        let mut first: HashMap<_, file::Identity<'_>> = HashMap::new();
        for object in self.files.iter().flat_map(|file| file.identities()) {
            let message = match first.get(&(object.kind, object.name)) {
                _ if object.name.is_empty() => {
                    format!("this {} has no `metadata.name`", object.kind)
                }
                Some(twin) => format!(
                    "{} {} is also defined at {}",
                    object.kind,
                    printable(object.name),
                    twin.diagnostic(Severity::Error, "").place()
                ),
                None if object.kind == "MachineConfigPool" && !resource::is_plain_name(object.name) => {
                    "a pool's name may hold only letters, digits, `-`, `.` and `_`".into()
                }
                None => {
                    first.insert((object.kind, object.name), object);
                    continue;
                }
            };
            let mut diagnostic = object.diagnostic(Severity::Error, &message);
            diagnostic.hint =
                Some("each object needs a name of its own; MachineConfigs are merged in name order".into());
            self.diagnostics.push(diagnostic);
        }
    }

    fn add_ssh_keys(&mut self, given: &[Text]) {
        let keys: Vec<_> = self.files.iter().flat_map(|file| &file.ssh_keys).chain(given).cloned().collect();
        if keys.is_empty() {
            return;
        }
        let mut layer = v3::Config::empty(Spec::V3_2);
        layer.passwd.users.push(v3::User { name: "core".into(), ssh_authorized_keys: keys, ..Default::default() });
        let has_arbiter = self.pools.contains_key("arbiter")
            || self.configs.iter().any(|member| member.config.role() == Some("arbiter"));
        for role in ["master", "worker"].into_iter().chain(has_arbiter.then_some("arbiter")) {
            let name = format!("99-{role}-ssh");
            let position = self.configs.iter().position(|member| member.config.name == name).unwrap_or_else(|| {
                self.configs.push(Member { config: MachineConfig { name, ..Default::default() }, origin: None });
                self.configs.len() - 1
            });
            let config = &mut self.configs[position].config;
            config.labels.entry(ROLE_LABEL.into()).or_insert_with(|| role.into());
            // Merging two layers also drops repeated keys.
            let mut own = config.ignition.take().unwrap_or_else(|| v3::Config::empty(Spec::V3_2));
            if own.passwd.users.iter().all(|user| &*user.name != "core") {
                own.passwd.users.push(v3::User { name: "core".into(), ..Default::default() });
            }
            config.ignition = Some(crate::ignition::merge(vec![own, layer.clone()]));
        }
    }

    /// Any role makes a pool, so nothing else would show the slip.
    fn warn_of_misspelt_roles(&mut self) {
        for Member { config, origin } in &self.configs {
            let role = config.role().unwrap_or_default();
            let is_slip = |usual: &&str| role != *usual && role.trim_end_matches('s').eq_ignore_ascii_case(usual);
            if let (Some(usual), Some(origin)) = (["master", "worker"].into_iter().find(is_slip), origin) {
                let (mut findings, message) =
                    (Findings::default(), format!("the role `{role}` makes a pool of its own"));
                let warning = findings.warn(&At::Root.key("metadata").key("labels"), message);
                self.diagnostics.push(origin.locate(warning.hint(format!("did you mean `{usual}`?"))));
            }
        }
    }

    fn warn_of_unselected(&mut self) {
        for Member { config, origin } in &self.configs {
            let selected = self.pools.values().any(|pool| pool.machine_config_selector.selects(&config.labels));
            self.diagnostics.extend(origin.iter().filter(|_| !selected).map(|origin| unselected(origin)));
        }
    }
}

fn unselected(config: &Located<MachineConfig>) -> Diagnostic {
    let mut findings = Findings::default();
    let message = match config.value.role() {
        None => "this MachineConfig has no role label, so no pool selects it",
        Some(_) => "no pool selects this MachineConfig",
    };
    let hint = format!("label it `{ROLE_LABEL}: worker`, or match it in a pool's machineConfigSelector");
    config.locate(findings.warn(&At::Root.key("metadata").key("labels"), message).hint(hint))
}

fn check_host(host: &Located<Arc<HostConfig>>, pool: &str, node: &NodeConfig) -> Option<Diagnostic> {
    let applies = host.value.overlay.is_ok() && host.value.applies_to(pool);
    let refusal = applies.then(|| node.check_overlays(&[&host.value]).err()).flatten()?;
    Some(host.diagnostic(Severity::Error, &format!("in pool {pool}, {}", refusal.detail)))
}

/// Sorted by place, and without the repeats that come from pools sharing a config.
pub fn in_reading_order(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.sort_by(|a, b| (&a.file, a.line, a.column, &a.message).cmp(&(&b.file, b.line, b.column, &b.message)));
    diagnostics.dedup();
    diagnostics
}

/// Whether a file of this name is handed to `ManifestFile::read`.
pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}
