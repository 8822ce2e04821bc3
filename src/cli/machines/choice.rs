//! The arguments by which every `machines` command selects.

use clap::Args;

use super::context;
use crate::cli::console::CommandError;
use crate::document::nearest;
use crate::document::text::printable;
use crate::fleet::Roster;
use crate::machines::{Machine, Selection, Service, State, Store};

#[derive(Args)]
#[command(next_help_heading = "Selection (a machine must meet all of these)")]
pub struct Choice {
    /// The machines, by name, MAC, UUID or serial number
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Only the machines of this pool
    #[arg(long)]
    pool: Option<String>,
    /// Only the machines in this state; repeatable
    #[arg(long = "state", value_enum, value_delimiter = ',', value_name = "STATE")]
    states: Vec<State>,
    /// Only the machines with this value in a column of the inventory; repeatable
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = cell)]
    cells: Vec<(String, String)>,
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

fn cell(text: &str) -> Result<(String, String), &'static str> {
    let (column, value) = text.split_once('=').ok_or("expected COLUMN=VALUE, such as rack=r1")?;
    Ok((column.trim().into(), value.trim().into()))
}

impl Choice {
    /// Nothing is changed or shown at length for every machine just because no argument was given.
    pub fn require_one(&self) -> Result<(), CommandError> {
        if self.names.is_empty() && !self.has_conditions() && !self.all {
            let ways = "name them, or pass --pool, --state, --where, --outdated, --armed or --all";
            return Err(CommandError::Usage(format!("no machines are selected; {ways}")));
        }
        Ok(())
    }

    pub fn has_conditions(&self) -> bool {
        self.pool.is_some() || !self.states.is_empty() || !self.cells.is_empty() || self.outdated || self.armed
    }

    /// One slip fails the whole command, before anything has changed.
    pub fn machines(&self, roster: &Roster, store: &mut dyn Store) -> Result<Vec<Machine>, CommandError> {
        self.check_pool(roster)?;
        let selection = self.selection(Some(roster))?;
        let selected = Service::read(store, context(roster), |service| service.select(&selection))?;
        match selected.unknown_names.first() {
            Some(name) => Err(no_such_machine(name, Some(roster))),
            None => Ok(selected.machines),
        }
    }

    pub fn selection(&self, roster: Option<&Roster>) -> Result<Selection, CommandError> {
        let mut cells = Vec::new();
        for (heading, value) in &self.cells {
            let inventory = &roster.ok_or("--where needs the inventory, which cannot be read".to_owned())?.inventory;
            let Some(column) = inventory.column_named(heading) else {
                let headings: Vec<_> =
                    inventory.headings().0.into_iter().map(|(heading, _)| printable(heading)).collect();
                let heading = printable(heading);
                return Err(format!("the inventory has no column {heading}; it has {}", headings.join(", ")).into());
            };
            cells.push((column.into(), value.clone()));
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
    pub fn check_pool(&self, roster: &Roster) -> Result<(), CommandError> {
        let pools = &roster.definition.pools;
        let Some(pool) = self.pool.as_deref().filter(|pool| !pools.contains_key(*pool)) else { return Ok(()) };
        let known: Vec<_> = pools.keys().map(|name| &**name).collect();
        Err(format!("there is no pool {}; the pools are {}", printable(pool), known.join(", ")).into())
    }
}

pub fn no_such_machine(name: &str, roster: Option<&Roster>) -> CommandError {
    let names = roster.iter().flat_map(|roster| &roster.inventory.hosts).map(|host| &*host.name);
    let hint =
        nearest(name, names).map_or("`machines list` shows them".into(), |meant| format!("did you mean {meant}?"));
    format!("there is no machine {}; {hint}", printable(name)).into()
}
