//! `rollout`: reinstalling machines a few at a time.

mod start;
mod status;
mod wait;

use clap::{Args, Subcommand};

use super::console::{Console, Outcome};
use super::place::Place;
use crate::machines::RolloutStatus;
use crate::operator::{CancelRollout, Operation, PauseRollout, ResumeRollout, ShowRollout};

/// Reinstall machines a few at a time, and halt when one fails
#[derive(Subcommand)]
#[command(after_help = "Examples:
  machine-config-server rollout start ./fleet --outdated --by rack --batch 4
  machine-config-server rollout wait ./fleet")]
pub enum Command {
    Start(start::Start),
    /// Show the latest rollout, and where each of its machines stands
    Status(Only),
    Wait(wait::Wait),
    /// Let the machines in flight finish, and take up no more
    Pause(Only),
    /// Go on after a pause or a halt. Machines that have failed are left as they are
    Resume(Only),
    /// End the rollout, and disarm the machines in flight
    Cancel(Only),
}

#[derive(Args)]
pub struct Only {
    #[command(flatten)]
    place: Place,
}

impl Command {
    pub fn run(self, console: &Console) -> Outcome {
        match self {
            Self::Start(command) => command.run(console),
            Self::Status(only) => only.ask(ShowRollout { brief: false }, console),
            Self::Wait(command) => command.run(console),
            Self::Pause(only) => only.ask(PauseRollout {}, console),
            Self::Resume(only) => only.ask(ResumeRollout {}, console),
            Self::Cancel(only) => only.ask(CancelRollout {}, console),
        }
    }
}

impl Only {
    fn ask(self, request: impl Operation<Reply = RolloutStatus>, console: &Console) -> Outcome {
        let status = self.place.open()?.ask(request)?;
        console.report(&status, || status::text(&status))
    }
}
