//! `doctor`.

use clap::Args;

use super::console::{CommandError, Console, Outcome};

/// Check a cluster before its nodes are moved to this server
#[derive(Args)]
pub struct Doctor {}

impl Doctor {
    pub fn run(self, _console: &Console) -> Outcome {
        Err(CommandError::Reported)
    }
}
