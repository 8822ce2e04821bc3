//! Redfish. Every path but the service's root comes from the BMC's own links.

mod answer;
mod boot;
mod connection;
mod media;
mod resources;
mod session;
mod system;

use reqwest::Method;
use serde_json::json;

use self::connection::{Connection, Request};
use self::resources::{ActionInfo, System};
pub use self::session::fingerprint_of;
use super::controller::{Controller, Device, Reading, Task};
use super::{BmcError, Pins, Power};
use crate::fleet::BmcTarget;

/// Each list has the reset types that would do, the best first. A system that hangs ignores the graceful ones.
const STARTS: [&str; 3] = ["On", "ForceOn", "PushPowerButton"];
const STOPS: [&str; 3] = ["ForceOff", "GracefulShutdown", "PushPowerButton"];
const RESTARTS: [&str; 4] = ["ForceRestart", "PowerCycle", "ForceOff", "GracefulRestart"];

pub struct Redfish<'a> {
    connection: Connection<'a>,
    pins: &'a dyn Pins,
    /// This is the path of the session that is to be closed.
    session: Option<String>,
    vendor: String,
    /// This is the system's path.
    path: String,
    system: System,
    has_touched_power: bool,
}

impl<'a> Redfish<'a> {
    pub fn new(target: &'a BmcTarget, pins: &'a dyn Pins) -> Result<Self, BmcError> {
        Ok(Self {
            connection: Connection::new(target)?,
            pins,
            session: None,
            vendor: String::new(),
            path: String::new(),
            system: System::default(),
            has_touched_power: false,
        })
    }

    fn reading(&self) -> Result<Reading, BmcError> {
        let state = self.system.power_state.as_deref().unwrap_or_default();
        match &*state.to_ascii_lowercase() {
            "on" | "paused" => Ok(Reading::Steady(Power::On)),
            "off" => Ok(Reading::Steady(Power::Off)),
            "poweringon" | "reset" => Ok(Reading::Changing(Power::On)),
            "poweringoff" => Ok(Reading::Changing(Power::Off)),
            "" => Err(self.connection.fault("does not say whether its system is on")),
            _ => {
                Err(self.connection.fault(&format!("has the unknown power state `{}`", self.connection.quoted(state))))
            }
        }
    }

    /// Returns the first of `wanted` that the BMC offers. One that does not say is taken to offer all.
    async fn best_of(&self, wanted: &[&'static str]) -> Option<&'static str> {
        let action = &self.system.actions.reset;
        let mut types = action.types.clone();
        if let Some(info) = action.info.as_ref().filter(|_| types.is_empty()) {
            let info: ActionInfo = self.connection.get(info).await.unwrap_or_default();
            let parameters = info.parameters.into_iter().filter(|parameter| parameter.name == "ResetType");
            types = parameters.flat_map(|parameter| parameter.allowable_values).collect();
        }
        wanted.iter().copied().find(|name| types.is_empty() || types.iter().any(|known| known == name))
    }

    async fn reset(&mut self, reset_type: &str) -> Result<(), BmcError> {
        let Some(action) = &self.system.actions.reset.target else {
            return Err(self.connection.fault("offers no way to reset its system"));
        };
        let had_touched_power = std::mem::replace(&mut self.has_touched_power, true);
        let body = json!({"ResetType": reset_type});
        let answer = self.connection.send(&Request::new(Method::POST, action, Some(&body))).await?;
        if answer.status.is_success() {
            return Ok(());
        }
        self.has_touched_power = had_touched_power || answer.status.is_server_error();
        Err(self.connection.refusal(&format!("do the reset `{reset_type}`"), &answer))
    }
}

impl Controller for Redfish<'_> {
    fn target(&self) -> &BmcTarget {
        self.connection.target
    }

    async fn open(&mut self) -> Result<Reading, BmcError> {
        let root = self.log_in().await?;
        (self.path, self.system) = self.find_system(&root).await?;
        self.vendor = root.vendor;
        self.evidence().refuse_another_row()?;
        self.reading()
    }

    /// A change of power changes the system's ETag too.
    async fn read_power(&mut self) -> Result<Reading, BmcError> {
        self.system = self.connection.get_system(&self.path).await?;
        self.reading()
    }

    async fn check_identity(&mut self) -> Result<(), BmcError> {
        self.require_the_row().await
    }

    async fn set_boot(&mut self, device: Device) -> Result<bool, BmcError> {
        self.override_boot(device).await
    }

    async fn handle_media(&mut self, task: Task<'_>) -> Result<(), BmcError> {
        match task {
            Task::VerifyMedia => self.cd_drives().await.map(drop),
            Task::BootFromMedia(media) => {
                self.insert(media).await?;
                // The system's ETag may have changed with its drive.
                self.read_power().await.map(drop)
            }
            Task::Eject(mark) => self.eject(mark).await,
            _ => Ok(()),
        }
    }

    async fn switch(&mut self, wanted: Power) -> Result<(), BmcError> {
        match self.best_of(if wanted == Power::On { &STARTS } else { &STOPS }).await {
            Some(reset_type) => self.reset(reset_type).await,
            None => Err(self.connection.fault(&format!("offers no way to switch its system {}", wanted.as_str()))),
        }
    }

    async fn restart(&mut self) -> Result<bool, BmcError> {
        match self.best_of(&RESTARTS).await {
            None | Some("ForceOff") => Ok(false),
            Some(reset_type) => self.reset(reset_type).await.map(|()| true),
        }
    }

    fn has_touched_power(&self) -> bool {
        self.has_touched_power
    }

    async fn close(self) {
        self.log_out().await;
    }
}
