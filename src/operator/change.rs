//! Disarming, adopting and forgetting machines.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::choice::no_such_machine;
use super::{Cause, Choice, Failure, Operation, Route, Site, with_columns};
use crate::fleet::FleetVersion;
use crate::machines::{Machine, ServerPresence};

/// It works while the fleet's files are broken, and goes on with the names that it knows. An unknown name is then
/// a failure whose `done` says what was disarmed.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Cancel {
    #[serde(flatten)]
    pub choice: Choice,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Disarmed {
    pub machines: Vec<Machine>,
    /// This many of them were armed.
    pub disarmed: usize,
    /// This is the state directory, if no server has used it.
    pub unused_state: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Adopt {
    #[serde(flatten)]
    pub choice: Choice,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Forget {
    #[serde(flatten)]
    pub choice: Choice,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ChangedMachines {
    pub machines: Vec<Machine>,
}

impl Operation for Cancel {
    type Reply = Disarmed;
    const ROUTE: Route = Route::change("/api/v1/cancel", "Disarm machines, so that they boot from their disks");

    /// Disarming is urgent, so neither a broken inventory nor a slip in one name holds up the rest.
    fn run(self, site: &mut Site) -> Result<Disarmed, Failure> {
        self.choice.require_one()?;
        site.existing_store("nothing is disarmed")?;
        let roster = site.roster().ok();
        let roster = roster.as_deref();
        if roster.is_none() {
            site.warn("the fleet cannot be read, so only the records count; `validate` says why");
        }
        let selection = self.choice.selection(roster)?;
        let cancelled = site.write_even_without(roster, |service| service.cancel(&selection)).map_err(|failure| {
            failure.cause.because(format!(
                "nothing is disarmed: {}. Nothing is installed while the state cannot be written; once it can, cancel \
                 again, or stop the server first",
                failure.detail
            ))
        })?;
        site.note_changed(&cancelled.disarmed);
        for name in &cancelled.too_late {
            site.warn(format!("the installer of {name} may have begun to write; only a power-off can stop it"));
        }

        let mut machines = cancelled.selected.machines;
        let mut slip = cancelled.selected.unknown_names.first().map(|name| no_such_machine(name, roster));
        if let Some(roster) = roster {
            slip = slip.or(self.choice.check_pool(roster).err().filter(|_| machines.is_empty()));
            machines = with_columns(machines, roster);
        }
        let is_unused = site.server() == ServerPresence::Never;
        if is_unused && roster.is_some_and(|roster| roster.definition.version != FleetVersion::V1alpha1) {
            slip = slip.or(Some(Cause::Conflict.because(site.never_served())));
        } else if is_unused {
            site.warn(site.never_served());
        }
        let unused_state = is_unused.then(|| site.shown_state());
        let reply = Disarmed { machines, disarmed: cancelled.disarmed.len(), unused_state };
        match slip {
            Some(slip) => Err(Failure { done: Some(json!(reply).into()), ..slip }),
            None => Ok(reply),
        }
    }
}

impl Operation for Adopt {
    type Reply = ChangedMachines;
    const ROUTE: Route = Route::change("/api/v1/adopt", "Mark machines as installed and ready");

    /// Machines are best adopted before the server first starts, so this makes the state if there is none.
    fn run(self, site: &mut Site) -> Result<ChangedMachines, Failure> {
        self.choice.require_one()?;
        let roster = site.roster()?;
        site.warn_without_state();
        let chosen = site.choose_rows(&roster, &self.choice, "nothing is adopted")?;
        let adopted = site.write(&roster, |service| service.adopt(&chosen))?;
        site.note_changed(adopted.iter().map(|machine| &machine.name));
        Ok(ChangedMachines { machines: with_columns(adopted, &roster) })
    }
}

impl Operation for Forget {
    type Reply = ChangedMachines;
    const ROUTE: Route = Route::change("/api/v1/forget", "Drop machines' records");

    fn run(self, site: &mut Site) -> Result<ChangedMachines, Failure> {
        self.choice.require_one()?;
        let roster = site.roster()?;
        site.warn_without_state();
        let chosen = site.choose(&roster, &self.choice)?;
        if !site.has_state()? {
            return Ok(ChangedMachines { machines: Vec::new() });
        }
        let machines = site.write(&roster, |service| service.forget(&chosen))?;
        site.note_changed(machines.iter().map(|machine| &machine.name));
        Ok(ChangedMachines { machines })
    }
}
