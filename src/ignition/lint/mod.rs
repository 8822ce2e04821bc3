//! Mistakes that Ignition's own validation lets through, and that show only when a machine boots.
//!
//! An error here fails the boot on any image. A warning boots wrong, or fails on the usual images.

mod absent_devices;
mod accounts;
mod contents;
mod disks;
mod entries;
mod ini;
mod layout;
mod mounts;
mod names;
mod network;
mod os;
mod other_os;
mod owners;
mod paths;
mod references;
mod units;

pub use accounts::{KeyFault, check_ssh_key};
pub use layout::Layout;
pub use mounts::mounted_devices;
pub use network::{NetworkName, network_name_in_argument, network_names};
pub use os::Os;
pub use references::MERGED_BUTANE_HINT;

use super::content::Inflater;
use super::{Config, Spec, TranslateOptions, v2, v3};
use crate::document::{Code, Findings, Severity};

/// What a lint needs to know beside the config.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Context {
    pub os: Os,
    pub carrier: Carrier,
}

/// How a config reaches the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    /// Ignition gets it as it is.
    Ignition,
    /// It is part of a MachineConfig: files are overwritten by default, and OpenShift's daemon reads it too.
    MachineConfig,
    /// It is part of a HostConfig: files are overwritten by default.
    HostConfig,
}

impl Context {
    pub const MACHINE_CONFIG: Self = Self { os: Os::CoreOs, carrier: Carrier::MachineConfig };
    pub const HOST_CONFIG: Self = Self { os: Os::CoreOs, carrier: Carrier::HostConfig };
}

/// The lints that hold for a valid config whatever it is merged with.
pub fn lint(config: &v3::Config, context: Context) -> Findings {
    lint_sharing(config, context, &mut Inflater::default())
}

/// As `lint`, for one of many configs that share an allowance for decompression.
pub fn lint_sharing(config: &v3::Config, context: Context, inflater: &mut Inflater) -> Findings {
    Linter { context, inflater, depth: 0 }.layer(config)
}

/// The lints that need everything which a machine gets, such as those of its units and network files.
pub fn lint_merged(config: &v3::Config, context: Context) -> Findings {
    Layout::of(config, context.os).check_with_embedded(config, context)
}

/// The errors among a config's CAs and embedded configs. This is cheap enough to run before serving.
pub fn broken_references(config: &v3::Config, context: Context, inflater: &mut Inflater) -> Findings {
    let mut findings = Findings::default();
    Linter { context, inflater, depth: 0 }.references_of_spec3(config, &mut findings);
    findings.0.retain(|finding| finding.severity == Severity::Error);
    findings
}

/// Every lint, for a valid config of any spec that a machine gets as it is. Without `os`, the config tells.
pub fn lint_alone(config: &Config, os: Option<Os>, inflater: &mut Inflater) -> Findings {
    let os = os.unwrap_or_else(|| Os::guess(config));
    let context = Context { os, carrier: Carrier::Ignition };
    let mut linter = Linter { context, inflater, depth: 0 };
    match config {
        Config::V2(config) => linter.spec2(config),
        Config::V3(config) => {
            let mut findings = linter.layer(config);
            findings.0.extend(lint_merged(config, context).0);
            findings
        }
    }
}

struct Linter<'a> {
    context: Context,
    inflater: &'a mut Inflater,
    /// How many configs this one is embedded in.
    depth: usize,
}

impl Linter<'_> {
    fn layer(&mut self, config: &v3::Config) -> Findings {
        let mut findings = Findings::default();
        self.references_of_spec3(config, &mut findings);
        contents::check(config, self.context, self.inflater, &mut findings);
        paths::check(config, self.context, &mut findings);
        mounts::check(config, self.context.os, &mut findings);
        disks::check(config, self.context.os, &mut findings);
        accounts::check(&config.passwd, &mut findings);
        findings
    }

    /// Spec 2 has references of its own. The rest is checked in its spec 3 form.
    fn spec2(&mut self, config: &v2::Config) -> Findings {
        let mut findings = Findings::default();
        self.references_of_spec2(config, &mut findings);
        let mut rest = config.clone();
        (rest.ignition.config, rest.ignition.security) = Default::default();
        // The config does not say where its other filesystems are mounted.
        rest.storage.files.retain(|file| &*file.filesystem == v2::ROOT);
        rest.storage.links.retain(|link| &*link.filesystem == v2::ROOT);
        rest.storage.directories.retain(|directory| &*directory.filesystem == v2::ROOT);
        let options = TranslateOptions::default();
        if let Config::V3(lifted) = super::translate(Config::V2(rest), Spec::V3_1, &options, &mut Findings::default()) {
            findings.0.extend(self.layer(&lifted).0);
            for mut finding in lint_merged(&lifted, self.context).0 {
                // Spec 2 writes in the listed order, so a file may replace the directory instead.
                finding.severity = finding.severity.min(Severity::Warning);
                // It also gives missing parents the owner of a listed directory.
                if finding.code != Code::RootOwnedParent || lifted.storage.directories.is_empty() {
                    findings.0.push(finding);
                }
            }
        }
        findings
    }
}
