//! `machines copy-state`.

use clap::Args;
use serde_json::json;

use crate::cli::console::{self, CommandError, Console, Outcome, counted};
use crate::cli::place::database;
use crate::machines::{Copied, StatePlace, copy_state};

/// Copy a whole state between a state directory and PostgreSQL, with its armings and its key. Stop the servers first
#[derive(Args)]
#[command(after_help = "Example:
  machine-config-server machines copy-state --from ./state --to postgres://mcs@db.example.com/mcs")]
pub struct CopyState {
    /// The state to copy, which is left as it is: a state directory, or a postgres:// URL
    #[arg(long, value_name = "DIR|URL")]
    from: String,
    /// Where the copy goes
    #[arg(long, value_name = "DIR|URL")]
    to: String,
    /// Drop the records that are there, rather than refuse
    #[arg(long)]
    replace: bool,
}

impl CopyState {
    pub fn run(self, console: &Console) -> Outcome {
        let from = place(&self.from, "--from")?;
        let to = place(&self.to, "--to")?;
        let Copied { records, armed } = copy_state(&from, &to, self.replace).map_err(|error| error.to_string())?;
        if armed > 0 {
            let armed = if armed == 1 { "1 machine is".into() } else { format!("{armed} machines are") };
            console::warn(format!("{armed} armed in both states now, so serve only the copy from now on"));
        }
        let report = json!({"from": from.to_string(), "to": to.to_string(), "records": records, "armed": armed});
        console.report(&report, || format!("Copied {} to {to}.\n", counted(records, "record")))
    }
}

fn place(text: &str, flag: &str) -> Result<StatePlace, CommandError> {
    if text.contains("://") { database(text, flag) } else { Ok(StatePlace::Directory(text.into())) }
}
