//! `validate`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::console::{self, CommandError, Console, Outcome, counted, read_input};
use crate::Manifests;
use crate::document::{Diagnostic, Severity};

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
        if valid { Ok(()) } else { Err(CommandError::Reported) }
    }
}

fn findings(path: &Path) -> Vec<Diagnostic> {
    let about = |severity, message: &str| Diagnostic::of_file(severity, &path.to_string_lossy(), message);
    if !path.is_dir() {
        return match read_input(path) {
            Ok((name, bytes)) => crate::validate(&name, &bytes),
            Err(CommandError::Message(message)) => vec![about(Severity::Error, &message)],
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
