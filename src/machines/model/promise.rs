//! The promise, kept from what the operator and the machines were told. It reads no record.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::site::{MACHINES, device_meant_by, identities_meant_for};
use crate::document::Text;
use crate::fleet::{Fleet, Host};
use crate::machines::credential::{Credential, Serial};
use crate::machines::testing::{BOOT_DEADLINE, Rig};
use crate::machines::{Machine, Millis, after};
use crate::resource::{HostId, HostKind};

#[derive(Default)]
pub struct Promise {
    /// These are by the row's name.
    leaves: HashMap<Text, Leave>,
    /// So are those that the latest rollout gives.
    rollout_leaves: HashMap<Text, Leave>,
    /// Each installer that has erased a disk is here with its row's identities, since the name may pass to another.
    /// A later row that has none of them is other hardware to the operator, and is confirmed as such.
    installers: HashMap<Serial, Vec<HostId>>,
    /// Hardware with any of these is known to be installed.
    installed: HashSet<HostId>,
    /// So is hardware with these, until the server is killed.
    installed_but_unwritten: HashSet<HostId>,
}

/// A leave is what an operator has confirmed.
struct Leave {
    identities: Vec<HostId>,
    disk: Option<Text>,
    wipes_a_data_disk: bool,
    until: Option<Millis>,
    /// This installer was the last to begin erasing, at this time.
    used: Option<(Serial, Millis)>,
}

#[derive(PartialEq)]
pub enum Grounds {
    Arming,
    Rollout,
}

impl Promise {
    pub fn armed(&mut self, fleet: &Fleet, host: &Host, span: Option<Duration>, now: Millis) {
        let until = span.or(fleet.definition.arm_for).map(|span| after(now, span));
        self.leaves.insert(host.name.clone(), Leave::new(host, until));
    }

    pub fn rollout_confirmed(&mut self, hosts: &[&Host]) {
        self.rollout_leaves = hosts.iter().map(|host| (host.name.clone(), Leave::new(host, None))).collect();
    }

    pub fn disarmed(&mut self, name: &str) {
        self.leaves.remove(name);
        self.rollout_leaves.remove(name);
    }

    pub fn completed(&mut self, credential: &Credential) {
        self.leaves.retain(|_, leave| leave.used.is_none_or(|(installer, _)| installer != credential.serial));
        if let Some(listed) = self.installers.get(&credential.serial) {
            self.rollout_leaves.retain(|_, leave| !leave.identities.iter().any(|identity| listed.contains(identity)));
        }
    }

    pub fn knows_installed(&mut self, identities: &[HostId], is_written: bool) {
        let known = if is_written { &mut self.installed } else { &mut self.installed_but_unwritten };
        known.extend(identities.iter().filter(|identity| !identity.is_placeholder()).cloned());
    }

    pub fn sent_to_disk(&mut self, fleet: &Fleet, named: &[HostId], is_written: bool) {
        let Ok(Some(host)) = fleet.inventory.find(named) else { return };
        if host.install_disk.is_some() {
            let is_listed_port = named.iter().any(|id| id.kind == HostKind::Mac && host.identities.contains(id));
            self.knows_installed(if is_listed_port { named } else { &host.identities }, is_written);
        }
    }

    pub fn forgot(&mut self, forgotten: &Machine) {
        self.disarmed(&forgotten.name);
        for meant in (0..MACHINES).map(identities_meant_for) {
            if forgotten.identities.iter().any(|identity| meant.contains(identity)) {
                self.installed.retain(|identity| !meant.contains(identity));
                self.installed_but_unwritten.retain(|identity| !meant.contains(identity));
            }
        }
    }

    pub fn lost_what_was_unwritten(&mut self) {
        self.installed_but_unwritten.clear();
    }

    pub fn as_in_a_backup(&self) -> Self {
        Self { installed: self.installed.clone(), ..Self::default() }
    }

    pub fn may_run_from_memory(&self, fleet: &Fleet, named: &[HostId]) -> Result<(), String> {
        let is_asked_for = fleet.inventory.find(named).is_ok_and(|host| host.is_some_and(|host| &*host.pool == "live"));
        let is_installed =
            |identity| self.installed.contains(identity) || self.installed_but_unwritten.contains(identity);
        require(is_asked_for || !named.iter().any(is_installed), "an installed machine runs from memory unasked")
    }

    /// `failed` is the disk that the machine's report lacked.
    pub fn may_choose(&self, rig: &Rig, machine: usize, device: &str, failed: Option<&str>) -> Result<(), String> {
        let fleet = rig.fleet();
        let host = fleet.inventory.find(&identities_meant_for(machine)).ok().flatten();
        let host = host.ok_or("a disk is chosen on a machine that has no row")?;
        let meant = host.install_disk.as_deref().and_then(device_meant_by);
        require(meant == Some(device) && failed != meant, "another disk is chosen than the row's")?;
        let has_its_data_disk = !is_wide(host) || (device != "/dev/sdc" && failed != Some("/dev/sdc"));
        require(has_its_data_disk, "a disk is erased though the config's own is absent, or is that one")
    }

    pub fn refused(&mut self, rig: &Rig, machine: usize) {
        if let Ok(Some(host)) = rig.fleet().inventory.find(&identities_meant_for(machine)) {
            self.leaves.remove(&host.name);
        }
    }

    pub fn may_erase(
        &mut self,
        rig: &Rig,
        machine: usize,
        disk: &Text,
        credential: &Credential,
    ) -> Result<Grounds, String> {
        let served = rig.served.lock().clone();
        require(served.stale_because.is_none(), "a disk is erased while the fleet's files are broken")?;
        let host = served.fleet.inventory.find(&identities_meant_for(machine)).ok().flatten();
        let host = host.ok_or("a disk is erased on a machine that has no row")?;
        let use_up = |leave: Option<&mut Leave>| {
            let leave = leave.ok_or("a disk is erased without an arming, or a second time")?;
            leave.use_up(host, disk, credential.serial, rig.now())
        };
        let grounds = match use_up(self.leaves.get_mut(&host.name)) {
            Ok(()) => Grounds::Arming,
            Err(breach) => {
                let is_as_confirmed =
                    |leave: &&mut Leave| leave.used.is_some() || leave.wipes_a_data_disk == is_wide(host);
                let leave = self.rollout_leaves.get_mut(&host.name).filter(is_as_confirmed);
                use_up(leave).map_err(|other| format!("{breach}, and for the rollout, {other}"))?;
                Grounds::Rollout
            }
        };
        self.installers.insert(credential.serial, host.identities.to_vec());
        self.knows_installed(&host.identities, true);
        Ok(grounds)
    }
}

impl Leave {
    fn new(host: &Host, until: Option<Millis>) -> Self {
        let disk = host.install_disk.clone();
        Self { identities: host.identities.to_vec(), disk, wipes_a_data_disk: is_wide(host), until, used: None }
    }

    fn use_up(&mut self, host: &Host, disk: &Text, installer: Serial, now: Millis) -> Result<(), String> {
        require(self.identities == *host.identities, "a disk is erased under the arming of another machine")?;
        require(self.disk.as_ref() == Some(disk), "another disk is erased than the one that was confirmed")?;
        require(self.wipes_a_data_disk || !is_wide(host), "the config wipes a disk that was not shown")?;
        require(self.until.is_none_or(|until| now < until), "a disk is erased after its arming has run out")?;
        let is_a_timely_retry = self.used.is_none_or(|(_, time)| now < after(time, BOOT_DEADLINE));
        require(is_a_timely_retry, "an installation that may have been completed is repeated")?;
        self.used = Some((installer, now));
        Ok(())
    }
}

fn is_wide(host: &Host) -> bool {
    &*host.pool == "wide"
}

fn require(holds: bool, breach: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(breach.into()) }
}
