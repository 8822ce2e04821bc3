//! `translate` and `merge`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::{TranslateFlags, served_spec};
use super::console::{self, CommandError, Outcome, read_input};
use crate::document::json;
use crate::{Config, Spec};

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

impl Translate {
    pub fn run(self, _console: &console::Console) -> Outcome {
        deliver(&read_config(&self.file)?.translate(self.to, &self.translation.options())?, self.out.as_deref())
    }
}

impl Merge {
    pub fn run(self) -> Outcome {
        let (mut configs, mut faults) = (Vec::new(), Vec::new());
        for path in &self.files {
            match read_config(path) {
                Err(CommandError::Findings(diagnostics)) => faults.extend(diagnostics),
                outcome => configs.push(outcome?),
            }
        }
        if !faults.is_empty() {
            return Err(CommandError::Findings(faults));
        }
        deliver(&Config::merge(&configs, &self.translation.options())?, self.out.as_deref())
    }
}

fn read_config(path: &Path) -> Result<Config, CommandError> {
    let (name, bytes) = read_input(path)?;
    Ok(Config::parse(&name, &bytes)?)
}

fn deliver(config: &Config, out: Option<&Path>) -> Outcome {
    console::show(config.warnings());
    console::deliver(out, json::pretty(&config.model) + "\n")
}
