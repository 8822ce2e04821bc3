//! `validate`, `translate` and `merge`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::arguments::{TranslateFlags, served_spec};
use super::console::{self, Console, Failure, Outcome, counted, read_input};
use crate::document::{Diagnostic, Severity, json};
use crate::{Config, Manifests, Spec};

/// Check Ignition configs, manifests and directories of manifests
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server validate ./manifests worker.ign
  butane host.bu | machine-config-server validate --strict -")]
pub struct Validate {
    /// Files, directories, or `-` for stdin
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

/// Put an Ignition config into another spec, or name what that spec cannot hold
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server translate old.ign --to 3.4 --filesystem data=/var/data")]
pub struct Translate {
    /// An Ignition config, or `-` for stdin
    file: PathBuf,
    /// The spec to write
    #[arg(long, value_name = "SPEC", value_parser = served_spec)]
    to: Spec,
    /// Write this file, atomically and with mode 0600, instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    translation: TranslateFlags,
}

/// Lay Ignition configs over each other, as Ignition does
#[derive(Args)]
#[command(after_help = "Example:\n  machine-config-server merge base.ign site.ign host.ign")]
pub struct Merge {
    /// Ignition configs, or `-` for stdin. A later one wins
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write this file, atomically and with mode 0600, instead of stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    translation: TranslateFlags,
}

impl Validate {
    pub fn run(self, console: &Console) -> Outcome {
        let diagnostics: Vec<_> = self.paths.iter().flat_map(|path| findings(path)).collect();
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
        let warnings = diagnostics.len() - errors;
        let valid = errors == 0 && !(self.strict && warnings > 0);
        if !console.wants_json() {
            console::show(&diagnostics);
        }
        console.report(&json!({"valid": valid, "diagnostics": diagnostics}), || match diagnostics.len() {
            0 => "ok\n".into(),
            _ => format!("{}, {}\n", counted(errors, "error"), counted(warnings, "warning")),
        })?;
        if valid { Ok(()) } else { Err(Failure::Reported) }
    }
}

impl Translate {
    pub fn run(self) -> Outcome {
        deliver(&read_config(&self.file)?.translate(self.to, &self.translation.options())?, self.out.as_deref())
    }
}

impl Merge {
    pub fn run(self) -> Outcome {
        let (mut configs, mut faults) = (Vec::new(), Vec::new());
        for path in &self.files {
            match read_config(path) {
                Err(Failure::Findings(diagnostics)) => faults.extend(diagnostics),
                outcome => configs.push(outcome?),
            }
        }
        if !faults.is_empty() {
            return Err(Failure::Findings(faults));
        }
        deliver(&Config::merge(&configs, &self.translation.options())?, self.out.as_deref())
    }
}

fn findings(path: &Path) -> Vec<Diagnostic> {
    let about = |severity, message: &str| Diagnostic::of_file(severity, &path.to_string_lossy(), message);
    if !path.is_dir() {
        return match read_input(path) {
            Ok((name, bytes)) => crate::validate(&name, &bytes),
            Err(Failure::Message(message)) => vec![about(Severity::Error, &message)],
            Err(_) => vec![about(Severity::Error, "cannot read it")],
        };
    }
    match Manifests::read(path) {
        Ok(manifests) if manifests.pools().next().is_none() => {
            [manifests.check(), vec![about(Severity::Warning, "this directory defines no pool")]].concat()
        }
        Ok(manifests) => manifests.check(),
        Err(error) => error.diagnostics().into(),
    }
}

fn read_config(path: &Path) -> Result<Config, Failure> {
    let (name, bytes) = read_input(path)?;
    Ok(Config::parse(&name, &bytes)?)
}

fn deliver(config: &Config, out: Option<&Path>) -> Outcome {
    console::show(config.warnings());
    console::deliver(out, json::pretty(&config.model) + "\n")
}
