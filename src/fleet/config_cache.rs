//! The config files that pools and hosts name. Each is read once.

use std::collections::HashMap;

use super::config_file::{self, ConfigError, Part, may_be_config};
use super::files::{SharedFiles, TemplateFiles};
use super::template_words::TemplateWords;
use super::unfilled::VariableNames;
use crate::butane::LocalError;
use crate::document::text::{lenient, printable};
use crate::document::{Code, Diagnostic, Severity};

const NOT_A_CONFIG: &str = "this is neither Butane, Ignition nor a MachineConfig";

pub(super) struct ConfigCache<'a, 'f> {
    files: &'a SharedFiles<'f>,
    /// A path that is invalid has no parts here, and an error among the findings.
    by_path: HashMap<String, Result<Vec<Part>, LocalError>>,
    /// These lie in a listed folder. Each is a mistake unless a config embeds it.
    strangers: Vec<String>,
    pub findings: Vec<Diagnostic>,
}

impl<'a, 'f> ConfigCache<'a, 'f> {
    pub fn new(files: &'a SharedFiles<'f>) -> Self {
        Self { files, by_path: HashMap::new(), strangers: Vec::new(), findings: Vec::new() }
    }

    /// Returns the parts of a file, or of a folder's configs by name. The error is for the place that names it.
    pub fn parts(&mut self, path: &str) -> Result<Vec<Part>, String> {
        if !self.by_path.contains_key(path) {
            let parts = match self.files.with(|files| files.folder(path)) {
                Ok(names) => Ok(self.folder(path, &names)),
                Err(LocalError::NotADirectory) => self.file(path, false),
                Err(other) => Err(other),
            };
            self.by_path.insert(path.into(), parts);
        }
        self.by_path[path]
            .clone()
            .map_err(|cause| format!("cannot use `{}`: {}", printable(path), in_fleet_terms(&cause)))
    }

    /// Reports the files that nothing uses. The templates must have been expanded, since they embed files too.
    pub fn report_unused(&mut self, host_vars: Option<&str>) {
        let embedded = self.files.paths_read();
        for path in self.strangers.iter().filter(|path| !embedded.contains(*path)) {
            let finding = self.files.finding_about(path, Severity::Error, Code::FleetField, NOT_A_CONFIG);
            self.findings
                .push(finding.with_hint("every YAML and JSON file of a listed folder is a config; move this one"));
        }
        let is_of_a_host = |path: &str| path.rsplit_once('/').is_some_and(|(folder, _)| Some(folder) == host_vars);
        let is_used = |path: &str| embedded.contains(path) || self.by_path.contains_key(path) || is_of_a_host(path);
        for path in self.files.with(|files| files.every_config(&is_used)) {
            let finding = self.files.finding_about(
                &path,
                Severity::Warning,
                Code::FleetUnusedConfig,
                "no pool or host uses this config",
            );
            self.findings.push(finding.with_hint("list it under a pool's `configs` or in the inventory, or remove it"));
        }
    }

    /// The templates must have been expanded, since only that reads their `.j2` files.
    pub fn template_words(&self) -> TemplateWords {
        let mut words = TemplateWords::default();
        for part in self.by_path.values().flatten().flatten() {
            if let Part::Template(template) = part {
                words.add_tree(&template.document.root);
            }
        }
        for path in self.files.paths_read().iter().filter(|path| path.ends_with(".j2")) {
            words.add_text(&lenient(&self.files.bytes(path).unwrap_or_default()));
        }
        words
    }

    /// Warns of the placeholders in all that is no template. The templates must have been expanded.
    pub fn report_placeholders(&mut self, names: &VariableNames<'_>) {
        // A folder has the parts of its files too.
        for (path, parts) in &self.by_path {
            for part in parts.iter().flatten().filter(|part| **part.name() == **path) {
                if let Part::Fixed(layer) = part {
                    self.findings.extend(names.in_config(&layer.document));
                }
            }
        }
        self.findings.extend(names.in_local_files(self.files));
    }

    fn folder(&mut self, folder: &str, names: &[String]) -> Vec<Part> {
        let paths: Vec<_> =
            names.iter().filter(|name| may_be_config(name)).map(|name| format!("{folder}/{name}")).collect();
        if paths.is_empty() {
            self.findings.push(self.files.finding_about(
                folder,
                Severity::Warning,
                Code::Empty,
                "this folder holds no config",
            ));
        }
        for name in
            names.iter().filter(|name| [".bu.j2", ".bu.tmpl", ".butane"].iter().any(|ending| name.ends_with(ending)))
        {
            let message = "this is not named as a config, so it is left out";
            let finding =
                self.files.finding_about(&format!("{folder}/{name}"), Severity::Warning, Code::LeftOut, message);
            self.findings.push(finding.with_hint("name it NAME.bu, or NAME.tmpl.bu if it is a template"));
        }
        let mut parts = Vec::new();
        for path in paths {
            if !self.by_path.contains_key(&path) {
                let read = self.file(&path, true);
                self.by_path.insert(path.clone(), read);
            }
            match &self.by_path[&path] {
                Ok(own) => parts.extend_from_slice(own),
                Err(cause) => {
                    let message = format!("cannot read it: {}", in_fleet_terms(cause));
                    self.findings.push(self.files.finding_about(&path, Severity::Error, Code::Unreadable, &message));
                }
            }
        }
        parts
    }

    fn file(&mut self, path: &str, in_folder: bool) -> Result<Vec<Part>, LocalError> {
        // This read bypasses the cache, which then tells what configs have embedded.
        let bytes = self.files.with(|files| files.read(path))?;
        match config_file::read(path, &bytes, self.files, &mut self.findings) {
            Ok(parts) => return Ok(parts),
            Err(ConfigError::Invalid(findings)) => self.findings.extend(findings),
            Err(ConfigError::NotAConfig) if in_folder => self.strangers.push(path.into()),
            Err(ConfigError::NotAConfig) => {
                let finding = self.files.finding_about(path, Severity::Error, Code::FleetField, NOT_A_CONFIG);
                self.findings.push(finding.with_hint("a Butane config starts with `variant` and `version`"));
            }
        }
        Ok(Vec::new())
    }
}

/// Butane's messages speak of a files directory.
pub(super) fn in_fleet_terms(error: &LocalError) -> String {
    match error {
        LocalError::NotFound => "there is no such file or folder in the fleet's directory".into(),
        LocalError::Escapes => "it is a link that leads out of the fleet's directory".into(),
        other => other.to_string(),
    }
}
