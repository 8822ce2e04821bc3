//! `machines power`.

use std::path::PathBuf;

use clap::Args;

use crate::bmc::PowerAction;
use crate::cli::arguments::duration;
use crate::cli::confirm::Consent;
use crate::cli::console::{CommandError, Console, Outcome, counted, table};
use crate::cli::place::{Place, Session};
use crate::document::text::printable_words;
use crate::machines::State;
use crate::operator::{ChangePower, Choice, List, MachinePower, ShowPower};

/// See or change machines' power, through their BMCs
#[derive(Args)]
pub struct Power {
    #[arg(value_enum)]
    action: PowerAction,
    #[command(flatten)]
    place: Place,
    /// Where the BMCs' passwords are. A server that is reached by its URL uses its own
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    /// How long each BMC may take [default: 1m for `status`, or else 3m]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| duration(text).map(|_| text.to_owned()))]
    timeout: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    choice: Choice,
}

impl Power {
    pub fn run(self, console: &Console) -> Outcome {
        let mut session = self.place.open_with_secrets(self.secrets_dir.clone())?;
        let timeout = self.timeout.clone();
        let machines = match self.action {
            PowerAction::Status => session.ask(ShowPower { choice: self.choice, timeout })?.machines,
            action => {
                let choice = self.confirmed(&mut session)?;
                session.ask(ChangePower { choice, action, timeout })?.machines
            }
        };
        console.report(&machines, || table(["NAME", "POWER", "BMC", "DETAIL"], machines.iter().map(row)))?;
        match machines.iter().filter(|machine| !machine.ok).count() {
            0 => Ok(()),
            failed => Err(format!("that failed for {failed} of {}", counted(machines.len(), "machine")).into()),
        }
    }

    /// On a terminal, it shows which machines would lose their power, and returns just those.
    fn confirmed(&self, session: &mut Session) -> Result<Choice, CommandError> {
        self.choice.require_one()?;
        if !self.consent.asks() || !matches!(self.action, PowerAction::Off | PowerAction::Cycle) {
            return Ok(self.choice.clone());
        }
        let mut names = Vec::new();
        let mut after = None;
        loop {
            let page = session.ask(List { choice: self.choice.clone(), paging: session.paging(after) })?;
            let with_rows = page.machines.into_iter().filter(|machine| machine.state != State::Discovered);
            names.extend(with_rows.map(|machine| machine.name.to_string()));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        if names.is_empty() {
            return Ok(self.choice.clone());
        }
        let question = format!(
            "Cut the power of {}, without a shutdown: {}?",
            counted(names.len(), "machine"),
            printable_words(&names.join(" "))
        );
        if !self.consent.obtain(&question)? {
            return Err("no power is changed".to_owned().into());
        }
        Ok(Choice::of_names(names))
    }
}

fn row(machine: &MachinePower) -> [String; 4] {
    let bmc = machine.bmc.as_deref().unwrap_or("-");
    let pinned = machine.pinned.as_ref().map(|pin| format!("pinned the certificate whose SHA-256 is {pin}"));
    let detail = pinned.as_deref().or(machine.error.as_deref()).unwrap_or_default();
    [&*machine.name, machine.power.as_str(), bmc, detail].map(String::from)
}
