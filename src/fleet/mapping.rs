//! A mapping of `vars` or `hostVars`, as templates see it.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

/// The entries are in the order of their keys. A `BTreeMap` takes 500 bytes however few it has, and each of
/// thousands of hosts may have a mapping for each of its disks.
#[derive(Debug)]
pub(super) struct Mapping(Box<[(Value, Value)]>);

impl<'a> FromIterator<(&'a str, Value)> for Mapping {
    fn from_iter<Entries: IntoIterator<Item = (&'a str, Value)>>(entries: Entries) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(key, _)| *key);
        Self(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

impl Object for Mapping {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let place = self.0.binary_search_by_key(&key.as_str(), |(key, _)| key.as_str()).ok()?;
        Some(self.0[place].1.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.iter().map(|(key, _)| key.clone()).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}
