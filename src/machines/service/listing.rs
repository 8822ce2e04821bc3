//! The inventory and the records joined. Nothing here changes a record, or holds a large fleet in memory whole.

use std::collections::{BTreeMap, HashSet};

use super::Service;
use crate::document::Text;
use crate::fleet::Host;
use crate::machines::identity::row_of;
use crate::machines::record::{Record, key_of};
use crate::machines::{HistoryEntry, Machine, Millis, Selected, Selection, State, StoreError};
use crate::resource::{HostId, HostKind};

/// A tally counts the machines of each pool and state. A count of none is left out.
#[derive(Default)]
pub struct Tally {
    pub counts: BTreeMap<(Option<Text>, State), Counts>,
    pub oldest_arming: Option<Millis>,
}

#[derive(Default)]
pub struct Counts {
    pub all: usize,
    pub armed: usize,
    pub outdated: usize,
}

pub struct Page {
    pub machines: Vec<Machine>,
    /// This many machines meet the selection, on all pages.
    pub total: usize,
    /// The next page begins after this place.
    pub next: Option<Vec<u8>>,
}

impl Tally {
    pub fn by_state(&self) -> BTreeMap<State, usize> {
        let mut by_state = BTreeMap::new();
        for ((_, state), counts) in &self.counts {
            *by_state.entry(*state).or_default() += counts.all;
        }
        by_state
    }
}

impl Service<'_> {
    /// Returns the machines in the order of their names, or of the selection's. Names cost only their own records.
    pub fn select(&self, selection: &Selection) -> Result<Selected, StoreError> {
        let mut selected = Selected::default();
        let mut seen = HashSet::new();
        let mut add = |machine: Machine| {
            if selection.allows(&machine, self.context.inventory) && seen.insert(machine.record_name.clone()) {
                selected.machines.push(machine);
            }
        };
        if selection.names.is_empty() {
            self.each_machine(add)?;
            selected.machines.sort_by_cached_key(Machine::place_in_a_list);
            return Ok(selected);
        }
        self.read_ahead_of(selection.names.iter().map(|name| &**name))?;
        for name in &selection.names {
            match self.find(name)? {
                Some(machine) => add(machine),
                None => selected.unknown_names.push(name.clone()),
            }
        }
        Ok(selected)
    }

    /// Returns the first machines after a place that meet the selection's conditions, and keeps no others in memory.
    /// A place does not move when machines come and go, so paging misses none and repeats none.
    pub fn page(&self, selection: &Selection, after: &[u8], limit: usize) -> Result<Page, StoreError> {
        let mut first = BTreeMap::new();
        let mut total = 0;
        let mut has_more = false;
        self.each_machine(|machine| {
            if !selection.allows(&machine, self.context.inventory) {
                return;
            }
            total += 1;
            let place = machine.place();
            if *place > *after {
                first.insert(place, Box::new(machine));
            }
            if first.len() > limit {
                first.pop_last();
                has_more = true;
            }
        })?;
        let next = first.keys().next_back().filter(|_| has_more).cloned();
        Ok(Page { machines: first.into_values().map(|machine| *machine).collect(), total, next })
    }

    /// Finds a machine by its name, or else by its MAC, UUID or serial number in any spelling.
    pub fn find(&self, name: &str) -> Result<Option<Machine>, StoreError> {
        let kinds = [HostKind::Mac, HostKind::Uuid, HostKind::Serial, HostKind::Hostname];
        let mut identities: Vec<_> = kinds.into_iter().flat_map(|kind| HostId::new(kind, name)).collect();
        identities.retain(|identity| !identity.is_placeholder());
        let inventory = self.context.inventory;
        if let Some(host) = inventory.named(name).or_else(|| row_of(inventory, &identities)) {
            return self.machine_of(host).map(Some);
        }
        let mut records = self.scratch().records;
        let record = match records.get(name)? {
            Some(record) => Some(record),
            None => records.with_any(&identities)?.into_iter().max_by_key(|record| record.installed),
        };
        let Some(record) = record else { return Ok(None) };
        match self.row_holding(&record).or_else(|| row_of(inventory, &record.identities)) {
            Some(host) => self.machine_of(host).map(Some),
            None => Ok(Some(Machine::unlisted(record, &self.context))),
        }
    }

    pub fn machine_of(&self, host: &Host) -> Result<Machine, StoreError> {
        Ok(Machine::listed(host, self.scratch().record_of(host)?, &self.context))
    }

    pub fn timeline(&self, machine: &Machine) -> Result<Vec<HistoryEntry>, StoreError> {
        Ok(machine.timeline(self.scratch().record_behind(machine)?.unwrap_or_default().history.entries()))
    }

    pub fn tally(&self) -> Result<Tally, StoreError> {
        let mut tally = Tally::default();
        self.each_machine(|machine| {
            let counts = tally.counts.entry((machine.pool, machine.state)).or_default();
            counts.all += 1;
            counts.armed += usize::from(machine.armed);
            counts.outdated += usize::from(machine.outdated);
            tally.oldest_arming = tally.oldest_arming.into_iter().chain(machine.armed_at).min();
        })?;
        Ok(tally)
    }

    /// Visits each row and each discovered machine once, in no order.
    pub fn each_machine(&self, mut visit: impl FnMut(Machine)) -> Result<(), StoreError> {
        self.each_machine_and_row(|machine, _| visit(machine))
    }

    /// As `each_machine`, for a caller that would otherwise look up every row a second time.
    pub fn each_machine_and_row(&self, mut visit: impl FnMut(Machine, Option<&Host>)) -> Result<(), StoreError> {
        let inventory = self.context.inventory;
        let mut settled = HashSet::with_capacity(inventory.hosts.len());
        let mut unsettled = HashSet::new();
        let mut unlisted = Vec::new();
        self.each_page(|page| {
            for record in page {
                let namesake = inventory.named(&record.name);
                if let Some(host) = namesake.filter(|host| record.identities == *host.identities) {
                    settled.insert(&*host.name);
                    visit(Machine::listed(host, record, &self.context), Some(host));
                    continue;
                }
                let identities = record.all_identities();
                let owners = identities.chunks(1).filter_map(|identity| row_of(inventory, identity));
                let rows: Vec<_> = namesake.into_iter().chain(owners).collect();
                unsettled.extend(rows.iter().map(|host| &*host.name));
                if rows.is_empty() && !record.replaced && (record.last_seen.is_some() || record.installed) {
                    unlisted.push(record);
                }
            }
            Ok(())
        })?;
        self.read_ahead_of(unsettled.iter().copied())?;
        for host in inventory.hosts.iter().filter(|host| !settled.contains(&*host.name)) {
            if unsettled.contains(&*host.name) {
                visit(self.machine_of(host)?, Some(host));
            } else {
                visit(Machine::listed(host, Record::default(), &self.context), Some(host));
            }
        }
        for record in without_doubles(unlisted) {
            visit(Machine::unlisted(record, &self.context), None);
        }
        Ok(())
    }

    pub(super) fn each_page(
        &self,
        mut visit: impl FnMut(Vec<Record>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut after = String::new();
        loop {
            let page = self.records.store.page_after(&after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = key_of(&last.name);
            visit(page)?;
        }
    }

    pub(super) fn view_of(&self, record: Record) -> Machine {
        match self.row_holding(&record) {
            Some(host) => Machine::listed(host, record, &self.context),
            None => Machine::unlisted(record, &self.context),
        }
    }
}

/// The first release made a second record for a machine that asked again after its row had gone.
fn without_doubles(mut records: Vec<Record>) -> Vec<Record> {
    let retired = records.iter().filter(|record| !record.is_named_by_identity());
    let names: HashSet<_> = retired.flat_map(|record| &record.identities).map(HostId::to_string).collect();
    records.retain(|record| !names.contains(&*record.name));
    records
}
