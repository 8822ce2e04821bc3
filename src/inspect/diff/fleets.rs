//! Two fleets compared host by host. Hosts that change alike form one group.

mod settings;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Row, Rule, first_boot_changes, images};
use crate::document::text::printable;
use crate::document::{Text, json};
use crate::fleet::{Fleet, Host, RenderedConfig};
use crate::ignition::v3;

/// Every row of a group has the group's hosts. Its values are those of the first.
pub struct Group {
    /// A change to the fleet as a whole has no pool.
    pub pool: Option<String>,
    /// A change to a pool itself has no hosts.
    pub hosts: Vec<Text>,
    pub rows: Vec<Row>,
}

/// With `show_contents`, the rows' values are not redacted.
pub fn between(old: &Fleet, new: &Fleet, only_pool: Option<&str>, show_contents: bool) -> Vec<Group> {
    let mut groups = Groups::default();
    if only_pool.is_none() {
        let mut rows = setting_rows(&settings::of_fleet(&old.definition), &settings::of_fleet(&new.definition));
        rows.extend(images::of_fleets(&old.definition, &new.definition));
        groups.add(None, None, rows);
    }
    let is_chosen = |pool: &str| only_pool.is_none_or(|only| only == pool);
    let pools: std::collections::BTreeSet<_> = old.pools.keys().chain(new.pools.keys()).collect();
    for pool in pools.into_iter().filter(|pool| is_chosen(pool)) {
        groups.add(Some(pool), None, pool_rows(old, new, pool, show_contents));
    }
    for host in &new.inventory.hosts {
        let before = old.inventory.named(&host.name);
        if !is_chosen(&host.pool) && !before.is_some_and(|before| is_chosen(&before.pool)) {
            continue;
        }
        let Some(before) = before else {
            groups.add(Some(&host.pool), Some(host), vec![row("host", "added", Value::Null, Value::Null)]);
            continue;
        };
        let mut rows = setting_rows(&settings::of_host(old, before), &settings::of_host(new, host));
        rows.extend(images::of_machine(
            old.definition.image_of(&before.pool, Some(before)),
            new.definition.image_of(&host.pool, Some(host)),
        ));
        if let (Ok(before), Ok(after)) = (old.placement_of(before), new.placement_of(host)) {
            rows.extend(config_rows(before, after, show_contents));
        }
        groups.add(Some(&host.pool), Some(host), rows);
    }
    for host in
        old.inventory.hosts.iter().filter(|host| is_chosen(&host.pool) && new.inventory.named(&host.name).is_none())
    {
        groups.add(Some(&host.pool), Some(host), vec![row("host", "removed", Value::Null, Value::Null)]);
    }
    groups.finish()
}

fn pool_rows(old: &Fleet, new: &Fleet, pool: &str, show_contents: bool) -> Vec<Row> {
    let (Some(before), Some(after)) = (old.definition.pools.get(pool), new.definition.pools.get(pool)) else {
        return vec![Row::of_pool(None, if old.pools.contains_key(pool) { "removed" } else { "added" })];
    };
    let mut rows = setting_rows(&settings::of_pool(before), &settings::of_pool(after));
    // The pool's own config matters to machines that have no row.
    let is_default = new.definition.default_pool.as_deref() == Some(pool);
    let has_hosts = new.inventory.hosts.iter().any(|host| &*host.pool == pool);
    if is_default || !has_hosts {
        rows.extend(images::of_machine(old.definition.image_of(pool, None), new.definition.image_of(pool, None)));
        // A variable can change the arguments without a change to their templates.
        if before.kernel_arguments == after.kernel_arguments {
            let filled = |fleet| json!({"kernelArguments": settings::kernel_arguments(fleet, pool, None)});
            rows.extend(setting_rows(&filled(old), &filled(new)));
        }
        match (old.pool_alone(pool), new.pool_alone(pool)) {
            (Ok(before), Ok(after)) => rows.extend(config_rows(before, after, show_contents)),
            (before, after) if before.is_ok() != after.is_ok() => {
                rows.push(row("needsHost", "changed", before.is_err().into(), after.is_err().into()));
            }
            _ => {}
        }
    }
    rows
}

fn setting_rows(old: &Value, new: &Value) -> Vec<Row> {
    let keys: indexmap::IndexSet<_> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|settings| settings.keys()).collect();
    let changed = keys.into_iter().filter(|key| old[key] != new[key]);
    changed.map(|key| row(key, "changed", old[key].clone(), new[key].clone())).collect()
}

pub(super) fn row(field: &str, change: &'static str, old: Value, new: Value) -> Row {
    let shown = |value: &Value| match value {
        Value::Null => "none".into(),
        Value::String(text) => printable(text),
        other => printable(&json::compact(other)),
    };
    let transition = if old == new { change.into() } else { format!("{} -> {}", shown(&old), shown(&new)) };
    let Rule { name, class, why } = Rule::FIRST_BOOT;
    Row { pool: None, hosts: Vec::new(), class, field: field.into(), change, rule: name, why, old, new, transition }
}

fn config_rows(old: RenderedConfig<'_>, new: RenderedConfig<'_>, show_contents: bool) -> Vec<Row> {
    let mut old = old.config().whole();
    let mut new = new.config().whole();
    // Comparing by meaning decodes every file, and most are the same for the eye already.
    drop_equal(&mut old.storage.files, &mut new.storage.files, |file: &v3::File| &file.path);
    drop_equal(&mut old.systemd.units, &mut new.systemd.units, |unit: &v3::Unit| &unit.name);
    if old == new {
        return Vec::new();
    }
    first_boot_changes(&old, &new).iter().map(|change| Row::of(None, change, show_contents)).collect()
}

fn drop_equal<T: PartialEq>(old: &mut Vec<T>, new: &mut Vec<T>, key: fn(&T) -> &Text) {
    let by_key: HashMap<_, _> = old.iter().map(|entry| (key(entry), entry)).collect();
    let unchanged = new.iter().filter(|entry| by_key.get(key(entry)) == Some(entry));
    let unchanged: HashSet<_> = unchanged.map(|entry| key(entry).clone()).collect();
    old.retain(|entry| !unchanged.contains(key(entry)));
    new.retain(|entry| !unchanged.contains(key(entry)));
}

/// Hosts change alike when they are in one pool, and the same fields change in the same way.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    pool: Option<String>,
    of_hosts: bool,
    changes: Vec<(String, &'static str)>,
}

#[derive(Default)]
struct Groups(IndexMap<Likeness, Group>);

impl Groups {
    fn add(&mut self, pool: Option<&Text>, host: Option<&Host>, rows: Vec<Row>) {
        if rows.is_empty() {
            return;
        }
        let pool = pool.map(ToString::to_string);
        let changes = rows.iter().map(|row| (row.field.clone(), row.change)).collect();
        let likeness = Likeness { pool: pool.clone(), of_hosts: host.is_some(), changes };
        let group = self.0.entry(likeness).or_insert_with(|| Group { pool, hosts: Vec::new(), rows: Vec::new() });
        group.hosts.extend(host.map(|host| host.name.clone()));
        if group.rows.is_empty() {
            group.rows = rows;
            return;
        }
        for (first, own) in group.rows.iter_mut().zip(rows) {
            if first.transition != own.transition {
                first.transition = format!("{}, differently for each host", first.change);
            }
        }
    }

    fn finish(self) -> Vec<Group> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        for group in &mut groups {
            for row in &mut group.rows {
                row.pool = group.pool.clone();
                row.hosts = group.hosts.clone();
            }
        }
        groups
    }
}
