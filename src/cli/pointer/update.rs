//! `pointer update`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};

use super::Parts;
use crate::cli::arguments::{TranslateFlags, read_certificates, read_pointer, served_spec};
use crate::cli::console::{self, CommandError, Console, Outcome};
use crate::fs::{self, SECRET_MODE};
use crate::ignition::Spec;
use crate::pointer::edit::{self, Edit, Pointer};

/// Change what is asked, and keep every other byte
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server pointer update worker.ign --ca new-ca.crt --diff
  machine-config-server pointer update pointers/*.ign --ca certs/ca.crt --in-place
  machine-config-server pointer update worker-user-data.yaml --retire-ca old-ca.crt --in-place")]
pub struct Update {
    /// A pointer, its base64, a Secret manifest, or `-` for stdin. Several need --in-place or --diff
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Stop trusting the certificates in this file; repeatable
    #[arg(long, value_name = "FILE")]
    retire_ca: Vec<PathBuf>,
    /// Move the server entry to this URL. Its query and headers stay
    #[arg(long)]
    url: Option<String>,
    /// Translate the pointer, with all its customisations
    #[arg(long, value_parser = served_spec)]
    spec: Option<Spec>,
    /// Replace each file, atomically and with the same mode. If one cannot be edited, none is written
    #[arg(long, conflicts_with = "diff")]
    in_place: bool,
    /// Print only what would change, with no secrets
    #[arg(long)]
    diff: bool,
    #[command(flatten)]
    parts: Parts,
    #[command(flatten)]
    translation: TranslateFlags,
}

/// One file's edit, made in memory.
struct Updated<'a> {
    path: &'a Path,
    changed: bool,
    /// This is the diff under --diff, and otherwise the new file.
    output: Vec<u8>,
}

impl Update {
    pub fn run(self, console: &Console) -> Outcome {
        if self.in_place && self.files.iter().any(|file| file == "-") {
            return Err(CommandError::Usage("--in-place needs a file, not stdin".into()));
        }
        if self.files.len() > 1 && !self.in_place && !self.diff {
            return Err(CommandError::Usage("several files need --in-place or --diff".into()));
        }
        let retire = read_certificates(&self.retire_ca)?.iter().map(|retired| retired.fingerprint().into()).collect();
        let parts = self.parts.edit(self.url.clone())?;
        let edit = Edit { spec: self.spec, translation: self.translation.options(), retire, ..parts };
        let updates = self.edit_all(&edit)?;

        let (mut reports, mut diffs) = (Vec::new(), String::new());
        for Updated { path, changed, output } in updates {
            let mut report = json!({"changed": changed});
            if self.diff {
                let diff = String::from_utf8_lossy(&output);
                diffs += &diff;
                report["diff"] = diff.into();
            } else if self.in_place {
                if changed {
                    fs::write(path, &output, SECRET_MODE)?;
                }
                console::note(format!(
                    "{}: {}",
                    fs::shown(path),
                    if changed { "updated" } else { "nothing to change" }
                ));
            } else {
                return console::print(output);
            }
            if self.files.len() == 1 {
                return console.report(&report, || diffs);
            }
            report["file"] = path.to_string_lossy().into();
            reports.push(report);
        }
        let changed = reports.iter().any(|report: &Value| report["changed"] == true);
        console.report(&json!({"changed": changed, "files": reports}), || diffs)
    }

    /// Reports every file that cannot be edited, and not just the first.
    fn edit_all(&self, edit: &Edit) -> Result<Vec<Updated<'_>>, CommandError> {
        let mut updates = Vec::new();
        for path in &self.files {
            match self.edit_one(path, edit) {
                Ok(update) => updates.push(update),
                Err(error) if self.files.len() == 1 => return Err(error),
                Err(error) => _ = console::conclude(Err(error)),
            }
        }
        match self.files.len() - updates.len() {
            0 => Ok(updates),
            failed => {
                Err(format!("{failed} of {} files cannot be edited, so none was changed", self.files.len()).into())
            }
        }
    }

    fn edit_one<'a>(&self, path: &'a Path, edit: &Edit) -> Result<Updated<'a>, CommandError> {
        let (file, name) = (read_pointer(path)?, fs::shown(path));
        let placed = |error: edit::Error| CommandError::Findings(error.diagnostics(&file.inner));
        let mut edited = file.pointer.edit(edit).map_err(placed)?;
        if file.needs_recoding() {
            edited.warnings.push("the pointer has a byte order mark or is UTF-16, so it becomes plain UTF-8".into());
        }
        for warning in &edited.warnings {
            console::warn(if self.files.len() == 1 { warning.clone() } else { format!("{name}: {warning}") });
        }
        let changed = edited.pointer.text() != file.pointer.text() || file.needs_recoding();
        let output = if self.diff {
            Pointer::diff(Some(&file.pointer), &edited.pointer, &name).into()
        } else {
            file.with(&edited.pointer).map_err(placed)?
        };
        Ok(Updated { path, changed, output })
    }
}
