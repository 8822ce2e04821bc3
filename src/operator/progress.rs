//! How far machines are on their way to being ready.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, Choice, Failure, Operation, Route, Site};
use crate::fleet::Roster;
use crate::machines::{Machine, State};

/// Without a selection, all machines of the inventory count. To wait, ask again for the names of the first answer.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShowProgress {
    #[serde(flatten)]
    pub choice: Choice,
    /// This is not the first look, so files that have broken meanwhile are passed over.
    #[serde(default)]
    pub again: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// This is `ready`, or `configured` in a fleet without `checkIn`.
    pub goal: State,
    /// These have reached the goal, and are not armed.
    pub done: Vec<String>,
    pub pending: Vec<String>,
    /// This many machines are in each state.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub states: BTreeMap<State, usize>,
    /// Each machine is done or has failed, so there is nothing more to wait for.
    pub has_ended: bool,
}

impl Operation for ShowProgress {
    type Reply = Progress;
    const ROUTE: Route = Route::look("/api/v1/progress", "Say how many machines are ready");

    fn run(self, site: &mut Site) -> Result<Progress, Failure> {
        if self.again {
            let roster = site.files.last_good_roster()?;
            return Ok(Progress::of(&site.choose(&roster, &self.choice)?, &roster));
        }
        let roster = site.roster()?;
        site.warn_without_state();
        let mut machines = site.choose(&roster, &self.choice)?;
        machines.retain(|machine| machine.is_listed);
        if machines.is_empty() {
            return Err(Cause::NothingSelected.because("the inventory has no such machine to wait for"));
        }
        if !roster.definition.check_in {
            site.warn("the fleet has no `checkIn: true`, so no machine can report; waiting for `configured`");
        }
        Ok(Progress::of(&machines, &roster))
    }
}

impl Progress {
    fn of(machines: &[Machine], roster: &Roster) -> Self {
        let goal = if roster.definition.check_in { State::Ready } else { State::Configured };
        let mut progress =
            Self { goal, done: Vec::new(), pending: Vec::new(), states: BTreeMap::new(), has_ended: true };
        for machine in machines {
            *progress.states.entry(machine.state).or_default() += 1;
            // An armed machine is about to be installed again, whatever its last installation came to.
            if !machine.armed && (machine.state == goal || machine.state == State::Ready) {
                progress.done.push(machine.name.to_string());
            } else {
                progress.pending.push(machine.name.to_string());
                progress.has_ended &= !machine.armed && machine.state == State::Failed;
            }
        }
        progress
    }
}
