//! `machines`: where each machine of a fleet stands, and which may be installed.

mod backup;
mod change;
mod choice;
mod install;
mod show;
mod wait;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};

use super::console::{self, CommandError, Console, Outcome};
use crate::fleet::Roster;
use crate::fs::shown;
use crate::machines::{self, Context, Machine, Sqlite, StoreError};
use crate::source::fleet::read_roster;

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// See where a fleet's machines stand, and arm them to be installed
#[derive(Subcommand)]
#[command(after_help = "Examples:
  machine-config-server machines list ./fleet
  machine-config-server machines install ./fleet w01 w02
  machine-config-server machines install ./fleet --outdated --where rack=r1 --dry-run
  machine-config-server machines wait ./fleet --pool worker --timeout 20m")]
pub enum Command {
    List(show::List),
    Show(show::Show),
    Install(install::Install),
    Cancel(change::Cancel),
    Adopt(change::Adopt),
    Forget(change::Forget),
    Wait(wait::Wait),
    Backup(backup::Backup),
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
            Self::Adopt(command) => command.run(console),
            Self::Forget(command) => command.run(console),
            Self::Wait(command) => command.run(console),
            Self::Backup(command) => command.run(console),
        }
    }
}

impl Place {
    fn roster(&self) -> Result<Roster, CommandError> {
        read_roster(&self.dir).map_err(|invalid| CommandError::Findings(invalid.0))
    }

    /// The usual cause of a missing database is another working directory than the server's.
    fn store(&self) -> Sqlite {
        let store = Sqlite::if_there(&self.state.state_dir, LOCK_PATIENCE);
        if !store.path().exists() {
            console::warn(format!(
                "there is no state in {} yet; if the server has run, pass its --state-dir",
                self.shown_state()
            ));
        }
        store
    }

    /// As `store`, for a command that would mislead if it ran on the wrong directory.
    fn existing_store(&self, consequence: &str) -> Result<Sqlite, CommandError> {
        let store = Sqlite::if_there(&self.state.state_dir, LOCK_PATIENCE);
        if store.path().exists() {
            return Ok(store);
        }
        Err(format!("there is no state in {}, so {consequence}; pass the server's --state-dir", self.shown_state())
            .into())
    }

    fn new_or_existing_store(&self) -> Sqlite {
        Sqlite::creating(&self.state.state_dir, LOCK_PATIENCE)
    }

    /// The path is absolute, since the default one depends on where the command is run.
    fn shown_state(&self) -> String {
        shown(&std::path::absolute(&self.state.state_dir).unwrap_or_else(|_| self.state.state_dir.clone()))
    }

    fn never_served(&self) -> String {
        format!("no server has used the state in {}; if one runs, pass its --state-dir", self.shown_state())
    }
}

fn context(roster: &Roster) -> Context<'_> {
    Context::new(Some(&roster.definition), &roster.inventory, machines::now())
}

/// Whoever runs a command can read the inventory, so its JSON has every column.
fn with_columns(mut machines: Vec<Machine>, roster: &Roster, console: &Console) -> Vec<Machine> {
    if console.wants_json() {
        for machine in &mut machines {
            machine.add_columns(&roster.inventory, |_| true);
        }
    }
    machines
}

impl From<StoreError> for CommandError {
    fn from(error: StoreError) -> Self {
        Self::Message(error.to_string())
    }
}
