//! `translate` and `merge`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::{TranslateFlags, served_spec};
use super::console::{self, CommandError, Console, Outcome, read_input};
use crate::butane::{self, LocalFiles, NoFiles, Translated};
use crate::document::{Diagnostic, Element, Findings, Source, json, yaml};
use crate::source::local_files::FilesDir;
use crate::{Config, Spec, ignition};

/// Turn Butane into Ignition, or put an Ignition config into another spec
#[derive(Args)]
#[command(after_help = "Examples:\n  machine-config-server translate node.bu --files-dir .\n  \
    machine-config-server translate old.ign --to 3.4 --filesystem data=/var/data")]
pub struct Translate {
    /// A Butane or Ignition config, or `-` for stdin
    file: PathBuf,
    /// The spec to write [default: the config's own]
    #[arg(long, value_name = "SPEC", value_parser = served_spec)]
    to: Option<Spec>,
    /// For Butane's `openshift` variant, write the Ignition config without its MachineConfig
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    common: CommonFlags,
}

/// Lay Butane and Ignition configs over each other, as Ignition does
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server merge base.bu site.ign host.ign")]
pub struct Merge {
    /// Butane or Ignition configs, or `-` for stdin. A later one wins
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Args)]
pub struct FilesDirFlag {
    /// The directory that Butane's `local` paths are relative to, and cannot leave
    #[arg(long, value_name = "DIR")]
    files_dir: Option<PathBuf>,
}

#[derive(Args)]
struct CommonFlags {
    #[command(flatten)]
    local: FilesDirFlag,
    /// Write this file, atomically and with mode 0600, instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    translation: TranslateFlags,
}

enum Input {
    Ignition(Box<Config>),
    Butane(Box<ButaneFile>),
}

struct ButaneFile {
    source: Source,
    root: Element,
    translated: Translated,
    findings: Findings,
}

impl Translate {
    pub fn run(self, console: &Console) -> Outcome {
        let options = self.common.translation.options();
        let mut file = match self.common.read(&self.file)? {
            Input::Butane(file) => file,
            Input::Ignition(config) => {
                return self.common.deliver(&config.translate(self.to.unwrap_or(config.spec()), &options)?);
            }
        };
        let mut model = ignition::Config::V3(file.translated.config.clone());
        if let Some(spec) = self.to {
            let mut findings = Findings::default();
            model = ignition::translate(model, spec, &options, &mut findings);
            file.findings.0.extend(file.translated.relocate_all(findings).0);
        }
        if self.raw {
            file.drop_machine_config();
        }
        if file.findings.has_errors() {
            return Err(CommandError::Findings(file.diagnostics()));
        }
        console::show(&file.diagnostics());
        let text = match file.translated.to_machine_config(&model) {
            Some(object) if console.wants_json() => json::pretty(&object) + "\n",
            Some(object) => yaml::write(&object),
            None => json::pretty(&model) + "\n",
        };
        console::deliver(self.common.out.as_deref(), text)
    }
}

impl Merge {
    pub fn run(self) -> Outcome {
        let (mut configs, mut faults) = (Vec::new(), Vec::new());
        for path in &self.files {
            match self.common.read(path).and_then(Input::into_config) {
                Err(CommandError::Findings(diagnostics)) => faults.extend(diagnostics),
                outcome => configs.push(outcome?),
            }
        }
        if !faults.is_empty() {
            return Err(CommandError::Findings(faults));
        }
        self.common.deliver(&Config::merge(&configs, &self.common.translation.options())?)
    }
}

impl FilesDirFlag {
    pub fn files(&self) -> Box<dyn LocalFiles> {
        match &self.files_dir {
            Some(directory) => Box::new(FilesDir::new(directory)),
            None => Box::new(NoFiles),
        }
    }
}

impl CommonFlags {
    fn read(&self, path: &Path) -> Result<Input, CommandError> {
        let (name, bytes) = read_input(path)?;
        let source = Source::new(&name, &bytes)?;
        let Some(root) = butane::recognise(&source)? else {
            return Ok(Input::Ignition(Config::parse(&name, &bytes)?.into()));
        };
        if source.name.contains(".tmpl.") {
            console::warn("this is a fleet's template, and is not filled in here; use `render DIR --host NAME`");
        }
        match butane::translate(&root, &mut *self.local.files(), &butane::Options::default()) {
            (Some(translated), findings) => Ok(Input::Butane(ButaneFile { source, root, translated, findings }.into())),
            (None, findings) => Err(CommandError::Findings(source.locate_all(&root, &findings))),
        }
    }

    fn deliver(&self, config: &Config) -> Outcome {
        console::show(config.warnings());
        console::deliver(self.out.as_deref(), json::pretty(&config.model) + "\n")
    }
}

impl Input {
    fn into_config(self) -> Result<Config, CommandError> {
        let mut file = match self {
            Self::Ignition(config) => return Ok(*config),
            Self::Butane(file) => file,
        };
        file.drop_machine_config();
        console::show(&file.diagnostics());
        Ok(Config::unplaced(&file.source.name, ignition::Config::V3(file.translated.config), Vec::new()))
    }
}

impl ButaneFile {
    fn drop_machine_config(&mut self) {
        if let Some(parts) = self.translated.machine_config.take() {
            self.findings.0.extend(parts.dropped_settings().0);
        }
    }

    fn diagnostics(&self) -> Vec<Diagnostic> {
        self.source.locate_all(&self.root, &self.findings)
    }
}
