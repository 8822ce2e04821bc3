//! The task that does what a rollout needs outside the records: it calls BMCs and runs the hook.

mod hook;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;
use tracing::{error, info, warn};

pub use self::hook::Hook;
use self::hook::Phase;
use crate::bmc::{BmcError, Bmcs};
use crate::document::Text;
use crate::fleet::{BmcTarget, Fleet};
use crate::machines::{Action, RolloutProgress, RolloutState, RolloutStatus, Stage, Task, Tracker};
use crate::netboot::iso::issue_for_bmc;
use crate::runtime::supervisor::TaskResult;

const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(1);

pub(super) struct Driver {
    pub tracker: Arc<Tracker>,
    pub bmcs: Arc<Bmcs>,
    pub hook: Option<Hook>,
}

impl Driver {
    /// A task is started once in a process. One that a stopped server left without a result is started again.
    pub async fn keep_driving(self: Arc<Self>) -> TaskResult {
        let mut news = self.tracker.follow_rollout();
        let mut running = JoinSet::new();
        let mut latest = HashMap::<Text, (Task, AbortHandle)>::new();
        let mut logged = None;
        loop {
            let progress = news.borrow_and_update().clone();
            latest.retain(|_, (task, handle)| {
                let is_wanted = progress.as_ref().is_some_and(|progress| is_in_flight(task, progress));
                if !is_wanted {
                    handle.abort();
                }
                is_wanted
            });
            for task in progress.iter().flat_map(|progress| &progress.tasks) {
                // The hook that restarted a machine may still be running when that machine is ready.
                let is_next = |(earlier, handle): &(Task, AbortHandle)| earlier != task && handle.is_finished();
                if latest.get(&task.machine).is_none_or(is_next) {
                    let handle = running.spawn(self.clone().carry_out(task.clone()));
                    latest.insert(task.machine.clone(), (task.clone(), handle));
                }
            }
            if let Some(progress) = progress {
                log_news(logged.as_ref(), &progress.status);
                logged = Some(progress.status);
            }
            tokio::select! {
                changed = news.changed() => changed?,
                Some(ended) = running.join_next() => match ended {
                    Err(error) if error.is_panic() => return Err(error.into()),
                    _ => {}
                },
            }
        }
    }

    async fn carry_out(self: Arc<Self>, task: Task) {
        let result = self.act(&task).await;
        while self.tracker.finish_task(task.clone(), result.clone()).await.is_err() {
            sleep(PAUSE_BETWEEN_TRIES).await;
        }
    }

    async fn act(&self, task: &Task) -> Result<(), String> {
        match task.action {
            Action::Drain => {
                // A machine that cannot be restarted is better left in service.
                let bmc = self.bmc_of(task)?;
                let verified = match self.fleet_with_media_for(task) {
                    Some(_) => self.bmcs.verify_media(&bmc).await,
                    None => self.bmcs.verify(&bmc).await,
                };
                verified.map_err(|error| error.to_string())?;
                self.run_hook(Phase::Before, task).await
            }
            Action::RestartByBmc => match self.restart(task).await? {
                // The machine's own requests will tell, or else the deadline.
                Err(error) if error.may_have_restarted() => {
                    warn!(machine = &*task.machine, %error, "it is not known whether the machine has restarted");
                    Ok(())
                }
                result => result.map_err(|error| error.to_string()),
            },
            Action::RestartByHook => self.run_hook(Phase::Before, task).await,
            Action::Check => self.run_hook(Phase::After, task).await,
        }
    }

    /// The outer error comes before the BMC is asked.
    async fn restart(&self, task: &Task) -> Result<Result<(), BmcError>, String> {
        let bmc = self.bmc_of(task)?;
        let Some(fleet) = self.fleet_with_media_for(task) else { return Ok(self.bmcs.boot_from_network(&bmc).await) };
        let iso = loop {
            let fleet = fleet.clone();
            let name = task.machine.clone();
            let made = self.tracker.write(move |service| match fleet.inventory.named(&name) {
                Some(host) => issue_for_bmc(service, &fleet, host),
                None => Ok(Err("its row has left the inventory".into())),
            });
            match made.await {
                Ok(iso) => break iso.map_err(|why| format!("it can have no ISO: {why}"))?,
                Err(_) => sleep(PAUSE_BETWEEN_TRIES).await,
            }
        };
        Ok(self.bmcs.boot_from_media(&bmc, &iso).await)
    }

    /// There is none unless the machine's pool has `boot: media`.
    fn fleet_with_media_for(&self, task: &Task) -> Option<Arc<Fleet>> {
        let fleet = self.tracker.fleet()?;
        fleet.definition.boots_from_media(fleet.inventory.named(&task.machine)?).then_some(fleet)
    }

    fn bmc_of(&self, task: &Task) -> Result<BmcTarget, String> {
        let fleet = self.tracker.fleet();
        let target = fleet.as_ref().and_then(|fleet| fleet.bmc_of(fleet.inventory.named(&task.machine)?));
        target.unwrap_or_else(|| Err("its row no longer has a BMC".into()))
    }

    async fn run_hook(&self, phase: Phase, task: &Task) -> Result<(), String> {
        let hook = self.hook.as_ref().ok_or("the server no longer has --rollout-hook")?;
        let name = task.machine.clone();
        let find = || {
            let name = name.clone();
            self.tracker.read(move |service| {
                let mut found = service.find(&name)?;
                if let Some(machine) = &mut found {
                    machine.add_columns(service.context().inventory, |_| true);
                }
                Ok(found)
            })
        };
        let machine = loop {
            match find().await {
                Ok(machine) => break machine.ok_or("its row has left the inventory")?,
                Err(_) => sleep(PAUSE_BETWEEN_TRIES).await,
            }
        };
        let hide = |text: &str| self.tracker.fleet().map(|fleet| fleet.without_secrets(text)).unwrap_or_default();
        hook.run(phase, task, &machine, hide).await
    }
}

fn is_in_flight(task: &Task, progress: &RolloutProgress) -> bool {
    let mut machines = progress.status.machines.iter().filter(|machine| machine.stage != Stage::Failed);
    task.rollout == progress.status.id && machines.any(|machine| machine.name == task.machine)
}

fn log_news(before: Option<&RolloutStatus>, now: &RolloutStatus) {
    // One that had ended before this server started is no news.
    if before.is_none() && now.state.is_final() {
        return;
    }
    let before = before.filter(|before| before.id == now.id);
    let rollout = now.id;
    let known = before.iter().flat_map(|before| &before.machines);
    let stages: HashMap<_, _> = known.map(|machine| (&machine.name, machine.stage)).collect();
    for machine in now.machines.iter().filter(|machine| stages.get(&machine.name) != Some(&machine.stage)) {
        let detail = machine.detail.as_deref();
        match machine.stage {
            Stage::Failed => warn!(rollout, machine = &*machine.name, detail, "a machine has failed in a rollout"),
            stage => info!(rollout, machine = &*machine.name, stage = stage.as_str(), detail, "a rollout goes on"),
        }
    }
    if before.is_some_and(|before| before.state == now.state && before.reason == now.reason) {
        return;
    }
    let reason = now.reason.as_deref();
    let started_by = now.started_by.as_deref();
    let done = now.counts.done;
    let total = now.counts.total;
    match now.state {
        RolloutState::Halted => error!(rollout, started_by, done, total, reason, "a rollout has halted"),
        state => info!(rollout, started_by, done, total, reason, "a rollout is {}", state.as_str()),
    }
}
