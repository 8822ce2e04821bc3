//! Machines' BMCs, over Redfish or IPMI: their power, virtual media, and the boot device for once.

mod controller;
mod error;
mod identity;
mod ipmi;
mod redfish;
mod trust;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use self::controller::{Controller, Task};
pub use self::error::BmcError;
use self::ipmi::Ipmi;
use self::redfish::Redfish;
pub use self::trust::Pins;
use self::turns::Turns;
use crate::fleet::{BmcTarget, Protocol, Trust};

const TIME_TO_LOOK: Duration = Duration::from_secs(60);
const TIME_TO_CHANGE: Duration = Duration::from_secs(180);
const TIME_TO_MOUNT: Duration = Duration::from_mins(10);

/// This is an ISO for a BMC to mount. It has no `Debug`, since it holds the secret.
#[derive(PartialEq, Eq)]
pub struct Media {
    /// They are tried in this order.
    pub urls: [String; 2],
    /// This part of the URLs goes into no message.
    pub secret: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Power {
    On,
    Off,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PowerAction {
    /// Show whether each machine is on
    Status,
    /// Start the machines that are off
    On,
    /// Cut the power, without a shutdown
    Off,
    /// Restart the machines without a shutdown, and start those that are off
    Cycle,
    /// With `trust: first-use`, pin the certificate that each BMC has now, in place of an earlier one
    Trust,
}

pub enum PowerOutcome {
    Reached(Power),
    /// This is the fingerprint of the certificate that is now trusted.
    Pinned(String),
}

/// This makes many calls at once, but one at a time to each BMC. A call's deadline starts with its turn.
pub struct Bmcs {
    pins: Arc<dyn Pins>,
    turns: Turns,
}

impl Bmcs {
    pub fn new(pins: Arc<dyn Pins>) -> Self {
        Self { pins, turns: Turns::default() }
    }

    /// Logs in and checks that the BMC's system is the row's machine. It changes nothing.
    pub async fn verify(&self, target: &BmcTarget) -> Result<Power, BmcError> {
        self.call(target, Task::Verify, None).await
    }

    /// Verifies the BMC, sets a network boot for once, and restarts or starts the machine.
    pub async fn boot_from_network(&self, target: &BmcTarget) -> Result<(), BmcError> {
        self.call(target, Task::BootFromNetwork, None).await.map(drop)
    }

    /// As `verify`, and the BMC must have a virtual CD drive.
    pub async fn verify_media(&self, target: &BmcTarget) -> Result<Power, BmcError> {
        self.call(target, Task::VerifyMedia, None).await
    }

    /// As `boot_from_network`, from an ISO that it mounts first.
    pub async fn boot_from_media(&self, target: &BmcTarget, media: &Media) -> Result<(), BmcError> {
        self.call(target, Task::BootFromMedia(media), Some(TIME_TO_MOUNT)).await.map(drop)
    }

    /// Ejects the ISO that has this mark in its URL, if a drive holds it.
    pub async fn eject(&self, target: &BmcTarget, mark: &str) -> Result<(), BmcError> {
        self.call(target, Task::Eject(mark), None).await.map(drop)
    }

    pub async fn power(
        &self,
        target: &BmcTarget,
        action: PowerAction,
        deadline: Option<Duration>,
    ) -> Result<PowerOutcome, BmcError> {
        let task = match action {
            PowerAction::Status => Task::Status,
            PowerAction::On => Task::On,
            PowerAction::Off => Task::Off,
            PowerAction::Cycle => Task::Cycle,
            PowerAction::Trust => return self.pin_anew(target).await.map(PowerOutcome::Pinned),
        };
        self.call(target, task, deadline).await.map(PowerOutcome::Reached)
    }

    /// It sends no password, so the operator can still compare the fingerprint that it returns.
    async fn pin_anew(&self, target: &BmcTarget) -> Result<String, BmcError> {
        if target.address.protocol != Protocol::Redfish || !matches!(target.trust, Trust::FirstUse) {
            return Err(BmcError::new("its BMC is not trusted on first use, so it has no pin"));
        }
        let _turn = self.turns.wait(&target.address).await;
        let fingerprint = redfish::fingerprint_of(target).await?;
        self.pins.replace(target.address.endpoint(), fingerprint.clone()).await.map_err(trust::unkept)?;
        Ok(fingerprint)
    }

    async fn call(&self, target: &BmcTarget, task: Task<'_>, deadline: Option<Duration>) -> Result<Power, BmcError> {
        let deadline = deadline.unwrap_or(if task.changes_something() { TIME_TO_CHANGE } else { TIME_TO_LOOK });
        let mut turn = self.turns.wait(&target.address).await;
        if turn.has_refused(target) {
            return Err(BmcError::wrong_password(target));
        }
        // A call's state is large, and a thousand of them may be waiting for their turns.
        let outcome = match target.address.protocol {
            Protocol::Redfish => Box::pin(within(deadline, Redfish::new(target, &*self.pins)?, task)).await,
            Protocol::Ipmi => Box::pin(within(deadline, Ipmi::new(target), task)).await,
        };
        if outcome.as_ref().is_err_and(BmcError::is_wrong_password) {
            turn.note_refusal(target);
        }
        outcome
    }
}

async fn within(deadline: Duration, mut controller: impl Controller, task: Task<'_>) -> Result<Power, BmcError> {
    let outcome = timeout(deadline, controller.perform(task)).await;
    let has_touched_power = controller.has_touched_power();
    let endpoint = controller.target().address.endpoint();
    controller.close().await;
    let late = |_| {
        let what = if has_touched_power { "carry out the change of power" } else { "answer" };
        Err(BmcError::new(format!("{endpoint} did not {what} within {} s", deadline.as_secs_f32())))
    };
    outcome.unwrap_or_else(late).map_err(|error| error.after_touching_power(has_touched_power))
}

impl PowerAction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::On => "on",
            Self::Off => "off",
            Self::Cycle => "cycle",
            Self::Trust => "trust",
        }
    }
}

impl Power {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Off => "off",
            Self::Unknown => "unknown",
        }
    }
}
