//! `machines cancel`, `machines adopt` and `machines forget`.

use clap::Args;

use crate::cli::console::{Console, Outcome, counted};
use crate::cli::place::Place;
use crate::operator::{self, Choice, Disarmed};

/// Disarm machines, so that they boot from their disks
#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

/// Mark machines as installed and ready, such as those that came from elsewhere or were mended by hand
#[derive(Args)]
pub struct Adopt {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

/// Drop machines' records, with their history, any arming, and the knowledge that they are installed
#[derive(Args)]
pub struct Forget {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    choice: Choice,
}

impl Cancel {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let report = |Disarmed { machines, disarmed, unused_state }| {
            let place = unused_state.map(|state| format!(" in {state}, which no server has used")).unwrap_or_default();
            console.report(&machines, || format!("Disarmed {}{place}.\n", counted(disarmed, "machine")))
        };
        match self.place.open()?.ask(operator::Cancel { choice: self.choice }) {
            Ok(reply) => report(reply),
            Err(mut failure) => {
                if let Some(Ok(part)) = failure.done.take().map(|done| serde_json::from_value(*done)) {
                    report(part)?;
                }
                Err(failure.into())
            }
        }
    }
}

impl Adopt {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let machines = self.place.open()?.ask(operator::Adopt { choice: self.choice })?.machines;
        console.report(&machines, || format!("Adopted {}.\n", counted(machines.len(), "machine")))
    }
}

impl Forget {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let machines = self.place.open()?.ask(operator::Forget { choice: self.choice })?.machines;
        console.report(&machines, || format!("Forgot {}.\n", counted(machines.len(), "machine")))
    }
}
