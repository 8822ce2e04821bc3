//! `machines`: where each machine of a fleet stands, and which may be installed.

mod backup;
mod change;
mod copy_state;
mod hardware;
mod install;
mod install_now;
mod iso;
mod power;
mod show;
mod wait;

use clap::Subcommand;

use super::console::{Console, Outcome};

/// See where a fleet's machines stand, and arm them to be installed
#[derive(Subcommand)]
#[command(after_help = "Examples:
  machine-config-server machines list ./fleet
  machine-config-server machines install ./fleet w01 w02
  machine-config-server machines install ./fleet --outdated --where rack=r1 --dry-run
  machine-config-server machines list https://mcs.example.com:22625 --ca ca.crt --token-file my.token
  machine-config-server machines power status ./fleet --secrets-dir secrets
  machine-config-server machines wait ./fleet --pool worker --timeout 20m")]
pub enum Command {
    List(show::List),
    Show(show::Show),
    Install(install::Install),
    Iso(iso::Iso),
    Power(power::Power),
    Cancel(change::Cancel),
    Inspect(hardware::Inspect),
    Export(hardware::Export),
    Adopt(change::Adopt),
    Forget(change::Forget),
    Wait(wait::Wait),
    Backup(backup::Backup),
    CopyState(copy_state::CopyState),
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::List(command) => command.run(console),
            Self::Show(command) => command.run(console),
            Self::Install(command) => command.run(console),
            Self::Iso(command) => command.run(console),
            Self::Power(command) => command.run(console),
            Self::Cancel(command) => command.run(console),
            Self::Inspect(command) => command.run(console),
            Self::Export(command) => command.run(console),
            Self::Adopt(command) => command.run(console),
            Self::Forget(command) => command.run(console),
            Self::Wait(command) => command.run(console),
            Self::Backup(command) => command.run(console),
            Self::CopyState(command) => command.run(console),
        }
    }
}
