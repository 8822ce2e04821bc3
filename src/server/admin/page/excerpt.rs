//! The machines that one view of the page needs. The others are only counted.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::net::IpAddr;

use super::query::{Column, PageQuery};
use super::search::{Search, addresses_in};
use crate::document::Text;
use crate::fleet::Host;
use crate::machines::{HistoryEntry, Machine, Millis, RolloutStatus, Service, Stage, State, StoreError};
use crate::server::admin::machines::{add_shown_columns, shown_columns};

pub const ROWS_A_PAGE: usize = 100;

pub enum Excerpt {
    One(Box<OneMachine>),
    Many(Box<Listing>),
}

pub struct OneMachine {
    pub machine: Machine,
    pub timeline: Vec<HistoryEntry>,
    /// This is why the server would not install it just now.
    pub obstacle: Option<String>,
    /// A rollout is at work on it.
    pub is_in_flight: bool,
}

#[derive(Default)]
pub struct Listing {
    pub is_fleet_empty: bool,
    /// These count the machines that pass every filter but the one for a state.
    pub counts: BTreeMap<State, usize>,
    /// These two count the machines that pass every filter.
    pub armed: usize,
    pub outdated: usize,
    /// This many rows are on all the pages together.
    pub total: usize,
    /// A page past the end has become the last.
    pub page: usize,
    pub rows: Vec<Machine>,
    pub rollout: Option<RolloutStatus>,
}

/// All that decides a row's place in the table.
struct SortKey {
    /// There is none if the machine has nothing in the sorted column.
    value: Option<SortValue>,
    by_name: (bool, Vec<u8>),
    record_name: Text,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortValue {
    Name,
    /// What needs an operator comes first.
    State {
        is_calm: bool,
        state: State,
    },
    Since(Reverse<Millis>),
    Pool(Text),
    Address(IpAddr),
}

impl Excerpt {
    pub fn of(service: &Service<'_>, query: &PageQuery) -> Result<Self, StoreError> {
        let asked_for = query.machine.as_deref().map(|name| service.find(name)).transpose()?;
        Ok(match asked_for.flatten() {
            Some(machine) => Self::One(Box::new(OneMachine::of(service, machine)?)),
            None => Self::Many(Box::new(Listing::of(service, query)?)),
        })
    }
}

impl OneMachine {
    fn of(service: &Service<'_>, mut machine: Machine) -> Result<Self, StoreError> {
        add_shown_columns(&mut machine, service);
        machine.hardware = service.hardware_of(&machine)?;
        let context = service.context();
        let row = context.definition.zip(context.inventory.named(&machine.name));
        let noted = service.server_note()?.zip(row).and_then(|(note, (fleet, host))| note.obstacle(fleet, host));
        let obstacle = context.hold().map(str::to_owned).or(noted);
        let mut members = service.rollout_in_brief()?.into_iter().flat_map(|rollout| rollout.machines);
        let is_in_flight = members.any(|member| member.name == machine.name && member.stage != Stage::Failed);
        Ok(Self { timeline: service.timeline(&machine)?, machine, obstacle, is_in_flight })
    }
}

impl Listing {
    fn of(service: &Service<'_>, query: &PageQuery) -> Result<Self, StoreError> {
        let search = Search::parse(&query.search, shown_columns(service));
        let needs_cells = !query.search.is_empty() || query.sort == Column::Address;
        let mut listing = Self { is_fleet_empty: true, rollout: service.rollout_in_brief()?, ..Self::default() };
        let mut keys = Vec::new();
        service.each_machine_and_row(|machine, row| {
            listing.is_fleet_empty = false;
            let cells = row.filter(|_| needs_cells).map(|host| shown_cells(service, host)).unwrap_or_default();
            let passes = query.pool.as_deref().is_none_or(|pool| machine.pool.as_deref() == Some(pool))
                && (machine.armed || !query.armed)
                && (machine.outdated || !query.outdated)
                && search.finds(&machine, &cells);
            if !passes {
                return;
            }
            *listing.counts.entry(machine.state).or_default() += 1;
            if query.state.is_none_or(|selected| machine.state == selected) {
                listing.armed += usize::from(machine.armed);
                listing.outdated += usize::from(machine.outdated);
                keys.push(SortKey::of(machine, &cells, query.sort));
            }
        })?;
        listing.total = keys.len();
        listing.page = query.page.min(keys.len().saturating_sub(1) / ROWS_A_PAGE);
        let page = sorted_page(&mut keys, listing.page, query.descending);
        service.prepare_to_find(page.iter().map(|key| &*key.record_name))?;
        for key in page {
            let Some(mut machine) = service.find(&key.record_name)? else { continue };
            add_shown_columns(&mut machine, service);
            listing.rows.push(machine);
        }
        Ok(listing)
    }
}

/// Only the rows of the one page are put in order.
fn sorted_page(keys: &mut [SortKey], page: usize, descending: bool) -> &[SortKey] {
    let order = |one: &SortKey, other: &SortKey| one.compare(other, descending);
    let start = page * ROWS_A_PAGE;
    let end = keys.len().min(start + ROWS_A_PAGE);
    if end < keys.len() {
        keys.select_nth_unstable_by(end, order);
    }
    if start > 0 {
        keys[..end].select_nth_unstable_by(start, order);
    }
    keys[start..end].sort_unstable_by(order);
    &keys[start..end]
}

fn shown_cells<'a>(service: &'a Service<'_>, host: &Host) -> Vec<(&'a str, &'a str)> {
    let inventory = service.context().inventory;
    shown_columns(service).iter().filter_map(|column| Some((&**column, inventory.cell(host, column)?))).collect()
}

impl SortKey {
    fn of(machine: Machine, cells: &[(&str, &str)], column: Column) -> Self {
        let by_name = machine.place_in_a_list();
        let state = machine.state;
        let value = match column {
            Column::Name => Some(SortValue::Name),
            Column::State => {
                Some(SortValue::State { is_calm: !matches!(state, State::Failed | State::Overdue), state })
            }
            Column::Since => machine.since.map(|since| SortValue::Since(Reverse(since))),
            Column::Pool => machine.pool.map(SortValue::Pool),
            Column::Address => {
                let ip = cells.iter().find(|(variable, _)| *variable == "ip");
                ip.and_then(|(_, cell)| addresses_in(cell).next()).or(machine.address).map(SortValue::Address)
            }
        };
        Self { value, by_name, record_name: machine.record_name }
    }

    /// A machine with nothing in the column comes last, whichever way the table is sorted.
    fn compare(&self, other: &Self, descending: bool) -> Ordering {
        let order = (&self.value, &self.by_name).cmp(&(&other.value, &other.by_name));
        self.value.is_none().cmp(&other.value.is_none()).then(if descending { order.reverse() } else { order })
    }
}
