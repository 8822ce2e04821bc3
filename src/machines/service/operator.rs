//! The operations by which an operator changes records.

use std::collections::HashSet;
use std::time::Duration;

use super::rollout::is_rollout_note;
use super::{FILES_NOTE, SERVER_NOTE, Service};
use crate::document::Text;
use crate::machines::credential::{KEY_NOTE, SPARE_KEYS_NOTE};
use crate::machines::record::{Record, key_of};
use crate::machines::store::{Change, Changes};
use crate::machines::{Machine, Selected, Selection, State, Store, StoreError, after};

/// An order is what the operator was shown of one machine, and confirmed.
#[derive(Clone)]
pub struct Order {
    pub name: Text,
    /// Its config writes these.
    pub disks_of_config: Vec<Text>,
}

#[derive(Default)]
pub struct Cancelled {
    pub selected: Selected,
    pub disarmed: Vec<Text>,
    /// An installer may be writing the disks of these machines.
    pub too_late: Vec<Text>,
}

impl Service<'_> {
    /// Without a span, the armings last for the fleet's `armFor`.
    pub fn arm(&mut self, orders: &[Order], span: Option<Duration>) -> Result<Vec<Machine>, StoreError> {
        let now = self.context.now;
        let until = span.or(self.context.arm_for()).map(|span| after(now, span));
        let mut armed = Vec::new();
        self.read_ahead_of(orders.iter().map(|order| &*order.name))?;
        for order in orders {
            let Some(host) = self.context.inventory.named(&order.name) else { continue };
            let mut record = self.record_of(host)?;
            record.arm(host, &order.disks_of_config, self.context.kept_partitions(host), until, now);
            record.sign(self.context.operator);
            armed.push(Machine::listed(host, record.clone(), &self.context));
            self.records.put(record)?;
        }
        Ok(armed)
    }

    /// Disarms whatever is meant, by the inventory or by its record alone, since either may be out of date.
    pub fn cancel(&mut self, selection: &Selection) -> Result<Cancelled, StoreError> {
        let mut cancelled = Cancelled { selected: self.select(selection)?, ..Cancelled::default() };
        let machines = &cancelled.selected.machines;
        let names: HashSet<_> = machines.iter().map(|machine| key_of(&machine.name)).collect();
        let hardware: HashSet<_> =
            machines.iter().flat_map(|machine| &machine.identities).map(|id| id.folded()).collect();
        for key in self.armed_keys()? {
            let Some(mut record) = self.records.get(&key)? else { continue };
            let as_recorded = Machine { armed: true, ..Machine::of(record.clone()) };
            let is_selected =
                names.contains(&key) || record.identities.iter().any(|id| hardware.contains(&id.folded()));
            if !is_selected && !selection.includes(&as_recorded) {
                continue;
            }
            cancelled.too_late.extend(record.is_erasing().then(|| record.name.clone()));
            if record.disarm("`machines cancel`", self.context.now) {
                record.sign(self.context.operator);
                cancelled.disarmed.push(record.name.clone());
            }
            if !is_selected {
                cancelled.selected.machines.push(Machine::of(record.clone()));
            }
            self.records.put(record)?;
        }
        self.leave_rollout(cancelled.selected.machines.iter().map(|machine| &machine.name), "`machines cancel`")?;
        for machine in &mut cancelled.selected.machines {
            if let Some(host) = self.context.inventory.named(&machine.name).filter(|_| machine.armed)
                && let Some(record) = self.records.get(&host.name)?
            {
                *machine = Machine::listed(host, record, &self.context);
            }
            if machine.inspecting
                && let Some(without_inspection) = self.cancel_inspection(machine)?
            {
                *machine = without_inspection;
            }
        }
        Ok(cancelled)
    }

    /// Marks machines as installed and ready. Nothing is to be erased on such a machine, so it is disarmed too.
    pub fn adopt(&mut self, machines: &[Machine]) -> Result<Vec<Machine>, StoreError> {
        const DETAIL: &str = "adopted with `machines adopt`";
        let now = self.context.now;
        let mut adopted = Vec::new();
        self.read_ahead_of(machines.iter().map(|machine| &*machine.record_name))?;
        for machine in machines {
            let Some(mut record) = self.record_behind(machine)? else { continue };
            if record.disarm("`machines adopt`", now) {
                record.sign(self.context.operator);
            }
            record.installed = true;
            record.oldest_failure = Some(now.saturating_mul(1000));
            record.settle(State::Ready, DETAIL.into(), now);
            record.remember(now, None, DETAIL.into());
            record.sign(self.context.operator);
            adopted.push(self.view_of(record.clone()));
            self.records.put(record)?;
        }
        self.leave_rollout(adopted.iter().map(|machine| &machine.name), "`machines adopt`")?;
        Ok(adopted)
    }

    /// Returns the machines that had a record.
    pub fn forget(&mut self, machines: &[Machine]) -> Result<Vec<Machine>, StoreError> {
        let mut forgotten = Vec::new();
        self.read_ahead_of(machines.iter().map(|machine| &*machine.record_name))?;
        for machine in machines {
            let Some(mut record) = self.record_behind(machine)? else { continue };
            self.drop_report(&mut record);
            if self.records.remove(&record.name)? {
                forgotten.push(machine.clone());
            }
        }
        self.leave_rollout(machines.iter().map(|machine| &machine.name), "`machines forget`")?;
        Ok(forgotten)
    }

    /// Copies every record to an empty store, without its arming. Returns how many there were.
    pub fn back_up_to(&self, copy: &mut dyn Store) -> Result<usize, StoreError> {
        let store = self.records.store;
        let mut count = 0;
        copy.connect()?;
        self.each_page(|page| {
            let mut changes = Changes::default();
            store.read_afresh();
            self.read_ahead_of(page.iter().map(|record| &*record.name))?;
            for key in page.iter().map(|record| key_of(&record.name)) {
                let Some((mut record, _)) = store.get(&key)? else { continue };
                record.void_arming("the state is from a backup, which holds no arming", self.context.now);
                changes.records.push(Change { key, read: None, record: Some(record.into()) });
            }
            count += changes.records.len();
            copy.swap(&changes).map(drop)
        })?;
        let mut changes = Changes::default();
        let mut names = store.note_names()?;
        names.retain(|name| {
            ![SERVER_NOTE, FILES_NOTE, KEY_NOTE, SPARE_KEYS_NOTE].contains(&name.as_str()) && !is_rollout_note(name)
        });
        self.read_notes_ahead(&names)?;
        for name in names {
            let text = store.note(&name)?;
            changes.notes.push((name, text));
        }
        copy.swap(&changes)?;
        Ok(count)
    }

    pub(super) fn record_behind(&mut self, machine: &Machine) -> Result<Option<Record>, StoreError> {
        match self.context.inventory.named(&machine.record_name).filter(|_| machine.is_listed) {
            Some(host) => self.record_of(host).map(Some),
            None => self.records.get(&machine.record_name),
        }
    }
}
