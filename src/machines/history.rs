//! The latest things that happened to one machine.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Millis, State};
use crate::document::Text;

const KEPT: usize = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// This is the time of the latest repeat.
    pub time: Millis,
    /// This is the state that the machine was in afterwards.
    pub state: State,
    pub detail: String,
    pub address: Option<IpAddr>,
    pub count: u64,
    /// This operator did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Text>,
}

/// Each line is an entry in JSON, oldest first. So adding one needs to read only the last.
#[derive(Default, Clone)]
pub struct History(pub(super) String);

impl History {
    /// A repeat only counts, so that a machine that keeps asking does not push out its own past.
    pub(super) fn add(&mut self, mut entry: HistoryEntry) {
        if let Some((last_start, last)) = self.last()
            && (last.state, &last.detail, last.address, &last.by)
                == (entry.state, &entry.detail, entry.address, &entry.by)
        {
            entry.count = last.count.saturating_add(entry.count);
            self.0.truncate(last_start);
        }
        if let Ok(line) = serde_json::to_string(&entry) {
            self.0.push_str(&line);
            self.0.push('\n');
        }
        if let Some((end_of_dropped, _)) = self.0.rmatch_indices('\n').nth(KEPT) {
            self.0.drain(..=end_of_dropped);
        }
    }

    /// Names who made the latest entry. Earlier repeats of it were someone else's, and stay as they were.
    pub(super) fn sign(&mut self, operator: &str) {
        let Some((start, last)) = self.last() else { return };
        self.0.truncate(start);
        if last.count > 1 {
            self.add(HistoryEntry { count: last.count - 1, ..last.clone() });
        }
        self.add(HistoryEntry { count: 1, by: Some(operator.into()), ..last });
    }

    /// Returns the latest entry, and where its line starts.
    fn last(&self) -> Option<(usize, HistoryEntry)> {
        let start = self.0.trim_end().rfind('\n').map_or(0, |end| end + 1);
        Some((start, serde_json::from_str(&self.0[start..]).ok()?))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn mentions(&self, words: &str) -> bool {
        self.0.contains(words)
    }

    /// Takes in another record's entries, in the order of time. One that both have is kept once.
    pub(super) fn merge(&mut self, other: &Self) {
        let mut entries = self.entries();
        let news: Vec<_> = other.entries().into_iter().filter(|entry| !entries.contains(entry)).collect();
        entries.extend(news);
        entries.sort_by_key(|entry| entry.time);
        self.0.clear();
        for entry in entries {
            self.add(entry);
        }
    }

    pub fn entries(&self) -> Vec<HistoryEntry> {
        self.0.lines().flat_map(serde_json::from_str).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_fold_and_only_the_newest_entries_stay() {
        let mut history = History::default();
        for time in 0..300 {
            let detail = format!("step\n{}", time / 3);
            history.add(HistoryEntry { time, state: State::Booting, detail, address: None, count: 1, by: None });
        }
        let entries = history.entries();
        assert_eq!(entries.len(), KEPT);
        assert!(entries.iter().all(|entry| entry.count == 3));
        assert_eq!((entries[KEPT - 1].time, &*entries[KEPT - 1].detail), (299, "step\n99"));
    }

    #[test]
    fn a_repeat_folds_only_into_the_same_operators_entry() {
        let mut history = History::default();
        for operator in [None, Some("a"), Some("a"), Some("b")] {
            let detail = "adopted".into();
            history.add(HistoryEntry { time: 0, state: State::Ready, detail, address: None, count: 1, by: None });
            operator.inspect(|operator| history.sign(operator));
        }
        let entries: Vec<_> = history.entries().into_iter().map(|entry| (entry.by, entry.count)).collect();
        assert_eq!(entries, [(None, 1), (Some("a".into()), 2), (Some("b".into()), 1)]);
    }
}
