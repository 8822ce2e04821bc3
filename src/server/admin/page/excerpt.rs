//! The machines that one view of the page needs. The others are only counted.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::net::IpAddr;

use super::selection::{Column, Selection};
use crate::document::Text;
use crate::machines::{Cause, Machine, Millis, RollCall, State};

pub const ROWS_A_PAGE: usize = 100;

pub struct Excerpt {
    /// This is the machine whose own page was asked for. Nothing is counted or listed if there is one.
    pub machine: Option<Machine>,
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
    position: usize,
    pool: Option<Text>,
    state: State,
    since: Option<Millis>,
    address: Option<IpAddr>,
}

impl Excerpt {
    pub fn of(roll: &RollCall<'_, '_>, selection: &Selection) -> Result<Self, Cause> {
        let machine = selection.machine.as_ref().map(|name| roll.find(name)).transpose()?.flatten();
        let mut excerpt = Self {
            machine,
            is_fleet_empty: roll.is_empty(),
            counts: BTreeMap::new(),
            total: 0,
            page: 0,
            rows: Vec::new(),
        };
        if excerpt.machine.is_some() {
            return Ok(excerpt);
        }
        let mut keys = Vec::new();
        for (position, machine) in roll.machines().enumerate() {
            let machine = machine?;
            if !selection.matches(&machine) {
                continue;
            }
            let Machine { pool, state, since, address, .. } = machine;
            *excerpt.counts.entry(state).or_default() += 1;
            if selection.state.is_none_or(|selected| state == selected) {
                keys.push(SortKey { position, pool, state, since, address });
            }
        }
        keys.sort_unstable_by(|one, other| one.compare(other, selection.sort));
        if selection.descending {
            keys.reverse();
        }
        excerpt.total = keys.len();
        excerpt.page = selection.page.min(keys.len().saturating_sub(1) / ROWS_A_PAGE);
        for key in keys.iter().skip(excerpt.page * ROWS_A_PAGE).take(ROWS_A_PAGE) {
            excerpt.rows.push(roll.machine(key.position)?);
        }
        Ok(excerpt)
    }
}

impl SortKey {
    /// The roll is in the order of names, so that is what equal machines keep.
    fn compare(&self, other: &Self, column: Column) -> Ordering {
        let by_column = match column {
            Column::Name => Ordering::Equal,
            Column::Pool => self.pool.cmp(&other.pool),
            Column::State => urgency(self.state).cmp(&urgency(other.state)),
            Column::Since => Reverse(self.since).cmp(&Reverse(other.since)),
            Column::Address => (self.address.is_none(), self.address).cmp(&(other.address.is_none(), other.address)),
        };
        by_column.then(self.position.cmp(&other.position))
    }
}

/// What needs an operator sorts first.
fn urgency(state: State) -> (bool, State) {
    (!matches!(state, State::Failed | State::Overdue), state)
}
