//! `diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::TranslateFlags;
use super::console::{self, CommandError, Console, Outcome, counted, read_input, table};
use crate::document::text::printable;
use crate::document::{Element, Findings, Source, json};
use crate::ignition::{Config, Spec, TranslateOptions, data_url, v3};
use crate::inspect::diff::{Change, Class, Policy, classify, host_changes, redact};
use crate::manifest::in_reading_order;
use crate::resource::{DaemonSettings, HostConfig, MachineConfig, objects};
use crate::source::bootstrap;
use crate::{Manifests, fs};

/// Show what a change does to running nodes, to new ones, and what OpenShift would block
#[derive(Args)]
#[command(after_help = "Examples:
  machine-config-server diff ./manifests.old ./manifests
  machine-config-server diff old.yaml new.yaml --policy machineconfiguration.yaml --output json")]
pub struct Diff {
    /// A MachineConfig, an Ignition config or a directory of manifests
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
    translation: TranslateFlags,
}

#[derive(Default)]
struct Side {
    /// By pool. A single config has none.
    configs: BTreeMap<Option<String>, (v3::Config, DaemonSettings)>,
    hosts: Vec<Arc<HostConfig>>,
}

#[derive(Serialize)]
struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    class: Class,
    field: String,
    change: &'static str,
    why: &'static str,
    old: Value,
    new: Value,
    #[serde(skip)]
    transition: String,
}

impl Diff {
    pub fn run(self, console: &Console) -> Outcome {
        let (old, new) = (self.read(&self.old)?, self.read(&self.new)?);
        if self.old.is_dir() != self.new.is_dir() && self.pool.is_none() {
            return Err(CommandError::Usage("to compare a directory with a file, pass --pool".into()));
        }
        let policy = self.policy.as_deref().map(read_policy).transpose()?.unwrap_or_default();
        let mut rows = Vec::new();
        for pool in old.configs.keys().chain(new.configs.keys()).collect::<BTreeSet<_>>() {
            match (old.configs.get(pool), new.configs.get(pool)) {
                (Some(old), Some(new)) => {
                    let changes = classify((&old.0, &old.1), (&new.0, &new.1), &policy);
                    rows.extend(changes.iter().map(|change| Row::of(pool.clone(), change, self.show_contents)));
                }
                (old, _) => rows.push(Row::of_pool(pool.clone(), if old.is_some() { "removed" } else { "added" })),
            }
        }
        if self.old.is_dir() && self.new.is_dir() {
            rows.extend(
                host_changes(&old.hosts, &new.hosts).iter().map(|change| Row::of(None, change, self.show_contents)),
            );
        }
        let blocked = rows.iter().any(|row| row.class == Class::Blocked);
        console.report(&json!({"blocked": blocked, "changes": rows}), || text(&rows, self.show_contents))?;
        if blocked { Err(CommandError::Reported) } else { Ok(()) }
    }

    fn read(&self, path: &Path) -> Result<Side, CommandError> {
        if !path.is_dir() {
            return Ok(Side {
                configs: [(None, read_config(path, &self.translation.options())?)].into(),
                ..Side::default()
            });
        }
        if bootstrap::is_tree(path) {
            return Err(
                format!("{} is a rendered tree; compare the files in its machine-configs", fs::shown(path)).into()
            );
        }
        let manifests = Manifests::read(path)?;
        let pools = manifests.chosen_pools(self.pool.as_deref());
        if pools.is_empty() {
            console::show(&manifests.check());
            return Err(format!("{} defines no pool", fs::shown(path)).into());
        }
        let (mut side, mut warnings) = (Side::default(), Vec::new());
        for pool in pools {
            let (rendered, own) = manifests.rendered(pool)?;
            side.configs.insert(self.pool.is_none().then(|| pool.into()), (rendered.config, rendered.settings));
            warnings.extend(own);
        }
        console::show(&in_reading_order(warnings));
        side.hosts = manifests.set.hosts.all().into();
        side.hosts.retain(|host| self.pool.as_ref().is_none_or(|pool| host.applies_to(pool)));
        Ok(side)
    }
}

impl Row {
    fn of(pool: Option<String>, Change { class, why, difference }: &Change, show_contents: bool) -> Self {
        let [old, new] =
            if show_contents { [difference.old.clone(), difference.new.clone()] } else { difference.redacted() };
        let (field, transition) = (difference.to_string(), difference.transition());
        Self { pool, class: *class, field, change: difference.verb(), why, old, new, transition }
    }

    fn of_pool(pool: Option<String>, change: &'static str) -> Self {
        let (class, why, field) = (Class::NewNodesOnly, "the pool is only on one side", "pool".into());
        Self { pool, class, field, change, why, old: Value::Null, new: Value::Null, transition: change.into() }
    }
}

fn read_objects(path: &Path) -> Result<(Source, Vec<Element>), CommandError> {
    let (name, bytes) = read_input(path)?;
    let source = Source::new(&name, &bytes)?;
    let objects = objects(&source.text).map_err(|error| Box::new(source.syntax_error(&error)))?;
    Ok((source, objects))
}

fn read_config(path: &Path, options: &TranslateOptions) -> Result<(v3::Config, DaemonSettings), CommandError> {
    let (source, objects) = read_objects(path)?;
    let [object] = &objects[..] else {
        return Err(format!("{} must hold one config; put several in a directory", fs::shown(path)).into());
    };
    let (read, findings): (_, Findings) = match object.text_at(&["kind"]) {
        "MachineConfig" => {
            let (config, findings) = MachineConfig::read(object);
            ((config.ignition, config.settings), findings)
        }
        "" => {
            let (config, mut findings) = Config::read(object);
            ((config.and_then(|config| config.into_v3(options, &mut findings)), DaemonSettings::default()), findings)
        }
        _ => return Err(format!("{} is neither a MachineConfig nor an Ignition config", fs::shown(path)).into()),
    };
    let diagnostics = source.locate_all(object, &findings);
    if findings.has_errors() {
        return Err(CommandError::Findings(diagnostics));
    }
    console::show(&diagnostics);
    Ok((read.0.unwrap_or_else(|| v3::Config::empty(Spec::V3_0)), read.1))
}

fn read_policy(path: &Path) -> Result<Policy, CommandError> {
    let objects = read_objects(path)?.1;
    let policy = objects.iter().find(|object| object.text_at(&["kind"]) == "MachineConfiguration");
    Ok(Policy::read(policy.unwrap_or(&Element::default())).map_err(|cause| format!("{}: {cause}", fs::shown(path)))?)
}

fn text(rows: &[Row], show_contents: bool) -> String {
    if rows.is_empty() {
        return "No changes.\n".into();
    }
    let field = |row: &Row| row.pool.as_ref().map_or(row.field.clone(), |pool| format!("{pool}: {}", row.field));
    let classes = [
        (Class::ReachesRunningNodes, "Reaches running nodes"),
        (Class::NewNodesOnly, "New nodes only"),
        (Class::Blocked, "Blocked"),
    ];
    let mut sections = Vec::new();
    for (class, title) in classes {
        let rows: Vec<_> = rows.iter().filter(|row| row.class == class).collect();
        let listed = match class {
            _ if rows.is_empty() => continue,
            Class::ReachesRunningNodes => {
                table(["FIELD", "CHANGE"], rows.iter().map(|row| [field(row), row.transition.clone()]))
            }
            _ => table(
                ["FIELD", "CHANGE", "WHY"],
                rows.iter().map(|row| [field(row), row.transition.clone(), row.why.into()]),
            ),
        };
        sections.push(format!("{title} ({}):\n{listed}", counted(rows.len(), "change")));
    }
    for row in rows.iter().filter(|_| show_contents) {
        sections.push(redact::unified(&contents(&row.old), &contents(&row.new), [&field(row), &field(row)]));
    }
    sections.join("\n")
}

/// A value as lines for a terminal, with inline contents decoded.
fn contents(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => {
            data_url::decode(text).map_or(text.clone(), |bytes| String::from_utf8_lossy(&bytes).into())
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match contents(value) {
                inner if inner.lines().count() > 1 || value.is_object() => {
                    format!("{key}:\n{}", inner.lines().map(|line| format!("  {line}\n")).collect::<String>())
                }
                inner => format!("{key}: {}\n", inner.trim_end()),
            };
            fields.iter().map(field).collect()
        }
        Value::Array(items) => items.iter().map(contents).collect(),
        other => json::compact(other),
    };
    let safe = |letter: char| if letter == '\t' { letter.into() } else { printable(letter.encode_utf8(&mut [0; 4])) };
    text.lines().map(|line| line.chars().map(safe).collect::<String>() + "\n").collect()
}
