//! Reading and changing machines' power.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bmcs::Unreached;
use super::{Cause, Choice, Failure, Operation, Route, Site};
use crate::bmc::{Power, PowerAction, PowerOutcome};
use crate::document::Text;
use crate::fleet::Roster;
use crate::machines::{Machine, ServerPresence};
use crate::resource::duration;

/// Without a selection, it asks the BMC of every row.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShowPower {
    #[serde(flatten)]
    pub choice: Choice,
    /// How long each BMC may take, such as `10s`. The default is `1m`.
    pub timeout: Option<String>,
}

/// A BMC that fails costs only its own machine, so look at each machine's `error`.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ChangePower {
    #[serde(flatten)]
    pub choice: Choice,
    pub action: PowerAction,
    /// How long each BMC may take, such as `30s`. The default is `3m`.
    pub timeout: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Powers {
    pub machines: Vec<MachinePower>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct MachinePower {
    #[schema(value_type = String)]
    pub name: Text,
    pub power: Power,
    /// This is the BMC's host and port, if the row has a usable one.
    pub bmc: Option<String>,
    /// After `trust`, this is the SHA-256 of the certificate that is now pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned: Option<String>,
    /// This says why the BMC was not asked, or what went wrong.
    pub error: Option<String>,
    /// It is false if a BMC could not do what was asked. Merely looking at a row without a BMC is no failure.
    pub ok: bool,
}

impl Operation for ShowPower {
    type Reply = Powers;
    const ROUTE: Route = Route::look("/api/v1/power", "Ask machines' BMCs whether they are on").slow();

    fn run(self, site: &mut Site) -> Result<Powers, Failure> {
        let roster = site.roster()?;
        let mut machines = site.choose(&roster, &self.choice)?;
        machines.retain(|machine| machine.is_listed || !self.choice.names.is_empty());
        let machines = control(site, &roster, &machines, PowerAction::Status, self.timeout.as_deref())?;
        Ok(Powers { machines })
    }
}

impl Operation for ChangePower {
    type Reply = Powers;
    const ROUTE: Route = Route::change("/api/v1/power", "Switch machines on or off, or restart them").slow();

    fn run(self, site: &mut Site) -> Result<Powers, Failure> {
        let roster = site.roster()?;
        let chosen = site.choose_rows(&roster, &self.choice, "no power is changed")?;
        let machines = control(site, &roster, &chosen, self.action, self.timeout.as_deref())?;
        let changed: Vec<_> =
            chosen.iter().zip(&machines).filter(|(_, outcome)| outcome.ok).map(|(machine, _)| machine).collect();
        site.note_changed(changed.iter().map(|machine| &machine.name));
        if matches!(self.action, PowerAction::On | PowerAction::Cycle) {
            for machine in changed.iter().filter(|machine| machine.armed) {
                site.warn(format!("{} is armed, so it is erased if it boots from the network", machine.name));
            }
        }
        // The power has changed whether or not that can be written down, and no state is made only for this.
        if site.server() != ServerPresence::Never {
            let detail = format!("`machines power {}`", self.action.as_str());
            let noted =
                site.write(&roster, |service| changed.iter().try_for_each(|machine| service.remark(machine, &detail)));
            if let Err(failure) = noted {
                site.warn(format!("the machines' history lacks this: {}", failure.detail));
            }
        }
        Ok(Powers { machines })
    }
}

fn control(
    site: &mut Site,
    roster: &Roster,
    machines: &[Machine],
    action: PowerAction,
    timeout: Option<&str>,
) -> Result<Vec<MachinePower>, Failure> {
    let deadline = timeout.map(duration).transpose();
    let deadline = deadline.map_err(|cause| Cause::BadRequest.because(format!("`timeout`: {cause}")))?;
    let targets = site.bmc_targets(roster, machines)?;
    let outcomes = site.call_bmcs(&targets, async |bmcs, target| bmcs.power(target, action, deadline).await)?;
    let each = machines.iter().zip(targets).zip(outcomes).map(|((machine, target), outcome)| {
        let ok = outcome.is_ok() || (action == PowerAction::Status && matches!(outcome, Err(Unreached::NoBmc)));
        let (power, pinned, error) = match outcome {
            Ok(PowerOutcome::Reached(power)) => (power, None, None),
            Ok(PowerOutcome::Pinned(fingerprint)) => (Power::Unknown, Some(fingerprint), None),
            Err(why) => (Power::Unknown, None, Some(why.to_string())),
        };
        let bmc = target.ok().map(|target| target.address.endpoint());
        MachinePower { name: machine.name.clone(), power, bmc, pinned, error, ok }
    });
    Ok(each.collect())
}
