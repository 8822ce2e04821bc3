//! `diff`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::arguments::TranslateFlags;
use super::console::{self, CommandError, Console, Outcome, counted, read_input, table};
use super::translate::FilesDirFlag;
use crate::document::Source;
use crate::fs;
use crate::inspect::diff::fleets::{self, Group};
use crate::inspect::diff::{ChangeList, Class, Policy, Row, Side, SideError};
use crate::resource::objects;
use crate::source::fleet;

/// Show what a change does to running nodes, to new ones, and what OpenShift would block
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server diff ./fleet.old ./fleet --show-contents
  machine-config-server diff ./manifests.old ./manifests
  machine-config-server diff old.yaml new.yaml --policy machineconfiguration.yaml --output json")]
pub struct Diff {
    /// A MachineConfig, an Ignition or Butane config, a directory of manifests, or a fleet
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
        match (fleet::is_fleet(&self.old), fleet::is_fleet(&self.new)) {
            (true, true) => self.of_fleets(console),
            (false, false) => self.of_configs(console),
            _ => Err(CommandError::Usage(
                "a fleet can be compared only with a fleet; `render --host` prints one config of it".into(),
            )),
        }
    }

    fn of_fleets(&self, console: &Console) -> Outcome {
        let (old, _) = fleet::read(&self.old, &fleet::Options::WITHOUT_SECRETS)?;
        let (new, warnings) = fleet::read(&self.new, &fleet::Options::WITHOUT_SECRETS)?;
        console::show(&warnings);
        if let Some(pool) =
            self.pool.as_deref().filter(|pool| !old.pools.contains_key(*pool) && !new.pools.contains_key(*pool))
        {
            return Err(format!("neither fleet has a pool {}", pool.escape_debug()).into());
        }
        let groups = fleets::between(&old, &new, self.pool.as_deref(), self.show_contents);
        let changes: Vec<_> = groups.iter().flat_map(|group| &group.rows).collect();
        console.report(&serde_json::json!({"blocked": false, "changes": changes}), || {
            groups_text(&groups, self.show_contents)
        })
    }

    fn of_configs(&self, console: &Console) -> Outcome {
        let (old, new) = (self.read(&self.old)?, self.read(&self.new)?);
        if self.old.is_dir() != self.new.is_dir() && self.pool.is_none() {
            return Err(CommandError::Usage("to compare a directory with a file, pass --pool".into()));
        }
        let policy = self.policy.as_deref().map(read_policy).transpose()?.unwrap_or_default();
        let report = ChangeList::between(&old, &new, &policy, self.show_contents);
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

fn groups_text(groups: &[Group], show_contents: bool) -> String {
    const HOSTS_SHOWN: usize = 8;
    if groups.is_empty() {
        return "No changes.\n".into();
    }
    let mut sections = Vec::new();
    for Group { pool, hosts, rows } in groups {
        let mut names = hosts[..hosts.len().min(HOSTS_SHOWN)].join(", ");
        if hosts.len() > HOSTS_SHOWN {
            names += &format!(" and {} more", hosts.len() - HOSTS_SHOWN);
        }
        let title = match pool {
            None => "The fleet".into(),
            Some(pool) if hosts.is_empty() => format!("Pool {pool}"),
            Some(pool) => format!("{} of pool {pool} ({names})", counted(hosts.len(), "host")),
        };
        let listed = table(["FIELD", "CHANGE"], rows.iter().map(|row| [row.field.clone(), row.transition.clone()]));
        sections.push(format!("{title}:\n{listed}"));
        if show_contents {
            sections.extend(rows.iter().filter(|row| row.old != row.new).map(Row::unified));
        }
    }
    sections.join("\n")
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
