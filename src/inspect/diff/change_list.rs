//! The result of `diff`: two sides paired by pool, and one row for each change.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::{Change, Class, Policy, Rule, Side, classify, first_boot_changes, host_changes};
use crate::document::text::printable;
use crate::document::{Text, json};
use crate::ignition::{data_url, redact};

#[derive(Serialize)]
pub struct ChangeList {
    pub blocked: bool,
    pub changes: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// In a fleet, these hosts change so.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Text>,
    pub class: Class,
    pub field: String,
    pub change: &'static str,
    pub rule: &'static str,
    pub why: &'static str,
    pub old: Value,
    pub new: Value,
    /// The change in a few words, which never hold a secret.
    #[serde(skip)]
    pub transition: String,
}

impl ChangeList {
    /// With `show_contents`, the rows' values are not redacted.
    pub fn between(old: &Side, new: &Side, policy: &Policy, show_contents: bool) -> Self {
        let mut rows = Vec::new();
        for pool in old.configs.keys().chain(new.configs.keys()).collect::<BTreeSet<_>>() {
            let (Some(before), Some(after)) = (old.configs.get(pool), new.configs.get(pool)) else {
                let change = if old.configs.contains_key(pool) { "removed" } else { "added" };
                rows.push(Row::of_pool(pool.clone(), change));
                continue;
            };
            let changes = if old.lacks_daemon || new.lacks_daemon {
                first_boot_changes(&before.0, &after.0)
            } else {
                classify((&before.0, &before.1), (&after.0, &after.1), policy)
            };
            rows.extend(changes.iter().map(|change| Row::of(pool.clone(), change, show_contents)));
        }
        if let (Some(before), Some(after)) = (&old.hosts, &new.hosts) {
            rows.extend(host_changes(before, after).iter().map(|change| Row::of(None, change, show_contents)));
        }
        Self { blocked: rows.iter().any(|row| row.class == Class::Blocked), changes: rows }
    }
}

impl Row {
    pub fn of(pool: Option<String>, Change { rule, difference }: &Change, show_contents: bool) -> Self {
        let [old, new] =
            if show_contents { [difference.old.clone(), difference.new.clone()] } else { difference.redacted() };
        let (field, transition) = (difference.to_string(), difference.transition());
        let Rule { name, class, why } = *rule;
        Self { pool, hosts: Vec::new(), class, field, change: difference.verb(), rule: name, why, old, new, transition }
    }

    pub fn of_pool(pool: Option<String>, change: &'static str) -> Self {
        let Rule { name, class, why } = Rule::POOL;
        let (old, new) = (Value::Null, Value::Null);
        Self {
            pool,
            hosts: Vec::new(),
            class,
            field: "pool".into(),
            change,
            rule: name,
            why,
            old,
            new,
            transition: change.into(),
        }
    }

    /// Returns the field, after its pool if it has one.
    pub fn place(&self) -> String {
        match &self.pool {
            Some(pool) => format!("{pool}: {}", self.field),
            None => self.field.clone(),
        }
    }

    /// Compares the two values line by line, with inline contents decoded.
    pub fn unified(&self) -> String {
        let place = self.place();
        redact::unified(&lines(&self.old), &lines(&self.new), [&place, &place])
    }
}

/// Turns a value into lines that are safe for a terminal.
fn lines(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => match data_url::decode(text) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into(),
            Err(_) => text.clone(),
        },
        Value::Object(fields) => fields.iter().map(|(key, value)| field_lines(key, value)).collect(),
        Value::Array(items) => items.iter().map(lines).collect(),
        other => json::compact(other),
    };
    let safe = |letter: char| if letter == '\t' { letter.into() } else { printable(letter.encode_utf8(&mut [0; 4])) };
    text.lines().map(|line| line.chars().map(safe).collect::<String>() + "\n").collect()
}

fn field_lines(key: &str, value: &Value) -> String {
    let inner = lines(value);
    if inner.lines().count() <= 1 && !value.is_object() {
        return format!("{key}: {}\n", inner.trim_end());
    }
    let indented: String = inner.lines().map(|line| format!("  {line}\n")).collect();
    format!("{key}:\n{indented}")
}
