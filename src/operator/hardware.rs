//! Having machines report their hardware, and making rows of what they reported.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::change::ChangedMachines;
use super::{Cause, Choice, Failure, Operation, Route, Site, with_columns};
use crate::machines::{ServerPresence, Sheet, export};

/// The next network boot of each machine reports its hardware, writes nothing and restarts.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Inspect {
    #[serde(flatten)]
    pub choice: Choice,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Export {
    #[serde(flatten)]
    pub choice: Choice,
    /// Keep to the inventory's own columns, so that the rows can be added to its file.
    #[serde(default)]
    pub append: bool,
}

impl Operation for Inspect {
    type Reply = ChangedMachines;
    const ROUTE: Route = Route::change("/api/v1/inspect", "Have machines report their hardware at their next boot");

    fn run(self, site: &mut Site) -> Result<ChangedMachines, Failure> {
        self.choice.require_one()?;
        let roster = site.roster()?;
        if roster.definition.images.is_empty() {
            return Err(Cause::Conflict.because("an inspection boots an image, and the fleet has none"));
        }
        let chosen = site.choose(&roster, &self.choice)?;
        if chosen.is_empty() {
            return Err(Cause::NothingSelected.because("no machine meets the selection, so none is inspected"));
        }
        if site.server() == ServerPresence::Never {
            site.warn(site.never_served());
        }
        let ordered = site.write(&roster, |service| service.inspect(&chosen))?;
        site.note_changed(ordered.iter().map(|machine| &machine.name));
        for machine in ordered.iter().filter(|machine| machine.armed) {
            site.warn(format!("{} is armed, so it is installed right after its inspection", machine.name));
        }
        Ok(ChangedMachines { machines: with_columns(ordered, &roster) })
    }
}

impl Operation for Export {
    type Reply = Sheet;
    const ROUTE: Route = Route::look("/api/v1/export", "Give rows for the inventory, with what machines have reported");

    fn run(self, site: &mut Site) -> Result<Sheet, Failure> {
        let roster = site.roster()?;
        site.warn_without_state();
        let mut machines = site.choose(&roster, &self.choice)?;
        site.read(&roster, |service| {
            for machine in &mut machines {
                machine.hardware = service.hardware_of(machine)?;
            }
            Ok(())
        })?;
        Ok(export(&machines, &roster.definition, &roster.inventory, !self.append))
    }
}
