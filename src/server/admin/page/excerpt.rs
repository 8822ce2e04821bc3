//! The machines that one view of the page needs. The others are only counted.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::net::IpAddr;

use super::query::{Column, PageQuery};
use crate::document::Text;
use crate::machines::{HistoryEntry, Machine, Millis, Service, State, StoreError};
use crate::server::admin::machines::add_shown_columns;

pub const ROWS_A_PAGE: usize = 100;

#[derive(Default)]
pub struct Excerpt {
    /// This is the machine whose own page was asked for. Nothing is counted or listed if there is one.
    pub machine: Option<(Machine, Vec<HistoryEntry>)>,
    /// This is why the server installs nothing just now.
    pub hold: Option<String>,
    pub is_fleet_empty: bool,
    /// These count the machines that match the search and the pool, whichever state is selected.
    pub counts: BTreeMap<State, usize>,
    /// This many rows are on all the pages together.
    pub total: usize,
    /// A page past the end has become the last.
    pub page: usize,
    pub rows: Vec<Machine>,
}

/// All that decides a row's place in the table.
struct SortKey {
    record_name: Text,
    by_name: (bool, Vec<u8>),
    pool: Option<Text>,
    state: State,
    since: Option<Millis>,
    address: Option<IpAddr>,
}

impl Excerpt {
    pub fn of(service: &Service<'_>, query: &PageQuery) -> Result<Self, StoreError> {
        let hold = service.context().hold().map(str::to_owned);
        if let Some(name) = &query.machine
            && let Some(mut machine) = service.find(name)?
        {
            add_shown_columns(&mut machine, service);
            let timeline = service.timeline(&machine)?;
            return Ok(Self { machine: Some((machine, timeline)), hold, ..Self::default() });
        }
        let mut excerpt = Self { hold, is_fleet_empty: true, ..Self::default() };
        let mut keys = Vec::new();
        service.each_machine(|machine| {
            excerpt.is_fleet_empty = false;
            if !query.matches(&machine) {
                return;
            }
            *excerpt.counts.entry(machine.state).or_default() += 1;
            if query.state.is_none_or(|selected| machine.state == selected) {
                let by_name = machine.place_in_a_list();
                let Machine { record_name, pool, state, since, address, .. } = machine;
                keys.push(SortKey { record_name, by_name, pool, state, since, address });
            }
        })?;
        keys.sort_unstable_by(|one, other| one.compare(other, query.sort));
        if query.descending {
            keys.reverse();
        }
        excerpt.total = keys.len();
        excerpt.page = query.page.min(keys.len().saturating_sub(1) / ROWS_A_PAGE);
        for key in keys.iter().skip(excerpt.page * ROWS_A_PAGE).take(ROWS_A_PAGE) {
            excerpt.rows.extend(service.find(&key.record_name)?);
        }
        Ok(excerpt)
    }
}

impl SortKey {
    fn compare(&self, other: &Self, column: Column) -> Ordering {
        let by_column = match column {
            Column::Name => Ordering::Equal,
            Column::Pool => self.pool.cmp(&other.pool),
            Column::State => urgency(self.state).cmp(&urgency(other.state)),
            Column::Since => Reverse(self.since).cmp(&Reverse(other.since)),
            Column::Address => (self.address.is_none(), self.address).cmp(&(other.address.is_none(), other.address)),
        };
        by_column.then_with(|| self.by_name.cmp(&other.by_name))
    }
}

/// What needs an operator sorts first.
fn urgency(state: State) -> (bool, State) {
    (!matches!(state, State::Failed | State::Overdue), state)
}
