//! The model's rollouts: the operator's commands, and the server's tasks, whose results a kill may lose.

use super::World;
use super::site::{MACHINES, identities_meant_for};
use crate::machines::{Action, Pace, RolloutOrder, RolloutState};

impl World<'_> {
    pub(super) fn rollout_command(&mut self) {
        match self.random.u32(..10) {
            0..5 => self.start_rollout(),
            5 if matches!(self.rig.command(|service| service.pause_rollout()), Ok(Ok(_))) => {
                self.log.push("rollout pause".into());
            }
            6..9 if matches!(self.rig.command(|service| service.resume_rollout()), Ok(Ok(_))) => {
                self.log.push("rollout resume".into());
            }
            9 if matches!(self.rig.command(|service| service.cancel_rollout()), Ok(Ok(_))) => {
                self.log.push("rollout cancel".into());
                self.promise.rollout_confirmed(&[]);
            }
            _ => {}
        }
    }

    /// Does one of the tasks that the server has, and checks that the rollout keeps its pace.
    pub(super) fn rollout_task(&mut self) -> Result<(), String> {
        self.rig.tracker.work_off();
        let Some(progress) = self.rig.tracker.follow_rollout().borrow().clone() else { return Ok(()) };
        let status = &progress.status;
        let most = if status.counts.done == 0 { 1 } else { status.pace.batch };
        if status.counts.in_flight > most || (status.state == RolloutState::Done && status.counts.waiting > 0) {
            return Err(format!("the rollout is out of step: {status:?}"));
        }
        let Some(task) = self.random.choice(progress.tasks) else { return Ok(()) };
        self.log.push(format!("the server does {task:?}"));
        let fleet = self.rig.fleet();
        let is_meant = |machine: &usize| {
            let row = fleet.inventory.find(&identities_meant_for(*machine));
            row.is_ok_and(|row| row.is_some_and(|row| row.name == task.machine))
        };
        if let Some(machine) = (0..MACHINES).find(is_meant).filter(|_| task.action == Action::RestartByHook) {
            self.power_on(machine)?;
        }
        match self.random.u32(..10) {
            0 => self.kill(),
            1 => _ = self.rig.finish_task(task, Err("the hook failed".into())),
            _ => _ = self.rig.finish_task(task, Ok(())),
        }
        Ok(())
    }

    fn start_rollout(&mut self) {
        let files = self.rig.files.clone();
        let hosts: Vec<_> = files.inventory.hosts.iter().filter(|_| self.random.u32(..4) > 0).collect();
        let order = RolloutOrder {
            machines: hosts.iter().map(|host| (host.name.clone(), None)).collect(),
            pace: Pace { batch: self.random.usize(1..3), by: None, max_failures: self.random.usize(..3) },
            files: files.files_digest.clone(),
        };
        let started = self.rig.command(|service| {
            service.confirm_files(&order.files, None)?;
            service.start_rollout(&order)
        });
        if matches!(started, Ok(Ok(_))) {
            self.log.push(format!("rollout start {:?} {:?}", order.machines, order.pace));
            self.promise.rollout_confirmed(&hosts);
        }
    }
}
