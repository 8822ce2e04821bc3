//! The model's machines, from power-on to their check-in.

use super::promise::Grounds;
use super::site::{DISKS, hardware, report};
use super::{Running, World};
use crate::document::Text;
use crate::machines::credential::{Credential, Purpose};
use crate::machines::{BootPlan, Channel, Intent, Receipt};
use crate::refusal::Reason;
use crate::resource::HostId;

impl World<'_> {
    /// The firmware tries each card in turn, and then the disk.
    pub(super) fn power_on(&mut self, machine: usize) -> Result<(), String> {
        self.running[machine] = Running::Nothing;
        let first_card = self.random.usize(..2);
        for card in [first_card, 1 - first_card] {
            let named = hardware(machine, card);
            let intent = if self.random.u32(..10) == 0 { Intent::Look } else { Intent::Script };
            let (plan, _) = self.rig.plan(&named, intent);
            self.log.push(format!("machine {machine} asks through card {card}, as a {intent:?}: {plan:?}"));
            match plan {
                _ if intent == Intent::Look => return Ok(()),
                BootPlan::Wait(_) => return Ok(()),
                BootPlan::Disk(why) => {
                    self.counts.kept_from_memory += u64::from(why.detail.contains("it is installed"));
                    self.promise.sent_to_disk(&self.rig.fleet(), &named, self.fault.is_none());
                }
                BootPlan::Live => {
                    self.counts.ran_from_memory += 1;
                    self.running[machine] = Running::Loading(named.clone());
                    return self.promise.may_run_from_memory(&self.rig.fleet(), &named);
                }
                BootPlan::Install { .. } | BootPlan::Inspect => {
                    self.running[machine] = Running::Loading(named);
                    return Ok(());
                }
            }
        }
        self.running[machine] = self.pointers[machine].take().map_or(Running::Nothing, Running::FirstBoot);
        Ok(())
    }

    pub(super) fn go_on(&mut self, machine: usize) -> Result<(), String> {
        self.running[machine] = match self.running[machine].clone() {
            Running::Nothing => return self.power_on(machine),
            Running::Loading(named) => self.fetch_live_config(&named),
            Running::Installer(disk, credential) => self.ask_to_erase(machine, disk, credential)?,
            Running::Inspector(credential) => match self.rig.send_hardware(&credential, &report(machine, None)) {
                Ok(Some(_)) => return Err("an inspector is told to erase a disk".into()),
                Ok(None) => {
                    self.counts.inspected += 1;
                    Running::Nothing
                }
                Err(_) => Running::Nothing,
            },
            Running::Writing(credential) => match self.rig.report(&credential, self.random.u32(..5) > 0) {
                Ok(Receipt::Recorded) => {
                    self.counts.completed += 1;
                    self.promise.completed(&credential);
                    // The answer may be lost on the way, and the report is then sent again.
                    if self.random.bool() { Running::Nothing } else { Running::Writing(credential) }
                }
                Ok(_) => Running::Nothing,
                Err(_) => Running::Writing(credential),
            },
            Running::FirstBoot(pointer) => {
                let credential = self.rig.check_in_credential(&pointer);
                self.rig.see_download(&credential);
                Running::System(credential)
            }
            Running::System(credential) => match self.rig.report(&credential, true) {
                Ok(_) => Running::Nothing,
                Err(_) => Running::System(credential),
            },
        };
        self.log.push(format!("machine {machine} goes on"));
        Ok(())
    }

    fn fetch_live_config(&self, named: &[HostId]) -> Running {
        let Some(machine) = self.rig.identify(named, Channel::Boot).primary().cloned() else { return Running::Nothing };
        let (plan, serial) = self.rig.plan(std::slice::from_ref(&machine), Intent::LiveConfig);
        let credential = |purpose| Credential { purpose, machine: machine.clone(), serial, config: None };
        match plan {
            BootPlan::Install { disk } => Running::Installer(disk, credential(Purpose::Install)),
            BootPlan::Inspect => Running::Inspector(credential(Purpose::Inspect)),
            BootPlan::Live => Running::FirstBoot(machine),
            BootPlan::Disk(_) | BootPlan::Wait(_) => Running::Nothing,
        }
    }

    /// Some installers are the first release's, which report no hardware.
    fn ask_to_erase(&mut self, machine: usize, disk: Text, credential: Credential) -> Result<Running, String> {
        let failed = DISKS.get(self.random.usize(..8)).copied();
        let answer = match self.random.u32(..4) {
            0 => self.rig.last_check(&credential).map(|()| None),
            _ => self.rig.send_hardware(&credential, &report(machine, failed)),
        };
        self.log.push(format!("machine {machine} lacks {failed:?}, and asks to erase {disk}: {answer:?}"));
        match answer {
            Ok(device) => {
                self.counts.erased += 1;
                device.map_or(Ok(()), |device| self.promise.may_choose(&self.rig, machine, &device, failed))?;
                let grounds = self.promise.may_erase(&self.rig, machine, &disk, &credential)?;
                self.counts.erased_in_rollouts += u64::from(grounds == Grounds::Rollout);
                self.pointers[machine] = Some(credential.machine.clone());
                Ok(Running::Writing(credential))
            }
            Err(refusal) if refusal.reason == Reason::HardwareRefused => {
                self.counts.refused += 1;
                self.promise.refused(&self.rig, machine);
                Ok(Running::Nothing)
            }
            Err(refusal) if refusal.reason.code() >= 500 => Ok(Running::Installer(disk, credential)),
            Err(_) => Ok(Running::Nothing),
        }
    }
}
