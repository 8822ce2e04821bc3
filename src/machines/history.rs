//! The latest things that happened to one machine.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Millis, State};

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
}

/// Each line is an entry in JSON, oldest first. So adding one needs to read only the last.
#[derive(Default, Clone)]
pub struct History(pub(super) String);

impl History {
    /// A repeat only counts, so that a machine that keeps asking does not push out its own past.
    pub(super) fn add(&mut self, mut entry: HistoryEntry) {
        let last_start = self.0.trim_end().rfind('\n').map_or(0, |end| end + 1);
        if let Ok(last) = serde_json::from_str::<HistoryEntry>(&self.0[last_start..])
            && (last.state, &last.detail, last.address) == (entry.state, &entry.detail, entry.address)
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
            history.add(HistoryEntry { time, state: State::Booting, detail, address: None, count: 1 });
        }
        let entries = history.entries();
        assert_eq!(entries.len(), KEPT);
        assert!(entries.iter().all(|entry| entry.count == 3));
        assert_eq!((entries[KEPT - 1].time, &*entries[KEPT - 1].detail), (299, "step\n99"));
    }
}
