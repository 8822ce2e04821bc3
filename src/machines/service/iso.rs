//! Keeping a machine's ISO with its arming, and remembering which BMCs have one to eject.

use std::collections::BTreeMap;

use super::Service;
use crate::document::{Text, json};
use crate::fleet::Host;
use crate::machines::{Iso, StoreError};

const MOUNTED_NOTE: &str = "mounted";

/// Each machine whose BMC may hold an ISO is here with that ISO's mark.
pub type Mounted = BTreeMap<Text, String>;

impl Service<'_> {
    /// There is none once the arming has ended.
    pub fn iso_of(&mut self, name: &str) -> Result<Option<Iso>, StoreError> {
        let Some(host) = self.context.inventory.named(name) else { return Ok(None) };
        Ok(self.record_of(host)?.arming.filter(|arming| arming.holds_for(host)).and_then(|arming| arming.iso))
    }

    /// Any earlier ISO of the machine ends. Returns false, and keeps nothing, if the machine is not armed.
    pub fn keep_iso(&mut self, host: &Host, iso: &Iso) -> Result<bool, StoreError> {
        let mut record = self.record_of(host)?;
        let Some(arming) = record.arming.as_mut().filter(|arming| arming.holds_for(host)) else { return Ok(false) };
        let detail = match arming.iso.replace(iso.clone()) {
            Some(earlier) if earlier == *iso => return Ok(true),
            Some(_) => "its ISO was made anew, which ends the earlier one",
            None => "its ISO was made",
        };
        record.remember(self.context.now, None, detail.into());
        record.sign(self.context.operator);
        self.records.put(record)?;
        Ok(true)
    }

    /// This comes before the BMC is asked, so that no ISO is forgotten in a drive.
    pub fn note_mounted(&mut self, name: &Text, iso: &Iso) -> Result<(), StoreError> {
        let mut mounted = parse(self.records.note_to_change(MOUNTED_NOTE)?);
        mounted.insert(name.clone(), iso.mark());
        self.keep_mounted(&mounted);
        Ok(())
    }

    /// Returns the machines whose BMCs may hold an ISO that has ended.
    pub fn due_for_ejection(&mut self) -> Result<Mounted, StoreError> {
        let mut ended = Mounted::new();
        for (name, mark) in parse(self.records.note(MOUNTED_NOTE)?) {
            // A server whose files lag may lack the row, so only the record is asked.
            let iso = self.records.get(&name)?.and_then(|record| record.arming?.iso);
            if iso.is_none_or(|iso| iso.mark() != mark) {
                ended.insert(name, mark);
            }
        }
        Ok(ended)
    }

    /// `outcome` goes into the machine's history, unless another server has dealt with this ISO.
    pub fn note_ejection(&mut self, name: &str, mark: &str, outcome: &str) -> Result<(), StoreError> {
        let mut mounted = parse(self.records.note_to_change(MOUNTED_NOTE)?);
        if mounted.remove(name).is_none_or(|known| known != mark) {
            return Ok(());
        }
        self.keep_mounted(&mounted);
        let Some(mut record) = self.records.get(name)? else { return Ok(()) };
        record.remember(self.context.now, None, outcome.into());
        self.records.put(record)
    }

    fn keep_mounted(&mut self, mounted: &Mounted) {
        self.records.set_note(MOUNTED_NOTE.into(), (!mounted.is_empty()).then(|| json::compact(mounted)));
    }
}

fn parse(note: Option<String>) -> Mounted {
    note.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}
