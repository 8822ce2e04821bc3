//! The `openshift` variant: a MachineConfig around the config, and what OpenShift cannot apply.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::fields::{Context, Fields};
use super::rules::refuse;
use super::version::{Variant, Version};
use crate::document::{At, Code, Findings, Text, yaml};
use crate::ignition::each;
use crate::ignition::v3::{Config, File, KernelArguments, User};
use crate::resource::{DaemonSettings, ROLE_LABEL};

const CEX_KEY_ARGUMENT: &str = "rd.luks.key=/etc/luks/cex.key";

/// What a MachineConfig holds beside its Ignition config.
#[derive(Debug, Clone, Default)]
pub struct MachineConfigParts {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub settings: DaemonSettings,
    /// Butane writes these two even when they are `false` or empty.
    written_fips: Option<bool>,
    written_kernel_type: Option<Text>,
}

impl MachineConfigParts {
    pub(super) fn read(root: &mut Fields<'_, '_>, root_uses_cex: bool) -> Option<Self> {
        let (name, labels) = root.object("metadata", |metadata| (metadata.name("name").to_string(), labels(metadata)));
        let parts = Self { name, labels, ..root.object("openshift", Self::read_settings) };
        if root.context.version.variant != Variant::OpenShift {
            return None;
        }
        if parts.name.is_empty() {
            root.error("metadata", "a MachineConfig needs `metadata.name`").hint("for example 99-worker-custom");
        }
        if parts.labels.get(ROLE_LABEL).is_none_or(String::is_empty) {
            root.error("metadata", "a MachineConfig needs a role")
                .hint(format!("add `{ROLE_LABEL}: worker` under `metadata.labels`"));
        }
        if root_uses_cex && !parts.settings.kernel_arguments.iter().any(|argument| &**argument == CEX_KEY_ARGUMENT) {
            root.error("openshift", "a root volume with `cex` needs a kernel argument for its key")
                .hint(format!("add `{CEX_KEY_ARGUMENT}` to `openshift.kernel_arguments`"));
        }
        Some(parts)
    }

    fn read_settings(fields: &mut Fields<'_, '_>) -> Self {
        let (written_fips, written_kernel_type) = (fields.flag("fips"), fields.text("kernel_type"));
        let settings = DaemonSettings {
            kernel_arguments: fields.texts("kernel_arguments"),
            extensions: fields.texts("extensions"),
            fips: written_fips == Some(true),
            kernel_type: written_kernel_type.clone().unwrap_or_default(),
            ..DaemonSettings::default()
        };
        if !matches!(&*settings.kernel_type, "" | "default" | "realtime") {
            fields.error("kernel_type", "Butane has no such kernel type").hint("use `default` or `realtime`");
        }
        Self { settings, written_fips, written_kernel_type, ..Self::default() }
    }

    /// Before 4.20, the default cipher of a LUKS volume was not allowed in FIPS mode.
    pub(super) fn complete(&self, config: &mut Config, context: &Context<'_>) {
        if !self.settings.fips || context.version.minor >= 20 {
            return;
        }
        let names_cipher = |option: &Text| matches!(&**option, "--cipher" | "-c") || option.starts_with("--cipher=");
        for volume in &mut config.storage.luks {
            if !volume.options.iter().any(names_cipher) {
                volume.options.extend(["--cipher".into(), "aes-cbc-essiv:sha256".into()]);
            }
        }
    }

    /// Warns of each setting that is lost when only the Ignition config is used.
    pub fn dropped_settings(&self) -> Findings {
        let mut findings = Findings::default();
        let section = At::Root.key("openshift");
        for (key, is_set) in [
            ("kernel_arguments", !self.settings.kernel_arguments.is_empty()),
            ("extensions", !self.settings.extensions.is_empty()),
            ("fips", self.written_fips.is_some()),
            ("kernel_type", self.written_kernel_type.is_some()),
        ] {
            if is_set {
                findings
                    .warn(&section.key(key), "only a MachineConfig can hold this, so it is left out")
                    .code(Code::ButaneIgnored);
            }
        }
        findings
    }

    pub(super) fn wrap(&self, config: &impl serde::Serialize) -> Value {
        let mut spec = json!({"config": config});
        if !self.settings.extensions.is_empty() {
            spec["extensions"] = json!(self.settings.extensions);
        }
        if let Some(fips) = self.written_fips {
            spec["fips"] = json!(fips);
        }
        if !self.settings.kernel_arguments.is_empty() {
            spec["kernelArguments"] = json!(self.settings.kernel_arguments);
        }
        if let Some(kernel_type) = &self.written_kernel_type {
            spec["kernelType"] = json!(kernel_type);
        }
        json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfig",
            "metadata": {"labels": self.labels, "name": self.name},
            "spec": spec,
        })
    }
}

fn labels(metadata: &mut Fields<'_, '_>) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::new();
    let Some(node) = metadata.value("labels") else { return labels };
    let at = metadata.at.key("labels");
    if !node.is_map() {
        metadata.context.mismatch("a mapping", node, &at);
    }
    for entry in node.all_entries() {
        if entry.shadowed {
            metadata.context.refuse_repeat(entry, &at);
        } else if &*entry.key != yaml::MERGE_KEY {
            let value = metadata.context.text(&entry.node, &at).unwrap_or_default();
            labels.insert(entry.key.to_string(), value.to_string());
        }
    }
    labels
}

/// Refuses what OpenShift's daemon would reject, or could never change again.
pub(super) fn check(config: &Config, version: Version, findings: &mut Findings) {
    let (storage, passwd) = (At::Root.key("storage"), At::Root.key("passwd"));
    if config.kernel_arguments != KernelArguments::default() {
        refuse(version, "`kernel_arguments` at the top level", &At::Root.key("kernelArguments"), findings)
            .hint("use `openshift.kernel_arguments`");
    }
    for (_, at) in each(&config.storage.directories, &storage.key("directories")) {
        refuse(version, "directories", &at, findings).hint("a file's parent directories are made for it");
    }
    for (_, at) in each(&config.storage.links, &storage.key("links")) {
        refuse(version, "links", &at, findings);
    }
    for (_, at) in each(&config.passwd.groups, &passwd.key("groups")) {
        refuse(version, "groups", &at, findings);
    }
    for (filesystem, at) in each(&config.storage.filesystems, &storage.key("filesystems")) {
        if let Some(format @ ("btrfs" | "none")) = filesystem.format.as_deref() {
            refuse(version, &format!("the format `{format}`"), &at.key("format"), findings);
        }
    }
    for (file, at) in each(&config.storage.files, &storage.key("files")) {
        check_file(file, version, &at, findings);
    }
    for (user, at) in each(&config.passwd.users, &passwd.key("users")) {
        check_user(user, version, &at, findings);
    }
}

fn check_file(file: &File, version: Version, at: &At<'_>, findings: &mut Findings) {
    let contents = at.key("contents");
    if !file.append.is_empty() {
        refuse(version, "appending to a file", &at.key("append"), findings);
    }
    if file.contents.source.as_deref().is_some_and(|url| !url.starts_with("data:")) {
        refuse(version, "fetching a file", &contents.key("source"), findings).hint("use `inline` or `local`");
    }
    if !version.compresses() && file.contents.is_gzip() {
        refuse(version, "compressed files", &contents.key("compression"), findings).hint("they came with 4.10.0");
    }
    if version.minor >= 10 && file.mode.is_some_and(|mode| mode & !0o777 != 0) {
        refuse(version, "a mode above 0777", &at.key("mode"), findings).hint("an octal mode starts with 0, as in 0644");
    }
}

fn check_user(user: &User, version: Version, at: &At<'_>, findings: &mut Findings) {
    if &*user.name != "core" {
        refuse(version, "users other than `core`", &at.key("name"), findings);
    }
    for (key, is_refused) in [
        ("password_hash", user.password_hash.is_some() && version.minor < 13),
        ("uid", user.uid.is_some()),
        ("gecos", user.gecos.is_some()),
        ("home_dir", user.home_dir.is_some()),
        ("no_create_home", user.no_create_home.is_some()),
        ("primary_group", user.primary_group.is_some()),
        ("groups", !user.groups.is_empty()),
        ("no_user_group", user.no_user_group.is_some()),
        ("no_log_init", user.no_log_init.is_some()),
        ("shell", user.shell.is_some()),
        ("system", user.system.is_some()),
        ("should_exist", user.should_exist.0.is_some()),
    ] {
        if is_refused {
            refuse(version, &format!("a user's `{key}`"), &at.key(key), findings)
                .hint("OpenShift manages only SSH keys and, from 4.13.0, the password hash");
        }
    }
}
