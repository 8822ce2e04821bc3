//! Between specs. A translation keeps the meaning or reports the field that it cannot keep.

mod down_to_v2;
mod layout;
mod replay;
mod up_to_v3;
mod within_v3;

use std::collections::BTreeMap;

pub use within_v3::{inflate_inline_files, lift_within_v3};

use super::schema::Field;
use super::{Config, Spec, v2, v3};
use crate::document::{At, Code, Findings};

/// Facts that a spec 2 config leaves out and spec 3 needs.
///
/// ```
/// use machine_config_server::TranslateOptions;
///
/// let options = TranslateOptions::default().mount("data", "/var/data").sector_size(512);
/// ```
#[derive(Debug, Clone, Default)]
pub struct TranslateOptions {
    mounts: BTreeMap<String, String>,
    sector_size: Option<u32>,
    keep_earlier_keys: bool,
}

impl TranslateOptions {
    /// Says where the spec 2 filesystem `name` is mounted.
    #[must_use]
    pub fn mount(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.mounts.insert(name.into(), path.into());
        self
    }

    /// Gives the disks' logical sector size in bytes, for partitions measured in sectors.
    #[must_use]
    pub fn sector_size(mut self, bytes: u32) -> Self {
        self.sector_size = Some(bytes);
        self
    }

    /// OpenShift joins the SSH keys of a repeated user, where Ignition keeps only the last list.
    pub(crate) fn for_machine_config() -> Self {
        Self { keep_earlier_keys: true, ..Self::default() }
    }
}

/// Translates a valid config. The result is valid unless an error is reported.
pub fn translate(config: Config, target: Spec, options: &TranslateOptions, findings: &mut Findings) -> Config {
    let translated = match config {
        Config::V3(config) => from_v3(config, target, findings),
        Config::V2(config) if target.is_v2() => Config::V2(within_v2(config, target, findings)),
        Config::V2(config) => {
            let is_declared =
                |name: &&String| config.storage.filesystems.iter().any(|declared| *declared.name == ***name);
            for name in
                options.mounts.keys().filter(|name| !is_declared(name) && !config.storage.filesystems.is_empty())
            {
                let message =
                    format!("a mount is given for `{}`, but no filesystem has that name", name.escape_debug());
                findings.warn(&At::Root.key("storage").key("filesystems"), message).code(Code::TranslationChange);
            }
            from_v3(up_to_v3::translate(config, options, findings), target, findings)
        }
    };
    // Values that the target lacks, such as a URL scheme or a format, show up here.
    if !findings.has_errors() {
        findings.0.extend(translated.validate().errors().cloned());
    }
    translated
}

/// As `translate`, without validating the result.
pub fn from_v3(mut config: v3::Config, target: Spec, findings: &mut Findings) -> Config {
    if target >= config.spec() {
        lift_within_v3(&mut config, target, findings);
        return Config::V3(config);
    }
    within_v3::lower(&mut config, target, findings);
    match target.is_v2() {
        true => Config::V2(down_to_v2::translate(config, findings)),
        false => Config::V3(config),
    }
}

/// Later specs 2 only added fields, so the one model holds them all.
fn within_v2(mut config: v2::Config, target: Spec, findings: &mut Findings) -> v2::Config {
    if target != config.spec() {
        make_old_defaults_explicit(&mut config);
    }
    config.restrict(target, &At::Root, findings);
    config.ignition.version = target.as_str().into();
    config
}

/// Specs 2.0 and 2.1 could not tell an absent mode, nor 2.0 an absent owner, from zero.
fn make_old_defaults_explicit(config: &mut v2::Config) {
    let spec = config.spec();
    if spec <= Spec::V2_1 {
        let storage = &mut config.storage;
        let modes = storage.files.iter_mut().map(|file| &mut file.mode);
        for mode in modes.chain(storage.directories.iter_mut().map(|directory| &mut directory.mode)) {
            *mode = mode.or(Some(0));
        }
    }
    if spec == Spec::V2_0 {
        let owners = config.storage.files.iter_mut().flat_map(|file| [&mut file.user, &mut file.group]);
        for owner in owners {
            owner.id = owner.id.or(Some(0));
        }
    }
}

/// Spec 2 reads an absent flag as false, and spec 3 reads it as "unchanged".
fn if_set(flag: bool) -> Option<bool> {
    flag.then_some(true)
}
