//! A field-by-field comparison by meaning: list items are paired by key, and contents are decoded.

use std::fmt;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::document::text::printable;
use crate::ignition::content::Inflater;
use crate::ignition::{self, data_url, v3};

/// Lists of strings whose order means nothing.
const SETS: [&str; 6] = ["sshAuthorizedKeys", "groups", "noProxy", "shouldExist", "shouldNotExist", "extensions"];

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// Keys, each with the name of the list item entered there, if one was.
    pub path: Vec<(String, Option<String>)>,
    /// Null for absent.
    pub old: Value,
    pub new: Value,
}

impl Difference {
    pub fn keys(&self) -> Vec<&str> {
        self.path.iter().map(|(key, _)| key.as_str()).collect()
    }

    /// The name of the outermost item: the file, unit, user or disk.
    pub fn item(&self) -> Option<&str> {
        self.path.iter().find_map(|(_, item)| item.as_deref())
    }

    /// The two values, with their secrets replaced.
    pub fn redacted(&self) -> [Value; 2] {
        let key = self.path.last().map_or("", |(key, _)| key);
        [&self.old, &self.new].map(|value| super::redact::value(key, value))
    }

    /// The values in words, where they are short.
    pub fn transition(&self) -> String {
        let shown = |value: &Value| match value {
            Value::Number(mode) if self.keys().last() == Some(&"mode") => format!("{:04o}", mode.as_i64().unwrap_or(0)),
            Value::String(text) => printable(text),
            _ => printable(&value.to_string()),
        };
        if self.old == self.new {
            return "unchanged".into();
        }
        if self.is_reordering() {
            return "reordered".into();
        }
        match self.redacted() {
            [old, new] if old.is_object() || new.is_object() => self.verb().into(),
            [Value::Null, only] | [only, Value::Null] => format!("{} {}", self.verb(), shown(&only)),
            [old, new] => format!("{} -> {}", shown(&old), shown(&new)),
        }
    }

    pub fn summary(&self) -> String {
        format!("{self}: {}", self.transition())
    }

    pub fn verb(&self) -> &'static str {
        match (self.old.is_null(), self.new.is_null()) {
            (true, _) => "added",
            (_, true) => "removed",
            _ => "changed",
        }
    }

    fn is_reordering(&self) -> bool {
        let sorted = |list: &Value| {
            let mut items: Vec<_> = list.as_array()?.iter().map(Value::to_string).collect();
            items.sort();
            Some(items)
        };
        sorted(&self.old).is_some_and(|old| Some(old) == sorted(&self.new))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (key, item)) in self.path.iter().enumerate() {
            write!(out, "{}{key}", if position == 0 { "" } else { "." })?;
            if let Some(item) = item {
                write!(out, "[{}]", printable(item))?;
            }
        }
        Ok(())
    }
}

/// The config as JSON in which equal meaning is equal text.
pub fn canonical(config: &v3::Config) -> Value {
    let mut config = config.clone();
    let mut inflater = Inflater::default();
    config.ignition.version = Default::default();
    for file in &mut config.storage.files {
        for resource in [&mut file.contents].into_iter().chain(file.append.iter_mut()) {
            resource.compression.take_if(|name| name.is_empty());
            if let Some(Ok(bytes)) = resource.is_inline().then(|| inflater.open(resource)) {
                *resource = v3::Resource::from_source(data_url::encode(&bytes));
            }
        }
    }
    json!(config)
}

pub fn compare(old: &Value, new: &Value) -> Vec<Difference> {
    compare_in_order(old, new, &[])
}

/// As `compare`, but beneath each of the `ordered` keys a list in another order is a difference too.
pub fn compare_in_order(old: &Value, new: &Value, ordered: &[&[&str]]) -> Vec<Difference> {
    let mut walk = Walk { ordered, path: Vec::new(), found: Vec::new() };
    walk.objects(old, new);
    walk.found
}

/// Compares two configs by what they would do to a machine.
pub fn differences(one: &v3::Config, other: &v3::Config) -> Vec<Difference> {
    // Both are lifted to one spec, so that a field which only the newer spec spells out is no difference.
    let spec = one.spec().max(other.spec());
    let lifted = |config: &v3::Config| canonical(&ignition::merge(vec![config.clone(), v3::Config::empty(spec)]));
    compare(&lifted(one), &lifted(other))
}

/// What `child` replaces in `parent` when it is merged over it.
pub fn overridden(parent: &v3::Config, child: &v3::Config) -> Vec<Difference> {
    let child = ignition::compression_follows_source(child.clone());
    // Both sides go through a merge, so that lifting to the child's spec is no difference.
    let alone = ignition::merge(vec![parent.clone(), v3::Config::empty(child.spec())]);
    let merged = ignition::merge(vec![parent.clone(), child]);
    let mut found = compare(&canonical(&alone), &canonical(&merged));
    found.retain(|difference| {
        let extended =
            difference.old.as_array().zip(difference.new.as_array()).is_some_and(|(old, new)| new.starts_with(old));
        !difference.old.is_null() && !extended && difference.keys().last() != Some(&"overwrite")
    });
    found
}

/// All that a config holds, as removals.
pub fn discarded(config: &v3::Config) -> Vec<Difference> {
    compare(&canonical(config), &Value::Null)
}

struct Walk<'a> {
    ordered: &'a [&'a [&'a str]],
    path: Vec<(String, Option<String>)>,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn objects(&mut self, old: &Value, new: &Value) {
        let keys: IndexSet<_> =
            [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys()).collect();
        for key in keys.into_iter().filter(|key| old[key] != new[key]) {
            self.path.push((key.clone(), None));
            self.field(key, &old[key], &new[key]);
            self.path.pop();
        }
    }

    fn field(&mut self, key: &str, old: &Value, new: &Value) {
        if old.is_object() || new.is_object() {
            return self.objects(old, new);
        }
        let (Some(before), Some(after)) = (by_key(key, old), by_key(key, new)) else {
            return self.record(old, new);
        };
        let kept_before: Vec<_> = before.keys().filter(|name| after.contains_key(*name)).collect();
        let kept_after: Vec<_> = after.keys().filter(|name| before.contains_key(*name)).collect();
        if kept_before != kept_after {
            // Unnumbered partitions are laid out in the order listed, and a later reference beats an earlier one.
            if matches!(key, "partitions" | "merge") {
                return self.record(old, new);
            }
            if self.is_ordered() {
                let items = |names: &[&String]| names.iter().map(|name| before[*name].clone()).collect::<Value>();
                self.record(&items(&kept_before), &items(&kept_after));
            }
        }
        for name in before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))) {
            let [old, new] = [&before, &after].map(|side| side.get(name).copied().unwrap_or(&Value::Null));
            if old != new {
                self.item(key, name, old, new);
            }
        }
    }

    fn item(&mut self, list: &str, name: &str, old: &Value, new: &Value) {
        // A source or a plain string could be a secret, so it is no name.
        let is_named = old.get("source").or(new.get("source")).is_none() && (old.is_object() || new.is_object());
        if let Some((_, item)) = self.path.last_mut() {
            *item = is_named.then(|| if list == "tang" { super::redact::url(name) } else { name.into() });
        }
        if (old.is_object() && new.is_object()) || (list, name) == ("users", "core") {
            self.objects(old, new);
        } else {
            self.record(old, new);
        }
    }

    fn is_ordered(&self) -> bool {
        let keys: Vec<_> = self.path.iter().map(|(key, _)| key.as_str()).collect();
        self.ordered.iter().any(|section| keys.starts_with(section))
    }

    fn record(&mut self, old: &Value, new: &Value) {
        self.found.push(Difference { path: self.path.clone(), old: old.clone(), new: new.clone() });
    }
}

/// A list's items by what identifies them, if anything does.
fn by_key<'a>(list: &str, value: &'a Value) -> Option<IndexMap<String, &'a Value>> {
    let items = if value.is_null() { &[][..] } else { value.as_array()? };
    let keys: &[&str] = match list {
        "files" | "directories" | "links" => &["path"],
        "disks" | "filesystems" => &["device"],
        "partitions" => &["number", "label"],
        "merge" | "certificateAuthorities" => &["source"],
        "tang" => &["url"],
        "append" => return None,
        _ => &["name"],
    };
    let name = |item: &Value| match item {
        Value::String(text) => SETS.contains(&list).then(|| text.clone()),
        _ => Some(match keys.iter().find_map(|key| item.get(key)) {
            // A label that reads as a number must not be taken for that partition.
            Some(Value::String(text)) if text.parse::<i64>().is_err() => text.clone(),
            name => name.map(Value::to_string).unwrap_or_default(),
        }),
    };
    items.iter().map(|item| Some((name(item)?, item))).collect()
}
