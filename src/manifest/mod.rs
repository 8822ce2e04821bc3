//! A set of manifest files as pools, hosts and keys, with every mistake located. It does no I/O.

mod alone;
mod check;
mod file;
mod hosts;
mod kinds;
mod kustomize;
mod left_out;
mod located;
mod overrides;
mod pool;
mod roles;
mod user_data;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

pub use alone::check_alone;
pub use file::ManifestFile;
pub use located::Located;
pub use pool::PoolOutcome;

use self::check::Scope;
use self::left_out::LeftOut;
use crate::document::text::printable;
use crate::document::{Code, Diagnostic, Severity, Text, has_extension};
use crate::ignition::{self, Spec, v3};
use crate::render::{Additions, HostIndex, merged};
use crate::resource::{self, ControllerConfig, HostConfig, MachineConfig, Pool, Provisioning, ROLE_LABEL};

pub struct ManifestSet {
    files: Vec<Arc<ManifestFile>>,
    /// In merge order, with the SSH keys in them.
    configs: Vec<Member>,
    pools: BTreeMap<String, Pool>,
    pub hosts: Arc<HostIndex>,
    /// Findings about the set as a whole. An error here leaves no pool trustworthy.
    pub diagnostics: Vec<Diagnostic>,
    /// Those of them that are about files, and not about names or roles.
    file_diagnostics: Vec<Diagnostic>,
}

struct Member {
    config: MachineConfig,
    /// Absent for the configs made from SSH keys.
    origin: Option<Arc<Located<MachineConfig>>>,
}

impl Member {
    /// The valid Ignition config that a file holds, before any SSH keys were added to it.
    fn as_written(&self) -> Option<(&v3::Config, &Located<MachineConfig>)> {
        let origin = self.origin.as_deref()?;
        Some((origin.value.ignition.as_ref()?, origin))
    }
}

impl ManifestSet {
    pub fn new(files: Vec<Arc<ManifestFile>>, ssh_keys: &[Text]) -> Self {
        let located = files.iter().flat_map(|file| &file.machine_configs);
        let configs =
            located.map(|origin| Member { config: origin.value.clone(), origin: Some(origin.clone()) }).collect();
        let hosts = files.iter().flat_map(|file| &file.hosts).map(|host| host.value.clone()).collect();
        let declared = files.iter().flat_map(|file| &file.pools);
        let pools = declared.map(|pool| (pool.value.name.clone(), pool.value.clone())).collect();
        let mut file_diagnostics: Vec<_> = files.iter().flat_map(|file| file.diagnostics.clone()).collect();
        kustomize::name_helm_templates(&files, &mut file_diagnostics);
        file_diagnostics.extend(kustomize::differences(&files));
        file_diagnostics.extend(left_out::without_twins(&files));

        let hosts = Arc::new(HostIndex::new(hosts));
        let mut set = Self { files, configs, pools, hosts, diagnostics: Vec::new(), file_diagnostics };
        set.add_ssh_keys(ssh_keys);
        set.configs.sort_by(|one, other| merged::order(&one.config).cmp(&merged::order(&other.config)));
        for role in set.configs.iter().filter_map(|member| member.config.role()) {
            if resource::is_plain_name(role) {
                set.pools.entry(role.into()).or_insert_with(|| Pool::implied(role));
            }
        }
        let of_objects = [set.name_diagnostics(Scope::Directory), roles::check(&set, Scope::Directory)];
        set.diagnostics = [set.file_diagnostics.clone(), of_objects.concat()].concat();
        set
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    pub fn pool_names(&self) -> impl Iterator<Item = &str> {
        self.pools.keys().map(String::as_str)
    }

    /// Returns the names of the files that hold a Butane or Ignition config and no manifest.
    pub fn loose_configs(&self) -> BTreeSet<&str> {
        let loose = self.files.iter().filter(|file| !file.recognised && file.left_out.iter().any(LeftOut::is_config));
        loose.map(|file| &*file.name).collect()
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
        Arc::new(Additions { controller, kubeconfig, private_secrets: true, ..Additions::default() })
    }

    pub fn located_hosts(&self) -> impl Iterator<Item = &Located<Arc<HostConfig>>> {
        self.files.iter().flat_map(|file| &file.hosts)
    }

    fn is_selected(&self, member: &Member) -> bool {
        let selects = |pool: &Pool| pool.machine_config_selector.selects(&member.config.labels);
        // The pool of its own role nearly always does, which spares a look at every pool.
        member.config.role().and_then(|role| self.pools.get(role)).is_some_and(selects)
            || self.pools.values().any(selects)
    }

    fn name_diagnostics(&self, scope: Scope) -> Vec<Diagnostic> {
        let mut first: HashMap<_, located::Identity<'_>> = HashMap::new();
        let mut all = Vec::new();
        for object in self.files.iter().flat_map(|file| file.identities()) {
            let message = if let Some(found) = object.mistyped_name {
                format!("YAML reads the name of this {} as {found}; put it in quotes", object.kind)
            } else if object.name.is_empty() {
                format!("this {} has no `metadata.name`", object.kind)
            } else if let Some(twin) = first.get(&(object.kind, object.name)) {
                let place = twin.diagnostic(Severity::Error, "").place();
                format!("{} {} is also defined at {place}", object.kind, printable(object.name))
            } else if object.kind == "MachineConfigPool" && !resource::is_plain_name(object.name) {
                "a pool's name may hold only letters, digits, `-`, `.` and `_`".into()
            } else {
                first.insert((object.kind, object.name), object);
                continue;
            };
            // A file on its own is often a patch, or a template for a name.
            let is_excused = scope == Scope::File && !resource::is_plain_name(object.name);
            let severity = if is_excused { Severity::Warning } else { Severity::Error };
            let hint = "each object needs a name of its own; MachineConfigs are merged in name order";
            all.push(object.diagnostic(severity, &message).with_code(Code::ObjectName).with_hint(hint));
        }
        all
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
            let config = self.config_for_keys(role);
            config.labels.insert(ROLE_LABEL.into(), role.into());
            let mut own = config.ignition.take().unwrap_or_else(|| v3::Config::empty(Spec::V3_2));
            if own.passwd.users.iter().all(|user| &*user.name != "core") {
                own.passwd.users.push(v3::User { name: "core".into(), ..Default::default() });
            }
            // Merging two layers also drops repeated keys.
            config.ignition = Some(ignition::merge(vec![own, layer.clone()]));
        }
    }

    /// The config that takes the keys of `role`. One of the usual name that has another role is left alone.
    fn config_for_keys(&mut self, role: &str) -> &mut MachineConfig {
        let mut name = format!("99-{role}-ssh");
        loop {
            match self.configs.iter().position(|member| member.config.name == name) {
                Some(index) if self.configs[index].config.role().is_none_or(|own| own == role) => {
                    return &mut self.configs[index].config;
                }
                Some(_) => name += "-keys",
                None => {
                    let config = MachineConfig { name, ..Default::default() };
                    return &mut self.configs.push_mut(Member { config, origin: None }).config;
                }
            }
        }
    }
}

/// Sorts by place, and drops the repeats that come from pools sharing a config.
pub fn in_reading_order(mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    diagnostics.sort_by(|a, b| (&a.file, a.line, a.column, &a.message).cmp(&(&b.file, b.line, b.column, &b.message)));
    diagnostics.dedup();
    diagnostics
}

/// Whether a file of this name is handed to `ManifestFile::read`, if only to be named as left out.
pub fn is_manifest(path: &Path) -> bool {
    has_extension(path, &["yaml", "yml", "json"]) || left_out::is_named_so(path) || kustomize::is_named_so(path)
}
