//! Starting a rollout, in two steps: the plan is shown, and then confirmed.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::document::Text;
use crate::fleet::{Fleet, Host, Roster};
use crate::machines::{Machine, Pace, RolloutOrder, RolloutStatus, ServerPresence, disks_of_config, in_natural_order};
use crate::operator::choice::column_named;
use crate::operator::{Cause, Choice, Failure, Operation, Route, Site, confirmation_of};

const NOT_STARTED: &str = "no rollout is started";

/// It starts nothing. Send its `confirmation` back, with the same fields, to start exactly this rollout.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanRollout {
    #[serde(flatten)]
    pub choice: Choice,
    /// How many machines are in flight at once, after one has succeeded alone. The default is 1.
    #[schema(minimum = 1)]
    pub batch: Option<usize>,
    /// A column of the inventory. Machines with different values in it are never in flight together.
    pub by: Option<String>,
    /// The rollout halts when more machines than this have failed. The default is 0.
    pub max_failures: Option<usize>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RolloutPlan {
    /// These are in the order in which they would go.
    pub machines: Vec<PlannedMachine>,
    #[serde(flatten)]
    pub pace: Pace,
    /// These are the reasons why the rollout would have to wait.
    pub obstacles: Vec<String>,
    /// This is a digest of the machines, the pace and the fleet's files.
    pub confirmation: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedMachine {
    #[serde(flatten)]
    pub machine: Machine,
    /// This is its cell in the column `by`.
    #[schema(value_type = Option<String>)]
    pub group: Option<Text>,
    /// These are erased. The install disk comes first, and then those that the config writes.
    #[schema(value_type = Vec<String>)]
    pub disks: Vec<Text>,
    /// Without a BMC, it is restarted by the server's hook or by hand.
    pub has_bmc: bool,
}

/// The server reinstalls the machines of the plan. If the plan has changed, nothing is started.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StartRollout {
    #[serde(flatten)]
    pub plan: PlanRollout,
    /// The `confirmation` of the plan for the same fields.
    pub confirmation: String,
}

/// This is a plan as both steps work it out.
struct Draft {
    roster: Arc<Roster>,
    machines: Vec<PlannedMachine>,
    order: RolloutOrder,
    confirmation: String,
}

impl Operation for PlanRollout {
    type Reply = RolloutPlan;
    const ROUTE: Route = Route::look("/api/v1/rollout/plan", "Show what a rollout would reinstall");

    fn run(self, site: &mut Site) -> Result<RolloutPlan, Failure> {
        let draft = Draft::new(site, &self)?;
        let obstacles = draft.obstacles(site)?.into_iter().collect();
        Ok(RolloutPlan {
            machines: draft.machines,
            pace: draft.order.pace,
            obstacles,
            confirmation: draft.confirmation,
        })
    }
}

impl Operation for StartRollout {
    type Reply = RolloutStatus;
    const ROUTE: Route = Route::change("/api/v1/rollout/start", "Start the rollout of a plan");

    fn run(self, site: &mut Site) -> Result<RolloutStatus, Failure> {
        let Draft { roster, order, confirmation, .. } = Draft::new(site, &self.plan)?;
        if self.confirmation != confirmation {
            let change = "the selected machines or the fleet's files have changed since the plan was shown";
            return Err(Cause::PlanChanged.because(format!("{change}, so {NOT_STARTED}; look at it again")));
        }
        let status = site.write_confirmed(&roster, Some(&order.files), |service| service.start_rollout(&order))??;
        site.note_changed(order.machines.iter().map(|(name, _)| name));
        Ok(status)
    }
}

impl Draft {
    fn new(site: &mut Site, request: &PlanRollout) -> Result<Self, Failure> {
        request.choice.require_one()?;
        let roster = site.roster()?;
        let fleet = site.fleet()?;
        let pace = request.pace(&roster)?;
        if !fleet.definition.check_in {
            let why = "only a machine's check-in tells that it is well, and the fleet has no `checkIn: true`";
            return Err(Cause::NotInstallable.because(format!("{NOT_STARTED}: {why}")));
        }
        if site.server() == ServerPresence::Never {
            return Err(Cause::Conflict.because(format!("{NOT_STARTED}: {}", site.never_served())));
        }
        if let Some(obstacle) = site.read(&roster, |service| service.obstacle_to_a_rollout())? {
            return Err(obstacle.into());
        }
        let chosen = site.choose_rows(&roster, &request.choice, NOT_STARTED)?;
        let mut machines =
            chosen.into_iter().map(|machine| planned(&fleet, machine, &pace)).collect::<Result<Vec<_>, _>>()?;
        // The sort is stable, so machines that were named keep their order within a group.
        machines.sort_by_cached_key(|planned| (planned.group.as_deref().map(in_natural_order), planned.group.clone()));
        let order = RolloutOrder {
            machines: machines.iter().map(|planned| (planned.machine.name.clone(), planned.group.clone())).collect(),
            pace,
            files: fleet.files_digest.clone(),
        };
        let confirmation = confirmation_of(&(&order.machines, &order.pace, &order.files));
        Ok(Self { roster, machines, order, confirmation })
    }

    fn obstacles(&self, site: &mut Site) -> Result<BTreeSet<String>, Failure> {
        if site.server() != ServerPresence::Running {
            return Ok([format!("no server is running on the state in {}", site.shown_state())].into());
        }
        let note = site.read(&self.roster, |service| service.server_note())?;
        let hosts = self.order.machines.iter().filter_map(|(name, _)| self.roster.inventory.named(name));
        let to_install = hosts.filter(|host| host.install_disk.is_some());
        let reasons = to_install.filter_map(|host| note.as_ref()?.obstacle(&self.roster.definition, host));
        Ok(reasons.map(|why| format!("the server cannot install now: {why}")).collect())
    }
}

impl PlanRollout {
    fn pace(&self, roster: &Roster) -> Result<Pace, Failure> {
        let batch = self.batch.unwrap_or(1);
        if batch == 0 {
            return Err(Cause::BadRequest.because("`batch` must be at least 1"));
        }
        let by = self.by.as_deref().map(|heading| column_named(&roster.inventory, heading)).transpose()?;
        Ok(Pace { batch, by: by.map(Text::from), max_failures: self.max_failures.unwrap_or(0) })
    }
}

fn planned(fleet: &Fleet, machine: Machine, pace: &Pace) -> Result<PlannedMachine, Failure> {
    let refuse = |why: &str| Cause::NotInstallable.because(format!("{} {why}, so {NOT_STARTED}", machine.name));
    let host = fleet.inventory.named(&machine.name).filter(|_| machine.is_listed);
    let host = host.ok_or_else(|| refuse("is not in the inventory"))?;
    if let Some(why) = why_it_cannot_boot(fleet, host, &machine) {
        return Err(refuse(why));
    }
    let group = pace.by.as_deref().and_then(|column| match column {
        // A row's pool may come from its file, and not from a cell.
        "pool" => Some(host.pool.clone()),
        _ => fleet.inventory.cell(host, column).map(Text::from),
    });
    let disks = host.install_disk.iter().cloned().chain(disks_of_config(fleet, host)).collect();
    Ok(PlannedMachine { group, disks, has_bmc: fleet.bmc_of(host).is_some(), machine })
}

fn why_it_cannot_boot(fleet: &Fleet, host: &Host, machine: &Machine) -> Option<&'static str> {
    let is_live = fleet.definition.pools.get(&host.pool).is_some_and(|pool| pool.live);
    if host.install_disk.is_none() && machine.installed && !is_live {
        return Some("is installed, and has no installDisk in its row or its pool");
    }
    let has_image = fleet.definition.image_of(&host.pool, Some(host)).is_some();
    (!has_image && !is_live).then_some("has no `image` to boot")
}
