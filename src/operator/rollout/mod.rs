//! Following, pausing, resuming and cancelling a rollout. These work while the fleet's files are broken.

mod start;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::start::{PlanRollout, RolloutPlan, StartRollout};
use super::{Cause, Failure, Operation, Route, Site};
use crate::machines::{Declined, RolloutStatus, ServerPresence};

/// An operator may undo an edit and resume at once, before the server has read that.
const SERVERS_LAG: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShowRollout {
    /// List only the machines that are in flight or have failed.
    #[serde(default)]
    pub brief: bool,
}

/// The machines in flight go on, and no other is taken up.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PauseRollout {}

/// After a halt, the machines that have failed are left as they are. It is refused while the fleet differs from what
/// was confirmed.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ResumeRollout {}

/// The machines in flight are disarmed.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct CancelRollout {}

impl Operation for ShowRollout {
    type Reply = RolloutStatus;
    const ROUTE: Route = Route::look("/api/v1/rollout", "Show the latest rollout");

    fn run(self, site: &mut Site) -> Result<RolloutStatus, Failure> {
        site.warn_without_state();
        let status = site.read_even_without(None, |service| match self.brief {
            true => service.rollout_in_brief(),
            false => service.rollout_in_full(),
        })?;
        let status = status.ok_or(Declined::NoRollout)?;
        if !self.brief && !status.state.is_final() {
            warn_without_server(site);
        }
        Ok(status)
    }
}

impl Operation for PauseRollout {
    type Reply = RolloutStatus;
    const ROUTE: Route = Route::change("/api/v1/rollout/pause", "Take up no more machines");

    fn run(self, site: &mut Site) -> Result<RolloutStatus, Failure> {
        site.existing_store("nothing is paused")?;
        Ok(site.write_even_without(None, |service| service.pause_rollout())??)
    }
}

impl Operation for ResumeRollout {
    type Reply = RolloutStatus;
    const ROUTE: Route = Route::change("/api/v1/rollout/resume", "Go on with a paused or halted rollout");

    fn run(self, site: &mut Site) -> Result<RolloutStatus, Failure> {
        site.existing_store("nothing is resumed")?;
        warn_without_server(site);
        let start = Instant::now();
        loop {
            match site.write_even_without(None, |service| service.resume_rollout())? {
                Err(Declined::Changed(_)) if start.elapsed() < SERVERS_LAG => std::thread::sleep(PAUSE),
                answer => return Ok(answer?),
            }
        }
    }
}

impl Operation for CancelRollout {
    type Reply = RolloutStatus;
    const ROUTE: Route = Route::change("/api/v1/rollout/cancel", "End a rollout, and disarm its machines");

    fn run(self, site: &mut Site) -> Result<RolloutStatus, Failure> {
        site.existing_store("nothing is cancelled")?;
        let (status, too_late) = site.write_even_without(None, |service| service.cancel_rollout())??;
        for name in too_late {
            site.warn(format!("the installer of {name} may have begun to write; only a power-off can stop it"));
        }
        Ok(status)
    }
}

fn warn_without_server(site: &mut Site) {
    if site.server() != ServerPresence::Running {
        let place = site.shown_state();
        site.warn(format!("no server is running on the state in {place}, so the rollout stands still"));
    }
}

impl From<Declined> for Failure {
    fn from(declined: Declined) -> Self {
        let cause = if matches!(declined, Declined::NoRollout) { Cause::NoRollout } else { Cause::Conflict };
        cause.because(declined.to_string())
    }
}
