//! The selection of machines, as flags and as the fields of a request.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Failure};
use crate::auth::harmless;
use crate::document::nearest;
use crate::document::text::printable;
use crate::fleet::{Inventory, Roster};
use crate::machines::{Selection, State};

#[derive(Default, Clone, clap::Args, Serialize, Deserialize, ToSchema)]
#[command(next_help_heading = "Selection (a machine must meet all of these)")]
#[serde(default)]
pub struct Choice {
    /// The machines, by name, MAC, UUID or serial number
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Only the machines of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Only the machines in this state; repeatable
    #[arg(long = "state", value_enum, value_delimiter = ',', value_name = "STATE")]
    #[serde(rename = "state")]
    states: Vec<State>,
    /// Only the machines with this value in a column of the inventory; repeatable
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = |text: &str| cell(text).map(|_| text.to_owned()))]
    #[serde(rename = "where")]
    #[schema(example = json!(["rack=r1"]))]
    cells: Vec<String>,
    /// Only the machines that would get another config or image today
    #[arg(long)]
    outdated: bool,
    /// Only the machines that are armed
    #[arg(long)]
    armed: bool,
    /// Every machine
    #[arg(long, conflicts_with_all = ["names", "pool", "states", "cells", "outdated", "armed"])]
    all: bool,
}

fn cell(text: &str) -> Result<(&str, &str), &'static str> {
    let (column, value) = text.split_once('=').ok_or("expected COLUMN=VALUE, such as rack=r1")?;
    Ok((column.trim(), value.trim()))
}

impl Choice {
    pub fn of_names(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    /// Nothing is changed or shown at length for every machine just because no argument was given.
    pub fn require_one(&self) -> Result<(), Failure> {
        if self.names.is_empty() && !self.has_conditions() && !self.all {
            let ways = "name them, or pass --pool, --state, --where, --outdated, --armed or --all";
            return Err(Cause::NoSelection.because(format!("no machines are selected; {ways}")));
        }
        Ok(())
    }

    pub fn has_conditions(&self) -> bool {
        self.pool.is_some() || !self.states.is_empty() || !self.cells.is_empty() || self.outdated || self.armed
    }

    pub(super) fn selection(&self, roster: Option<&Roster>) -> Result<Selection, Failure> {
        if self.all && (self.has_conditions() || !self.names.is_empty()) {
            return Err(Cause::BadRequest.because("`all` goes with no name and no condition"));
        }
        let mut cells = Vec::new();
        for text in &self.cells {
            let (heading, value) =
                cell(text).map_err(|cause| Cause::BadRequest.because(format!("`where`: {cause}")))?;
            let unreadable = || Cause::FleetInvalid.because("--where needs the inventory, which cannot be read");
            let inventory = &roster.ok_or_else(unreadable)?.inventory;
            cells.push((column_named(inventory, heading)?.into(), value.into()));
        }
        Ok(Selection {
            names: self.names.clone(),
            pool: self.pool.clone(),
            states: self.states.clone(),
            cells,
            outdated: self.outdated,
            armed: self.armed,
        })
    }

    /// A pool that does not exist is an error, so that a slip does not look like an empty pool.
    pub(super) fn check_pool(&self, roster: &Roster) -> Result<(), Failure> {
        let pools = &roster.definition.pools;
        let Some(pool) = self.pool.as_deref().filter(|pool| !pools.contains_key(*pool)) else { return Ok(()) };
        let known: Vec<_> = pools.keys().map(|name| &**name).collect();
        Err(Cause::UnknownPool.because(format!(
            "there is no pool {}; the pools are {}",
            harmless(pool),
            known.join(", ")
        )))
    }
}

/// Returns the variable of the column with this heading.
pub(super) fn column_named<'a>(inventory: &'a Inventory, heading: &str) -> Result<&'a str, Failure> {
    inventory.column_named(heading).ok_or_else(|| {
        let headings: Vec<_> = inventory.headings().0.into_iter().map(|(heading, _)| printable(heading)).collect();
        let detail = format!("the inventory has no column {}; it has {}", harmless(heading), headings.join(", "));
        Cause::UnknownColumn.because(detail)
    })
}

pub(super) fn no_such_machine(name: &str, roster: Option<&Roster>) -> Failure {
    let name = harmless(name);
    let names = roster.iter().flat_map(|roster| &roster.inventory.hosts).map(|host| &*host.name);
    let hint =
        nearest(&name, names).map_or("`machines list` shows them".into(), |meant| format!("did you mean {meant}?"));
    Cause::UnknownMachine.because(format!("there is no machine {name}; {hint}"))
}
