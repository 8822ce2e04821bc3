//! What operators do to a fleet. Each operation is a request and a reply, so that the command line can run it on a
//! state directory or send it to a server's API, and get the same either way.

pub mod accounts;
mod backup;
mod bmcs;
pub mod catalog;
mod change;
mod choice;
mod client;
mod confirmation;
pub mod description;
mod failure;
mod fields;
mod files;
mod hardware;
mod install;
mod install_now;
mod iso;
mod list;
mod power;
mod progress;
mod rollout;
mod show;
mod site;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::accounts::Role;
pub use self::backup::{BACKUP, BACKUP_MEDIA_TYPE, RECORDS_HEADER, back_up};
pub use self::change::{Adopt, Cancel, Disarmed, Forget};
pub use self::choice::Choice;
pub use self::client::Client;
pub use self::confirmation::{check_confirmation, confirmation_of};
pub use self::failure::{Cause, Failure, Problem};
pub use self::fields::query_of;
pub use self::files::Files;
pub use self::hardware::{Export, Inspect};
pub use self::install::{Erasure, Install, InstallPlan, PlanInstall};
pub use self::install_now::{InstallNow, Start};
pub use self::iso::{IsoLinks, MakeIso};
pub use self::list::{LARGEST_PAGE, List, Paging};
pub use self::power::{ChangePower, MachinePower, ShowPower};
pub use self::progress::{Progress, ShowProgress};
pub use self::rollout::{
    CancelRollout, PauseRollout, PlanRollout, ResumeRollout, RolloutPlan, ShowRollout, StartRollout,
};
pub use self::show::{Details, Event, Show};
pub use self::site::{Site, with_columns};

pub const API_ROOT: &str = "/api/v1";

/// The type is the request. An operation reaches the API by its line in `catalog::all`.
pub trait Operation: Serialize + DeserializeOwned + ToSchema {
    /// This is a struct, so that the API can add `warnings` to it.
    type Reply: Serialize + DeserializeOwned + ToSchema;
    const ROUTE: Route;

    /// This may block, since the server gives it a thread.
    fn run(self, site: &mut Site) -> Result<Self::Reply, Failure>;
}

#[derive(Clone, Copy)]
pub struct Route {
    pub path: &'static str,
    pub summary: &'static str,
    /// The role decides the method too, so `view` may use every GET and no POST.
    pub role: Role,
    pub is_slow: bool,
}

/// This is the body of a success.
#[derive(Serialize, Deserialize)]
struct Answer<R> {
    #[serde(flatten)]
    reply: R,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

impl Route {
    pub const fn look(path: &'static str, summary: &'static str) -> Self {
        Self { path, summary, role: Role::View, is_slow: false }
    }

    pub const fn change(path: &'static str, summary: &'static str) -> Self {
        Self { path, summary, role: Role::Operate, is_slow: false }
    }

    /// Slow operations wait for their turns apart from the others, so that they hold up no `cancel`.
    pub const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    pub fn is_change(&self) -> bool {
        self.role == Role::Operate
    }
}
