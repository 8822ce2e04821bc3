//! What each task takes, whatever the protocol.

use std::time::Duration;

use tokio::time::sleep;

use super::{BmcError, Media, Power};
use crate::fleet::BmcTarget;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task<'a> {
    Status,
    Verify,
    On,
    Off,
    Cycle,
    BootFromNetwork,
    VerifyMedia,
    BootFromMedia(&'a Media),
    /// This takes out the ISO that has this mark in its URL.
    Eject(&'a str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Network,
    Cd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Steady(Power),
    /// The machine is on its way to this.
    Changing(Power),
}

impl Task<'_> {
    pub fn changes_something(self) -> bool {
        !matches!(self, Self::Status | Self::Verify | Self::VerifyMedia)
    }

    fn boot_device(self) -> Option<Device> {
        match self {
            Self::BootFromNetwork => Some(Device::Network),
            Self::BootFromMedia(_) => Some(Device::Cd),
            _ => None,
        }
    }
}

impl Device {
    pub fn boot(self) -> &'static str {
        match self {
            Self::Network => "network boot",
            Self::Cd => "boot from its virtual CD",
        }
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
    async fn set_boot(&mut self, device: Device) -> Result<bool, BmcError>;

    /// Does whatever the task needs of the virtual CD drives.
    async fn handle_media(&mut self, task: Task<'_>) -> Result<(), BmcError>;

    /// Asks for the change, and does not wait for it.
    async fn switch(&mut self, wanted: Power) -> Result<(), BmcError>;

    /// Returns false, and does nothing, if the BMC cannot restart a machine in one step.
    async fn restart(&mut self) -> Result<bool, BmcError>;

    /// Whether a change of power was asked for, and not clearly refused.
    fn has_touched_power(&self) -> bool;

    async fn close(self);

    /// Returns the power afterwards.
    async fn perform(&mut self, task: Task<'_>) -> Result<Power, BmcError> {
        let reading = self.open().await?;
        if task != Task::Status {
            self.check_identity().await?;
        }
        let mut power = match reading {
            Reading::Changing(_) if task.changes_something() => self.wait_until(|_| true).await?,
            Reading::Changing(power) | Reading::Steady(power) => power,
        };
        self.handle_media(task).await?;
        if let Some(device) = task.boot_device()
            && !self.set_boot(device).await?
        {
            power = self.bring(power, Power::Off).await?;
            if !self.set_boot(device).await? {
                let endpoint = self.target().address.endpoint();
                return Err(BmcError::new(format!(
                    "{endpoint} takes no {}, and the machine is now off",
                    device.boot()
                )));
            }
        }
        match task {
            Task::Status | Task::Verify | Task::VerifyMedia | Task::Eject(_) => Ok(power),
            Task::On => self.bring(power, Power::On).await,
            Task::Off => self.bring(power, Power::Off).await,
            Task::Cycle | Task::BootFromNetwork | Task::BootFromMedia(_) => {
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
