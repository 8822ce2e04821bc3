//! Bringing the records in line with the fleet, the images and the clock, as only the server can.

use std::collections::HashSet;

use super::hardware::{HARDWARE_NOTE, note_name};
use super::{Service, Standing};
use crate::fleet::Fleet;
use crate::machines::identity::row_of;
use crate::machines::outdated::{Outline, OutlineParts, differences, image_difference, is_same_config};
use crate::machines::record::{Record, key_of};
use crate::machines::{Machine, Millis, StoreError};

const OUTLINE_NOTE: &str = "outline ";

impl Service<'_> {
    /// Voids the armings that have run out, and those whose row has changed since `previous` or before `read_at`. One
    /// that was made later may be for files that the server has yet to read, so it only waits. A replica
    /// may have been started on old files, so it voids only for a change that it has seen.
    pub(in crate::machines) fn review_armings(
        &mut self,
        previous: Option<&Fleet>,
        read_at: Millis,
    ) -> Result<(), StoreError> {
        let now = self.context.now;
        let standing = self.firm_standing()?;
        if standing.is_behind() {
            return Ok(());
        }
        for key in self.armed_keys()? {
            let Some(mut record) = self.records.get(&key)? else { continue };
            let Some(arming) = &record.arming else { continue };
            let host = self.context.inventory.named(&key).filter(|host| arming.holds_for(host));
            let held = previous.and_then(|fleet| fleet.inventory.named(&key)).is_some_and(|row| arming.holds_for(row));
            let is_seen = held || (standing == Standing::Alone && arming.time < read_at);
            match host {
                Some(host) if is_seen => record = self.armed_record_of(host)?,
                None if is_seen => record.void_arming("its row has changed", now),
                _ => _ = record.void_arming_if_run_out(now, self.context.arm_for()),
            }
            if record.arming.is_none() {
                self.records.put(record)?;
            }
        }
        Ok(())
    }

    /// Voids the armings that have run out, so that setting the clock back cannot revive them.
    pub(in crate::machines) fn expire_armings(&mut self) -> Result<(), StoreError> {
        for key in self.armed_keys()? {
            let Some(mut record) = self.records.get(&key)? else { continue };
            if record.void_arming_if_run_out(self.context.now, self.context.arm_for()) {
                self.records.put(record)?;
            }
        }
        Ok(())
    }

    pub(in crate::machines) fn armed_machines(&self) -> Result<Vec<Machine>, StoreError> {
        let mut armed = Vec::new();
        for key in self.armed_keys()? {
            armed.extend(self.find(&key)?.filter(|machine| machine.armed));
        }
        Ok(armed)
    }

    /// Reviews the next few records, and returns the key to go on after. There is none once all are reviewed.
    pub(in crate::machines) fn review_page(&mut self, after: &str) -> Result<Option<String>, StoreError> {
        let inventory = self.context.inventory;
        let page = self.records.store.page_after(after)?;
        let last = page.last().map(|record| key_of(&record.name));
        self.read_ahead_of(page.iter().map(|record| &*record.name))?;
        for mut brief in page {
            let rows = row_of(inventory, &brief.identities).into_iter().chain(inventory.named(&brief.name));
            let mut changed = Vec::new();
            if rows
                .clone()
                .all(|host| key_of(&brief.name) == key_of(&host.name) && brief.identities == *host.identities)
            {
                if self.compare_with_today(&mut brief)? {
                    changed.push(brief.name.clone());
                }
            } else {
                for host in rows {
                    changed.push(self.record_of(host)?.name);
                }
            }
            for name in changed {
                let mut record = match (self.records.get(&name)?, inventory.named(&name)) {
                    (None, _) => continue,
                    (Some(_), Some(host)) => self.record_of(host)?,
                    (Some(record), None) => record,
                };
                self.compare_with_today(&mut record)?;
                self.records.put(record)?;
            }
        }
        Ok(last)
    }

    /// Drops the outlines and the hardware reports that no record names, as after an eviction.
    pub(in crate::machines) fn drop_unused_notes(&mut self) -> Result<(), StoreError> {
        // The names are read first, so that none is newer than the records, whatever other replicas write.
        let names = self.records.store.note_names()?;
        let mut used = HashSet::new();
        self.each_page(|page| {
            used.extend(
                page.iter().flat_map(|record| &record.outlines).map(|digest| format!("{OUTLINE_NOTE}{digest}")),
            );
            used.extend(page.iter().filter_map(|record| record.hardware).map(note_name));
            Ok(())
        })?;
        for name in names {
            if (name.starts_with(OUTLINE_NOTE) || name.starts_with(HARDWARE_NOTE)) && !used.contains(&name) {
                self.records.set_note(name, None);
            }
        }
        Ok(())
    }

    /// Works out whether and why the machine is outdated. Returns whether that has changed its record.
    pub(super) fn compare_with_today(&mut self, record: &mut Record) -> Result<bool, StoreError> {
        let up_to_date = self.context.server.filter(|server| !server.standing.is_behind());
        let Some(served) = up_to_date.map(|server| server.served) else { return Ok(false) };
        let had_outlines = !record.outlines.is_empty();
        let mut reasons = self.config_differences(record, &served.fleet)?;
        if let Some(booted) = &record.image {
            reasons.extend(image_difference(booted, served, row_of(self.context.inventory, &record.identities)));
        }
        let outdated = !reasons.is_empty();
        let is_changed = outdated != record.outdated
            || reasons != record.outdated_because
            || had_outlines == record.outlines.is_empty();
        record.outdated = outdated;
        record.outdated_because = reasons;
        Ok(is_changed)
    }

    /// A config is outlined while it is still today's, since nothing else keeps it once the files have changed.
    fn config_differences(&mut self, record: &mut Record, fleet: &Fleet) -> Result<Vec<String>, StoreError> {
        let Some((got, today)) = record.config.as_ref().zip(fleet.config_name_of(&record.identities)) else {
            return Ok(Vec::new());
        };
        let is_current = is_same_config(got, &today);
        let is_busy = self.context.server.is_some_and(|server| server.is_busy);
        if is_current && (is_busy || !record.outlines.is_empty()) {
            return Ok(Vec::new());
        }
        let Some(parts) = OutlineParts::of(fleet, &record.identities) else { return Ok(Vec::new()) };
        if is_current {
            for part in parts.each() {
                let name = format!("{OUTLINE_NOTE}{}", part.digest);
                if self.records.note(&name)?.is_none() {
                    self.records.set_note(name, Some(part.outline().to_text()));
                }
                record.outlines.push(part.digest);
            }
            return Ok(Vec::new());
        }
        // A part that both configs have cannot differ, and the shared part is the large one.
        let mut old_digests = record.outlines.clone();
        let mut new = Outline::default();
        for part in parts.each() {
            match old_digests.iter().position(|digest| *digest == part.digest) {
                Some(position) => _ = old_digests.remove(position),
                None => new.extend(part.outline()),
            }
        }
        let mut old = (!record.outlines.is_empty()).then(Outline::default);
        for digest in old_digests {
            let stored =
                self.records.note(&format!("{OUTLINE_NOTE}{digest}"))?.and_then(|text| Outline::from_text(&text));
            old = old.zip(stored).map(|(mut all, part)| {
                all.extend(part);
                all
            });
        }
        Ok(differences(old.as_ref(), &new))
    }
}
