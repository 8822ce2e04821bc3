//! Reading one side of a comparison: a file, or a directory of manifests.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use crate::butane::{self, LocalFiles};
use crate::document::text::printable;
use crate::document::{Diagnostic, Element, Findings, Source};
use crate::ignition::{Config, Spec, TranslateOptions, v3};
use crate::manifest::in_reading_order;
use crate::resource::{DaemonSettings, HostConfig, MachineConfig, objects};
use crate::source::bootstrap;
use crate::{Manifests, fs};

#[derive(Default)]
pub struct Side {
    /// The key is the pool's name. A single config has none.
    pub configs: BTreeMap<Option<String>, (v3::Config, DaemonSettings)>,
    /// Only a directory has HostConfigs to compare.
    pub hosts: Option<Vec<Arc<HostConfig>>>,
    /// Whether the config is known to be for machines that do not run OpenShift.
    pub lacks_daemon: bool,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Debug, thiserror::Error)]
pub enum SideError {
    #[error("the input is invalid")]
    Invalid(Vec<Diagnostic>),
    #[error("{0} is a rendered tree; compare the files in its machine-configs")]
    RenderedTree(String),
    /// The diagnostics may tell why.
    #[error("{0} defines no pool")]
    NoPool(String, Vec<Diagnostic>),
    #[error("{0} must hold one config; put several in a directory")]
    NotOneConfig(String),
    #[error("{0} is neither a MachineConfig nor an Ignition config")]
    WrongKind(String),
}

impl Side {
    /// Reads a MachineConfig, an Ignition config or a Butane config.
    pub fn of_file(source: &Source, files: &mut dyn LocalFiles, options: &TranslateOptions) -> Result<Self, SideError> {
        if let Some(root) = butane::recognise(source)? {
            return Self::of_butane(source, &root, files);
        }
        let objects = objects(&source.text).map_err(|error| Box::new(source.syntax_error(&error)))?;
        let [object] = &objects[..] else {
            return Err(SideError::NotOneConfig(printable(&source.name)));
        };
        let (config, settings, findings) = match object.text_at(&["kind"]) {
            "MachineConfig" => {
                let (config, findings) = MachineConfig::read(object);
                (config.ignition, config.settings, findings)
            }
            "" => {
                let (config, mut findings) = Config::read(object);
                let config = config.and_then(|config| config.into_v3(options, &mut findings));
                (config, DaemonSettings::default(), findings)
            }
            _ => return Err(SideError::WrongKind(printable(&source.name))),
        };
        Self::of_config(config, settings, source, object, &findings)
    }

    /// Renders every pool of the directory, or only the one named, which is then compared as a single config.
    pub fn of_directory(path: &Path, only_pool: Option<&str>) -> Result<Self, SideError> {
        if bootstrap::is_tree(path) {
            return Err(SideError::RenderedTree(fs::shown(path)));
        }
        let manifests = Manifests::read(path)?;
        let pools = manifests.chosen_pools(only_pool);
        if pools.is_empty() {
            return Err(SideError::NoPool(fs::shown(path), manifests.check()));
        }
        let (mut configs, mut warnings) = (BTreeMap::new(), Vec::new());
        for pool in pools {
            let (rendered, own) = manifests.rendered(pool)?;
            configs.insert(only_pool.is_none().then(|| pool.into()), (rendered.config, rendered.settings));
            warnings.extend(own);
        }
        let mut hosts = manifests.set.hosts.all().to_vec();
        hosts.retain(|host| only_pool.is_none_or(|pool| host.applies_to(pool)));
        Ok(Self { configs, hosts: Some(hosts), lacks_daemon: false, warnings: in_reading_order(warnings) })
    }

    fn of_butane(source: &Source, root: &Element, files: &mut dyn LocalFiles) -> Result<Self, SideError> {
        let (translated, findings) = butane::translate(root, files, &butane::Options::default());
        let Some(butane::Translated { config, machine_config, .. }) = translated else {
            return Err(SideError::Invalid(source.locate_all(root, &findings)));
        };
        let lacks_daemon = machine_config.is_none();
        let settings = machine_config.unwrap_or_default().settings;
        Ok(Self { lacks_daemon, ..Self::of_config(Some(config), settings, source, root, &findings)? })
    }

    fn of_config(
        config: Option<v3::Config>,
        settings: DaemonSettings,
        source: &Source,
        root: &Element,
        findings: &Findings,
    ) -> Result<Self, SideError> {
        let diagnostics = source.locate_all(root, findings);
        if findings.has_errors() {
            return Err(SideError::Invalid(diagnostics));
        }
        let config = config.unwrap_or_else(|| v3::Config::empty(Spec::V3_0));
        Ok(Self { configs: [(None, (config, settings))].into(), warnings: diagnostics, ..Self::default() })
    }
}

impl From<crate::Error> for SideError {
    fn from(error: crate::Error) -> Self {
        Self::Invalid(error.diagnostics().into())
    }
}

impl From<Box<Diagnostic>> for SideError {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Self::Invalid(vec![*diagnostic])
    }
}
