//! How the server moves a rollout on. A step is written together with the arming that it makes or ends, so the server
//! may be killed between any two.

use std::time::Duration;

use crate::fleet::Host;
use crate::machines::arming::disks_of_config;
use crate::machines::rollout::{Member, Outcome, Rollout};
use crate::machines::{Action, RolloutState, RolloutStatus, Served, Service, Stage, StoreError, Task, after};

/// What was confirmed so long ago is no longer taken as meant, as after a server has been off for weeks.
const LONGEST_STANDSTILL: Duration = Duration::from_hours(24);

/// The means are what the server's flags give a rollout.
#[derive(Clone, Copy)]
pub struct RolloutMeans {
    pub has_hook: bool,
    pub boot_deadline: Duration,
}

#[derive(Clone, PartialEq)]
pub struct RolloutProgress {
    pub status: RolloutStatus,
    /// A task stays here until its result has been written.
    pub tasks: Vec<Task>,
}

/// A pass is one look at an unfinished rollout.
pub(super) struct Pass<'s, 'a> {
    pub service: &'s mut Service<'a>,
    pub served: &'a Served,
    pub rollout: Rollout,
    means: RolloutMeans,
}

impl Service<'_> {
    /// Takes every step that can be taken now. `is_fleet_new` says that the files or images may have changed.
    pub(in crate::machines) fn advance_rollout(
        &mut self,
        means: RolloutMeans,
        is_fleet_new: bool,
    ) -> Result<Option<RolloutProgress>, StoreError> {
        let Some(served) = self.context.server.map(|server| server.served) else { return Ok(None) };
        let Some(before) = self.rollout_to_change()? else { return Ok(None) };
        // Other files may have been confirmed since this replica last looked.
        if !before.state.is_final() && self.firm_standing()?.is_behind() {
            return Ok(None);
        }
        let mut pass = Pass { service: self, served, rollout: before.clone(), means };
        if !before.state.is_final() {
            pass.advance(is_fleet_new)?;
        }
        let rollout = pass.rollout;
        if rollout != before {
            self.put_rollout(&rollout);
        }
        let task_of = |member: Member| {
            let (action, number) = member.pending?;
            Some(Task { action, number, machine: member.name, rollout: rollout.id, position: member.position })
        };
        let tasks = self.members(rollout.in_flight.iter().copied())?.into_iter().filter_map(task_of).collect();
        Ok(Some(RolloutProgress { status: self.brief_status(&rollout)?, tasks }))
    }

    /// A result counts only if the machine still waits for it.
    pub(in crate::machines) fn finish_task(
        &mut self,
        task: &Task,
        result: &Result<(), String>,
        means: RolloutMeans,
    ) -> Result<(), StoreError> {
        let Some(served) = self.context.server.map(|server| server.served) else { return Ok(()) };
        let Some(rollout) = self.rollout_to_change()?.filter(|rollout| rollout.id == task.rollout) else {
            return Ok(());
        };
        let awaits_it = |member: &Member| member.pending == Some((task.action, task.number));
        let Some(mut member) = self.member(task.position)?.filter(awaits_it) else { return Ok(()) };
        let mut pass = Pass { service: self, served, rollout, means };
        member.pending = None;
        match (result, task.action) {
            (Err(why), _) => pass.fail(member, why.clone())?,
            (Ok(()), Action::Check) => pass.move_to(member, Stage::Done, "it is ready, and passed the hook's check"),
            (Ok(()), Action::Drain) => pass.put(&member),
            (Ok(()), Action::RestartByBmc | Action::RestartByHook) => {
                member.due = Some(after(pass.service.context.now, means.boot_deadline));
                member.detail = Some("it was restarted, and has yet to boot from the network".into());
                pass.put(&member);
            }
        }
        let rollout = pass.rollout;
        self.put_rollout(&rollout);
        Ok(())
    }
}

impl Pass<'_, '_> {
    fn advance(&mut self, is_fleet_new: bool) -> Result<(), StoreError> {
        let now = self.service.context.now;
        let has_stood_still = now >= after(self.rollout.updated, LONGEST_STANDSTILL);
        if has_stood_still && self.rollout.state == RolloutState::Running {
            self.rollout.halt("it has stood still for over a day".into(), now);
        }
        if is_fleet_new || self.rollout.confirmed_files.is_some() {
            self.review_terms()?;
        }
        for member in self.service.members(self.rollout.in_flight.clone())? {
            self.follow(member)?;
        }
        if self.rollout.state == RolloutState::Halted || has_stood_still {
            self.withdraw_those_not_restarted(has_stood_still)?;
        }
        let obstacle = self.take_up_more()?;
        let has_ended = self.rollout.waiting() == 0 && self.rollout.in_flight.is_empty();
        match self.rollout.state {
            RolloutState::Running | RolloutState::Paused if has_ended => {
                self.rollout.enter(RolloutState::Done, None, now);
            }
            RolloutState::Running => self.rollout.reason = obstacle,
            _ => {}
        }
        Ok(())
    }

    /// Holds a machine that has been told to restart against its record.
    fn follow(&mut self, mut member: Member) -> Result<(), StoreError> {
        if !matches!(member.stage, Stage::Restarting | Stage::Booting) {
            return Ok(());
        }
        let now = self.service.context.now;
        let Some(host) = self.row_of(&member) else { return self.fail(member, "its row has changed".into()) };
        match member.outcome(&self.service.record_of(host)?, now) {
            Outcome::Underway if member.stage == Stage::Restarting => {
                self.rollout.move_member(&mut member, Stage::Booting, "it has booted from the network".into(), now);
                member.due = Some(after(now, self.means.boot_deadline));
                self.put(&member);
            }
            Outcome::NotBegun | Outcome::Underway => {}
            Outcome::Ready if self.means.has_hook => {
                self.begin(member, Stage::Checking, Action::Check, "it is ready, and the hook checks it");
            }
            Outcome::Ready => self.move_to(member, Stage::Done, "it is ready"),
            Outcome::Failed(why) => self.fail(member, why)?,
        }
        Ok(())
    }

    /// After a standstill, a restart that the server has yet to carry out is withdrawn too.
    fn withdraw_those_not_restarted(&mut self, has_stood_still: bool) -> Result<(), StoreError> {
        for member in self.service.members(self.rollout.in_flight.clone())? {
            let is_left_to_the_operator = member.pending.is_none() && member.due.is_none();
            let is_waiting = member.stage == Stage::Restarting && (is_left_to_the_operator || has_stood_still);
            if member.stage == Stage::Draining || is_waiting {
                self.withdraw(member)?;
            }
        }
        Ok(())
    }

    /// Restarts the drained machines, and takes up as many others as there is room for. Returns what holds that up.
    fn take_up_more(&mut self) -> Result<Option<String>, StoreError> {
        if self.rollout.confirmed_files.is_some() {
            return Ok(Some("the server has yet to read the files that were confirmed".into()));
        }
        let in_flight = self.service.members(self.rollout.in_flight.clone())?;
        let mut group = in_flight.first().map(|member| member.group.clone());
        for member in in_flight.into_iter().filter(|member| member.stage == Stage::Draining) {
            match self.cleared_row_of(&member) {
                Ok(host) if member.pending.is_none() => self.restart(member, host)?,
                Ok(_) => {}
                Err(obstacle) => return Ok(Some(obstacle)),
            }
        }
        while self.rollout.state == RolloutState::Running && self.rollout.has_room() {
            let Some(member) = self.next_waiting()? else { break };
            if !self.rollout.in_flight.is_empty() && group.as_ref() != Some(&member.group) {
                break;
            }
            group = Some(member.group.clone());
            let host = match self.cleared_row_of(&member) {
                Ok(host) => host,
                Err(obstacle) => return Ok(Some(obstacle)),
            };
            let is_due = !member.has_been_installed(&self.service.record_of(host)?);
            if is_due && self.means.has_hook && self.has_bmc(host) {
                self.begin(member, Stage::Draining, Action::Drain, "the hook drains it");
            } else {
                self.restart(member, host)?;
            }
        }
        Ok(None)
    }

    fn next_waiting(&mut self) -> Result<Option<Member>, StoreError> {
        while self.rollout.next < self.rollout.size {
            match self.service.member(self.rollout.next)? {
                Some(member) if member.stage == Stage::Waiting => return Ok(Some(member)),
                _ => self.rollout.next += 1,
            }
        }
        Ok(None)
    }

    /// This is the one place where a rollout arms a machine.
    fn restart(&mut self, mut member: Member, host: &Host) -> Result<(), StoreError> {
        let context = self.service.context;
        let mut record = self.service.record_of(host)?;
        if member.has_been_installed(&record) {
            self.move_to(member, Stage::Skipped, "it was installed while it waited");
            return Ok(());
        }
        let is_installing = record.is_erasing();
        record.remember(context.now, None, format!("taken up by rollout {}", self.rollout.id));
        record.sign(self.rollout.started_by.as_deref());
        if member.installs {
            let until = context.arm_for().map(|span| after(context.now, span));
            record.arm(
                host,
                &disks_of_config(&self.served.fleet, host),
                context.kept_partitions(host),
                until,
                context.now,
            );
            record.sign(self.rollout.started_by.as_deref());
        }
        member.note_restart(&record);
        self.service.records.put(record)?;
        if is_installing {
            self.move_to(member, Stage::Booting, "it was being installed already");
        } else if self.has_bmc(host) {
            self.begin(member, Stage::Restarting, Action::RestartByBmc, "its BMC restarts it");
        } else if self.means.has_hook {
            self.begin(member, Stage::Restarting, Action::RestartByHook, "the hook drains and restarts it");
        } else {
            self.move_to(member, Stage::Restarting, "it has no BMC, so restart it by hand");
        }
        Ok(())
    }

    fn has_bmc(&self, host: &Host) -> bool {
        self.served.fleet.bmc_of(host).is_some()
    }

    /// Puts a machine whose disk is untouched back among those that wait.
    pub(super) fn withdraw(&mut self, member: Member) -> Result<(), StoreError> {
        self.service.disarm_member(&member, "its rollout has halted")?;
        let detail = format!("it was {} when the rollout halted", member.stage.as_str());
        self.move_to(member, Stage::Waiting, &detail);
        Ok(())
    }

    fn fail(&mut self, member: Member, why: String) -> Result<(), StoreError> {
        self.service.disarm_member(&member, &format!("it has failed in rollout {}: {why}", self.rollout.id))?;
        self.move_to(member, Stage::Failed, &why);
        Ok(())
    }

    fn begin(&mut self, mut member: Member, stage: Stage, action: Action, detail: &str) {
        self.rollout.move_member(&mut member, stage, detail.into(), self.service.context.now);
        member.pending = Some((action, self.rollout.revision));
        self.put(&member);
    }

    fn move_to(&mut self, mut member: Member, stage: Stage, detail: &str) {
        self.rollout.move_member(&mut member, stage, detail.into(), self.service.context.now);
        self.put(&member);
    }

    pub(super) fn put(&mut self, member: &Member) {
        self.service.put_member(&mut self.rollout, member);
    }
}
