//! `diff`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::TranslateFlags;
use super::console::{self, CommandError, Console, Outcome, counted, read_input, table};
use super::translate::FilesDirFlag;
use crate::document::Source;
use crate::fs;
use crate::inspect::diff::{Class, Policy, Report, Row, Side, SideError};
use crate::resource::objects;

/// Show what a change does to running nodes, to new ones, and what OpenShift would block
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server diff ./manifests.old ./manifests
  machine-config-server diff old.yaml new.yaml --policy machineconfiguration.yaml --output json")]
pub struct Diff {
    /// A MachineConfig, an Ignition or Butane config, or a directory of manifests
    old: PathBuf,
    /// The same, after the change
    new: PathBuf,
    /// A MachineConfiguration, for its irreconcilableValidationOverrides
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Compare only this pool of a directory
    #[arg(long)]
    pool: Option<String>,
    /// Show file contents, unit text and keys, which may be secrets
    #[arg(long)]
    show_contents: bool,
    #[command(flatten)]
    local: FilesDirFlag,
    #[command(flatten)]
    translation: TranslateFlags,
}

impl Diff {
    pub fn run(self, console: &Console) -> Outcome {
        let (old, new) = (self.read(&self.old)?, self.read(&self.new)?);
        if self.old.is_dir() != self.new.is_dir() && self.pool.is_none() {
            return Err(CommandError::Usage("to compare a directory with a file, pass --pool".into()));
        }
        let policy = self.policy.as_deref().map(read_policy).transpose()?.unwrap_or_default();
        let report = Report::between(&old, &new, &policy, self.show_contents);
        console.report(&report, || text(&report.changes, self.show_contents))?;
        if report.blocked { Err(CommandError::Reported) } else { Ok(()) }
    }

    fn read(&self, path: &Path) -> Result<Side, CommandError> {
        let outcome = if path.is_dir() {
            Side::of_directory(path, self.pool.as_deref())
        } else {
            Side::of_file(&read_source(path)?, &mut *self.local.files(), &self.translation.options())
        };
        match outcome {
            Ok(side) => {
                console::show(&side.warnings);
                Ok(side)
            }
            Err(SideError::Invalid(diagnostics)) => Err(CommandError::Findings(diagnostics)),
            Err(error) => {
                if let SideError::NoPool(_, diagnostics) = &error {
                    console::show(diagnostics);
                }
                Err(error.to_string().into())
            }
        }
    }
}

fn read_source(path: &Path) -> Result<Source, CommandError> {
    let (name, bytes) = read_input(path)?;
    Ok(Source::new(&name, &bytes)?)
}

fn read_policy(path: &Path) -> Result<Policy, CommandError> {
    let source = read_source(path)?;
    let objects = objects(&source.text).map_err(|error| Box::new(source.syntax_error(&error)))?;
    Ok(Policy::read(&objects).map_err(|error| format!("{}: {error}", fs::shown(path)))?)
}

fn text(rows: &[Row], show_contents: bool) -> String {
    if rows.is_empty() {
        return "No changes.\n".into();
    }
    let mut sections = Vec::new();
    for (class, title) in [
        (Class::ReachesRunningNodes, "Reaches running nodes"),
        (Class::NewNodesOnly, "New nodes only"),
        (Class::Blocked, "Blocked"),
    ] {
        let rows: Vec<_> = rows.iter().filter(|row| row.class == class).collect();
        if rows.is_empty() {
            continue;
        }
        let listed = if class == Class::ReachesRunningNodes {
            table(["FIELD", "CHANGE"], rows.iter().map(|row| [row.place(), row.transition.clone()]))
        } else {
            let cells = rows.iter().map(|row| [row.place(), row.transition.clone(), row.rule.into(), row.why.into()]);
            table(["FIELD", "CHANGE", "RULE", "WHY"], cells)
        };
        sections.push(format!("{title} ({}):\n{listed}", counted(rows.len(), "change")));
    }
    if show_contents {
        sections.extend(rows.iter().map(Row::unified));
    }
    sections.join("\n")
}
