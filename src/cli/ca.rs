//! `ca`: the next CA of a certificate directory.

use clap::Subcommand;

use super::console::{Console, Outcome};

/// Replace the CA of a certificate directory, without a failed boot
#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _console: &Console) -> Outcome {
        match self {}
    }
}
