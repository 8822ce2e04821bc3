//! What each task takes, whatever the protocol.

use std::time::Duration;

use tokio::time::sleep;

use super::{BmcError, Power};
use crate::fleet::BmcTarget;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Status,
    Verify,
    On,
    Off,
    Cycle,
    BootFromNetwork,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Steady(Power),
    /// The machine is on its way to this.
    Changing(Power),
}

impl Task {
    pub fn changes_something(self) -> bool {
        !matches!(self, Self::Status | Self::Verify)
    }
}

/// A controller lasts for one call to one BMC.
pub trait Controller {
    fn target(&self) -> &BmcTarget;

    /// Logs in, finds the system and reads its power.
    async fn open(&mut self) -> Result<Reading, BmcError>;

    async fn read_power(&mut self) -> Result<Reading, BmcError>;

    /// Fails if the system is not the row's machine.
    async fn check_identity(&mut self) -> Result<(), BmcError>;

    /// Returns false if the BMC will take the setting only once the machine is off.
    async fn set_network_boot(&mut self) -> Result<bool, BmcError>;

    /// Asks for the change, and does not wait for it.
    async fn switch(&mut self, wanted: Power) -> Result<(), BmcError>;

    /// Returns false, and does nothing, if the BMC cannot restart a machine in one step.
    async fn restart(&mut self) -> Result<bool, BmcError>;

    /// Whether a change of power was asked for, and not clearly refused.
    fn has_touched_power(&self) -> bool;

    async fn close(self);

    /// Returns the power afterwards.
    async fn perform(&mut self, task: Task) -> Result<Power, BmcError> {
        let reading = self.open().await?;
        if task != Task::Status {
            self.check_identity().await?;
        }
        let mut power = match reading {
            Reading::Changing(_) if task.changes_something() => self.wait_until(|_| true).await?,
            Reading::Changing(power) | Reading::Steady(power) => power,
        };
        if task == Task::BootFromNetwork && !self.set_network_boot().await? {
            power = self.bring(power, Power::Off).await?;
            if !self.set_network_boot().await? {
                let endpoint = self.target().address.endpoint();
                return Err(BmcError::new(format!("{endpoint} takes no network boot, and the machine is now off")));
            }
        }
        match task {
            Task::Status | Task::Verify => Ok(power),
            Task::On => self.bring(power, Power::On).await,
            Task::Off => self.bring(power, Power::Off).await,
            Task::Cycle | Task::BootFromNetwork => {
                if power == Power::On && self.restart().await? {
                    return Ok(Power::On);
                }
                power = self.bring(power, Power::Off).await?;
                self.bring(power, Power::On).await
            }
        }
    }

    /// Many BMCs refuse a change to the power that a machine already has.
    async fn bring(&mut self, from: Power, to: Power) -> Result<Power, BmcError> {
        if from == to {
            return Ok(to);
        }
        self.switch(to).await?;
        self.wait_until(|power| power == to).await
    }

    /// Only the call's deadline ends the wait.
    async fn wait_until(&mut self, is_reached: impl Fn(Power) -> bool) -> Result<Power, BmcError> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.read_power().await? {
                Reading::Steady(power) if is_reached(power) => return Ok(power),
                _ => sleep(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
