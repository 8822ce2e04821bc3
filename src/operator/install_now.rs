//! Arming machines, and booting them through their BMCs, from the network or from their ISOs.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::bmcs::Unreached;
use super::install::{Draft, erasures};
use super::{Cause, Erasure, Failure, Install, Operation, Route, Site, with_columns};
use crate::bmc::Media;
use crate::document::Text;
use crate::fleet::{BmcTarget, Roster};
use crate::machines::Machine;
use crate::netboot::iso::issue_for_bmc;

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
        let mut outcomes = site.call_bmcs(&targets, async |bmcs, target| {
            let power = if boots_from_media(&roster, target) {
                bmcs.verify_media(target).await
            } else {
                bmcs.verify(target).await
            };
            power.map(drop)
        })?;
        let verified: Vec<_> = (0..machines.len()).filter(|place| outcomes[*place].is_ok() && !self.dry_run).collect();

        if !verified.is_empty() {
            let orders: Vec<_> = verified.iter().map(|place| orders[*place].clone()).collect();
            let armed = site.write_confirmed(&roster, files.as_deref(), |service| service.arm(&orders, span))?;
            site.note_changed(armed.iter().map(|machine| &machine.name));
            let mut targets: Vec<_> = verified.iter().map(|place| targets[*place].clone()).collect();
            let isos = make_isos(site, &roster, &mut targets);
            let boots = site.call_bmcs(&targets, async |bmcs, target| match isos.get(&target.name) {
                Some(iso) => bmcs.boot_from_media(target, iso).await,
                None => bmcs.boot_from_network(target).await,
            })?;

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

fn boots_from_media(roster: &Roster, target: &BmcTarget) -> bool {
    roster.inventory.named(&target.name).is_some_and(|host| roster.definition.boots_from_media(host))
}

/// Returns the ISOs of the machines that boot from media. One that can have none gets the reason in place of its target.
fn make_isos(site: &mut Site, roster: &Roster, targets: &mut [Result<BmcTarget, Unreached>]) -> HashMap<Text, Media> {
    let wanted: Vec<_> = targets.iter().flatten().filter(|target| boots_from_media(roster, target)).collect();
    if wanted.is_empty() {
        return HashMap::new();
    }
    let made = site.fleet().and_then(|fleet| {
        let hosts: Vec<_> = wanted.iter().filter_map(|target| fleet.inventory.named(&target.name)).collect();
        site.write(roster, |service| {
            hosts.iter().map(|host| Ok((host.name.clone(), issue_for_bmc(service, &fleet, host)?))).collect()
        })
    });
    let mut made: Result<HashMap<Text, Result<Media, String>>, String> = made.map_err(|failure| failure.detail);
    let mut isos = HashMap::new();
    for place in targets {
        let Some(target) = place.as_ref().ok().filter(|target| boots_from_media(roster, target)) else { continue };
        let iso = match &mut made {
            Ok(made) => made.remove(&target.name).unwrap_or_else(|| Err("its row has left the inventory".into())),
            Err(why) => Err(why.clone()),
        };
        match iso {
            Ok(iso) => _ = isos.insert(target.name.clone(), iso),
            Err(why) => *place = Err(Unreached::Unusable(format!("it can have no ISO: {why}"))),
        }
    }
    isos
}
