//! Arming machines, and booting them from the network through their BMCs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::install::{Draft, erasures};
use super::{Cause, Erasure, Failure, Install, Operation, Route, Site, with_columns};
use crate::machines::Machine;

/// A machine is armed only once its BMC has shown that it is that machine's, and is disarmed if it cannot be booted.
/// A BMC that fails costs only its own machine, so look at each machine's `error`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallNow {
    #[serde(flatten)]
    pub install: Install,
    /// Only check the BMCs, and neither arm nor boot anything.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Starts {
    pub machines: Vec<Start>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Start {
    #[serde(flatten)]
    pub erasure: Erasure,
    /// This says why the machine was not booted.
    pub error: Option<String>,
}

impl Operation for InstallNow {
    type Reply = Starts;
    const ROUTE: Route = Route::change("/api/v1/install/now", "Arm the machines of a plan, and boot them").slow();

    fn run(self, site: &mut Site) -> Result<Starts, Failure> {
        let span = self.install.span()?;
        let Draft { roster, mut machines, orders, files, broken, .. } = self.install.confirmed(site)?;
        if let Some(cause) = broken {
            let detail = format!("nothing is armed or restarted while the fleet's files are broken: {cause}");
            return Err(Cause::FleetInvalid.because(detail));
        }
        let targets = site.bmc_targets(&roster, &machines)?;
        let mut outcomes = site.call_bmcs(&targets, async |bmcs, target| bmcs.verify(target).await.map(drop))?;
        let verified: Vec<_> = (0..machines.len()).filter(|place| outcomes[*place].is_ok() && !self.dry_run).collect();

        if !verified.is_empty() {
            let orders: Vec<_> = verified.iter().map(|place| orders[*place].clone()).collect();
            let armed = site.write_confirmed(&roster, files.as_deref(), |service| service.arm(&orders, span))?;
            site.note_changed(armed.iter().map(|machine| &machine.name));
            let targets: Vec<_> = verified.iter().map(|place| targets[*place].clone()).collect();
            let boots = site.call_bmcs(&targets, async |bmcs, target| bmcs.boot_from_network(target).await)?;

            let noted = site.write(&roster, |service| {
                let each = verified.iter().zip(&boots).map(|(place, boot)| {
                    service.note_network_boot(&machines[*place], boot.as_ref().err().map(ToString::to_string))
                });
                each.collect::<Result<Vec<Machine>, _>>()
            });
            let afterwards = noted.unwrap_or_else(|failure| {
                site.warn(format!(
                    "every machine that was armed stays so, even if it was not booted: {}",
                    failure.detail
                ));
                armed
            });
            for ((place, machine), boot) in verified.into_iter().zip(afterwards).zip(boots) {
                machines[place] = machine;
                outcomes[place] = boot;
            }
        }
        let each = erasures(with_columns(machines, &roster), &orders).into_iter().zip(outcomes);
        let starts = each.map(|(erasure, outcome)| Start { erasure, error: outcome.err().map(|why| why.to_string()) });
        Ok(Starts { machines: starts.collect() })
    }
}
