//! `machines`: where each machine of a fleet stands, and which may be installed.

mod change;
mod show;
mod wait;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::console::{self, CommandError, Console, Outcome};
use crate::document::nearest;
use crate::document::text::printable;
use crate::fleet::Roster;
use crate::fs::shown;
use crate::machines::{self, Database, Listing, Machine, StoreError};
use crate::source::fleet::read_roster;

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// See where a fleet's machines stand, and arm them to be installed
#[derive(Subcommand)]
#[command(after_help = "Examples:
  machine-config-server machines list ./fleet
  machine-config-server machines install ./fleet w01 w02
  machine-config-server machines wait ./fleet --pool worker --timeout 20m")]
pub enum Command {
    List(show::List),
    Show(show::Show),
    Install(change::Install),
    Cancel(change::Cancel),
    Forget(change::Forget),
    Wait(wait::Wait),
}

#[derive(Args)]
pub struct StateDir {
    /// Where a fleet's state is kept. `serve` and the commands must use the same
    #[arg(long, default_value = "state", value_name = "DIR")]
    pub state_dir: PathBuf,
}

/// A fleet and its state.
#[derive(Args)]
struct Place {
    /// The fleet's directory
    dir: PathBuf,
    #[command(flatten)]
    state: StateDir,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::List(command) => command.run(console),
            Self::Show(command) => command.run(console),
            Self::Install(command) => command.run(console),
            Self::Cancel(command) => command.run(console),
            Self::Forget(command) => command.run(console),
            Self::Wait(command) => command.run(console),
        }
    }
}

impl Place {
    fn roster(&self) -> Result<Roster, CommandError> {
        read_roster(&self.dir).map_err(|invalid| CommandError::Findings(invalid.0))
    }

    /// The usual cause of a missing database is another working directory than the server's.
    fn database(&self) -> Result<Option<Database>, StoreError> {
        let database = Database::open(&self.state.state_dir, LOCK_PATIENCE)?;
        if database.is_none() {
            let place = shown(&self.state.state_dir);
            console::warn(format!("there is no state in {place} yet; if the server has run, pass its --state-dir"));
        }
        Ok(database)
    }
}

fn listing(roster: &Roster, database: Option<&mut Database>) -> Result<Listing, StoreError> {
    match database {
        Some(database) => database.read(|table| Listing::new(&roster.inventory, table, machines::now())),
        None => Ok(Listing::without_records(&roster.inventory, machines::now())),
    }
}

fn find<'a>(listing: &'a Listing, name: &str) -> Result<&'a Machine, CommandError> {
    listing.find(name).ok_or_else(|| {
        let meant = nearest(name, listing.0.iter().map(|machine| &*machine.name));
        let hint = meant.map_or("`machines list` shows them".into(), |meant| format!("did you mean {meant}?"));
        format!("there is no machine {}; {hint}", printable(name)).into()
    })
}

/// A pool that does not exist is an error, so that a slip does not look like an empty pool.
fn in_pool(roster: &Roster, listing: Listing, pool: Option<&str>) -> Result<Vec<Machine>, CommandError> {
    let Some(pool) = pool else { return Ok(listing.0) };
    if !roster.definition.pools.contains_key(pool) {
        let known: Vec<_> = roster.definition.pools.keys().map(|name| &**name).collect();
        return Err(format!("there is no pool {}; the pools are {}", printable(pool), known.join(", ")).into());
    }
    Ok(listing.0.into_iter().filter(|machine| machine.pool.as_deref() == Some(pool)).collect())
}

impl From<StoreError> for CommandError {
    fn from(error: StoreError) -> Self {
        Self::Message(error.to_string())
    }
}
