//! Arming machines, in two steps: the plan is shown, and then confirmed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Cause, Choice, Failure, Operation, Route, Site, check_confirmation, confirmation_of, with_columns};
use crate::document::Text;
use crate::fleet::{Fleet, FleetVersion, Host, Roster};
use crate::machines::{Machine, Order, ServerPresence, disks_of_config};
use crate::resource::duration;

/// It arms nothing. Send its `confirmation` back, with the same selection, to arm exactly these machines.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlanInstall {
    #[serde(flatten)]
    pub choice: Choice,
    /// Nobody will judge the plan, so it is to hold even if a machine becomes known as installed meanwhile.
    #[serde(default)]
    pub unattended: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallPlan {
    pub machines: Vec<Erasure>,
    /// These are the reasons why the server would not install the machines now, though they were armed.
    pub obstacles: Vec<String>,
    /// This is why the state may not be the server's.
    pub doubt: Option<String>,
    /// A `v1alpha1` fleet lets a command on its state directory go on despite a doubt, or without being asked.
    pub is_lenient: bool,
    /// This is a digest of the machines, their rows and their disks.
    pub confirmation: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Erasure {
    #[serde(flatten)]
    pub machine: Machine,
    /// The install disk comes first, and then those that the config writes.
    #[schema(value_type = Vec<String>)]
    pub disks: Vec<Text>,
    /// These are its identities, such as `mac=52:54:00:00:00:01`, separated by spaces.
    pub identity: String,
}

/// The next network boot of each machine erases its disks, once. If the plan has changed, nothing is armed.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Install {
    #[serde(flatten)]
    pub choice: Choice,
    /// The `confirmation` of the plan for the same selection.
    pub confirmation: String,
    /// As in the plan.
    #[serde(default)]
    pub unattended: bool,
    /// How long the armings last, such as `2h`. The default is the fleet's `armFor`.
    #[serde(rename = "for")]
    pub span: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Armed {
    pub machines: Vec<Erasure>,
}

/// This is a plan as both steps work it out.
pub(super) struct Draft {
    pub roster: Arc<Roster>,
    pub machines: Vec<Machine>,
    pub orders: Vec<Order>,
    /// This is the first error in the fleet's files.
    pub broken: Option<String>,
    /// This is the digest of those files, unless they are broken.
    pub files: Option<Text>,
    confirmation: String,
}

impl Operation for PlanInstall {
    type Reply = InstallPlan;
    const ROUTE: Route = Route::look("/api/v1/install", "Show what arming would erase");

    fn run(self, site: &mut Site) -> Result<InstallPlan, Failure> {
        let draft = Draft::new(site, &self.choice, self.unattended)?;
        Ok(InstallPlan {
            obstacles: draft.obstacles(site)?.into_iter().collect(),
            doubt: (site.server() == ServerPresence::Never).then(|| site.never_served()),
            is_lenient: draft.roster.definition.version == FleetVersion::V1alpha1,
            machines: erasures(draft.machines, &draft.orders),
            confirmation: draft.confirmation,
        })
    }
}

impl Operation for Install {
    type Reply = Armed;
    const ROUTE: Route = Route::change("/api/v1/install", "Arm the machines of a plan");

    fn run(self, site: &mut Site) -> Result<Armed, Failure> {
        let span = self.span()?;
        let Draft { roster, orders, files, .. } = self.confirmed(site)?;
        let armed = site.write_confirmed(&roster, files.as_deref(), |service| service.arm(&orders, span))?;
        site.note_changed(armed.iter().map(|machine| &machine.name));
        Ok(Armed { machines: erasures(with_columns(armed, &roster), &orders) })
    }
}

impl Install {
    pub(super) fn span(&self) -> Result<Option<Duration>, Failure> {
        let span = self.span.as_deref().map(duration).transpose();
        span.map_err(|cause| Cause::BadRequest.because(format!("`for`: {cause}")))
    }

    /// Returns the plan, if it is still the one that was confirmed.
    pub(super) fn confirmed(&self, site: &mut Site) -> Result<Draft, Failure> {
        let draft = Draft::new(site, &self.choice, self.unattended)?;
        check_confirmation(&self.confirmation, &draft.confirmation, "nothing is armed")?;
        Ok(draft)
    }
}

impl Draft {
    fn new(site: &mut Site, choice: &Choice, unattended: bool) -> Result<Self, Failure> {
        choice.require_one()?;
        let roster = site.roster()?;
        let machines = site.choose_rows(&roster, choice, "nothing is armed")?;
        let hosts = machines.iter().map(|machine| installable(&roster, machine)).collect::<Result<Vec<_>, _>>()?;
        let fleet = site.fleet();
        let orders: Vec<_> = hosts.iter().map(|host| order(fleet.as_deref().ok(), host)).collect();
        let each: Vec<_> =
            machines.iter().zip(&orders).map(|(machine, order)| at_stake(machine, order, unattended)).collect();
        let confirmation = confirmation_of(&(fleet.is_ok(), each));
        let files = fleet.as_ref().ok().map(|fleet| fleet.files_digest.clone());
        Ok(Self { roster, machines, orders, files, broken: fleet.err().map(|failure| failure.detail), confirmation })
    }

    /// Returns each reason why the server would not install these machines now.
    fn obstacles(&self, site: &mut Site) -> Result<BTreeSet<String>, Failure> {
        let mut obstacles = BTreeSet::new();
        if let Some(error) = &self.broken {
            obstacles.insert(format!(
                "the server cannot install while the fleet's files are broken, and the disks that the configs write \
                 cannot be listed: {error}"
            ));
        }
        match site.server() {
            ServerPresence::Never => {}
            ServerPresence::Stopped => {
                obstacles.insert(format!("no server is running on the state in {}", site.shown_state()));
            }
            ServerPresence::Running => {
                if let Some(files) = &self.files
                    && site.read(&self.roster, |service| service.do_replicas_lack(files))?
                {
                    obstacles.insert("no replica has read these files yet".into());
                }
                let note = site.read(&self.roster, |service| service.server_note())?;
                let hosts = self.orders.iter().filter_map(|order| self.roster.inventory.named(&order.name));
                let reasons = hosts.filter_map(|host| note.as_ref()?.obstacle(&self.roster.definition, host));
                obstacles.extend(reasons.map(|why| format!("the server cannot install now: {why}")));
            }
        }
        Ok(obstacles)
    }
}

fn installable<'a>(roster: &'a Roster, machine: &Machine) -> Result<&'a Host, Failure> {
    let name = &machine.name;
    let detail = match roster.inventory.named(name).filter(|_| machine.is_listed) {
        Some(host) if host.install_disk.is_some() => return Ok(host),
        Some(_) => format!("{name} has no installDisk in its row or its pool, so nothing is armed"),
        None => format!("{name} is not in the inventory, so nothing is armed; add its row first"),
    };
    Err(Cause::NotInstallable.because(detail))
}

/// Without the configs, only the install disk is confirmed, and the server voids the arming if a config writes another.
fn order(fleet: Option<&Fleet>, host: &Host) -> Order {
    let disks = fleet.and_then(|fleet| Some(disks_of_config(fleet, fleet.inventory.named(&host.name)?)));
    Order { name: host.name.clone(), disks_of_config: disks.unwrap_or_default() }
}

/// The state is left out, since a machine that waits to be armed keeps asking. Whether it has a system to lose counts
/// only if somebody weighs that: a script would otherwise fail by chance, whenever a machine boots at that moment.
fn at_stake(machine: &Machine, order: &Order, unattended: bool) -> Value {
    let Machine { name, pool, identities, columns, install_disk, kept_partitions, installed, .. } = machine;
    let installed = (!unattended).then_some(installed);
    json!([name, pool, identities, columns, install_disk, kept_partitions, order.disks_of_config, installed])
}

pub(super) fn erasures(machines: Vec<Machine>, orders: &[Order]) -> Vec<Erasure> {
    let erasure = |(machine, order): (Machine, &Order)| Erasure {
        disks: machine.install_disk.iter().chain(&order.disks_of_config).cloned().collect(),
        identity: machine.identities_text(),
        machine,
    };
    machines.into_iter().zip(orders).map(erasure).collect()
}
