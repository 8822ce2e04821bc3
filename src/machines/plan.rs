//! What a machine that boots from the network is to do. This is the one place that decides it, and it does no I/O.

#[cfg(test)]
mod tests;

use super::identity::{Doubt, differ_in, includes, of_kind};
use super::record::Record;
use super::{BootedImage, MachineIdentity};
use crate::document::Text;
use crate::fleet::{Definition, Host, Inventory, PoolDefinition, Strangers};
use crate::refusal::{Reason, Refusal};
use crate::resource::HostKind;

#[derive(Debug, Clone, PartialEq)]
pub enum BootPlan {
    /// It goes on to the firmware's next boot device. The refusal says why, and is the answer if it wants a pointer.
    Disk(Refusal),
    /// It asks again.
    Wait(Refusal),
    /// It runs its pool's image from memory, and applies its config.
    Live,
    /// It boots an installer, which erases this disk.
    Install { disk: Text },
    /// It boots a live system that reports its hardware, writes nothing and restarts.
    Inspect,
}

/// A boot request is one to the boot port, with all that the server knows of it before it reads a record.
#[derive(Debug, Clone)]
pub struct BootRequest {
    pub identity: MachineIdentity,
    /// This is the image that the machine would boot, or the reason why it cannot boot one now.
    pub image: Result<BootedImage, Refusal>,
    /// Some image is ready in which the machine could be inspected.
    pub can_be_inspected: bool,
    /// `--require-host` is set.
    pub needs_a_row: bool,
    /// Its boot loader can read neither the UUID nor the serial number, by which a machine's other ports are known.
    pub tells_only_its_port: bool,
}

/// The past is what the records say of the machine. An arming in it has not lapsed.
#[derive(Default)]
pub(super) struct Past {
    pub record: Record,
    /// Some record says that this hardware has a system on its disk.
    pub is_installed: bool,
    /// The machine has no row, and is taken for another port of the one with this name.
    pub port_of: Option<Text>,
}

pub(super) struct Case<'a> {
    pub definition: &'a Definition,
    pub inventory: &'a Inventory,
    pub request: &'a BootRequest,
    /// There is none if the records cannot be read.
    pub past: Option<&'a Past>,
    /// This is why the server installs nothing just now.
    pub hold: Option<&'a str>,
}

const UNREADABLE: &str = "the server cannot read its records (see /readyz)";

pub(super) fn decide(case: &Case<'_>) -> BootPlan {
    let identity = &case.request.identity;
    if identity.named.is_empty() {
        return BootPlan::Wait(Reason::HostRequired.because("the request names no machine; chain to /boot.ipxe"));
    }
    if let Some(refusal) = identity.refusal(case.definition) {
        return case.in_doubt(refusal);
    }
    if case.is_to_be_inspected() {
        return BootPlan::Inspect;
    }
    match identity.host(case.inventory) {
        Some(host) => match &host.install_disk {
            Some(disk) => case.with_a_disk(host, disk),
            None if is_always_live(case.definition, case.inventory, identity) => case.once_ready(BootPlan::Live),
            None => case.without_a_disk(),
        },
        None => case.without_a_row(),
    }
}

/// Whether the machine runs from memory whatever its record says, because its own row's pool asks for that.
pub(super) fn is_always_live(definition: &Definition, inventory: &Inventory, identity: &MachineIdentity) -> bool {
    let is_live = |host: &Host| definition.pools.get(&host.pool).is_some_and(|pool| pool.live);
    identity.refusal(definition).is_none() && identity.host(inventory).is_some_and(is_live)
}

impl Case<'_> {
    /// No machine waits for an inspection. One that cannot have it now does as it would have done.
    fn is_to_be_inspected(&self) -> bool {
        let Some(past) = self.past else { return false };
        let identity = &self.request.identity;
        let is_a_stranger =
            identity.row.is_none() && self.default_pool().is_none() && past.port_of.is_none() && !past.is_installed;
        let is_new =
            self.definition.strangers == Strangers::Inspect && is_a_stranger && past.record.was_never_inspected();
        let is_possible = self.request.can_be_inspected && self.hold.is_none() && identity.doubt.is_none();
        is_possible && (is_new || past.record.is_to_be_inspected())
    }

    fn default_pool(&self) -> Option<&PoolDefinition> {
        self.definition.pools.get(self.definition.default_pool.as_ref().filter(|_| !self.request.needs_a_row)?)
    }

    fn with_a_disk(&self, host: &Host, disk: &Text) -> BootPlan {
        let name = &host.name;
        let Some(Past { record, .. }) = self.past else { return self.to_disk(UNREADABLE) };
        if record.arming.is_none() {
            let lapse = record.lapse.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            return disk_plan(format!("{name} is not armed, so it boots from its disk{lapse}"));
        }
        let obstacle = record.obstacle_to_installing(host).or_else(|| self.doubt_about_hardware(host, record));
        match obstacle.as_deref().or(self.hold) {
            Some(why) => disk_plan(format!("{name} is armed, but boots from its disk: {why}")),
            None => self.once_ready(BootPlan::Install { disk: disk.clone() }),
        }
    }

    /// Blades can share a serial number, so another port must not come with another UUID than the listed ports did.
    fn doubt_about_hardware(&self, host: &Host, record: &Record) -> Option<String> {
        let identity = &self.request.identity;
        let is_listed_port = of_kind(&identity.named, HostKind::Mac).any(|mac| includes(&host.identities, mac));
        let is_other_board = !is_listed_port && differ_in(HostKind::Uuid, &identity.named, &record.aliases);
        identity.doubt_text().or_else(|| is_other_board.then(|| "its listed ports came with another UUID".into()))
    }

    fn without_a_disk(&self) -> BootPlan {
        match self.past {
            None => self.to_disk(UNREADABLE),
            Some(past) if past.is_installed => self.to_disk(
                "it is installed, and its row has no installDisk. To run from memory, its pool needs `live: true`",
            ),
            Some(_) => self.once_ready(BootPlan::Live),
        }
    }

    fn without_a_row(&self) -> BootPlan {
        let Some(past) = self.past else { return self.to_disk(UNREADABLE) };
        if let Some(name) = &past.port_of {
            return self.to_disk(&format!("it is another port of {name}, which the inventory does not list"));
        }
        if past.is_installed {
            let advice = "correct or add its row, or `machines forget` it";
            return self.to_disk(&format!("it is installed, and the inventory has no row for it; {advice}"));
        }
        let name = self.request.identity.name();
        let unknown = format!("the inventory has no machine with {name}");
        if self.request.tells_only_its_port && self.inventory.hosts.iter().any(|host| host.install_disk.is_some()) {
            let why = "its GRUB cannot tell whether this is another port of an installed machine";
            return BootPlan::Disk(Reason::UnknownHost.because(format!("{unknown}, so it boots from its disk: {why}")));
        }
        match (self.default_pool(), self.definition.strangers) {
            (Some(pool), _) if pool.install_disk.is_none() => self.once_ready(BootPlan::Live),
            (Some(_), _) => disk_plan(format!("{name} is not armed, so it boots from its disk: it has no row")),
            (None, Strangers::Wait) => BootPlan::Wait(Reason::UnknownHost.because(unknown + "; add a row for it")),
            (None, Strangers::Disk | Strangers::Inspect) => {
                BootPlan::Disk(Reason::UnknownHost.because(unknown + ", so it boots from its disk"))
            }
        }
    }

    /// A machine that can have no system on its disk has nowhere to go, so it waits for its row to be corrected.
    fn in_doubt(&self, refusal: Refusal) -> BootPlan {
        let identity = &self.request.identity;
        let other = match &identity.doubt {
            Some(Doubt::AlsoNames(name)) => self.inventory.named(name),
            _ => None,
        };
        let mut rows = identity.host(self.inventory).into_iter().chain(other);
        if rows.any(|host| host.install_disk.is_some()) || self.past.is_none_or(|past| past.is_installed) {
            let detail = format!("{} boots from its disk: {}", identity.name(), refusal.detail);
            return BootPlan::Disk(refusal.reason.because(detail));
        }
        BootPlan::Wait(refusal)
    }

    fn once_ready(&self, plan: BootPlan) -> BootPlan {
        match &self.request.image {
            Ok(_) => plan,
            Err(refusal) => BootPlan::Wait(refusal.clone()),
        }
    }

    fn to_disk(&self, why: &str) -> BootPlan {
        disk_plan(format!("{} boots from its disk: {why}", self.request.identity.name()))
    }
}

fn disk_plan(detail: String) -> BootPlan {
    BootPlan::Disk(Reason::NotArmed.because(detail))
}
