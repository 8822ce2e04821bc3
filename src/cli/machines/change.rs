//! `machines cancel`, `machines adopt` and `machines forget`.

use clap::Args;

use super::choice::{Choice, no_such_machine};
use super::{Place, context, with_columns};
use crate::cli::console::{self, Console, Outcome, counted};
use crate::fleet::{FleetVersion, Inventory};
use crate::machines::{self, Context, ServerPresence, Service, Store};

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
    /// Disarming is urgent, so neither a broken inventory nor a slip in one name holds up the rest.
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let mut store = self.place.existing_store("nothing is disarmed")?;
        let roster = self.place.roster().ok();
        if roster.is_none() {
            console::warn("the fleet cannot be read, so only the records count; `validate` says why");
        }
        let selection = self.choice.selection(roster.as_ref())?;
        let no_rows = Inventory::default();
        let context = roster.as_ref().map_or(Context::new(None, &no_rows, machines::now()), context);
        let cancelled = Service::write(&mut store, context, |service| service.cancel(&selection)).map_err(|error| {
            format!("nothing is disarmed: {error}. Nothing is installed while the state cannot be written; once it can, cancel again, or stop the server first")
        })?;
        for name in &cancelled.too_late {
            console::warn(format!("the installer of {name} may have begun to write; only a power-off can stop it"));
        }

        let mut machines = cancelled.selected.machines;
        let mut slip = cancelled.selected.unknown_names.first().map(|name| no_such_machine(name, roster.as_ref()));
        if let Some(roster) = &roster {
            slip = slip.or(self.choice.check_pool(roster).err().filter(|_| machines.is_empty()));
            machines = with_columns(machines, roster, console);
        }
        let is_unused = store.server() == ServerPresence::Never;
        if is_unused && roster.is_some_and(|roster| roster.definition.version != FleetVersion::V1alpha1) {
            slip = slip.or(Some(self.place.never_served().into()));
        } else if is_unused {
            console::warn(self.place.never_served());
        }
        let place = if is_unused {
            format!(" in {}, which no server has used", self.place.shown_state())
        } else {
            String::new()
        };
        console.report(&machines, || format!("Disarmed {}{place}.\n", counted(cancelled.disarmed, "machine")))?;
        slip.map_or(Ok(()), Err)
    }
}

impl Adopt {
    /// Machines are best adopted before the server first starts, so this makes the state if there is none.
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let roster = self.place.roster()?;
        let mut chosen = self.choice.machines(&roster, &mut self.place.store())?;
        chosen.retain(|machine| machine.is_listed || !self.choice.names.is_empty());
        if chosen.is_empty() {
            return Err("no machine in the inventory meets the selection, so nothing is adopted".to_owned().into());
        }
        let mut store = self.place.new_or_existing_store();
        let adopted = Service::write(&mut store, context(&roster), |service| service.adopt(&chosen))?;
        let text = format!("Adopted {}.\n", counted(adopted.len(), "machine"));
        console.report(&with_columns(adopted, &roster, console), || text)
    }
}

impl Forget {
    pub fn run(self, console: &Console) -> Outcome {
        self.choice.require_one()?;
        let roster = self.place.roster()?;
        let mut store = self.place.store();
        let chosen = self.choice.machines(&roster, &mut store)?;
        let forgotten = Service::write(&mut store, context(&roster), |service| service.forget(&chosen))?;
        let text = format!("Forgot {}.\n", counted(forgotten.len(), "machine"));
        console.report(&with_columns(forgotten, &roster, console), || text)
    }
}
